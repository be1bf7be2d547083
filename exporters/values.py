"""`Value`: a tensor inside an ONNX body, on which Python's operators add nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..ops.dtypes import INT64, DType
from ..ops.sizes import FREE, Shape, all_known, is_free

if TYPE_CHECKING:
    from .builder import Builder
    from .levels import Level

_TO_THE_END = np.iinfo(INT64).max


def _operator(op_type: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(value: "Value", other: Any) -> "Value":
        operands = (other, value) if swapped else (value, other)
        return value.onnx.node(op_type, *operands)[0]

    return apply


class Factors(NamedTuple):
    """The parts of `x @ weight + bias`."""

    x: "Value"
    weight: "Value"
    bias: "Value | None"


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A tensor that will exist when the file runs.

    Attributes:
        levels: Its LoD, outermost level first.
        declared: Its shape, with `FREE` for a free size. Only a body's inputs have one.
        factors: What it is the product of, if it comes straight from an inlined `fc`.
        number: What it holds, if it is a weight of one number.
        scale: That of each column, if it is an int8 weight.
    """

    onnx: "Builder"
    name: str
    dtype: DType
    declared: Shape | None = None
    levels: tuple["Level", ...] = ()
    factors: Factors | None = None
    number: float | None = None
    scale: "Value | None" = None

    __array_ufunc__ = None  # so that `array + value` comes to __radd__

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __floordiv__ = _operator("Div")  # ONNX rounds towards zero: for integers that are not negative
    __mod__, __matmul__ = _operator("Mod"), _operator("MatMul")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")
    equals = _operator("Equal")

    def __neg__(self) -> "Value":
        return self.onnx.Neg(self)

    def __invert__(self) -> "Value":
        return self.onnx.Not(self)

    def __getitem__(self, rows: "int | slice | Value") -> "Value":
        """Rows by a slice or by number. A negative number counts from the end."""
        if not isinstance(rows, slice):
            return self.onnx.Gather(self, rows)
        start = 0 if rows.start is None else rows.start
        stop = _TO_THE_END if rows.stop is None else rows.stop
        if rows.step is not None:
            raise TypeError("a slice of a Value has no step; use onnx.Slice")
        return self.onnx.Slice(self, self.onnx.vector(start), self.onnx.vector(stop))

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the file runs; use onnx.Where or onnx.branch")

    __iter__ = None  # __getitem__ alone would make it an endless iterable

    @property
    def shape(self) -> Shape:
        if self.declared is None:
            raise TypeError("only a body's inputs have a shape before the file runs; use .size()")
        return self.declared

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, axis: int) -> "Value":
        """The size of an axis, as an int64 scalar."""
        if self.declared is None or is_free(self.declared[axis]):
            return self.onnx.Shape(self)[axis]
        return self.onnx.constant(self.declared[axis], INT64)

    @property
    def row_shape(self) -> "Value":
        """The sizes of all axes but the first, as a vector."""
        if self.declared is not None and self.declared[1:] and all_known(self.declared[1:]):
            return self.onnx.vector(*self.declared[1:]).of_rank(1)
        return self.onnx.Shape(self, start=1).of_rank(1)

    def cast(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return self.onnx.Cast(self, to=np.dtype(dtype))

    def reshape(self, shape: "Value | list[int]") -> "Value":
        """As in NumPy, a 0 in `shape` is an empty axis."""
        return self.onnx.Reshape(self, shape, allowzero=1)

    @property
    def flat(self) -> "Value":
        is_vector = self.declared is not None and len(self.declared) == 1
        return self if is_vector else self.onnx.Reshape(self, [-1])

    @property
    def column(self) -> "Value":
        """A vector `[T]` as `[T, 1]`."""
        return self.onnx.Unsqueeze(self, [1])

    def of_rank(self, rank: int) -> "Value":
        """The same tensor, which is known to have `rank` axes."""
        return replace(self, declared=(FREE,) * rank)

    def with_levels(self, *levels: "Level") -> "Value":
        """The same tensor under another LoD."""
        return replace(self, levels=levels)

    def provided(self, holds: "Value", message: str) -> "Value":
        """The same tensor, but the run fails with `message` unless all of `holds` is true."""
        return self.after(self.onnx.fail_if(~holds, message))

    def after(self, check: "Value") -> "Value":
        """The same tensor, which nothing can read before `Builder.fail_if` has given `check`."""
        if self.dtype.kind == "i":  # mostly a vector, whose Reshape OpenVINO would drop
            return replace(self, name=(self + check.cast(self.dtype)).name)
        return replace(self, name=self.reshape(self.onnx.Shape(self) + check).name, factors=None)

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.dtype})"
