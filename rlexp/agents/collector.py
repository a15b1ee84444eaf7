"""Acting, stepping, resetting and normalising as one captured function, which runs many times without Python."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.agents.policy import Policy, in_env_units
from rlexp.core.arrays import Array, host_type, storage_device, to_host, write, zeros
from rlexp.core.normalizer import RewardNormalizer, scale_for, standardise, with_rows
from rlexp.core.streams import derive_seed
from rlexp.core.transitions import Step
from rlexp.engines import Engine, Tensors
from rlexp.engines.interleaving import Turns
from rlexp.envs.tensor_batch import INFO, OBS, TensorEnvs

_STREAM, _RAW = "exploration.stream", "raw."
_MOMENTS = ("count", "mean", "variance")
_WORK_OF_A_LIGHT_STEP = 4_000_000  # weights × rows


class Exploration(NamedTuple):
    """An agent's share of a step."""

    choose: Callable[[Tensors, Tensor, Tensors], Tensor]
    """From the state, the observations and the inputs to action rows. It may draw, and replace entries of the state."""
    inputs: Mapping[str, Callable[[int], float]]  # each one's value at the step that is this far ahead
    kept: Mapping[str, tuple[object, str]]  # its entries of the state, as an object's attribute on the host
    perturb: Callable[[Tensors, Tensor, Tensors], Tensor] = lambda state, chosen, inputs: chosen  # likewise, from those
    restarted: tuple[str, ...] = ()  # those of them whose row goes back to 0 when an episode ends


