"""Reductions and normalisations, along features or along time."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..... import ops
from .....ops.dtypes import BOOL, FLOAT64, INT64
from ..operands import fixed, operand, value
from ..pairs import Pairs
from ..values import (
    Result,
    Shape,
    Time,
    Unsupported,
    Value,
    around,
    array_of,
    broadcast,
    cast,
    features,
    filled,
    from_sequences,
    keeping_lod,
    length_of,
    made_by,
    matrix,
    move,
    reshape,
    resized,
    time_axes,
    with_rows,
)
from .elementwise import apply, arithmetic, choose, compare, places
from .table import LOWERINGS, lowers

_POOLS = {"sum": "sum", "mean": "average", "max": "max"}


def reduce(how: str, x: Value, axes: Sequence[int]) -> Value:
    """The "sum", "mean", "max" or "min" along `axes`, which stay with size 1."""
    for axis in sorted({axis % len(x.shape) for axis in axes if x.shape}):
        if x.shape[axis] == 1:
            continue
        shape = resized(x.shape, axis, 1)
        if not isinstance(time := x.shape[axis], Time):
            tensor, place = around(x, axis)
            x = Value.of(getattr(ops, f"reduce_{how}")(tensor, axes=[place], keepdims=True), shape)
        elif how == "sum" and x.number is not None:  # as of a mask
            x = arithmetic("multiply", x.dtype, Value(x.tensor, shape, x.stored), length_of(time))
        elif how == "min":
            x = _negated(reduce("max", _negated(x), [axis]))
        else:
            floats = filled(x if x.dtype.kind == "f" else cast(x, FLOAT64))
            pooled = ops.sequence_pool(floats.tensor, pool_type=_POOLS[how])
            x = cast(Value.of(pooled, shape), x.dtype)
    return x


def _negated(x: Value) -> Any:
    return arithmetic("multiply", x.dtype, x, -1)


def _reduction(how: str, out: Result, x: Any, dim: Any = None, *_: Any, **__: Any) -> Value:
    x = cast(value(x), INT64 if out.dtype == BOOL else out.dtype)
    axes = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return cast(reshape(reduce(how, x, axes), out.shape), out.dtype)


def _position(how: str, out: Result, x: Any, dim: int | None = None, *_: Any) -> Value:
    """That of the first maximum or minimum."""
    x = value(x)
    if dim is None:
        real = [axis for axis, size in enumerate(x.shape) if size != 1]
        if len(real) > 1:
            raise Unsupported("it needs a `dim`")
        dim = real[0] if real else 0
    axis, x = dim % len(x.shape), cast(x, INT64) if x.dtype == BOOL else x
    if isinstance(x.shape[axis], Time):
        is_best = compare("equal", x, reduce(how, x, [axis]))
        found = reduce("min", choose(FLOAT64, is_best, places(x.shape, axis), 2**52), [axis])
        return cast(reshape(found, out.shape), INT64)
    tensor, place = around(x if how == "max" else _negated(x), axis)
    return Value.of(keeping_lod(ops.argmax(tensor, axis=place), tensor), out.shape)


def _extreme(how: str, out: Result, x: Any, dim: int | None = None, *_: Any) -> Any:
    best = _reduction(how, out, x, dim)
    return best if dim is None else [best, _position(how, out, x, dim)]


for _name, _how in {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min"}.items():
    LOWERINGS[_name] = partial(_reduction, _how)
for _how in ("max", "min"):
    LOWERINGS.update({_how: partial(_extreme, _how), f"arg{_how}": partial(_position, _how)})


@lowers("any")
def _any(out: Result, x: Any, *args: Any) -> Value:
    return _reduction("max", out, cast(value(x), BOOL), *args)


@lowers("_softmax")
def softmax(_: Any, x: Any, dim: int, *__: Any) -> Any:
    x = operand(x)
    axis = dim % len(x.shape)
    times = time_axes(x.shape)
    if len(times) == 2 and axis in times:
        return Pairs("softmax", x.shape, (x,), by_second=axis == times[1])
    if axis in times:
        return Value.of(ops.sequence_softmax(filled(x).tensor, per_column=True), x.shape)
    tensor, place = around(value(x), axis)
    return Value.of(ops.softmax(tensor, axis=place), x.shape)


@lowers("_log_softmax")
def _log_softmax(_: Result, x: Any, dim: int, *__: Any) -> Any:
    x = value(x)
    axis = dim % len(x.shape)
    if isinstance(x.shape[axis], Time):
        shifted = apply("subtract", x, reduce("max", x, [axis]))
        return apply(
            "subtract", shifted, apply("log", reduce("sum", apply("exp", shifted), [axis]))
        )
    tensor, place = around(x, axis)
    return Value.of(ops.log_softmax(tensor, axis=place), x.shape)


@lowers("cumsum")
def _cumsum(out: Result, x: Any, dim: int, **_: Any) -> Value:
    x = cast(value(x), out.dtype)
    axis = dim % len(x.shape)
    if not isinstance(x.shape[axis], Time):
        tensor, place = around(x, axis)
        return Value.of(ops.cumsum(tensor, axis=place), x.shape)
    rows = matrix(x if x.dtype.kind == "f" else cast(x, FLOAT64))
    # With the identity for its weight, a ReLU RNN adds up numbers that are not negative.
    gains, losses = (
        ops.dynamic_rnn(ops.relu(each), np.eye(rows.shape[1], dtype=rows.dtype), activation="relu")
        for each in (rows, -rows)
    )
    return cast(Value.of(gains - losses, x.shape), out.dtype)


@lowers("layer_norm")
def _layer_norm(
    out: Result,
    x: Any,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    x, axes = value(x), range(-len(shape), 0)
    if time_axes(x.shape[axes[0] :]):  # so it has no weights
        centred = apply("subtract", x, reduce("mean", x, axes))
        variance = reduce("mean", apply("multiply", centred, centred), axes)
        return apply("divide", centred, apply("sqrt", arithmetic("add", x.dtype, variance, eps)))
    width = math.prod(fixed(shape))
    count = math.prod(features(x.shape)) // width
    factors = [None if each is None else array_of(value(each)).ravel() for each in (weight, bias)]
    rows = with_rows(filled(x).tensor, *[count] * (count > 1), width)
    return Value.of(ops.layer_norm(rows, *factors, epsilon=eps), out.shape)


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(
    out: Result, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: float, eps: float
) -> list[Value]:
    """It is folded into the product that it follows, if there is one."""
    x = value(x)
    weight, bias, mean, variance = (
        default if each is None else array_of(value(each)).astype(FLOAT64)
        for each, default in ((weight, 1), (bias, 0), (mean, 0), (variance, 1))
    )
    channels = [-1] + [1] * (len(x.shape) - 2)
    factor = weight / np.sqrt(variance + eps)
    factor, shift = factor.reshape(channels), (bias - mean * factor).reshape(channels)
    call = made_by(x.tensor, ops.fc, ops.sequence_conv)
    is_by_column = x.stored == x.shape and x.tensor.shape[1:] == (len(factor),)
    if not call or not is_by_column:
        scaled = arithmetic("multiply", x.dtype, x, Value.constant(factor))
        return [arithmetic("add", x.dtype, scaled, Value.constant(shift))]
    if "bias" in call.inputs:
        shift = shift + factor * call.inputs["bias"].data.reshape(channels)
    folded = (call.inputs["weight"].data * factor.ravel()).astype(x.dtype)
    tensor = call.op(call.inputs["x"], folded, shift.ravel().astype(x.dtype), **call.attrs)
    return [Value.of(tensor, out.shape)]


@lowers("topk")
def _top_k(out: Result, x: Any, k: Any, dim: int = -1, largest: bool = True, *_: Any) -> list[Any]:
    x = value(x) if largest else _negated(value(x))
    axis = dim % len(x.shape)
    if isinstance(x.shape[axis], Time):
        found = _best_steps(x, axis, out.shape)
    else:
        last = move(x, axis, -1)
        shape = (*last.shape[:-1], out.shape[axis])
        pair = ops.top_k(around(last, len(shape) - 1)[0], k=fixed(k))
        found = [move(Value.of(each, shape), -1, axis) for each in pair]
    return [found[0] if largest else _negated(found[0]), found[1]]


def _best_steps(x: Value, axis: int, shape: Shape) -> list[Value]:
    count = shape[axis]
    if math.prod(features(x.shape)) == 1:
        most = count if isinstance(count, int) else max(count.lengths)
        return [from_sequences(each, shape, axis) for each in ops.sequence_top_k(matrix(x), k=most)]
    if isinstance(count, Time):
        raise Unsupported("along time, and for several columns, it needs a fixed k")
    # Each column's best step is taken out in turn.
    one, best, where = Result(resized(x.shape, axis, 1), x.dtype), [], []
    for _ in range(count):
        best.append(reduce("max", x, [axis]))
        where.append(_position("max", one, x, axis))
        is_taken = compare("equal", places(x.shape, axis), where[-1])
        x = choose(x.dtype, is_taken, -math.inf if x.dtype.kind == "f" else -(2**31), x)
    stacks = ([filled(each).tensor for each in kind] for kind in (best, where))
    order = (count, *shape[:axis], *shape[axis + 1 :])
    return [move(Value.of(ops.stack(each, axis=1), order), 0, axis) for each in stacks]


@lowers("sort")
def _sort(out: Result, x: Any, dim: int = -1, descending: bool = False, **_: Any) -> list[Any]:
    x = value(x)
    if isinstance(size := x.shape[dim], Time):
        raise Unsupported("it sorts along time")
    if size == 1:  # as when a batch is sorted by length
        return [x, broadcast(value(0), x.shape)]
    return _top_k(out, x, size, dim, descending)
