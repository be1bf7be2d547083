"""Pooling over sliding and adaptive windows along one axis of a dense tensor."""

from typing import Annotated, Literal

from pydantic import Field

from ..arrays import INT32, Array
from ..attrs import Count, Size, Spelling
from ..declaration import Example, op
from ..errors import InputError
from ..inputs import Floats
from ..plan import Plan
from ..primitives import Reduction, Windows
from ..reference import Backend
from ..sizes import show
from ..tensor import Tensor

DataFormat = Literal["NCL", "NLC"]
Padding = (
    Count | Annotated[list[Count], Field(min_length=2, max_length=2)] | Literal["same", "valid"]
)

_SIGNAL = [[[1.0, 3.0, 2.0, 6.0, 4.0]]]


@op(Example([[[2.0, 4.0, 4.0]]], x=_SIGNAL, kernel_size=2, ceil_mode=True))
def avg_pool1d(
    x: Annotated[Floats, "[B, C, L]"],
    *,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: Annotated[bool, Spelling("count_include_pad", negated=True)] = True,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The mean of each window of `kernel_size` positions, `stride` apart (default: no overlap).

    `padding` is a number for both sides, `[before, after]`, "same" or "valid". It counts towards
    the divisor only if `exclusive` is false. `ceil_mode` keeps a last, partial window if it starts
    inside `x`. With `data_format` "NLC", `x` is `[B, L, C]`.
    """
    windows = _sliding(_length(x, data_format), kernel_size, stride, padding, ceil_mode, exclusive)
    return _pool(x, windows, data_format, "average")


@op(
    Example(([[[3.0, 6.0]]], [[[1, 3]]]), x=_SIGNAL, kernel_size=3, stride=2, return_mask=True),
    outputs=("out", "mask"),
)
def max_pool1d(
    x: Annotated[Floats, "[B, C, L]"],
    *,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    return_mask: Annotated[bool, Spelling("return_indices")] = False,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The maximum of each window, which are laid out as for `avg_pool1d`. Padding never wins.

    `return_mask` adds `mask`: the position of each window's first maximum.
    """
    windows = _sliding(_length(x, data_format), kernel_size, stride, padding, ceil_mode)
    return _pool(x, windows, data_format, "max", return_mask)


@op(Example([[[2.0, 4.0]]], x=_SIGNAL, output_size=2))
def adaptive_avg_pool1d(
    x: Annotated[Floats, "[B, C, L]"], *, output_size: Size, data_format: DataFormat = "NCL"
) -> Plan:
    """The means of M = `output_size` windows; window `j` is `floor(j*L/M)` to `ceil((j+1)*L/M)`."""
    return _pool(x, Windows(_length(x, data_format), output_size), data_format, "average")


@op(Example([[[3.0, 6.0]]], x=_SIGNAL, output_size=2), outputs=("out", "mask"))
def adaptive_max_pool1d(
    x: Annotated[Floats, "[B, C, L]"],
    *,
    output_size: Size,
    return_mask: Annotated[bool, Spelling("return_indices")] = False,
    data_format: DataFormat = "NCL",
) -> Plan:
    """The maxima of the windows of `adaptive_avg_pool1d`; `mask` is as for `max_pool1d`."""
    return _pool(x, Windows(_length(x, data_format), output_size), data_format, "max", return_mask)


def _length(x: Tensor, data_format: DataFormat) -> int:
    length = x.shape[2 if data_format == "NCL" else 1]
    if length == 0:
        raise InputError(f"x has no positions to pool: {data_format} {show(x.shape)}", "inputs.x")
    return length


def _sliding(
    length: int, size: int, stride: int | None, padding: Padding, ceil: bool, exclusive: bool = True
) -> Windows:
    stride = stride or size
    if isinstance(padding, int):
        before = after = padding
    elif isinstance(padding, list):
        before, after = padding
    elif padding == "same":
        total = max((-(-length // stride) - 1) * stride + size - length, 0)
        before, after = total // 2, total - total // 2
    elif ceil:
        raise InputError('padding "valid" contradicts ceil_mode; use padding 0', "attrs.padding")
    else:
        before = after = 0
    if before >= size or after >= size:
        problem = f"padding must be less than kernel_size {size}, got {[before, after]}"
        raise InputError(problem, "attrs.padding")

    room = length + before + after - size
    count = (-(-room // stride) if ceil else room // stride) + 1
    if (count - 1) * stride - before >= length:
        count -= 1
    if count < 1:
        problem = f"kernel_size {size} is more than the padded length {length + before + after}"
        raise InputError(problem, "attrs.kernel_size")
    return Windows(length, count, size, stride, before, 0 if exclusive else length + after)


def _pool(
    x: Tensor, windows: Windows, data_format: DataFormat, how: Reduction, with_mask: bool = False
) -> Plan:
    if data_format == "NCL":
        shape = (*x.shape[:2], windows.count)
        lines = (x.shape[0] * x.shape[1], windows.length, 1)
    else:
        shape = (x.shape[0], windows.count, x.shape[2])
        lines = (x.shape[0], windows.length, x.shape[2])
    out = Tensor(x.dtype, shape)

    def reduce(on: Backend) -> Array:
        return on.window_reduce(x.data.reshape(lines), windows, how).reshape(shape)

    def reduce_with_mask(on: Backend) -> tuple[Array, Array]:
        maxima, mask = on.window_argmax(x.data.reshape(lines), windows)
        return maxima.reshape(shape), mask.reshape(shape)

    def work() -> int:
        return 8 * lines[0] * lines[2] * windows.count * min(windows.size, windows.length)

    if with_mask:
        outputs = (out, Tensor(INT32, shape))
        return Plan(outputs, reduce_with_mask, apart=True, run_first=reduce, work=work)
    return Plan((out, None) if how == "max" else out, reduce, apart=True, work=work)
