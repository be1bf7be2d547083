"""Arithmetic on operands that broadcast, number by number, and integers as floats."""

from typing import Any, get_args

from ...arrays import Array
from ...dtypes import FLOATS, INT64, DType
from ...limits import WORK_PER_NUMBER
from ...primitives import (
    Arithmetic,
)
from ...sizes import Shape
from ..jit.kernel import inlined, kernel
from ..jit.memory import lanes, load, store, zeros
from ..jit.parameters import Int64s, Numbers, Part, Vec
from ..jit.vectors import filled, maximum
from ..launcher import Launcher
from .broadcasting import as_matrices

CODES = {name: code for code, name in enumerate(get_args(Arithmetic))}
ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM = map(
    CODES.get, ("add", "subtract", "multiply", "divide", "maximum")
)

_REGISTERS = 2


@inlined
def _piece(row: Numbers, is_column: bool, column: int, count: int) -> Vec:
    if is_column:
        return filled(zeros(row, _REGISTERS), row[0])
    return load(row + column, _REGISTERS, count)


@kernel
def combine(
    x: Numbers,
    x_pitch: int,
    x_is_column: bool,
    y: Numbers,
    y_pitch: int,
    y_is_column: bool,
    width: int,
    how: int,
    out: Numbers,
    part: Part,
) -> None:
    for row in range(part.start, part.stop):
        for column in range(0, width, _REGISTERS * lanes(out)):
            left = width - column
            a = _piece(x + row * x_pitch, x_is_column, column, left)
            b = _piece(y + row * y_pitch, y_is_column, column, left)
            if how == ADD:
                result = a + b
            elif how == SUBTRACT:
                result = a - b
            elif how == MULTIPLY:
                result = a * b
            elif how == DIVIDE:
                result = a / b
            elif how == MAXIMUM:
                result = maximum(a, b)
            else:
                result = -1.0 * maximum(-1.0 * a, -1.0 * b)
            store(out + (row * width + column), result, left)


@kernel
def to_floats(x: Int64s, out: Numbers, part: Part) -> None:
    for at in range(part.start, part.stop):
        out[at] = x[at]


class ArithmeticLauncher(Launcher):
    def combine(self, x: Array, y: Any, how: Arithmetic, shape: Shape) -> Array:
        if x.dtype not in FLOATS:
            return super().combine(x, y, how, shape)
        out = self.allocate(shape, x.dtype)
        count, width, operands = as_matrices(self, shape, x, y)
        self.launch(
            combine,
            x.dtype,
            count,
            work=2 * WORK_PER_NUMBER * out.size,
            args=(*operands, width, CODES[how], out),
        )
        return out

    def to_floats(self, x: Array, dtype: DType) -> Array:
        out, wide = self.allocate(x.shape, dtype), x.astype(INT64, copy=False)
        self.launch(to_floats, dtype, x.size, work=WORK_PER_NUMBER * x.size, args=(wide, out))
        return out
