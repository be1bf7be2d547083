"""Sequences of many lengths, drawn from the examples, with the module's answer to each."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ....ops.arrays import Array
from ....ops.errors import LodserveError, ModelError, quote
from .signature import Signature

Lengths = Mapping[str, int]  # of each ragged input
Stretch = Callable[[int], Lengths]

SHORT = range(18)  # every remainder of a stride of up to 16
LONGEST_RUN = 5000  # attention takes its square
LONGEST = 2**22  # to which sizes, masks of one axis and branches are followed

_LONG = 300
_PADDED_LENGTH = 9


class Case(NamedTuple):
    """`inputs` are one sequence or one row each, without the batch's axis."""

    lengths: Lengths
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    padding: int | None
    had_nan: bool  # anywhere in the module, from an empty or a padded sequence


class Cases:
    """`accepted` has those for which the module raised no error."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._random = np.random.default_rng(0)
        self._error: Exception | None = None
        examples = {name: signature.examples[name].levels[0].longest for name in signature.ragged}
        self.accepted: list[Case] = []
        for more in (0, _LONG, 10 * _LONG):  # the example may be too short for the module
            self._given = {name: length + more for name, length in examples.items()}
            self._groups = self._equally_long()
            longest = max(self._given.values())
            self._moderate = 2 * longest + 60
            scaled = (*range(longest, longest + 4), *range(self._moderate - 3, self._moderate))
            self._add(sorted({*SHORT, *scaled, _LONG}))
            if len(self.accepted) > 2:
                break
        if not any(min(case.lengths.values()) for case in self.accepted):
            raise ModelError(
                "the module itself fails on one sequence like the example, at every length tried; "
                f"a ragged input is passed as [1, time, ...]. {type(self._error).__name__}: "
                f"{self._error}"
            ) from self._error
        self.output_names = list(self.accepted[-1].outputs)
        if not self.output_names:
            raise ModelError("the module returns no tensor")
        if taken := set(self.output_names) & signature.examples.keys():
            raise ModelError(f"{quote(taken.pop())} names an input too; rename it with `outputs`")

    def to_trace(self) -> Case:
        """A long one, as capture takes a size of 1 to be fixed; but none at the module's limit."""
        cases = [each for each in self.accepted if max(each.lengths.values()) < self._moderate]
        cases = sorted(cases or self.accepted, key=lambda each: min(each.lengths.values()))
        unlike = [each for each in cases if len({*each.lengths.values()}) == len(self._groups)]
        return (unlike or cases)[-2:][0]

    @property
    def stretches(self) -> list[Stretch]:
        """The ways to make inputs long: all groups together, and each beside short ones."""
        alone = self._groups if len(self._groups) > 1 else []
        return [partial(self._stretched, group) for group in (None, *alone)]

    def add(self, lengths: Lengths) -> bool:
        """Whether the module takes them."""
        if any(case.lengths == lengths for case in self.accepted):
            return True
        if case := self._try(lengths):
            self.accepted.append(case)
        return bool(case)

    def takes(self, lengths: Lengths) -> bool:
        return bool(self._try(lengths))

    def add_around(self, thresholds: Iterable[int]) -> None:
        """The module compares something with each of these, which may be a length or an id."""
        numbers = sorted(set(thresholds))
        self._add([number + 2 for number in numbers if SHORT[-1] <= number <= LONGEST_RUN])
        layers = self._signature.module.modules()
        paddings = {getattr(layer, "padding_idx", None) or 0 for layer in layers}
        traced = self.to_trace().lengths
        short = {name: min(length, _PADDED_LENGTH) for name, length in traced.items()}
        for padding in sorted({0, *paddings, *numbers}):
            for where in (slice(-3, None), slice(2), slice(1, None, 3), slice(None)):
                if case := self._try(short, padding, where) or self._try(traced, padding, where):
                    self.accepted.append(case)

    def _add(self, lengths: list[int]) -> None:
        for length in lengths:
            for stretch in self.stretches:
                self.add(stretch(length))
        self.add(dict.fromkeys(self._given, 1))

    def _stretched(self, group: list[str] | None, length: int) -> Lengths:
        if group:
            return {**self._given, **dict.fromkeys(group, length)}
        places = {name: place for place, each in enumerate(self._groups) for name in each}
        return {name: length + places[name] for name in self._given}

    def _equally_long(self) -> list[list[str]]:
        """The ragged inputs in the smallest groups whose length can change by itself."""
        starts = ({name: n + more for name, n in self._given.items()} for more in (1, 0, 12, 60))
        start = next(filter(self._try, starts), self._given)
        groups, left = [], list(self._given)
        while left:
            first = left[0]
            alike = [name for name in left[1:] if self._given[name] == self._given[first]]
            subsets = (
                [first, *others]
                for count in range(len(alike))
                for others in itertools.combinations(alike, count)
            )
            free = (
                subset
                for subset in subsets
                if self._try({**start, **{name: start[name] + 2 for name in subset}})
            )
            groups.append(next(free, [first, *alike]))
            left = [name for name in left if name not in groups[-1]]
        return groups

    def _try(
        self, lengths: Lengths, padding: int | None = None, where: slice = slice(0)
    ) -> Case | None:
        inputs = {}
        for name, example in self._signature.examples.items():
            rows = self._draw(example.data, lengths.get(name, 1))
            if name in lengths and padding is not None and (rows.dtype.kind == "i" or not padding):
                rows[where] = padding
            inputs[name] = rows if name in lengths else rows[0, ...]
        tensors = [torch.tensor(array)[None] for array in inputs.values()]
        try:
            with _as_written(), _NanWatch() as watch:
                outputs = self._signature.call(self._signature.module, tensors)
        except LodserveError:
            raise
        except Exception as error:  # the module's own, whatever its class
            self._error = self._error if min(lengths.values()) < 2 else error
            return None
        arrays = {name: each.detach().numpy() for name, each in outputs.items()}
        is_edge = padding is not None or 0 in lengths.values()
        return Case(lengths, inputs, arrays, padding, is_edge and watch.has_seen)

    def _draw(self, example: Array, count: int) -> Array:
        """Rows within the example's range: other ids might not be in their tables."""
        shape = count, *example.shape[1:]
        if example.dtype.kind == "b":
            return self._random.random(shape) < 0.7
        if example.dtype.kind == "i":
            low, high = example.min(0), example.max(0)
            if count < 2:
                return self._random.integers(low, high, shape, example.dtype, endpoint=True)
            low = np.minimum(low, 0) if (low == high).all() else low
            ids = self._random.integers(low, high, shape, example.dtype, endpoint=True)
            ids[count // 2] = high  # so that an id past its table fails every time, not by chance
            return ids
        if example.min() == example.max():
            example = example + self._random.random(example.shape).astype(example.dtype)
        rows = self._random.choice(example.ravel(), shape) * self._random.uniform(0.5, 1, shape)
        return rows.astype(example.dtype)


def describe(lengths: Lengths) -> str:
    return ", ".join(f"{name} of length {length}" for name, length in lengths.items())


class _NanWatch(torch.overrides.TorchFunctionMode):
    has_seen = False

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = (each for each in args if torch.is_tensor(each))
        self.has_seen |= any(bool(each.isnan().any()) for each in tensors if not each.requires_grad)
        return func(*args, **(kwargs or {}))


@contextmanager
def _as_written() -> Iterator[None]:
    """Without the encoder's fast path, which zeroes padded rows only if it is taken."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
