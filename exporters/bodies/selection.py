"""Counting the rows of each sequence, and choosing among them."""

from ...ops.lod import Resizing
from ..builder import Builder
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_length")
def sequence_length(onnx: Builder, x: Value) -> Value:
    return x.levels[-1].lengths


@onnx_body("sequence_truncate")
def sequence_truncate(onnx: Builder, x: Value, *, maxlen: int, keep: str) -> Value:
    level = x.levels[-1]
    kept = level.resized(Resizing(most=maxlen))
    firsts = level.stops - kept.lengths if keep == "last" else level.starts
    return x[kept.count_from(firsts)].with_levels(*x.levels[:-1], kept)
