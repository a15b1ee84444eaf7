"""Stable-Baselines3's own `learn`, reporting to a run where our own loop would."""

import logging
import math
from time import perf_counter
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from rlexp.agents.policy import Policy
from rlexp.core.errors import RunError
from rlexp.core.progress import Progress
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.envs.vector import TrainingEnvs
from rlexp.interop.sb3 import state as sb3_state
from rlexp.interop.sb3.envs import EnvsAdapter
from rlexp.interop.sb3.model import read_weights, take_statistics
from rlexp.interop.sb3.weights import ON_POLICY, VALUE_BASED, Translation
from rlexp.learners import Learner
from rlexp.learners.weights import load_parts, save_parts
from rlexp.run.run import Run

log = logging.getLogger(__name__)

_ENDLESS = 2**62  # the run decides when to stop
_NOT_AVERAGED = ("n_updates", "learning_rate", "clip_range", "clip_range_vf", "std", "explained_variance")
_REMEDY = "Lower algo.learning_rate, or scale the rewards and observations."


class _Stop(Exception):
    """Leaves `learn` between two steps. A callback's own way would lose the last step and its updates."""


class Sb3Trainer(Stateful):
    """`learner` never learns: it holds a copy of the weights, for evaluation and policy files."""

    saved = Saved(
        envs="envs",
        refilled_at="_refilled_at",
        minibatches="_minibatches",
        sums="_sums",
        counts="_counts",
        latest="_latest",
    )

    def __init__(
        self,
        model: Any,
        translation: Translation,
        envs: TrainingEnvs,
        adapter: EnvsAdapter,
        learner: Learner,
        policy: Policy,
        progress: Progress,
        threads: int,
    ) -> None:
        self.model, self.learner, self._policy, self._translation = model, learner, policy, translation
        self.envs, self._adapter, self._progress, self._threads = envs, adapter, progress, threads
        self._on_policy = translation.kind in ON_POLICY
        self._warmup_steps = 0 if self._on_policy else model.learning_starts
        self._refilled_at = self._minibatches = 0
        self._sums: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._latest: dict[str, float] = {}
        self._copied_at: int | None = None
        self._resumed = False
        self.memory: tuple[Any, Any] | None = None  # RecurrentPPO's states and episode starts, after the latest step
        self._fault: str | None = None
        model.set_logger(Logger(None, []))
        # Its schedules would span one call of `learn`. Ours span the horizon, and then hold.
        model._update_current_progress_remaining = self._note_progress
        if translation.kind == "ppo":  # which itself counts epochs
            model.policy.optimizer.register_step_post_hook(self._count_minibatch)

    def _note_progress(self, *_: int) -> None:
        self.model._current_progress_remaining = self._progress.remaining

    def _count_minibatch(self, *_: Any) -> None:
        self._minibatches += 1

    def loop(self, run: Run) -> None:
        if not self._resumed:
            self.envs.reset()
        hooks = _Hooks(run, self, self._adapter, self.model.n_steps if self._on_policy else None)
        if not self._on_policy:
            sample = self.model._sample_action

            def settle_and_sample(_: int, *arguments: Any) -> Any:
                hooks.settle()
                return sample(self._warmup_steps, *arguments)  # a refill delays the updates, and not the policy

            self.model._sample_action = settle_and_sample
            self.model.learning_starts = self._refilled_at + self._warmup_steps
        try:
            self.model.learn(_ENDLESS, hooks, log_interval=None, reset_num_timesteps=False)
        except _Stop:
            pass
        except ValueError:  # what PyTorch's distributions make of a NaN
            self.require_finite()
            raise
        finally:
            vars(self.model).pop("_sample_action", None)

    def take_record(self) -> bool:
        """Add up what the model logged since the last call, and say whether it made updates."""
        record = self.model.logger.name_to_value
        if "train/n_updates" not in record:
            return False
        for key, value in record.items():
            name = key.removeprefix("train/")
            if name in _NOT_AVERAGED:
                self._latest[key] = float(value)
            elif name != key:
                self._sums[key] = self._sums.get(key, 0.0) + float(value)
                self._counts[key] = self._counts.get(key, 0) + 1
                if not math.isfinite(value):
                    self._fault = self._fault or f"at step {self._progress.steps:,} ({name})"
        record.clear()
        return True

    @property
    def updates(self) -> int:
        return int(self._minibatches if self._translation.kind == "ppo" else self.model._n_updates)

    @property
    def policy(self) -> Policy:
        policy, networks = self._policy, self.learner.networks
        if self._copied_at != self.updates:
            weights = self._translation.from_sb3(read_weights(self.model), save_parts(networks, policy.state))
            load_parts(networks, policy.state, weights)
            self._copied_at = self.updates
        if policy.normalizer is not None:
            take_statistics(self.model.get_vec_normalize_env(), policy.normalizer, policy.spaces.observation)
        return policy

    @property
    def warming_up(self) -> bool:
        return bool(self._progress.steps < self._warmup_steps)

    @property
    def reward_scale(self) -> float:
        env = self.model.get_vec_normalize_env()
        return 1 / math.sqrt(env.ret_rms.var + env.epsilon) if env is not None and env.norm_reward else 1.0

    def replay_bytes(self, steps: int) -> float:
        rows = min(steps, getattr(self.model, "buffer_size", 0))
        return float(2 * rows * self.envs.spaces.observation.rows(1).nbytes)

    def facts(self) -> Tree:
        return {
            "updates": self.updates,
            "updates_per_step": self._updates_per_step(),
            "engine": "sb3",
            "graphs": {},
            "audits": {"count": 0, "seconds": 0.0},
            "device": str(self.model.device),
            "threads": self._threads,
        }

    def _updates_per_step(self) -> float | None:
        model = self.model
        if self._on_policy:
            rows = model.n_steps * model.n_envs
            return float(getattr(model, "n_epochs", 1) * math.ceil(rows / getattr(model, "batch_size", rows)) / rows)
        if model.gradient_steps < 0:
            return 1.0
        frequency, unit = model.train_freq
        return model.gradient_steps / (frequency * model.n_envs) if unit.value == "step" else None

    def metrics(self) -> dict[str, float]:
        values = {key: total / self._counts[key] for key, total in self._sums.items()}
        values |= {key: value for key, value in self._latest.items() if math.isfinite(value)}
        self._sums, self._counts = {}, {}
        self._latest.pop("train/explained_variance", None)
        remaining = self._progress.remaining
        values |= {f"train/{name}": schedule(remaining) for name, schedule in self.learner.schedules.items()}
        if self._translation.kind in VALUE_BASED:
            values["rollout/exploration_rate"] = self.model.exploration_rate
        return values | {"train/n_updates": self.updates} | self.envs.metrics()

    def require_finite(self) -> None:
        if self._fault is None and not all(weight.isfinite().all() for weight in self.model.policy.parameters()):
            self._fault = f"by step {self._progress.steps:,}"
        if self._fault is not None:
            raise RunError(f"The loss became NaN or infinite {self._fault}. {_REMEDY}")

    def state_dict(self) -> Tree:
        replay = {} if self._on_policy else {"replay": sb3_state.replay_state(self.model.replay_buffer)}
        memory = {} if self.memory is None else {"memory": sb3_state.memory_state(*self.memory)}
        return super().state_dict() | {"agent": sb3_state.model_state(self.model) | replay | memory}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        sb3_state.load_model_state(self.model, state["agent"])
        self._resumed, self._copied_at = True, None
        restored, lost = ["weights", "optimisers", "normalisation"], ["the rollout that was in progress"]
        if "memory" in state["agent"]:
            sb3_state.load_memory_state(self.model, state["agent"]["memory"], self.envs.restarted)
            self.memory = self.model._last_lstm_states, self.model._last_episode_starts
            restored.append("memory")
        if "replay" in state["agent"]:
            sb3_state.load_replay_state(self.model.replay_buffer, state["agent"]["replay"])
            restored.append("replay buffer")
            lost = ["its place in the rollout", "the exploration noise in progress"]
        elif not self._on_policy:
            self._refilled_at = self._progress.steps
            lost.append(f"the replay buffer, which the policy refills for {self._warmup_steps:,} steps")
        log.warning(
            f"backend=sb3 restores the {', '.join(restored)} and counters. It cannot restore {' or '.join(lost)}, "
            "so this run may differ from one that was never stopped."
        )


