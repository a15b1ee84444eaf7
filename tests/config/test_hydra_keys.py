"""What Hydra's users bring with them: its own keys, its interpolations and its plugins' names."""

import json
import os
from pathlib import Path

import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.config.composition import compose
from rlexp.config.library import Library, read_config
from rlexp.core.errors import RequestError
from rlexp.run.callbacks import Callback
from tests.config.test_composition import config_of, write
from tests.support.running import QUIET, small, train

PAIR = "algo=sac env=Pendulum"
MARKING = f"{{_target_:{__name__}.Marking,path:'${{hydra:runtime.output_dir}}/marks'}}"


class Marking(Callback):
    def __init__(self, path):
        with open(path, "a") as file:
            file.write("|")


def test_a_files_folders_give_way_to_out_and_each_serves_its_own_kind():
    folders = "run: {dir: 'runs/${hydra.job.name}-${algo.name}'}, sweep: {dir: 'many/${seed}'}"
    write("conf/experiment/mine.yaml", f"hydra: {{{folders}, job: {{chdir: false}}, output_subdir: null}}\n")

    def folders_of(words):
        composed = compose(Library(), f"{PAIR} {words}".split())
        return config_of(f"{PAIR} {words}")["out"], composed.resolved().config["out"]

    assert folders_of("experiment=mine") == ("runs/rlexp-sac", "many/0")
    assert folders_of("experiment=mine hydra.job.name=trial")[0] == "runs/trial-sac"
    assert folders_of("experiment=mine out=here") == ("here", "here")
    assert folders_of("hydra.run.dir=one hydra.sweep.dir=many hydra.job.chdir=false")[0] == "one"


def test_interpolations():
    words = (
        "env.kwargs={a:${hydra:job.num},b:'${hydra:runtime.cwd}/${hydra:runtime.choices.env}',c:'\\${hydra:job.num}'}"
    )
    assert config_of(f"{PAIR} {words}")["env"]["kwargs"] == {
        "a": 0,
        "b": f"{Path.cwd()}/Pendulum",
        "c": "${hydra:job.num}",
    }


def test_the_output_folder_is_the_runs_own_wherever_it_goes():
    first = train(*small("q_table"), f"callbacks=[{MARKING}]").folder
    assert (first / "marks").read_text() == "|"
    rlexp.resume(first.rename("moved"), "steps=220")
    rlexp.train("moved/config.yaml", "out=again")
    assert (Path("moved/marks").read_text(), Path("again/marks").read_text(), first.exists()) == ("||", "|", False)


def test_each_run_of_a_search_has_its_own_output_folder():
    write("conf/experiment/mine.yaml", "hydra: {run: {dir: single}, sweep: {dir: root}}\n")
    words = [*QUIET, *small("q_table"), "test.episodes=1", f"callbacks=[{MARKING}]", "experiment=mine"]
    search = ["search.space=none", "algo.gamma=0.5,0.9", "search.trials=2", "search.seeds=1", "search.confirm_seeds=0"]
    assert main(["search", *words, *search, "hydra/launcher=joblib"]) == 0
    assert (
        [path.read_text() for path in Path().rglob("marks")]
        == ["|", "|"]
        == [path.read_text() for path in Path("root/trials").glob("*/*/marks")]
    )
    assert json.loads(Path("root/search.json").read_text())["at_once"] == -1
    assert os.getcwd() not in Path("root/best.yaml").read_text()


@pytest.mark.parametrize(
    ("words", "jobs"),
    [("", -1), ("jobs=1", 1), ("hydra.launcher.n_jobs=3", 3), ("experiment=four", 4), ("experiment=four jobs=2", 2)],
)
def test_joblib_means_jobs(words, jobs):
    write("conf/experiment/four.yaml", "hydra: {launcher: {n_jobs: 4}}\n")
    hydra = compose(Library(), f"{PAIR} hydra/launcher=joblib {words}".split()).hydra
    assert (hydra["jobs"], hydra["launcher"]) == (jobs, {"_target_": "rlexp.study.launchers.Local"})


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("hydra/sweeper=optuna", "`rlexp search`"),
        ("experiment=optuna", "`rlexp search`"),
        ("optuna.yaml", "`rlexp search`"),
        ("hydra.sweeper.n_trials=5", "`rlexp search`"),
        ("hydra.job.chdir=true", "never changes the working folder"),
        ("hydra.sweep.subdir=${hydra.job.num}", "after its values"),
        ("hydra/job_logging=disabled", "makes its own folders and logs"),
        ("hydra.searchpath=[mine]", "--config-dir"),
        ("hydra.verbose=true", "hydra.verbose has no effect"),
        ("seed=${hydra:job.id}", "not offered.*job.num"),
        ("out=${hydra:runtime.output_dir}/x", "which is itself"),
    ],
)
def test_what_is_not_offered_is_named(word, message):
    for path in ("conf/experiment/optuna.yaml", "optuna.yaml"):
        write(path, "defaults: [override /hydra/sweeper: optuna]\n")
    with pytest.raises(RequestError, match=message):
        train(*PAIR.split(), word)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("search eval.seed=${hydra:job.num}", "A search has no ${hydra:job.num}"),
        ("search +logger=wandb,tensorboard +logger=wandb", "give whole lists"),
    ],
)
def test_what_would_be_dropped_is_refused(words, message, capsys):
    assert main([*words.split(), *PAIR.split()]) == 2
    assert message in capsys.readouterr().err


def test_every_config_folder_is_read_and_the_later_wins():
    write("first/experiment/only.yaml", "algo: {gamma: 0.5}\n")
    for seed, folder in enumerate(["conf", "first", "second"]):
        write(f"{folder}/experiment/each.yaml", f"seed: {seed}\n")
    words = [*QUIET, *small("a2c"), "engine=eager", "steps=24", "experiment=[only,each]", "out=sweep"]
    assert main(["-m", "--config-path", "first", "--config-dir", "second", *words]) == 0
    config = read_config(Path("sweep/seed-2/config.yaml"))
    assert (config["seed"], config["algo"]["gamma"]) == (2, 0.5)
