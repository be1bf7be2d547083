"""How an op declares its tensor inputs, and the checks that follow from the declaration.

An input is annotated with what it holds and, optionally, its form:

    x: Annotated[Floats, "[T, D]{1}"]       rank 2, with exactly one LoD level
    x: Annotated[Values, "[T, ...]{1,2}"]   rank 1 or more, with one or two levels
    ids: Annotated[Integers, "[T, 1]"]      one column, or `[T]`; a LoD is allowed but not needed
    x: Annotated[Floats, "[B, C, L] or [T, C]"]   either rank; the rule checks the rest
    bias: Weight | None = None              optional
    x: list[Floats]                         any number of tensors
"""

import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np

from .arrays import MAX_RANK, Array, as_array, is_kernel_ready, is_typed
from .dtypes import BOOL, DTYPES, FLOAT32, FLOATS, INT64, INTEGERS, NUMBERS, DType
from .errors import InputError, quote
from .sizes import FREE, Shape, all_known, show
from .tensor import LoDTensor, Tensor

AnyTensor = TypeVar("AnyTensor", bound=Tensor)


@dataclass(frozen=True, slots=True)
class DTypeConstraint:
    dtypes: frozenset[DType]
    shares_dtype: bool = False  # with the op's other inputs that say so
    is_weight: bool = False  # the same for every sequence of a batch
    reads_as_floats: bool = False  # numbers of no stated dtype, even if all are whole

    @property
    def takes_either_kind(self) -> bool:
        """Whether the way in which numbers are written decides between integers and floats."""
        return self.dtypes >= NUMBERS and not self.reads_as_floats

    @property
    def default(self) -> DType:
        """The dtype for an input when nothing else decides."""
        return next((each for each in (FLOAT32, INT64, BOOL) if each in self.dtypes), FLOAT32)


Floats = Annotated[Tensor, DTypeConstraint(FLOATS, shares_dtype=True, reads_as_floats=True)]
Weight = Annotated[
    Tensor, DTypeConstraint(FLOATS, shares_dtype=True, is_weight=True, reads_as_floats=True)
]
Values = Annotated[Tensor, DTypeConstraint(NUMBERS, shares_dtype=True)]
Items = Annotated[Tensor, DTypeConstraint(DTYPES, shares_dtype=True)]  # numbers or booleans
FloatsByDefault = Annotated[
    Tensor, DTypeConstraint(NUMBERS, shares_dtype=True, reads_as_floats=True)
]
FillValues = Annotated[Tensor, DTypeConstraint(DTYPES, shares_dtype=True, is_weight=True)]
Integers = Annotated[Tensor, DTypeConstraint(INTEGERS)]
Booleans = Annotated[Tensor, DTypeConstraint(frozenset({BOOL}))]
Layout = Annotated[Tensor, DTypeConstraint(DTYPES)]  # for an input of which the LoD is what matters

_FORM = re.compile(r"\[(?P<axes>.*)\](?:\{(?P<levels>[\d,]+)\})?")


@dataclass(frozen=True, slots=True)
class InputSlot:
    """One tensor parameter of an op."""

    name: str
    constraint: DTypeConstraint
    form: str
    optional: bool
    variadic: bool
    ranks: range
    fixed_sizes: tuple[tuple[int, int], ...]  # (axis, size)
    lod_levels: tuple[int, ...]  # empty if any number will do
    other_rank: int | None  # 1 for a column and 2 for a vector, since each stands for the other

    @classmethod
    def from_annotation(cls, name: str, annotation: Any) -> "InputSlot":
        optional = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        if optional:
            annotation = typing.get_args(annotation)[0]
        variadic = typing.get_origin(annotation) is list
        if variadic:
            annotation = typing.get_args(annotation)[0]
        notes: tuple[Any, ...] = getattr(annotation, "__metadata__", ())
        form = notes[1] if len(notes) > 1 else "[...]"
        if (
            not notes
            or not isinstance(notes[0], DTypeConstraint)
            or not (match := _FORM.fullmatch(form))
        ):
            raise TypeError(
                f'annotate input {name} like Floats or Annotated[Floats, "[T, D]{{1}}"]'
            )
        axes, *other_axes = (each.split(", ") for each in match["axes"].split("] or ["))
        least = min(map(len, (axes, *other_axes)))
        ranks = range(least - 1, MAX_RANK + 1) if "..." in axes else range(least, len(axes) + 1)
        fixed = tuple((axis, int(size)) for axis, size in enumerate(axes) if size.isdigit())
        levels = tuple(map(int, match["levels"].split(","))) if match["levels"] else ()
        has_one_number_a_row = axes[1:] in ([], ["1"]) and len(ranks) == 1
        other_rank = 3 - len(axes) if has_one_number_a_row and not notes[0].is_weight else None
        return cls(name, notes[0], form, optional, variadic, ranks, fixed, levels, other_rank)

    def check(self, tensor: Tensor) -> None:
        """Refuse a tensor whose dtype, rank or LoD contradicts the declaration."""
        shape = tensor.shape
        if tensor.dtype not in self.constraint.dtypes:
            taken = " or ".join(sorted(dtype.name for dtype in self.constraint.dtypes))
            hint = "; cast it first" * (BOOL in {tensor.dtype, *self.constraint.dtypes})
            raise self._error(f"must be {taken}, got {tensor.dtype}{hint}", ".dtype")
        if self.lod_levels and len(tensor.levels) not in self.lod_levels:
            wanted = " or ".join(map(str, self.lod_levels))
            got = (
                f"has {tensor.lod_level}"
                if tensor.levels
                else "has no LoD: give `lod` or `lengths`"
            )
            raise self._error(f"needs {wanted} LoD level(s), but {got}", ".lod")
        if len(shape) not in self.ranks:
            first, *more = self.ranks
            rank = f"{first} or more" if len(more) > 1 else " or ".join(map(str, self.ranks))
            problem = f"must be {self._axes}, of rank {rank}; got shape {show(shape)}"
            raise self._error(problem + empty_hint(tensor))
        for axis, size in self.fixed_sizes:
            if shape[axis] != size:
                raise self._error(f"must be {self._axes}, got shape {show(shape)}")

    @property
    def _axes(self) -> str:
        return self.form.partition("{")[0]

    def _error(self, problem: str, part: str = "") -> InputError:
        return InputError(f"{self.name} {problem}", f"inputs.{self.name}{part}")


