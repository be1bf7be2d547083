"""Exports in OpenVINO and in ONNX's own evaluator, and the limits that the manual lists."""

import contextlib
import functools
import itertools
import re
from pathlib import Path

import numpy as np
import onnx.inliner
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, Model, compose, ops
from lodserve.exporters.writer import to_onnx
from lodserve.models.optimiser import quantize
from lodserve.ops.lod import Level
from support import int8
from support.cases import (
    DATA,
    MODEL_TOLERANCES,
    assert_outputs,
    model_cases,
    model_folders,
    tensors,
    value_cases,
)
from support.draws import CALLS
from support.onnx_runtime import (
    EvaluatedModel,
    as_results,
    one_node_graph,
    random_graphs,
    unchecked,
    weight_slots,
)
from support.openvino_process import FOLDER, CrashError, OpenVino

PAGE = Path(__file__).parents[2] / "docs/onnx-runtimes.md"
GRAPHS_PER_OP = 2

pytestmark = [
    pytest.mark.skipif(not FOLDER.exists(), reason="`make test` installs OpenVINO"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # the evaluator computes in NumPy
]


@pytest.fixture(scope="module")
def in_openvino():
    def load(file, **settings):
        session.load(file, **settings)
        exported = EvaluatedModel(file)
        exported.session = session
        return exported

    with contextlib.closing(OpenVino()) as session:
        yield load


@functools.cache
def loaded(folder):
    return lodserve.load(folder / "model", "numpy")


def emptied(tensor, keeps):
    """The tensor with every innermost sequence emptied whose number `keeps` refuses."""
    if not tensor.levels:
        return tensor
    *outer, level = tensor.levels
    kept = keeps(np.arange(level.count))
    levels = (*outer, Level.from_lengths(level.lengths * kept))
    return LoDTensor.trusted(tensor.data[level.spread(kept)], levels)


def assert_gives_paddles_answers(exported, folder, but=None):
    """And the engine's, with empty sequences."""
    for case in (each for each in model_cases(folder) if each["name"] != but):
        got = exported.run(tensors(case["inputs"]))
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)
    batch = tensors(model_cases(folder)[1]["inputs"])
    for keeps in (lambda i: i % 2 == 1, lambda i: i == 0, lambda i: i < 0):
        inputs = {name: emptied(tensor, keeps) for name, tensor in batch.items()}
        assert_outputs(exported.run(inputs), loaded(folder).run(inputs), MODEL_TOLERANCES)


@pytest.mark.parametrize("folder", model_folders())
def test_a_model_in_openvino(folder, in_openvino):
    wrong = "narrow" if folder.name == "json_ocr" else None  # as the manual says
    exported = in_openvino(to_onnx(loaded(folder).graph, "inline"))
    assert_gives_paddles_answers(exported, folder, but=wrong)


@pytest.mark.parametrize("mode", ["functions", "inline"])
@pytest.mark.parametrize("folder", [each for each in model_folders() if each.id != "lac_seg"])
def test_a_model_in_the_evaluator(folder, mode):
    assert_gives_paddles_answers(EvaluatedModel(to_onnx(loaded(folder).graph, mode)), folder)


@pytest.mark.parametrize("name", int8.LAYERS)
@pytest.mark.parametrize("runtime", ["openvino", "evaluator"])
def test_an_int8_layer(name, runtime, request):
    graph, feed = quantize(int8.layer(name)), int8.feed(int8.sequences())
    load = request.getfixturevalue("in_openvino") if runtime == "openvino" else EvaluatedModel
    got = load(to_onnx(graph, "inline")).run(feed)
    int8.assert_near(got, Model(graph, "numpy").run(feed), int8.A_FEW_CODES)


def test_functions_run_in_openvino_once_inlined(in_openvino):
    folder = DATA / "paddle/stacked_lstm"
    file = onnx.inliner.inline_local_functions(to_onnx(loaded(folder).graph))
    assert_gives_paddles_answers(in_openvino(file), folder)


