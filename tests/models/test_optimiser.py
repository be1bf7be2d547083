"""An optimised graph gives what the graph as written gives, with fewer nodes."""

import numpy as np
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, Model, compose, ops
from lodserve.models.document import parse_graph
from lodserve.models.optimiser import optimise, rewriting
from support.cases import MODEL_TOLERANCES, assert_outputs, model_cases, model_folders, tensors

RNG = np.random.default_rng(0)
ROWS = LoDTensor(RNG.normal(size=(6, 4)).astype("float32"), lengths=[2, 0, 4])
IDS = LoDTensor([[1], [0], [2], [4], [0], [3]], lengths=[2, 0, 4])
SIGNAL = RNG.normal(size=(2, 9, 4)).astype("float32")


def weight(*shape):
    return RNG.normal(size=shape).astype("float32")


def rows():
    return Input("x", [None, 4], lod_level=1)


def ids():
    return Input("x", [None, 1], "int64", lod_level=1)


def assert_agree(graph, feed, backend="cpu"):
    want = Model(graph, "numpy", optimize=False).run(feed)
    assert_outputs(Model(graph, backend).run(feed), want, MODEL_TOLERANCES)


def optimised_ops(outputs, x):
    graph = compose(outputs if isinstance(outputs, dict) else {"y": outputs}).graph
    assert_agree(graph, {"x": x})
    return [node.op.name for node in optimise(graph).nodes]


@pytest.mark.parametrize("folder", model_folders())
def test_the_sample_models_agree_and_shrink(folder, backend):
    graph = lodserve.load(folder / "model", backend="numpy").graph
    assert len(optimise(graph).nodes) < len(graph.nodes)
    for case in model_cases(folder)[:3]:
        assert_agree(graph, tensors(case["inputs"]), backend)


def test_a_product_takes_in_its_bias_and_activation():
    y = ops.tanh(ops.matmul(rows(), weight(3, 4), transpose_y=True) + weight(1, 3))
    assert optimised_ops(ops.scale(y), ROWS) == ["fc"]


def test_a_bias_after_an_activation_stays_outside():
    y = ops.relu(ops.fc(rows(), weight(4, 3), act="tanh") + weight(3))
    assert optimised_ops(y, ROWS) == ["fc", "add", "relu"]


@pytest.mark.parametrize("shape", [(6, 1), (6, 3), (1,), (1, 1, 3)])
def test_only_a_number_for_each_column_is_a_bias(shape):
    assert optimised_ops(ops.fc(rows(), weight(4, 3)) + weight(*shape), ROWS) == ["fc", "add"]


def test_a_result_that_is_needed_twice_is_not_fused_away():
    hidden = ops.fc(rows(), weight(4, 3))
    assert optimised_ops({"y": ops.relu(hidden), "z": hidden}, ROWS) == ["fc", "relu"]


def test_outputs_keep_their_names_when_copies_go():
    x = rows()
    y = ops.relu(x)
    outputs = {"a": ops.identity(y), "b": ops.scale(y), "c": ops.identity(x)}
    assert optimised_ops(outputs, ROWS) == ["relu", "identity", "identity"]


@pytest.mark.parametrize("padding_idx", [None, 0, -1])
def test_an_fc_of_an_embedding_becomes_one_table(padding_idx):
    vectors = ops.embedding(ids(), weight(5, 4), padding_idx=padding_idx)
    y = ops.fc(vectors, weight(4, 3), weight(3), act="sigmoid")
    assert optimised_ops(y, IDS) == ["embedding"]


def column(*numbers):
    return np.array(numbers, "float32")[:, None]


def subtract_then_weigh(x):
    return ops.fc(ops.fc(x, np.eye(2, dtype="float32"), [-1e6, -1e6]), column(0.1, 0.3))


def weigh_a_difference(x):
    return ops.fc(ops.fc(x, np.array([[-1, -1], [1, 1]], "float32")), column(0.4, 0.3))


def add_after_a_large_bias(x):
    return ops.fc(x, column(1, 0), [-1e6]) + column(-0.3)


def add_after_a_difference(x):
    return x @ column(-1, 1) + column(-0.3)


def add_after_a_query_cancels(x):
    query = ops.sequence_first_step(x) @ np.eye(2, 40, dtype="float32")
    joined = ops.concat([x, ops.sequence_expand_as(query, x)], axis=1)
    return ops.fc(joined, column(0, 1, -1, *[0] * 39), [-0.3])


