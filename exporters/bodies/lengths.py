"""Giving sequences their lengths by a fixed rule."""

from ...ops.lod import Resizing
from ..builder import Builder
from ..levels import Level
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_trim")
def sequence_trim(onnx: Builder, x: Value, *, first: int, last: int) -> Value:
    level = x.levels[0]
    kept = level.resized(Resizing(-first - last))
    return x[kept.count_from(level.starts + first)].with_levels(kept)


@onnx_body("sequence_from_dense")
def sequence_from_dense(onnx: Builder, x: Value) -> Value:
    count, steps = x.size(0), x.size(1)
    rows = x.reshape(onnx.vector(count * steps, *[onnx.Shape(x, start=2)] * (x.ndim > 2)))
    return rows.with_levels(Level(onnx.arange(count + 1) * steps))
