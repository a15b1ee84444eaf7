"""Resume is exact for features together: each pair of choices below meets in at least one run."""

import itertools
import random

import numpy as np
import pytest

import rlexp
from rlexp.envs import EnvRecipe
from tests.support.datasets import random_steps
from tests.support.running import small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at

OURS = "tests.support.stateful"
SHARED = {
    "observations": ["", "env.normalize_obs=true"],
    "rewards": ["", "env.normalize_reward=true"],
    "frames": ["", "env.frame_stack=2", "env.frame_stack=2 env.frame_style=sb3"],
    "wrapper": ["", f"env.wrappers=[{OURS}.Ageing]"],
    "rate": ["", "algo.learning_rate=lin_1e-3"],
    "stop": ["46", "94"],
}
REPLAY = {
    "buffer": ["", "buffer=prioritized", "buffer.sampler=sweep"],
    "n_step": ["", "buffer.n_step=3"],
    "rollout": ["algo.train_freq=3", "algo.train_freq=null algo.episodes_per_rollout=1 algo.gradient_steps=4"],
}
DATASET = "dataset=random.npz algo.pretrain.clone_updates=7 algo.pretrain.offline_updates=9"
FEATURES = {
    "sac": SHARED
    | REPLAY
    | {"data": ["", DATASET], "noise": ["", "algo.use_sde=true", "algo.noise.type=ornstein_uhlenbeck"]},
    "dqn": SHARED | REPLAY | {"rule": ["", "algo/bootstrap=next_action", "algo.noisy=true"]},
    "ppo": SHARED | {"actions": ["", "env=Pendulum algo.use_sde=true"], "halt": ["", "algo.target_kl=1e-5"]},
}
REFUSED = [{DATASET, "env.normalize_reward=true"}]


def covering(features):
    """Few choices of one value for each feature, in which every pair that is allowed occurs."""

    def pairs(choice):
        return set(itertools.combinations(enumerate(choice), 2))

    allowed = [c for c in itertools.product(*features.values()) if not any(pair <= set(c) for pair in REFUSED)]
    missing, chance = set().union(*map(pairs, allowed)), random.Random(0)
    while missing:
        best = max(chance.sample(allowed, min(300, len(allowed))), key=lambda choice: len(pairs(choice) & missing))
        if pairs(best) & missing:
            missing -= pairs(best)
            yield dict(zip(features, best, strict=True))


CASES = [(algo, choice) for algo, features in FEATURES.items() for choice in covering(features)]


@pytest.mark.parametrize(("algo", "choice"), CASES)
@pytest.mark.one_in(3)
def test_features_together(algo, choice, capsys):
    chosen = " ".join(value for feature, value in choice.items() if feature != "stop").split()
    words = [*small(algo), *LOGGED, "steps=120", "engine=eager", "eval.episodes=1", "test.episodes=0", *chosen]
    if choice.get("data"):
        record(choice["frames"])
    train(*words, "out=unbroken")
    stop_at([int(choice["stop"])], *words)
    assert rlexp.resume("stopped").updates > 0
    assert "differ" not in capsys.readouterr().err
    assert_same_run("unbroken", "stopped")


def record(frames):
    style = "sb3" if "sb3" in frames else "repeat"
    recipe = EnvRecipe("Pendulum-v1", max_episode_steps=25, frame_stack=2 if frames else 1, frame_style=style)
    np.savez("random.npz", **random_steps(recipe, 70))
