"""Exports go through other people's tools, and still give Paddle's answers."""

import functools
import itertools

import numpy as np
import onnx
import onnxsim
import onnxslim
import pytest
from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic

import lodserve
from lodserve import Input, ModelError, compose, ops
from lodserve.exporters import reference_ops
from lodserve.exporters.writer import MODES, to_onnx
from lodserve.ops import ragged
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors
from support.onnx_runtime import RUN_FAILURES, EvaluatedModel, OnnxModel, unchecked

SMALL = sorted(path.name for path in (DATA / "paddle").iterdir())
# These give the best tags or classes, which int8 may change, and scores of any size.
CHOOSING = ("json_classifier", "ocr_crnn", "reply_ranker", "rnn_tagger")
INT8_TOLERANCES = {"float32": (0, 0.03)}

small_models = pytest.mark.parametrize("name", SMALL)
runnable_modes = pytest.mark.parametrize("mode", ["functions", "inline"])


@functools.cache
def graph_of(name):
    return lodserve.load(DATA / "paddle" / name / "model", "numpy").graph


def cases_of(name, prefix=""):
    for case in model_cases(DATA / "paddle" / name):
        sides = (tensors(case[side]).items() for side in ("inputs", "outputs"))
        yield [{prefix + key: tensor for key, tensor in side} for side in sides]


def assert_paddles_answers(model, name, tolerances=MODEL_TOLERANCES):
    running = OnnxModel(model)
    for inputs, want in cases_of(name):
        assert_outputs(running.run(inputs), want, tolerances)


