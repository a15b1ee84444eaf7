"""The tree of everything that changes during a run."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlexp.core.arrays import to_host, write
from rlexp.core.tree import Tree as Tree


class Stateful:
    """Gives `state_dict` and `load_state_dict` to a part that lists its changing attributes in `saved`.

    `saved` maps each name in a checkpoint to an attribute. The attribute may be renamed; the name is part of the
    format. Subclasses list only their own additions, and a plain tuple saves attributes under their own names.
    A name in `newer` is one that an earlier release's checkpoints lack, and then keeps its starting value.

    Arrays and generators are restored in place, because captured graphs and other parts hold on to them.
    Saved arrays are views, not copies: write them out at once.
    """

    saved: Mapping[str, str] | tuple[str, ...] = ()
    newer: tuple[str, ...] = ()

    def _saved_attributes(self) -> dict[str, str]:
        attributes: dict[str, str] = {}
        for kind in reversed(type(self).__mro__):
            own = vars(kind).get("saved", ())
            attributes |= own if isinstance(own, Mapping) else {name.lstrip("_"): name for name in own}
        return attributes

    def state_dict(self) -> Tree:
        return {name: _save(getattr(self, attribute)) for name, attribute in self._saved_attributes().items()}

    def load_state_dict(self, state: Tree) -> None:
        newer = {name.lstrip("_") for kind in type(self).__mro__ for name in vars(kind).get("newer", ())}
        for name, attribute in self._saved_attributes().items():
            if name in state or name not in newer:
                setattr(self, attribute, _restore(getattr(self, attribute), state[name]))


def _save(value: Any) -> Any:
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Tensor):
        return to_host(value)
    if isinstance(value, dict):
        return {key: _save(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [_save(item) for item in value]
    return value


def _restore(live: Any, saved: Any) -> Any:
    if hasattr(live, "load_state_dict"):
        live.load_state_dict(saved)
    elif isinstance(live, np.random.Generator):
        live.bit_generator.state = saved
    elif isinstance(live, np.ndarray | torch.Tensor):
        if tuple(live.shape) != saved.shape:
            raise ValueError(f"a saved array has shape {saved.shape} where {tuple(live.shape)} is needed")
        write(live, ..., saved)
    elif isinstance(live, deque):
        return deque(saved, live.maxlen)
    elif isinstance(live, dict):
        return {key: _restore(live.get(key), item) for key, item in saved.items()}
    elif isinstance(live, tuple):  # a fixed set of parts, unlike a list, which is plain data
        return tuple(_restore(part, item) for part, item in zip(live, saved, strict=True))
    else:
        return saved
    return live
