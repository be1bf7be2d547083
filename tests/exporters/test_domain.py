"""Opaque files in ONNX's own tools: the checker, shape inference and the evaluator."""

import itertools
import json
import math
from typing import Annotated, Literal

import numpy as np
import onnx
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, ModelError, compose, ops
from lodserve.exporters import nodes, reference_ops, register_schemas
from lodserve.exporters.domain import is_standard
from lodserve.exporters.writer import to_onnx
from lodserve.ops import Floats, Plan, op, ragged, registry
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
)

CALLS_PER_OP = 10
TOLERANCES = {"float32": (1e-4, 1e-5), "float64": (1e-9, 1e-9)}


@pytest.fixture(scope="module", autouse=True)
def kernels():
    register_schemas()
    yield reference_ops()
    for schema in onnx.defs.get_all_schemas():
        if schema.domain in ("ai.lodserve", "com.acme", "com.example"):
            onnx.defs.deregister_schema(schema.name, 1, schema.domain)


@pytest.fixture
def every_op_is_a_node(monkeypatch):
    """The domain has the ops that exports write in ONNX's own, too."""
    monkeypatch.setattr(nodes, "is_standard", lambda _: False)


def check(model):
    onnx.checker.check_model(model, full_check=True, check_custom_domain=True)


def inferred(model):
    """The dtype and sizes that ONNX finds for each output, when the file states none."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:], bare.graph.output[:]
    found = onnx.shape_inference.infer_shapes(bare, check_type=True, strict_mode=True).graph
    types = {each.name: each.type for each in (*found.input, *found.value_info)}
    return {each.name: sizes_of(types[each.name]) for each in model.graph.output}


def stated(model):
    return {each.name: sizes_of(each.type) for each in model.graph.output}


def sizes_of(given):
    assert given.tensor_type.HasField("shape")
    axes = given.tensor_type.shape.dim
    return given.tensor_type.elem_type, [
        a.dim_value if a.HasField("dim_value") else None for a in axes
    ]


def attrs_of(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def describe(attribute):
    default = onnx.helper.get_attribute_value(attribute.default_value)
    return f"{attribute.type.name} {'required' if attribute.required else default}"


def pooled(**attrs):
    x = Input("x", [None, 2], lod_level=1)
    return compose({"y": ops.sequence_pool(x, pool_type="sum", **attrs)}, backend="numpy").graph


@pytest.mark.usefixtures("every_op_is_a_node")
@pytest.mark.parametrize("op_name", CALLS)
def test_every_op_passes_the_checker_infers_its_shapes_and_runs(op_name, kernels):
    drawn = random_graphs(ops.find_op(op_name), range(30 * CALLS_PER_OP))
    ran = 0
    for seed, graph, feed, want in itertools.islice(drawn, CALLS_PER_OP):
        print("seed", seed, graph.inputs, graph.nodes[0].attrs)  # shown if it fails
        check(model := to_onnx(graph, "opaque"))
        assert inferred(model) == stated(model)
        if not any(level.count == 0 for x in feed.values() for level in x.levels):
            assert_outputs(EvaluatedModel(model, kernels).run(feed), want, TOLERANCES)
            ran += 1
    assert ran >= CALLS_PER_OP / 2


@pytest.mark.parametrize(("op_name", "case"), value_cases())
def test_the_evaluator_gives_paddles_answers(op_name, case, kernels):
    graph, feed = one_node_graph(op_name, tensors(case["inputs"]), case["attrs"], case["outputs"])
    got = EvaluatedModel(to_onnx(graph, "opaque"), kernels).run(feed)
    assert_outputs(got, as_results(tensors(case["outputs"])))


@pytest.mark.parametrize("folder", model_folders())
def test_a_model_is_checked_inferred_and_evaluated(folder, kernels):
    graph = lodserve.load(folder / "model", "numpy").graph
    check(model := to_onnx(graph, "opaque"))
    assert inferred(model) == stated(model)
    onnx.checker.check_model(to_onnx(graph, "functions"), full_check=True)
    for case in model_cases(folder):
        got = EvaluatedModel(model, kernels).run(tensors(case["inputs"]))
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


@pytest.mark.parametrize("mode", ["functions", "opaque"])
@pytest.mark.parametrize("op_name", CALLS)
def test_what_onnx_has_is_written_in_its_ops(op_name, mode):
    declared = ops.find_op(op_name)
    call = declared.bind_example(declared.examples[0])
    model = to_onnx(one_node_graph(op_name, call.inputs, call.attrs)[0], mode)
    family = declared.rule.__module__.rpartition(".")[2]
    if op_name.startswith("sequence_") or family in ("cells", "recurrent"):
        assert not is_standard(declared)
    elif family in ("elementwise", "linear", "shapes"):
        assert is_standard(declared)
    assert sum(bool(node.domain) for node in model.graph.node) == (not is_standard(declared))


@pytest.mark.parametrize("mode", ["functions", "inline", "opaque"])
def test_a_dense_layer_is_onnxs_product_with_its_bias_fused(mode):
    x, weight = Input("x", [None, 2]), np.ones((2, 3), "float32")
    y = ops.relu(ops.matmul(x, weight) + np.ones(3, "float32"))
    model = to_onnx(compose({"y": y}, backend="numpy").graph, mode)
    assert [node.op_type for node in model.graph.node] == ["Gemm", "Relu"]


def test_version_1_of_the_domain_only_gains():
    """domain_1.json is never written again, though a later op may be added to it."""
    for name, was in json.loads((DATA / "onnx" / "domain_1.json").read_text()).items():
        declared, schema = ops.find_op(name), onnx.defs.get_schema(was["op_type"], 1, "ai.lodserve")
        count = len(was["inputs"])
        assert [slot.name for slot in declared.inputs[:count]] == was["inputs"]
        assert all(slot.optional for slot in declared.inputs[count:])
        assert list(declared.outputs[: len(was["outputs"])]) == was["outputs"]
        now = {key: describe(each) for key, each in schema.attributes.items()}
        assert now.items() >= was["attributes"].items()
        assert not any(schema.attributes[key].required for key in now.keys() - was["attributes"])


def test_a_node_says_which_of_its_inputs_and_outputs_are_offsets():
    a, b = (Input(name, [None, 3], lod_level=1) for name in ("a.lod0", "b"))
    joined, weight = ops.sequence_concat([a, b]), np.ones((1, 3), "float32")
    y = ops.dynamic_gru(joined, weight, h_0=Input("start", [None, 1]))
    concat, gru = map(attrs_of, to_onnx(compose({"y": y}).graph, "opaque").graph.node)
    assert concat["input_names"] == [b"x.0", b"x.0.lod0", b"x.1", b"x.1.lod0"]
    assert gru["input_names"] == [b"x", b"x.lod0", b"weight", b"bias", b"h_0"]
    assert gru["output_names"] == [b"hidden", b"hidden.lod0"]


def test_the_names_of_free_sizes_are_handed_on():
    x = Input("x", [None, 2], lod_level=1)
    model = to_onnx(compose({"y": ops.sequence_reverse(x)}).graph, "opaque")
    for each, name in zip(model.graph.input, ("rows", "offsets"), strict=True):
        each.type.tensor_type.shape.dim[0].dim_param = name
    del model.graph.output[:]
    found = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    assert [each.type for each in found] == [each.type for each in model.graph.input]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda graph: setattr(graph.node[0], "op_type", "Nonsense"), "No Op registered"),
        (lambda graph: graph.node[0].attribute.pop(0), "Required attribute 'pool_type'"),
        (lambda graph: setattr(graph.node[0].attribute[0], "name", "kind"), "Unrecognized"),
        (lambda graph: setattr(graph.node[0].attribute[0], "s", b"most"), "pool_type is one of"),
        (lambda graph: graph.node[0].input.pop(), "must name each input"),
        (lambda graph: setattr(graph.input[1].type.tensor_type, "elem_type", 1), "int64 vector"),
        (lambda graph: setattr(graph.input[0].type.tensor_type, "elem_type", 10), "float16"),
        (
            lambda graph: setattr(graph.output[0].type.tensor_type.shape.dim[1], "dim_value", 3),
            "differ",
        ),
    ],
)
def test_the_checker_refuses_a_wrong_node(edit, message):
    edit((model := to_onnx(pooled(), "opaque")).graph)
    refusals = onnx.checker.ValidationError, onnx.shape_inference.InferenceError
    with pytest.raises(refusals, match=message):
        check(model)


@pytest.mark.parametrize("offsets", [[2, 1], [0, 2, 1, 3], [0, 2], [0, 4], [0]])
def test_an_opaque_file_fails_on_bad_offsets_with_or_without_a_node_of_ours(offsets, kernels):
    standard = compose({"y": ops.relu(Input("x", [None, 2], lod_level=1))}).graph
    for graph, failure in ((pooled(), InputError), (standard, (IndexError, ValueError, TypeError))):
        model = EvaluatedModel(to_onnx(graph, "opaque"), kernels)
        model.run({"x": unchecked(np.ones((3, 2), "float32"), [0, 1, 3])})
        with pytest.raises(failure):
            model.run({"x": unchecked(np.ones((3, 2), "float32"), offsets)})


def test_a_float64_node_keeps_every_digit_of_its_attr(kernels):
    x = Input("x", [None, 1], "float64", lod_level=1)
    graph = compose({"y": ops.sequence_pool(x, pool_type="sum", pad_value=math.pi)}).graph
    feed = {"x": LoDTensor(np.ones((1, 1)), lengths=[0, 1])}
    got = EvaluatedModel(to_onnx(graph, "opaque"), kernels).run(feed)
    assert got["y"].data.tolist() == [[math.pi], [1]]
    assert "pad_value_float64" not in attrs_of(
        to_onnx(pooled(pad_value=0.1), "opaque").graph.node[0]
    )


def test_another_domain_is_registered_and_run_by_its_name():
    register_schemas("com.acme")
    check(model := to_onnx(pooled(), "opaque", "com.acme"))
    got = EvaluatedModel(model, reference_ops("com.acme")).run({"x": ragged([[1.0, 2.0]] * 2)})
    assert got["y"].data.tolist() == [[2, 4]]


def test_a_plug_in_gets_its_schema_and_kernel_from_its_declaration(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry.all_ops()))

    @op(domain="com.example", outputs=("x", "total"))
    def weigh(
        x: list[Annotated[Floats, "[T, D]{1}"]],
        extra: list[Floats] | None = None,
        *,
        factors: list[float],
        shift: float | Literal["none"] = 1,
        table: dict[str, list[int]] | None = None,
    ) -> Plan:
        def run(on):
            parts = [each.data for each in (*x, *extra)]
            out = sum(map(np.multiply, parts, factors)) + (0 if shift == "none" else shift)
            return out + sum(table["add"]), out.sum(keepdims=True)

        return Plan((x[0], ops.Tensor(x[0].dtype, (1, 1))), run)

    a, b = Input("a", [None, 1], lod_level=1), Input("b", [1])
    y, _ = weigh([a, a], [b], factors=[1, 2, 0.5], shift="none", table={"add": [10, 20]})
    register_schemas()
    check(model := to_onnx(compose({"y": y}, backend="numpy").graph, "opaque"))
    assert inferred(model) == stated(model)
    feed = {"a": ragged([[1.0]], [[2.0]]), "b": np.float32([8])}
    assert EvaluatedModel(model, reference_ops()).run(feed)["y"].data.tolist() == [[37], [40]]


def test_an_opaque_file_of_format_1_passes_the_checker_and_says_how_to_evaluate_it(kernels):
    check(model := onnx.load(DATA / "onnx" / "decoder_step.opaque.onnx"))
    case = model_cases(DATA / "paddle" / "decoder_step")[0]
    with pytest.raises(ModelError, match="`lodserve export` again"):
        EvaluatedModel(model, kernels).run(tensors(case["inputs"]))
