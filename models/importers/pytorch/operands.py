"""What a lowering is given: a number, a weight, a value, pairs, or something made of lengths."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from .... import ops
from .pairs import Pairs
from .sizes import Sizes
from .values import (
    Result,
    Time,
    Unsupported,
    Value,
    broadcast,
    cast,
    dtype_of,
    length_of,
    time_axes,
)


class OfLengths:
    """A tensor or a number that depends on the lengths of the inputs, but not on their values.

    PyTorch computes it for each case. However a mask was written, that shows whether it is
    true throughout, or causal. It is lowered op by op only if nothing simpler fits every case.
    One with many numbers for each step has no samples for the long cases.
    """

    def __init__(
        self,
        result: Result,
        compute: Callable[[], list[Any]],
        lower: Callable[[], Any],
        sizes: Sizes,
    ) -> None:
        self.shape, self.dtype = result
        self._compute, self.lower, self._sizes = compute, lower, sizes

    @functools.cached_property
    def samples(self) -> list[Any]:
        return [torch.as_tensor(each) for each in self._compute()]

    @functools.cached_property
    def numbers(self) -> list[Any] | None:
        """For each case, the one number that it holds throughout; None if it holds several."""
        if any((each != each.flatten()[:1]).any() for each in self.samples):
            return None
        return [each.flatten()[0].item() if each.numel() else None for each in self.samples]

    def offset_from(self, time: Time) -> int | None:
        """By how much it exceeds the length of `time`, if that is the same in every case."""
        pairs = zip(self.numbers or (), time.lengths, strict=False)
        offsets = {number - length for number, length in pairs if number is not None}
        return int(offsets.pop()) if len(offsets) == 1 and min(offsets) % 1 == 0 else None

    @functools.cached_property
    def lowered(self) -> Any:
        axes = time_axes(self.shape)
        filled = [each for each in self.samples if each.numel()]
        varying = [a for a in axes if any((each != each.narrow(a, 0, 1)).any() for each in filled)]
        if len(varying) == 2:
            return Pairs("table", self.shape, samples=tuple(self.samples))
        if not varying and filled:
            if len(self.samples) < len(self._sizes.cases):  # its operands may have them all
                with suppress(Unsupported):
                    if isinstance(exact := self.lower(), Value):
                        return exact
            corner = tuple(slice(1 if axis in axes else None) for axis in range(len(self.shape)))
            if all(torch.equal(each[corner], filled[0][corner]) for each in filled):
                return broadcast(cast(value(filled[0][corner]), self.dtype), self.shape)
            for time in self._sizes.times:
                if time.first is not None and (offset := self.offset_from(time)) is not None:
                    length = length_of(time).tensor
                    length = ops.scale(length, bias=float(offset)) if offset else length
                    return broadcast(cast(Value.of(length, ()), self.dtype), self.shape)
        return self.lower()


def operand(x: Any) -> Any:
    """A `Value`, or `Pairs`."""
    if isinstance(x, OfLengths):
        return x.lowered
    if torch.is_tensor(x):
        return Value.constant(x.detach().numpy().astype(dtype_of(x.dtype), copy=False))
    return x if isinstance(x, Value | Pairs) else Value.constant(np.array(x))


def value(x: Any) -> Value:
    if not isinstance(lowered := operand(x), Value):
        raise Unsupported("it reads a tensor with two time axes, which only attention may have")
    return lowered


def fixed(x: Any) -> Any:
    """An attribute, which must be the same for every sequence."""
    if isinstance(x, list | tuple):
        return [fixed(each) for each in x]
    if isinstance(x, OfLengths | Value) and (x := value(x).number) is None:
        raise Unsupported("one of its settings depends on the inputs")
    return x
