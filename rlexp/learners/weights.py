"""A learner's state as files hold it: named arrays for each layer, never the flat vector."""

from collections.abc import Mapping

import numpy as np

from rlexp.core.arrays import to_host, write
from rlexp.core.errors import RequestError
from rlexp.learners.learner import Learner
from rlexp.learners.parts import Part, State, Target

Weights = dict[str, dict[str, np.ndarray]]
"""Part → layer → array."""


def save_parts(parts: Mapping[str, Part], state: State) -> Weights:
    """On a CPU these are views of the live state."""
    return {name: {layer: to_host(view) for layer, view in part.views(state).items()} for name, part in parts.items()}


def load_parts(parts: Mapping[str, Part], state: State, weights: Weights) -> None:
    """Nothing is changed unless everything fits."""
    views = {name: part.views(state) for name, part in parts.items()}
    for name, layers in views.items():
        saved = weights.get(name, {})
        for layer in {**layers, **saved}:
            have, need = (tuple(side[layer].shape) if layer in side else "missing" for side in (saved, layers))
            if have != need:
                raise RequestError(
                    f"The saved weights do not fit: {name}.{layer} is {have} in the file and {need} here. "
                    "Use the algorithm and network settings, such as algo.net_arch, that they were trained with."
                )
    for name, layers in views.items():
        for layer, view in layers.items():
            write(view, ..., weights[name][layer])


def start_from(learner: Learner, state: State, weights: Weights) -> list[str]:
    """Take a saved policy, and its other networks where it has them. Returns the names of those taken."""
    names = [name for name in learner.networks if name in weights or name == learner.acts_with]
    weights = weights | {learner.acts_with: _fitted_policy(learner, state, weights.get(learner.acts_with, {}))}
    load_parts({name: learner.networks[name] for name in names}, state, weights)
    for name, part in learner.parts.items():
        if isinstance(part, Target) and part.trained.name in names:
            load_parts({name: part}, state, {name: weights[part.trained.name]})
    return names


def _fitted_policy(learner: Learner, state: State, saved: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Value layers that the file lacks start afresh, and those that only the file has are left behind."""
    network = learner.networks[learner.acts_with]
    own, optional = network.views(state), network.module.value_layers
    fresh = {layer: to_host(view).copy() for layer, view in own.items() if layer.startswith(optional)}
    return fresh | {layer: array for layer, array in saved.items() if layer in own or not layer.startswith(optional)}
