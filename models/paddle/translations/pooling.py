"""Paddle's 2-D pooling, in which form it also saves the 1-D layers: one axis after the other."""

from dataclasses import dataclass, replace
from typing import Any

from ....ops.errors import InputError, quote
from ....ops.sizes import FREE, show
from ....ops.tensor import Tensor
from ..draft import Unsupported
from ..step import Results, Step, translates


@dataclass(frozen=True)
class _Window:
    """How one axis is pooled. With `adaptive`, `size` is the number of windows."""

    size: int
    stride: int = 1
    padding: tuple[int, int] | None = (0, 0)  # None for "same"
    ceil_mode: bool = False
    adaptive: bool = False

    def changes_nothing(self, length: int) -> bool:
        if self.adaptive:
            return self.size == length
        return self.size == 1 and self.padding in (None, (0, 0)) and 1 in (self.stride, length)

    def may_start_past(self, length: int) -> bool:
        """Whether `ceil_mode` can add a window that holds no data."""
        before, after = self.padding or (0, 0)
        if length is FREE or self.padding is None:
            return self.ceil_mode and after + self.stride > self.size
        steps = -(-(length + before + after - self.size) // self.stride)
        return self.ceil_mode and steps * self.stride - before >= length


@translates("pool2d", "max_pool2d_with_index")
def pool2d(op: Step) -> Results:
    x = op.input()
    if x.ndim != 4:
        raise InputError(f"X must have rank 4, got shape {show(x.shape)}")
    kind = op.attr("pooling_type", "max")
    if kind not in ("avg", "max"):
        raise Unsupported(f"pooling_type={quote(kind)}")
    if (op.type, kind) == ("pool2d", "max") and op.attr("adaptive", False):
        op.differences.append("is an adaptive maximum, which Paddle computes with fixed windows")
    axes = (1, 2) if op.attr("data_format", "NCHW") == "NHWC" else (2, 3)
    windows = dict(zip(axes, _windows(op), strict=True))
    pooled = [axis for axis in axes if not windows[axis].changes_nothing(x.shape[axis])]
    out, results = x, {}
    if "Mask" in op.wanted:
        # Paddle's mask is a position in the whole plane, and ours one along the axis.
        pooled = pooled or [max(axes, key=lambda axis: x.shape[axis] is FREE or x.shape[axis] > 1)]
        if len(pooled) > 1 or not x.shape[sum(axes) - pooled[0]] == 1 or kind != "max":
            raise Unsupported("its output 'Mask' in use, on more than one row and column")
    for axis in reversed(pooled):
        out, *mask = _pool_axis(op, out, axis, axes, kind, windows[axis])
        results = {"Mask": mask} if mask else {}
    return {"Out": op.with_lod_of(x, out) if op.type == "pool2d" else op.dense(out), **results}


def _windows(op: Step) -> list[_Window]:
    adaptive = op.attr("adaptive", False)
    if op.attr("global_pooling", False):
        return [_Window(1, adaptive=True)] * 2
    sizes, strides = op.attrs("ksize", int), op.attrs("strides", int) or [1, 1]
    pads = op.attrs("paddings", int) or [0, 0]
    if len(sizes) != 2 or len(strides) != 2 or len(pads) not in (2, 4) or min(strides) < 1:
        given = f"{quote(sizes)}, {quote(strides)} and {quote(pads)}"
        raise InputError(f"ksize, strides and paddings do not describe two axes: {given}")
    pads = pads if len(pads) == 4 else [pads[0], pads[0], pads[1], pads[1]]
    paddings: list[tuple[int, int] | None] = [(pads[0], pads[1]), (pads[2], pads[3])]
    algorithm = op.attr("padding_algorithm", "EXPLICIT")
    if algorithm != "EXPLICIT":
        paddings = [None if algorithm == "SAME" else (0, 0)] * 2
    return [
        _Window(*each, op.attr("ceil_mode", False), adaptive)
        for each in zip(sizes, strides, paddings, strict=True)
    ]


def _pool_axis(
    op: Step, x: Tensor, axis: int, axes: tuple[int, int], kind: str, window: _Window
) -> list[Tensor]:
    name = f"{'adaptive_' * window.adaptive}{kind}_pool1d"
    attrs = _attrs(op, window, kind, x.shape[axis])
    if "Mask" in op.wanted:
        attrs["return_mask"] = True
    other = sum(axes) - axis
    if x.shape[other] == 1:
        layout = "NLC" if axes == (1, 2) else "NCL"
        lines = op.emit_all(name, op.emit("squeeze", x, axes=[other]), **attrs, data_format=layout)
        return [op.emit("unsqueeze", each, axes=[other]) for each in lines]

    order = [*(each for each in range(4) if each != axis), axis]
    x = x if axis == 3 else op.emit("transpose", x, axes=order)
    line = op.emit(name, op.emit("flatten", x, start_axis=1, stop_axis=2), **attrs)
    if x.shape[1] is FREE and x.shape[2] is FREE:
        raise Unsupported("a free number of channels and a free height or width")
    # A reshape can copy a free size only from the same place, so the pooled axis goes there.
    line = op.emit("transpose", line, axes=[0, 2, 1])
    sizes = [-1 if size is FREE else size for size in x.shape[1:3]]
    planes, now = op.emit("reshape", line, shape=[0, 0, *sizes]), [0, axis, *order[1:3]]
    return [op.emit("transpose", planes, axes=[now.index(each) for each in range(4)])]


def _attrs(op: Step, window: _Window, kind: str, length: int) -> dict[str, Any]:
    if window.adaptive:
        return {"output_size": window.size}
    if window.may_start_past(length):
        op.differences.append(
            "has a ceil_mode that can add a window past the data; Paddle keeps it, with no "
            "meaningful value, and here it is dropped"
        )
    counts_padding = kind == "avg" and not op.attr("exclusive", True)
    if counts_padding:
        window = _as_paddle_divides(op, window)
    return {
        "kernel_size": window.size,
        "stride": window.stride,
        "padding": window.padding or "same",
        "ceil_mode": window.ceil_mode,
    } | ({"exclusive": False} if counts_padding else {})


def _as_paddle_divides(op: Step, window: _Window) -> _Window:
    """The window for an average that counts its padding."""
    if not op.program.is_paddle_1:
        if window.padding is None or window.padding[0] != window.padding[1]:
            op.differences.append(
                "counts uneven padding; Paddle's divisor takes the padding before for both "
                "sides, and here each side counts as it is"
            )
        return window
    if not window.ceil_mode or window.padding is None:
        return window
    # Paddle 1 divides by the whole window, as if what ceil_mode adds were padding.
    before, after = window.padding
    after = max(after, min(after + window.stride, window.size) - 1)
    return replace(window, padding=(before, after), ceil_mode=False)
