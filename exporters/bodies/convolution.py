"""Convolutions along sequences: gather each row's context, then one product."""

from ...ops.families.convolution import contexts
from ...ops.primitives import Activation, LayerActivation
from ...ops.sliding import Padding
from ..builder import Builder
from ..checks import expect_equal, expect_shape, sizes
from ..levels import gather_rows
from ..primitives import activate, linear, transposed
from ..sliding import first_taps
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
    act: LayerActivation | None,
    stride: int,
    dilation: int,
    groups: int,
    padding: Padding | None,
) -> Value:
    width, filters = sizes(x)[1], sizes(weight)[1]
    if groups > 1:
        uneven = [(width % groups, 0), (filters % groups, 0)]
        x = expect_equal(x, uneven, "groups must divide the columns of x and of weight")
    shape = filter_size * (width // groups if groups > 1 else width), filters
    weight = expect_shape(weight, "weight", shape, "[filter_size*D/groups, M]")
    bias = expect_shape(bias, "bias", shape[1:], "[M]")

    sliding, level = contexts(filter_size, stride, dilation, padding, padding_start), x.levels[0]
    windows = level.resized(sliding.resizing())
    rows = first_taps(sliding, level, windows).column + onnx.Range(0, sliding.span, dilation)
    starts, stops = windows.spread(level.starts).column, windows.spread(level.stops).column
    context = gather_rows(x, onnx.Where((rows >= starts) & (rows < stops), rows, -1))
    if groups == 1:
        out = linear(context.reshape(onnx.vector(windows.total, weight.size(0))), weight, bias)
    else:
        is_depthwise = x.shape[1] == weight.shape[1] == groups
        out = (
            onnx.ReduceSum(context * weight, [1], keepdims=0)
            if is_depthwise
            else _grouped_product(context, weight, groups)
        )
        out = out if bias is None else out + bias
    return activate(out, act).with_levels(windows)


def _grouped_product(context: Value, weight: Value, groups: int) -> Value:
    """For `context [rows, taps, D]`: one product for each group, in one MatMul."""
    onnx = context.onnx
    (rows, taps, width), depth, filters = map(context.size, range(3)), *map(weight.size, range(2))
    by_group = context.reshape(onnx.vector(rows, taps, groups, width // groups))
    factors = onnx.Transpose(by_group, perm=[2, 0, 1, 3]).reshape(onnx.vector(groups, rows, depth))
    weights = weight.reshape(onnx.vector(depth, groups, filters // groups))
    products = factors @ transposed(weights, [1, 0, 2])
    return onnx.Transpose(products, perm=[1, 0, 2]).reshape(onnx.vector(rows, filters))


@onnx_body("row_conv")
def row_conv(onnx: Builder, x: Value, weight: Value, *, act: Activation | None) -> Value:
    level = x.levels[0]
    weight = expect_shape(weight, "weight", (sizes(weight)[0], sizes(x)[1]), "as wide as x")
    reach = onnx.Min(weight.size(0), level.longest)
    rows = level.neighbours(onnx.arange(reach))
    # The weight is gathered too: past a sequence's end, an infinite one must not meet a zero.
    taps = gather_rows(weight, onnx.Where(rows < 0, -1, onnx.arange(reach)))
    return activate(onnx.ReduceSum(gather_rows(x, rows) * taps, [1], keepdims=0), act)
