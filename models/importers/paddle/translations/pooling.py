"""Paddle's 2-D pooling, in which form it also saves the 1-D layers: one axis after the other."""

from dataclasses import dataclass
from typing import Any

from .....ops.errors import InputError, quote
from .....ops.families.windows import Divisor
from .....ops.sizes import is_free, show
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from .shapes import cut


@dataclass(frozen=True)
class _Window:
    """How one axis is pooled. With `adaptive`, `size` is the number of windows."""

    size: int
    stride: int = 1
    padding: tuple[int, int] | None = (0, 0)  # None for "same"
    ceil_mode: bool = False
    adaptive: bool = False
    divisor: Divisor = "values"

    def is_whole(self) -> bool:
        return self.adaptive and self.size == 1

    def changes_nothing(self, length: int) -> bool:
        if self.adaptive:
            return self.size == length
        return self.size == 1 and self.padding in (None, (0, 0)) and 1 in (self.stride, length)

    def needs_paddle_pool(self, length: int) -> bool:
        """Whether our ordinary pools may drop a window that Paddle keeps, or divide otherwise."""
        before, after = self.padding or (0, 0)
        if self.adaptive:
            return False
        if self.divisor == "kernel" and self.ceil_mode:
            return True
        if self.divisor == "padding" and (self.padding is None or before != after):
            return True
        if is_free(length) or self.padding is None:
            return after + (self.stride if self.ceil_mode else 1) > self.size
        room = length + before + after - self.size
        steps = -(-room // self.stride) if self.ceil_mode else room // self.stride
        return room < 0 or after >= self.size or steps * self.stride - before >= length


@translates("pool2d", "max_pool2d_with_index")
def pool2d(op: PaddleOp) -> Results:
    x = op.input()
    if x.ndim != 4:
        raise InputError(f"X must have rank 4, got shape {show(x.shape)}")
    kind = op.attr("pooling_type", "max")
    if kind not in ("avg", "max"):
        raise Unsupported(f"pooling_type={quote(kind)}")
    axes = (1, 2) if op.attr("data_format", "NCHW") == "NHWC" else (2, 3)
    windows = dict(zip(axes, _windows(op, kind), strict=True))
    if (op.type, kind) == ("pool2d", "max") and op.attr("adaptive", False):
        return op.with_lod_of(x, _fixed_maxima(op, x, windows))
    pooled = [axis for axis in axes if not windows[axis].changes_nothing(x.shape[axis])]
    if (
        len(pooled) == 2
        and "Mask" not in op.wanted
        and all(map(_Window.is_whole, windows.values()))
    ):
        # In one pass, over planes that are each laid out as one row.
        rows = op.emit("flatten", x, start_axis=axes[0], stop_axis=axes[1])
        x, pooled = op.emit("unsqueeze", rows, axes=[axes[0]]), pooled[1:]
    out, results = x, {}
    if "Mask" in op.wanted:
        # Paddle's mask is a position in the whole plane, and ours one along the axis.
        pooled = pooled or [max(axes, key=lambda axis: is_free(x.shape[axis]) or x.shape[axis] > 1)]
        if len(pooled) > 1 or not x.shape[sum(axes) - pooled[0]] == 1 or kind != "max":
            raise Unsupported("its output 'Mask' in use, on more than one row and column")
    for axis in reversed(pooled):
        out, *mask = _pool_axis(op, out, axis, axes, kind, windows[axis])
        results = {"Mask": mask} if mask else {}
    if kind == "avg" and all(windows[axis].needs_paddle_pool(x.shape[axis]) for axis in axes):
        # A column whose divisor is 0 is NaN in the rows past the data too.
        row = op.emit("zeros_like", cut(op, x, axes[0], 0, 1))
        out = op.emit("add", out, _pool_axis(op, row, axes[1], axes, kind, windows[axes[1]])[0])
    return {"Out": op.with_lod_of(x, out) if op.type == "pool2d" else op.dense(out), **results}


def _fixed_maxima(op: PaddleOp, x: Tensor, windows: dict[int, _Window]) -> Tensor:
    """pool2d's adaptive maximum is not adaptive: it takes the first M windows of M positions."""
    rows, columns = windows
    for axis in (columns, rows):
        count, stride = windows[axis].size, windows[axis].stride
        reach = (count - 1) * stride + count
        x = cut(op, x, axis, 0, reach)
        if count > 1:
            sliding = _Window(count, stride, (0, reach))
            x = cut(op, _pool_axis(op, x, axis, (rows, columns), "max", sliding)[0], axis, 0, count)
        x = op.emit("reshape", x, shape=[count if each == axis else 0 for each in range(4)])
    return x


def _windows(op: PaddleOp, kind: str) -> list[_Window]:
    adaptive = op.attr("adaptive", False)
    if op.attr("global_pooling", False):
        if adaptive:
            raise Unsupported("both global_pooling and adaptive")
        return [_Window(1, adaptive=True)] * 2
    sizes, strides = op.attrs("ksize", int), op.attrs("strides", int) or [1, 1]
    pads = op.attrs("paddings", int) or [0, 0]
    if len(sizes) != 2 or len(strides) != 2 or len(pads) not in (2, 4) or min(strides) < 1:
        given = f"{quote(sizes)}, {quote(strides)} and {quote(pads)}"
        raise InputError(f"ksize, strides and paddings do not describe two axes: {given}")
    pads = pads if len(pads) == 4 else [pads[0], pads[0], pads[1], pads[1]]
    paddings: list[tuple[int, int] | None] = [(pads[0], pads[1]), (pads[2], pads[3])]
    algorithm = op.attr("padding_algorithm", "EXPLICIT")
    if adaptive or algorithm != "EXPLICIT":
        paddings = [None if algorithm == "SAME" and not adaptive else (0, 0)] * 2
    divisor: Divisor = "values"
    if kind == "avg" and not op.attr("exclusive", True):
        divisor = "kernel" if op.program.is_paddle_1 else "padding"
    return [
        _Window(*each, op.attr("ceil_mode", False), adaptive, divisor)
        for each in zip(sizes, strides, paddings, strict=True)
    ]


def _pool_axis(
    op: PaddleOp, x: Tensor, axis: int, axes: tuple[int, int], kind: str, window: _Window
) -> list[Tensor]:
    name, attrs = _call(window, kind, x.shape[axis])
    if "Mask" in op.wanted:
        if name == "paddle_pool1d":
            raise Unsupported("its output 'Mask' in use, and a window that does not fit the data")
        attrs["return_mask"] = True
    other = sum(axes) - axis
    if x.shape[other] == 1:
        layout = "NLC" if axes == (1, 2) else "NCL"
        lines = op.emit_all(name, op.emit("squeeze", x, axes=[other]), **attrs, data_format=layout)
        return [op.emit("unsqueeze", each, axes=[other]) for each in lines]

    if axis == 2 and axes == (2, 3) and not is_free(channels := x.shape[1]):
        planes = op.emit(name, op.emit("flatten", x, stop_axis=1), **attrs, data_format="NLC")
        return [
            op.emit("reshape", op.emit("unsqueeze", planes, axes=[1]), shape=[-1, channels, 0, 0])
        ]

    order = [*(each for each in range(4) if each != axis), axis]
    x = x if axis == 3 else op.emit("transpose", x, axes=order)
    if is_free(x.shape[1]) and is_free(x.shape[2]):
        raise Unsupported("a free number of channels and a free height or width")
    pooled = op.emit(name, op.emit("flatten", x, start_axis=1, stop_axis=2), **attrs)
    # A reshape can copy a free size only from the same place.
    sizes = [-1 if is_free(size) else size for size in x.shape[1:3]]
    out = op.emit("reshape", op.emit("unsqueeze", pooled, axes=[2]), shape=[0, *sizes, 0])
    return [out if axis == 3 else op.emit("transpose", out, axes=[*map(order.index, range(4))])]


def _call(window: _Window, kind: str, length: int) -> tuple[str, dict[str, Any]]:
    """The op that pools an axis of `length`, and its attrs."""
    if window.adaptive:
        return f"adaptive_{kind}_pool1d", {"output_size": window.size}
    attrs: dict[str, Any] = {
        "kernel_size": window.size,
        "stride": window.stride,
        "padding": window.padding or "same",
        "ceil_mode": window.ceil_mode,
    }
    if window.needs_paddle_pool(length):
        pool_type = "average" if kind == "avg" else kind
        return "paddle_pool1d", attrs | {"pool_type": pool_type, "divisor": window.divisor}
    return f"{kind}_pool1d", attrs | ({} if window.divisor == "values" else {"exclusive": False})
