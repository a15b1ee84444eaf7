"""What a function reads outside its tensors: attributes, globals, containers, arrays and generators.

A replay would go on with the values that were recorded, so they are noted and watched. Only what the code that ran
can name counts: a learner may keep whatever it likes in an attribute that its update never mentions.
"""

import dis
import os
import random
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import call
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlexp.engines.guards.user_code import at, is_installed, is_users, is_users_frame, line_of, place_in

_MISSING = object()
_LARGEST_COMPARED = 1 << 16  # bytes of a tensor; a larger one is known by its count of changes
_SCRATCH = {"_last_split", "_flat_weights", "_flat_weight_refs", "__warningregistry__"}
"""Attributes that `Network`, PyTorch and Python set anew as a function runs, before they read them."""
_HOLDS_SETTINGS = ("torch.nn", "torch.optim", "torch.dist", "rlexp.learners", "rlexp.nets", "rlexp.core")
_RECORDS = ("types", "argparse")  # whose objects hold nothing but the user's attributes
_OUTSIDE_WORLD = ("time.", "posix.", "nt.", "io.", "_io.", "datetime.", "date.")


class Change(NamedTuple):
    name: str
    happened: Callable[[], bool]
    undo: Callable[[], object]
    is_generator: bool = False

    @property
    def remedy(self) -> str:
        if self.is_generator:
            return "Draw with torch.rand and its kin"
        return "Keep what changes in the state, which checkpoints hold (for a learner, as a Scalar or a buffer)"


class _Value(NamedTuple):
    """Something that is compared as a whole."""

    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object]
    before: Any
    is_generator: bool = False
    container: Any = None  # if it is one

    def differs(self) -> bool:
        return not _same(self.read(), self.before)


class _Namespace(NamedTuple):
    name: str
    entries: Any  # a dictionary, or a class's view of one
    before: dict[str, Any]
    owner: Any  # a class, whose entries only `setattr` can change
    classes: frozenset[str] | None  # of the user's object, whose methods alone among libraries' can mean its names


