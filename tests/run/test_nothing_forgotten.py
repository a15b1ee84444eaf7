"""Whatever changes during a run is saved.

A run that was stopped is compared with the same run just after it was loaded, attribute by attribute. So a part
that forgets some state fails here even if the state would have mattered only much later.
"""

import signal
from collections import deque
from typing import ClassVar

import numpy as np
import pytest
import torch

import rlexp
from rlexp.agents import OffPolicyAgent
from rlexp.core.errors import Interrupted
from rlexp.run.callbacks import Callback
from tests.support.running import ALGOS, small
from tests.support.stopping import LOGGED, part, stop_at

SCRATCH = {
    "_seen": "written by each act before it is read",
    "_action": "written by each act before it is read",
    "_greedy": "written by each act before it is read",
    "_table": "an on-policy agent fills it from the rollout before each use",
    "_store_table": "filled before each auxiliary phase",
    "_programs": "their noise is drawn before each update",
    "_actor": "noise that is held is in the agent's state_dict; the rest is drawn before each call",
    "_actors": "captured on demand",
    "_playing": "a hierarchical policy's subgoals in evaluation, which begins its episodes anew",
    "_columns": "a rollout's rows beyond `filled` are stale",
    "updater.halted": "cleared before each rollout's updates",
    "_order": "cloning derives it from the seed and the epoch",
    "_resumed": "says which of the two this is",
    "_save_at": "by the clock",
    "eval_seconds": "by the clock",
    "_settings": "holds `out`",
    "_clock": "by the clock",
}
"""Names that may differ, with the reason. Add to it only what never outlives a step."""


class Snapshot(Callback):
    runs: ClassVar[list] = []

    def on_training_start(self, run):
        Snapshot.runs.append(run)
        if run.progress.steps or run.progress.offline_updates:
            signal.raise_signal(signal.SIGTERM)


class ForgetfulAgent(OffPolicyAgent):
    best_reward = 0.0

    def observe(self, step):
        self.best_reward = max(self.best_reward, float(step.reward.max()))
        super().observe(step)


def leaves(value, path, seen):
    """Every value that can be reached through rlexp's objects and their subclasses."""
    if isinstance(value, torch.Tensor | np.ndarray):
        yield path, np.asarray(value.detach() if isinstance(value, torch.Tensor) else value).tobytes()
    elif isinstance(value, np.random.Generator):
        yield path, value.bit_generator.state
    elif value is None or isinstance(value, int | float | str | bytes | bytearray | set | np.generic):
        yield path, value
    elif isinstance(value, list | tuple | deque):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", seen)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in SCRATCH:
                yield from leaves(item, f"{path}.{key}", seen)
    elif _has_state_of_ours(value) and id(value) not in seen:
        seen.add(id(value))
        yield from leaves(vars(value), path, seen)


def _has_state_of_ours(value):
    """An engine's programs hold only inputs and outputs, which each call overwrites."""
    modules = [kind.__module__ for kind in type(value).__mro__]
    ours = any(module.startswith("rlexp.") and not module.startswith("rlexp.engines") for module in modules)
    return ours and hasattr(value, "__dict__")


def forgotten(*overrides):
    Snapshot.runs.clear()
    stop_at([166], *overrides, *LOGGED, also=[part(Snapshot)])
    with pytest.raises(Interrupted):
        rlexp.resume("stopped")
    before, after = (
        dict(leaves({name: vars(run)[name] for name in ("progress", "trainer", "timetable", "_episodes")}, "", set()))
        for run in Snapshot.runs
    )
    return sorted(path for path in before | after if before.get(path) != after.get(path))


@pytest.mark.parametrize("algo", ALGOS)
def test_every_algorithm(algo):
    assert forgotten(*small(algo)) == []


def test_with_noise_and_normalisation():
    normalised = ["env.normalize_obs=true", "env.normalize_reward=true"]
    assert forgotten(*small("td3"), *normalised, "algo.noise.type=ornstein_uhlenbeck") == []


def test_with_hindsight():
    assert forgotten(*small("ddpg"), "env=PointReach", "buffer=her") == []


def test_a_part_that_forgets_is_found(monkeypatch):
    monkeypatch.setattr("rlexp.agents.ForgetfulAgent", ForgetfulAgent, raising=False)
    assert forgotten(*small("dqn"), "algo.agent=rlexp.agents.ForgetfulAgent") == [".trainer.agent.best_reward"]