def weight(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype("float32")


def batch(lengths):
    return LoDTensor(weight(sum(lengths), 12), lengths=[lengths])


def model_of(function, x, free=True):
    symbol = Input("x", [None if free else len(x.data), *x.shape[1:]], x.dtype, x.lod_level)
    return Model(compose({"y": function(symbol)}, backend="numpy").graph, "numpy")


def gru(x, **attrs):
    return ops.dynamic_gru(x, weight(4, 12), weight(1, 12), **attrs)


def lstm(x, use_peepholes=True, **attrs):
    bias = weight(1, 21 if use_peepholes else 12)
    return ops.dynamic_lstm(x, weight(3, 12), bias, use_peepholes=use_peepholes, **attrs).hidden


STEPPING = {
    "peepholes": lstm,
    "no peepholes": lambda x: lstm(x, use_peepholes=False, is_reverse=True),
    "other activations": lambda x: gru(x, candidate_activation="sigmoid"),
    "read after an If": lambda x: ops.sequence_reverse(x + ops.fc(gru(x), weight(4, 12))),
    "attention": lambda x: ops.sequence_attention(x, x, x, num_heads=2),
    "crf": lambda x: ops.crf_decoding(x, weight(14, 12)),
}


@pytest.mark.parametrize("name", STEPPING)
def test_stepping_through_batches_that_grow_and_shrink(name, in_openvino):
    model = model_of(STEPPING[name], batch([1]))
    file = to_onnx(model.graph, "inline")
    for exported in (in_openvino(file), EvaluatedModel(file)):
        for lengths in ([3, 2], [0, 0], [150, 0, *[2] * 9], [1]):
            x = {"x": batch(lengths)}
            assert_outputs(exported.run(x), model.run(x), MODEL_TOLERANCES)


def test_a_branch_may_read_an_output_in_openvino(in_openvino):
    turned, x = ops.sequence_reverse(Input("x", [None, 12], lod_level=1)), {"x": batch([2, 3])}
    outputs = {"turned": turned, "most": ops.sequence_pool(turned, pool_type="max")}
    model = compose(outputs, backend="numpy")
    assert_outputs(in_openvino(to_onnx(model.graph, "inline")).run(x), model.run(x))


def test_a_padded_export_in_openvino(in_openvino):
    model = model_of(lambda x: gru(x, is_reverse=True), batch([1]))
    exported = in_openvino(to_onnx(model.graph, "inline", padded=True))
    x, lengths = weight(3, 4, 12), np.array([2, 0, 4])
    inside, want = np.arange(4) < lengths[:, None], np.zeros((3, 4, 4), "float32")
    want[inside] = model.run({"x": LoDTensor(x[inside], lengths=[lengths])})["y"].data
    got = exported.run({"x": x, "x.lengths": lengths})
    assert_outputs(got, {"y": LoDTensor(want), "y.lengths": LoDTensor(lengths)})


def test_bad_offsets_and_ids_fail_in_openvino_and_spoil_no_later_run(in_openvino):
    model = loaded(DATA / "paddle/senta_bow")
    exported, ids = in_openvino(to_onnx(model.graph, "inline")), np.ones((5, 1), "int64")
    good = {"words": unchecked(ids[:3], [0, 1, 1, 3])}
    malformed = [1, 5], [-1, 5], [0, 4, 2, 5], [0, 4], [0, 2, 6], [5], []
    bad = [(unchecked(ids, offsets), r"words\.lod0 must") for offsets in malformed]
    bad += [(unchecked(ids * id_, [0, 5]), "each id must") for id_ in (-1, 10**6)]
    for words, message in bad:
        for _ in range(2):
            with pytest.raises(RuntimeError, match=message):
                exported.run({"words": words})
        assert_outputs(exported.run(good), model.run(good), MODEL_TOLERANCES)


def is_within_openvinos_limits(graph, numbers):
    attrs = graph.nodes[0].attrs
    return (
        all(np.isfinite(tensor.data).all() for tensor in numbers)
        and not any(0 in tensor.declared_shape for tensor in graph.values.values())
        and not (graph.nodes[0].op.name.startswith("dynamic") and "identity" in attrs.values())
    )


def is_within_the_evaluators_limits(graph, numbers):
    name = graph.nodes[0].op.name
    if name in ("cos_sim", "sequence_expand_grad", "sequence_pool", "sequence_pool_grad"):
        return all(len(tensor.data) for tensor in numbers)
    if name == "log_softmax":
        return all(np.isfinite(tensor.data).all() for tensor in numbers)
    return name != "max_pool1d"


def sound_graphs(op_name, is_within_limits):
    graphs = (
        (graph, feed, want)
        for _, graph, feed, want in random_graphs(ops.find_op(op_name), range(200))
        if all(level.count for tensor in feed.values() for level in tensor.levels)
        and is_within_limits(graph, [*feed.values(), *want.values()])
    )
    return list(itertools.islice(graphs, GRAPHS_PER_OP))


@pytest.mark.parametrize("op_name", [name for name in CALLS if name != "hash_bucket"])
def test_an_op_in_openvino(op_name, in_openvino):
    graphs = sound_graphs(op_name, is_within_openvinos_limits)
    assert graphs
    for graph, feed, want in graphs:
        assert_outputs(in_openvino(to_onnx(graph, "inline")).run(feed), want, MODEL_TOLERANCES)


@pytest.mark.parametrize("op_name", [name for name in CALLS if name != "max_pool1d"])
def test_an_op_in_the_evaluator(op_name):
    graphs = sound_graphs(op_name, is_within_the_evaluators_limits)
    for mode, (graph, feed, want) in zip(("functions", "inline"), graphs, strict=True):
        assert_outputs(EvaluatedModel(to_onnx(graph, mode)).run(feed), want, MODEL_TOLERANCES)


@pytest.mark.parametrize(("op_name", "case"), value_cases()[::5])
def test_a_recorded_case_in_openvino(op_name, case, in_openvino):
    inputs, outputs, constant = tensors(case["inputs"]), case["outputs"], weight_slots(op_name)
    graph, feed = one_node_graph(op_name, inputs, case["attrs"], outputs, constant=constant)
    got = in_openvino(to_onnx(graph, "inline")).run(feed)
    assert_outputs(got, as_results(tensors(outputs)), MODEL_TOLERANCES)


def outcome(load, function, x, mode="inline", free=True):
    """What a runtime makes of `function(x)`, in the manual's words."""
    x = LoDTensor(x)
    model = model_of(function, x, free)
    file, failure = to_onnx(model.graph, mode), "Does not load"
    try:
        exported, failure = load(file), "Fails"
        got = exported.run({"x": x})
    except CrashError:
        return "May crash"
    except (RuntimeError, ValueError, IndexError):
        return failure
    try:
        assert_outputs(got, model.run({"x": x}))
    except InputError:
        return "Answers a bad request"
    except AssertionError:
        return "Wrong answer"
    return "Right"


def checked_constants(x):
    y = ops.lod_reset(x, target_lod=[0, 1, 3])
    return ops.sequence_concat([y, ops.lod_reset(x, target_lod=[0, 2, 3])])


NO_ROWS = LoDTensor(np.zeros((0, 1), "int32"), [[0, 0]])
OPENVINO_LIMITS = {
    "`functions` or `opaque` mode": (ops.sequence_reverse, batch([2]), "functions"),
    "An `identity` activation": (lambda x: lstm(x, cell_activation="identity"), batch([2])),
    "A check of constants alone": (checked_constants, weight(3, 2)),
    "A size that is fixed at 0": (
        lambda x: ops.sequence_erase(x, tokens=[1]),
        NO_ROWS,
        "inline",
        False,
    ),
    "Float64": (lambda x: x + 1.0, np.array([0.1])),
    "Large integers": (lambda x: x + 1, np.array([2**32])),
    "`hash_bucket`": (lambda x: ops.hash_bucket(x, num_buckets=9), np.arange(5)),
    "`sequence_top_k` of over 46,000 rows": (
        lambda x: ops.sequence_top_k(x, k=1).out,
        LoDTensor(weight(47_000), lengths=[47_000]),
    ),
    "NaN and infinity": (lambda x: ops.clip(x, min=0, max=1), np.full(9, np.nan, "float32")),
    "A check of a float vector": (
        lambda x: ops.reduce_min(x, keepdims=True),
        np.zeros(0, "float32"),
    ),
}
EVALUATOR_LIMITS = {
    "No rows": (lambda x: ops.cos_sim(x, x), np.zeros((0, 2), "float32")),
    "`max_pool1d`": (
        lambda x: ops.max_pool1d(x, kernel_size=2, stride=1, padding=1),
        weight(1, 2, 2),
    ),
}


def listed(section):
    """The first two columns of the table in a section of the manual."""
    text = PAGE.read_text(encoding="utf-8").partition(f"# {section}\n")[2].partition("\n#")[0]
    return dict(re.findall(r"^\| (.+?) \| (.+?) \|", text, re.MULTILINE)[1:])


def test_the_manual_lists_openvinos_limits(in_openvino):
    found = {name: outcome(in_openvino, *case) for name, case in OPENVINO_LIMITS.items()}
    assert found == listed("Limits in OpenVINO")


def test_the_manual_lists_the_evaluators_limits():
    found = {name: outcome(EvaluatedModel, *case) for name, case in EVALUATOR_LIMITS.items()}
    assert found == listed("ONNX's own evaluator")


def test_on_one_thread_openvinos_blocking_call_hides_a_failure(in_openvino):
    file = to_onnx(model_of(ops.sequence_reverse, batch([2])).graph, "inline")
    session = in_openvino(file, INFERENCE_NUM_THREADS=1).session
    feeds = {"x": weight(2, 12), "x.lod0": np.array([0, 3])}
    assert len(session.run(None, feeds, blocking=True)) == 2
    with pytest.raises(RuntimeError, match=r"x\.lod0 must"):
        session.run(None, feeds)