class PythonState:
    def __init__(self, roots: Iterable[object]) -> None:
        self.involves_user = False
        self._seen: dict[int, object] = {}
        self._namespaces: list[_Namespace] = []
        self._values: list[_Value] = []
        self._generators: list[_Value] = []
        self._readers: dict[str, set[str | None]] = defaultdict(set)  # of a name: library classes, or None for a user
        self._unread: dict[str, list[_Namespace]] = defaultdict(list)
        self.iterator: str | None = None  # one that it names. Nothing shows how far it has come, or winds it back
        self._outside_call: str | None = None
        self._scratch = set(_SCRATCH)
        self._lazy: set[str] = set()  # cached properties, which may appear at any time
        self._codes: dict[CodeType, bool] = {}  # whether each that ran is the user's
        self._glance: _Glance | None = None
        self._watch_generator("Python's global generator", random.getstate, random.setstate)
        self._watch_generator("NumPy's global generator", np.random.get_state, np.random.set_state)
        for root in roots:
            self._visit(root, type(root).__name__)

    def notice(self, frame: FrameType, event: str, argument: Any) -> None:
        """For `sys.setprofile`. What a piece of code names is noted before that code can change it."""
        if event == "c_call" and self._codes.get(frame.f_code):
            called = ".".join(filter(None, (argument.__module__, argument.__qualname__)))
            if called.startswith(_OUTSIDE_WORLD):
                self._outside_call = self._outside_call or at(called, line_of(frame))
        if event != "call" or (code := frame.f_code) in self._codes:
            return
        users = self._codes[code] = is_users_frame(frame)
        reader = None if users else code.co_qualname.partition(".")[0]
        if users:
            self.involves_user = True
            self._add_namespace(frame.f_globals, "", frozenset())
            for module in (sys.modules.get(name) for name in code.co_names):  # it may import one itself
                self._visit(module, "")
            if {"environ", "getenv"} & {*code.co_names}:
                self._visit(vars(os.environ)["_data"], "environ")
        for name in {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))} - _SCRATCH:
            self._readers[name].add(reader)
            waiting = self._unread.pop(name, [])
            for namespace in waiting:
                self._reach(namespace, name)

    def _is_read(self, namespace: _Namespace, name: str) -> bool:
        readers = self._readers.get(name, ())
        if namespace.classes is None or (namespace.classes and name.startswith("_")):
            return bool(readers)
        return None in readers or not namespace.classes.isdisjoint(readers)

    def _reach(self, namespace: _Namespace, name: str) -> None:
        if self._is_read(namespace, name):
            self._visit(namespace.before[name], namespace.name + name)
        else:
            self._unread[name].append(namespace)

    def _add_namespace(self, entries: Any, name: str, classes: frozenset[str] | None, owner: Any = None) -> None:
        if owner is None and not self._is_new(entries):
            return
        self._namespaces.append(namespace := _Namespace(name, entries, dict(entries), owner, classes))
        for key in namespace.before:
            self._reach(namespace, key)

    def _is_new(self, thing: object) -> bool:
        new, self._seen[id(thing)] = id(thing) not in self._seen, thing
        return new

    def _watch(self, name: str, read: Callable[[], Any], write: Callable[[Any], object], container: Any = None) -> Any:
        self._values.append(value := _Value(name, read, write, read(), container=container))
        return value.before

    def _watch_generator(self, name: str, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self._generators.append(_Value(name, read, write, read(), is_generator=True))

    def _visit(self, thing: Any, name: str) -> None:
        if thing is None or isinstance(thing, int | float | str | bytes) or not self._is_new(thing):
            return
        inside: Iterable[tuple[str, Any]] = ()
        if isinstance(thing, dict | list | set | deque | bytearray):
            before = self._watch(name, thing.copy, partial(_refill, thing), thing)
            items = before.items() if isinstance(thing, dict) else enumerate(before)
            inside = ((f"{name}.{key}".replace("._modules.", "."), item) for key, item in items)
        elif isinstance(thing, tuple | frozenset):
            inside = ((f"{name}.{i}", item) for i, item in enumerate(thing))
        elif isinstance(thing, np.ndarray) and thing.dtype != object:
            self._watch(name, thing.tobytes, partial(_put_bytes, thing))
        elif isinstance(thing, Tensor):
            name = f"the hooks of {name}"
            inside = [(name, self._watch(name, partial(getattr, thing, "_backward_hooks"), id))]
        elif isinstance(thing, np.random.Generator):
            self._watch_generator(
                name, lambda: thing.bit_generator.state, partial(setattr, thing.bit_generator, "state")
            )
        elif isinstance(thing, np.random.RandomState | torch.Generator):
            self._watch_generator(name, thing.get_state, thing.set_state)
        elif isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
            self._watch_generator(name, thing.getstate, thing.setstate)
        elif isinstance(thing, MethodType):
            inside = [(name, thing.__self__), (name, thing.__func__)]
        elif isinstance(thing, partial):
            inside = [(name, thing.func), (name, thing.args), (name, thing.keywords)]
        elif isinstance(thing, FunctionType) and is_users(thing.__module__):
            inside = [(name, thing.__defaults__)]
            for variable, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
                read, write = partial(_contents, cell), partial(setattr, cell, "cell_contents")
                inside.append((variable, self._watch(variable, read, write)))
        elif isinstance(thing, Iterator):
            self.iterator = self.iterator or name
        else:
            self._visit_attributes(thing, name)
        for inner_name, item in inside:
            self._visit(item, inner_name)

    def _visit_attributes(self, thing: Any, name: str) -> None:
        if isinstance(thing, ModuleType | type):
            owner = thing if isinstance(thing, type) else None
            if is_users(thing.__module__ if owner else thing.__name__):
                self._add_namespace(vars(thing), f"{thing.__name__}.", frozenset(), owner)
            return
        kind, users = type(thing), is_users(type(thing).__module__) or type(thing).__module__ in _RECORDS
        if not (users or kind.__module__.startswith(_HOLDS_SETTINGS)):
            return
        self.involves_user |= users
        # The older weight_norm and spectral_norm work a weight out anew before each call.
        hooks = getattr(thing, "_forward_pre_hooks", {}).values() if isinstance(thing, torch.nn.Module) else ()
        self._scratch.update(hook.name for hook in hooks if type(hook).__name__ in ("WeightNorm", "SpectralNorm"))
        for base in kind.__mro__:
            self._visit(base, name)
            self._lazy.update(key for key, value in vars(base).items() if isinstance(value, cached_property))
            for slot in {key for key, x in vars(base).items() if isinstance(x, MemberDescriptorType)} - {"__dict__"}:
                read = partial(getattr, thing, slot, _MISSING)
                self._visit(self._watch(f"{name}.{slot}", read, partial(object.__setattr__, thing, slot)), slot)
        classes = frozenset(base.__name__ for base in kind.__mro__) if users else None
        self._add_namespace(getattr(thing, "__dict__", {}), f"{name}.", classes)

    def watch_tensor(self, tensor: Tensor, name: str) -> None:
        """One whose values a graph holds a copy of."""
        if tensor.nbytes <= _LARGEST_COMPARED and tensor.dtype != torch.bfloat16:
            self._watch(name, tensor.detach().numpy().tobytes, id)
        elif not tensor.is_inference():
            self._watch(name, lambda: tensor._version, id)

    def changes(self, generators: bool = True) -> list[Change]:
        """Since it was all noted."""
        found = [
            Change(value.name, value.differs, partial(value.write, value.before), value.is_generator)
            for value in self._values + self._generators * generators
            if value.differs()
        ]
        for space in self._namespaces:
            for key in (space.before | dict(space.entries)).keys() - self._scratch - (self._lazy - space.before.keys()):
                if self._is_read(space, key) and _entry_differs(space, key):
                    differs, undo = partial(_entry_differs, space, key), partial(_put_back, space, key)
                    found.append(Change(space.name + key, differs, undo))
        return sorted(found, key=lambda change: change.name)

    def outside_source(self) -> str | None:
        """What it takes from beyond anything that can be watched, such as the clock."""
        if self.iterator:
            return f"{self.use_of(self.iterator)} is an iterator or a file, which a replay would not move on"
        return self._outside_call and f"it calls {self._outside_call}, which a replay would not"

    def use_of(self, name: str) -> str:
        """The name, with the first line of the user's that names it, or else that names what holds it."""
        lines = {
            instruction.argval: place_in(code, instruction.positions.lineno)
            for code in reversed([code for code, users in self._codes.items() if users and not is_installed(code)])
            for instruction in reversed(list(dis.get_instructions(code)))
            if isinstance(instruction.argval, str) and instruction.positions
        }
        line = next((lines[part] for part in reversed(name.split(".")) if part in lines), "")
        return at(f"{name}, which it reads", line) + "," if line else name

    def quick_change(self) -> Change | None:
        """As `changes`, in the microseconds that each run can spare."""
        if self._glance is not None and self._glance.sees_no_change():
            return None
        if changes := self.changes(generators=False):  # others may draw from them, if the function does not
            return changes[0]
        users = [space for space in self._namespaces if space.classes is not None]
        self._glance = _Glance(
            self._values,
            [space.entries for space in self._namespaces if space.classes is None],
            [(space.entries, [key for key in space.entries if self._is_read(space, key)]) for space in users],
        )
        return None


class _Glance:
    """Everything as it is now, arranged to be compared in a few loops in C. It may see a change where there is none."""

    def __init__(self, values: list[_Value], whole: list[Any], in_part: list[tuple[Any, list[str]]]) -> None:
        """The user's namespaces are compared `in_part`, since their other entries may change at every step."""
        containers = whole + [value.container for value in values if value.container is not None]
        self._empty, self._filled = ([c for c in containers if bool(c) == filled] for filled in (False, True))
        self._sized = [entries for entries, _ in in_part]
        self._readers = [value.read for value in values if value.container is None]
        self._readers += [partial(entries.get, key) for entries, keys in in_part for key in keys]
        self._before = [c.copy() for c in self._filled], list(map(len, self._sized)), list(map(call, self._readers))

    def sees_no_change(self) -> bool:
        now = self._filled, list(map(len, self._sized)), list(map(call, self._readers))
        try:
            return not any(self._empty) and now == self._before
        except (ValueError, RuntimeError):  # an array stands where another did, and has no truth value
            return False


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return _MISSING


def _put_bytes(array: np.ndarray, content: bytes) -> None:
    array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)


def _same(a: Any, b: Any) -> bool:
    """Equal for plain data, and the same object for the rest, whose insides are watched apart."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(item, b[key]) for key, item in a.items())
    if isinstance(a, list | tuple | deque):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray):
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    if isinstance(a, Tensor):  # a generator's state
        return a.dtype == b.dtype == torch.uint8 and a.device.type == "cpu" and a.equal(b)
    return isinstance(a, int | float | str | bytes | bytearray | set | np.generic) and bool(a == b)


def _entry_differs(space: _Namespace, key: str) -> bool:
    """An equal container in the place of another is a change, since it is the old one that is watched."""
    now, before = space.entries.get(key, _MISSING), space.before.get(key, _MISSING)
    return now is not before and (
        isinstance(now, dict | list | set | deque | np.ndarray | Tensor) or not _same(now, before)
    )


def _put_back(space: _Namespace, key: str) -> None:
    if key not in space.before:
        delattr(space.owner, key) if space.owner else space.entries.pop(key)
    elif space.owner:
        setattr(space.owner, key, space.before[key])
    else:
        space.entries[key] = space.before[key]


def _refill(container: Any, before: Any) -> None:
    container.clear()
    container.update(before) if isinstance(container, dict | set) else container.extend(before)
