"""A file of recorded answers, and how a result is held to one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...models.json_rules import parse_json_file
from ...models.model import Model
from ...models.optional import OptionalInput
from ...ops.arrays import Array
from ...ops.errors import InputError, LodserveError, quote, unknown
from ...ops.inputs import with_rank
from ...ops.sizes import show
from ...ops.tensor import LoDTensor, Tensor
from ..formats.json.body import JSONBody, ParseLimits
from ..formats.tensors import TensorJSON
from ..settings import offline_settings

Tensors = dict[str, LoDTensor]
Runner = Callable[[Tensors], Tensors]

_ATOL = 1e-5
_INT8_SHARE_OF_LARGEST, _INT8_SHARE_OF_INTEGERS = 0.1, 0.005


class Mismatch(LodserveError):
    """A result is not the recorded one."""


@dataclass(frozen=True)
class Case:
    name: object
    inputs: Tensors
    outputs: Tensors


@dataclass(frozen=True)
class Tolerances:
    rtol: float
    atol: Mapping[str, float]  # for each output of floats
    wrong_integers: int  # in all cases together

    @classmethod
    def of(cls, cases: list[Case], rtol: float, atol: float | None, is_int8: bool) -> "Tolerances":
        """The error of int8 follows an output's largest values, and may turn a close decision."""
        largest: dict[str, float] = {}
        integers = 0
        for name, recorded in (each for case in cases for each in case.outputs.items()):
            want = recorded.values
            if want.dtype.kind == "f":
                largest[name] = float(
                    abs(want[np.isfinite(want)]).max(initial=largest.get(name, 0))
                )
            else:
                integers += want.size
        share = _INT8_SHARE_OF_LARGEST * is_int8
        bounds = {
            name: max(share * most, _ATOL) if atol is None else atol
            for name, most in largest.items()
        }
        return cls(rtol, bounds, int(integers * _INT8_SHARE_OF_INTEGERS) * is_int8)


@dataclass
class Difference:
    """How the result of one case differs from its record."""

    largest: float = 0.0  # among floats
    wrong_integers: int = 0
    first_wrong_integer: str = ""


def compare(results: Tensors, case: Case, tolerances: Tolerances) -> Difference:
    """Raises `Mismatch` for anything but wrong integers, which are judged over all cases."""
    found = Difference()
    for name, recorded in case.outputs.items():
        got, want, has = results[name].values, recorded.values, f"{quote(name)} has"
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            expected = f"{want.dtype}{show(want.shape)}"
            raise Mismatch(f"{has} {got.dtype}{show(got.shape)}, expected {expected}")
        if (lod := results[name].lod) != recorded.lod:
            raise Mismatch(f"{has} the LoD {quote(lod)}, expected {quote(recorded.lod)}")
        if want.dtype.kind == "f":
            with np.errstate(all="ignore"):
                wrong = ~np.isclose(got, want, tolerances.rtol, tolerances.atol[name], True)
                found.largest = float(abs(got - want)[np.isfinite(want)].max(initial=found.largest))
            if wrong.any():
                raise Mismatch(f"{has} {_first(wrong, got, want)}")
        elif (wrong := got != want).any():
            found.wrong_integers += int(wrong.sum())
            found.first_wrong_integer = (
                found.first_wrong_integer or f"{has} {_first(wrong, got, want)}"
            )
    return found


def _first(wrong: Array, got: Array, want: Array) -> str:
    place = np.unravel_index(wrong.argmax(), want.shape)
    return (
        f"{got[place]!s} at {show(map(int, place))}, expected {want[place]!s} "
        f"({np.count_nonzero(wrong):,} of {want.size:,} values differ)"
    )


def read_cases(path: Path, model: Model) -> list[Case]:
    """Tensors may take any form that they may in a request. A case may leave out some outputs."""
    try:
        records = parse_json_file(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    records = [records] if isinstance(records, dict) else records
    if not records or not isinstance(records, list):
        raise InputError(f"{path} must hold a list of cases, got {quote(records)}")
    limits, cases = offline_settings("numpy").parsing, []
    for position, record in enumerate(records):
        name = record.get("name", position) if isinstance(record, dict) else position
        try:
            inputs = _read_tensors(record, "input", model.inputs, limits)
            outputs = _read_tensors(record, "output", model.outputs, limits)
        except LodserveError as error:
            raise InputError(f"{path}, case {quote(name)}: {error}") from None
        cases.append(Case(name, inputs, outputs))
    return cases


def _read_tensors(
    record: Any, kind: str, declared: Mapping[str, Tensor], limits: ParseLimits
) -> Tensors:
    given = record.get(f"{kind}s") if isinstance(record, dict) else None
    if not isinstance(given, dict) or (declared and not given):
        raise InputError(f'a case needs "{kind}s": an object with a tensor for each name')
    tensors = {}
    for name, value in given.items():
        if name not in declared:
            raise InputError(unknown(kind, name, declared))
        if value is None and isinstance(declared[name], OptionalInput):
            continue
        written = TensorJSON(value, JSONBody(b"", limits), f"{kind}s.{name}")
        tensors[name] = with_rank(written.read(declared[name].dtype), declared[name].shape)
    return tensors
