"""Arguments that a config cannot write directly, and wrappers that spoil a result."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.envs import EnvRecipe
from rlexp.run.callbacks import Callback
from tests.support.reporting import COUNTER
from tests.support.running import small, train

BASE = [*small("a2c"), "engine=eager", "steps=24"]


def theirs(name, **arguments):
    return {"_target_": f"gymnasium.wrappers.{name}", **arguments}


def scaled(value, by):
    return value * by


def test_a_resized_picture_trains_resumes_and_loads():
    wrappers = "env.wrappers=[{_target_:gymnasium.wrappers.ResizeObservation,shape:[40,40]}]"
    rlexp.resume(train(*BASE, "env=Catch", wrappers, "out=run").folder, "steps=48")
    assert rlexp.load_env("run").reset()[0].shape[:2] == (40, 40)


def test_gymnasiums_wrappers_get_tuples_arrays_functions_and_spaces():
    double = {"_target_": f"{__name__}.scaled", "by": 2}
    box = {"_target_": "gymnasium.spaces.Box", "low": [0, -2, -2], "high": 2, "shape": [3]}
    wrappers = [
        theirs("RescaleObservation", min_obs=[0, -1, -1], max_obs=[1, 1, 1]),
        theirs("TransformObservation", func=double, observation_space=box),
        theirs("ReshapeObservation", shape=[3, 1]),
        theirs("RescaleAction", min_action=[0], max_action=5),
        theirs("StickyAction", repeat_action_probability=0.5, repeat_action_duration=[1, 2]),
    ]
    env, bare = EnvRecipe("Pendulum-v1", wrappers=wrappers).make(), gymnasium.make("Pendulum-v1").reset(seed=0)[0]
    np.testing.assert_allclose(env.reset(seed=0)[0], [[bare[0] + 1], [2 * bare[1]], [bare[2] / 4]], rtol=1e-5)
    assert (env.action_space.low, env.action_space.high, env.observation_space.low[1]) == (0, 5, -2)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (theirs("ResizeObservation", shape=[4, 4]), "ResizeObservation does not fit: .*2D or 3D image.*env.wrappers"),
        (theirs("TransformReward", func="numpy.sign"), "{_target_:module.function}"),
        (theirs("ReshapeObservation", shape={"_tuple_": 3}), r"A tuple is written as {_tuple_:\[1,2\]}"),
    ],
)
def test_a_wrapper_that_does_not_fit_is_refused_by_name(wrapper, message):
    with pytest.raises(RequestError, match=message):
        EnvRecipe("Pendulum-v1", wrappers=[wrapper]).make()


class Notes(gymnasium.Wrapper):
    def __init__(self, env, pair: tuple[int, int], other):
        super().__init__(env)
        self.given = pair, other


class Sized(Callback):
    def __init__(self, size):
        Sized.size = size


def test_a_tuple_can_be_given_anywhere_and_a_list_stays_a_list():
    kwargs = "env.kwargs.extra={size:{_tuple_:[1,{_tuple_:[]}]},walls:[{_tuple_:[2,[3]]}]}"
    wrappers = f"env.wrappers=[{{_target_:{__name__}.Notes,pair:[1,2],other:{{_tuple_:[3]}}}}]"
    train(
        *BASE, COUNTER, kwargs, wrappers, f"callbacks=[{{_target_:{__name__}.Sized,size:{{_tuple_:[4]}}}}]", "out=run"
    )
    env = rlexp.load_env("run")
    assert env.unwrapped._extra == {"size": (1, ()), "walls": [(2, [3])]}
    assert (env.given, Sized.size) == (([1, 2], (3,)), (4,))


def test_a_tuple_that_yaml_read_as_text_is_pointed_out(capsys):
    Path("mine.yaml").write_text("env:\n  kwargs:\n    quiet: (8, 8)\n")
    train("mine.yaml", *BASE, COUNTER)
    assert "is the text '(8, 8)'. For a tuple, write {_tuple_: [8,8]}" in capsys.readouterr().err


CLIP = "{_target_:gymnasium.wrappers.ClipReward,max_reward:1}"
SCALE = f"{{_target_:gymnasium.wrappers.TransformReward,func:{{_target_:{__name__}.scaled,by:2}}}}"


@pytest.mark.parametrize(
    ("wrapper", "key", "word"),
    [
        ("gymnasium.wrappers.NormalizeObservation", "env.normalize_obs=true", "env.vector=async"),
        ("gymnasium.wrappers.NormalizeReward", "env.normalize_reward=true", "backend=sb3"),
        (CLIP, "env.clip_reward=true", "seed=0"),
        (SCALE, "env.normalize_reward or env.clip_reward", "seed=0"),
    ],
)
def test_every_command_warns_once_of_a_wrapper_that_spoils_the_result(wrapper, key, word, capsys, caplog):
    train(*BASE, f"env.wrappers=[{wrapper}]", word, "test.episodes=1", "out=run")
    assert capsys.readouterr().err.count(key) == 1
    for arguments in (["eval", "run"], ["collect", "run", "out=demos"]):
        assert main([*arguments, "episodes=1"]) == 0
        assert capsys.readouterr().err.count(key) == 1
    caplog.clear()
    rlexp.load_env("run")
    assert key in caplog.text


def test_changed_rewards_are_no_fault_in_training_alone(capsys):
    result = train(*BASE, COUNTER, f"env.wrappers=[{CLIP}]", "eval.env.wrappers=[]", "test.episodes=1")
    assert (result.test_return_mean, capsys.readouterr().err) == (12, "")
    train(*BASE, COUNTER, f"eval.env.wrappers=[{CLIP}]", "test.episodes=1")
    assert "ClipReward clips the returns" in capsys.readouterr().err
