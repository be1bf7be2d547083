"""Rearranging axes. Sizes are worked out in full: Reshape cannot infer one beside an empty axis."""

import math
from collections.abc import Iterable
from functools import reduce

from ...ops.checks import resolve_axes, resolve_axis
from ...ops.sizes import all_known
from ..builder import Builder
from ..checks import expect_shape, sizes
from ..levels import Level
from ..primitives import shaped_as_result, transposed
from ..tracing import onnx_body
from ..values import Value


def _numbers_along(x: Value, axes: Iterable[int]) -> Value:
    return reduce(x.onnx.Mul, map(x.size, axes), x.onnx.constant(1))


@onnx_body("reshape")
def reshape(onnx: Builder, x: Value, *, shape: list[int]) -> Value:
    others = [axis for axis in range(x.ndim) if shape[axis : axis + 1] != [0]]
    numbers, stated = _numbers_along(x, others), math.prod(size for size in shape if size > 0)
    inferred = numbers // stated
    if 0 in shape and not all_known(x.shape[axis] for axis in others):
        # Reshape accepts any sizes beside a copied one that is 0.
        fits = numbers.equals(inferred * stated if -1 in shape else stated)
        x = x.provided(fits, f"x cannot be reshaped to {shape}")
    wanted = (
        x.size(axis) if size == 0 else inferred if size == -1 else size
        for axis, size in enumerate(shape)
    )
    return shaped_as_result(x, onnx.vector(*wanted))


@onnx_body("flatten")
def flatten(onnx: Builder, x: Value, *, start_axis: int, stop_axis: int) -> Value:
    start, stop = resolve_axis(start_axis, x.ndim), resolve_axis(stop_axis, x.ndim) + 1
    merged = _numbers_along(x, range(start, stop))
    before, after = map(x.size, range(start)), onnx.Shape(x, start=stop)
    return shaped_as_result(x, onnx.vector(*before, merged, after))


@onnx_body("squeeze")
def squeeze(onnx: Builder, x: Value, *, axes: list[int]) -> Value:
    return onnx.Squeeze(x, axes) if axes else x


@onnx_body("squeeze_all")
def squeeze_all(onnx: Builder, x: Value, *, axes: list[int]) -> Value:
    out = onnx.Squeeze(x, axes) if axes else x
    if all_known(x.shape):  # the rule has checked it
        return out
    return out.provided(~onnx.Shape(out).equals(1), "no other axis of x may have size 1")


@onnx_body("unsqueeze")
def unsqueeze(onnx: Builder, x: Value, *, axes: list[int]) -> Value:
    return onnx.Unsqueeze(x, axes) if axes else x


@onnx_body("transpose")
def transpose(onnx: Builder, x: Value, *, axes: list[int]) -> Value:
    order = resolve_axes(axes, x.ndim)
    # Only a moved first axis can crash, and a copy would slow every convolutional model.
    return transposed(x, order, may_fuse=0 in order[:1])


@onnx_body("slice")
def slice(onnx: Builder, x: Value, *, axes: list[int], starts: list[int], ends: list[int]) -> Value:
    return onnx.Slice(x, starts, ends, axes) if axes else x


@onnx_body("concat")
def concat(onnx: Builder, x: list[Value], *, axis: int) -> Value:
    axis, first = resolve_axis(axis, x[0].ndim), sizes(x[0])
    meaning = "like the first tensor, but for the axis"
    x = [
        expect_shape(part, "x", (*first[:axis], sizes(part)[axis], *first[axis + 1 :]), meaning)
        for part in x
    ]
    out = onnx.Concat(*x, axis=axis)
    if axis or len({len(part.levels) for part in x}) > 1:
        return out
    joined = (
        Level.from_lengths(onnx.Concat(*(level.lengths for level in levels), axis=0))
        for levels in zip(*(part.levels for part in x), strict=True)
    )
    return out.with_levels(*joined)


@onnx_body("stack")
def stack(onnx: Builder, x: list[Value], *, axis: int) -> Value:
    x = [expect_shape(part, "x", sizes(x[0]), "that of the first tensor") for part in x]
    return onnx.Concat(*(onnx.Unsqueeze(part, [axis]) for part in x), axis=axis)


@onnx_body("tile")
def tile(onnx: Builder, x: Value, *, repeats: list[int]) -> Value:
    added = len(repeats) - x.ndim
    x = onnx.Unsqueeze(x, list(range(added))) if added > 0 else x
    return onnx.Tile(x, [1] * -added + repeats) if repeats else x
