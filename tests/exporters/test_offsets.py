"""A file checks its inputs' offsets and the pairing of LoDs, with few nodes and for any output."""

from typing import Annotated

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import pytest

from lodserve import Input, compose, ops
from lodserve.exporters import onnx_body
from lodserve.exporters.builder import nested_nodes
from lodserve.exporters.writer import to_onnx
from lodserve.models.graph import Graph, Node
from lodserve.ops import Floats, Plan, Tensor, ragged, registry
from lodserve.ops.pairing import shared_levels
from support.cases import assert_outputs
from support.onnx_runtime import RUN_FAILURES, OnnxModel, checked_export, unchecked, unoptimised

runnable_modes = pytest.mark.parametrize("mode", ["functions", "inline"])

ROWS = np.ones((5, 1), "float32")
MALFORMED = [[2, 3], [1, 5], [-1, 5], [0, 4, 2, 5], [0, 2, 4], [0, 2, 6], [0, 2**62, 5], [5], []]
X, Y = (Input(name, [None, 1], lod_level=1) for name in "xy")
RAGGED, DENSE = (Tensor.declare("float32", [None, 1], levels) for levels in (1, 0))


def graph_of(*nodes, outputs=("out",), **inputs):
    return Graph(inputs, {"w": ROWS}, nodes, outputs)


def node(op_name, out="out", **inputs):
    return Node.of(op_name, inputs, {}, {"out": out})


def checks_in(model):
    nodes = [*model.graph.node, *(each for function in model.functions for each in function.node)]
    names = (each.name for each in nested_nodes(nodes) if each.op_type == "CumSum")
    return [name for name in names if not name.startswith("(")]


USES = {
    "read": graph_of(node("sequence_reverse", x="x"), x=RAGGED),
    "passed on": graph_of(node("relu", x="x"), x=RAGGED),
    "dropped": graph_of(node("drop_lod", x="x"), x=RAGGED),
    "unused": graph_of(node("relu", x="w"), x=RAGGED),
    "an output": graph_of(outputs=["x"], x=RAGGED),
}


@runnable_modes
@pytest.mark.parametrize("use", USES)
def test_malformed_offsets_fail_the_run_by_name(use, mode):
    checked_export(USES[use], "opaque")
    for options in (None, unoptimised()):
        exported = OnnxModel(checked_export(USES[use], mode), options=options)
        [result] = exported.run({"x": unchecked(ROWS, [0, 2, 2, 5])}).values()
        assert result.data.tolist() == ROWS.tolist()
        for x in (*(unchecked(ROWS, each) for each in MALFORMED), unchecked(ROWS[:0], [])):
            with pytest.raises(RUN_FAILURES, match=r"x\.lod0 must"):
                exported.run({"x": x})


@runnable_modes
@pytest.mark.parametrize("outer", [[0, 1], [0, 3], [0, 5], [1, 1]])
def test_an_outer_level_must_end_at_the_inner_count(outer, mode):
    graph = graph_of(node("relu", x="x"), x=Tensor.declare("float32", [None, 1], 2))
    with pytest.raises(RUN_FAILURES, match="number of inner sequences"):
        OnnxModel(to_onnx(graph, mode)).run({"x": unchecked(ROWS, outer, [0, 2, 5])})


@runnable_modes
@pytest.mark.parametrize("fetched", ["out", "out.lod0", "other"])
def test_no_output_can_be_had_without_the_check(fetched, mode):
    nodes = node("relu", x="x"), node("exp", "other", x="y")
    file = to_onnx(graph_of(*nodes, outputs=["out", "other"], x=RAGGED, y=DENSE), mode)
    inlined = onnx.inliner.inline_local_functions(file)
    part = onnx.utils.Extractor(inlined).extract_model(["x", "x.lod0", "y"], [fetched])
    session = onnxruntime.InferenceSession(part.SerializeToString())
    with pytest.raises(RUN_FAILURES, match=r"x\.lod0 must"):
        session.run(None, {"x": ROWS, "x.lod0": np.array([2, 3]), "y": ROWS})


def test_an_opaque_node_gets_the_offsets_as_they_come():
    (node,) = to_onnx(USES["read"], "opaque").graph.node
    assert node.input == ["x", "x.lod0"]


@runnable_modes
def test_what_shared_offsets_prove_is_not_checked(mode):
    wide = ops.concat([X * ops.relu(X), ops.fc(X, np.ones((1, 2), "float32")) + 1], axis=1)
    y = ops.cos_sim(wide, ops.dynamic_gru(wide, np.ones((1, 3), "float32")) * wide)
    [check] = checks_in(to_onnx(compose({"y": y}, backend="numpy").graph, mode))
    assert check.startswith("x.lod0 must rise from 0 to the number of rows of x")


UNLIKE = {"x": ragged([[1.0], [1.0]], [[1.0]]), "y": ragged([[10.0]], [[20.0], [30.0]])}


@runnable_modes
@pytest.mark.parametrize(
    "graph",
    [
        graph_of(node("multiply", x="x", y="y"), x=RAGGED, y=RAGGED),  # declared by one object
        compose({"out": ops.sequence_expand_as(ROWS[:2], X * Y)}, backend="numpy").graph,
    ],
)
def test_unlike_lods_fail_the_run(graph, mode):
    for options in (None, unoptimised()):
        with pytest.raises(RUN_FAILURES, match="y must have the same LoD as x"):
            OnnxModel(to_onnx(graph, mode), options=options).run(UNLIKE)


@runnable_modes
def test_a_plug_in_gets_the_checks_of_its_rule(mode, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(ops.all_ops()))

    @ops.op(domain="com.example")
    def gap(x: Annotated[Floats, "[T, 1]{1}"], y: Annotated[Floats, "[T, 1]{1}"]) -> Plan:
        return Plan(Tensor(x.dtype, x.shape, shared_levels(x=x, y=y)), lambda on: y.data - x.data)

    onnx_body(gap)(lambda onnx, x, y: y - x)
    model = compose({"out": gap(X, Input("y", [None, None], lod_level=1))}, backend="numpy")
    exported, alike = OnnxModel(to_onnx(model.graph, mode)), UNLIKE | {"x": UNLIKE["y"]}
    assert_outputs(exported.run(alike), model.run(alike))
    with pytest.raises(RUN_FAILURES, match="y must have the same LoD as x"):
        exported.run(UNLIKE)
    with pytest.raises(RUN_FAILURES, match=r"y has the wrong shape: it must be \[T, 1\]"):
        exported.run(alike | {"y": unchecked(np.ones((3, 2), "float32"), [0, 1, 3])})


@runnable_modes
def test_a_node_that_no_output_needs_cannot_fail_the_run(mode):
    nodes = node("multiply", "spare", x="x", y="y"), node("relu", x="x")
    exported = OnnxModel(to_onnx(graph_of(*nodes, x=RAGGED, y=RAGGED), mode))
    assert_outputs(exported.run(UNLIKE), {"out": UNLIKE["x"]})
