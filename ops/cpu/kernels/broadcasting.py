"""Operands that broadcast, as kernels take them: the result is a matrix, and each operand is an
array, a pitch that is 0 if one row serves for all, and whether one number serves for a row."""

import math
from typing import Any

import numpy as np

from ...sizes import Shape
from ..launcher import Launcher


def as_matrices(on: Launcher, out: Shape, *operands: Any) -> tuple[int, int, list[Any]]:
    """The rows and the columns of the result, and the arguments for each operand in turn.

    The rows are as long as they can be. An operand that has only some of them is tiled, as
    `[1, C, 1, 1]` is to `[N, C, 1, 1]`.
    """
    arrays = [np.asarray(each) if isinstance(each, np.generic) else each for each in operands]
    shapes = [(1,) * (len(out) - each.ndim) + each.shape for each in arrays]
    cut = 0
    while not all(shape[cut:] == out[cut:] or math.prod(shape[cut:]) == 1 for shape in shapes):
        cut += 1
    arguments: list[Any] = []
    for array, shape in zip(arrays, shapes, strict=True):
        pitch = math.prod(shape[cut:])
        if shape[:cut] != out[:cut]:
            if math.prod(shape[:cut]) == 1:
                pitch = 0
            else:
                copies = [1 if own == size else size for own, size in zip(shape, out, strict=True)]
                array = on.tile(array.reshape((*shape[:cut], pitch)), (*copies[:cut], 1))
        arguments += array, pitch, shape[cut:] != out[cut:]
    return math.prod(out[:cut]), math.prod(out[cut:]), arguments
