"""Makes up inputs that a model takes, from what it declares."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..ops.errors import InputError
from ..ops.limits import Limits
from ..ops.sizes import Shape, is_free
from ..ops.tensor import LoDTensor, Tensor
from .model import Model

_MAX_FREE_SIZES = 12
# Inputs may need one row for each sequence, or several, or may hold only one sequence.
_LENGTHS = (2, 1), (1, 1), (4,), (1,)


def example_inputs(model: Model, limits: Limits, most_numbers: int) -> dict[str, LoDTensor] | None:
    """The first inputs, of at most `most_numbers` in all, that run within `limits`, if any do."""
    # A plug-in may do anything when it runs, so its rule alone is asked.
    is_all_ours = all(node.op.is_built_in for node in model.graph.nodes)
    for fill, free_size, lengths in _choices(model):
        shapes = {name: _shape(each, free_size, lengths) for name, each in model.inputs.items()}
        if sum(math.prod(size or 1 for size in each) for each in shapes.values()) > most_numbers:
            continue
        with suppress(InputError):
            inputs = {
                name: _filled(each, shapes[name], fill, lengths)
                for name, each in model.inputs.items()
            }
            is_complete = model.estimate(inputs, limits=limits).is_complete
            if is_all_ours:
                model.run(inputs, limits=None if is_complete else limits)
            return inputs
    return None


def _choices(model: Model) -> Iterator[tuple[int, int, Sequence[int]]]:
    """A free size after the first may have to be what a weight's is."""
    of_weights = (size for weight in model.graph.weights.values() for size in weight.shape)
    sizes = list(dict.fromkeys([2, 32, 1, *of_weights]))[:_MAX_FREE_SIZES]
    has_free_sizes = any(None in each.declared_shape[1:] for each in model.inputs.values())
    return itertools.product((1, 0), sizes if has_free_sizes else [1], _LENGTHS)


def _shape(declared: Tensor, free_size: int, lengths: Sequence[int]) -> Shape:
    rows = sum(lengths) if declared.levels else len(lengths)
    return tuple(
        (free_size if axis else rows) if is_free(size) else size
        for axis, size in enumerate(declared.shape)
    )


def _filled(declared: Tensor, shape: Shape, fill: int, lengths: Sequence[int]) -> LoDTensor:
    data = np.full(shape, fill, declared.dtype)
    if not declared.levels:
        return LoDTensor(data)
    if not is_free(declared.shape[0]):
        lengths = [shape[0], 0][: len(lengths)]
    return LoDTensor(data, lengths=[*[[1] * len(lengths)] * (declared.lod_level - 1), lengths])
