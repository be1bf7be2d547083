"""A LoD (level of detail): the offsets that divide a flat array into sequences."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, as_array, is_typed
from .dtypes import INT64
from .errors import InputError, quote
from .sizes import FREE

PASS_AS_LENGTHS = "pass them as `lengths`"


class Resizing(NamedTuple):
    """A sequence's new length: `(length + shift) // stride`, held between 0 and `most`.

    An empty sequence stays empty.
    """

    shift: int = 0
    stride: int = 1
    most: int = 2**62

    @classmethod
    def to(cls, length: int) -> "Resizing":
        return cls(shift=length, most=length)


class Level:
    """One level of a LoD: sequence `i` is items `offsets[i]` up to `offsets[i + 1]`.

    The constructor trusts its offsets; a caller's come through `parse_lod`. A symbolic tensor's
    levels are not `known`: they have no offsets, and perhaps no `count` either.
    """

    __slots__ = ("count", "derived", "known", "offsets")

    def __init__(self, offsets: Array) -> None:
        offsets.setflags(False)  # type: ignore[call-arg]  # `write=False` costs thrice as much
        self.offsets = offsets
        self.count = len(offsets) - 1
        self.known = True
        # What a back end works out from the offsets, kept for the next op that shares the level.
        self.derived: dict[Hashable, Any] = {}

    @classmethod
    def from_lengths(cls, lengths: Array) -> "Level":
        offsets = np.zeros(len(lengths) + 1, INT64)
        np.add.accumulate(lengths, out=offsets[1:], dtype=INT64)
        return cls(offsets)

    @classmethod
    def unknown(cls, count: int = FREE) -> "Level":
        level = object.__new__(cls)
        level.count, level.known = count, False
        return level

    @property
    def starts(self) -> Array:
        return self.offsets[:-1]

    @property
    def stops(self) -> Array:
        return self.offsets[1:]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def total(self) -> int:
        """The number of items in all sequences together."""
        return self.offsets.item(-1) if self.known else FREE

    @property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0)) if self.known else FREE

    def spread(self, per_sequence: Array) -> Array:
        """Each sequence's value, repeated for each of its items."""
        return np.repeat(per_sequence, self.lengths, axis=0)

    def count_from(self, firsts: Array) -> Array:
        """For each item, its place in its sequence plus that sequence's entry in `firsts`."""
        numbers = self.spread(firsts - self.starts)
        numbers += np.arange(len(numbers))
        return numbers

    def keeping(self, kept: Array) -> "Level":
        """The level that remains when only the items marked in `kept` stay."""
        return Level(Level.from_lengths(kept).offsets[self.offsets])

    def resized(self, how: Resizing) -> "Level":
        """The one kind of new level that a tape can make."""
        if how == Resizing():
            return self
        if not self.known:
            return Level.unknown(self.count)
        if how not in self.derived:
            self.derived[how] = self._resized(how)
        return self.derived[how]  # type: ignore[no-any-return]

    def _resized(self, how: Resizing) -> "Level":
        lengths = self.lengths
        sizes = np.minimum((lengths + how.shift) // how.stride, how.most)
        return Level.from_lengths(np.maximum(sizes, 0) * (lengths > 0))

    def first_difference(self, other: "Level") -> int | None:
        """The first sequence that certainly is not the same in the two levels, if there is one."""
        shared = min(self.count, other.count)
        if self.known and other.known:
            unlike = self.offsets[1 : shared + 1] != other.offsets[1 : shared + 1]
            if np.count_nonzero(unlike):
                return int(unlike.argmax())
        return shared if self.count != other.count else None

    def __repr__(self) -> str:
        return f"Level({self.offsets.tolist() if self.known else '?'})"


Levels = tuple[Level, ...]


def join_levels(lods: Sequence[Levels]) -> Levels:
    """The LoD of batches put end to end. All have the same number of levels."""
    return tuple(
        Level.from_lengths(np.concatenate([level.lengths for level in levels]))
        if all(level.known for level in levels)
        else Level.unknown(sum(level.count for level in levels))
        for levels in zip(*lods, strict=True)
    )


def select_sequences(levels: Levels, chosen: Array) -> tuple[Array, Levels]:
    """The rows and the LoD of the outermost sequences whose numbers are `chosen`."""
    selected = []
    for level in levels:
        starts = level.offsets[chosen]
        selected.append(Level.from_lengths(level.offsets[chosen + 1] - starts))
        chosen = selected[-1].count_from(starts)
    return chosen, tuple(selected)


def slice_sequences(levels: Levels, start: int, stop: int) -> tuple[slice, Levels]:
    """The same for those from `start` up to `stop`, whose rows lie together."""
    sliced = []
    for level in levels:
        offsets = level.offsets[start : stop + 1]
        start, stop = offsets.item(0), offsets.item(-1)
        sliced.append(Level(offsets - start))
    return slice(start, stop), tuple(sliced)


def parse_lod(lod: Any, rows: int) -> Levels:
    """Check offsets, outermost level first, against a tensor of `rows` rows."""
    few = one_short_level(lod)
    if len(few) > 1 and few[0] == 0 and few[-1] == rows and sorted(few) == few:
        return (Level(np.array(few, INT64)),)
    levels = _integer_levels(lod, "lod")
    for depth, offsets in enumerate(levels):
        items = rows if depth == len(levels) - 1 else max(len(levels[depth + 1]) - 1, 0)
        if fault := _offsets_fault(offsets, items, _items_name(depth, len(levels))):
            where = f"level {depth}" if len(levels) > 1 else "the offsets"
            hint = _offsets_hint(levels, depth, rows)
            raise InputError(f"{where} {quote(offsets[:9].tolist())} {fault}{hint}", "lod")
    return tuple(Level(offsets.copy()) for offsets in levels)


def parse_lengths(lengths: Any, rows: int) -> Levels:
    """Check sequence lengths, outermost level first, against a tensor of `rows` rows."""
    few = one_short_level(lengths)
    if few and min(few) >= 0 and sum(few) == rows:
        return (Level(np.array([0, *accumulate(few)], INT64)),)
    levels = _integer_levels(lengths, "lengths")
    parsed = []
    for depth, sizes in enumerate(levels):
        items = rows if depth == len(levels) - 1 else len(levels[depth + 1])
        where = f"the lengths of level {depth}" if len(levels) > 1 else "the lengths"
        if sizes.min(initial=0) < 0:
            at = int((sizes < 0).argmax())
            problem = f"{where} include {sizes[at]} at position {at}; none may be negative"
            raise InputError(problem, "lengths")
        level = Level.from_lengths(sizes)
        # A sum that overflows turns negative on its way.
        if level.total != items or level.offsets.min() < 0:
            raise InputError(
                f"{where} {quote(sizes[:9].tolist())} add up to {sizes.sum(dtype=float):.0f}, but "
                f"there are {items} {_items_name(depth, len(levels))}"
                + _lengths_hint(levels, depth, rows),
                "lengths",
            )
        parsed.append(level)
    return tuple(parsed)


def one_short_level(levels: Any) -> list[int]:
    """The commonest LoD, which Python checks before NumPy gets going; else an empty list."""
    level = levels
    if type(levels) is list and len(levels) == 1 and type(levels[0]) is not int:
        level = levels[0]
    if type(level) is np.ndarray and level.dtype is INT64 and level.ndim == 1 and level.size < 100:
        return level.tolist()  # type: ignore[no-any-return]
    return (
        level if type(level) is list and len(level) < 100 and {*map(type, level)} == {int} else []
    )


def _items_name(depth: int, depths: int) -> str:
    return "rows" if depth == depths - 1 else f"sequences in level {depth + 1}"


def _offsets_fault(offsets: Array, items: int, items_name: str) -> str | None:
    if not len(offsets):
        return "must start at 0"
    if offsets[0] != 0:
        return f"must start at 0, not {offsets[0]}"
    falls = offsets[1:] < offsets[:-1]
    if np.count_nonzero(falls):
        at = int(falls.argmax()) + 1
        fall = f"{offsets[at - 1]} is followed by {offsets[at]} at position {at}"
        return f"must never decrease, but {fall}"
    if offsets[-1] != items:
        return f"must end at {items}, the number of {items_name}, not {offsets[-1]}"
    return None


def _are_offsets(levels: list[Array], rows: int) -> bool:
    totals = [*(len(inner) - 1 for inner in levels[1:]), rows]
    return not any(_offsets_fault(*pair, "") for pair in zip(levels, totals, strict=True))


def _are_lengths(levels: list[Array], rows: int) -> bool:
    totals = [*map(len, levels[1:]), rows]
    return all(
        len(sizes) and sizes.min() >= 0 and sizes.sum(dtype=float) == total
        for sizes, total in zip(levels, totals, strict=True)
    )


def _offsets_hint(levels: list[Array], depth: int, rows: int) -> str:
    """A likely mend, offered only if it would make the whole LoD valid."""
    offsets = levels[depth]
    if _are_lengths(levels, rows):
        return f"; these look like lengths: {PASS_AS_LENGTHS}"
    if len(offsets) and _are_offsets([np.append(0, each) for each in levels], rows):
        return "; these look like the sequences' ends: put a 0 before them"
    if len(levels) == 1 and len(offsets) > 1 and _are_offsets([np.append(offsets, rows)], rows):
        return f"; if these are the sequences' starts, put {rows} after them"
    if _are_offsets(levels[::-1], rows):
        return "; the outermost level comes first"
    if depth < len(levels) - 1 and len(offsets) and np.isin(offsets, levels[-1]).all():
        return "; an outer level counts sequences, not rows" * bool(offsets[-1] == rows)
    return ""


def _lengths_hint(levels: list[Array], depth: int, rows: int) -> str:
    if _are_offsets(levels, rows):
        return "; these look like offsets: pass them as `lod`"
    if _are_lengths(levels[::-1], rows):
        return "; the outermost level comes first"
    counts_rows = depth < len(levels) - 1 and levels[depth].sum(dtype=float) == rows
    return "; an outer level counts sequences, not rows" * bool(counts_rows)


def _integer_levels(levels: Any, field: str) -> list[Array]:
    """A list of levels, or one level written bare, as int64 vectors."""
    if not _is_list(levels):
        raise InputError(f"expected a list of levels, got {quote(levels)}", field)
    if len(levels) and not _is_list(next(iter(levels))):
        levels = [levels]
    try:
        vectors = [
            level if type(level) is np.ndarray and level.dtype == INT64 else _on_host(level)
            for level in levels
        ]
    except InputError as error:
        raise InputError(f"each level is a flat list of integers: {error.message}", field) from None
    if any(vector.ndim != 1 for vector in vectors):
        raise InputError(f"each level is a flat list of integers, got {quote(levels)}", field)
    return vectors


def _on_host(level: Any) -> Array:
    vector = as_array(level, INT64)
    return vector if isinstance(vector, np.ndarray) else vector.get()


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    if isinstance(value, Sequence):
        return not isinstance(value, str | bytes)
    return is_typed(value) and hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
