"""Comparisons and choices. Their loops are plain, for LLVM to vectorise."""

from typing import Any

import numpy as np

from ...arrays import Array
from ...dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...primitives import Comparison
from ...sizes import Shape
from ..jit.kernel import kernel_for
from ..jit.parameters import Bytes, Numbers, Part
from ..launcher import Launcher
from .broadcasting import as_matrices

_BYTE = np.dtype(np.uint8)
_BY_SIZE = {each.itemsize: each for each in (_BYTE, INT32, INT64)}

# Whether less, equal and greater each make it true, and whether that is then turned around.
_RELATIONS = {
    "equal": (False, True, False, False),
    "not_equal": (False, True, False, True),
    "less": (True, False, False, False),
    "less_equal": (True, True, False, False),
    "greater": (False, False, True, False),
    "greater_equal": (False, True, True, False),
}


@kernel_for(FLOAT32, FLOAT64, INT64)
def compare(
    x: Numbers,
    x_pitch: int,
    x_is_column: bool,
    y: Numbers,
    y_pitch: int,
    y_is_column: bool,
    width: int,
    less: bool,
    equal: bool,
    greater: bool,
    negated: bool,
    out: Bytes,
    part: Part,
) -> None:
    for row in range(part.start, part.stop):
        xs, ys, results = x + row * x_pitch, y + row * y_pitch, out + row * width
        x_first, y_first = xs[0], ys[0]
        for at in range(width):
            a, b = x_first if x_is_column else xs[at], y_first if y_is_column else ys[at]
            results[at] = (less & (a < b) | equal & (a == b) | greater & (a > b)) ^ negated


@kernel_for(*_BY_SIZE.values())
def choose(
    condition: Bytes,
    pitch: int,
    is_column: bool,
    x: Numbers,
    x_pitch: int,
    x_is_column: bool,
    y: Numbers,
    y_pitch: int,
    y_is_column: bool,
    width: int,
    out: Numbers,
    part: Part,
) -> None:
    for row in range(part.start, part.stop):
        flags, xs, ys = condition + row * pitch, x + row * x_pitch, y + row * y_pitch
        first, x_first, y_first, results = flags[0], xs[0], ys[0], out + row * width
        for at in range(width):
            a, b = x_first if x_is_column else xs[at], y_first if y_is_column else ys[at]
            results[at] = a if (first if is_column else flags[at]) else b


class LogicLauncher(Launcher):
    def compare(self, x: Array, y: Any, how: Comparison, shape: Shape) -> Array:
        if x.dtype not in compare.dtypes:
            return super().compare(x, y, how, shape)
        out = self.allocate(shape, BOOL)
        if out.size:
            count, width, operands = as_matrices(self, shape, x, y)
            arguments = *operands, width, *_RELATIONS[how], out.view(_BYTE)
            self.launch(compare, x.dtype, count, work=WORK_PER_NUMBER * out.size, args=arguments)
        return out

    def choose(self, condition: Array, x: Any, y: Any, shape: Shape) -> Array:
        out, bits = self.allocate(shape, x.dtype), _BY_SIZE[x.itemsize]
        if out.size:
            given = condition.view(_BYTE), x.view(bits), y.view(bits)
            count, width, operands = as_matrices(self, shape, *given)
            arguments = *operands, width, out.view(bits)
            self.launch(choose, bits, count, work=2 * WORK_PER_NUMBER * out.size, args=arguments)
        return out
