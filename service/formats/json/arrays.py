"""A JSON array that is still text, and the ways to read it.

A long array is read in pieces, each closed off to be JSON by itself. So the parser's scratch
memory stays small and in cache, and other threads get the GIL between pieces.
"""

import json
import math
import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import simdjson

from ....models.json_rules import read_number
from ....ops.arrays import MAX_RANK, Array, convert
from ....ops.backend_choice import backend_for
from ....ops.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ....ops.errors import InputError, quote
from ....ops.sizes import Shape
from . import nesting
from .body import PLAIN_DECODER, JSONBody

PIECE_BYTES = 1 << 17

_MAX_ITEM_BYTES = 1 << 19
_MAX_CHILDREN = 4096
_BYTES_PER_CHILD = 32  # as much work as the fields of a tensor would be
_BETWEEN_ITEMS = re.compile(rb"[^\[,\s]\s*+(,)\s*+[^\],]")
_NO_PUNCTUATION = re.compile(rb"[^\[\],\s]")
_STARTS_WITH_BOOLEAN = re.compile(rb"[\[\],\s]*+[tf]")
_HOLDS_ARRAYS = re.compile(rb"\[\s*+\[")


class _Parser(threading.local):
    def __init__(self) -> None:
        self.parse = simdjson.Parser().parse


_parser = _Parser()


class ArrayText:
    """The array at `start .. stop` in a request. Its syntax is checked when it is read."""

    __slots__ = ("body", "start", "stop")

    def __init__(self, body: JSONBody, start: int, stop: int) -> None:
        self.body, self.start, self.stop = body, start, stop

    @property
    def text(self) -> bytes:
        return bytes(self.body.text[self.start : self.stop])

    def __repr__(self) -> str:
        head = self.body.text[self.start : min(self.stop, self.start + 60)]
        return " ".join(head.decode(errors="replace").split()) + "..." * (len(head) == 60)

    def tolist(self) -> list[Any]:
        self.body.count_structure_bytes(self.stop - self.start)
        part = self.body.text[self.start : self.stop]
        items: list[Any] = self.body.parse(part, self.start.__add__, PLAIN_DECODER)
        return items

    def count_items(self) -> int:
        """The numbers in the array, with each empty list counted as one."""
        return 1 + sum(self.body.text.count(b",", *window) for window in self._windows())

    def all_integers(self) -> bool:
        """Whether there are numbers, and every one is written as an integer."""
        text, start, stop = self.body.text, self.start, self.stop
        for symbol in b".eENI":
            if text.find(symbol, start, stop) >= 0:
                return False
        return any(text.find(digit, start, stop) >= 0 for digit in b"0123456789")

    def has_booleans(self) -> bool:
        """Whether the first item is true or false, as all must then be."""
        return bool(_STARTS_WITH_BOOLEAN.match(self.body.text, self.start, self.stop))

    def is_empty(self) -> bool:
        """Whether it holds nothing but lists."""
        return not _NO_PUNCTUATION.search(self.body.text, self.start, self.stop)

    def holds_arrays(self) -> bool:
        return bool(_HOLDS_ARRAYS.match(self.body.text, self.start, self.stop))

    def dense(self, dtype: DType) -> Array:
        """The array as a tensor, whose rows must all have one shape."""
        backend, text = backend_for(self.body.limits.backend), memoryview(self.body.text)
        if (array := backend.read_json_array(text[self.start : self.stop], dtype)) is not None:
            return array
        if self.stop - self.start <= PIECE_BYTES:
            piece = self.text
            numbers, punctuation = (
                self._parse(piece, self.start, dtype),
                nesting.brackets_and_commas(piece),
            )
        else:
            numbers, punctuation = self._parse_pieces(dtype)
        shape = nesting.regular_shape(punctuation, gap=1)
        if shape is None or math.prod(shape) != len(numbers):
            del punctuation
            shape = nesting.shape_of(self._brackets_and_zeros())
        return numbers.reshape(self._within_rank(shape))

    def sequences(self, dtype: DType, lod_level: int) -> tuple[Array, list[Array]]:
        """The rows of sequences that are nested `lod_level` deep, and each level's offsets."""
        numbers = self._parse_pieces(dtype)[0]
        shape, lod = nesting.split_sequences(self._brackets_and_zeros(), lod_level)
        return numbers.reshape(self._within_rank(shape)), lod

    def children(self) -> list["ArrayText"]:
        """The items of an array of arrays."""
        text, depth = self.body.text, 0
        edges: list[int] = []
        for start, stop in self._windows():
            codes = np.frombuffer(text, np.uint8, stop - start, start)
            places = np.flatnonzero((codes == ord("[")) | (codes == ord("]")))
            opens = codes[places] == ord("[")
            depths = depth + np.where(opens, 1, -1).cumsum()
            depth = int(depths[-1]) if len(depths) else depth
            edges += (start + (places + ~opens)[depths == 1 + opens]).tolist()
            if len(edges) > 2 * _MAX_CHILDREN:
                raise InputError(f"a list of tensors or levels holds {_MAX_CHILDREN} at most")
        # What is left with each child as `[]` must be a list of just those.
        bounds = [self.start, *edges, self.stop]
        gaps = list(zip(bounds[::2], bounds[1::2], strict=False))
        self.body.count_structure_bytes(sum(_BYTES_PER_CHILD + b - a for a, b in gaps))
        rest = b"[]".join(text[start:stop] for start, stop in gaps)
        for item in self.body.parse(rest, lambda _: self.start, PLAIN_DECODER):
            if item != []:
                raise InputError(f"expected a list of lists, but one item is {quote(item)}")
        return [ArrayText(self.body, *span) for span in zip(edges[::2], edges[1::2], strict=True)]

    def _within_rank(self, shape: Shape) -> Shape:
        if len(shape) > MAX_RANK:
            self.body.check_depth(len(shape))
            raise InputError(f"a tensor has at most {MAX_RANK} axes, got {len(shape)}")
        return shape

    def _windows(self) -> Iterator[tuple[int, int]]:
        for start in range(self.start, self.stop, PIECE_BYTES):
            yield start, min(start + PIECE_BYTES, self.stop)

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Stretches of about a piece's length, with a comma between each and the next."""
        text, start = self.body.text, self.start
        while self.stop - start > PIECE_BYTES:
            reach = min(start + _MAX_ITEM_BYTES, self.stop)
            if found := _BETWEEN_ITEMS.search(text, start + PIECE_BYTES, reach):
                yield start, found.start(1)
                start = found.end(1)
            elif reach == self.stop:
                break
            else:
                self.body.check_nesting(text[start:reach])
                raise self.body.syntax_error("no number ends in half a megabyte", start)
        yield start, self.stop

    def _parse_pieces(self, dtype: DType) -> tuple[Array, bytearray]:
        """All numbers in order, and the array's punctuation."""
        text, depth = memoryview(self.body.text), 0
        numbers, punctuation = bytearray(), bytearray()  # these grow in place
        for start, stop in self._spans():
            opening, part = b"[" * depth, bytes(text[start:stop])
            part_punctuation = nesting.brackets_and_commas(part)
            depth += part_punctuation.count(b"[") - part_punctuation.count(b"]")
            self.body.check_depth(depth)
            is_last = stop == self.stop
            piece = b"".join((opening, part, b"" if is_last else b"]" * depth))
            numbers += self._parse(piece, start - len(opening), dtype).data
            if not (depth or is_last):
                raise self.body.syntax_error("extra data", stop)
            punctuation += part_punctuation if is_last else part_punctuation + b","
        return np.frombuffer(numbers, dtype), punctuation

    def _brackets_and_zeros(self) -> bytearray:
        """Of an array that is known to be valid JSON."""
        symbols = bytearray()
        for start, stop in self._spans():
            symbols += nesting.brackets_and_zeros(self.body.text[start:stop])
        self.body.check_depth(nesting.depth_of(symbols))
        return symbols

    def _parse(self, piece: bytes, start: int, dtype: DType) -> Array:
        """The numbers in a piece of JSON, however they nest."""
        wide = FLOAT64 if dtype.kind == "f" else INT64
        numbers = _parse_booleans(piece) if dtype == BOOL else _parse_quickly(piece, wide)
        if numbers is None and dtype.kind == "i":
            numbers = _as_whole_numbers(_parse_quickly(piece, FLOAT64))
        if numbers is None:  # NaN, a huge integer, or a mistake that needs a good message
            nested = self.body.parse(piece, start.__add__, PLAIN_DECODER)
            numbers = _from_objects(nested, dtype, wide)
        try:
            return _to_float32(numbers) if dtype == FLOAT32 else convert(numbers, dtype)
        except FloatingPointError:
            return convert(numbers, dtype)


