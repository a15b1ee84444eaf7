"""A task written as three functions of tensors."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import torch
from torch import Tensor

from rlexp.core.errors import BadEnvValueError
from rlexp.core.masks import MASK, MASK_METHOD
from rlexp.core.observations import ObservationCodec
from rlexp.core.spaces import assemble
from rlexp.envs.batches import batch_of_one, described, map_leaves, parts_of

State = dict[str, Tensor]


class TensorEnv(gymnasium.Env[Any, Any]):
    """Every tensor has a row for each environment, and the spaces are those of one environment.

    rlexp supplies the device, the random stream behind `torch.rand` and its kin, time limits and resets.
    It is also an ordinary Gymnasium environment of one row, whose `render` can draw `current_state`.
    """

    current_state: State
    takes_states = True  # so an `action_masks` method does too, and returns (n, Σ choices)

    def initial_state(self, n: int) -> State:
        """The first states of `n` episodes."""
        raise NotImplementedError(f"{type(self).__name__} needs the method initial_state(self, n)")

    def transition(self, state: State, action: Any) -> tuple[Any, ...]:
        """The new state, the reward (n,) and whether the episode has terminated (n,); and, if it has one, an info."""
        raise NotImplementedError(f"{type(self).__name__} needs the method transition(self, state, action)")

    def observe(self, state: State) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs the method observe(self, state)")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.__fields = ObservationCodec(self.observation_space).fields
        with self.__drawing():
            self.current_state = initial_state_of(self, 1)
            return self.__observation(), self.__mask()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = batch_of_one(self.action_space, action)
        with self.__drawing():
            self.current_state, reward, terminated, info = transition_of(self, self.current_state, batch, 1)
            observation, mask = self.__observation(), self.__mask()
        numbers = {key: value.item() if value.ndim == 1 else value[0].numpy().copy() for key, value in info.items()}
        return observation, float(reward), bool(terminated), False, numbers | mask

    def __mask(self) -> dict[str, Any]:
        mask = mask_of(self, self.current_state, 1)
        return {} if mask is None else {MASK: mask[0].numpy().copy()}

    def __observation(self) -> Any:
        parts = zip(self.__fields, parts_of(self.__fields, self.observe(_copy(self.current_state)), 1), strict=True)
        arrays = (part.numpy().reshape(field.space.shape or ()).astype(field.space.dtype)[()] for field, part in parts)
        return assemble(self.observation_space, arrays)

    @contextmanager
    def __drawing(self) -> Iterator[None]:
        """The episode's seed decides its draws, and the caller's generator is left as it was."""
        callers = torch.get_rng_state()
        torch.default_generator.manual_seed(int(self.np_random.bit_generator.random_raw()))
        try:
            with torch.no_grad():
                yield
        finally:
            torch.set_rng_state(callers)


def _copy(state: State) -> State:
    """The task may change what it is given in place."""
    return dict(map_leaves(torch.clone, state))


def observation_of(env: TensorEnv, state: State) -> Any:
    return env.observe(_copy(state))


def mask_of(env: TensorEnv, state: State, n: int) -> Tensor | None:
    """From its method, if it has one."""
    if (method := getattr(env, MASK_METHOD, None)) is None:
        return None
    if not inspect.signature(method).parameters:
        raise BadEnvValueError(f"{MASK_METHOD} takes no state, as a TensorEnv's must: {MASK_METHOD}(self, state)")
    if not (isinstance(mask := method(_copy(state)), Tensor) and mask.shape[:1] == (n,)):
        raise BadEnvValueError(
            f"{MASK_METHOD} gave {described(mask)}, not a tensor with a row for each of {n:,} states"
        )
    return mask


def initial_state_of(env: TensorEnv, n: int) -> State:
    return _rows_by_name(env.initial_state(n), n, "initial_state", "state")


def transition_of(env: TensorEnv, state: State, action: Any, n: int) -> tuple[State, Tensor, Tensor, State]:
    """Its result, checked, with an info even if it gives none."""
    result = env.transition(_copy(state), action)
    if not (isinstance(result, tuple | list) and len(result) in (3, 4)):
        raise BadEnvValueError("transition did not return (state, reward, terminated), or those and an info")
    after, (reward, terminated, *info) = _rows_by_name(result[0], n, "transition", "state"), result[1:]
    for name in state | after:
        before, now = (described(each[name]) if name in each else "missing" for each in (state, after))
        if now != before:
            raise BadEnvValueError(f"the state's {name!r} is {before} from initial_state, and {now} from transition")
    if not (isinstance(reward, Tensor) and reward.shape == (n,) and not reward.is_complex()):
        raise BadEnvValueError(f"transition gave a reward that is {described(reward)}, not a tensor of shape ({n},)")
    if not (isinstance(terminated, Tensor) and terminated.shape == (n,) and terminated.dtype == torch.bool):
        raise BadEnvValueError(
            f"transition gave a terminated that is {described(terminated)}, not a bool tensor of shape ({n},) "
            "(for a task that never ends, it is torch.zeros_like(reward, dtype=torch.bool))"
        )
    return after, reward, terminated, _rows_by_name(info[0], n, "transition", "info") if info else {}


def _rows_by_name(given: Any, n: int, method: str, role: str) -> State:
    if not isinstance(given, Mapping):
        raise BadEnvValueError(f"{method} gave {described(given)} as its {role}, which must be a dictionary of tensors")
    for name, value in given.items():
        if not (isinstance(name, str) and isinstance(value, Tensor) and value.shape[:1] == (n,)):
            raise BadEnvValueError(
                f"{method} gave {described(value)} as its {role}'s {name!r}, which must be a tensor with {n:,} "
                f"row{'s' * (n > 1)}, one for each environment"
            )
        if value.dtype == torch.bfloat16 or value.is_complex():
            raise BadEnvValueError(
                f"{method} gave {described(value)} as its {role}'s {name!r}, a type that cannot be saved or logged"
            )
    return dict(given)
