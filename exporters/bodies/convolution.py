"""Convolutions along sequences: gather each row's context, then one product."""

from ...ops.primitives import Activation
from ..builder import Builder
from ..levels import gather_rows
from ..primitives import activate, linear
from ..tracing import onnx_body
from ..values import Value


@onnx_body("sequence_conv")
def sequence_conv(
    onnx: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    filter_size: int,
    padding_start: int | None,
    act: Activation | None,
) -> Value:
    first = -(filter_size // 2) if padding_start is None else padding_start
    context = gather_rows(x, x.levels[0].neighbours(onnx.arange(filter_size) + first))
    return activate(linear(onnx.Flatten(context), weight, bias), act)


@onnx_body("row_conv")
def row_conv(onnx: Builder, x: Value, weight: Value, *, act: Activation | None) -> Value:
    level = x.levels[0]
    reach = onnx.Min(weight.size(0), level.longest)
    rows = level.neighbours(onnx.arange(reach))
    # The weight is gathered too: past a sequence's end, an infinite one must not meet a zero.
    taps = gather_rows(weight, onnx.Where(rows < 0, -1, onnx.arange(reach)))
    return activate(onnx.ReduceSum(gather_rows(x, rows) * taps, [1], keepdims=0), act)
