"""Which next action the target is built on, and what is added to the reward."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from torch import Tensor

from rlexp.core.checks import Fraction, Positive, number
from rlexp.core.transitions import ReplayBatch
from rlexp.losses.value import scaled_log_policy
from rlexp.nets.encoder import one_hot


@dataclass(frozen=True, kw_only=True)
class Values:
    """Action values, (B, A). Two of them cost a pass through a network, and are worked out only if called.

    At s′, an action that the mask forbids has a value so low that no maximum or softmax gives it any weight.
    """

    target_next: Tensor  # Q̄(s′, ·)
    target_now: Callable[[], Tensor]  # Q̄(s, ·)
    trained_next: Callable[[], Tensor]  # Q(s′, ·)
    allowed_now: Callable[[Tensor], Tensor] = lambda values: values  # does the same by the mask of s


@dataclass(frozen=True)
class Backup:
    """The target is reward + discount · Σ_b weights_b · Z̄(s′, b)."""

    reward: Tensor  # (B,)
    discount: Tensor  # (B,)
    weights: Tensor  # (B, A), each row summing to 1

    def mix(self, outputs: Tensor) -> Tensor:
        """(B, A, N) → (B, N)."""
        return (self.weights.unsqueeze(2) * outputs).sum(1)


def greedy(values: Tensor) -> Tensor:
    return one_hot(values.argmax(1, keepdim=True), values.shape[1])


class Bootstrap:
    needs_next_action = False
    one_step_only: str | None = None

    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        raise NotImplementedError


class Max(Bootstrap):
    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        return Backup(batch.reward, batch.discount, greedy(values.target_next))


class Double(Bootstrap):
    """The trained network picks, and the target copy values (van Hasselt et al., 2016)."""

    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        return Backup(batch.reward, batch.discount, greedy(values.trained_next()))


class NextAction(Bootstrap):
    """SARSA: the action that was really taken next."""

    needs_next_action = True

    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        assert batch.next_action is not None
        return Backup(batch.reward, batch.discount, one_hot(batch.next_action, values.target_next.shape[1]))


@dataclass
class Soft(Bootstrap):
    """Entropy-regularised values. With `alpha` above 0 it is Munchausen DQN (Vieillard et al., 2020)."""

    temperature: Positive
    alpha: Fraction = 0.0
    clip: Annotated[float, number(most=0)] = -1.0

    def __post_init__(self) -> None:
        self.one_step_only = "Munchausen's bonus is defined for one step" if self.alpha else None

    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        # W(s′) = T·log Σ exp(Q̄/T) is the softmax policy's expected value plus T times its entropy.
        policy = (values.target_next / self.temperature).softmax(1)
        entropy_bonus = -(policy * scaled_log_policy(values.target_next, self.temperature)).sum(1)
        reward = batch.reward + batch.discount * entropy_bonus
        if self.alpha:
            log_policy = scaled_log_policy(values.allowed_now(values.target_now()), self.temperature)
            taken = (one_hot(batch.action, log_policy.shape[1]) * log_policy).sum(1)
            reward = reward + self.alpha * taken.clamp(self.clip, 0.0)
        return Backup(reward, batch.discount, policy)


class QDifference(Bootstrap):
    """Experimental, and not a working control method: it tends to prefer the worse action.

    It fits Q(s′,a′) − Q(s,a) to r + c·max_b (Q̄(s′,b) − Q̄(s,b)).
    """

    needs_next_action = True

    def __call__(self, batch: ReplayBatch, values: Values) -> Backup:
        now = values.target_now()
        best = greedy(values.target_next - now)
        return Backup(batch.reward - batch.discount * (best * now).sum(1), batch.discount, best)
