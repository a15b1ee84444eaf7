"""`rlexp collect`, and what `dataset=` reads and refuses."""

import json
import shlex
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces as gym

import rlexp
from rlexp.cli.main import main
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.datasets.reading import read_dataset
from rlexp.envs import EnvRecipe
from rlexp.run.policy_file import PolicyFile
from tests.support.datasets import random_steps
from tests.support.running import small, train

LINE = Spaces(gym.Box(-9, 9, (1,)), gym.Box(-1, 1, (1,)))
FIVE = {
    "observations": np.arange(5.0)[:, None],
    "actions": np.zeros((5, 1)),
    "rewards": np.arange(5),
    "terminals": np.array([0, 1, 0, 0, 0], bool),
}


class Mixed(gymnasium.Env):
    """Noise for a picture, which JPEG would ruin, in an array that is reused."""

    observation_space = gym.Dict(
        picture=gym.Box(0, 255, (36, 36, 3), np.uint8), rest=gym.Tuple([gym.Discrete(3, start=-1), gym.Box(0, 9, (2,))])
    )
    action_space = gym.MultiDiscrete([2, 3], start=[10, -1])

    def _observe(self):
        self._picture[...] = self.np_random.integers(256, size=self._picture.shape)
        return {"rest": (self._steps - 1, np.float32([self._steps, 0.5])), "picture": self._picture}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._picture = 0, np.zeros((36, 36, 3), np.uint8)
        return self._observe(), {}

    def step(self, action):
        self._steps += 1
        return self._observe(), float(action.sum()), self._steps == 2, False, {}


gymnasium.register("DatasetMixed-v0", Mixed)


def read(spaces=LINE, actions_only=False, **changes):
    np.savez("data.npz", **{key: value for key, value in (FIVE | changes).items() if value is not None})
    return read_dataset("data.npz", spaces, actions_only)


def test_minari_opens_what_is_collected_and_it_replays(monkeypatch, tmp_path, capsys):
    policy = rlexp.load_policy(train(*small("sac"), "out=run").folder)
    assert main(["collect", "run", "episodes=3", "random_episodes=1", "out=sets/mine-v0"]) == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    opened = minari.load_dataset("mine-v0")
    assert (opened.total_episodes, opened.total_steps) == (3, 75)
    env, seeds = (
        opened.recover_environment(),
        [found["seed"] for found in opened.storage.get_episode_metadata(range(3))],
    )
    for episode, seed in zip(opened, seeds, strict=True):
        replayed = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in episode.actions)]
        assert np.array_equal(replayed, episode.observations)
        assert np.allclose([policy(obs) for obs in replayed[:-1]], episode.actions) == (episode.id < 2)
        assert episode.truncations.tolist() == [False] * 24 + [True] and not episode.terminations.any()
    by_id, by_folder = (read_dataset(name, policy.spaces) for name in ("mine-v0", "sets/mine-v0"))
    assert all(np.array_equal(by_id[name], by_folder[name]) for name in by_id) and by_id["truncated"].sum() == 3
    assert np.array_equal(by_id["next_obs"][24], opened[0].observations[-1])
    assert main(["collect", "run", "out=sets/mine-v0"]) == 2 and "exists already" in capsys.readouterr().err


def test_images_are_lossless_and_any_space_makes_the_round_trip():
    env = ["env=DatasetMixed-v0", "engine=eager"]
    train("algo=ppo", *env, "steps=0", "out=run")
    assert main(["collect", "run", "episodes=2", "deterministic=false", "out=mes données"]) == 0
    opened, spaces = minari.MinariDataset("mes données/data"), Spaces(Mixed.observation_space, Mixed.action_space)
    rows, expected = read_dataset("mes données", spaces), spaces.observation.rows(1)[0]
    first, _ = Mixed().reset(seed=next(iter(opened.storage.get_episode_metadata([0])))["seed"])
    spaces.observation.encode(first, expected)
    assert np.array_equal(rows["obs"][0], expected)
    assert np.array_equal(rows["action"][:2] + np.array([10, -1]), opened[0].actions)
    assert rows["terminated"].tolist() == [0, 1, 0, 1] and not rows["truncated"].any()
    assert train("algo=bc", *env, "dataset=mes données", "algo.n_epochs=1").updates == 1


def test_without_successors_no_row_leads_into_another_episode():
    rows = read(timeouts=np.array([0, 0, 0, 0, 1]))
    assert rows["obs"][:, 0].tolist() == [0, 1, 2, 3] and rows["next_obs"][[0, 2, 3], 0].tolist() == [1, 3, 4]
    assert (rows["terminated"].tolist(), rows["truncated"].tolist()) == ([0, 1, 0, 0], [0, 0, 0, 1])
    assert read(timeouts=np.array([0, 0, 1, 0, 0]))["obs"][:, 0].tolist() == [0, 1, 3]
    assert read(actions_only=True, rewards=None, terminals=None).size == 5


def test_with_successors_a_jump_ends_an_episode():
    rows = read(next_observations=np.array([1, 7, 8, 4, 5]), infos=np.array([{}] * 5))
    assert rows["truncated"].tolist() == [0, 0, 1, 0, 1] and len(set(rows["episode_id"].tolist())) == 3


