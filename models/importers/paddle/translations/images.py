"""Convolutions over images, in which form Paddle also saves Conv1D, and what goes with them."""

from .....ops.errors import InputError, quote
from .....ops.families.images import Paddings
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from .shapes import merge_axes


@translates("conv2d", "depthwise_conv2d")
def conv2d(op: PaddleOp) -> Results:
    x, is_nhwc = op.input("Input"), op.attr("data_format", "NCHW") == "NHWC"
    paddings, dilations = _paddings(op), op.attrs("dilations", int)
    out = op.emit(
        "conv2d",
        op.emit("transpose", x, axes=[0, 3, 1, 2]) if is_nhwc else x,
        op.input("Filter"),
        op.optional("Bias") if op.attr("use_mkldnn", False) else None,  # only oneDNN adds it
        strides=op.attrs("strides", int) or None,
        paddings=paddings,
        dilations=dilations if dilations and paddings != "same" else None,  # as Paddle drops them
        groups=op.attr("groups", 1),
    )
    out = op.emit("transpose", out, axes=[0, 2, 3, 1]) if is_nhwc else out
    return {"Output": op.forget_lod(op.with_lod_of(x, out))}


def _paddings(op: PaddleOp) -> Paddings:
    pads, algorithm = op.attrs("paddings", int) or [0, 0], op.attr("padding_algorithm", "EXPLICIT")
    if algorithm in ("SAME", "VALID"):
        return "same" if algorithm == "SAME" else "valid"
    if algorithm != "EXPLICIT":
        raise Unsupported(f"padding_algorithm={quote(algorithm)}")
    return pads * 2 if len(pads) == 2 else pads[::2] + pads[1::2]


@translates("conv2d_transpose")
def conv2d_transpose(op: PaddleOp) -> Results:
    """With windows that tile the result, each pixel becomes one by a 1 x 1 convolution."""
    weight = op.input("Filter")
    if not (
        op.attrs("strides", int) == list(weight.shape[2:])
        and op.attrs("dilations", int) in ([], [1, 1])
        and _paddings(op) in ("valid", [0] * 4)
        and not any(op.attrs("output_padding", int) + op.attrs("output_size", int))
        and (op.attr("groups", 1), op.attr("data_format", "NCHW") == "NHWC") == (1, False)
    ):
        raise Unsupported("groups, NHWC, or windows that do not tile the result")
    filters = op.emit("transpose", op.emit("flatten", weight, start_axis=1), axes=[1, 0])
    taps = op.emit("conv2d", op.input("Input"), op.emit("unsqueeze", filters, axes=[2, 3]))
    taps = op.emit("unsqueeze", taps, axes=[2, 3])
    taps = op.emit("reshape", taps, shape=[0, *weight.shape[1:], 0, 0])
    tiles = op.emit("transpose", taps, axes=[0, 1, 4, 2, 5, 3])
    return {"Output": merge_axes(op, merge_axes(op, tiles, 4, 6), 2, 4)}


@translates("nearest_interp_v2")
def nearest_interp(op: PaddleOp) -> Tensor:
    x, scales = op.dense(op.input()), op.attrs("scale", float, "Scale")
    first = 1 if op.attr("data_layout", "NCHW") == "NHWC" else 2
    if op.attr("interp_method", "nearest") != "nearest" or op.attr("align_corners", True):
        raise Unsupported("align_corners, or another method")
    # With other scales Paddle's pixel depends on how it rounds their reciprocals.
    if x.ndim != 4 or len(scales) != 2 or not {*scales} <= {1, 2, 4, 8, 16, 32}:
        raise Unsupported("a scale that is not a power of two up to 32, on each of two axes")
    for axis, scale in ((first + 1, scales[1]), (first, scales[0])):
        x = merge_axes(op, op.emit("stack", [x] * int(scale), axis=axis + 1), axis, axis + 2)
    return x


@translates("im2sequence", lod_from=())
def im2sequence(op: PaddleOp) -> Tensor:
    return op.emit(
        "im2sequence",
        op.input(),
        kernel_size=op.attrs("kernels", int),
        strides=op.attrs("strides", int) or None,
        paddings=op.attrs("paddings", int) or "valid",
    )


@translates("batch_norm")
def batch_norm(op: PaddleOp) -> Results:
    x = op.input()
    if x.ndim < 2:
        raise InputError(f"X needs a batch axis and a channel axis, but has rank {x.ndim}")
    channels = x.ndim - 1 if op.attr("data_layout", "NCHW") == "NHWC" else 1

    def per_channel(slot: str) -> Tensor:
        return op.emit("reshape", op.input(slot), shape=[-1] + [1] * (x.ndim - 1 - channels))

    mean, variance = per_channel("Mean"), per_channel("Variance")
    if op.attr("trainable_statistics", False) and not op.attr("use_global_stats", False):
        raise Unsupported("the statistics of each batch (trainable_statistics)")
    deviation = op.emit("sqrt", op.emit("scale", variance, bias=op.attr("epsilon", 1e-5)))
    gain = per_channel("Scale") if op.optional("Scale") else op.draft.filled([], 1, x.dtype.name)
    factor = op.emit("divide", gain, deviation)
    # Subtracting first, rather than folding the mean into the bias, keeps a large mean exact.
    out = op.emit("multiply", op.emit("subtract", x, mean), factor)
    return {"Y": op.emit("add", out, per_channel("Bias")) if op.optional("Bias") else out}