@pytest.mark.parametrize("rows_given", [1, 50])
@pytest.mark.parametrize(
    "layers",
    [
        subtract_then_weigh,
        weigh_a_difference,
        add_after_a_large_bias,
        add_after_a_difference,
        add_after_a_query_cancels,
    ],
)
def test_large_numbers_that_cancel_leave_the_small_ones_whole(layers, rows_given, backend):
    model = compose({"y": layers(Input("x", [None, 2], lod_level=1))}, backend=backend)
    x = LoDTensor([[1000001.0, 1000002.0]] * rows_given, lengths=[rows_given])
    np.testing.assert_allclose(model.run({"x": x})["y"], 0.7, rtol=1e-6)


@pytest.mark.parametrize("expand", [ops.sequence_expand, ops.sequence_expand_as])
@pytest.mark.parametrize("act", [None, "tanh"])
def test_a_query_is_multiplied_once_for_its_sequence(expand, act):
    x = rows()
    keys = ops.fc(x, weight(4, 40) / 9)
    query = ops.fc(ops.sequence_pool(x, pool_type="sum"), weight(4, 40), act="tanh")
    joined = ops.concat([keys, expand(query, keys)], axis=1)
    got = optimised_ops(ops.fc(joined, weight(80, 1), weight(1), act=act), ROWS)
    assert "concat" not in got
    assert got.index(expand.name) == got.index("add") - 1


def test_a_query_is_not_moved_without_room(monkeypatch):
    monkeypatch.setattr(rewriting, "_ROOM_BYTES", 100)
    x = rows()
    query = ops.fc(ops.sequence_pool(x, pool_type="sum"), weight(4, 40), act="tanh")
    joined = ops.concat([x, ops.sequence_expand(query, x)], axis=1)
    assert optimised_ops(ops.fc(joined, weight(44, 3)), ROWS)[-2:] == ["concat", "fc"]


def test_ids_whose_vectors_only_lend_their_lod_are_still_checked():
    vectors = ops.tanh(ops.embedding(ids(), weight(3, 4)))
    model = compose({"y": ops.sequence_expand_as(Input("query", [None, 2]), vectors)})
    with pytest.raises(InputError, match="holds 4"):
        model.run({"x": IDS, "query": weight(3, 2)})


def test_rows_from_another_lod_are_still_checked():
    x, y, query = rows(), Input("y", [None, 1], lod_level=1), Input("query", [None, 40])
    joined = ops.concat([x, ops.sequence_expand(query, y)], axis=1)
    feed = {"x": ROWS, "y": LoDTensor([[0.0]], lengths=[1]), "query": weight(1, 40)}
    with pytest.raises(InputError, match="in concat"):
        compose({"out": ops.fc(joined, weight(44, 3))}).run(feed)


def test_a_table_is_not_folded_without_room(monkeypatch):
    monkeypatch.setattr(rewriting, "_ROOM_BYTES", 5 * 3 * 4)
    vectors = ops.embedding(ids(), weight(5, 4))
    y = ops.fc(vectors, weight(4, 3)) * ops.fc(vectors, weight(4, 3))
    assert optimised_ops(y, IDS) == ["embedding", "embedding", "fc", "multiply"]


@pytest.mark.parametrize("pool_type", ["sum", "average", "sqrt", "max"])
@pytest.mark.parametrize("shaped", [lambda x: x, lambda x: ops.unsqueeze(x, axes=[-1])])
def test_a_pool_reads_straight_from_the_table(pool_type, shaped):
    vectors = ops.embedding(shaped(ids()), weight(5, 4), padding_idx=0)
    y = ops.sequence_pool(vectors, pool_type=pool_type, pad_value=7.0)
    assert optimised_ops(y, IDS)[-1] == "embedding_pool"


def weighted(function, shares):
    vectors = ops.embedding(ids(), weight(5, 4), padding_idx=0)
    w = Input("w", [None, *shares.shape[1:]], lod_level=shares.lod_level)
    graph = compose({"y": ops.sequence_pool(function(vectors, w), pool_type="average")}).graph
    assert_agree(graph, {"x": IDS, "w": shares})
    return graph


@pytest.mark.parametrize("product", [lambda a, b: a * b, lambda a, b: b * a])
def test_a_pool_weighs_the_rows_as_it_reads_them(product):
    graph = weighted(product, LoDTensor(weight(6, 1), lengths=[[1, 2], [2, 0, 4]]))
    assert [node.op.name for node in optimise(graph).nodes] == ["embedding_pool"]
    with pytest.raises(InputError, match=r"inputs\.w.*same LoD"):
        Model(graph).run({"x": IDS, "w": LoDTensor(weight(6, 1), lengths=[[3], [2, 1, 3]])})


@pytest.mark.parametrize("shares", [ROWS, LoDTensor(weight(1, 1))])
def test_a_factor_that_is_no_ragged_column_is_not_fused(shares):
    assert len(optimise(weighted(ops.multiply, shares)).nodes) == 3


