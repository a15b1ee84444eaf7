"""Batch renormalisation (Ioffe, 2017), in the form that sb3-contrib gives it for CrossQ."""

import torch
from torch import Tensor, nn

_MOST_RESCALING, _MOST_SHIFT = 3.0, 5.0


class BatchRenorm(nn.Module):
    """Plain batch normalisation for `warmup_steps` calls in training mode.

    After those, a batch's statistics are corrected towards the running ones, which evaluation mode uses. The gradient
    still flows through the batch's own.
    """

    ra_mean: Tensor
    ra_var: Tensor
    steps: Tensor

    def __init__(self, width: int, momentum: float, eps: float, warmup_steps: int) -> None:
        super().__init__()
        self.scale, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("ra_mean", torch.zeros(width))
        self.register_buffer("ra_var", torch.ones(width))
        self.register_buffer("steps", torch.tensor(0))
        self._momentum, self._eps, self._warmup_steps = momentum, eps, warmup_steps

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return (x - self.ra_mean) * (self.scale * (self.ra_var + self._eps).rsqrt()) + self.bias
        if len(x) < 2:
            raise ValueError("Expected more than 1 value per channel when training")  # as PyTorch's own layer says
        mean = x.mean(0)
        centred = x - mean
        variance = centred.square().sum(0) / (len(x) - 1)
        with torch.no_grad():
            running_std, corrects = (self.ra_var + self._eps).sqrt(), self.steps > self._warmup_steps
            rescaling = ((variance + self._eps).sqrt() / running_std).clamp(1 / _MOST_RESCALING, _MOST_RESCALING)
            shift = ((mean - self.ra_mean) / running_std).clamp(-_MOST_SHIFT, _MOST_SHIFT)
            rescaling, shift = torch.where(corrects, rescaling, 1.0), torch.where(corrects, shift, 0.0)
            self.ra_mean = self.ra_mean.lerp(mean, self._momentum)
            self.ra_var = self.ra_var.lerp(variance, self._momentum)
            self.steps = self.steps + 1
        # A unit that is dead in the whole batch has no variance, where the root's slope would be infinite.
        std = (variance + 1e-30).sqrt()
        gain = self.scale * (variance / rescaling.square() + self._eps).rsqrt()
        return centred * gain + (self.bias + gain * shift * std / rescaling)