class Collector:
    """Step k of a call lands in row `start + k` of `columns`, which are (steps, environments, …).

    What the agent otherwise keeps on the host, such as a normaliser's statistics, is in `state` meanwhile.
    """

    def __init__(
        self,
        envs: TensorEnvs,
        policy: Policy,
        rewards: RewardNormalizer | None,
        exploration: Exploration,
        columns: Mapping[str, Array],
        keeps_scaled: bool,
        engine: Engine,
        seed: int,
    ) -> None:
        """With `keeps_scaled`, the columns get observations and rewards as they were normalised at the time."""
        self._envs, self._policy, self._rewards, self._exploration = envs, policy, rewards, exploration
        self._keeps_scaled, self._engine, self.length = keeps_scaled, engine, len(columns["reward"])
        self._columns, self._kept = dict(columns), dict(exploration.kept)
        if (normalizer := policy.normalizer) is not None:
            self._kept |= {f"obs_{name}": (normalizer.moments, name) for name in _MOMENTS}
            self._kept |= {f"obs_{name}": (normalizer, name) for name in ("shift", "scale", "limit")}
            self._continuous = torch.from_numpy(np.isfinite(normalizer.limit)).to(engine.device)
        if rewards is not None:
            self._kept |= {f"reward_{name}": (rewards.moments, name) for name in _MOMENTS}
            self._kept |= {f"reward_{name}": (rewards, name) for name in (*rewards.running, "scale")}
        own = {name: np.array(getattr(*place)) for name, place in self._kept.items()}
        own[_STREAM] = np.array(derive_seed(seed, "exploration"))
        self.state = {name: torch.from_numpy(array).to(engine.device) for name, array in own.items()}
        if policy.network.module.squashed:
            codec = envs.spaces.action
            self._middle, self._half_range = (
                torch.tensor(x).to(engine.device) for x in (codec.middle, codec.half_range)
            )
        self._unread = range(0)

    def capture(self, makes_steps: bool) -> bool:
        """False if the policy or the task cannot be captured. Each then runs by itself, and spares the other."""
        engine, envs, device = self._engine, self._envs, storage_device(self._engine.device)
        state = self._policy.state | envs.state | self.state
        inputs = {name: np.zeros((), np.float32) for name in self._exploration.inputs}
        examples: Tensors = {}

        def trial(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            changed, outputs = self._step(state, inputs)
            examples.update(outputs)
            return changed, outputs

        if not engine.could_capture(trial, state, inputs):
            return False
        light = envs.n_envs * self._policy.network.size < _WORK_OF_A_LIGHT_STEP
        program = engine.compile("the collection", self._step, state, inputs, light=light)
        for name, example in examples.items():
            if name == "report" or (makes_steps and name.startswith((_RAW, INFO))):
                self._columns[name] = zeros((self.length, *example.shape), host_type(example), device)
        self._inputs = {name: np.zeros(self.length, np.float32) for name in inputs}
        self._program, self._scan = program, program.scan(self.length, self._inputs, self._columns)
        return True

    def _step(self, before: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        state, normalizes = dict(before), self._policy.normalizer is not None
        with torch.no_grad():
            obs = state[OBS]
            if normalizes:
                state |= self._observed(state, obs)
                statistics = state["obs_shift"], state["obs_scale"], state["obs_limit"]
                obs = standardise(obs, *statistics)
            with self._engine.own_stream(state, _STREAM):
                chosen = self._exploration.choose(state, obs, inputs)
                action = self._exploration.perturb(state, chosen, inputs)
            in_env_units = self._middle + self._half_range * action if self._policy.network.module.squashed else action
            changed, columns = self._envs.advance(state, in_env_units)
            goes_on = (columns["terminated"] + columns["truncated"]) == 0
            state |= changed | {name: state[name] * goes_on[:, None] for name in self._exploration.restarted}

            scaled = {"obs": obs, "next_obs": standardise(columns["next_obs"], *statistics)} if normalizes else {}
            if self._rewards is not None:
                state |= self._rewarded(state, columns["reward"], goes_on)
                scaled["reward"] = standardise(columns["reward"], 0.0, state["reward_scale"], self._rewards.limit)
            if self._keeps_scaled:
                columns |= {_RAW + name: columns[name] for name in scaled} | scaled
        action = action.float() if self._envs.spaces.action.continuous else action.long()
        columns |= {name: before[name] for name in self._exploration.restarted if name in self._columns}
        columns |= {"action": action, "the policy's action": chosen}  # or an audit in the warm-up would not see it
        return {name: x for name, x in state.items() if x is not before[name]}, columns

    def _observed(self, state: Tensors, obs: Tensor) -> Tensors:
        count, mean, variance = with_rows(state["obs_count"], state["obs_mean"], state["obs_variance"], obs)
        shift = torch.where(self._continuous, mean.float(), 0.0)
        scale = torch.where(self._continuous, scale_for(variance).float(), 1.0)
        return {"obs_count": count, "obs_mean": mean, "obs_variance": variance, "obs_shift": shift, "obs_scale": scale}

    def _rewarded(self, state: Tensors, reward: Tensor, goes_on: Tensor) -> Tensors:
        assert self._rewards is not None
        running = {name: state[f"reward_{name}"] for name in self._rewards.running}
        returns, running = self._rewards.advanced(running, reward, goes_on)
        moments = with_rows(state["reward_count"], state["reward_mean"], state["reward_variance"], returns[:, None])
        changed = dict(zip(_MOMENTS, moments, strict=True)) | running
        changed["scale"] = self._rewards.scale_from(moments[2], running)[0]
        return {f"reward_{name}": value for name, value in changed.items()}

    def collect(self, start: int, count: int) -> None:
        """`start` is where the last call ended, unless the reports have been read since."""
        for name, value_at in self._exploration.inputs.items():
            self._inputs[name][start : start + count] = value_at(0) if count == 1 else [*map(value_at, range(count))]
        self._scan(start, count)
        self._unread = range(self._unread.start if self._unread else start, start + count)

    def plan(self, count: int, columns: Mapping[str, np.ndarray]) -> tuple[Turns, np.ndarray]:
        """The next steps, which land in `columns`, and where their reports will be. Step k has the time k."""
        inputs = {
            name: np.fromiter(map(value_at, range(count)), np.float32, count)
            for name, value_at in self._exploration.inputs.items()
        }
        reports = np.empty((count, *self._columns["report"].shape[1:]))
        return Turns(self._program.scan(count, inputs, {**columns, "report": reports}), np.arange(count)), reports

    @property
    def unread(self) -> range:
        """The rows whose reports nobody has taken."""
        return self._unread

    def take_reports(self) -> np.ndarray:
        rows, self._unread = self._unread, range(0)
        return to_host(self._columns["report"][rows.start : rows.stop])

    def as_step(self, row: int, finished: Any) -> Step:
        """Its arrays cannot be written to, since what is learned from would not follow."""
        columns = {name.removeprefix(_RAW): to_host(values[row]) for name, values in self._columns.items()}
        columns["action"] = in_env_units(columns["action"], self._policy.network, self._envs.spaces.action)
        step = self._envs.as_step(columns, finished)
        for array in (step.obs, step.reward, step.next_obs, step.terminated, step.truncated):
            array.flags.writeable = False
        return step

    def update_host(self) -> None:
        for name, (owner, attribute) in self._kept.items():
            if isinstance(old := getattr(owner, attribute), np.ndarray):
                old[...] = to_host(self.state[name])
            elif not isinstance(getattr(type(owner), attribute, None), property):
                setattr(owner, attribute, to_host(self.state[name]).item())

    def state_dict(self) -> dict[str, Any]:
        """The rest is saved from the host."""
        return {"stream": to_host(self.state[_STREAM])}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """After the host's parts have been loaded."""
        for name, place in self._kept.items():
            write(self.state[name], ..., np.array(getattr(*place)))
        if state is not None:
            write(self.state[_STREAM], ..., state["stream"])


def steps_in_memory(step_bytes: int) -> int:
    """How many vector steps a collector may run ahead by, if nothing else decides."""
    return min(1024, math.ceil((16 << 20) / step_bytes))
