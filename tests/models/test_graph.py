"""A graph checks its names, orders its nodes, and can be pruned and renamed."""

import itertools

import pytest

from lodserve import LimitError, Limits, Model, ModelError
from lodserve.models.graph import Graph, Node
from lodserve.ops import Tensor

INPUTS = {"x": Tensor.declare("float32", [None, 1])}


def node(op, out, attrs=None, **inputs):
    return Node.of(op, inputs, attrs or {}, {"out": out})


NODES = [
    node("multiply", "a", x="x", y="w"),
    node("square", "b", x="a"),
    node("add", "c", x="a", y="b"),
    node("concat", "y", {"axis": 1}, x=["b", "c"]),
]
GRAPH = Graph(INPUTS, {"w": [2.0]}, NODES, ["y", "b"])


def answers(graph, name="x"):
    return {k: v.data.tolist() for k, v in Model(graph, "numpy").run({name: [[3]]}).items()}


def test_nodes_may_come_in_any_order():
    for nodes in itertools.permutations(NODES):
        assert answers(Graph(INPUTS, {"w": [2.0]}, nodes, ["y"])) == {"y": [[36, 42]]}


@pytest.mark.parametrize(
    ("nodes", "outputs", "field", "words"),
    [
        ([node("relu", "y", x="y")], "y", "nodes.0", "cycle: 'y' depends on itself"),
        (
            [node("relu", "y", x="a"), node("relu", "a", x="b"), node("add", "b", x="x", y="a")],
            "y",
            "nodes.[12]",
            "cycle: '[ab]' depends on itself",
        ),
        ([node("relu", "y", x="xx")], "y", "nodes.0.inputs.x", "'xx'; did you mean 'x'"),
        ([node("concat", "y", {"axis": 0}, x=["x", "q"])], "y", "nodes.0.inputs.x", "value 'q'"),
        ([node("relu", "y", x="x")] * 2, "y", "nodes.1.outputs.out", "'y' is defined twice"),
        ([node("relu", "x", x="x")], "x", "nodes.0.outputs.out", "'x' is defined twice"),
        ([], "y", "outputs", "unknown value 'y'"),
        ([], "xx", "outputs", "'x' is listed twice"),
        ([], "", "outputs", "at least one output"),
        (
            [node("sequence_softmax", "y", x="a"), node("relu", "a", x="x")],
            "y",
            "nodes.0.inputs.x.lod",
            "sequence_softmax: x needs",
        ),
    ],
)
def test_refuses_a_fault_and_says_where(nodes, outputs, field, words):
    with pytest.raises(ModelError, match=f"^{field}: .*{words}"):
        Graph(INPUTS, {}, nodes, list(outputs))


def test_a_name_is_an_input_or_a_weight():
    with pytest.raises(ModelError, match="'x' is both an input and a weight"):
        Graph(INPUTS, {"x": [1.0]}, [], ["x"])


def test_limits_bound_what_a_few_weights_can_ask_for():
    mask = node("sequence_mask", "y", {"maxlen": 2**30}, x="n")
    with pytest.raises(LimitError, match="over the limit"):
        Graph({}, {"n": [1, 2]}, [mask], ["y"], Limits(max_tensor_bytes=2**20))


def test_pruning_drops_nodes_and_weights():
    assert [each.op.name for each in GRAPH.pruned(["b"]).nodes] == ["multiply", "square"]
    assert (GRAPH.pruned(["x"]).nodes, GRAPH.pruned(["x"]).weights) == ((), {})


def test_renaming_may_swap_names_and_take_inner_ones():
    assert answers(GRAPH.renamed({"y": "b", "b": "y"})) == {"b": [[36, 42]], "y": [[36]]}
    assert answers(GRAPH.renamed({"x": "w", "y": "a"}), "w") == {"a": [[36, 42]], "b": [[36]]}


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"a": "z"}, "unknown input or output 'a'"),
        ({"y": "x"}, "two inputs or outputs would be called 'x'"),
        ({"y": ""}, "may not be empty"),
    ],
)
def test_renaming_refuses(names, words):
    with pytest.raises(ModelError, match=words):
        GRAPH.renamed(names)