def foreign(text):
    """A valid file that owes nothing to us."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "f": 1]> {text}')
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("name", [name for name in SMALL if name not in CHOOSING])
@runnable_modes
@pytest.mark.parametrize("is_prepared", [False, True])
def test_the_quantiser_turns_the_products_to_int8(name, mode, is_prepared, tmp_path):
    floats, quantised = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    lodserve.export_onnx(graph_of(name), floats, mode)
    if is_prepared:
        quant_pre_process(floats, floats := tmp_path / "prepared.onnx", skip_symbolic_shape=True)
    quantize_dynamic(floats, quantised, weight_type=QuantType.QUInt8)
    graph = onnx.load(quantised).graph
    weights = {each.name for each in graph.initializer}
    products = {node.op_type for node in graph.node if weights.intersection(node.input[1:2])}
    assert products & {"MatMulInteger", "MatMul", "Gemm"} == {"MatMulInteger"}
    assert_paddles_answers(quantised, name, INT8_TOLERANCES)


@small_models
@runnable_modes
def test_onnxsim_keeps_the_answers(name, mode):
    assert_paddles_answers(onnxsim.simplify(to_onnx(graph_of(name), mode))[0], name)


# onnxslim takes over a minute on ctr_dnn.
@pytest.mark.parametrize("name", [name for name in SMALL if name != "ctr_dnn"])
def test_onnxslim_keeps_the_answers_of_an_inlined_file_if_it_folds_nothing(name):
    inlined = to_onnx(graph_of(name), "inline")
    assert_paddles_answers(onnxslim.slim(inlined, skip_optimizations=["constant_folding"]), name)


@runnable_modes
def test_bad_offsets_still_fail_after_each_tool(mode, tmp_path):
    lodserve.export_onnx(graph_of("senta_bow"), floats := tmp_path / "float.onnx", mode)
    quantize_dynamic(floats, quantised := tmp_path / "int8.onnx")
    words = np.ones((5, 1), "int64")
    for model in (quantised, onnxsim.simplify(str(floats))[0], onnxslim.slim(str(floats))):
        running = OnnxModel(model)
        running.run({"words": unchecked(words, [0, 2, 5])})
        for offsets in ([0, 2, 4], [0, 3, 2, 5], [2, 3]):
            with pytest.raises(RUN_FAILURES):
                running.run({"words": unchecked(words, offsets)})


@small_models
@pytest.mark.parametrize("mode", MODES)
def test_two_exports_merge_side_by_side(name, mode):
    other = SMALL[SMALL.index(name) - 1]
    first, second = (to_onnx(graph_of(each), mode) for each in (name, other))
    merged = onnx.compose.merge_models(first, second, [], prefix1="a/", prefix2="b/")
    running = EvaluatedModel(merged, reference_ops()) if mode == "opaque" else OnnxModel(merged)
    for a, b in zip(cases_of(name, "a/"), cases_of(other, "b/"), strict=False):
        assert_outputs(running.run(a[0] | b[0]), a[1] | b[1], MODEL_TOLERANCES)


@runnable_modes
def test_an_export_merges_with_itself_and_takes_two_unlike_batches(mode):
    model = to_onnx(graph_of("ctr_dnn"), mode)
    twins = OnnxModel(onnx.compose.merge_models(model, model, [], prefix1="a/", prefix2="b/"))
    for a, b in itertools.product(cases_of("ctr_dnn", "a/"), cases_of("ctr_dnn", "b/")):
        assert_outputs(twins.run(a[0] | b[0]), a[1] | b[1], MODEL_TOLERANCES)


@runnable_modes
def test_one_export_feeds_another_and_the_result_is_no_longer_ours(mode, tmp_path):
    x = Input("x", [None, 1], lod_level=1)
    first = to_onnx(compose({"y": ops.sequence_reverse(x)}).graph, mode)
    second = to_onnx(compose({"y": ops.sequence_first_step(x)}).graph, mode)
    links = [("y", "x"), ("y.lod0", "x.lod0")]
    merged = onnx.compose.merge_models(first, second, links, prefix1="a/", prefix2="b/")
    got = OnnxModel(merged).run({"a/x": ragged([[1.0], [2.0]], [[3.0]])})
    assert got["b/y"].data.tolist() == [[2], [3]]
    onnx.save(merged, tmp_path / "merged.onnx")
    with pytest.raises(ModelError, match=r"inline mode|was changed"):
        lodserve.load(tmp_path / "merged.onnx")


class TestFaultsOfTheTools:
    """Why the manual gives ways round. If one of these fails, the tool was mended: say so there."""

    def test_quant_pre_process_gives_up_on_sizes_that_it_cannot_prove_equal(
        self, tmp_path, monkeypatch
    ):
        monkeypatch.chdir(tmp_path)  # where it leaves a file
        model = foreign(
            "g (float[A, 2] x, float[B, 2] y) => (float[A, 4] z) { z = Concat<axis = 1>(x, y) }"
        )
        with pytest.raises(Exception, match="Incomplete symbolic shape inference"):
            quant_pre_process(model, tmp_path / "prepared.onnx")

    def test_onnxslim_drops_a_functions_unread_parameter_but_not_its_argument(self):
        slimmed = onnxslim.slim(
            foreign("""
                g (float[N] x, float[N] y) => (float[N] z) { z = f.Second(x, y) }
                <domain: "f", opset_import: ["": 18]> Second (a, b) => (c) { c = Neg(b) }
            """)
        )
        assert (len(slimmed.graph.node[0].input), len(slimmed.functions[0].input)) == (2, 1)

    def test_onnxslim_cannot_fold_a_constant_that_a_branch_reads_too(self, monkeypatch):
        # It folds by running a model of onnx's newest version, which an older runtime refuses.
        exporter = "onnxslim.third_party.onnx_graphsurgeon.exporters.onnx_exporter"
        monkeypatch.setattr(f"{exporter}.IR_VERSION", 8)
        model = foreign("""
            g (float[N] x, bool c) => (float[M] y) {
                flat = Constant<value = int64[1] {-1}>()
                two = Constant<value = float {2}>()
                four = Mul(two, two)
                row = Reshape(four, flat)
                sum = Add(x, row)
                y = If(c) <
                    then_branch = t () => (float[M] a) { r = Reshape(four, flat) a = Add(r, sum) },
                    else_branch = e () => (float[M] b) { b = Reshape(sum, flat) }>
            }
        """)
        with pytest.raises(ValueError, match="not in list"):
            onnxslim.slim(model)
