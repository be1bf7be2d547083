"""Ops that make tensors out of their attrs."""

import math
import re
from collections.abc import Sequence

from .....ops.checks import resolve_axis
from .....ops.errors import InputError, quote
from .....ops.sizes import is_free
from .....ops.tensor import Constant, Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, translates


@translates("fill_constant")
def fill_constant(op: PaddleOp) -> Tensor:
    sizes, dtype = op.sizes("shape", "ShapeTensor", "ShapeTensorList"), op.dtype("dtype", "float32")
    if (number := op.scalar("ValueTensor", dtype)) is None:
        return _filled(op, sizes, _fill_value(op, dtype), dtype)
    return _broadcast(op, op.emit("reshape", number, shape=[1] * len(sizes)), sizes)


def _filled(op: PaddleOp, sizes: Sequence[int], value: float, dtype: str) -> Tensor:
    known = op.filled([1 if is_free(size) else size for size in sizes], value, dtype)
    return _broadcast(op, known, sizes)


def _broadcast(op: PaddleOp, x: Tensor, sizes: Sequence[int]) -> Tensor:
    """To the known sizes first, which leaves a constant."""
    for axis in sorted(range(len(sizes)), key=lambda axis: is_free(sizes[axis])):
        x = op.draft.sizes.broadcast(x, axis, sizes[axis])
    return x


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
    names = ("values", "fp64_values", "fp32_values", "int64_values", "int32_values", "bool_values")
    lists = (op.attrs(name, float) if "float" in dtype else op.attrs(name, int) for name in names)
    numbers, shape = next(filter(None, lists), []), op.attrs("shape", int)
    return op.draft.filled([len(numbers)] if shape == [-1] else shape, numbers, dtype)


@translates("fill_zeros_like", "fill_any_like")
def fill_like(op: PaddleOp) -> Tensor:
    x = op.input()
    dtype = op.dtype("dtype", x.dtype.name)
    zeros = op.emit("zeros_like", x, dtype=dtype)
    number = op.scalar("ValueTensor", dtype) or op.filled([], op.attr("value", 0.0), dtype)
    return op.emit("logical_or" if dtype == "bool" else "add", zeros, number)


@translates("fill_constant_batch_size_like", lod_from=())
def fill_like_batch(op: PaddleOp) -> Tensor:
    x, shape, dtype = op.input("Input"), op.attrs("shape", int), op.dtype("dtype", "float32")
    source = resolve_axis(op.attr("input_dim_idx", 0), x.ndim, "input_dim_idx")
    target = resolve_axis(op.attr("output_dim_idx", 0), len(shape), "output_dim_idx")
    if x.levels and source == 0:  # the batch size is then the number of sequences
        x = op.emit("sequence_first_step", x)
    shape[target] = x.shape[source]
    return _filled(op, shape, _fill_value(op, dtype), dtype)


@translates("pad3d", lod_from=())
def pad(op: PaddleOp) -> Tensor:
    """`F.pad` saves as this for any rank. The `paddings` come in pairs, from the width outwards."""
    x, paddings, value = (
        op.dense(op.input()),
        op.attrs("paddings", int, "Paddings"),
        op.attr("value", 0.0),
    )
    if (mode := op.attr("mode", "constant")) != "constant":
        raise Unsupported(f"mode={quote(mode)}")
    if x.ndim != 5 or len(paddings) != 6 or min(paddings) < 0:
        raise InputError(f"cannot pad rank {x.ndim} by {quote(paddings)}")
    width = 3 if op.attr("data_format", "NCDHW") == "NDHWC" else 4
    for place, count in enumerate(paddings):
        axis = width - place // 2
        if count:
            border = _filled(
                op, [*x.shape[:axis], count, *x.shape[axis + 1 :]], value, x.dtype.name
            )
            x = op.emit("concat", [x, border] if place % 2 else [border, x], axis=axis)
    return x


@translates("range", lod_from=())
def arange(op: PaddleOp) -> Tensor:
    bounds = [op.input(slot) for slot in ("Start", "End", "Step")]
    dtype, sizes = op.dtype("dtype", bounds[0].dtype.name), op.draft.sizes
    start, end, step = (op.cast(op.emit("reshape", each, shape=[]), dtype) for each in bounds)
    known = [each.data.item() if isinstance(each, Constant) else None for each in (start, step)]
    if known == [0, 1] and (count := sizes.read(bounds[1])) and not count[0] < 0:
        return op.cast(sizes.positions(count[0]), dtype)
    # The count is rounded up, which is to round its negative down.
    fewer = op.emit("floor_divide", op.emit("subtract", start, end), step)
    steps = op.cast(op.emit("scale", fewer, scale=-1.0), "int64")
    places = op.emit("arange", op.emit("maximum", steps, op.filled([], 0, "int64")))
    return op.emit("add", op.emit("multiply", op.cast(places, dtype), step), start)
