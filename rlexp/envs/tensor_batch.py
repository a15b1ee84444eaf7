"""`env.vector=tensor`: all the environments as one `TensorEnv`, whose state is a few tensors on the run's device."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from rlexp.core.arrays import to_host, write
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import BadEnvValueError, RequestError, RunError
from rlexp.core.masks import MASK, MASK_METHOD, UNUSED, as_flags, has_mask, without_mask
from rlexp.core.streams import derive_seed, stream
from rlexp.core.transitions import RESTART_EXPLORATION, Episode, Step
from rlexp.core.tree import Tree
from rlexp.envs.batches import UNUSABLE, BatchCodec
from rlexp.envs.recipe import EnvRecipe
from rlexp.envs.tally import BAD_MASK, Tally
from rlexp.envs.tensor_env import State, TensorEnv, initial_state_of, mask_of, observation_of, transition_of
from rlexp.envs.wrappers import Pitfall

OBS, INFO = "env.obs", "info."
_OWN, _TALLY, _EPISODE_ID, _STREAM = "env.state.", "env.tally", "env.episode_id", "env.stream"


class Engine(Protocol):
    """What this needs of `rlexp.engines.Engine`."""

    device: torch.device
    roots: list[object]

    def own_stream(self, state: State, name: str) -> AbstractContextManager[None]: ...

    def compile(
        self, label: str, function: Callable[..., Any], state: State, inputs: Mapping[str, np.ndarray], *, light: bool
    ) -> Any: ...


class TensorEnvs:
    """`advance` is a step as a tensor function, for an agent to capture together with its own. `step` runs it alone."""

    skips_rows, whole_infos = False, True

    def __init__(self, env: TensorEnv, recipe: EnvRecipe, seed: int, engine: Engine) -> None:
        self.env, self.n_envs, self._engine = _moved(env, engine.device), recipe.n_envs, engine
        masked, offers_masks = recipe.action_masks, hasattr(env, MASK_METHOD) or has_mask(env.observation_space)
        if masked and not offers_masks:
            raise RequestError(
                f"env.action_masks=true needs a mask for an episode's first state too, which has no info. Give "
                f'{type(env).__name__} the method {MASK_METHOD}(self, state), or "{MASK}" in its observation.'
            )
        seen = without_mask(env.observation_space) if masked else env.observation_space
        self.spaces = Spaces(seen, env.action_space, masked)
        self.restarted: list[int] = []
        self._codec, self._clips = BatchCodec(self.spaces, self.n_envs, engine.device), recipe.clips_rewards
        self._time_limit = recipe.max_episode_steps or recipe.spec().max_episode_steps
        self._obs: np.ndarray | None = None  # the host's copy, if it has one
        env.np_random = stream(seed, "env", "np_random")  # drawing from it is slow, but must follow the seed
        engine.roots.append(env)

        self.state = {_STREAM: torch.tensor(derive_seed(seed, "env")).to(engine.device)}
        action = torch.from_numpy(self.spaces.action.rows(self.n_envs)).to(engine.device)
        try:
            with self._calling_the_task(self.state):
                own = initial_state_of(env, self.n_envs)
                obs, unusable, bad_mask = self._rows(own, torch.zeros(self.n_envs, dtype=torch.bool))
                if to_host(unusable).any():
                    raise BadEnvValueError(f"observe gave {UNUSABLE}")
                if to_host(bad_mask).any():
                    raise BadEnvValueError(f"the environment gave {BAD_MASK}")
                info = transition_of(env, own, self._codec.actions(action), self.n_envs)[3]
            ignores_masks = not masked and (offers_masks or MASK in info)
            self.pitfalls = [Pitfall(UNUSED, only_scores=False)] if ignores_masks else []
            self.restarts_exploration = RESTART_EXPLORATION in info
            self.tally = Tally(recipe.info_reductions, info, self.n_envs)
        except BadEnvValueError as error:
            raise RunError(f"At the first step, {error}. Mend {type(env).__name__}.") from error
        first = {_OWN + name: value for name, value in own.items()} | {OBS: obs}
        first |= {_TALLY: torch.zeros(self.tally.shape, dtype=torch.float64), _EPISODE_ID: torch.arange(self.n_envs)}
        self.state |= {name: value.to(engine.device).contiguous().clone() for name, value in first.items()}

    @contextmanager
    def _calling_the_task(self, state: State) -> Iterator[None]:
        device = self._engine.device
        with (
            torch.no_grad(),
            self._engine.own_stream(state, _STREAM),
            nullcontext() if device.type == "cpu" else device,
        ):
            yield

    def advance(self, state: State, action: Tensor) -> tuple[State, State]:
        """From rows in the environment's units: the new entries of the state, and the step's columns and report."""
        env, n, changed = self.env, self.n_envs, {_STREAM: state[_STREAM]}
        own = {name.removeprefix(_OWN): value for name, value in state.items() if name.startswith(_OWN)}
        given = self._codec.actions(_finite(action))
        with self._calling_the_task(changed):
            after, reward, terminated, info = transition_of(env, own, given, n)
            fresh = initial_state_of(env, n)
            next_obs, bad_next, bad_next_mask = self._rows(after, terminated)
            first_obs, bad_first, bad_first_mask = self._rows(fresh, torch.zeros_like(terminated))
        tally, reward = self.tally.after_step(state[_TALLY], reward, info), reward.float()
        truncated = tally[:, 0] >= self._time_limit if self._time_limit else torch.zeros_like(terminated)
        ended = terminated | truncated
        next_obs, first_obs, learned = _finite(next_obs), _finite(first_obs), _finite(reward)

        changed |= {_OWN + name: _where(ended, fresh[name], value) for name, value in after.items()}
        changed |= {OBS: _where(ended, first_obs, next_obs), _TALLY: _where(ended, 0.0, tally)}
        changed[_EPISODE_ID] = state[_EPISODE_ID] + n * ended
        bad_mask = bad_next_mask | (ended & bad_first_mask) if self.spaces.masked else None
        columns = {
            "obs": state[OBS],
            "reward": learned.sign() if self._clips else learned,
            "next_obs": next_obs,
            "terminated": terminated.float(),
            "truncated": truncated.float(),
            "episode_id": state[_EPISODE_ID],
            "report": self.tally.report(tally, ended, action, reward, bad_next | (ended & bad_first), bad_mask),
        }
        return changed, columns | {INFO + key: value for key, value in info.items()}

    def _rows(self, own: State, terminated: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The observations as rows. Then a flag for each that is unusable, and one for each whose mask is."""
        observation, choices = observation_of(self.env, own), self.spaces.action.choices
        rows, unusable = self._codec.rows(observation)
        if not self.spaces.masked:
            return rows, unusable, unusable
        mask = mask_of(self.env, own, self.n_envs)
        mask = observation.get(MASK) if mask is None else mask
        try:
            as_flags(np.zeros(mask.shape if isinstance(mask, Tensor) else 0, bool), choices, (self.n_envs,))
        except ValueError as error:
            raise BadEnvValueError(f"the environment gave {error}") from None
        allowed = (mask := mask.reshape(self.n_envs, -1)) != 0
        empty = torch.stack([~part.any(1) for part in allowed.split(choices, 1)], 1).any(1)
        forbidden = ~(allowed | empty[:, None])
        wrong = (empty & ~terminated) | (mask != allowed).any(1)
        return torch.cat([rows, forbidden.to(rows.dtype)], 1), unusable, wrong

    def as_step(self, columns: Mapping[str, np.ndarray], finished: list[Episode]) -> Step:
        """From the action and the columns of one call of `advance`. It holds copies."""
        info = {name.removeprefix(INFO): values for name, values in columns.items() if name.startswith(INFO)}
        rows = zip(*(values.tolist() if values.ndim == 1 else values.copy() for values in info.values()), strict=True)
        infos = [dict(zip(info, row, strict=True)) for row in rows] or [{} for _ in range(self.n_envs)]
        names = ("obs", "reward", "next_obs", "terminated", "truncated", "episode_id", "action")
        return Step(**{name: columns[name].copy() for name in names}, infos=infos, finished=finished)

    def prepare_steps(self) -> None:
        """For an agent that needs the host at each step."""

        def step(state: State, inputs: State) -> tuple[State, State]:
            changed, columns = self.advance(state, inputs["action"])
            return changed, columns | {OBS: changed[OBS]}

        example = {"action": self.spaces.action.rows(self.n_envs)}
        self._program = self._engine.compile("the environment", step, self.state, example, light=True)

    @property
    def obs(self) -> np.ndarray:
        return to_host(self.state[OBS]).copy() if self._obs is None else self._obs

    def reset(self) -> None:
        """The first episodes have begun already, since capturing needs a state."""

    def step(self, actions: np.ndarray) -> Step:
        self._program.inputs["action"][...] = actions
        columns = self._program.run()
        self._obs = columns[OBS].copy()
        return self.as_step({**columns, "action": actions}, self.tally.episodes(columns["report"][None])[1])

    def metrics(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> Tree:
        return {name.removeprefix("env."): to_host(value) for name, value in self.state.items()}

    def load_state_dict(self, state: Tree) -> None:
        now = self.state_dict()
        for name in now | state:
            if name not in now or name not in state or now[name].shape != state[name].shape:
                raise RunError(
                    f"The checkpoint's {name} does not fit the state that {type(self.env).__name__} has now. "
                    "Put the class back as it was, or start a new run with init_from=."
                )
            write(self.state[f"env.{name}"], ..., state[name])
        self._obs = None

    def close(self) -> None:
        self.env.close()


def _finite(values: Tensor) -> Tensor:
    """The host hears of a fault some steps late. Until then it must not break anything, which would hide its cause."""
    return torch.where(values.abs() < math.inf, values, 0.0) if values.is_floating_point() else values


def _where(rows: Tensor, chosen: Tensor | float, others: Tensor) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (others.ndim - 1)), chosen, others)


def _moved(env: TensorEnv, device: torch.device) -> TensorEnv:
    """With the tensors and modules in its attributes on `device`. Those of its class stay as they are."""
    for name, value in inspect.getmembers_static(env) if device.type != "cpu" else ():
        if not name.startswith("__") and (moved := _on(device, value)) is not value:
            setattr(env, name, moved)
    return env


def _on(device: torch.device, value: Any) -> Any:
    """The value itself, if it holds no tensor or module."""
    if isinstance(value, Tensor | torch.nn.Module):
        return (value if isinstance(value, Tensor) else copy.deepcopy(value)).to(device)
    if type(value) not in (dict, list, tuple):
        return value
    parts = list(value.values() if isinstance(value, dict) else value)
    moved = [_on(device, part) for part in parts]
    if all(new is old for new, old in zip(moved, parts, strict=True)):
        return value
    return dict(zip(value, moved, strict=True)) if isinstance(value, dict) else type(value)(moved)
