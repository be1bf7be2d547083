"""Ops that make tensors out of their attrs."""

import math
import re
from collections.abc import Sequence

from .....ops.checks import resolve_axis
from .....ops.errors import InputError, quote
from .....ops.sizes import is_free
from .....ops.tensor import Tensor
from ..paddle_op import PaddleOp, translates
from ..sizes import Axis


@translates("fill_constant")
def fill_constant(op: PaddleOp) -> Tensor:
    sizes, dtype = op.sizes("shape", "ShapeTensor", "ShapeTensorList"), op.dtype("dtype", "float32")
    if (number := op.scalar("ValueTensor", dtype)) is None:
        return _filled(op, sizes, _fill_value(op, dtype), dtype)
    return op.emit("add", _filled(op, sizes, 0, dtype), number)


def _filled(op: PaddleOp, sizes: Sequence[int | Axis], value: float, dtype: str) -> Tensor:
    """A constant, spread along each free axis by adding a line of zeros that long."""
    shape = [size if isinstance(size, int) else 1 for size in sizes]
    out = op.filled(shape, value, dtype)
    for place, size in enumerate(sizes):
        if isinstance(size, int):
            continue
        x, axis = op.dense(size[0]), size[1]
        others = [each for each in range(x.ndim) if each != axis]
        zeros = op.emit("zeros_like", x, dtype=dtype)
        line = op.emit("reduce_sum", zeros, axes=others) if others else zeros
        spread = [each for each in range(len(sizes)) if each != place]
        out = op.emit("add", op.emit("unsqueeze", line, axes=spread), out)
    return out


def _fill_value(op: PaddleOp, dtype: str) -> float:
    """The attr `value` is a float32, so Paddle also saves it as text, which it reads as a float64.

    Paddle 1 reads an int64 by its leading digits, and takes "inf" and "nan" for 0.
    """
    if not (text := op.attr("str_value", "")):
        return op.attr("value", 0.0)
    try:
        number = float(text)
    except ValueError:
        raise InputError(f"str_value is no number: {quote(text)}") from None
    if not op.program.is_paddle_1:
        return number
    if dtype == "int64":
        return int(digits[0]) if (digits := re.match(r"[-+]?\d{1,20}", text)) else 0
    return number if math.isfinite(number) else 0


@translates("assign_value")
def assign_value(op: PaddleOp) -> Tensor:
    dtype = op.dtype("dtype", "float32")
    names = ("values", "fp64_values", "fp32_values", "int64_values", "int32_values")
    lists = (op.attrs(name, float) if "float" in dtype else op.attrs(name, int) for name in names)
    numbers, shape = next(filter(None, lists), []), op.attrs("shape", int)
    return op.draft.filled([len(numbers)] if shape == [-1] else shape, numbers, dtype)


@translates("fill_zeros_like", "fill_any_like")
def fill_like(op: PaddleOp) -> Tensor:
    x = op.input()
    dtype = op.dtype("dtype", x.dtype.name)
    zeros = op.emit("zeros_like", x, dtype=dtype)
    number = op.scalar("ValueTensor", dtype) or op.filled([], op.attr("value", 0.0), dtype)
    return op.emit("add", zeros, number)


@translates("fill_constant_batch_size_like", lod_from=())
def fill_like_batch(op: PaddleOp) -> Tensor:
    x, shape, dtype = op.input("Input"), op.attrs("shape", int), op.dtype("dtype", "float32")
    source = resolve_axis(op.attr("input_dim_idx", 0), x.ndim, "input_dim_idx")
    target = resolve_axis(op.attr("output_dim_idx", 0), len(shape), "output_dim_idx")
    if x.levels and source == 0:  # the batch size is then the number of sequences
        x = op.emit("sequence_first_step", x)
    size = (x, source) if is_free(x.shape[source]) else x.shape[source]
    return _filled(op, [*shape[:target], size, *shape[target + 1 :]], _fill_value(op, dtype), dtype)