class _Hooks(BaseCallback):
    """`on_step` comes before the step is stored or learned from, so what is due waits for `settle`."""

    def __init__(self, run: Run, trainer: Sb3Trainer, adapter: EnvsAdapter, on_policy_steps: int | None) -> None:
        super().__init__()
        self._run, self._trainer, self._adapter, self._on_policy_steps = run, trainer, adapter, on_policy_steps
        self._rollout_steps, self._unsettled = 0, False
        self._updates_began: float | None = None

    def settle(self) -> None:
        if self._unsettled:
            self._unsettled = False
            self._run.do_what_is_due()
            self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if not self._run.goes_on:
            raise _Stop

    def _on_rollout_start(self) -> None:
        if self._updates_began is not None:
            self._run.clock.note_updates(perf_counter() - self._updates_began, self._trainer.take_record())
        self.settle()
        self._stop_if_asked()
        self._rollout_steps = 0
        self._run.begin_rollout()

    def _on_step(self) -> bool:
        self._run.count(self._adapter.latest)
        if "lstm_states" in self.locals:  # the model's own attributes are a step behind until this returns
            self._trainer.memory = self.locals["lstm_states"], self.locals["dones"]
        self._rollout_steps, self._unsettled = self._rollout_steps + 1, True
        if self._on_policy_steps is not None and self._rollout_steps < self._on_policy_steps:
            self.settle()  # no checkpoint holds an unfinished rollout, so there is nothing to wait for
        return True

    def _on_rollout_end(self) -> None:
        self._run.end_rollout()
        self._updates_began = perf_counter()