def test_a_fused_lookup_still_checks_its_ids():
    model = compose({"y": ops.sequence_pool(ops.embedding(ids(), weight(3, 4)), pool_type="sum")})
    with pytest.raises(InputError, match=r"inputs\.x: .*holds 4"):
        model.run({"x": IDS})


def test_views_that_cancel_out_go():
    y = ops.reshape(ops.unsqueeze(ops.reshape(rows(), shape=[0, 2, 2]), axes=[1]), shape=[-1, 4])
    assert optimised_ops(ops.relu(y), ROWS) == ["relu"]


def test_views_that_lose_the_lod_stay():
    y = ops.reshape(ops.reshape(rows(), shape=[-1, 2]), shape=[-1, 4])
    assert optimised_ops(y, ROWS) == ["reshape", "reshape"]


def test_pools_read_the_layout_that_they_are_given():
    x = ops.transpose(Input("x", [None, None, 4]), axes=[0, 2, 1])
    y = ops.adaptive_avg_pool1d(ops.max_pool1d(x, kernel_size=2), output_size=3)
    got = optimised_ops(ops.transpose(y, axes=[0, 2, 1]), SIGNAL)
    assert got == ["max_pool1d", "adaptive_avg_pool1d"]


def test_ops_on_weights_are_done_once():
    document = {
        "format": 1,
        "inputs": {"x": {"dtype": "float32", "shape": [None, 4], "lod_level": 1}},
        "weights": {"w": {"dtype": "float32", "shape": [1, 4], "data": [1, 2, 3, 4]}},
        "nodes": [
            {
                "op": "transpose",
                "inputs": {"x": "w"},
                "attrs": {"axes": [1, 0]},
                "outputs": {"out": "t"},
            },
            {"op": "sqrt", "inputs": {"x": "t"}, "outputs": {"out": "root"}},
            {"op": "matmul", "inputs": {"x": "x", "y": "root"}, "outputs": {"out": "y"}},
        ],
        "outputs": ["y"],
    }
    graph = parse_graph(document)
    assert_agree(graph, {"x": ROWS})
    assert [node.op.name for node in optimise(graph).nodes] == ["fc"]


@pytest.mark.parametrize("optimize", [False, True])
def test_ids_of_a_free_length_keep_their_axis_when_it_is_1(optimize):
    graph = compose({"y": ops.embedding(Input("x", [None, None], "int64"), weight(5, 4))}).graph
    assert Model(graph, optimize=optimize).run({"x": [[1], [2]]})["y"].shape == (2, 1, 4)


STEPS = [
    lambda x, w: ops.fc(x, weight(w, 3)),
    lambda x, w: x @ weight(w, 4),
    lambda x, w: ops.sequence_conv(x, weight(3 * w, 2)),
    lambda x, w: x + weight(w),
    lambda x, w: ops.add(weight(w), x),
    lambda x, w: x + x,
    lambda x, w: ops.relu(x),
    lambda x, w: ops.tanh(x),
    lambda x, w: ops.scale(x),
    lambda x, w: ops.identity(x),
    lambda x, w: ops.unsqueeze(x, axes=[1]),
    lambda x, w: ops.unsqueeze(x, axes=[0]),
    lambda x, w: ops.squeeze(x, axes=[1]),
    lambda x, w: ops.squeeze(x, axes=[0]),
    lambda x, w: ops.flatten(x, start_axis=1),
    lambda x, w: ops.reshape(x, shape=[-1, w]),
    lambda x, w: ops.reshape(x, shape=[-1]),
    lambda x, w: ops.transpose(x, axes=[0, 2, 1]),
    lambda x, w: ops.max_pool1d(x, kernel_size=2, padding="same"),
    lambda x, w: ops.sequence_pool(x, pool_type="max"),
]


def test_random_graphs_agree():
    checked = 0
    for seed in range(400):
        rng = np.random.default_rng(seed)
        start = ids() if seed % 2 else ops.unsqueeze(ids(), axes=[-1])
        values = [ops.embedding(start, weight(5, 4), padding_idx=0)]
        for step in rng.choice(STEPS, 12):
            x = values[-1] if rng.random() < 0.8 else values[rng.integers(len(values))]
            try:
                values.append(step(x, max([1, *x.shape[-1:]])))
            except InputError:
                continue
        graph = compose({"y": values[-1], "z": values[rng.integers(len(values))]}).graph
        try:
            Model(graph, "numpy", optimize=False).run({"x": IDS})
        except InputError:
            continue
        print("seed", seed)  # shown if it fails
        assert_agree(graph, {"x": IDS})
        checked += 1
    assert checked > 200
