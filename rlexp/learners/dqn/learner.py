"""Deep Q-learning (Mnih et al., 2015) and its variants.

Departures, as in Stable-Baselines3: Adam in place of RMSprop, gradients clipped by their norm, and no reward
clipping. A dueling network's two streams share all their hidden layers.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from rlexp.core.checks import Positive, PositiveCount, PositiveFraction
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.schedules import Rate
from rlexp.core.streams import Noise
from rlexp.core.transitions import ReplayBatch
from rlexp.learners.dqn.average_reward import AverageReward
from rlexp.learners.dqn.bootstraps import Bootstrap, QDifference, Values
from rlexp.learners.dqn.heads import Head, ImplicitHead, QuantileHead, ScalarHead
from rlexp.learners.dqn.scalar_losses import Huber, ScalarLoss
from rlexp.learners.learner import Learner, Update
from rlexp.learners.optimizer import Optimization, Optimizer
from rlexp.learners.parts import Network, Scalar, State, Target
from rlexp.nets.architecture import Architecture
from rlexp.nets.encoder import one_hot


class DQN(Learner):
    takes_masks = takes_memory = True
    acts_with = "q"

    def __init__(
        self,
        spaces: Spaces,
        architecture: Architecture,
        optimization: Optimization,
        *,
        head: Head,
        bootstrap: Bootstrap,
        loss: ScalarLoss,
        average_reward: AverageReward | None = None,
        dueling: bool,
        noisy: bool,
        noisy_std: Positive,
        learning_rate: Rate,
        batch_size: PositiveCount,
        tau: PositiveFraction,
        target_update_interval: PositiveCount,
    ) -> None:
        _refuse_senseless(head, bootstrap, loss, average_reward)
        if noisy and isinstance(head, ImplicitHead):
            raise RequestError("ImplicitHead has no noisy layers. Set algo.noisy=false, or use algo/head=quantile.")
        options = {"dueling": dueling, **head.network_arguments()}
        options |= {} if isinstance(head, ImplicitHead) else {"noisy_std": noisy_std if noisy else None}
        self.q = Network(head.network(spaces, architecture, **options))
        self.q_target = Target(self.q)
        # The quantile loss is a sum over quantiles, and its paper raises Adam's epsilon to suit.
        eps = 0.01 / batch_size if isinstance(head, QuantileHead) else None
        self.optimizer = Optimizer(optimization, self.q, default_eps=eps)
        self.head, self.bootstrap, self.loss, self.average_reward = head, bootstrap, loss, average_reward
        self.schedules = {"learning_rate": learning_rate}
        self.tau, self.refresh_interval = tau, target_update_interval
        self.needs_next_action, self.one_step_only = bootstrap.needs_next_action, bootstrap.one_step_only
        if average_reward is not None:
            self.rho, self.tracks_steps = Scalar(), True
            if average_reward.terminal == "zero":
                self.one_step_only = "algo.average_reward.terminal=zero charges ρ for one step"

    def noise(self, batch_size: int) -> Mapping[str, Noise]:
        """Of noisy layers, or IQN's levels, of which a third set chooses the next action."""
        noise = self.q.module.exploration_noise(batch_size)
        uses = ("noise", "target_noise", *(["choice_noise"] if isinstance(self.head, ImplicitHead) else []))
        return {} if noise is None else dict.fromkeys(uses, noise)

    def update(self, state: State, batch: ReplayBatch, inputs: Mapping[str, Tensor], phase: str) -> Update:
        noise, target_noise = inputs.get("noise"), inputs.get("target_noise")
        expected, allowed = self.q.module.values, self.q.module.allowed
        with torch.no_grad():
            if self.average_reward is not None:
                batch = replace(batch, reward=self.average_reward.adjusted_reward(batch, self.rho(state)))
            following = self.q_target.eval.outputs(state, batch.next_obs, target_noise)
            judged = following
            if "choice_noise" in inputs:
                judged = self.q_target.eval.outputs(state, batch.next_obs, inputs["choice_noise"])
            values = Values(
                target_next=allowed(expected(judged), batch.next_obs),
                target_now=lambda: expected(self.q_target.eval.outputs(state, batch.obs, target_noise)),
                trained_next=lambda: allowed(
                    expected(self.q.eval.outputs(state, batch.next_obs, noise)), batch.next_obs
                ),
                allowed_now=lambda scores: allowed(scores, batch.obs),
            )
            backup = self.bootstrap(batch, values)
            target = backup.reward + backup.discount * (backup.weights * values.target_next).sum(1)

        taken = self._outputs_of(state, batch.obs, batch.action, noise)
        if isinstance(self.bootstrap, QDifference):
            assert batch.next_action is not None
            taken_next = self._outputs_of(state, batch.next_obs, batch.next_action, noise)
            taken = (1 - batch.terminated).unsqueeze(1) * taken_next - taken
        losses = self.head.given(noise).loss(taken, following, backup, self.loss)
        td_error = (expected(taken.detach().unsqueeze(1)).squeeze(1) - target).abs()
        loss = batch.mean(losses)
        metrics = {"loss": loss, "td_error_abs": td_error.mean()} | self.head.metrics(target)
        return Update(
            self.optimizer.step(state, loss, inputs["learning_rate"]), metrics, self.head.priority(losses, td_error)
        )

    def _outputs_of(self, state: State, obs: Tensor, action: Tensor, noise: Tensor | None) -> Tensor:
        """(B, N): the trained network's outputs for one action in each row."""
        outputs = self.q.train.outputs(state, obs, noise)
        return (one_hot(action, outputs.shape[1]).unsqueeze(2) * outputs).sum(1)

    def refresh(self, state: State) -> State:
        return self.q_target.blend(state, self.tau)

    def track(self, state: State, step: Mapping[str, Tensor]) -> State:
        assert self.average_reward is not None
        both, network = torch.cat([step["obs"], step["next_obs"]]), self.q.module
        best_now, best_next = (
            network.allowed(network.values(self.q_target.eval.outputs(state, both)), both).amax(1).chunk(2)
        )
        return state | {self.rho.name: self.average_reward.track(self.rho(state), dict(step), best_now, best_next)}

    def warnings(self, metrics: Mapping[str, float]) -> list[str]:
        return self.head.warnings(metrics)

    def report(self, state: State) -> Mapping[str, Tensor]:
        return {} if self.average_reward is None else {"rho": self.rho(state)}


def _refuse_senseless(head: Head, bootstrap: Bootstrap, loss: ScalarLoss, average: AverageReward | None) -> None:
    name = type(head).__name__
    if not isinstance(head, ScalarHead) and not isinstance(loss, Huber):
        raise RequestError(
            f"The {type(loss).__name__} loss needs a scalar Q, and {name} has a loss of its own. "
            "Use algo/head=scalar or algo/loss=huber."
        )
    if isinstance(bootstrap, QDifference) and not isinstance(head, ScalarHead):
        raise RequestError(f"QDifference subtracts scalar values, which {name} lacks. Use algo/head=scalar.")
    if isinstance(bootstrap, QDifference) and average is not None:
        raise RequestError("QDifference does not learn values, so AverageReward has none to adjust. Drop one of them.")
