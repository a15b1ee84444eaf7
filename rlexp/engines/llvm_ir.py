"""Writing one function in LLVM's text form, with vectors of any length, which LLVM fits to the processor."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rlexp.engines.capture.nodes import DType

_TYPE_NAMES = {"float32": "float", "float64": "double", "uint8": "i8", "bool": "i1"}
_TYPE_NAMES |= {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
TYPES = {np.dtype(name): kind for name, kind in _TYPE_NAMES.items()}
_SUFFIXES = {"float": "f32", "double": "f64"}


class Vector(NamedTuple):
    """A register, or a constant."""

    name: str
    lanes: int
    element: str

    @property
    def is_finite_constant(self) -> bool:
        bits = self.name.partition(" 0x")[2].rstrip(")")
        return bool(bits) and math.isfinite(struct.unpack(">d", bytes.fromhex(bits))[0])

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>"

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}{_SUFFIXES.get(self.element, self.element)}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Axis = tuple[int, list[int]]
"""A loop's length, and each pointer's step in bytes."""
Body = Callable[[list[str], list[Vector]], Sequence[Vector] | None]
"""Writes the inside of a loop, from its pointers and what it carries, and returns what to carry on."""


def constant(number: float, lanes: int, element: str) -> Vector:
    if element in _SUFFIXES:  # both kinds are spelt as the bits of a double
        exact = float(np.float32(number)) if element == "float" else float(number)
        text = f"0x{struct.pack('>d', exact).hex()}"
    else:
        text = str(int(number))
    return Vector(f"splat ({element} {text})", lanes, element)


def _mask(lanes: Sequence[int]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


class Function:
    def __init__(self, pointers: int) -> None:
        self.arguments = [f"%p{i}" for i in range(pointers)]
        self.lines = ["entry:"]
        self.declarations: set[str] = set()
        self._block = "entry"

    def assign(self, instruction: str) -> str:
        self.lines.append(f"%r{len(self.lines)} = {instruction}")
        return f"%r{len(self.lines) - 1}"

    def op(self, name: str, a: Vector, b: Vector | float) -> Vector:
        """An instruction on two vectors, such as `fadd` or `fcmp olt`."""
        b = b if isinstance(b, Vector) else constant(b, a.lanes, a.element)
        return Vector(self.assign(f"{name} {a}, {b.name}"), a.lanes, "i1" if "cmp" in name else a.element)

    def convert(self, name: str, x: Vector, element: str) -> Vector:
        return Vector(self.assign(f"{name} {x} to <{x.lanes} x {element}>"), x.lanes, element)

    def cast(self, x: Vector, given: DType, wanted: DType) -> Vector:
        element, signed, wider = TYPES[wanted], given.kind == "i", wanted.itemsize > given.itemsize or given.kind == "b"
        if wanted.kind == "b":
            return self.op("fcmp une" if given.kind == "f" else "icmp ne", x, 0)
        if element == x.element:
            return x
        if wanted.kind == "f" and given.kind == "f":
            return self.convert("fpext" if wider else "fptrunc", x, element)
        if wanted.kind == "f":
            return self.convert("sitofp" if signed else "uitofp", x, element)
        if given.kind == "f":  # what does not fit becomes whatever the processor makes of it, as in PyTorch
            whole = self.convert("fptosi", x, "i64" if wanted.itemsize == 8 else "i32")
            whole = whole._replace(name=self.assign(f"freeze {whole}"))
            return whole if whole.element == element else self.convert("trunc", whole, element)
        return self.convert(("sext" if signed else "zext") if wider else "trunc", x, element)

    def select(self, condition: Vector, a: Vector | float, b: Vector) -> Vector:
        a = a if isinstance(a, Vector) else constant(a, b.lanes, b.element)
        return b._replace(name=self.assign(f"select {condition}, {a}, {b}"))

    def call(self, name: str, result: str, arguments: Sequence[str], flags: str = "") -> str:
        """Each argument is a type, then a space and a value."""
        types = [text[: text.index(">") + 1] if text.startswith("<") else text.split()[0] for text in arguments]
        self.declarations.add(f"declare {result} @{name}({', '.join(types)})")
        return self.assign(f"call {flags} {result} @{name}({', '.join(arguments)})")

    def intrinsic(self, name: str, x: Vector, *others: Vector | float) -> Vector:
        arguments = [other if isinstance(other, Vector) else constant(other, x.lanes, x.element) for other in others]
        return x._replace(name=self.call(f"llvm.{name}.{x.suffix}", x.type, [str(item) for item in (x, *arguments)]))

    def library(self, name: str, *operands: Vector) -> Vector:
        """A function of the C library, called in double precision for each lane."""
        wide = [x if x.element == "double" else self.convert("fpext", x, "double") for x in operands]
        result = wide[0]
        for lane in range(result.lanes):
            one = self.call(name, "double", [f"double {self.lane(x, lane)}" for x in wide])
            result = self.with_lane(result, lane, one)
        return result if operands[0].element == "double" else self.convert("fptrunc", result, "float")

    def lane(self, x: Vector, lane: int) -> str:
        return self.assign(f"extractelement {x}, i32 {lane}")

    def with_lane(self, x: Vector, lane: int, value: str) -> Vector:
        return x._replace(name=self.assign(f"insertelement {x}, {x.element} {value}, i32 {lane}"))

    def seldom(self, condition: Vector, slow: Callable[[], Vector], usual: Vector) -> Vector:
        """As `select`, but `slow` runs only if some lane wants it."""
        wanted = self.call(f"llvm.vector.reduce.or.{condition.suffix}", "i1", [str(condition)])
        before, label = self._block, f"seldom{len(self.lines)}"
        self.lines += [f"br i1 {wanted}, label %{label}, label %after{label}", f"{label}:"]
        mixed = self.select(condition, slow(), usual)
        self._block = f"after{label}"
        self.lines += [f"br label %{self._block}", f"{self._block}:"]
        return usual._replace(name=self.assign(f"phi {usual.type} [{usual.name}, %{before}], [{mixed.name}, %{label}]"))

    def shuffle(self, a: Vector, b: Vector, lanes: Sequence[int]) -> Vector:
        return Vector(self.assign(f"shufflevector {a}, {b}, {_mask(lanes)}"), len(lanes), a.element)

    def resized(self, x: Vector, lanes: int) -> Vector:
        """Its first lanes, or all of them followed by zeros."""
        zeros = constant(0, x.lanes, x.element)
        return x if lanes == x.lanes else self.shuffle(x, zeros, [min(lane, x.lanes) for lane in range(lanes)])

    def moved(self, pointer: str, elements: int | str, dtype: DType) -> str:
        return (
            pointer if elements == 0 else self.assign(f"getelementptr {_stored(dtype)}, ptr {pointer}, i64 {elements}")
        )

    def load(self, pointer: str, lanes: int, stride: int, dtype: DType, offsets: Vector | None = None) -> Vector:
        """`offsets` moves each lane on by its own number of elements."""
        element = _stored(dtype)
        if offsets is None and (stride == 1 or lanes == 1):
            x = Vector(self.assign(f"load <{lanes} x {element}>, ptr {pointer}, align 1"), lanes, element)
        else:
            x, alike = Vector("poison", lanes, element), offsets is None and stride == 0
            for lane in range(1 if alike else lanes):
                place = self.moved(pointer, lane * stride, dtype)
                place = place if offsets is None else self.moved(place, self.lane(offsets, lane), dtype)
                x = self.with_lane(x, lane, self.assign(f"load {element}, ptr {place}, align 1"))
            x = self.shuffle(x, x, [0] * lanes) if alike else x
        return self.op("icmp ne", x, 0) if dtype.kind == "b" else x

    def store(self, x: Vector, pointer: str, stride: int, dtype: DType) -> None:
        x = self.convert("zext", x, "i8") if dtype.kind == "b" else x
        if stride == 1 or x.lanes == 1:
            self.lines.append(f"store {x}, ptr {pointer}, align 1")
            return
        for lane in range(x.lanes):
            one, place = self.lane(x, lane), self.moved(pointer, lane * stride, dtype)
            self.lines.append(f"store {x.element} {one}, ptr {place}, align 1")

    def repeat(
        self,
        count: int,
        pointers: Sequence[str],
        steps: Sequence[int],
        body: Body,
        carried: Sequence[Vector] = (),
    ) -> list[Vector]:
        """Write `body` in a loop. Each pointer moves on by its step in bytes, and `carried` goes from turn to turn."""
        if count <= 1:
            return list((body(list(pointers), list(carried)) or ()) if count else carried)
        before, label = self._block, f"loop{len(self.lines)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        self._block, head = label, len(self.lines)
        turn, *names = (self.assign("") for _ in range(1 + len(carried)))  # filled in once the loop's end is known
        moved = [
            self.assign(f"getelementptr i8, ptr {pointer}, i64 {self.assign(f'mul i64 {turn}, {step}')}")
            for pointer, step in zip(pointers, steps, strict=True)
        ]
        results = list(body(moved, [x._replace(name=name) for x, name in zip(carried, names, strict=True)]) or ())
        following = self.assign(f"add i64 {turn}, 1")
        merges = [("i64", "0", following), *((x.type, x.name, y.name) for x, y in zip(carried, results, strict=True))]
        for line, (kind, first, later) in enumerate(merges, head):
            self.lines[line] += f"phi {kind} [{first}, %{before}], [{later}, %{self._block}]"
        done = self.assign(f"icmp eq i64 {following}, {count}")
        self._block = f"after{label}"
        self.lines += [f"br i1 {done}, label %{self._block}, label %{label}", f"{self._block}:"]
        return results

    def nest(
        self, axes: Sequence[Axis], pointers: Sequence[str], body: Body, carried: Sequence[Vector] = ()
    ) -> list[Vector]:
        """One `repeat` inside another, the first axis outermost."""
        if not axes:
            return list(body(list(pointers), list(carried)) or ())
        (count, steps), *inner = axes
        return self.repeat(count, pointers, steps, lambda at, kept: self.nest(inner, at, body, kept), carried)

    def in_chunks(
        self,
        total: int,
        size: int,
        pointers: Sequence[str],
        steps: Sequence[int],
        body: Callable[[list[str], int], None],
    ) -> None:
        """`body` gets `size` items at a time, and then those left over. The steps are bytes for one item."""
        whole, rest = divmod(total, size)
        self.repeat(whole, pointers, [size * step for step in steps], lambda at, _: body(at, size))
        if rest:
            byte = np.dtype(np.uint8)
            body([self.moved(p, whole * size * step, byte) for p, step in zip(pointers, steps, strict=True)], rest)

    def text(self) -> str:
        """All of the definition that follows its name. Its one argument leads to the addresses in `arguments`."""
        loads = [
            f"%at{i} = getelementptr ptr, ptr %addresses, i64 {i}\n{name} = load ptr, ptr %at{i}"
            for i, name in enumerate(self.arguments)
        ]
        return "\n".join(["(ptr %addresses) nounwind {", self.lines[0], *loads, *self.lines[1:], "ret void", "}"])


def _stored(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else TYPES[dtype]
