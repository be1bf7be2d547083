"""Fully connected layers."""

import math

from ...arrays import Array
from ...limits import WORK_PER_NUMBER
from ...primitives import ACTIVATION_CODES, LayerActivation
from ..jit.kernel import inlined, kernel
from ..jit.memory import lanes, load, null_like, zeros
from ..jit.parameters import Numbers, Part, Weights
from ..jit.vectors import lane_sum, multiply_add
from .activations import ABREAST, IDENTITY, activate_all
from .product import (
    PANEL_BYTES,
    PANEL_REGISTERS,
    TILE_ROWS,
    Panels,
    Rows,
    factors_for,
    multiply,
    pack,
    packed,
    part_of,
)
from .rows import copy
from .weights import Matrix, WeightLauncher

SLICE_DEPTH = 8
_ROWS_WORTH_PACKING = 24
_STRIP_COLUMNS = 256


@inlined
def _activate_in_place(out: Numbers, count: int, activation: int) -> None:
    if activation != IDENTITY:
        activate_all(out, count, activation, out)


@inlined
def layer(
    x: Rows,
    rows: int,
    weight: Panels,
    start: int,
    stop: int,
    bias: Numbers,
    activation: int,
    out: Numbers,
) -> None:
    """The columns from `start` to `stop`, in strips that are activated while in the cache."""
    for column in range(start, stop, _STRIP_COLUMNS):
        strip = part_of(weight, weight.depth, column, min(column + _STRIP_COLUMNS, stop))
        added, target = bias + (column if bias else 0), Rows(out + column, weight.columns)
        multiply(x, rows, strip, added, target, False, False)
        together = rows if strip.columns == weight.columns else 1
        for row in range(0, rows, together):
            first = target.first + row * target.pitch
            _activate_in_place(first, together * strip.columns, activation)


@kernel
def linear(
    x: Numbers,
    rows: int,
    blocks: int,
    weight: Weights,
    depth: int,
    columns: int,
    bias: Numbers,
    activation: int,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """`activation(x @ weight + bias)` with a packed weight, for rows in even `blocks`.

    An item is one panel of one block, so that threads can share even a few rows.
    """
    panels, tiles = packed(weight, depth, columns), (rows + TILE_ROWS - 1) // TILE_ROWS
    width = panels.row_pitch
    across = max((columns + width - 1) // width, 1)
    for block in range(part.start // across, (part.stop + across - 1) // across):
        top = tiles * block // blocks * TILE_ROWS
        height = min(tiles * (block + 1) // blocks * TILE_ROWS, rows) - top
        start = max(part.start - block * across, 0) * width
        stop = min((part.stop - block * across) * width, columns)
        factors = factors_for(x + top * depth, height, depth, weight, scratch)
        layer(factors, height, panels, start, stop, bias, activation, out + top * columns)


@kernel
def linear_to_one(
    x: Numbers,
    weight: Numbers,
    depth: int,
    bias: Numbers,
    activation: int,
    out: Numbers,
    part: Part,
) -> None:
    """`linear` with one column, as in an attention score. A panel would be nearly all padding."""
    step = lanes(x)
    for row in range(part.start, part.stop):
        first, sums = x + row * depth, zeros(x, ABREAST)
        for k in range(0, depth, ABREAST * step):
            factors = load(weight + k, ABREAST, depth - k)
            sums = multiply_add(load(first + k, ABREAST, depth - k), factors, sums)
        out[row] = lane_sum(sums) + (bias[0] if bias else 0)
    _activate_in_place(out + part.start, part.stop - part.start, activation)


@kernel
def linear_unpacked(
    x: Numbers,
    weight: Numbers,
    depth: int,
    columns: int,
    bias: Numbers,
    activation: int,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """`linear` for so few rows that packing would not pay. It reads the weight in thin slices."""
    width, rows = PANEL_REGISTERS * lanes(x), part.stop - part.start
    block = Rows(out + part.start * columns, columns)
    for k in range(0, max(depth, 1), SLICE_DEPTH):
        thickness, first = min(SLICE_DEPTH, depth - k), weight + k * columns
        if columns % width and (depth - k - thickness) * columns < width:
            copy(first, thickness * columns, scratch)  # its last panel would overrun the weight
            first = scratch
        factors = Rows(x + (part.start * depth + k), depth)
        panels = Panels(first, thickness, columns, width, columns, first, first)
        added = bias if k + thickness == depth else null_like(bias)
        multiply(factors, rows, panels, added, block, k > 0, False)
    _activate_in_place(block.first, rows * columns, activation)


class DenseLauncher(WeightLauncher):
    def linear(
        self, x: Array, weight: Matrix, bias: Array | None = None, act: LayerActivation = "identity"
    ) -> Array:
        depth, columns, count = weight.depth, weight.columns, math.prod(x.shape[:-1])
        out = self.allocate((*x.shape[:-1], columns), x.dtype)
        work = count * (depth * columns + WORK_PER_NUMBER * (depth + columns))
        sizes, epilogue = (depth, columns), (bias, ACTIVATION_CODES[act])
        if weight.panels is None and columns != 1:  # the count of rows chooses
            for each in (linear, linear_unpacked, pack):
                each.expect(x.dtype)
        if weight.plain is not None and columns == 1:
            self.launch(
                linear_to_one,
                x.dtype,
                count,
                work=work,
                args=(x, weight.plain, depth, *epilogue, out),
            )
        elif weight.panels is not None or count >= _ROWS_WORTH_PACKING:
            height = self.least(count, weight.block_rows)
            blocks = (count + (weight.block_rows - 1)) // weight.block_rows
            self.launch(
                linear,
                weight.dtype,
                blocks * weight.panel_count,
                work=work,
                args=(x, count, blocks, self._panels(weight), *sizes, *epilogue, out),
                scratch=weight.scratch_size(height),
            )
        else:
            self.launch(
                linear_unpacked,
                x.dtype,
                count,
                work=work,
                args=(x, weight.plain, *sizes, *epilogue, out),
                multiple=TILE_ROWS,
                scratch=SLICE_DEPTH * columns + PANEL_BYTES,
            )
        return out
