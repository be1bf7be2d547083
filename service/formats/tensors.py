"""Reads a tensor in any of its JSON forms."""

import math
from typing import Any

import orjson

from ...ops.arrays import Array
from ...ops.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ...ops.errors import InputError, LodserveError, quote
from ...ops.inputs import expect_exact
from ...ops.lod import Level, Levels, one_short_level, parse_lengths, parse_lod
from ...ops.sizes import Shape, show
from ...ops.tensor import LoDTensor
from .json.arrays import ArrayText, as_array_text, is_array
from .json.body import JSONBody
from .v1.schemas import MAX_LEVELS, TensorObject
from .validation import validate

_FLOAT32_COUNTS_TO = 2**24
_SHORT_LOD_BYTES = 200
_NUMBERS_PER_EMPTY_ROW = 16  # a body so short is read on the event loop, which must not stall


class TensorJSON:
    """A tensor whose fields are checked and whose numbers are not yet read."""

    __slots__ = ("_body", "_field", "_fields", "_is_scalar", "_numbers", "_part", "dtype")

    def __init__(self, value: Any, body: JSONBody, field: str) -> None:
        self._body, self._field = body, field
        is_object = type(value) is dict
        try:
            fields = self._fields = validate(TensorObject, value if is_object else {"data": value})
            _check_combination(fields)
        except LodserveError as error:
            raise error.within(field) from None
        self.dtype: DType | None = fields.dtype
        part = "data" if fields.sequences is None else "sequences"
        self._part = f"{field}.{part}" if is_object else field
        numbers = getattr(fields, part)
        self._is_scalar = not is_array(numbers)
        self._numbers = as_array_text([numbers] if self._is_scalar else numbers, body)

    def all_integers(self) -> bool:
        return self._numbers.all_integers()

    def has_booleans(self) -> bool:
        return self._numbers.has_booleans()

    def is_empty(self) -> bool:
        return self._numbers.is_empty()

    def read(self, default: DType | None = None) -> LoDTensor:
        """The tensor, in `default` unless it states a dtype."""
        fields, numbers = self._fields, self._numbers
        dtype = default if self.dtype is None else self.dtype
        if dtype is None:
            dtype = INT64 if numbers.all_integers() else BOOL if numbers.has_booleans() else FLOAT32
        lod = None
        try:
            if fields.sequences is None:
                array = numbers.dense(dtype)
            else:
                array, lod = numbers.sequences(dtype, fields.lod_level or 1)
        except LodserveError as error:
            error.field = self._part
            raise
        try:
            if fields.shape is not None:
                array = reshaped(array, tuple(fields.shape), self._body)
            elif self._is_scalar:
                array = array.reshape(())
            return LoDTensor.trusted(array, self._levels(array, lod))
        except LodserveError as error:
            raise error.within(self._field) from None

    def read_unrounded(self) -> LoDTensor:
        """In float32 unless it states a dtype. An integer that would be rounded is refused."""
        floats = self.read(FLOAT32)
        is_whole = self.dtype is None and self.all_integers()
        if is_whole and abs(floats.data).max() >= _FLOAT32_COUNTS_TO:
            expect_exact(self.read(FLOAT64).data, floats.data, self._field)
        return floats

    def _levels(self, array: Array, lod: list[Array] | None) -> Levels:
        fields, rows = self._fields, len(array) if array.ndim else 0
        levels: Levels = ()
        if lod is not None:
            # The nesting gave these offsets, so only a `shape` can be at odds with them.
            levels = tuple(map(Level, lod)) if lod[-1][-1] == rows else parse_lod(lod, rows)
        elif fields.lod is not None:
            levels = parse_lod(_read_levels(fields.lod, self._body, "lod"), rows)
        elif fields.lengths is not None:
            levels = parse_lengths(_read_levels(fields.lengths, self._body, "lengths"), rows)
        if levels and not array.ndim:
            raise InputError("a tensor with a LoD needs at least one axis", "data")
        if fields.lod_level is not None and fields.lod_level != len(levels):
            problem = f"lod_level is {fields.lod_level}, but the tensor has {len(levels)} level(s)"
            raise InputError(problem, "lod_level")
        return levels


def reshaped(array: Array, shape: Shape, body: JSONBody) -> Array:
    """Flat data, or data that is nested as `shape` says already, in that shape."""
    if not (size := math.prod(shape)):
        # It holds nothing, yet rules and ops take a step and replies a bracket for each row.
        extent = max(math.prod(size or 1 for size in shape), _NUMBERS_PER_EMPTY_ROW * shape[0])
        body.check_numbers(extent, f"{show(shape)} counts as")
    if array.size != size:
        problem = f"{array.size} number(s) do not fill the shape {show(shape)}, which takes {size}"
        raise InputError(problem, "data")
    if array.ndim > 1 and array.shape != shape and (size or array.shape != shape[: array.ndim]):
        raise InputError(f"the data is nested as {show(array.shape)}, not {show(shape)}", "shape")
    return array.reshape(shape)


def _check_combination(fields: TensorObject) -> None:
    if fields.sequences is None:
        if fields.data is None:
            raise InputError("a tensor needs `data` or `sequences`, and neither may be null")
        if fields.lod is not None and fields.lengths is not None:
            raise InputError("give `lod` (offsets) or `lengths`, not both", "lod")
        return
    for other in ("data", "lod", "lengths"):
        if getattr(fields, other) is not None:
            raise InputError(f"`sequences` says all there is to say; leave out `{other}`", other)
    if fields.lod_level is not None and not 1 <= fields.lod_level <= MAX_LEVELS:
        problem = f"lod_level is from 1 to {MAX_LEVELS}, got {fields.lod_level}"
        raise InputError(problem, "lod_level")


def _read_levels(value: Any, body: JSONBody, field: str) -> list[Any]:
    """A list of levels, or one level written bare."""
    if type(value) is ArrayText and value.stop - value.start < _SHORT_LOD_BYTES:
        try:
            if short := one_short_level(orjson.loads(value.text)):  # quicker than as an array
                return [short]
        except ValueError:
            pass  # for the reader of arrays to explain
    try:
        if not is_array(value):
            raise InputError(f"expected a list of levels, got {quote(value)}")
        text = as_array_text(value, body)
        if not text.holds_arrays():
            level = text.dense(INT64)
            return [level] if len(level) else []
        if text.body.text.count(b"[", text.start, text.stop) == 2:
            return list(text.dense(INT64))
        if len(children := text.children()) > MAX_LEVELS:
            raise InputError(f"a LoD has at most {MAX_LEVELS} levels, got {len(children)}")
        return [child.dense(INT64) for child in children]
    except LodserveError as error:
        error.field = field
        raise
