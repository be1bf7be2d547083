"""Choosing rows, hashing ids and weighing them: against PyTorch and published hashes."""

import numpy as np
import pytest
import torch

from lodserve import Input, InputError, LoDTensor, Model, compose, layers, ops
from lodserve.ops.families.linear import embedding_pool
from support.cases import MODEL_TOLERANCES, assert_outputs
from support.onnx_runtime import RUN_FAILURES, EvaluatedModel, OnnxModel, checked_export

LENGTHS = [5, 0, 1, 700, 12, 0]


def model_of(function, **feed):
    symbols = (Input(n, [None, *x.shape[1:]], x.dtype, x.lod_level) for n, x in feed.items())
    return compose(function(*symbols), backend="cpu")


def answers(function, **feed):
    """From each back end, a tape, ONNX Runtime and ONNX's evaluator."""
    model = model_of(function, **feed)
    file = checked_export(model.graph)
    assert [group.obstacle for group in model.executor().groups] == [None]
    runners = (
        Model(model.graph, "numpy"),
        model,
        model,
        model,
        OnnxModel(file),
        EvaluatedModel(file),
    )
    return [each.run(feed) for each in runners]


def extremes(dtype):
    if np.dtype(dtype).kind == "i":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, -1, 0, 1, limits.max - 1, limits.max], dtype)
    tiny, most = np.finfo(dtype).smallest_normal, np.finfo(dtype).max
    return np.array([np.nan, -np.nan, np.inf, -np.inf, most, -most, tiny, 0.0, -0.0, -1], dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("k", [3, 650])
def test_top_k_is_the_start_of_pytorchs_stable_sort(dtype, k):
    rng = np.random.default_rng(k)
    pool = np.concatenate([extremes(dtype), rng.normal(0, 9, 9).astype(dtype)])
    x = LoDTensor(rng.choice(pool, sum(LENGTHS)), lengths=LENGTHS)
    ranked = [torch.tensor(each).sort(descending=True, stable=True) for each in x.to_sequences()]
    for got in answers(lambda x: ops.sequence_top_k(x, k=k)._asdict(), x=x):
        assert got["out"].lengths == got["indices"].lengths == [np.minimum(LENGTHS, k).tolist()]
        assert got["indices"].data.tolist() == torch.cat([r.indices[:k] for r in ranked]).tolist()
        assert (
            got["out"].data.tobytes() == torch.cat([r.values[:k] for r in ranked]).numpy().tobytes()
        )


def test_the_ids_of_the_best_scores_keep_every_digit():
    ids = LoDTensor(2**62 + np.arange(7), lengths=[[2, 1], [4, 0, 3]])
    scores = LoDTensor(np.array([[1], [4], [2], [3], [9], [7], [8]], "float32"), ids.lod)

    def best(ids, scores):
        return {"best": ops.sequence_gather(ids, ops.sequence_top_k(scores, k=2).indices)}

    for got in answers(best, ids=ids, scores=scores):
        assert (got["best"].data - 2**62).tolist() == [1, 3, 4, 6]
        assert got["best"].lengths == [[2, 1], [2, 0, 2]]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_index_outside_its_own_sequence_is_refused(dtype):
    x = LoDTensor.from_sequences([[1.0, 2.0], [3.0], [4.0, 5.0]])
    good = LoDTensor(np.array([1, 0, 0], dtype), lengths=[1, 1, 1])
    model = model_of(lambda x, i: {"y": ops.sequence_gather(x, i)}, x=x, i=good)
    exported = OnnxModel(checked_export(model.graph))
    for _ in range(3):  # the third is from a tape
        assert model.run({"x": x, "i": good})["y"].data.tolist() == [2, 3, 4]
    for stray in (1, -1, *extremes(dtype)[[0, -1]]):
        feed = {"x": x, "i": LoDTensor(np.array([1, stray, 0], dtype), good.lod)}
        with pytest.raises(InputError, match=f"{stray} at position 1, outside sequence 1 of x"):
            model.run(feed)
        with pytest.raises(RUN_FAILURES, match="inside its sequence"):
            exported.run(feed)
    feed = {"x": x, "i": LoDTensor(good.data, lengths=[2, 1])}
    with pytest.raises(InputError, match="indices has 2 sequences"):
        model.run(feed)
    with pytest.raises(RUN_FAILURES, match="equally many sequences"):
        exported.run(feed)


def test_indices_must_be_grouped_as_the_rows_are():
    x, indices = (LoDTensor([0, 0], lengths=[outer, [1, 1]]) for outer in ([2], [1, 1]))
    with pytest.raises(InputError, match="same outer level"):
        ops.sequence_gather(x, indices)


def splitmix64(seed):
    """In Python's integers, after Vigna's splitmix64.c."""
    z = (seed + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_the_hash_gives_splitmix64s_published_numbers(backend):
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    states = [(1234567 + n * 0x9E3779B97F4A7C15) % 2**64 for n in range(3)]
    assert [*map(splitmix64, states)] == published
    got = ops.hash_bucket(
        np.array(states, "uint64").view("int64"), num_buckets=10**18, backend=backend
    )
    assert got.data.tolist() == [each % 10**18 for each in published]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_every_id_has_the_same_bucket_everywhere(dtype):
    drawn = np.random.default_rng(0).integers(*extremes(dtype)[[0, -1]], 200, dtype)
    ids, counts = np.append(extremes(dtype), drawn), (1, 1000, 2**32, 2**53 + 1, 2**63 - 1)

    def buckets(ids):
        return {f"of{count}": ops.hash_bucket(ids, num_buckets=count) for count in counts}

    want = {f"of{count}": [splitmix64(each) % count for each in ids.tolist()] for count in counts}
    for got in answers(buckets, ids=LoDTensor(ids)):
        assert {name: each.data.tolist() for name, each in got.items()} == want


@pytest.mark.parametrize("step", [1, 1000, 2**10, 2**32, 2**46])
@pytest.mark.parametrize("count", [1000, 1024])
def test_regular_ids_are_spread_evenly(step, count):
    sizes = np.bincount(ops.hash_bucket(np.arange(100 * count) * step, num_buckets=count).data)
    chi_squared = ((sizes - 100) ** 2).sum() / 100
    assert len(sizes) == count
    assert chi_squared < count + 4 * np.sqrt(2 * count)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 16, 27, 150])
