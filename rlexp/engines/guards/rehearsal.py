"""Running a function once to see whether a replay would do as it does. It leaves no trace and prints nothing."""

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines.guards.dispatch import FILLED_LIKE, Watcher, leaves, storage, tensors_in, written_by
from rlexp.engines.guards.host_reads import without_needless_reads
from rlexp.engines.guards.python_state import Change, PythonState
from rlexp.engines.guards.user_code import (
    Lines,
    at,
    call,
    garbage_collection_paused,
    is_users_frame,
    line_of,
    muted,
    user_line,
)
from rlexp.engines.program import Function, Tensors


class Step(NamedTuple):
    """An operation, with all about it that a graph would fix."""

    name: str
    line: str
    arguments: str  # numbers, and each tensor's shape and whether it varies
    constants: list[int]  # the checksums of tensors from outside
    varies: bool


class Rehearsal(NamedTuple):
    changes: list[str]  # the entries of the state that it changes
    obstacle: str | None  # the first thing that a replay would get wrong
    steps: list[Step]
    python: PythonState
    speaks_at: str  # the line of its first `print`, log message or `breakpoint()`
    unsaved: str | None  # something outside the state that it changes, which no checkpoint holds
    lasting: list[tuple[Tensor, str]]  # the tensors outside the state that it reads, and where

    def departure(self, other: "Rehearsal") -> str | None:
        """Whatever the data, a function that can be replayed takes the same steps."""
        for step, others in zip([*self.steps, None], [*other.steps, None], strict=False):
            if step != others and (differing := others or step) is not None:
                where = at(differing.name, differing.line)
                return f"it does not do the same each time ({where}), so it depends on something outside its tensors"
        return None


def rehearse(
    function: Function, state: Tensors, inputs: Tensors, roots: Sequence[object], also_written: Sequence[Tensor] = ()
) -> Rehearsal:
    """`roots` are where the attributes that it reads can be reached from."""
    run = partial(_Run, function, state, inputs, roots, also_written)
    first = last = run()
    unsaved = first.python.iterator
    if first.changes:
        # What it works out once and keeps, such as a mask, may stay: a second run then changes nothing more, and does
        # the same to the data.
        last = run()
        if last.changes or first.steps_on_data() != last.steps_on_data():
            _undo(last.changes + first.changes)
            culprit, line = _line_that_changes(first.changes, partial(_unwatched, function, state, inputs))
            first.observer.note_obstacle(f"it changes {at(culprit.name, line)}. {culprit.remedy}")
            last, unsaved = first, next((c.name for c in first.changes if "global generator" not in c.name), None)
    observer, python = last.observer, last.python
    for tensor, line in observer.constants.values():
        if tensor.device.type == "cpu":  # a CUDA graph reads one on the device where it lies
            python.watch_tensor(tensor, at("a tensor that it reads", line))
    written = [name for name, tensor in state.items() if name in last.changed or storage(tensor) in observer.written]
    return Rehearsal(
        written,
        observer.obstacle or python.outside_source(),
        observer.steps,
        python,
        next(iter(last.spoken), ""),
        unsaved or observer.unsaved,
        list(observer.constants.values()),
    )


class _Run:
    def __init__(
        self, function: Function, state: Tensors, inputs: Tensors, roots: Sequence[object], written: Sequence[Tensor]
    ) -> None:
        self.python, self.observer = PythonState(roots), _Observer(state, inputs, written)
        # A collection would run others' finalisers, which would look like part of the function.
        with self.observer.undone(), muted() as self.spoken, garbage_collection_paused():
            with without_needless_reads(self.observer.note_read), self.observer, _profiling(self.python.notice):
                self.changed = set(call(function, state, inputs)[0])
            self.changes = self.python.changes()

    def steps_on_data(self) -> list[tuple[str, str, str]]:
        return [(step.name, step.line, step.arguments) for step in self.observer.steps if step.varies]


def _unwatched(function: Function, state: Tensors, inputs: Tensors) -> None:
    observer = _Observer(state, inputs, ())
    with observer.undone(), without_needless_reads(), observer:
        call(function, state, inputs)


def _line_that_changes(changes: list[Change], run: Callable[[], None]) -> tuple[Change, str]:
    """The first thing to change and the user's line that changes it, from one more run, a line at a time."""
    found: list[tuple[Change, str]] = []
    lines = [""]

    def follow(frame: FrameType, event: str, argument: object) -> Any:
        if found or not is_users_frame(frame):
            return None
        found.extend((change, lines[0]) for change in changes if lines[0] and change.happened())
        caller = frame.f_back if event == "return" else frame
        lines[0] = line_of(caller) if caller and is_users_frame(caller) else lines[0]
        return follow

    with muted(), garbage_collection_paused():
        sys.settrace(follow)
        run()
    _undo(changes)
    return next(iter(found), (changes[0], ""))