def test_parts_of_an_observation_are_named_with_slashes():
    spaces = Spaces(gym.Dict(a=gym.Discrete(9, start=-1), b=gym.Tuple([gym.Box(0, 9, (1,))])), LINE.action.space)
    parts = {"observations/a": np.arange(5), "observations/b/0": np.full(5, 0.5)}
    assert read(spaces, observations=None, **parts)["obs"][1].tolist() == [2, 0.5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({key: value[:0] for key, value in FIVE.items()}, "it is empty"),
        ({"rewards": None}, "it has no rewards"),
        ({"rewards": np.array([0, 1, np.nan, 3, 4])}, "rewards hold NaN or infinity, first in row 2"),
        ({"observations": np.full((5, 1), 1e60)}, "observations hold NaN or infinity"),
        ({"observations": np.zeros((5, 2))}, r"observations have shape \(2,\)"),
        ({"observations": np.zeros((6, 1))}, "6 observations where 5 are needed"),
        ({"actions": np.full((5, 1), 2.0)}, "actions lie outside"),
        ({"actions": np.array(["left"] * 5)}, "not numbers"),
        ({"actions": np.array([{}] * 5)}, "unpickling"),
        ({"terminals": np.arange(5)}, "not all 0 or 1"),
    ],
)
def test_an_unfit_file_is_refused_by_name(changes, message):
    with pytest.raises(RequestError, match=f"dataset=data.npz: .*{message}"):
        read(**changes)


def test_discrete_values_must_be_members():
    steps = random_steps(EnvRecipe("CartPole-v1"), 5)
    for actions in (steps["actions"] + 2, steps["actions"] + 0.5):
        with pytest.raises(RequestError, match=r"actions lie outside Discrete\(2\)"):
            read(Spaces(gym.Box(-9, 9, (4,)), gym.Discrete(2)), **steps | {"actions": actions})


def test_what_is_no_data_set_is_refused(tmp_path):
    Path("text.npz").write_text("hello")
    for name, message in (("text.npz", "not an .npz"), (".", "holds no Minari"), ("D4RL/door-v2", "minari download")):
        with pytest.raises(RequestError, match=message):
            read_dataset(name, LINE)


def test_an_unfit_or_damaged_minari_data_set_is_refused():
    spaces = rlexp.load_policy(train(*small("ppo"), "steps=0", "out=run").folder).spaces
    assert main(["collect", "run", "episodes=1", "out=data"]) == 0
    with pytest.raises(RequestError, match=r"its actions are Discrete\(2\), and the environment's are Discrete\(3\)"):
        read_dataset("data", Spaces(spaces.observation.space, gym.Discrete(3)))
    Path("data/data/main_data.hdf5").write_text("cut short")
    path = Path("data/data/metadata.json")
    whole = json.loads(path.read_text())
    no_spaces = {key: value for key, value in whole.items() if key != "action_space"}
    for metadata, message in ((whole, "damaged"), (whole | {"total_steps": 0}, "empty"), (no_spaces, "run the code")):
        path.write_text(json.dumps(metadata))
        with pytest.raises(RequestError, match=message):
            read_dataset("data", spaces)


class Anything(gymnasium.Wrapper):
    def __init__(self, env, **notes):
        super().__init__(env)


def test_the_printed_command_clones_in_the_very_environment_that_was_recorded(capsys):
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/Pendulum.yaml").write_text("id: Pendulum-v1\nkwargs: {render_mode: null}\nframe_stack: 3\n")
    notes = r"""a:'1',b:'it\'s (1), é',c:'\${x}',d:[1e-7,null,true,'null'],e:{f\ g:{_tuple_:[1]}}"""
    words = [f"env.wrappers=[{{_target_:{__name__}.Anything,{notes}}}]", "env.kwargs.g=2", "~env.kwargs.render_mode"]
    words += ["env.frame_stack=2", "env.frame_style=sb3", "env.normalize_obs=true"]
    train(*small("sac"), *words, "steps=0", "engine=eager", "out=run")
    assert main(["collect", "run", "episodes=1", "out=2024, [a] ${b}"]) == 0
    printed = shlex.split(capsys.readouterr().out.partition("To learn from them: rlexp ")[2])
    train(*printed, "algo.n_epochs=1", "engine=eager", "out=clone")
    teacher, clone = (PolicyFile.read(name).about["env"] for name in ("run", "clone"))
    assert clone == teacher | {"n_envs": clone["n_envs"]} and clone["wrappers"][0]["c"] == "${x}"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("recorded_by", ["rlexp", "minari"])
def test_a_run_warns_if_its_environment_is_not_the_recorded_one(recorded_by, capsys):
    train(*small("sac"), "env.kwargs.g=2", "steps=0", "engine=eager", "out=run")
    assert main(["collect", "run", "episodes=1", "out=light"]) == 0
    assert main(["collect", "run", "episodes=1", "env.kwargs.g=10", "out=usual"]) == 0
    for path in Path().glob("*/data/metadata.json") if recorded_by == "minari" else ():
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "rlexp_env"}))

    def warning(*words):
        train("algo=bc", "env=Pendulum", "algo.n_epochs=1", "engine=eager", "env.max_episode_steps=25", *words)
        return capsys.readouterr().err

    assert "run's: env.kwargs.g=2 (here 10.0). Set" in warning("dataset=light")
    assert warning("dataset=light", "env.kwargs.g=2.0") == warning("dataset=usual") == ""
    assert "env.wrappers=[] (here [{" in warning("dataset=usual", f"env.wrappers=[{__name__}.Anything]")
    assert "env.max_episode_steps=25 (here 200)" in warning("dataset=usual", "env.max_episode_steps=null")
