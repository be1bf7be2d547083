"""Finds where a module acts otherwise on long sequences, which the drawn cases would not show.

Capture takes one way at each Python branch, and keeps its condition as a guard. Where one fails,
the module is run, if that is short enough; else it is captured again, and must give the same graph.
"""

import bisect
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import sympy

from ....ops.errors import ModelError
from .capture import capture, inputs_of, is_same_graph, source_line
from .cases import LONGEST, LONGEST_RUN, SHORT, Cases, Lengths, Stretch, describe
from .signature import Signature
from .sizes import evaluate
from .thresholds import compared_numbers, mask_distances

_LADDER = [(LONGEST >> shift) - shift for shift in range(0, 13, 2)]  # with unlike remainders


class LongLengths:
    def __init__(self, signature: Signature, program: Any, cases: Cases) -> None:
        self._signature, self._program, self._cases = signature, program, cases
        given = zip(signature.examples, inputs_of(program), strict=True)
        sizes = {
            name: node.meta["val"].shape[1] for name, node in given if name in signature.ragged
        }
        symbols = {name: size.node for name, size in sizes.items() if not isinstance(size, int)}
        self._names = {symbol.expr: name for name, symbol in symbols.items()}
        self._guards = {
            guard.expr: guard.sloc.framework_loc
            for shapes in {symbol.shape_env for symbol in symbols.values()}
            for guard in shapes.guards
            if self._is_known(guard.expr)
        }
        # The check covers those that a drawn case fails; but nearly any fails for an empty one.
        self._covered = {
            guard
            for case in cases.accepted
            if min(case.lengths.values()) > 1
            for guard in self._failing(case.lengths)
        }
        self._limits: set[Any] = set()  # the guards past which the module raises

    def find(self) -> list[Lengths]:
        """Draws cases where it can, and gives the other long lengths that the module takes."""
        numbers = [n for n in compared_numbers(self._program) if len(SHORT) <= n < LONGEST]
        others = [stretch(n) for stretch in self._cases.stretches for n in (*numbers, *_LADDER)]
        taken = [*filter(self._follow, _in_order([*self._around_branches(), *others]))]
        for size, distance in sorted(set(mask_distances(self._program)), key=lambda pair: pair[1]):
            self._cover_mask(size, distance)
        return taken

    def _around_branches(self) -> Iterator[Lengths]:
        """Just before and after each, and well after, where a cut is large enough to show."""
        parts = {part for guard in self._guards for part in guard.atoms(sympy.Rel, sympy.Function)}
        # A remainder or a quotient also turns where its two operands meet.
        for first, second in {part.args for part in parts if len(part.args) == 2}:
            for condition in (sympy.Ge, sympy.Gt):
                for stretch, length in self._turns(condition(first, second, evaluate=False)):
                    yield from map(stretch, (length - 1, length, length + length // 8))

    def _follow(self, lengths: Lengths) -> bool:
        """Whether the module takes these lengths. It must not take another way unchecked."""
        failing = self._failing(lengths)
        if failing & self._limits:
            return False
        if not (new := failing - self._covered):
            return True
        if max(lengths.values()) <= LONGEST_RUN:
            is_taken = self._cases.add(lengths)
        else:
            is_taken = self._is_captured_alike(lengths, new)
            self._covered |= new if is_taken else set()
        if not is_taken and any(_is_within(case.lengths, lengths) for case in self._cases.accepted):
            self._limits |= new
        return is_taken

    def _is_captured_alike(self, lengths: Lengths, guards: set[Any]) -> bool:
        try:
            if is_same_graph(self._program, capture(self._signature, lengths)):
                return True
        except ModelError:
            if not self._cases.takes(lengths):
                return False
        frames = [self._guards[guard] for guard in self._guards if guard in guards]
        place = source_line("".join(traceback.format_list(frames[::-1])))
        raise ModelError(
            f"the module takes another way for {describe(lengths)}, at {place}. Capture sees "
            "only one way of a Python branch on a length: use a slice or torch.where"
        )

    def _cover_mask(self, size: Any, distance: int) -> None:
        """A mask between steps is known only from the drawn cases, so one must pass `distance`."""
        if not self._is_known(size):
            return
        for steps in (distance + 2, 2 * distance + 4):  # the second shows that a bias has ended
            if any(self._at(size, case.lengths) >= steps for case in self._cases.accepted):
                continue
            for stretch, length in self._turns(size >= steps):
                if length <= LONGEST_RUN:
                    self._cases.add(stretch(length))
                elif steps == distance + 2 and self._follow(stretch(length)):
                    raise ModelError(
                        f"a mask of the module may change at a distance of {distance} steps, "
                        f"which no case reaches; give an example with {describe(stretch(length))}"
                    )

    def _turns(self, condition: Any) -> Iterator[tuple[Stretch, int]]:
        """For each way to stretch the inputs, a length at which `condition` turns, if it does."""
        for stretch in self._cases.stretches:
            if (length := _turn(partial(self._holds, condition, stretch))) is not None:
                yield stretch, length

    def _holds(self, condition: Any, stretch: Stretch, length: int) -> bool:
        return bool(self._at(condition, stretch(length)))

    def _failing(self, lengths: Lengths) -> set[Any]:
        return {guard for guard in self._guards if not self._at(guard, lengths)}

    def _at(self, expression: Any, lengths: Lengths) -> Any:
        return evaluate(expression, {symbol: lengths[name] for symbol, name in self._names.items()})

    def _is_known(self, expression: Any) -> bool:
        return bool(expression.free_symbols <= self._names.keys())


def _turn(holds: Callable[[int], bool]) -> int | None:
    lengths, last = range(len(SHORT), LONGEST), holds(LONGEST - 1)
    if holds(lengths[0]) == last:
        return None
    return lengths[bisect.bisect(lengths, False, key=lambda length: holds(length) == last)]


def _is_within(lengths: Lengths, bounds: Lengths) -> bool:
    return all(length <= bounds[name] for name, length in lengths.items())


def _in_order(lengths: Iterable[Lengths]) -> list[Lengths]:
    unique = {tuple(each.values()): each for each in lengths}
    return [unique[key] for key in sorted(unique, key=lambda key: (max(key), key))]
