"""Ragged inputs that a request may leave out, meaning that every sequence is empty."""

from collections.abc import Mapping

import numpy as np

from ..ops.dtypes import INT64
from ..ops.errors import ModelError, quote, unknown
from ..ops.lod import Level, Levels
from ..ops.sizes import all_known, is_free, show
from ..ops.tensor import LoDTensor, Tensor

Mark = bool | str  # the input that says how many sequences there are; True for the first that fits


class OptionalInput(Tensor):
    """A declared input with k levels, and the required one that it is `like` when left out.

    It then has that one's outer k - 1 levels, and an empty sequence for each item below those.
    """

    __slots__ = ("like",)

    def __init__(self, declared: Tensor, like: str) -> None:
        super().__init__(declared.dtype, declared.shape, declared.levels)
        self.like = like

    def __repr__(self) -> str:
        return f"{self.without_values()!r}".removesuffix(")") + f", optional={self.like!r})"


def marks_of(inputs: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: each.like for name, each in inputs.items() if isinstance(each, OptionalInput)}


def marked(inputs: Mapping[str, Tensor], marks: Mapping[str, Mark]) -> dict[str, Tensor]:
    """The inputs with these marks and no others. One that cannot work is refused."""
    result = {name: each.without_values() for name, each in inputs.items()}
    required = {name: each for name, each in result.items() if marks.get(name, False) is False}
    for name, mark in marks.items():
        if name not in inputs:
            raise ModelError(unknown("input", name, inputs))
        if mark is False:
            continue
        try:
            _check_can_be_empty(inputs[name])
            like = _source(mark, inputs[name].lod_level - 1, required)
        except ModelError as error:
            problem = f"{quote(name)} cannot be optional: {error.message}"
            raise ModelError(problem, f"inputs.{name}.optional") from None
        result[name] = OptionalInput(inputs[name], like)
    return result


def _check_can_be_empty(declared: Tensor) -> None:
    if not declared.levels:
        raise ModelError("it is dense, and only a ragged input can have empty sequences")
    if not (is_free(declared.shape[0]) and all_known(declared.shape[1:])):
        shape = show(declared.shape)
        raise ModelError(f"its number of rows must be free, and no other size; it is {shape}")


def _source(mark: Mark, depth: int, required: Mapping[str, Tensor]) -> str:
    need = f"at least {depth} LoD level(s)" if depth else "rows"
    fitting = (name for name, each in required.items() if each.ndim and each.lod_level >= depth)
    if isinstance(mark, str):
        if mark not in required:
            raise ModelError(unknown("required input", mark, required))
        if mark not in fitting:
            raise ModelError(f"{quote(mark)} must have {need}, to count its sequences by")
        return mark
    if (first := next(fitting, None)) is None:
        raise ModelError(f"no required input has {need}, to count its sequences by")
    return first


def filled_in(
    declared: Mapping[str, Tensor], given: Mapping[str, LoDTensor]
) -> dict[str, LoDTensor]:
    """Every input, in declared order. `given` has all that are required, and is checked."""
    lods: dict[tuple[str, int], Levels] = {}  # shared, so that many features take no more memory

    def empty(each: Tensor) -> LoDTensor:
        assert isinstance(each, OptionalInput)
        like, depth = given[each.like], each.lod_level - 1
        if (each.like, depth) not in lods:
            count = like.levels[depth].count if like.lod_level > depth else like.shape[0]
            lods[each.like, depth] = (*like.levels[:depth], Level(np.zeros(count + 1, INT64)))
        return LoDTensor.trusted(np.empty((0, *each.shape[1:]), each.dtype), lods[each.like, depth])

    return {name: given[name] if name in given else empty(each) for name, each in declared.items()}
