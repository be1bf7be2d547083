"""Holds a converted model to the module's answers, for each case alone and for all in a batch."""

from collections.abc import Sequence

import numpy as np

from ....ops.arrays import Array
from ....ops.errors import InputError, ModelError
from ....ops.tensor import LoDTensor
from ...model import Model
from .cases import Case, describe

TOLERANCE = 1e-4  # times the largest number of an answer, if that is over 1


def check(model: Model, cases: Sequence[Case]) -> None:
    for batch in (*([case] for case in cases), cases):
        inputs = {
            name: LoDTensor.from_sequences([case.inputs[name] for case in batch])
            if declared.levels
            else np.stack([case.inputs[name] for case in batch])
            for name, declared in model.inputs.items()
        }
        try:
            results = model.run(inputs)
        except InputError as error:
            raise _refusal(batch[0], batch, f"the model fails: {error}") from error
        if any(case.outputs.keys() != results.keys() for case in batch):
            raise _refusal(batch[0], batch, "the module returns other outputs")
        for name, result in results.items():
            for case, given in zip(batch, result, strict=True):
                expected = case.outputs[name]
                # An argmax of NaN is no answer, and nor is the empty `x[:, -1:]` of an empty `x`.
                if (case.had_nan and expected.dtype.kind != "f") or (
                    0 in case.lengths.values() and not expected.size and not result.levels
                ):
                    continue
                if fault := _difference(np.asarray(given), expected, bool(result.levels)):
                    raise _refusal(case, batch, f"{name} {fault}")


def _difference(given: Array, expected: Array, is_ragged: bool) -> str | None:
    if given.size != expected.size:
        return f"has {given.size} numbers, and the module's has {expected.size}"
    # The module's time axis may be any that has this size.
    axes = [axis for axis, size in enumerate(expected.shape) if is_ragged and size == len(given)]
    layouts = [np.moveaxis(expected, axis, 0) for axis in axes] or [expected]
    error = min(_error(given.ravel().astype(float), each.ravel().astype(float)) for each in layouts)
    return f"differs by {error:.2g}" if error > (expected.dtype.kind == "f") * TOLERANCE else None


def _error(given: Array, expected: Array) -> float:
    """The module has no answer where it gives NaN, as for a mean of nothing."""
    compared = (given != expected) & ~np.isnan(expected)
    errors = np.nan_to_num(abs(given[compared] - expected[compared]), nan=np.inf)
    # Scores that are masked with a huge number must not hide the errors of the others.
    scale = abs(expected[abs(expected) < 1e4]).max(initial=1)
    return float((errors / np.clip(abs(expected[compared]), scale, 1e300)).max(initial=0))


def _refusal(case: Case, batch: Sequence[Case], fault: str) -> ModelError:
    padding = "" if case.padding is None else f", with {case.padding} in some places"
    return ModelError(
        f"the converted model does not match the module for {describe(case.lengths)}{padding}"
        f"{', in a batch' * (len(batch) > 1)}: {fault}. A usual cause is a Python branch or loop "
        "on a length, of which capture sees only one way"
    )
