"""Writes a tape's instructions, and `TracedSize`: a number that a tape works out for each batch."""

import operator
from typing import Any

import numpy as np

from ...arrays import Array
from ...dtypes import INT64
from . import interpreter
from .interpreter import EQUAL, GREATER, LESS

Operand = tuple[int, int]  # a register, and a factor


class Assembler:
    def __init__(self) -> None:
        self._instructions: list[tuple[int, ...]] = [(0,) * interpreter.WORDS] * interpreter.FIRST
        self._numbers: dict[tuple[int, ...], int] = {}

    def __len__(self) -> int:
        return len(self._instructions)

    def append(self, action: int, a: Any, b: Any = 0) -> int:
        """Add an instruction, and give its number."""
        self._instructions.append((action, *operand(a), *operand(b)))
        return len(self) - 1

    def compute(self, action: int, a: Any, b: Any = 0, example: int = 0) -> "TracedSize":
        """The result of an instruction, which is added unless the tape has it already."""
        key = action, *operand(a), *operand(b)
        if key not in self._numbers:
            self._numbers[key] = self.append(action, a, b)
        return TracedSize(self, self._numbers[key], 1, example)

    def require(self, a: Any, relations: int, b: Any) -> None:
        if operand(a) != operand(b) or not relations & EQUAL:
            self.compute(relations, a, b)

    def words(self) -> Array:
        return np.array(self._instructions, INT64)


class TracedSize:
    """A register times a factor. It is no int, so nothing can read it without the tape knowing.

    A comparison is decided by `example`, its value in the batch that is being recorded, and the
    tape then requires the same outcome of every batch.
    """

    __slots__ = ("_assembler", "example", "factor", "register")
    __array_ufunc__ = None

    def __init__(
        self, assembler: Assembler, register: int, factor: int = 1, example: int = 0
    ) -> None:
        self._assembler = assembler
        self.register, self.factor, self.example = register, factor, example

    def _with_factor(self, factor: int) -> Any:
        example = self.example // self.factor * factor
        return TracedSize(self._assembler, self.register, factor, example) if factor else 0

    def _compute(self, action: int, function: Any, other: Any) -> "TracedSize":
        return self._assembler.compute(action, self, other, function(self.example, example(other)))

    def __add__(self, other: Any) -> Any:
        register, factor = operand(other)
        if register == self.register or not factor:
            return self._with_factor(self.factor + factor)
        return self._compute(interpreter.ADD, operator.add, other)

    def __mul__(self, other: Any) -> Any:
        register, factor = operand(other)
        if register == interpreter.ONE:
            return self._with_factor(self.factor * factor)
        return self._compute(interpreter.MULTIPLY, operator.mul, other)

    def __floordiv__(self, other: Any) -> Any:
        register, factor = operand(other)
        if register == interpreter.ONE and self.factor % factor == 0:
            return self._with_factor(self.factor // factor)
        if register != interpreter.ONE:
            self._assembler.require(other, LESS | GREATER, 0)
        return self._compute(interpreter.DIVIDE, operator.floordiv, other)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    __radd__, __rmul__ = __add__, __mul__

    def least(self, other: Any) -> "TracedSize":
        """`min`, which does not tie the tape to either outcome."""
        return self._compute(interpreter.LEAST, min, other)

    def _is(self, relations: int, other: Any) -> bool:
        a, b = self.example, example(other)
        holds = bool(relations & (LESS if a < b else EQUAL if a == b else GREATER))
        self._assembler.require(self, relations if holds else ~relations & 7, other)
        return holds

    def __eq__(self, other: object) -> bool:
        return self._is(EQUAL, other)

    def __lt__(self, other: Any) -> bool:
        return self._is(LESS, other)

    def __le__(self, other: Any) -> bool:
        return self._is(LESS | EQUAL, other)

    def __gt__(self, other: Any) -> bool:
        return self._is(GREATER, other)

    def __ge__(self, other: Any) -> bool:
        return self._is(GREATER | EQUAL, other)

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return str(self.example)


def operand(size: Any) -> Operand:
    if isinstance(size, TracedSize):
        return size.register, size.factor
    if type(size) not in (int, bool) and not isinstance(size, np.integer):  # as FREE is not
        raise TypeError(f"a tape cannot compute with {size!r}")
    return interpreter.ONE, int(size)


def example(size: Any) -> int:
    return size.example if isinstance(size, TracedSize) else operand(size)[1]
