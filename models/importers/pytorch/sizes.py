"""The sizes in a captured graph, which are expressions of the inputs' lengths, in each case."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch

from ....ops.dtypes import BOOL, FLOAT64, INT64
from .values import Axis, Result, Time, Unsupported, dtype_of


class Sizes:
    def __init__(self, count: int) -> None:
        self.cases = range(count)
        self._symbols: dict[Any, Sequence[int]] = {}  # the size that each is in each case
        self._axes: dict[Any, Axis] = {}
        self._times: dict[tuple[int, ...], Time] = {}
        self.times = self._times.values()

    def bind(self, size: Any, lengths: Sequence[int]) -> None:
        """Lengths that stop short go on as the time axis that they equal so far, if any does."""
        if isinstance(size, torch.SymInt) and size.node.expr.is_symbol:
            known = tuple(lengths)
            alike = (each for each in self._times if each[: len(known)] == known)
            whole = next(alike, known + known[-1:] * (len(self.cases) - len(known)))
            self._symbols.setdefault(size.node.expr, whole)

    def knows(self, size: Any) -> bool:
        return isinstance(size, torch.SymInt) and size.node.expr.free_symbols <= {*self._symbols}

    def in_case(self, size: Any, case: int) -> int:
        """An axis that is too short for a window is empty, but another number may be negative."""
        expression = size.node.expr
        number = int(evaluate(expression, {key: each[case] for key, each in self._symbols.items()}))
        return max(number, 0) if expression in self._axes else number

    def result(self, example: Any) -> Result:
        """Of a node's first result."""
        if isinstance(example, list | tuple):
            return self.result(example[0])
        if torch.is_tensor(example):
            return Result(tuple(map(self._axis, example.shape)), dtype_of(example.dtype))
        if isinstance(example, bool | torch.SymBool):
            return Result((), BOOL)
        return Result((), INT64 if isinstance(example, int | torch.SymInt) else FLOAT64)

    def _axis(self, size: Any) -> Axis:
        """Two sizes are one time axis if they are equal in every case, however they are written."""
        if isinstance(size, int):
            return size
        if not self.knows(size):
            raise Unsupported("the size of its result depends on the values of the inputs")
        if (expression := size.node.expr) not in self._axes:
            lengths = tuple(max(self.in_case(size, case), 0) for case in self.cases)
            self._axes[expression] = (
                lengths[0]
                if len(set(lengths)) == 1
                else self._times.setdefault(lengths, Time(lengths, self.times))
            )
        return self._axes[expression]


def evaluate(expression: Any, lengths: Mapping[Any, int]) -> Any:
    try:
        return expression.xreplace(
            {symbol: sympy.Integer(lengths[symbol]) for symbol in expression.free_symbols}
        )
    except (ZeroDivisionError, AssertionError):  # a remainder by or of a length that is too short
        return 0
