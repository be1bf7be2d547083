"""Composing a model in Python: call ops on symbolic inputs, then name the results."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from numpy.typing import DTypeLike

from ..ops.attrs import Attrs
from ..ops.backend import Backend
from ..ops.declaration import Op, Symbolic
from ..ops.errors import InputError, ModelError, quote
from ..ops.inputs import Argument
from ..ops.registry import find_op
from ..ops.sizes import Shape
from ..ops.tensor import Constant, Tensor
from .graph import Graph
from .graph_builder import GraphBuilder, RecordedCall
from .model import Model
from .optional import Mark


class Symbol(Symbolic):
    """A value of a model that is being composed. It takes `+`, `-`, `*`, `/` and `@` too."""

    __slots__ = ("call",)
    __array_ufunc__ = None  # so that `array + symbol` comes to __radd__

    def __init__(self, like: Tensor, call: RecordedCall | None = None) -> None:
        super().__init__(like.dtype, like.shape, like.levels)
        self.call = call

    def record(
        self, op: Op, arguments: list[Argument], attrs: Attrs, outputs: dict[str, Tensor]
    ) -> list[Any]:
        given = {
            slot.name: [*map(_frozen, argument)] if slot.variadic else _frozen(argument)
            for slot, argument in zip(op.inputs, arguments, strict=True)
            if argument is not None
        }
        call = RecordedCall(op, given, attrs)
        call.results = {name: Symbol(output, call) for name, output in outputs.items()}
        return list(call.results.values())

    def with_row_shape(self, row: Shape) -> Any:
        return find_op("reshape")(self, shape=[0, *row])

    def __add__(self, other: Any) -> Any:
        return find_op("add")(self, other)

    def __mul__(self, other: Any) -> Any:
        return find_op("multiply")(self, other)

    def __sub__(self, other: Any) -> Any:
        return find_op("subtract")(self, other)

    def __truediv__(self, other: Any) -> Any:
        return find_op("divide")(self, other)

    def __matmul__(self, other: Any) -> Any:
        return find_op("matmul")(self, other)

    def __neg__(self) -> Any:
        return find_op("scale")(self, scale=-1.0)

    def __radd__(self, other: Any) -> Any:
        return find_op("add")(other, self)

    def __rmul__(self, other: Any) -> Any:
        return find_op("multiply")(other, self)

    def __rsub__(self, other: Any) -> Any:
        return find_op("subtract")(other, self)

    def __rtruediv__(self, other: Any) -> Any:
        return find_op("divide")(other, self)

    def __rmatmul__(self, other: Any) -> Any:
        return find_op("matmul")(other, self)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a symbol has no values for NumPy to read; use lodserve.ops on it")


class Input(Symbol):
    """An input of the model being composed; None in `shape` is a free size.

    A request may leave out a ragged input that is `optional`, and its sequences are then empty.
    Give the name of the required input that says how many there are, or True for the model's
    first one that fits.
    """

    __slots__ = ("name", "optional")

    def __init__(
        self,
        name: str,
        shape: Iterable[int | None],
        dtype: DTypeLike = "float32",
        lod_level: int = 0,
        *,
        optional: Mark = False,
    ) -> None:
        if not name or not isinstance(name, str):
            raise InputError(
                f'an Input starts with its name, as in Input("x", [None, 4]); got {quote(name)}'
            )
        if not isinstance(optional, Mark):
            raise InputError(f"optional is True or the name of an input, got {quote(optional)}")
        super().__init__(Tensor.declare(dtype, shape, lod_level))
        self.name, self.optional = name, optional


def _frozen(tensor: Tensor) -> Tensor:
    """A weight is copied when it is used, so that later writes to its array change no model."""
    return tensor if isinstance(tensor, Symbol) else Constant.of(tensor)


def compose(
    outputs: Mapping[str, Symbol],
    inputs: Iterable[Input] | None = None,
    backend: str | Backend | None = None,
) -> Model:
    """The model that computes `outputs`. `inputs` sets their order; by default it is first use."""
    return Model(graph_of(outputs, inputs), backend)


def graph_of(outputs: Mapping[str, Symbol], inputs: Iterable[Input] | None = None) -> Graph:
    """The graph that `compose` makes a model of."""
    if not isinstance(outputs, Mapping) or not all(isinstance(name, str) for name in outputs):
        raise ModelError('outputs are given by name, as in compose({"y": y})')
    for name, symbol in outputs.items():
        if not isinstance(symbol, Symbol):
            raise ModelError(
                f"the output {quote(name)} is not computed from any Input: {quote(symbol)}"
            )
    calls = _calls_behind(outputs.values())
    tensors = [*(tensor for call in calls for tensor in call.tensors), *outputs.values()]
    used = [tensor for tensor in dict.fromkeys(tensors) if isinstance(tensor, Input)]
    listed = used if inputs is None else list(inputs)
    if not all(isinstance(each, Input) for each in listed):
        raise ModelError(f"`inputs` is a list of Inputs, got {quote(listed)}")
    if left_out := [each.name for each in used if each not in listed]:
        raise ModelError(f"the outputs depend on {quote(left_out[0])}, which is not among `inputs`")
    named = {each.name: each for each in listed}
    if len(named) < len(distinct := dict.fromkeys(listed)):
        raise ModelError(f"two Inputs share a name: {quote([each.name for each in distinct])}")
    builder = GraphBuilder({})
    for position, call in enumerate(calls):
        builder.add(call, f"{call.op.name}_{position}")
    marks = {name: each.optional for name, each in named.items() if each.optional is not False}
    return builder.finish(named, outputs).with_optional(marks)


def _calls_behind(symbols: Iterable[Tensor]) -> list[RecordedCall]:
    """The calls that the symbols depend on, in the order in which they were made."""
    found: set[RecordedCall] = set()
    pending = list(symbols)
    while pending:
        tensor = pending.pop()
        if isinstance(tensor, Symbol) and tensor.call and tensor.call not in found:
            found.add(tensor.call)
            pending += tensor.call.tensors
    return sorted(found, key=lambda call: call.number)
