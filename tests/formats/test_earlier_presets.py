"""What was begun with a preset that has since changed goes on with that preset."""

import json
import shutil
from pathlib import Path

import pytest

from rlexp.cli.main import main
from rlexp.config.library import read_config
from tests.support.running import ROOT

WORDS = "algo=ppo env=Pendulum steps=8 engine=eager device=cpu test.episodes=1 eval.every_steps=0 log.verbose=0 out=old"


@pytest.fixture
def begun_earlier():
    def begin(*words):
        shutil.copytree(ROOT / "rlexp/config/release_0_2", "conf")
        assert main([*words, *WORDS.split()]) == 0
        shutil.rmtree("conf")

    return begin


def rollout_lengths():
    return [read_config(path)["algo"]["n_steps"] for path in sorted(Path("old").rglob("config.yaml"))]


def test_a_run(begun_earlier):
    begun_earlier()
    assert main([*WORDS.split(), "resume=auto", "steps=16"]) == 0 and rollout_lengths() == [256]
    assert main([*WORDS.split(), "resume=auto", "algo.n_steps=128"]) == 2
    assert main([*WORDS.split(), "out=old/new"]) == 0 and rollout_lengths() == [256, 128]


@pytest.mark.parametrize("again", [["-m", *WORDS.split(), "seed=0,1", "resume=auto"], ["resume", "old"]])
def test_a_sweep(begun_earlier, again):
    begun_earlier("-m", "seed=0,1")
    shutil.rmtree("old/seed-1")
    assert main(again) == 0 and rollout_lengths() == [256, 256]


def test_a_search(begun_earlier):
    keys = [
        "search.trials=1",
        "search.seeds=1",
        "search.confirm_seeds=0",
        "search.space=none",
        "algo.gamma=0.9,0.8,0.7",
    ]
    begun_earlier("search", *keys)
    assert main(["resume", "old", "search.trials=2"]) == 0
    assert main(["search", *keys, *WORDS.split(), "search.trials=3", "resume=auto"]) == 0
    assert rollout_lengths() == [256] * 3 and json.loads(Path("old/search.json").read_text())["trials"]["complete"] == 3