def test_a_weighted_lookup_is_pytorchs_embedding_bag(dtype, width):
    rng = np.random.default_rng(width)
    table = rng.normal(size=(30, width)).astype(dtype)
    ids = LoDTensor(rng.integers(30, size=sum(LENGTHS)), lengths=LENGTHS)
    weights = LoDTensor(rng.normal(0, 0.2, sum(LENGTHS)).astype(dtype), ids.lod)
    want = torch.nn.functional.embedding_bag(
        *map(torch.tensor, (ids.data, table, ids.lod[0][:-1])),
        mode="sum",
        per_sample_weights=torch.tensor(weights.data),
        padding_idx=3,
    )
    layer = layers.Embedding(30, width, weight=table, padding_idx=3)
    found = answers(lambda ids, weights: {"y": layer.pool(ids, weights)}, ids=ids, weights=weights)
    for got in [*found, {"y": layer.pool(ids, weights)}]:
        assert_outputs(got, {"y": LoDTensor(want.numpy())}, MODEL_TOLERANCES)


@pytest.mark.parametrize("pool_type", ["sum", "average", "sqrt", "max"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fused_lookup_gives_what_its_parts_give(pool_type, is_weighted):
    rng = np.random.default_rng(0)
    ids = LoDTensor(rng.integers(9, size=sum(LENGTHS)), lengths=LENGTHS)
    weights = LoDTensor(rng.normal(size=(sum(LENGTHS), 1)).astype("float32"), ids.lod)
    attrs = {"pool_type": pool_type, "pad_value": -2.5}
    for width in (1, 4, 7, 16, 27, 64, 65, 150):
        table = rng.normal(0, 0.1, (9, width)).astype("float32")
        table[8, 0] = np.nan
        rows = ops.embedding(ids, table, padding_idx=3, backend="numpy")
        rows = ops.multiply(rows, weights, backend="numpy") if is_weighted else rows
        want = ops.sequence_pool(rows, **attrs, backend="numpy")
        got = embedding_pool(ids, table, weights if is_weighted else None, padding_idx=3, **attrs)
        assert_outputs({"y": got}, {"y": want}, MODEL_TOLERANCES)
