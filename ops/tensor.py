"""`LoDTensor`, and `Tensor`: what is known of one before its values are."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import conversions
from .arrays import (
    RAGGED_HINT,
    Array,
    aligned_copy,
    as_array,
    convert,
    is_typed,
    with_plain_booleans,
)
from .dtypes import FLOAT32, FLOAT64, INT8, DType, as_dtype
from .errors import InputError, quote
from .lod import Level, Levels, parse_lengths, parse_lod, select_sequences, slice_sequences
from .sizes import FREE, Shape, all_known, is_free, show

Derived = TypeVar("Derived")


class Tensor:
    """A dtype, a shape and LoD levels, outermost first. Sizes may be `FREE`, and levels unknown."""

    __slots__ = ("dtype", "levels", "shape")

    def __init__(self, dtype: DType, shape: Shape, levels: Levels = ()) -> None:
        self.dtype = dtype
        self.shape = shape
        self.levels = levels

    @staticmethod
    def declare(dtype: DTypeLike, shape: Iterable[int | None], lod_level: int = 0) -> "Tensor":
        """A model's input as people write it, with None (or -1) for a free size."""
        given = (size.item() if isinstance(size, np.integer) else size for size in shape)
        sizes = tuple(FREE if size is None or size == -1 else size for size in given)
        if not all(isinstance(size, int) and not size < 0 for size in sizes):
            raise InputError(f"sizes are whole numbers or None, got {quote(list(sizes))}", "shape")
        if not 0 <= lod_level <= 16:
            raise InputError(f"lod_level is from 0 to 16, got {quote(lod_level)}", "lod_level")
        if lod_level and not sizes:
            raise InputError("a tensor with a LoD needs at least one axis", "shape")
        return Tensor(as_dtype(dtype), sizes, tuple(Level.unknown() for _ in range(lod_level)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def lod_level(self) -> int:
        return len(self.levels)

    @property
    def declared_shape(self) -> list[int | None]:
        """The shape with None for each free size."""
        return [None if is_free(size) else size for size in self.shape]

    @property
    def is_sized(self) -> bool:
        """Whether every size and every offset is known."""
        return all_known(self.shape) and all(level.known for level in self.levels)

    @property
    def data(self) -> Array:
        raise InputError("a symbolic tensor has no data until its model runs")

    @property
    def values(self) -> Array | None:
        """The data in host memory if there is any yet, for rules that depend on values."""
        return None

    def without_values(self) -> "Tensor":
        """A rule may give an input as the pattern of its output; this keeps the pattern alone."""
        return Tensor(self.dtype, self.shape, self.levels)

    def with_row_shape(self, row: Shape) -> "Tensor":
        """The same rows and LoD with each row in the shape `row`. A mere pattern cannot change."""
        return self

    def derive(self, key: Hashable, make: Callable[[Array], Derived]) -> Derived:
        """`make(self.data)`, which a `Constant` works out only once for each `key`."""
        return make(self.data)

    def __repr__(self) -> str:
        ragged = f", lod_level={self.lod_level}" if self.levels else ""
        return f"{type(self).__name__}({self.dtype}{show(self.shape)}{ragged})"


class LoDTensor(Tensor):
    """A batch of sequences as one flat array plus offsets, checked once when it is made.

        LoDTensor(array, lod=[[0, 2, 5]])       # offsets, outermost level first
        LoDTensor(array, lengths=[[2, 3]])      # the same batch
        LoDTensor(array)                        # dense: no LoD

    `len`, indexing and iteration go by outermost sequence. NumPy sees the flat array.

    The array is shared, not copied, if it is contiguous and float32, float64, int32, int64 or bool.
    Python's floats become float32, yet a model that takes float64 still gets all their digits.
    """

    __slots__ = ("_unrounded", "data")
    data: Array  # the rows of all sequences, end to end
    _unrounded: Array  # set only if Python's floats became float32 for want of a dtype

    def __init__(
        self, data: Any, lod: Any = None, *, lengths: Any = None, dtype: DTypeLike | None = None
    ) -> None:
        if lod is not None and lengths is not None:
            raise InputError("give `lod` (offsets) or `lengths`, not both", "lod")
        levels: Levels = ()
        unrounded = None
        if isinstance(data, LoDTensor):
            unrounded = getattr(data, "_unrounded", None) if dtype is None else None
            data, levels = data.data if dtype is None else data._with_all_digits(), data.levels
        elif dtype is None and type(data) is not np.ndarray and not is_typed(data):
            data = as_array(data, python_floats=FLOAT64)
            if data.dtype == FLOAT64:
                unrounded, data = data, convert(data, FLOAT32)
        if unrounded is not None:
            self._unrounded = unrounded
        # A view of our own keeps its shape if the caller reshapes theirs in place.
        array = as_array(data, dtype).view()
        rows = len(array) if array.ndim else 0
        if lod is not None:
            levels = parse_lod(lod, rows)
        elif lengths is not None:
            levels = parse_lengths(lengths, rows)
        if levels and not array.ndim:
            raise InputError("a tensor with a LoD needs at least one axis", "data")
        _set_data(self, array)
        _set_dtype(self, array.dtype)
        _set_shape(self, array.shape)
        _set_levels(self, levels)

    def _with_all_digits(self) -> Array:
        """The data as it was given, but for numbers that were written to since."""
        if not hasattr(self, "_unrounded"):
            return self.data
        return np.where(self._unrounded.astype(FLOAT32) == self.data, self._unrounded, self.data)

    @classmethod
    def trusted(cls, array: Array, levels: Levels = ()) -> Self:
        """Wrap an array fit for kernels and levels that suit it, checking nothing."""
        tensor = object.__new__(cls)
        _set_data(tensor, array)
        _set_dtype(tensor, array.dtype)
        _set_shape(tensor, array.shape)
        _set_levels(tensor, levels)
        return tensor

    @staticmethod
    def from_sequences(
        sequences: Iterable[Any], lod_level: int = 1, dtype: DTypeLike | None = None
    ) -> "LoDTensor":
        """Join sequences of rows, nested `lod_level` deep."""
        if lod_level < 1:
            raise InputError(f"lod_level must be at least 1, got {quote(lod_level)}", "lod_level")
        leaves: list[Any] = [sequences]
        lengths = []
        try:
            for _ in range(lod_level):
                leaves = [inner for sequence in leaves for inner in sequence]
                lengths.append([len(sequence) for sequence in leaves])
        except TypeError:
            odd = next((each for each in leaves if not np.iterable(each)), 0)
            found = "a number" if np.isscalar(odd) or is_typed(odd) else quote(odd)
            found = "a symbol, which has no values" if isinstance(odd, Tensor) else found
            problem = f"expected sequences nested {lod_level} deep, found {found}"
            raise InputError(problem, "sequences") from None
        return LoDTensor(_join_rows(leaves, dtype), lengths=lengths)

    @staticmethod
    def from_padded(padded: Any, lengths: Any) -> "LoDTensor":
        """Keep the first `lengths[i]` rows of each sequence `i` of `padded [N, maxlen, ...]`."""
        given = LoDTensor(padded)
        rows, sizes = conversions.unpad(given.values, lengths)
        tensor = LoDTensor(rows, lengths=[sizes])
        if not states_dtype(given):
            tensor._unrounded = conversions.unpad(given._unrounded, sizes)[0]
        return tensor

    @staticmethod
    def from_arrow(array: Any) -> "LoDTensor":
        """Share an Arrow array's numbers. Lists become LoD levels, and fixed-size lists axes."""
        rows, lengths = conversions.from_arrow(array)
        return LoDTensor(rows, lengths=lengths)

    def with_row_shape(self, row: Shape) -> "LoDTensor":
        return self._with_rows(lambda data: data.reshape((self.shape[0], *row)), self.levels)

    def _with_rows(self, take: Callable[[Array], Array], levels: Levels) -> "LoDTensor":
        tensor = LoDTensor.trusted(take(self.data), levels)
        if hasattr(self, "_unrounded"):
            tensor._unrounded = take(self._unrounded)
        return tensor

    def __len__(self) -> int:
        return self.levels[0].count if self.levels else len(self.data)

    def __bool__(self) -> bool:
        """True even with no sequences, so that `if tensor` asks whether there is one."""
        return True

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """One sequence, which is an array if it holds rows; or a batch of some sequences."""
        if not self.levels:
            return self.data[index]
        if isinstance(index, tuple | bool) or index is None or index is Ellipsis:
            raise TypeError("a LoDTensor is indexed by sequence; for its rows and axes use `.data`")
        count = len(self)
        if isinstance(index, slice):
            places = range(count)[index]
            if places.step == 1:
                rows, levels = slice_sequences(
                    self.levels, places.start, places.start + len(places)
                )
                return self._with_rows(lambda data: data[rows], levels)
        elif not np.ndim(index):
            if not -count <= (place := operator.index(index)) < count:
                raise IndexError(f"sequence {place} is out of range: there are {count}")
            start, stop = self.levels[0].offsets[place % count :][:2].tolist()
            rows, levels = slice_sequences(self.levels[1:], start, stop)
            return self._with_rows(lambda data: data[rows], levels) if levels else self.data[rows]
        if (chosen := np.arange(count)[index]).ndim != 1:
            raise IndexError(f"choose sequences by a flat list, got shape {show(chosen.shape)}")
        scattered, levels = select_sequences(self.levels, chosen)
        return self._with_rows(lambda data: data[scattered], levels)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _CHECKED_FIELDS:
            raise AttributeError(f"a LoDTensor's {name} cannot be changed; make a new LoDTensor")
        object.__setattr__(self, name, value)

    @property
    def values(self) -> Array:
        data = self.data
        return data if isinstance(data, np.ndarray) else data.get()

    @property
    def lod(self) -> list[list[int]]:
        """The offsets of each level, outermost first; empty for a dense tensor."""
        return [level.offsets.tolist() for level in self.levels]

    @property
    def lengths(self) -> list[list[int]]:
        """The lengths of the sequences of each level, outermost first."""
        return [level.lengths.tolist() for level in self.levels]

    def to_sequences(self) -> list[Any]:
        """A view of each sequence's rows, in lists nested as deep as the LoD."""
        nested: Any = self.data
        for level in reversed(self._ragged_levels()):
            nested = [nested[start:stop] for start, stop in pairwise(level.offsets.tolist())]
        return list(nested)

    def to_padded(self, pad_value: Any = 0, maxlen: int | None = None) -> tuple[Array, Array]:
        """The innermost sequences as an array `[N, maxlen, ...]`, and their lengths."""
        level = self._ragged_levels()[-1]
        return conversions.pad(self.values, level, pad_value, maxlen), level.lengths

    def to_arrow(self) -> Any:
        """A pyarrow array that shares these numbers and offsets, with a list for each level."""
        return conversions.to_arrow(self.values, self.levels)

    def _ragged_levels(self) -> Levels:
        if not self.levels:
            raise InputError("a dense tensor has no sequences")
        return self.levels

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        digits = None if states_dtype(self) else (None, {"_unrounded": self._unrounded})
        return LoDTensor, (self.values, [level.offsets for level in self.levels]), digits

    def __repr__(self) -> str:
        rows = np.array2string(self.values, separator=", ", prefix="LoDTensor(", threshold=200)
        return f"LoDTensor({rows}{self._brief_lod()}, dtype='{self.dtype}')"

    def __str__(self) -> str:
        heading = f"LoDTensor({self.dtype}{show(self.shape)}{self._brief_lod()})"
        return "\n  ".join([heading, *conversions.to_lines(self.values, self.levels)])

    def _brief_lod(self) -> str:
        levels = ", ".join(quote(level.offsets[:9].tolist()) for level in self.levels)
        return f", lod=[{levels}]" if levels else ""


# Kernels trust these fields, so only the constructors set them. Read-only properties would do
# the same, but would cost every op a microsecond or two.
_CHECKED_FIELDS = ("data", "dtype", "shape", "levels")
_set_data, _set_dtype, _set_shape, _set_levels = (
    getattr(LoDTensor, name).__set__ for name in _CHECKED_FIELDS
)


class Constant(LoDTensor):
    """A tensor that never changes, such as a weight, so a back end may keep a packed form."""

    __slots__ = ("_derived",)
    _derived: dict[Hashable, Any]

    @classmethod
    def trusted(cls, array: Array, levels: Levels = ()) -> Self:
        tensor = super().trusted(array, levels)
        tensor._derived = {}
        return tensor

    @classmethod
    def of(cls, value: Any, *, copy: bool = True) -> "Constant":
        """Freeze `value`. Pass `copy=False` for an array that nobody else will write to."""
        if isinstance(value, Constant):
            return value
        tensor = LoDTensor(value)
        array = with_plain_booleans(aligned_copy(tensor.values) if copy else tensor.values)
        array.setflags(write=False)
        return cls.trusted(array, tensor.levels)

    @classmethod
    def stored(cls, value: Any) -> "Constant":
        """Take over a weight from a file or a pass. Here alone, int8 is not widened."""
        if getattr(value, "dtype", None) != INT8 or isinstance(value, Constant):
            return cls.of(value, copy=False)
        value.setflags(write=False)
        return cls.trusted(value)

    def with_row_shape(self, row: Shape) -> "Constant":
        return Constant.trusted(self.data.reshape((self.shape[0], *row)), self.levels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant.stored, (LoDTensor(self) if self.levels else self.values,)

    def derive(self, key: Hashable, make: Callable[[Array], Derived]) -> Derived:
        derived: Derived | None = self._derived.get(key)
        if derived is None:
            derived = self._derived[key] = make(self.data)
        return derived


def states_dtype(value: Any) -> bool:
    """Whether a caller chose the dtype, which Python's numbers leave to the model."""
    return not hasattr(value, "_unrounded") if isinstance(value, LoDTensor) else is_typed(value)


def _join_rows(sequences: Sequence[Any], dtype: DTypeLike | None) -> LoDTensor:
    if any(isinstance(rows, Tensor) and rows.levels for rows in sequences):
        problem = (
            "a tensor with a LoD stands where one sequence should; add its levels to lod_level"
        )
        raise InputError(problem, "sequences")
    # An empty list has no say in the dtype or in the shape of a row.
    filled = [rows for rows in sequences if len(rows)]
    filled = filled or [max(sequences, key=np.ndim, default=[])]
    try:
        if not any(map(is_typed, filled)):
            return LoDTensor([row for rows in filled for row in rows], dtype=dtype)
        parts = [LoDTensor(rows, dtype=dtype) for rows in filled]
        for part in parts:
            if part.shape[1:] != parts[0].shape[1:]:
                shapes = f"{show(parts[0].shape[1:])} and {show(part.shape[1:])}"
                raise InputError(f"the rows are not all the same shape: {shapes}")
        widest = np.result_type(*{part.dtype for part in parts})
        return LoDTensor(np.concatenate([LoDTensor(part, dtype=widest).data for part in parts]))
    except InputError as error:
        raise InputError(error.message.removesuffix(RAGGED_HINT), "sequences") from None
