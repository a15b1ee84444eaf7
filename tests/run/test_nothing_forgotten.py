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
from rlexp.agents import Agent, CloningAgent, OffPolicyAgent, OnPolicyAgent, PhasicAgent
from rlexp.agents.assessment import Assessment
from rlexp.agents.collector import Collector
from rlexp.agents.exploration import NoiseHolds
from rlexp.agents.policy import Policy
from rlexp.agents.random_actions import RandomActions
from rlexp.agents.subgoals import HierarchicalPolicy
from rlexp.agents.updater import Updater
from rlexp.buffers import Rollout
from rlexp.core.errors import Interrupted
from rlexp.envs import Envs
from rlexp.envs.tensor_batch import TensorEnvs
from rlexp.learners import Network
from rlexp.run.callbacks import Callback
from rlexp.run.timetable import Timetable
from rlexp.run.trainer import AgentTrainer
from tests.support.running import ALGOS, small
from tests.support.stopping import LOGGED, part, stop_at

SCRATCH = {
    (Agent, "_seen"): "written by each act before it is read",
    (Agent, "_action"): "written by each act before it is read",
    (Agent, "_selector"): "noise that is held is in the agent's state_dict; the rest is drawn before each call",
    (RandomActions, "greedy"): "written by each act before it is read",
    **{(NoiseHolds, name): "derived from the seed and the step" for name in ("_block", "_redraws")},
    (OnPolicyAgent, "_table"): "filled from the rollout before each use",
    (OffPolicyAgent, "_memory_before"): "written by each act before it is read",
    **{(Assessment, name): "filled from the rollout" for name in ("table", "_columns", "_by_chunk", "_to_upload")},
    (OffPolicyAgent, "_fresh"): "steps on their way to the buffer",
    (Collector, "_columns"): "where steps land",
    (Collector, "_inputs"): "written before each call",
    (PhasicAgent, "_store_table"): "filled before each auxiliary phase",
    (Updater, "_programs"): "their noise is drawn before each update",
    (Policy, "_memories"): "those of evaluation, which begins its episodes anew",
    (Envs, "_looks_for_masks"): "for a warning at the first step",
    (Policy, "_selectors"): "captured on demand",
    (HierarchicalPolicy, "_programs"): "captured on demand",
    (HierarchicalPolicy, "_playing"): "its subgoals in evaluation, which begins its episodes anew",
    (Network, "_last_split"): "views of the weights that it was last called with",
    (Rollout, "columns"): "its rows beyond `filled` are stale",
    (TensorEnvs, "_obs"): "a copy of what its state holds",
    (CloningAgent, "_order"): "derived from the seed and the epoch",
    (AgentTrainer, "has_begun"): "says which of the two this is",
    (Timetable, "_save_at"): "by the clock",
    (Timetable, "_clock"): "by the clock",
    (Timetable, "_settings"): "holds `out`",
}
"""Attributes that may differ, by class, with the reason. Add to it only what never outlives a step."""

SCRATCH_KEYS = {"updater.halted": "cleared before each rollout's updates", "eval_seconds": "by the clock"}


class Snapshot(Callback):
    runs: ClassVar[list] = []

    def on_training_start(self, run):
        Snapshot.runs.append(run)
        if run.progress.steps or run.progress.offline_updates:
            signal.raise_signal(signal.SIGTERM)


class ForgetfulAgent(OffPolicyAgent):
    _order = 0.0  # a name that is exempt in another class

    def observe(self, step):
        self._order = max(self._order, float(step.reward.max()))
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
            if key not in SCRATCH_KEYS:
                yield from leaves(item, f"{path}.{key}", seen)
    elif _has_state_of_ours(value) and id(value) not in seen:
        seen.add(id(value))
        exempt = {name for kind, name in SCRATCH if isinstance(value, kind)}
        yield from leaves({name: item for name, item in vars(value).items() if name not in exempt}, path, seen)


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
        dict(leaves({"trainer": run.trainer, "timetable": run.timetable, "episodes": run.rows.episodes}, "", set()))
        for run in Snapshot.runs
    )
    return sorted(path for path in before | after if before.get(path) != after.get(path))


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.one_in(2)
def test_every_algorithm(algo):
    assert forgotten(*small(algo)) == []


@pytest.mark.parametrize("algo", ["ppo", "sac", "rainbow"])
def test_on_gymnasiums_own_environments(algo):
    assert forgotten(*small(algo), "env.vector=sync") == []


def test_with_noise_and_normalisation():
    normalised = ["env.normalize_obs=true", "env.normalize_reward=true"]
    assert forgotten(*small("td3"), *normalised, "algo.noise.type=ornstein_uhlenbeck") == []


@pytest.mark.parametrize("vector", ["sync", "tensor"])
def test_with_a_memory_in_replay(vector):
    assert forgotten(*small("dqn"), "algo.memory=lstm", "algo.sequence_length=4", f"env.vector={vector}") == []


def test_with_hindsight():
    assert forgotten(*small("ddpg"), "env=PointReach", "buffer=her") == []


def test_a_part_that_forgets_is_found(monkeypatch):
    monkeypatch.setattr("rlexp.agents.ForgetfulAgent", ForgetfulAgent, raising=False)
    assert forgotten(*small("dqn"), "algo.agent=rlexp.agents.ForgetfulAgent") == [".trainer.agent._order"]