def with_rank(tensor: AnyTensor, wanted: Shape) -> AnyTensor:
    """`[rows]` as `[rows, 1]` or the reverse, if that is `wanted`. `[]` fits rows of any shape."""
    shape, row = tensor.shape, wanted[1:]
    if len(shape) == len(wanted) or not (shape and wanted):
        return tensor
    if (shape[1:], row) in (((), (1,)), ((1,), ())) or (_is_empty_list(tensor) and all_known(row)):
        return typing.cast(AnyTensor, tensor.with_row_shape(row))
    return tensor


def empty_hint(tensor: Tensor) -> str:
    return "; with no rows to show their shape, state it" * _is_empty_list(tensor)


def _is_empty_list(tensor: Tensor) -> bool:
    return tensor.ndim == 1 and _is_empty(tensor)


def _is_empty(tensor: Tensor) -> bool:
    """Sizes are not compared, which would put a condition on a tape."""
    return type(tensor) is LoDTensor and type(data := tensor.data) is np.ndarray and not data.size


# What fills a slot: a tensor, a list of them, or None for an optional input left out.
Argument = Any


def tensors_in(
    slots: Sequence[InputSlot], arguments: Sequence[Argument]
) -> list[tuple[InputSlot, Any]]:
    """Each tensor among the arguments, beside its slot."""
    found = []
    for slot, argument in zip(slots, arguments, strict=True):
        if argument is not None:
            found += [(slot, each) for each in argument] if slot.variadic else [(slot, argument)]
    return found


def check_arguments(slots: Sequence[InputSlot], arguments: Sequence[Argument]) -> None:
    leader: InputSlot | None = None
    dtype = None
    for slot, argument in zip(slots, arguments):  # noqa: B905  (the keyword costs 0.2 us a call)
        if argument is None:
            if not slot.optional:
                raise InputError(f"the input {slot.name} is required", f"inputs.{slot.name}")
            continue
        if slot.variadic and not argument:
            raise InputError(f"{slot.name} needs at least one tensor", f"inputs.{slot.name}")
        for tensor in argument if slot.variadic else (argument,):
            slot.check(tensor)
            if not slot.constraint.shares_dtype:
                continue
            if leader is None:
                leader, dtype = slot, tensor.dtype
            elif tensor.dtype != dtype:
                raise InputError(
                    f"{slot.name} is {tensor.dtype} but {leader.name} is {dtype}; "
                    "they must share a dtype",
                    f"inputs.{slot.name}.dtype",
                )


def default_dtypes(
    slots: Sequence[InputSlot],
    stated: Mapping[str, DType],
    fractional: set[str],
    booleans: set[str],
) -> dict[str, DType]:
    """The dtype for each input that does not state one.

    `stated` has the dtypes that some inputs do state. Of the others, `booleans` names those that
    hold true or false, and `fractional` those that hold a number not written as an integer, or no
    number at all. Inputs that share a dtype decide together, so that `[0]` can pad floats.
    """
    sharing = [slot.name for slot in slots if slot.constraint.shares_dtype]
    shared = next((stated[name] for name in sharing if name in stated), None)
    defaults = {}
    for slot in slots:
        peers = sharing if slot.constraint.shares_dtype else [slot.name]
        if slot.name in booleans and BOOL in slot.constraint.dtypes:
            defaults[slot.name] = BOOL
        elif (
            slot.constraint.shares_dtype and shared is not None and shared in slot.constraint.dtypes
        ):
            defaults[slot.name] = shared
        elif slot.constraint.takes_either_kind:
            defaults[slot.name] = INT64 if fractional.isdisjoint(peers) else FLOAT32
        else:
            defaults[slot.name] = slot.constraint.default
    return defaults


