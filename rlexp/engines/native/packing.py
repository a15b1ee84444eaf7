"""Products whose factors are copied into the order in which tiles read them. No bit of a result changes.

A tile goes down a few columns of `b` and along a few rows of `a`. Where each step is a large power of two, the lines
that it reads evict each other from the cache, and where each step is a page, they cannot be fetched ahead.
"""

from typing import cast

from rlexp.engines.native import products
from rlexp.engines.native.products import BLOCK
from rlexp.engines.native.values import Kernel, Value, View, dense, sliced

_CACHED = 2**16  # elements of a factor that stay in a core's own cache however they are laid out
_PART = 1024  # terms of a sum


class Packer:
    """Adds products and their copying to `kernels`. Products that have a factor in common share its copy."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._kernels = kernels
        self._copies: dict[tuple[View, int], View] = {}

    def multiply(self, a: View, b: View, bias: Value) -> View:
        """a·b + bias. A long sum is taken in parts, whose factors stay in the cache."""
        target, (rows, terms) = dense(bias.shape, a.dtype), a.shape
        part = terms if terms <= 4 * _PART or min(target.shape) < 8 else _PART
        for start in range(0, terms, part):
            length = min(part, terms - start)
            left, right = cast(View, sliced(a, 1, start, length)), cast(View, sliced(b, 0, start, length))
            factors = self._first(left), self._second(right, rows)
            self._kernels.append(Kernel("product", target, (*factors, target if start else bias)))
        return target

    def _first(self, a: View) -> View:
        """With contiguous rows, if it is large and its columns lie far apart."""
        if a.strides[0] != 1 or a.strides[1] < 128 or a.size <= _CACHED:
            return a
        return dense(a.shape, a.dtype, self._in_panels(a, a.shape[1]).buffer)

    def _second(self, b: View, rows: int) -> View:
        """As it is, or as (terms, panels, width), where each panel is contiguous and as wide as a tile."""
        terms, columns = b.shape
        scattered = b.size > _CACHED or (columns % 128 == 0 and terms >= 64)
        if columns == 1 or (b.strides[1] == 1 and not (scattered and rows >= 32)):
            return b
        panels = self._in_panels(b, min(columns, products.tile_shape(rows, columns)[1]))
        count, _, width = panels.shape
        return panels._replace(shape=(terms, count, width), strides=(width, terms * width, 1))

    def _in_panels(self, x: View, width: int) -> View:
        """(panels, rows, width). The last may be partly filled."""
        if (x, width) not in self._copies:
            (rows, columns), (down, across) = x.shape, x.strides
            whole, rest = divmod(columns, width)
            copy = self._copies[x, width] = dense((whole + bool(rest), rows, width), x.dtype)
            for start, count, filled in [(0, whole, width)] + [(whole, 1, rest)] * bool(rest):
                shape, strides = (count, rows, filled), (width * across, down, across)
                target = copy._replace(offset=start * rows * width, shape=shape)
                source = x._replace(offset=x.offset + start * width * across, shape=shape, strides=strides)
                self._kernels.append(_copying(target, source))
        return self._copies[x, width]


def _copying(target: View, source: View) -> Kernel:
    count, rows, width = target.shape
    if rows % BLOCK:
        return Kernel("map", target, (source,))
    if source.strides[1] == 1 and width % BLOCK == 0:
        return Kernel("transpose", target, (source,))
    # A few rows at a time go into every panel, so that the source is read from start to end.
    shape = rows // BLOCK, count, BLOCK, width
    target, source = (x._replace(shape=shape, strides=(BLOCK * x.strides[1], *x.strides)) for x in (target, source))
    return Kernel("map", target, (source,))
