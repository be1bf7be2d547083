"""One strided copy, for slices, transposes, tiles and broadcasts. It moves 32-bit words."""

import math
from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...dtypes import INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...sizes import Shape
from ..jit.kernel import inlined, integer_kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, square, store
from ..jit.parameters import Int64s, Part, Words
from ..jit.vectors import transposed
from ..launcher import Launcher
from .rows import WORD_BYTES, copy

Axis = tuple[int, int]  # its size, and the step between neighbours along it

_ROWS_AT_ONCE = 64  # of a transpose, so that a cache line that is read is used up


@inlined
def _transpose(x: Words, rows: int, width: int, step: int, out: Words) -> None:
    """Row `i` of `out` is column `i` of `x`, whose rows are `step` apart."""
    whole = rows - rows % lanes(x)
    for top in range(0, whole, _ROWS_AT_ONCE):
        for column in range(0, width, lanes(x)):
            left = width - column
            for row in range(top, min(top + _ROWS_AT_ONCE, whole), lanes(x)):
                block = transposed(load(square(x + (column * step + row), step, left, x), 1))
                store(square(out + (row * width + column), width, lanes(x), x), block, left)
    for row in range(whole, rows):
        for column in range(width):
            out[row * width + column] = x[column * step + row]


@integer_kernel
def copy_strided(
    x: Words,
    first: int,
    outer: Int64s,
    rank: int,
    plane_step: int,
    height: int,
    row_step: int,
    width: int,
    step: int,
    out: Words,
    part: Part,
) -> None:
    """The items are rows, of which `height` make a plane.

    `outer` has the size and the step of `rank` more axes, innermost first. The outermost has
    `plane_step`, and any size.
    """
    row = part.start
    while row < part.stop:
        plane, top = divmod(row, height)
        source = x + (first + top * row_step)
        for axis in range(rank):
            plane, place = divmod(plane, outer[2 * axis])
            source += place * outer[2 * axis + 1]
        source += plane * plane_step
        rows, target = min(height - top, part.stop - row), out + row * width
        if step == 1:
            for each in range(rows):
                copy(source + each * row_step, width, target + each * width)
        elif row_step == 1:
            _transpose(source, rows, width, step, target)
        else:
            for each in range(rows):
                for column in range(width):
                    target[each * width + column] = source[each * row_step + column * step]
        row += rows


class StrideLauncher(Launcher):
    def slice_axes(self, x: Array, starts: Shape, shape: Shape) -> Array:
        if x.itemsize < WORD_BYTES:
            return super().slice_axes(x, starts, shape)
        steps = _steps(x.shape)
        first = sum([start * step for start, step in zip(starts, steps, strict=True)])
        return self._copy(x, list(zip(shape, steps, strict=True)), shape, first)

    def transpose(self, x: Array, order: Shape) -> Array:
        if x.itemsize < WORD_BYTES:
            return super().transpose(x, order)
        steps, shape = _steps(x.shape), tuple(x.shape[axis] for axis in order)
        return self._copy(x, [(x.shape[axis], steps[axis]) for axis in order], shape)

    def tile(self, x: Array, copies: Shape) -> Array:
        if x.itemsize < WORD_BYTES:
            return super().tile(x, copies)
        axes = zip(copies, x.shape, _steps(x.shape), strict=True)
        shape = tuple(n * size for n, size in zip(copies, x.shape, strict=True))
        walk = [each for n, size, step in axes for each in ((n, 0), (size, step))]
        return self._copy(x, walk, shape)

    def _copy(self, x: Array, axes: Sequence[Axis], shape: Shape, first: int = 0) -> Array:
        out = self.allocate(shape, x.dtype)
        if not out.size:
            return out
        words = x.itemsize // WORD_BYTES
        merged = _merged([*((size, step * words) for size, step in axes), (words, 1)])
        (_, plane_step), *outer, rows, columns = [(1, 0)] * (3 - len(merged)) + merged
        inner_first = np.array(outer[::-1], INT64) if outer else None
        self.launch(
            copy_strided,
            INT32,
            math.prod([size for size, _ in merged[:-1]]),
            work=2 * WORK_PER_NUMBER * out.size,
            args=(x, first * words, inner_first, len(outer), plane_step, *rows, *columns, out),
            multiple=REGISTER_BYTES // WORD_BYTES,
        )
        return out


def _steps(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same walk in the fewest axes. A traced size is not compared, which would tie its tape."""
    merged: list[Axis] = []
    for size, step in axes:
        if type(size) is int and size == 1:
            continue
        if merged and merged[-1][1] == size * step:
            size *= merged.pop()[0]
        merged.append((size, step))
    return merged
