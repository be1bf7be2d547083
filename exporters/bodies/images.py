"""Windows over images.

They are gathered where Conv will not do: ONNX Runtime has none for float64, and OpenVINO none for
filters of a free size.
"""

from collections.abc import Sequence

from ...ops.dtypes import FLOAT32
from ...ops.families.images import Paddings
from ...ops.primitives import LayerActivation
from ...ops.sizes import all_known
from ..builder import Builder
from ..checks import Dimension, expect_equal, expect_shape, sizes
from ..levels import Level
from ..primitives import activate
from ..tracing import onnx_body
from ..values import Value


@onnx_body("conv2d")
def conv2d(
    onnx: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    strides: list[int] | None,
    paddings: Paddings,
    dilations: list[int] | None,
    groups: int,
    act: LayerActivation | None,
) -> Value:
    filters, seen, *kernel = sizes(weight)
    strides, dilations = strides or [1, 1], dilations or [1, 1]
    if not all_known(weight.shape):
        fits = (onnx.Size(weight) > 0) & (weight.size(0) % groups).equals(0)
        weight = weight.provided(fits, "weight must have as many filters for each group, and some")
    problem = "weight has the wrong shape: axis 1 must be the channels of x, over groups"
    x = expect_equal(x, [(seen * groups, sizes(x)[1])], problem)
    bias = expect_shape(bias, "bias", [filters], "one for each filter")
    x, pads = _checked(x, kernel, strides, paddings, dilations)
    if x.dtype == FLOAT32 and all_known(weight.shape):
        # Runtimes make "same" padding negative where windows have gaps, and refuse it if dilated.
        if paddings == "same":
            x, pads = _padded(x, pads), [0] * 4
        out = onnx.Conv(
            x, weight, bias, strides=strides, pads=pads, dilations=dilations, group=groups
        )
        return activate(out, act)
    windows = _windows(_padded(x, pads), kernel, strides, dilations)
    images, down, across = x.size(0), windows.size(4), windows.size(5)
    depth = seen * kernel[0] * kernel[1]
    columns = windows.reshape(onnx.vector(images, groups, depth, down * across))
    rows = onnx.Expand(weight.reshape(onnx.vector(groups, -1, depth)), onnx.vector(images, 1, 1, 1))
    out = (rows @ columns).reshape(onnx.vector(images, filters, down, across))
    return activate(out if bias is None else out + bias.reshape([-1, 1, 1]), act)


@onnx_body("im2sequence")
def im2sequence(
    onnx: Builder,
    x: Value,
    *,
    kernel_size: list[int],
    strides: list[int] | None,
    paddings: Paddings,
) -> Value:
    strides = strides or [1, 1]
    x, pads = _checked(x, kernel_size, strides, paddings, [1, 1])
    windows = _windows(_padded(x, pads), kernel_size, strides, [1, 1])
    images, count = x.size(0), windows.size(4) * windows.size(5)
    shape = onnx.vector(images * count, sizes(x)[1] * kernel_size[0] * kernel_size[1])
    rows = onnx.Transpose(windows, perm=[0, 4, 5, 1, 2, 3]).reshape(shape)
    return rows.with_levels(Level(onnx.arange(images + 1) * count))


def _checked(
    x: Value,
    kernel: Sequence[Dimension],
    strides: list[int],
    paddings: Paddings,
    dilations: list[int],
) -> tuple[Value, list[Dimension]]:
    """`x`, which must have room for a window, and its padding: top, left, bottom and right."""
    onnx = x.onnx
    pads: list[Dimension] = [0] * 4 if isinstance(paddings, str) else [*paddings]
    for axis, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True)):
        length, reach = x.size(2 + axis), (size - 1) * dilation + 1
        if paddings == "same":
            total = onnx.Max((length - 1) // stride * stride + reach - length, 0)
            pads[axis::2] = total // 2, total - total // 2
        if isinstance(size, Value) or not all_known([x.shape[2 + axis]]):
            fits = (length > 0) & (length + pads[axis] + pads[2 + axis] >= reach)
            x = x.provided(fits, "x must have room for a window")
    return x, pads


def _padded(x: Value, pads: Sequence[Dimension]) -> Value:
    return x.onnx.Pad(x, x.onnx.vector(0, 0, *pads[:2], 0, 0, *pads[2:]))


def _windows(
    padded: Value, kernel: Sequence[Dimension], strides: list[int], dilations: list[int]
) -> Value:
    """As `[N, C, kh, kw, down, across]`."""
    onnx, windows = padded.onnx, padded
    for axis in (1, 0):
        size, dilation = kernel[axis], dilations[axis]
        firsts = onnx.Range(0, padded.size(2 + axis) - (size - 1) * dilation, strides[axis])
        windows = onnx.Gather(windows, onnx.arange(size).column * dilation + firsts, axis=2 + axis)
    return onnx.Transpose(windows, perm=[0, 1, 2, 4, 3, 5])