def expect_exact(integers: Array, floats: Array, field: str) -> None:
    """Refuse integers that were rounded to a float dtype which their caller never named."""
    if (rounded := integers != floats).any():
        raise InputError(
            f"float32, the default here, would round {integers[rounded][0]:.0f}; state a dtype",
            f"{field}.dtype",
        )


def _wrapped(slots: Sequence[InputSlot], given: Sequence[Any]) -> list[Argument] | None:
    """The arguments, if each is a tensor or an array that needs no converting."""
    arguments = []
    for slot, value in zip(slots, given):  # noqa: B905  (the keyword costs 0.2 us a call)
        if slot.variadic:
            return None
        if value is not None:
            if not isinstance(value, Tensor):
                if not is_kernel_ready(value):
                    return None
                value = LoDTensor.trusted(value)
            if len(value.shape) == slot.other_rank or _is_empty(value):
                return None
        arguments.append(value)
    return arguments


def as_arguments(slots: Sequence[InputSlot], given: Sequence[Any]) -> list[Argument]:
    """Python values as tensors. Lists of numbers take the dtype that the op calls for."""
    if (ready := _wrapped(slots, given)) is not None:
        return ready
    for slot, value in zip(slots, given, strict=True):
        if slot.variadic and not isinstance(value, list | tuple | None):
            problem = f"{slot.name} is a list of tensors, got {quote(value)}"
            raise InputError(problem, f"inputs.{slot.name}")

    def as_tensor(slot: InputSlot, value: Any, dtype: DType | None = None) -> Tensor:
        try:
            return value if isinstance(value, Tensor) else LoDTensor.trusted(as_array(value, dtype))
        except InputError as error:
            raise error.within(f"inputs.{slot.name}") from None

    values = tensors_in(slots, given)
    defaults: dict[str, DType] = {}
    stated: dict[str, DType] = {}
    if untyped := [(slot, value) for slot, value in values if not is_typed(value)]:
        stated = {
            slot.name: as_tensor(slot, value).dtype for slot, value in values if is_typed(value)
        }
        written = [(slot.name, as_tensor(slot, value)) for slot, value in untyped]
        filled = [(name, tensor) for name, tensor in written if tensor.data.size]
        booleans = {name for name, tensor in filled if tensor.dtype == BOOL}
        fractional = {name for name, tensor in filled if tensor.dtype in FLOATS}
        fractional |= {name for name, _ in written} - {name for name, _ in filled}
        defaults = default_dtypes(slots, stated, fractional, booleans)

    def typed(slot: InputSlot, value: Any) -> Tensor:
        if not defaults or is_typed(value):
            return as_tensor(slot, value)
        tensor = as_tensor(slot, value, defaults[slot.name])
        is_guessed = tensor.dtype == FLOAT32 and FLOAT32 not in stated.values()
        if is_guessed and (written := as_tensor(slot, value)).dtype in INTEGERS:
            expect_exact(written.data, tensor.data, f"inputs.{slot.name}")
        return tensor

    return _fitted(slots, _map(typed, slots, given))


def _map(
    change: Callable[[InputSlot, Any], Tensor], slots: Sequence[InputSlot], given: Sequence[Any]
) -> list[Argument]:
    return [
        None
        if value is None
        else [change(slot, each) for each in value]
        if slot.variadic
        else change(slot, value)
        for slot, value in zip(slots, given, strict=True)
    ]


def _fitted(slots: Sequence[InputSlot], arguments: list[Argument]) -> list[Argument]:
    """Vectors as columns and the reverse. A tensor without numbers follows those that have some."""
    tensors = tensors_in(slots, arguments)
    filled = [(slot, tensor) for slot, tensor in tensors if not _is_empty(tensor)]
    if len(filled) == len(tensors) and all(slot.other_rank is None for slot in slots):
        return arguments
    shared = next((tensor.dtype for slot, tensor in filled if slot.constraint.shares_dtype), None)
    shapes = {slot.name: tensor.shape for slot, tensor in filled}

    def fit(slot: InputSlot, tensor: Tensor) -> Tensor:
        if _is_empty(tensor):
            dtype = shared if slot.constraint.shares_dtype and shared is not None else tensor.dtype
            if dtype not in slot.constraint.dtypes:
                dtype = slot.constraint.default
            tensor = LoDTensor(tensor, dtype=dtype)
            if tensor.ndim == 1:
                tensor = with_rank(tensor, shapes.get(slot.name, ()))
        if tensor.ndim == slot.other_rank:
            return with_rank(tensor, (FREE, 1)[: slot.ranks[0]])
        return tensor

    return _map(fit, slots, arguments)
