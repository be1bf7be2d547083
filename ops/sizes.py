"""Sizes that may be unknown, so that one rule serves real and symbolic tensors alike."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Final


class Free(int):
    """A size that is known only at run time.

    It acts like SQL's NULL: arithmetic on it is free too, and every comparison is false, `!=`
    included. So `if rows != count: raise ...` refuses only what is certainly wrong.

    Arithmetic gives `FREE`. Any other instance has an identity, which a rule that only copies a
    size hands on: so an importer can tell which free sizes are the same.
    """

    def _stay_free(self, *_: Any) -> Any:
        return FREE

    def _undecided(self, _: object) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _stay_free
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _stay_free
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    __hash__ = int.__hash__

    def __repr__(self) -> str:
        return "?"

    def __reduce__(self) -> str:
        return "FREE"


FREE: Final[int] = Free(-1)

Shape = tuple[int, ...]


def is_free(size: object) -> bool:
    return isinstance(size, Free)


def all_known(shape: Iterable[int]) -> bool:
    return not is_free(math.prod(shape))


def may_equal(size: int, other: int) -> bool:
    return is_free(size) or is_free(other) or size == other


def either(size: int, other: int) -> int:
    """The better known of two sizes that must be equal."""
    return other if is_free(size) else size


def differ(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two shapes are certainly not the same."""
    if shape == other:
        return False
    return len(shape) != len(other) or any(a != b for a, b in zip(shape, other, strict=True))


def show(shape: Iterable[int]) -> str:
    return f"[{', '.join(map(repr, shape))}]"
