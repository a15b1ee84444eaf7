"""How a scalar Q is pulled towards its target."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from rlexp.losses.value import clipped_loss, error, huber, regularised_loss


@dataclass(frozen=True, kw_only=True)
class Fit:
    """One number for each row. Only `q` carries a gradient."""

    q: Tensor
    target: Tensor
    next_value: Tensor
    discount: Tensor


ScalarLoss = Callable[[Fit], Tensor]


class Huber:
    def __call__(self, fit: Fit) -> Tensor:
        return huber(error(fit.q, fit.target))


class Squared:
    def __call__(self, fit: Fit) -> Tensor:
        return error(fit.q, fit.target).square()


@dataclass(frozen=True)
class Regularised:
    """DQNReg. Values settle weight/2 below their targets, which is intended."""

    weight: float

    def __call__(self, fit: Fit) -> Tensor:
        return regularised_loss(fit.q, fit.target, self.weight)


class Clipped:
    """DQNClipped. It does not fall to 0 at convergence; `train/td_error_abs` does."""

    def __call__(self, fit: Fit) -> Tensor:
        return clipped_loss(fit.q, fit.target, fit.next_value, fit.discount)
