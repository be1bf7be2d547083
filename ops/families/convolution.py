"""Convolutions along sequences, which never see a row of another sequence."""

from typing import Annotated

from ..arrays import Array
from ..attrs import Size
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Weight
from ..plan import Plan, data_of
from ..primitives import Activation, LayerActivation
from ..quantization import QuantizedWeight
from ..sliding import Padding, Sliding
from ..tensor import Tensor

_FAR = 2**48  # a context that starts this far off is all zeros, yet no kernel overflows on it
_WASTED_COLUMNS = 16  # by a product, for each group

_BATCH = ragged([[1.0], [2.0], [3.0]], [[4.0]])


@op(
    Example(ragged([[3.0], [6.0], [5.0]], [[4.0]]), x=_BATCH, weight=[[1.0], [1.0], [1.0]]),
    Example(
        ragged([[21.0], [43.0]], [[65.0]]),
        x=ragged([[1.0], [2.0], [3.0], [4.0]], [[5.0], [6.0], [7.0]]),
        weight=[[1.0], [10.0]],
        filter_size=2,
        stride=2,
        padding="valid",
    ),
    tapeable=True,
)
def sequence_conv(
    x: Annotated[Floats, "[T, D]{1}"],
    weight: Annotated[Weight, "[filter_size*D/groups, M]"],
    bias: Annotated[Weight, "[M]"] | None = None,
    *,
    filter_size: Size = 3,
    padding_start: int | None = None,
    act: LayerActivation | None = None,
    stride: Size = 1,
    dilation: Size = 1,
    groups: Size = 1,
    padding: Padding | None = None,
) -> Plan:
    """For every `stride`-th row `t` of each sequence, `act(context @ weight + bias)`.

    The context is `filter_size` rows, `dilation` apart, from `t + padding_start` on, side by side,
    with zeros for those outside the sequence. `padding_start` defaults to
    `-(filter_size // 2) * dilation`.

    `padding` stands in for `padding_start`, and is as for `avg_pool1d`: a sequence then has a row
    for each context that fits it and its padding, as in PyTorch. An empty one stays empty.

    With `groups`, each equal share of the result's columns sees only its share of those of `x`.
    PyTorch's weight `w` is `w.permute(2, 1, 0).flatten(0, 1)` here.
    """
    width, (depth, filters) = x.shape[1], weight.shape
    if width % groups != 0 or filters % groups != 0:
        problem = (
            f"groups {groups} must divide the {width} columns of x and the {filters} of weight"
        )
        raise InputError(problem, "attrs.groups")
    if groups > 1 and isinstance(weight, QuantizedWeight):
        raise InputError("an int8 weight cannot have groups", "attrs.groups")
    meaning = "filter_size times D rows" + ", over groups" * (groups > 1)
    expect_shape(weight, "weight", (filter_size * (width // groups), filters), meaning)
    expect_shape(bias, "bias", (filters,), "one for each column of weight")
    sliding = contexts(filter_size, stride, dilation, padding, padding_start)
    level = x.levels[0]
    windows = level.resized(sliding.resizing())
    rows = x.shape[0] if windows is level else windows.total
    is_depthwise = groups > 1 and width == filters == groups

    def run(on: Backend) -> Array:
        layer = data_of(bias), act or "identity"
        if is_depthwise:
            return on.depthwise(x.data, level, windows, sliding, weight.data, *layer)
        taps = sliding if width else sliding._replace(size=1)  # empty rows all make one context
        return on.convolve(x.data, level, windows, taps, groups, on.pack(weight), *layer)

    def work() -> int:
        if is_depthwise:
            return _depthwise_work(rows, filter_size, width)
        return rows * (depth * (filters + _WASTED_COLUMNS * groups) + 64 * filter_size * groups)

    return Plan(
        Tensor(x.dtype, (rows, filters), (windows,)),
        run,
        apart=True,
        prepare=None if is_depthwise else lambda on: on.pack(weight),
        work=work,
    )


def contexts(
    size: int, stride: int, dilation: int, padding: Padding | None, start: int | None
) -> Sliding:
    """From the attrs of `sequence_conv`."""
    if (span := Sliding(size, stride, dilation).span) > _FAR:
        raise InputError(f"a context of {span} rows is too long", "attrs.dilation")
    if padding is None:
        before = size // 2 * dilation if start is None else max(-_FAR, min(-start, _FAR))
        return Sliding(size, stride, dilation, before, span - 1 - before)
    if start is not None:
        raise InputError("give padding or padding_start, not both", "attrs.padding")
    return Sliding.padded(size, stride, padding, dilation)


@op(
    Example(ragged([[21.0], [32.0], [3.0]], [[4.0]]), x=_BATCH, weight=[[1.0], [10.0]]),
    tapeable=True,
)
def row_conv(
    x: Annotated[Floats, "[T, D]{1}"],
    weight: Annotated[Weight, "[K, D]"],
    *,
    act: Activation | None = None,
) -> Plan:
    """A look-ahead for each column: `act(sum of x[t + j] * weight[j])` within the sequence."""
    reach, (rows, width), level = weight.shape[0], x.shape, x.levels[0]
    expect_shape(weight, "weight", (reach, width), "as wide as x")

    def run(on: Backend) -> Array:
        ahead = Sliding(reach, stride=1)
        return on.depthwise(x.data, level, level, ahead, weight.data, None, act or "identity")

    return Plan(x, run, apart=True, work=lambda: _depthwise_work(rows, min(reach, rows), width))


def _depthwise_work(rows: int, taps: int, width: int) -> int:
    return rows * taps * (4 * width + 32)