def _undo(changes: list[Change]) -> None:
    for change in changes:
        if change.happened():
            change.undo()


@contextmanager
def _profiling(notice: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    earlier: Any = sys.getprofile()
    sys.setprofile(notice)
    try:
        yield
    finally:
        sys.setprofile(None)
        earlier.enable() if hasattr(earlier, "enable") else sys.setprofile(earlier)  # cProfile's is not a function


class _Observer(Watcher):
    def __init__(self, state: Tensors, inputs: Tensors, also_written: Sequence[Tensor]) -> None:
        super().__init__()
        self.obstacle: str | None = None
        self.unsaved: str | None = None
        self.steps: list[Step] = []
        self.constants: dict[object, tuple[Tensor, str]] = {}  # lasting tensors that it reads, and where
        self.written: set[int] = set()
        self._writable = {storage(tensor) for tensor in (*state.values(), *also_written)}
        self._varying = self._writable | {storage(tensor) for tensor in inputs.values()}
        self._made: dict[int, torch.UntypedStorage] = {}  # kept, or a freed storage's address would be given to another
        self._overwritten: list[tuple[Tensor, Tensor]] = []
        self._lines = Lines()

    def varies(self, tree: Any) -> bool:
        return any(storage(tensor) in self._varying for tensor in tensors_in(tree))

    def note_read(self, tensor: Tensor, how: str) -> None:
        if self.varies(tensor):
            self.note_obstacle(f"it reads a tensor's value on the host ({at(how, user_line())})")
        elif self._is_lasting(storage(tensor)):
            self._note_constant(tensor, user_line())

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Afterwards, put back the lasting tensors that were written, and the global generators."""
        generators = GLOBAL_GENERATORS.state_dict()
        try:
            yield
        finally:
            for tensor, before in reversed(self._overwritten):
                tensor.data.copy_(before)
            GLOBAL_GENERATORS.load_state_dict(generators)

    def note_obstacle(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def handle(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        line, given = self._lines.now(), leaves((args, kwargs))
        tensors = {storage(leaf): leaf for leaf in given if isinstance(leaf, Tensor)}
        read = {} if name in FILLED_LIKE else tensors
        varies, written = not self._varying.isdisjoint(read), written_by(func, args, kwargs)
        arguments = [(x.shape, storage(x) in self._varying) if isinstance(x, Tensor) else x for x in given]
        constants = []
        if name == "lift_fresh":  # numbers from Python
            self._made[storage(args[0])] = args[0].untyped_storage()
            constants.append(_checksum(args[0]))
        constants += [self._note_constant(read[place], line) for place in read if self._is_lasting(place)]
        self.steps.append(Step(name, line, repr(arguments), constants, varies))
        for tensor in (tensor for tensor in written if storage(tensor) not in self._made):
            self._overwritten.append((tensor.detach(), tensor.detach().clone()))
            self.written.add(storage(tensor))
            if storage(tensor) not in self._writable:
                self.unsaved = self.unsaved or (None if self.varies(tensor) else at("a tensor", line))
                self.note_obstacle(f"it changes its inputs or another lasting tensor in place ({at(name, line)})")
        if varies and self._depends_on_values(func, name, args):
            self.note_obstacle(f"it depends on a tensor's value ({at(name, line)})")

        generator = kwargs.get("generator") or torch.default_generator
        drawn = generator.get_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs)
        if drawn is not None and not drawn.equal(generator.get_state()):
            self.note_obstacle(f"it draws random numbers in a way that a graph cannot ({at(name, line)})")
        made = {place: x.untyped_storage() for x in tensors_in(result) if (place := storage(x)) not in tensors}
        self._made |= made
        if varies:
            self._varying.update(made, map(storage, written))
        return result

    def _depends_on_values(self, func: Any, name: str, args: Any) -> bool:
        if name == "index":
            return self.varies([index for index in tensors_in(args[1]) if index.dtype in (torch.bool, torch.uint8)])
        return torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags

    def _is_lasting(self, place: int) -> bool:
        return place not in self._varying and place not in self._made

    def _note_constant(self, tensor: Tensor, line: str) -> int:
        self.constants.setdefault((storage(tensor), tensor.storage_offset(), tensor.numel()), (tensor, line))
        return _checksum(tensor)


def _checksum(tensor: Tensor) -> int:
    if tensor.device.type != "cpu":
        return 0
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return zlib.crc32(tensor.detach().flatten().contiguous().view(torch.uint8).numpy().data)
