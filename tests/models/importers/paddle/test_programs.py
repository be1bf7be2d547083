"""What the importer makes of a program's names and declarations, sound or not."""

import re
from pathlib import Path

import numpy as np
import pytest

import lodserve
from lodserve import InputError, LoDTensor, ModelError
from lodserve.models.importers.paddle.paddle_op import TABLE


def load(folder):
    return lodserve.load(folder, "numpy")


def test_orders_inputs_and_outputs_by_col(writer):
    writer.feed("b", [-1], col=1)
    writer.feed("a", [-1], col=0)
    writer.op("fetch", {"X": "a"}, "fetch", col=1)
    model = load(writer.save("b"))
    assert (list(model.inputs), list(model.outputs)) == (["a", "b"], ["b", "a"])


def test_a_feed_that_is_overwritten_and_fetched_gets_a_second_name(writer):
    writer.feed("x", [-1])
    writer.op("relu", {"X": "x"}, "x")
    assert load(writer.save("x")).run({"x": [-1, 2]})["x.out"].data.tolist() == [0, 2]


def test_infers_the_lod_levels_that_feeds_need(writer):
    for col, name in enumerate(["words", "dense", "outer", "kept"]):
        writer.feed(name, [5, 2], lod_level=int(name == "kept"), col=col)
    writer.op("elementwise_add", {"X": "words", "Y": "dense"}, "rows")
    writer.op("sequence_pool", {"X": "rows"}, "rows", pooltype="SUM")
    writer.op("sequence_pool", {"X": "rows"}, "rows", pooltype="SUM")
    writer.op("sequence_expand", {"X": "rows", "Y": "outer"}, "out", ref_level=1)
    inputs = load(writer.save("out", "kept")).inputs
    assert [each.lod_level for each in inputs.values()] == [2, 0, 2, 1]
    assert [each.declared_shape[0] for each in inputs.values()] == [None, 5, None, None]


def test_keeps_a_lod_that_paddle_2_loses_if_a_later_op_needs_it(writer):
    writer.message.version.version = 2006002
    writer.feed("x", [-1, 1], lod_level=1)
    writer.op("abs", {"X": "x"}, "sizes")
    writer.op("sequence_pool", {"X": "sizes"}, "out", pooltype="SUM")
    x = LoDTensor([[-1.0], [2.0], [-4.0]], lengths=[2, 1])
    assert load(writer.save("out")).run({"x": x})["out"].data.tolist() == [[3], [4]]


def test_reads_an_attr_from_a_variable(writer):
    writer.feed("x", [-1, 2])
    writer.op("fill_constant", {}, "axis", shape=[1], dtype=2, value=1.0)
    writer.op("reduce_sum", {"X": "x"}, "out")
    writer.block.ops[-1].attrs.add(name=b"dim", type=14, vars=[b"axis"])
    assert load(writer.save("out")).run({"x": [[1, 2], [3, 4]]})["out"].data.tolist() == [3, 7]


def test_folds_what_is_constant(writer):
    writer.feed("x", [-1, 2])
    writer.weight("w", np.ones((2, 3), "float32"))
    writer.op("transpose2", {"X": "w"}, "turned", axis=[1, 0])
    writer.op("matmul", {"X": "x", "Y": "turned"}, "out", transpose_Y=True)
    (node,) = load(writer.save("out")).graph.nodes
    assert (node.op.name, node.origin) == ("matmul", "Paddle's matmul that writes 'out'")


@pytest.mark.filterwarnings("error")
def test_a_dropout_that_was_saved_for_training_runs_as_in_inference(writer):
    writer.feed("x", [-1])
    writer.op("dropout", {"X": "x"}, "out", is_test=False, dropout_prob=0.25)
    assert load(writer.save("out")).run({"x": [4]})["out"].data.tolist() == [3]


def test_a_squeeze_without_axes_batches_but_never_takes_a_lone_row(writer):
    writer.feed("x", [-1, 1, 2])
    writer.op("squeeze2", {"X": "x"}, "out")
    model = lodserve.load(writer.save("out"))
    assert model.batches
    for rows in (2, 3, 4, 0):  # enough calls for a tape
        assert model.run({"x": np.ones((rows, 1, 2))})["out"].shape == (rows, 2)
    with pytest.raises(InputError, match=r"axis 0 of \[1, 1, 2\] has size 1"):
        model.run({"x": np.ones((1, 1, 2))})


def test_lists_all_that_is_unsupported_at_once(writer):
    writer.feed("x", [-1, 2])
    writer.feed("halves", [-1], "float16", col=1)
    for name in "abc":
        writer.declare(name, [-1, 2])
    writer.op("conv9d", {"X": "x"}, "a")
    writer.op("relu", {"X": "a", "Gate": "x"}, "b")
    writer.op("matmul", {"X": "b", "Y": "b"}, "c", head_number=2)
    writer.op("tanh", {"X": "c"}, "c", gain=2, use_cudnn=True)
    writer.op("warp", {"X": "c"}, "unused")
    with pytest.raises(ModelError) as caught:
        load(writer.save("c"))
    assert caught.value.message.partition(": ")[2].split("; ") == [
        "the op 'conv9d'",
        "the op 'warp'",
        "feed with 'halves' of dtype float16",
        "relu with the input 'Gate'",
        "matmul with head_number=2",
        "tanh with gain=2",
    ]


@pytest.mark.parametrize(
    ("ops", "words"),
    [
        ([("sum", {"X": "x out"}, "a", {}), ("relu", {"X": "a"}, "out", {})], "cycle.*'out'"),
        ([("relu", {"X": "out"}, "out", {})], "cycle.*'out'"),
        ([("relu", {"X": "ghost"}, "out", {})], "'ghost', which is undefined"),
        ([("relu", {"X": "x"}, "other", {})], "'out', which is undefined"),
        ([("relu", {"X": "x x"}, "out", {})], "X must be one variable"),
        ([("relu", {}, "out", {})], "X must be one variable"),
        ([("softmax", {"X": "x"}, "out", {"axis": "last"})], "axis has the wrong type"),
        ([("softmax", {"X": "x"}, "out", {"axis": 2})], "softmax that writes 'out': axis 2"),
        ([("fill_constant", {}, "out", {"shape": [2**20, 2**20]})], "cannot make a constant"),
        ([("fill_constant", {}, "out", {"shape": [-1]})], "cannot make a constant"),
        ([("fill_constant", {}, "out", {"str_value": "x"})], "str_value is no number"),
        (
            [
                ("fill_constant", {}, "row", {"shape": [2**20]}),
                ("fill_constant", {}, "column", {"shape": [2**20, 1]}),
                ("elementwise_add", {"X": "row", "Y": "column"}, "out", {}),
            ],
            "over the limit",
        ),
    ],
)
def test_refuses_a_broken_program(writer, ops, words):
    writer.feed("x", [-1, 2])
    for op_type, inputs, outputs, attrs in ops:
        writer.op(op_type, inputs, outputs, **attrs)
    with pytest.raises(ModelError, match=words):
        load(writer.save("out"))


def test_refuses_a_program_that_is_not_for_inference(writer):
    writer.feed("x", [-1, 2])
    with pytest.raises(ModelError, match="no fetch ops"):
        load(writer.save())


def test_the_manual_lists_every_op_type():
    page = (Path(__file__).parents[4] / "docs" / "paddle.md").read_text()
    table = page.partition("| Family |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(TABLE)
