"""A policy network's forward pass, on an engine."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from rlexp.core.actions import ActionCodec
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK, forbidden_by
from rlexp.core.normalizer import ObservationNormalizer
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


class Policy:
    """From raw observations to the environment's own actions."""

    def __init__(
        self, network: Network, state: State, engine: Engine, spaces: Spaces, normalizer: ObservationNormalizer | None
    ) -> None:
        self.network, self.state, self.spaces, self.normalizer = network, state, spaces, normalizer
        self._engine = engine
        engine.roots.append(network)
        self._selectors: dict[tuple[int, bool], ActionSelector] = {}
        self._memories: dict[int, np.ndarray] = {}  # by the number of rows

    def __call__(self, observation: object, *, action_mask: object = None) -> object:
        """The deterministic action for one observation. A policy with a memory goes on from its last call.

        One that was trained with `env.action_masks` needs `action_mask`, unless the observation holds it.
        """
        codec, rows = self.spaces.observation, self.spaces.observation.rows(1)
        codec.encode(observation, rows[0])
        if codec.mask is not None:
            rows[0, codec.mask] = self._forbidden(observation, action_mask)
        elif action_mask is not None:
            raise RequestError("This policy takes no action_mask. Train one with env.action_masks=true.")
        return self.spaces.action.decode(self.act(rows)[0])

    def _forbidden(self, observation: object, mask: object) -> np.ndarray:
        mask = observation.get(MASK) if mask is None and isinstance(observation, Mapping) else mask
        if mask is None:
            raise RequestError(f'This policy keeps to a mask. Call it as policy(obs, action_mask=info["{MASK}"]).')
        try:
            return forbidden_by(mask, self.spaces.action.choices)
        except ValueError as error:
            raise RequestError(f"The policy was given {error}.") from None

    def memory(self, n_envs: int) -> np.ndarray:
        """What it remembers for `act` with this many rows. That is apart from what training remembers."""
        if n_envs not in self._memories:
            self._memories[n_envs] = blank_memory(self.network, n_envs)
        return self._memories[n_envs]

    def begin_episodes(self, n_envs: int, indices: Iterable[int]) -> None:
        """These rows of the next `act` open an episode. It matters to a policy with a memory."""
        self.memory(n_envs)[list(indices)] = 0.0

    def reset(self) -> None:
        """The next call opens an episode."""
        self.begin_episodes(1, [0])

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
