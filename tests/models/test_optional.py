"""Ragged inputs that a request leaves out."""

import pickle

import numpy as np
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, Model, ModelError, compose, layers, ops
from lodserve.models.document import describe_graph
from lodserve.models.optimiser import quantize
from lodserve.models.optional import marks_of
from support.cases import assert_outputs
from support.optional import FEATURES, MARKS, REQUIRED, every_request, scorer


def assert_answers(model):
    assert marks_of(model.inputs) == MARKS
    for inputs, want in every_request():
        assert_outputs(model.run(inputs), want)


def test_any_of_them_may_be_absent_or_none(backend):
    assert_answers(model := scorer(backend))
    for inputs, want in every_request():
        assert_outputs(model.run(dict.fromkeys(FEATURES) | inputs), want)


def test_the_marks_outlive_saving_pickling_and_renaming(tmp_path):
    (model := scorer()).save(tmp_path / "saved")
    assert_answers(lodserve.load(tmp_path / "saved", "numpy"))
    assert_answers(pickle.loads(pickle.dumps(model)))
    assert_answers(Model(model.graph, "numpy", optimize=False))
    swapped = model.graph.renamed({"history": "tags", "tags": "history", "candidates": "c"})
    assert marks_of(swapped.inputs) == {"history": "tags", "genres": "c", "words": "c"}
    described = describe_graph(model.graph)["inputs"]
    assert "optional" not in described["history"]
    assert described["tags"]["optional"] == "history"


def test_an_int8_model_keeps_them():
    user, clicks = Input("user", [None, 1]), Input("clicks", [None, 64], lod_level=1, optional=True)
    y = ops.sequence_pool(layers.GRU(64, 64, seed=0)(clicks), pool_type="last") + user
    graph = quantize(compose({"y": y}, backend="numpy").graph)
    assert graph.is_quantized
    assert Model(graph, "numpy").run({"user": [[1.0], [2.0]]})["y"].data.tolist() == [
        [1] * 64,
        [2] * 64,
    ]


@pytest.mark.parametrize(
    ("other", "want"),
    [
        ([], [[0] * 6]),
        ([[0, 2, 5]], [[0, 0, 0]]),
        ([[0, 2, 5]], [[0, 2, 5], [0] * 6]),
        ([[0, 1, 3], [0, 2, 2, 5]], [[0, 0, 0]]),
        ([[0, 1, 3], [0, 2, 2, 5]], [[0, 1, 3], [0, 0, 0, 0]]),
        ([[0, 1, 3], [0, 2, 2, 5]], [[0, 1, 3], [0, 2, 2, 5], [0] * 6]),
    ],
)
def test_it_has_the_others_outer_levels(other, want):
    x = Input("x", [None, 3], "float64", len(want), optional=True)
    inputs = [x, Input("scalar", []), Input("other", [None], lod_level=len(other))]
    model = compose({"x": x}, inputs, "numpy")
    got = model.run({"other": LoDTensor(np.ones(5), other), "scalar": 1.0})["x"]
    assert (got.dtype, got.shape, got.lod) == ("float64", (0, 3), want)


@pytest.mark.parametrize("inputs", [{}, {"history": None}])
def test_a_required_input_is_still_required(inputs):
    with pytest.raises(InputError, match="the input 'history' is required"):
        scorer().run({"candidates": REQUIRED["candidates"], **inputs})


@pytest.mark.parametrize(
    ("shape", "levels", "mark", "words"),
    [
        ([None], 0, True, "it is dense"),
        ([None, None], 1, True, r"no other size; it is \[\?, \?\]"),
        ([4], 1, True, "rows must be free"),
        ([None], 3, True, "no required input has at least 2 LoD level"),
        ([None], 3, "other", "'other' must have at least 2 LoD level"),
        ([None], 1, "othre", "did you mean 'other'"),
        ([None], 1, "x", "unknown required input 'x'"),
        ([None], 1, "", "unknown required input ''"),
    ],
)
def test_a_mark_that_cannot_work_is_refused(shape, levels, mark, words):
    x = Input("x", shape, lod_level=levels, optional=mark)
    with pytest.raises(ModelError, match=f"'x' cannot be optional: .*{words}"):
        compose({"y": -x}, [x, Input("other", [None], lod_level=1)])


def test_an_input_that_another_is_like_stays_required():
    with pytest.raises(ModelError, match="'tags' cannot be optional: unknown required input"):
        scorer().graph.with_optional({"history": True})
