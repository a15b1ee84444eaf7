"""A convolution and its two gradients as products over views of the images, so that no patch is ever copied.

Images are contiguous and channels-last, (B, H, W, C), with their padding. One row of a patch is then KW·C
adjacent numbers. Each function appends its kernels, and returns the result.
"""

from collections.abc import Sequence
from typing import cast

from rlexp.engines.capture.nodes import Shape
from rlexp.engines.native.values import Kernel, Value, View, broadcast, dense, literal, sliced, transposed

_LEAST_BATCH_FOR_TILES = 12


def padded_shape(shape: Shape, pads: Sequence[int]) -> Shape:
    return shape[0], shape[1] + 2 * pads[0], shape[2] + 2 * pads[1], shape[3]


def inside(padded: View, pads: Sequence[int]) -> View:
    rows = sliced(padded, 1, pads[0], padded.shape[1] - 2 * pads[0])
    return cast(View, sliced(rows, 2, pads[1], padded.shape[2] - 2 * pads[1]))


def _patches(images: View, grid: Shape, window: Shape, steps: Sequence[int]) -> View:
    """(B, OH, OW, KH, KW·C), where `grid` is (OH, OW) and `window` is (KH, KW)."""
    image, row, pixel, _ = images.strides
    shape = (images.shape[0], *grid, window[0], window[1] * images.shape[3])
    return images._replace(shape=shape, strides=(image, steps[0] * row, steps[1] * pixel, row, 1))


def _turned(view: View, *order: int) -> View:
    return cast(View, transposed(view, list(order)))


def _zeros(kernels: list[Kernel], shape: Shape, like: View) -> View:
    kernels.append(Kernel("map", target := dense(shape, like.dtype), (literal(0, shape, like.dtype),)))
    return target


def convolve(
    kernels: list[Kernel], images: View, filters: View, bias: Value, grid: Shape, steps: Sequence[int]
) -> View:
    """`filters` are (KH, KW, C, F), and the result is (B, OH, OW, F)."""
    height, width, channels, count = filters.shape
    result = dense((images.shape[0], *grid, count), images.dtype)
    a = _patches(images, grid, (height, width), steps)
    b = dense((height, width * channels, count), filters.dtype, filters.buffer, filters.offset)
    # A tile takes its rows along the first axis, and a few images would leave it half empty.
    order = (0, 1, 2, 3) if images.shape[0] >= _LEAST_BATCH_FOR_TILES else (2, 0, 1, 3)
    target = _turned(result, *order)
    kernels.append(Kernel("product", target, (_turned(a, *order, 4), b, broadcast(bias, target.shape))))
    return result


def filter_gradient(kernels: list[Kernel], images: View, gradient: View, window: Shape, steps: Sequence[int]) -> View:
    """`gradient` is (B, OH, OW, F), and the result is (F, C, KH, KW)."""
    a = _turned(_patches(images, gradient.shape[1:3], window, steps), 4, 3, 0, 1, 2)
    total = _zeros(kernels, (*a.shape[:2], gradient.shape[3]), images)
    kernels.append(Kernel("product", total, (a, gradient, total)))
    unmerged = (window[1], images.shape[3], *total.shape[1:])  # (KW, C, KH, F)
    return _turned(dense(unmerged, total.dtype, total.buffer), 3, 1, 2, 0)


def image_gradient(kernels: list[Kernel], filters: View, gradient: View, shape: Shape, steps: Sequence[int]) -> View:
    """`filters` are (KH, F, KW, C), and the result has the padded images' `shape`.

    Each place of the grid adds to its patch. Patches overlap, but never within a tile, whose rows are images apart.
    """
    height, count, width, channels = filters.shape
    total = _zeros(kernels, shape, gradient)
    patches = _patches(total, gradient.shape[1:3], (height, width), steps)
    first_rows = patches._replace(shape=(*patches.shape[:3], width * channels), strides=(*patches.strides[:3], 1))
    for row in range(height):
        target = first_rows._replace(offset=row * total.strides[1])
        b = dense((count, width * channels), filters.dtype, filters.buffer, filters.offset + row * filters.strides[0])
        kernels.append(Kernel("product", target, (gradient, b, target)))
    return total
