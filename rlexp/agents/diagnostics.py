"""A look inside each network, on request: the norms and the spread of its weights and gradients."""

from collections.abc import Mapping

import numpy as np
import torch

from rlexp.core.arrays import to_host, write
from rlexp.core.tree import Tree
from rlexp.learners import Network, State

_NORMS, _LATEST = "diagnostics.norms.", "diagnostics.latest."


class Diagnostics:
    """Updates keep, in the state, each network's gradient norms since the last row: their count, sum and largest.

    For histograms they also keep the latest gradient. With neither wanted, it adds nothing to an update.
    """

    def __init__(self, networks: Mapping[str, Network], state: State, norms: bool, histograms: bool) -> None:
        self._networks, self._norms = networks if norms or histograms else {}, norms
        self._kept = {_NORMS + name: state[name].new_zeros(3, dtype=torch.float64) for name in self._networks}
        self._kept |= {_LATEST + name: torch.zeros_like(state[name]) for name in networks if histograms}
        self._state = state
        state |= self._kept

    def requests(self, state: State) -> State:
        """The entries that an optimiser replaces with gradients. What they hold until then is never read."""
        return {network.gradient_key: state[name] for name, network in self._networks.items()}

    def enter(self, state: State, changed: State) -> State:
        """What an update `changed`, with the diagnostics' own entries in place of the gradients."""
        changed = dict(changed)
        for name, network in self._networks.items():
            if (gradient := changed.pop(network.gradient_key, None)) is None:
                continue
            count, total, largest = state[_NORMS + name].unbind()
            norm = gradient.square().sum().sqrt().double()
            changed[_NORMS + name] = torch.stack([count + 1, total + norm, largest.maximum(norm)])
            changed |= {_LATEST + name: gradient} if _LATEST + name in self._kept else {}
        return changed

    def layers(self) -> dict[str, np.ndarray]:
        """Each layer's weights, and its latest gradient if there was one since `take_norms`."""
        layers: dict[str, np.ndarray] = {}
        for name, network in self._networks.items():
            vectors = {"weights": self._state[name]}
            vectors |= {"gradients": self._kept[_LATEST + name]} if to_host(self._kept[_NORMS + name])[0] else {}
            for kind, vector in vectors.items():
                split = network.split(torch.from_numpy(to_host(vector)))
                layers |= {f"{kind}/{name}/{layer}": values.numpy() for layer, values in split.items()}
        return layers

    def take_norms(self) -> dict[str, float]:
        norms = {}
        for name in self._networks:
            count, total, largest = to_host(self._kept[_NORMS + name]).tolist()
            self._kept[_NORMS + name].zero_()
            norms[f"weight_norm/{name}"] = float(np.sqrt(np.square(to_host(self._state[name]), dtype=float).sum()))
            norms |= {f"grad_norm/{name}": total / count, f"grad_norm_max/{name}": largest} if count else {}
        return norms if self._norms else {}

    def state_dict(self) -> Tree:
        return {key: to_host(tensor) for key, tensor in self._kept.items()}

    def load_state_dict(self, state: Tree) -> None:
        """If the resume asks for more than was kept, it counts from there."""
        for key, tensor in self._kept.items() if self._kept.keys() <= state.keys() else ():
            write(tensor, ..., state[key])