def is_array(value: Any) -> bool:
    return type(value) is ArrayText or type(value) is list


def as_array_text(array: ArrayText | list[Any], body: JSONBody) -> ArrayText:
    """An array as text, even one that was parsed with the objects around it."""
    if isinstance(array, ArrayText):
        return array
    text = json.dumps(array, default=repr).encode()
    return ArrayText(JSONBody(text, body.limits), 0, len(text))


def _parse_quickly(piece: bytes, wide: DType) -> Array | None:
    try:
        buffer = _parser.parse(piece).as_buffer(of_type="i" if wide.kind == "i" else "d")  # type: ignore[union-attr]
    except (ValueError, TypeError, RuntimeError):
        return None
    return np.frombuffer(buffer, wide)


def _parse_booleans(piece: bytes) -> Array | None:
    """As 1 and 0, since simdjson fills a buffer only with numbers."""
    if piece.translate(None, b"[], \t\r\ntruefals"):
        return None
    return _parse_quickly(piece.replace(b"true", b" 1 ").replace(b"false", b" 0 "), INT64)


def _as_whole_numbers(numbers: Array | None) -> Array | None:
    """Integers that were written as 2.0, if none can have lost digits."""
    if numbers is None or not ((np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers))).all():
        return None
    return numbers.astype(INT64)


@np.errstate(over="raise", under="ignore")
def _to_float32(numbers: Array) -> Array:
    return numbers.astype(FLOAT32)


def _from_objects(items: list[Any], dtype: DType, wide: DType) -> Array:
    while list in map(type, items):
        items = [leaf for item in items for leaf in (item if type(item) is list else (item,))]
    return np.array([read_number(item, dtype) for item in items], wide)
