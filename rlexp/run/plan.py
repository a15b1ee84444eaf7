"""Everything that a run is asked to do, as checked and typed values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from rlexp.agents import Agent, Context
from rlexp.agents.sequences import MemorySettings
from rlexp.core.checks import Count, KeyGroup, NonNegative, Positive, PositiveCount, whole
from rlexp.core.env_spaces import Spaces
from rlexp.core.transitions import Transitions
from rlexp.engines import EngineName
from rlexp.envs import EnvRecipe
from rlexp.learners import Learner
from rlexp.loggers import Output
from rlexp.run.callbacks import Callback
from rlexp.run.hardware import check_device
from rlexp.run.labels import Labels


def _check_prefix(value: Any) -> str:
    if not isinstance(value, str) or not value.isidentifier() or value in ("test", "train", "time", "rollout"):
        raise ValueError("a word that no other group of metrics uses")
    return value


@dataclass(frozen=True)
class EvalSettings:
    every_steps: Count | None
    every_episodes: Count | None
    every_updates: Count | None
    every_seconds: Positive | Literal[0] | None
    episodes: Count
    n_envs: PositiveCount | Literal["auto"]
    seed: Count | None
    deterministic: bool
    stop_at: float | None
    max_episode_steps: PositiveCount | None
    prefix: Annotated[str, _check_prefix]
    render: bool
    video: bool


@dataclass(frozen=True)
class TestSettings:
    episodes: Count


@dataclass(frozen=True)
class LogSettings:
    every_steps: Count | None
    every_episodes: Count | None
    every_updates: Count | None
    x_axis: Literal["steps", "episodes"]
    window: PositiveCount
    monitor_every: Count | None
    verbose: Literal[0, 1, 2]
    norms: bool
    histograms: bool
    code_megabytes: NonNegative


@dataclass(frozen=True)
class CheckpointSettings:
    every_steps: Count | None
    every_updates: Count | None
    every_seconds: Positive | Literal[0, "auto"] | None
    keep: PositiveCount
    buffer: bool
    replay_env: bool
    grace_seconds: Positive | None


@dataclass(frozen=True)
class Limits(KeyGroup):
    steps: Count
    max_episodes: PositiveCount | None
    max_epochs: PositiveCount | None
    max_seconds: Positive | None


@dataclass(frozen=True)
class Settings:
    """The top-level keys."""

    limits: Limits
    labels: Labels
    horizon: Count | None
    seed: Count
    out: str | None
    resume: Literal["never", "auto"]
    init_from: str | None
    dataset: str | None
    backend: Literal["rlexp", "sb3"]
    device: Annotated[str, check_device]
    threads: Annotated[int, whole(1)] | Literal["auto"]
    engine: EngineName
    render: bool
    eval: EvalSettings
    test: TestSettings
    log: LogSettings
    checkpoint: CheckpointSettings


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: Settings
    env: EnvRecipe
    eval_env: EnvRecipe
    make_learner: Callable[[Spaces], Learner]
    make_agent: Callable[[Learner, Context], Agent]
    agent_type: type[Agent]
    make_buffer: Callable[..., Any]
    load_dataset: Callable[[Spaces], Transitions] | None
    outputs: list[Output]
    callbacks: list[Callback]
    host_only: bool  # the learner runs on a CPU alone
    config: dict[str, Any]  # resolved
    config_text: str = ""  # the same as `config.yaml` holds it, once the run has a folder
    preset_note: str
    command: str
    vector_note: str = ""
    only_instance_note: str = ""  # if training and the final test must share one instance of the environment
    memory: MemorySettings = field(default_factory=MemorySettings)

    @property
    def algo_name(self) -> str:
        return str(self.config["algo"]["name"])

    @property
    def horizon(self) -> int:
        """The number of steps that schedules and default intervals are spread over."""
        return self.settings.limits.steps if self.settings.horizon is None else self.settings.horizon
