"""A policy network's forward pass, on an engine."""

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlexp.agents.policy_module import PolicyModule
from rlexp.agents.raw_batches import action_rows_of, actions_of, rows_of
from rlexp.core import live
from rlexp.core.actions import ActionCodec
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.core.tree import Tree
from rlexp.engines import Engine, Tensors
from rlexp.learners import Network, State
from rlexp.nets.history import ACTING, Recall
from rlexp.nets.memory import memory_widths


def blank_memory(network: Network, n_envs: int) -> np.ndarray:
    """As at the start of an episode. It has no columns if the network remembers nothing."""
    return np.zeros((n_envs, memory_widths(network.module).get(ACTING, 0)), np.float32)


def choose(network: Network, state: State, obs: Tensor, noise: Tensor | None, memory: Tensor | None) -> Tensors:
    """The `action`, which with `noise` is sampled, and what a `memory` holds afterwards."""
    seen = obs if memory is None else Recall(obs, {ACTING: memory})
    action = network.eval(state, seen) if noise is None else network.eval.explore(state, seen, noise)
    return {"action": action} | ({"memory": seen.after[ACTING]} if isinstance(seen, Recall) else {})


class ActionSelector:
    """Chooses actions for `n_envs` rows of observations, with whatever weights the state holds now."""

    def __init__(
        self,
        network: Network,
        state: State,
        engine: Engine,
        spaces: Spaces,
        n_envs: int,
        explore: bool,
        evaluating: bool = False,
    ) -> None:
        """When `evaluating`, a module that changes its buffers or weights as it acts does so in vain."""
        self._noise = network.module.exploration_noise(n_envs) if explore else None

        def act(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            state = network.spare(state) if evaluating else state
            with torch.no_grad():
                return {}, choose(network, state, inputs["obs"], inputs.get("noise"), inputs.get("memory"))

        inputs = {"obs": spaces.observation.rows(n_envs)} | ({"noise": self._noise.zeros()} if self._noise else {})
        inputs |= {"memory": memory} if (memory := blank_memory(network, n_envs)).size else {}
        label = "the policy in evaluation" if evaluating else "the policy"
        self._program = engine.compile(label, act, state, inputs, light=True)
        self._obs, self._spaces, self._rows = self._program.inputs["obs"], spaces, spaces.observation.rows(0)
        self.noise = self._program.inputs.get("noise", np.zeros(0, np.float32))

    def redraw(self, rng: np.random.Generator) -> None:
        if self._noise is not None:
            self._noise.draw(rng, self.noise)

    def __call__(self, obs: np.ndarray, memory: np.ndarray | None = None) -> np.ndarray:
        """`memory` moves on by a step."""
        self._obs[...] = obs
        if memory is None or not memory.size:
            return self._program.run()["action"].copy()
        self._program.inputs["memory"][...] = memory
        outputs = self._program.run()
        memory[...] = outputs["memory"]
        return outputs["action"].copy()

    def one_by_one(self, obs: np.ndarray) -> np.ndarray:
        """For a selector of one row: each row's action as if it came alone, to the last bit."""
        if len(obs) > len(self._rows):
            self._rows, self._actions = np.empty_like(obs), self._spaces.action.rows(len(obs))
            self._scan = self._program.scan(len(obs), {"obs": self._rows[:, None]}, {"action": self._actions[:, None]})
        self._rows[: len(obs)] = obs
        self._scan(0, len(obs))
        return self._actions[: len(obs)].copy()


class Origin(NamedTuple):
    """What is known of a policy beyond the network that acts."""

    file: Path
    about: Callable[[], Tree]  # as a policy file has it
    networks: Callable[[], tuple[Mapping[str, Network], State]]  # the learner's, such as its critic
    objects: live.Objects


class Policy:
    """From raw observations to the environment's own actions. Each method takes one observation, or a batch."""

    origin: Origin  # set by whatever hands the policy to a user

    def __init__(
        self, network: Network, state: State, engine: Engine, spaces: Spaces, normalizer: ObservationNormalizer | None
    ) -> None:
        self.network, self.state, self.spaces, self.normalizer = network, state, spaces, normalizer
        self._engine = engine
        engine.roots.append(network)
        self._selectors: dict[tuple[int, bool], ActionSelector] = {}
        self._memories: dict[int, np.ndarray] = {}  # by the number of rows

    def __call__(self, observation: Any, *, deterministic: bool = True, action_mask: Any = None) -> Any:
        """The action. A policy with a memory goes on from its last call with as many observations.

        One that was trained with `env.action_masks` needs `action_mask`, unless the observation holds it.
        """
        rows, is_batch = rows_of(observation, action_mask, self.spaces)
        chosen = self._act_once(rows, None if deterministic else self._rng)
        return actions_of(chosen, self.spaces.action, is_batch)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """As Stable-Baselines3's: the action, and the memory for the next call's `state`, which is None without one."""
        rows, is_batch = rows_of(observation, action_masks, self.spaces)
        n, starts = len(rows), np.zeros(len(rows)) if episode_start is None else np.reshape(episode_start, -1)
        if len(starts) != n:
            raise RequestError(f"episode_start has {len(starts):,} flags. Give one for each of {n:,} observations.")
        own = self._swap_memory(n, copy.deepcopy(state))
        try:
            self.begin_episodes(n, np.flatnonzero(starts).tolist())
            chosen = self._act_once(rows, None if deterministic else self._rng)
        finally:
            state = self._swap_memory(n, own)
        action = actions_of(chosen, self.spaces.action, is_batch)
        return np.array(action) if isinstance(action, int) else action, state

    def seed(self, seed: int) -> None:
        """Make the sampled actions repeatable. They never draw on the global generators."""
        self._rng = np.random.default_rng(seed)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()

    def value(self, observation: Any, *, episode: bool = False) -> np.ndarray:
        """V(s). With a memory, pass an episode's observations so far, and `episode=True`."""
        rows, is_batch = rows_of(observation, None, self.spaces, needs_mask=False)
        return self._read(PolicyModule.value_of, rows, is_batch, episode)

    def q_values(self, observation: Any, action: Any = None, *, episode: bool = False) -> np.ndarray:
        """Q(s, a) for `action`, or for each discrete action. Critics add an axis, before that of the actions."""
        rows, is_batch = rows_of(observation, None, self.spaces, needs_mask=False)
        taken = None if action is None else torch.from_numpy(action_rows_of(action, self.spaces.action, len(rows)))
        return self._read(PolicyModule.q_values_of, rows, is_batch, taken, episode)

    def probabilities(self, observation: Any, action_mask: Any = None, *, episode: bool = False) -> np.ndarray:
        """π(a|s) for each discrete action. With several components, those of each come in turn."""
        rows, is_batch = rows_of(observation, action_mask, self.spaces)
        return self._read(PolicyModule.probabilities_of, rows, is_batch, episode)

    @cached_property
    def module(self) -> PolicyModule:
        """An `nn.Module` on batches of raw observations, which shares the trained weights."""
        return self._as_module(lambda module: None)

    def _as_module(self, before_use: Callable[[nn.Module], None]) -> PolicyModule:
        def shown(network: Network, state: State) -> Any:
            network.show(state)
            before_use(network.module)
            return network.module

        def other(name: str) -> Any:
            networks, state = self.origin.networks()
            return shown(networks[name], state) if networks.get(name, self.network) is not self.network else None

        return PolicyModule(shown(self.network, self.state), other, self.spaces, self.normalizer, self.origin.about)

    def _read(self, method: Callable[..., Tensor], rows: np.ndarray, is_batch: bool, *arguments: Any) -> np.ndarray:
        """A user's module may change its buffers as it runs, which must reach neither training nor the next call."""
        with torch.no_grad(), ExitStack() as afterwards:

            def keep_buffers(module: nn.Module) -> None:
                for buffer in module.buffers():
                    afterwards.callback(buffer.copy_, buffer.clone())

            module = self._as_module(keep_buffers)
            values = method(module, module.columns_of(rows), *arguments).cpu().numpy().copy()
        return values if is_batch else values[0]

    def _act_once(self, rows: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """As `act`, but a batch runs eagerly: the next may have another size, and capturing each would be slower."""
        if len(rows) == 1:
            return self.act(rows, rng)
        network, device, memory = self.network, self._engine.device, self.memory(len(rows))
        noise = None if rng is None else network.module.exploration_noise(len(rows))
        drawn = None
        if noise is not None and rng is not None:
            noise.draw(rng, drawn := noise.zeros())
        arrays = rows if self.normalizer is None else self.normalizer(rows), drawn, memory if memory.size else None
        tensors: list[Any] = [None if array is None else torch.from_numpy(array).to(device) for array in arrays]
        with torch.no_grad():
            chosen = choose(network, network.spare(self.state), *tensors)
        if memory.size:
            memory[...] = chosen["memory"].cpu().numpy()
        return in_env_units(chosen["action"].cpu().numpy(), network, self.spaces.action)

    def _swap_memory(self, n_envs: int, new: Any) -> Any:
        """Go on from `new`, or from a blank one if it is None, and return what it replaces."""
        old = self.memory(n_envs)
        if new is not None and np.shape(new) != old.shape:
            raise RequestError(f"state must be what predict last returned for {n_envs:,} observations, or None.")
        self._memories[n_envs] = np.zeros_like(old) if new is None else np.asarray(new, np.float32)
        return old if old.size else None

    def memory(self, n_envs: int) -> np.ndarray:
        """What it remembers for `act` with this many rows. That is apart from what training remembers."""
        if n_envs not in self._memories:
            self._memories[n_envs] = blank_memory(self.network, n_envs)
        return self._memories[n_envs]

    def begin_episodes(self, n_envs: int, indices: Iterable[int]) -> None:
        """These rows of the next `act` open an episode. It matters to a policy with a memory."""
        self.memory(n_envs)[list(indices)] = 0.0

    def reset(self) -> None:
        """The next call opens an episode, for each of its observations."""
        for memory in self._memories.values():
            memory[...] = 0.0

    def prepare(self, n_envs: int, explore: bool = False) -> None:
        """Capture now what `act` will need for this many rows."""
        self.selector(n_envs, explore)

    def selector(self, n_envs: int, explore: bool) -> ActionSelector:
        if (n_envs, explore) not in self._selectors:
            self._selectors[n_envs, explore] = ActionSelector(
                self.network, self.state, self._engine, self.spaces, n_envs, explore, evaluating=True
            )
        return self._selectors[n_envs, explore]

    @property
    def can_interleave_episodes(self) -> bool:
        """Whether an action follows from its observation alone. A user's own network may draw or remember."""
        own = [type(module).__module__.startswith(("rlexp.", "torch.")) for module in self.network.module.modules()]
        return type(self) is Policy and all(own) and not self.memory(1).size

    def act_one_by_one(self, rows: np.ndarray) -> np.ndarray:
        """As `act` for each row alone, whose last bits a batch would change."""
        chosen = self.selector(1, False).one_by_one(rows if self.normalizer is None else self.normalizer(rows))
        return in_env_units(chosen, self.network, self.spaces.action)

    def act(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Action rows in the environment's units, not yet clipped. With `rng` they are sampled."""
        selector = self.selector(len(rows), rng is not None)
        if rng is not None:
            selector.redraw(rng)
        chosen = selector(rows if self.normalizer is None else self.normalizer(rows), self.memory(len(rows)))
        return in_env_units(chosen, self.network, self.spaces.action)


def in_env_units(rows: np.ndarray, network: Network, codec: ActionCodec) -> np.ndarray:
    return codec.stretch(rows) if network.module.squashed else rows
