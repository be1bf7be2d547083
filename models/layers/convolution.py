"""Convolution along sequences as a layer, with PyTorch's arguments and weights."""

from typing import Any, Self

from ...ops.errors import InputError
from ...ops.families.convolution import sequence_conv
from ...ops.sliding import Padding
from .weights import (
    Seed,
    StateDict,
    StateSource,
    check_sizes,
    floats,
    refuse_others,
    weight_and_bias,
)


class Conv1d:
    """`ops.sequence_conv`. `weight` is `[out_channels, in_channels / groups, kernel_size]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: Padding = 0,
        *,
        weight: Any = None,
        bias: Any = None,
        seed: Seed = None,
        **attrs: Any,
    ) -> None:
        check_sizes(in_channels=in_channels, out_channels=out_channels, kernel_size=kernel_size)
        given = {"filter_size": kernel_size, "stride": stride, "padding": padding}
        self.attrs = sequence_conv.attrs.parse(given | attrs)
        if in_channels % (groups := self.attrs["groups"]) or out_channels % groups:
            raise InputError(f"groups {groups} must divide in_channels and out_channels")
        shape = out_channels, in_channels // groups, kernel_size
        if weight is not None:
            weight = floats(weight, "weight", shape).T.reshape(-1, out_channels)
        depth = shape[1] * kernel_size
        self.weight, self.bias = weight_and_bias((depth, out_channels), weight, bias, seed)

    @classmethod
    def from_state_dict(cls, source: StateSource, prefix: str = "", **attrs: Any) -> Self:
        """The `torch.nn.Conv1d` called `prefix`. No file holds its stride, padding or the like."""
        state = StateDict(source, prefix)
        weight = state.tensor("weight", rank=3)
        refuse_others(state.tensors, ("weight", "bias"), "Conv1d")
        filters, inputs, size = weight.shape
        channels, bias = inputs * attrs.get("groups", 1), state.tensors.get("bias")
        return cls(channels, filters, size, weight=weight, bias=bias, **attrs)

    def __call__(self, x: Any) -> Any:
        return sequence_conv(x, self.weight, self.bias, **self.attrs)

    def __repr__(self) -> str:
        (depth, filters), size = self.weight.shape, self.attrs["filter_size"]
        rest = ", ".join(
            f"{n}={self.attrs[n]!r}" for n in ("stride", "padding", "dilation", "groups")
        )
        return f"Conv1d({depth // size * self.attrs['groups']}, {filters}, {size}, {rest})"
