"""A GRU or an LSTM between a network's encoder and its hidden layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlexp.core.errors import RequestError
from rlexp.nets.architecture import Architecture
from rlexp.nets.history import Observations, Recall, Rows, Sequences

Carried = tuple[Tensor, ...]
"""The output h, and an LSTM's cell c."""


def _gru(inward: Tensor, recurrent: Tensor, carried: Carried) -> Carried:
    """Cho et al. (2014), in PyTorch's form."""
    size = carried[0].shape[1]
    (gates, new), (recurrent_gates, recurrent_new) = (x.split([2 * size, size], 1) for x in (inward, recurrent))
    reset, keep = (gates + recurrent_gates).sigmoid().chunk(2, 1)
    candidate = (new + reset * recurrent_new).tanh()
    return (candidate + keep * (carried[0] - candidate),)


def _lstm(inward: Tensor, recurrent: Tensor, carried: Carried) -> Carried:
    """Hochreiter and Schmidhuber (1997), with a forget gate."""
    admit, keep, new, show = (inward + recurrent).chunk(4, 1)
    cell = keep.sigmoid() * carried[1] + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell


_CELLS = {"gru": (nn.GRUCell, _gru, 1), "lstm": (nn.LSTMCell, _lstm, 2)}


class Memory(nn.Module):
    """With `algo.memory=none` it has no weights, and gives the encoder's features.

    With `shortcut`, the cell reads an embedding of the features, and what follows gets both, as in Ni et al. (2022).
    """

    def __init__(self, architecture: Architecture, inputs: int, name: str, shortcut: bool = False) -> None:
        super().__init__()
        self.name, self.width, self.state_width, self._size = name, inputs, 0, architecture.memory_size
        if architecture.memory != "none":
            kind, self._rule, parts = _CELLS[architecture.memory]
            self.embedding = nn.Sequential(nn.Linear(inputs, self._size), nn.ReLU()) if shortcut else nn.Identity()
            self.cell = kind(self._size if shortcut else inputs, self._size)
            self.width, self.state_width, self._shortcut = self._size + inputs * shortcut, parts * self._size, shortcut

    def forward(self, encoder: Callable[[Rows], Tensor], obs: Observations) -> Tensor:
        if not isinstance(obs, Recall | Sequences):
            if self.state_width:
                raise RequestError(
                    "This network has a memory, so it needs observations with their history. In a learner, pass it "
                    "batch.obs or batch.next_obs as they come. To act, call the policy."
                )
            return encoder(obs)
        if isinstance(obs, Recall):
            features = encoder(obs.rows)
            carried = self._step(features, self._first(obs, features))
            obs.after[self.name], output = torch.cat(carried, 1), carried[0]
        else:
            features, output = self._through(encoder, obs)
        return torch.cat([output, features], 1) if self._shortcut else output

    def _first(self, obs: Recall | Sequences, like: Tensor) -> Carried:
        before = obs.before.get(self.name)
        return tuple((like.new_zeros(len(like), self.state_width) if before is None else before).split(self._size, 1))

    def _inward(self, features: Tensor) -> Tensor:
        return functional.linear(self.embedding(features), self.cell.weight_ih, self.cell.bias_ih)

    def _step(self, features: Tensor, carried: Carried) -> Carried:
        recurrent = functional.linear(carried[0], self.cell.weight_hh, self.cell.bias_hh)
        return self._rule(self._inward(features), recurrent, carried)

    def _through(self, encoder: Callable[[Rows], Tensor], obs: Sequences) -> tuple[Tensor, Tensor]:
        """The features and the memory's output, for the rows that are asked for."""
        features = encoder(obs.flat_rows).unflatten(0, obs.begins.shape)
        by_step, goes_on = features.transpose(0, 1), 1 - obs.begins.T.unsqueeze(2)
        carried, burn_in = self._first(obs, features), obs.burn_in
        if burn_in:
            with torch.no_grad():
                carried = self._unrolled(by_step[:burn_in], goes_on[:burn_in], carried)[-1]
        steps = self._unrolled(by_step[burn_in:], goes_on[burn_in:], carried)
        parts = [torch.stack(part, 1) for part in zip(*steps, strict=True)]  # each is (S, steps, size)
        if obs.successors is None:
            return features[:, burn_in:].flatten(0, 1), parts[0].flatten(0, 1)
        if obs.spans is not None:
            later = obs.spans + torch.arange(obs.spans.shape[1], device=obs.spans.device)
            parts = [part.gather(1, later.unsqueeze(2).expand(-1, -1, self._size)) for part in parts]
        following = encoder(obs.asked)
        return following, self._step(following, tuple(part.flatten(0, 1) for part in parts))[0]

    def _unrolled(self, features: Tensor, goes_on: Tensor, carried: Carried) -> list[Carried]:
        """What it holds after each step. The arguments are (steps, S, …)."""
        inward, weight, steps = self._inward(features.contiguous()), self.cell.weight_hh, []
        outputs: list[Tensor] = []
        biases = _WeightGradient.apply(self.cell.bias_hh.expand_as(inward), weight, outputs)
        fixed = weight.detach().T.contiguous()
        for gates, bias, kept in zip(inward.unbind(), biases.unbind(), goes_on.unbind(), strict=True):
            carried = tuple(part * kept for part in carried)
            outputs.append(carried[0].detach())
            steps.append(carried := self._rule(gates, torch.addmm(bias, carried[0], fixed), carried))
        return steps


class _WeightGradient(torch.autograd.Function):
    """The gradient of W in bₜ + hₜ·Wᵀ is Σₜ (that of bₜ)ᵀ·hₜ. That is one product, not one for each step."""

    @staticmethod
    def forward(context: Any, biases: Tensor, weight: Tensor, outputs: list[Tensor]) -> Tensor:
        context.outputs = outputs  # filled later
        return biases.view_as(biases)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradients[0], gradients[0].flatten(0, 1).T @ torch.cat(context.outputs), None


def memory_widths(network: nn.Module) -> dict[str, int]:
    """Of each memory's state, by its name."""
    return {part.name: part.state_width for part in network.modules() if isinstance(part, Memory) and part.state_width}
