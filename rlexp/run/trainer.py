"""What a run trains, and what it may ask of that."""

from typing import Protocol

from rlexp.agents import Agent
from rlexp.agents.policy import Policy
from rlexp.buffers import Replay
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.envs.vector import TrainingEnvs
from rlexp.learners import Learner


class Trainer(Protocol):
    """An agent with its environments: ours, or another library's behind an adapter."""

    learner: Learner
    envs: TrainingEnvs

    @property
    def policy(self) -> Policy:
        """The policy as it is now. Its state holds every network of `learner`."""

    @property
    def warming_up(self) -> bool: ...

    @property
    def reward_scale(self) -> float:
        """What rewards are now multiplied by before they are learned from."""

    def replay_bytes(self, steps: int) -> float:
        """What a replay buffer holds after this many steps."""

    def facts(self) -> Tree:
        """`updates`, `engine`, `device` and `threads` for the summary, and what it knows of `updates_per_step`,
        `graphs` and `audits`."""

    def metrics(self) -> dict[str, float]: ...

    def require_finite(self) -> None: ...

    def state_dict(self) -> Tree:
        """A replay buffer goes under `agent` → `replay`, where `checkpoint.buffer=false` can leave it out."""

    def load_state_dict(self, state: Tree) -> None: ...


class AgentTrainer(Stateful):
    saved = Saved(agent="agent", envs="envs", engine="engine")
    newer = ("engine",)

    def __init__(self, envs: TrainingEnvs, agent: Agent) -> None:
        self.envs, self.agent, self.learner = envs, agent, agent.learner
        self.engine, self.has_begun = agent.context.engine, False

    @property
    def policy(self) -> Policy:
        self.engine.settle()
        return self.agent.policy

    @property
    def warming_up(self) -> bool:
        return self.agent.warming_up

    @property
    def reward_scale(self) -> float:
        return self.agent.reward_scale

    def replay_bytes(self, steps: int) -> float:
        buffer = getattr(self.agent, "buffer", None)
        return buffer.bytes_when_full * min(1, steps / buffer.capacity) if isinstance(buffer, Replay) else 0

    def facts(self) -> Tree:
        engine = self.engine
        return {
            "updates": self.agent.updater.counters().get("n_updates", 0),
            "updates_per_step": self.agent.updates_per_step,
            "engine": engine.name,
            "graphs": {label: replay._asdict() for label, replay in engine.replays.items()},
            "audits": {"count": engine.audits.count, "seconds": engine.audits.seconds},
            "device": str(engine.device),
            "threads": engine.threads,
        }

    def metrics(self) -> dict[str, float]:
        return self.agent.metrics() | self.envs.metrics()

    def require_finite(self) -> None:
        self.agent.updater.require_finite()

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.agent.abandon_episodes(self.envs.restarted)
        self.has_begun = True
