"""Event files, read back by TensorBoard's own reader."""

from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rlexp
from tests.support.running import rows, small, train
from tests.support.stopping import LOGGED


def scalars(folder):
    events = EventAccumulator(str(Path(folder) / "tensorboard"), size_guidance={"tensors": 0})
    events.Reload()
    return {
        tag: [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]
        for tag in events.Tags()["tensors"]
        if events.Tensors(tag)
    }


def assert_shows_the_csv(folder, x_axis):
    table = rows(folder)
    expected = {
        key: [(row[x_axis], pytest.approx(row[key], rel=1e-6)) for row in table if key in row]
        for key in set().union(*table) - {"train/n_updates"}
    }
    assert scalars(folder) == expected


@pytest.mark.parametrize(("x_axis", "column"), [("steps", "time/total_timesteps"), ("episodes", "time/episodes")])
def test_it_has_every_metric_on_the_chosen_axis(x_axis, column):
    train(*small("dqn"), *LOGGED, "logger=tensorboard", f"log.x_axis={x_axis}", "out=run")
    assert_shows_the_csv("run", column)


def test_a_resume_from_an_older_checkpoint_replaces_what_came_after_it():
    train(*small("sac"), *LOGGED, "logger=tensorboard", "checkpoint.every_steps=130", "out=run")
    Path("run/checkpoints/step-0000000200.safetensors").unlink()
    rlexp.resume("run", "steps=240")
    rlexp.resume("run", "steps=280")
    assert_shows_the_csv("run", "time/total_timesteps")
    assert len(scalars("run")["test/mean_reward"]) == 1
