"""The lowerings, by the name of the op. One is given the op's `Result`, and then its arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}


def name_of(op: Any) -> str:
    """Without the overload: `aten.add.Tensor` and Python's `operator.add` are both "add"."""
    return str(op.__name__).partition(".")[0]


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register
