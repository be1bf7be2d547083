"""The recorded cases, and how a result is held to one."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from lodserve import InputError, LoDTensor

DATA = Path(__file__).parent.parent / "data"
LAC_DIR = os.environ.get("LODSERVE_LAC_DIR")
needs_lac = pytest.mark.skipif(
    not LAC_DIR, reason="LODSERVE_LAC_DIR does not name the lac_seg folder"
)

OP_TOLERANCES = {"float32": (1e-5, 1e-5), "float64": (1e-9, 1e-9)}
MODEL_TOLERANCES = {"float32": (1e-4, 1e-5), "float64": (1e-4, 1e-5)}


def op_cases(keep=lambda case: True):
    """pytest parameters (op name, case) for the conformance cases that `keep` accepts."""
    return [
        pytest.param(path.stem, case, id=f"{path.stem}-{case['name']}")
        for path in sorted((DATA / "ops").glob("*.json"))
        for case in json.loads(path.read_text())
        if keep(case)
    ]


def value_cases():
    return op_cases(lambda case: "error" not in case)


def error_cases():
    return op_cases(lambda case: "error" in case)


def model_folders():
    """pytest parameters: a folder with `model` and `cases.json` for each sample model."""
    small = [pytest.param(path, id=path.name) for path in sorted((DATA / "paddle").iterdir())]
    return [*small, pytest.param(Path(LAC_DIR or ""), id="lac_seg", marks=needs_lac)]


def batching_model_folders():
    """All but the tagger, whose paths are as wide as the longest in the batch."""
    return [each for each in model_folders() if each.id != "rnn_tagger"]


def model_cases(folder):
    return json.loads((folder / "cases.json").read_text(encoding="utf-8"))


def tensor(record):
    """A recorded tensor, or a list of them, as LoDTensors."""
    if isinstance(record, list):
        return [tensor(each) for each in record]
    data = np.array(record["data"], record["dtype"])
    if data.size != np.prod(record["shape"]):
        raise InputError("the data does not fill the shape", "data")
    return LoDTensor(data.reshape(record["shape"]), record.get("lod"))


def tensors(records):
    return {name: tensor(record) for name, record in records.items()}


def assert_same(got, want, tolerances=OP_TOLERANCES):
    """Equal dtype, shape, LoD and integers; floats within tolerance, and NaN where NaN is."""
    assert (got.dtype, got.shape, got.lod) == (want.dtype, want.shape, want.lod)
    if want.dtype.kind == "f":
        rtol, atol = tolerances[want.dtype.name]
        np.testing.assert_allclose(np.asarray(got), np.asarray(want), rtol, atol)
    else:
        np.testing.assert_array_equal(np.asarray(got), np.asarray(want))


def assert_outputs(got, want, tolerances=OP_TOLERANCES):
    """Two dicts of LoDTensors have the same names and the same tensors."""
    assert got.keys() == want.keys()
    for name in want:
        assert_same(got[name], want[name], tolerances)
