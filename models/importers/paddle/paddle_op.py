"""One Paddle op as its translation sees it, and the table in which translations are entered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ....ops.dtypes import BY_NAME
from ....ops.errors import InputError, quote
from ....ops.inputs import Argument
from ....ops.sizes import Shape
from ....ops.tensor import Constant, Tensor
from .draft import PaddleGraphBuilder, Unsupported
from .program import Operator, Program, Reference, as_list, dtype_name

Kind = TypeVar("Kind", bool, int, float, str)

# What a translation gives: the value of the slot `Out`, or values by slot.
Results = Tensor | Mapping[str, Tensor | Sequence[Tensor]]
Translation = Callable[["PaddleOp"], Results]


@dataclass(frozen=True)
class Row:
    """How to translate an op type, and what it does with LoD, from which a feed's is inferred.

    Attributes:
        ragged: The input slots that need a LoD.
        lod_from: The slots whose LoD the outputs take, of those that the op has.
        pools: Whether the outputs have one level fewer than that.
    """

    translate: Translation
    ragged: tuple[str, ...] = ()
    lod_from: tuple[str, ...] = ("X", "Input", "Ids")
    pools: bool = False


TABLE: dict[str, Row] = {}


def translates(*op_types: str, **lod_rules: Any) -> Callable[[Translation], Translation]:
    """Enter a translation in the table. The keywords are the other fields of its `Row`."""

    def enter(translation: Translation) -> Translation:
        TABLE.update(dict.fromkeys(op_types, Row(translation, **lod_rules)))
        return translation

    return enter


@dataclass
class PaddleOp:
    """Gives an op's inputs and attrs, checked, and adds the calls that stand for it to the draft.

    Attributes:
        values: The value of each variable that the op reads, at the time when it runs.
        producers: The op that wrote each of those, if one did.
        wanted: The output slots that a later op reads.
        lod_is_needed: Whether a later op needs the LoD of the result.
        unread: The input slots that the translation has not asked for.
        unread_attrs: The same for the attrs.
    """

    operator: Operator
    program: Program
    draft: PaddleGraphBuilder
    values: Mapping[str, Tensor]
    producers: Mapping[str, "PaddleOp | None"]
    wanted: set[str]
    lod_is_needed: bool
    unread: set[str] = field(init=False)
    unread_attrs: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.unread, self.unread_attrs = set(self.operator.inputs), set(self.operator.attrs)

    @property
    def type(self) -> str:
        return self.operator.type

    @property
    def origin(self) -> str:
        outputs = self.operator.outputs
        main = next((outputs[slot] for slot in sorted(self.wanted)), [""])
        return f"Paddle's {self.type} that writes {quote(main[0])}"

    def inputs(self, slot: str) -> list[Tensor]:
        self.unread.discard(slot)
        return [self.values[name] for name in self.operator.inputs.get(slot, ())]

    def optional(self, slot: str) -> Tensor | None:
        return self.input(slot) if slot in self.operator.inputs else None

    def input(self, slot: str = "X") -> Tensor:
        if len(given := self.inputs(slot)) != 1:
            raise InputError(f"the input {slot} must be one variable, got {len(given)}")
        return given[0]

    def producer(self, slot: str) -> "PaddleOp | None":
        return self.producers[self.operator.inputs[slot][0]]

    def attr(self, name: str, default: Kind, *slots: str) -> Kind:
        """An attr of the type of `default`. Any of the input `slots` overrides it, in order."""
        items = self._items(name, type(default), slots)
        if items is not None and len(items) != 1:
            raise InputError(f"the attr {name} must be one value, got {quote(items)}")
        return default if items is None else items[0]

    def attrs(self, name: str, kind: Callable[[], Kind], *slots: str) -> list[Kind]:
        """An attr that is a list, by default an empty one."""
        return self._items(name, kind, slots) or []

    def sizes(self, name: str, *slots: str) -> Shape:
        """An attr that is a list of sizes, which may be free."""
        sizes: list[int] = []
        for item in self._given(name, slots) or ():
            if not isinstance(item, Tensor):
                sizes += _checked(name, int, [item])
            elif (held := self.draft.sizes.read(item)) is None:
                raise Unsupported(f"{name} computed at run time")
            else:
                sizes += held
        return tuple(sizes)

    def _items(
        self, name: str, kind: Callable[..., Kind], slots: Sequence[str]
    ) -> list[Kind] | None:
        if (given := self._given(name, slots)) is None:
            return None
        items: list[Any] = []
        for item in given:
            if isinstance(item, Tensor) and not isinstance(item, Constant):
                raise Unsupported(f"{name} computed at run time")
            items += item.data.ravel().tolist() if isinstance(item, Constant) else [item]
        return _checked(name, kind, items)

    def _given(self, name: str, slots: Sequence[str]) -> list[Any] | None:
        """The numbers, words or tensors that give an attr."""
        self.unread_attrs.discard(name)
        if given := [tensors for slot in slots if (tensors := self.inputs(slot))]:
            return given[0]
        if name not in self.operator.attrs:
            return None
        items = as_list(self.operator.attrs[name])
        return [self.values[each.name] if isinstance(each, Reference) else each for each in items]

    def dtype(self, name: str, default: str) -> str:
        """An attr that is the code of a dtype, or negative for `default`."""
        code = self.attr(name, -1)
        dtype = default if code < 0 else dtype_name(code)
        if dtype not in BY_NAME:
            raise Unsupported(f"{name} {dtype}")
        return dtype

    def emit(self, op_name: str, *arguments: Argument, **attrs: Any) -> Tensor:
        """The first output of one of our ops."""
        return self.emit_all(op_name, *arguments, **attrs)[0]

    def emit_all(self, op_name: str, *arguments: Argument, **attrs: Any) -> list[Tensor]:
        return self.draft.emit(op_name, arguments, attrs)

    def filled(self, shape: Sequence[int], value: float, dtype: str) -> Tensor:
        """A constant of one number. What Paddle makes of an integer out of range is undefined."""
        if "int" in dtype and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            raise Unsupported(f"the number {value}, which is out of range for {dtype}")
        return self.draft.filled(shape, value, dtype)

    def scalar(self, slot: str, dtype: str) -> Tensor | None:
        """An optional input of one number, with rank 0."""
        given = self.optional(slot)
        return given and self.cast(self.emit("reshape", given, shape=[]), dtype)

    def dense(self, value: Tensor) -> Tensor:
        return self.emit("drop_lod", value) if value.levels else value

    def forget_lod(self, value: Tensor, in_paddle_1: bool = False) -> Tensor:
        """`value` without the LoD that this op loses, by oversight, in Paddle 2 or in Paddle 1.

        If a later op needs the LoD, the model is from a version that kept it, and it stays.
        """
        loses = self.program.is_paddle_1 == in_paddle_1 and not self.lod_is_needed
        return self.dense(value) if loses else value

    def with_lod_of(self, source: Tensor, value: Tensor) -> Tensor:
        """`value`, which has as many rows as `source`, with the LoD of that or with none."""
        if not source.levels:
            return self.dense(value)
        return value if value.levels == source.levels else self.emit("lod_reset", value, source)

    def cast(self, value: Tensor, dtype: str) -> Tensor:
        return value if value.dtype == dtype else self.emit("cast", value, dtype=dtype)

    def as_declared(self, value: Tensor, slot: str = "Out") -> Tensor:
        """Before 2.5 Paddle had no rank 0: such a result is [1] if the graph declares it so."""
        names = self.operator.outputs.get(slot, [])
        declared = self.program.variables.get(names[0]) if names else None
        if value.ndim or not declared or not declared.shape:
            return value
        return self.emit("unsqueeze", value, axes=[0])


def _checked(name: str, kind: Any, items: list[Any]) -> list[Any]:
    """Paddle 3 writes some integers as floats."""

    def fits(item: Any) -> bool:
        if isinstance(item, float):
            return kind is float or (kind is int and item.is_integer() and abs(item) < 2**63)
        return isinstance(item, str if kind is str else int)

    if not all(map(fits, items)):
        raise InputError(f"the attr {name} has the wrong type: {quote(items)}")
    return [kind(item) for item in items]
