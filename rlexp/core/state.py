"""The tree of everything that changes during a run."""

from collections import deque
from typing import Any, ClassVar, Self

import numpy as np
import torch

from rlexp.core.arrays import to_host, write
from rlexp.core.tree import Tree as Tree


class Saved(tuple[str, ...]):
    """`Saved(name="attribute", …)`. An attribute may be renamed, but its name in a checkpoint is part of the format."""

    names: dict[str, str]  # by attribute

    def __new__(cls, **attributes: str) -> Self:
        saved = super().__new__(cls, attributes.values())
        saved.names = {attribute: name for name, attribute in attributes.items()}
        return saved


class Stateful:
    """Gives `state_dict` and `load_state_dict` to a part that lists its changing attributes in `saved`.

    Subclasses list only their own additions. In a plain tuple, an attribute is saved under its own name.
    A name in `newer` is one that an earlier release's checkpoints lack, and then keeps its starting value.

    Arrays and generators are restored in place, because captured graphs and other parts hold on to them.
    Saved arrays are views, not copies: write them out at once.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    newer: ClassVar[tuple[str, ...]] = ()

    def _saved_names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for own in (vars(kind).get("saved", ()) for kind in reversed(type(self).__mro__)):
            names |= own.names if isinstance(own, Saved) else {x: x.lstrip("_") for x in own if x not in names}
        return names

    def state_dict(self) -> Tree:
        return {name: _save(getattr(self, attribute)) for attribute, name in self._saved_names().items()}

    def load_state_dict(self, state: Tree) -> None:
        newer = {name.lstrip("_") for kind in type(self).__mro__ for name in vars(kind).get("newer", ())}
        for attribute, name in self._saved_names().items():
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
