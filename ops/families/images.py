"""Windows over images, for the models that read an image as a sequence."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ..arrays import Array
from ..attrs import Count, Size
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Weight
from ..limits import WORK_PER_NUMBER
from ..lod import Level
from ..plan import Plan, data_of
from ..primitives import ChannelTerms, LayerActivation, Patches, Taps
from ..sizes import is_free, show
from ..tensor import Tensor

Pair = Annotated[list[Size], Field(min_length=2, max_length=2)]
Paddings = Annotated[list[Count], Field(min_length=4, max_length=4)] | Literal["same", "valid"]
Images = Annotated[Floats, "[N, C, H, W]"]
Filters = Annotated[Weight, "[M, C/groups, kh, kw]"]
PerFilter = Annotated[Weight, "[M]"]

_IMAGE = [[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]]


@op(Example([[[[6.0, 8.0]]]], x=_IMAGE, weight=[[[[1.0, 0.0], [0.0, 1.0]]]]), tapeable=True)
def conv2d(
    x: Images,
    weight: Filters,
    bias: PerFilter | None = None,
    *,
    strides: Pair | None = None,
    paddings: Paddings = "valid",
    dilations: Pair | None = None,
    groups: Size = 1,
    act: LayerActivation | None = None,
) -> Plan:
    """For each window of each image and each filter, `act(sum of window * filter + bias)`.

    `strides` and `dilations` are `[down, across]`, by default 1. The channels and the filters are
    each cut into `groups`, and a filter sees only the channels of its own.

    `paddings`, of zeros, is `[top, left, bottom, right]`, "valid" for none, or "same": the least
    that gives `ceil(size / stride)` windows, split evenly, with any odd position after.
    """
    attrs = {"strides": strides, "paddings": paddings, "dilations": dilations, "groups": groups}
    plan: Plan = conv2d_normalised.rule(x, weight, bias, **attrs, act=act)
    return plan


@op(internal_for="conv2d", tapeable=True)
def conv2d_normalised(
    x: Images,
    weight: Filters,
    bias: PerFilter | None = None,
    mean: PerFilter | None = None,
    scale: PerFilter | None = None,
    shift: PerFilter | None = None,
    *,
    strides: Pair | None = None,
    paddings: Paddings = "valid",
    dilations: Pair | None = None,
    groups: Size = 1,
    act: LayerActivation | None = None,
) -> Plan:
    """`conv2d` with a batch norm before its activation: `(sum + bias - mean) * scale + shift`."""
    (images, channels), (filters, seen, *kernel) = x.shape[:2], weight.shape
    if 0 in weight.shape:
        raise InputError(f"weight has an empty axis: {show(weight.shape)}", "inputs.weight")
    if channels % groups != 0 or filters % groups != 0:
        problem = f"groups {groups} must divide the {channels} channels and the {filters} filters"
        raise InputError(problem, "attrs.groups")
    meaning = "axis 1 is the channels of x, over groups"
    expect_shape(weight, "weight", (filters, channels // groups, *kernel), meaning)
    terms = dict(zip(ChannelTerms._fields, (bias, mean, scale, shift), strict=True))
    for name, term in terms.items():
        expect_shape(term, name, (filters,), "one for each filter")
    patches = _patches(x, kernel, strides, paddings, dilations)

    def run(on: Backend) -> Array:
        given = ChannelTerms(*map(data_of, terms.values()))
        return on.conv2d(x.data, weight.data, patches, groups, given, act or "identity")

    def work() -> int:
        gathered = images * patches.count * patches.size
        return gathered * (seen * filters + WORK_PER_NUMBER * channels)

    shape = images, filters, patches.down.count, patches.across.count
    return Plan(Tensor(x.dtype, shape, x.levels), run, apart=True, work=work)


@op(Example(ragged([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]), x=_IMAGE, kernel_size=[2, 1]))
def im2sequence(
    x: Images, *, kernel_size: Pair, strides: Pair | None = None, paddings: Paddings = "valid"
) -> Plan:
    """A sequence for each image, with a row for each window: left to right, then down.

    Windows are laid out as for `conv2d`. A row holds one channel's window after another.
    """
    images, channels = x.shape[:2]
    patches = _patches(x, kernel_size, strides, paddings, None)
    shape = images * patches.count, channels * patches.size
    if max(images, 1) * patches.count >= 2**62:
        raise InputError(f"paddings {paddings} make too many windows", "attrs.paddings")
    if is_free(shape[0]):
        level = Level.unknown(images)
    else:
        level = Level.from_lengths(np.full(images, patches.count))

    def run(on: Backend) -> Array:
        if not math.prod(shape):
            empty: Array = on.xp.empty(shape, x.dtype)
            return empty
        return on.gather_patches(x.data, patches.pixels()).transpose(0, 3, 1, 2).reshape(shape)

    return Plan(Tensor(x.dtype, shape, (level,)), run, apart=True)


def _patches(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    paddings: Paddings,
    dilations: Sequence[int] | None,
) -> Patches:
    def taps(axis: int, name: str) -> Taps:
        length, size = x.shape[2 + axis], kernel[axis]
        stride, dilation = (each[axis] if each else 1 for each in (strides, dilations))
        reach = (size - 1) * dilation + 1
        if length == 0:
            raise InputError(f"x has a {name} of 0: {show(x.shape)}", "inputs.x")
        if paddings == "same":
            count = (length + stride - 1) // stride
            overhang = (count - 1) * stride + reach - length
            return Taps(length, count, size, stride, overhang // 2 if overhang > 0 else 0, dilation)
        before, after = (0, 0) if isinstance(paddings, str) else paddings[axis::2]
        if (padded := before + length + after) < reach:
            problem = f"a window's {name} is {reach}, but x's is only {padded} with its padding"
            raise InputError(problem, "inputs.x")
        return Taps(length, (padded - reach) // stride + 1, size, stride, before, dilation)

    return Patches(taps(0, "height"), taps(1, "width"))
