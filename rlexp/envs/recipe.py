"""How to make one environment."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlexp.core import live
from rlexp.core.checks import PositiveCount, whole
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint, check_arguments, with_tuples
from rlexp.core.masks import UNUSED, has_mask
from rlexp.envs import live_envs
from rlexp.envs.atari import AtariBatch, AtariSettings
from rlexp.envs.box2d import replayable
from rlexp.envs.contract import check_contract
from rlexp.envs.curriculum import CurriculumSettings, Staged
from rlexp.envs.frames import FrameStack, FrameStyle
from rlexp.envs.masks import ActionMasks, mask_method, remapping
from rlexp.envs.registry import LIBRARIES, explain, find_creator, find_spec, import_registrar
from rlexp.envs.runner import REDUCTIONS, EnvRunner
from rlexp.envs.runner import Env as Env
from rlexp.envs.wrappers import Pitfall, located, pitfalls, wrap

if TYPE_CHECKING:
    from rlexp.envs.native_batch import NativeBatch

_ATARI_FRAMES, _MOST_FRAMES = 4, 10_000
_MOST_ENVS, _MOST_WORKERS = 65_536, 1024  # a slip of the keyboard would fill the memory before anything is said


def _check_frames(value: Any) -> int:
    if (count := whole(1)(value)) > _MOST_FRAMES:
        raise ValueError(f"at most {_MOST_FRAMES:,}")
    return count


@dataclass(frozen=True)
class EnvRecipe:
    """A Gymnasium id, with `module:` in front if a module must be imported to register it, or a live label.

    From the inside out: the environment, Atari's preprocessing, the time limit, `wrappers`, the curriculum's
    stages, the action mask and the frame stack.
    """

    id: str
    n_envs: PositiveCount = 1
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str | Blueprint] = field(default_factory=list)
    max_episode_steps: PositiveCount | None = None
    normalize_obs: bool = False  # both are done by the agent, so that the statistics travel with the policy
    normalize_reward: bool = False
    info_keys: list[str] | dict[str, str] = field(default_factory=list)
    vector: Literal["auto", "sync", "async", "native", "tensor"] = "sync"
    frame_stack: Annotated[int, _check_frames] | None = None
    frame_style: FrameStyle = "repeat"
    clip_reward: bool | None = None
    atari: AtariSettings | bool | None = None
    curriculum: CurriculumSettings | bool | None = None
    workers: PositiveCount | Literal["auto"] = "auto"
    autoreset: Literal["next_step", "same_step", "disabled"] | None = None
    action_masks: bool = False

    def __post_init__(self) -> None:
        for key, count, most in (("n_envs", self.n_envs, _MOST_ENVS), ("workers", self.workers, _MOST_WORKERS)):
            if isinstance(count, int) and count > most:
                raise RequestError(f"env.{key}={count} is too many. Use {most:,} or fewer.")
        if len(set(self.info_keys) - {"r", "l", "t"}) < len(self.info_keys):
            raise RequestError("env.info_keys may not repeat a key or name r, l or t, which the monitor uses itself.")
        for key, how in self.info_reductions.items():
            if not (isinstance(how, str) and how in REDUCTIONS):
                raise RequestError(f"env.info_keys.{key} must be one of {', '.join(REDUCTIONS)}, not {how!r}.")

    @property
    def info_reductions(self) -> dict[str, str]:
        """How each chosen key of the info becomes one number for an episode."""
        return self.info_keys if isinstance(self.info_keys, dict) else dict.fromkeys(self.info_keys, "sum")

    def spec(self) -> EnvSpec:
        return find_spec(self.id)

    @property
    def is_from_a_library(self) -> bool:
        return str(self.spec().entry_point).startswith(LIBRARIES)

    @property
    def is_only_library_code(self) -> bool:
        added = self.wrappers or self.curriculum or ":" in self.id or self.spec().additional_wrappers
        return self.is_from_a_library and not added

    @property
    def is_stock(self) -> bool:
        """A library's task as it is registered, whose episodes depend on nothing but their seeds and actions."""
        return self.is_only_library_code and not self.kwargs

    @property
    def is_atari(self) -> bool:
        return str(self.spec().entry_point).startswith("ale_py.")

    @property
    def atari_settings(self) -> AtariSettings | None:
        """None where there is no preprocessing."""
        if self.atari and not self.is_atari:
            raise RequestError(f"env.atari is for Atari games, unlike {self.id}. Leave it out.")
        if isinstance(self.atari, AtariSettings):
            return self.atari
        return AtariSettings() if self.atari is not False and self.is_atari else None

    @property
    def curriculum_settings(self) -> CurriculumSettings | None:
        return CurriculumSettings() if self.curriculum is True else self.curriculum or None

    @property
    def frames(self) -> int:
        return self.frame_stack or (_ATARI_FRAMES if self.atari_settings else 1)

    @property
    def clips_rewards(self) -> bool:
        return self.atari_settings is not None if self.clip_reward is None else self.clip_reward

    def make(self, render_mode: str | None = None) -> Env:
        with ExitStack() as on_failure:
            env = on_failure.enter_context(self._make_bare(render_mode))
            for wrapper in self.wrappers:
                env = wrap(env, wrapper)
            if (settings := self.curriculum_settings) is not None:
                env = Staged(env, settings)
            env = ActionMasks(env) if self.action_masks else env
            env = FrameStack(env, self.frames, self.frame_style) if self.frames > 1 else env
            on_failure.pop_all()
        return env

    def pitfalls(self, env: Env) -> list[Pitfall]:
        """Of an environment that this recipe made."""
        doubt = getattr(env.unwrapped, "doubt_about_final_obs", None)  # of a batch of one
        offers_masks = mask_method(env) or has_mask(env.observation_space)
        messages = [doubt, remapping(env), UNUSED if offers_masks and not self.action_masks else None]
        return pitfalls(env, bool(self.wrappers)) + [Pitfall(text, only_scores=False) for text in messages if text]

    def spaces_of(self, env: Env) -> Spaces:
        return Spaces(env.observation_space, env.action_space, self.action_masks)

    def _make_bare(self, render_mode: str | None) -> Env:
        spec, atari = self.spec(), self.atari_settings
        if spec.entry_point is None:
            from rlexp.envs.native_batch import OneOfBatch

            return OneOfBatch(self.make_batch(1))
        kwargs = with_tuples(self.kwargs)
        try:
            if live.is_label(self.id):
                self._check_kwargs(spec, kwargs)
                env = live_envs.make(spec, kwargs, render_mode, self.max_episode_steps)
            else:
                env = self._make_registered(spec, kwargs | ({"render_mode": render_mode} if render_mode else {}), atari)
        except gymnasium.error.Error as error:
            raise explain(self.id, error) from error
        with ExitStack() as on_failure:
            on_failure.enter_context(env)
            check_contract(env, self.id)
            on_failure.pop_all()
        return replayable(env)

    def _make_registered(self, spec: EnvSpec, kwargs: dict[str, Any], atari: AtariSettings | None) -> Env:
        self._check_kwargs(spec, kwargs)
        if atari is None:  # rlexp checks every observation itself, with the step that it came from
            return gymnasium.make(spec, self.max_episode_steps, disable_env_checker=True, **kwargs)
        # The limit counts the agent's steps, so it goes outside the skipping of frames.
        env = atari.wrap(gymnasium.make(spec, -1, disable_env_checker=True, **atari.emulator_arguments(kwargs)))
        return env if self.max_episode_steps is None else gymnasium.wrappers.TimeLimit(env, self.max_episode_steps)

    def make_batch(self, n: int) -> "NativeBatch":
        """The environment's own batched version."""
        from rlexp.envs.native_batch import NativeBatch  # which needs PyTorch

        spec, limit, atari = self.spec(), self.max_episode_steps or self.spec().max_episode_steps, self.atari_settings
        kwargs = spec.kwargs | with_tuples(self.kwargs) | {"num_envs": n}
        if self.autoreset and self.is_from_a_library:
            raise RequestError(f"The batched {self.id} declares its own autoreset mode. Leave env.autoreset out.")
        if atari is not None:
            spec = replace(spec, vector_entry_point="ale_py.vector_env:AtariVectorEnv")
            kwargs = atari.batch_arguments(kwargs, with_tuples(self.kwargs), self.frames, limit)
        elif limit:
            kwargs["max_episode_steps"] = limit
        if spec.vector_entry_point is None:
            raise RequestError(
                f"env={self.id} has no batched version. Use env.vector=auto or async, register a vector_entry_point, "
                "or name a function that makes one, as env=module:function."
            )
        creator = find_creator(spec, self.id, batched=True)
        try:
            check_arguments(creator, f"the batched {spec.id}", kwargs)
        except RequestError as error:
            single = " A single environment needs a registered id." * (spec.entry_point is None)
            raise RequestError(f"{error} A batch gets num_envs, env.kwargs and any time limit.{single}") from None
        with ExitStack() as on_failure:
            try:
                env = creator(**kwargs)
            except gymnasium.error.Error as error:
                raise explain(self.id, error) from error
            on_failure.callback(close := getattr(env, "close", lambda: None))
            if isinstance(env, live_envs.LentBatch):
                env, n = env.lent, live_envs.size_of(env.lent) or n
            env = live_envs.as_gymnasium_batch(env)
            env = env if atari is None else AtariBatch(env, atari, self.frame_style == "repeat")
            batch = NativeBatch(env, self.id, n, self.autoreset, self.action_masks, close)
            on_failure.pop_all()
        return batch

    def _check_kwargs(self, spec: EnvSpec, kwargs: dict[str, Any]) -> None:
        creator = find_creator(spec, self.id)
        metadata = getattr(creator, "metadata", None)  # a property, if the class is a wrapper
        modes = metadata.get("render_modes") if isinstance(metadata, dict) else None
        if modes is not None and kwargs.get("render_mode") not in (None, *modes) and "rgb_array" not in modes:
            raise RequestError(f"env={self.id} cannot render as {kwargs['render_mode']}. Turn render and video off.")
        check_arguments(creator, f"env.kwargs of {spec.id}", spec.kwargs | kwargs)

    def runner(self, render_mode: str | None = None, record: bool = False) -> EnvRunner:
        with ExitStack() as on_failure:
            env = on_failure.enter_context(self.make(render_mode))
            runner = EnvRunner(env, self.spaces_of(env), record, self.info_reductions)
            if render_mode:
                self.check_rendering(env)
            on_failure.pop_all()
        return runner

    def for_another_process(self) -> bytes:
        """Pickled with its registration and its wrappers' classes, which may exist only in a script or notebook."""
        import cloudpickle  # type: ignore[import-untyped]  # Gymnasium depends on it

        spec = self.spec()
        wrappers: list[Any] = [located(wrapper) for wrapper in self.wrappers]
        values = vars(replace(self, kwargs=live.resolved(self.kwargs), wrappers=wrappers))
        try:
            return bytes(cloudpickle.dumps(_Sent(**values, sent_spec=spec)))
        except Exception as error:  # any object may refuse to be pickled, in its own way
            raise RequestError(
                f"env={self.id} cannot be sent to another process ({error}). Register it in a module, with "
                'entry_point="module:Class" and plain arguments, or use env.vector=sync.'
            ) from error

    def check_rendering(self, env: Env) -> None:
        """Draw one frame now, since most environments find that they cannot only when they first try."""
        try:
            env.reset(seed=0)
            frame = env.render()
        except gymnasium.error.Error as error:
            raise explain(self.id, error) from error
        except NotImplementedError:
            raise RequestError(f"env={self.id} cannot render. Turn render and video off.") from None
        if frame is None and env.render_mode != "human":
            raise RequestError(f"env={self.id} draws no frames in rgb_array mode. Turn video off.")


@dataclass(frozen=True, kw_only=True)
class _Sent(EnvRecipe):
    sent_spec: EnvSpec

    def spec(self) -> EnvSpec:
        """The module is imported as it is in the run's own process, since an environment may count on that."""
        if ":" in self.id:
            import_registrar(self.id)
        return self.sent_spec
