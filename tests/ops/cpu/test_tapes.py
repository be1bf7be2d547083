"""A tape gives what its function would, for batches that it was not recorded from."""

import gc
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lodserve
from lodserve import Input, InputError, LoDTensor, compose, layers, ops
from lodserve.ops.backend import ONLY_VIEWS
from lodserve.ops.backend_choice import backend_for
from lodserve.ops.batches import join_batches
from lodserve.ops.cpu import threads
from lodserve.ops.cpu.jit import kernel as kernels
from lodserve.ops.cpu.kernels import activations
from lodserve.ops.cpu.tapes import Tapes, recorder, tape
from lodserve.ops.cpu.tapes.recorder import Recorder
from lodserve.ops.families.quantized import QUANTIZED
from lodserve.ops.inputs import tensors_in
from lodserve.ops.lod import Level, join_levels
from lodserve.ops.tensor import Constant, Tensor
from support.cases import (
    MODEL_TOLERANCES,
    assert_outputs,
    batching_model_folders,
    model_cases,
    model_folders,
    tensors,
)
from support.draws import CALLS, Draw, draw_call
from support.texts import TINY, job_for, recorded, tiny_models

CPU = backend_for("cpu")


def repeated(tensor, times):
    if not times:  # the same sequences, all empty
        levels = [*tensor.levels[:-1], *(Level(0 * last.offsets) for last in tensor.levels[-1:])]
        return LoDTensor.trusted(tensor.data[:0], tuple(levels))
    rows = np.concatenate([np.roll(tensor.data, shift) for shift in range(times)])
    return LoDTensor.trusted(rows, join_levels([tensor.levels] * times))


def outcome(run, batch):
    try:
        return [
            (t.dtype, t.shape, t.lod, np.nan_to_num(t.data, nan=7).tolist()) for t in run(batch)
        ]
    except InputError as error:
        return str(error)


def as_function(call, d):
    """The call as a function of its tensors, but for weights that are drawn to be constants."""
    found = tensors_in(call.op.inputs, call.arguments)
    constants = {
        id(t): Constant.of(t) for slot, t in found if slot.constraint.is_weight and d.one_of(0, 1)
    }
    given = [(slot, t) for slot, t in found if id(t) not in constants]

    def function(on, batch):
        taken = constants | {id(t): new for (_, t), new in zip(given, batch, strict=True)}
        arguments = [
            [taken[id(t)] for t in each] if type(each) is list else each and taken[id(each)]
            for each in call.arguments
        ]
        with np.errstate(all="ignore"):
            return call.op.plan(arguments, call.attrs).compute(on)

    varies = [t.ndim and not slot.constraint.is_weight for slot, t in given]
    declared = [
        Tensor.declare(t.dtype, (None, *t.shape[1:]) if free else t.shape, t.lod_level)
        for (_, t), free in zip(given, varies, strict=True)
    ]
    return function, [t for _, t in given], varies, declared


@pytest.mark.parametrize("op", ops.all_ops().values(), ids=lambda op: op.name)
def test_an_op_is_declared_tapeable_just_if_an_example_of_it_can_be_recorded(op):
    def is_recorded(example, seed):
        function, first, _, declared = as_function(op.bind_example(example), Draw([seed]))
        return Recorder(declared, first).record(function) is None

    found = any(is_recorded(example, seed) for example in op.examples for seed in range(8))
    assert found == op.tapeable or not op.is_built_in


def test_an_int8_twin_is_as_tapeable_as_its_original():
    assert [twin.tapeable for twin in QUANTIZED.values()] == [op.tapeable for op in QUANTIZED]


@pytest.mark.parametrize("op_name", CALLS)
def test_every_op_gives_the_same_bits_and_errors_from_a_tape(op_name):
    op, played = ops.find_op(op_name), 0
    for seed in range(120):
        d = Draw([seed, 2, *op_name.encode()])
        try:
            function, first, varies, declared = as_function(op.bind(*draw_call(d, op)), d)
        except InputError:
            continue
        is_view = CPU.tape_obstacle(function, declared) == ONLY_VIEWS
        played += is_view and all(t.data.size for t in [*first, *function(CPU, first)])
        tapes = Tapes(CPU, function, declared)
        # Mostly all inputs grow alike. Where they do not, the rule may have to refuse them.
        for times in (1, 1, 3, 2, 0, 5, None, None):
            batch = [
                repeated(t, d.one_of(0, 1, 2) if times is None else times) if free else t
                for t, free in zip(first, varies, strict=True)
            ]
            played += times == 3 and any(
                type(each.play(batch, None)) is list for each in tapes.tapes
            )
            assert outcome(tapes.run, batch) == outcome(lambda b, r=function: r(CPU, b), batch), (
                seed
            )
    assert bool(played) == op.tapeable


def python_calls(function):
    events = []
    sys.setprofile(lambda _, event, __: events.append(event))
    function()
    sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("folder", model_folders())
def test_a_model_gives_the_recorded_answers_from_its_tapes(folder):
    model = lodserve.load(folder / "model", backend="cpu")
    for case in 3 * model_cases(folder):
        got = model.run(tensors(case["inputs"]))
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


def deep_model(depth, width=8):
    x = layers.Embedding(10, width, seed=0)(Input("ids", [None, 1], "int64", lod_level=1))
    for seed in range(depth):
        x = x + layers.GRU(width, width, seed=seed)(x)
    return compose({"steps": x, "pooled": ops.sequence_pool(x, pool_type="max")})


def sentences(*lengths):
    return {"ids": LoDTensor(np.arange(sum(lengths))[:, None] % 10, lengths=lengths)}


def warmed(model):
    for _ in range(3):
        model.run(sentences(3, 2))
    return model


def test_a_deep_model_takes_no_more_python_than_a_shallow_one():
    shallow, deep, batch = warmed(deep_model(1)), warmed(deep_model(20)), sentences(4, 0, 9)
    assert python_calls(lambda: deep.run(batch)) == python_calls(lambda: shallow.run(batch))


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("rows", [0, 1, 700, 5_000, 60_000])
def test_batches_past_each_limit_of_a_tape_get_the_same_answer(rows, thread_count, monkeypatch):
    monkeypatch.setattr(threads, "THREADS", thread_count)
    batch = sentences(rows // 2, 0, rows - rows // 2)
    want = lodserve.Model(deep_model(2, 32).graph, "numpy").run(batch)
    assert_outputs(warmed(deep_model(2, 32)).run(batch), want, MODEL_TOLERANCES)


@pytest.mark.parametrize("folder", batching_model_folders())
def test_a_batch_gets_the_same_bits_in_pieces(folder, monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)
    model = lodserve.load(folder / "model", backend="cpu")
    case = max(model_cases(folder), key=lambda each: model.estimate(tensors(each["inputs"])).work)
    small = tensors(case["inputs"])
    times = 1 + 100_000_000 // model.estimate(small).work
    large = {name: join_batches([each] * times) for name, each in small.items()}
    want = {name: join_batches([each] * times) for name, each in model.run(small).items()}
    for _ in range(3):  # the third is from a tape
        assert_outputs(model.run(large), want, {"float32": (0, 0)})


def test_a_piece_that_the_tape_does_not_fit_runs_by_itself(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    rows_off_the_tape = []

    def function(on, batch):
        (x,) = batch
        if on is CPU:
            rows_off_the_tape.append(len(x.data))
        data = on.activate(x.data, "relu") if x.levels[0].count == 1 else x.data
        return [LoDTensor.trusted(on.activate(data, "relu"), x.levels)]

    tapes = Tapes(CPU, function, [Tensor.declare("float32", [None, 64], 1)], is_batchable=True)
    data = np.random.default_rng(0).standard_normal((20_000, 64), "float32")
    for _ in range(3):
        (got,) = tapes.run([LoDTensor(data, lengths=[4000, 6000, 10_000])])
    assert rows_off_the_tape == [20_000, 20_000, 10_000]
    np.testing.assert_array_equal(got.data, np.maximum(data, 0))


def test_a_fault_in_a_piece_is_placed_in_the_whole_batch(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    model, ids = warmed(deep_model(2, 32)), np.zeros((6000, 1), "int64")
    ids[5990] = 10
    with pytest.raises(InputError, match="10 at position 5990"):
        model.run({"ids": LoDTensor(ids, lengths=[100] * 60)})


@pytest.mark.parametrize("stray", [10, -1, 2**62])
def test_an_id_out_of_range_is_still_refused(stray):
    with pytest.raises(
        InputError, match=f"inputs.ids: in embedding .* holds {stray} at position 1"
    ):
        warmed(deep_model(1)).run({"ids": LoDTensor([[0], [stray]], lengths=[2])})


def test_a_faulty_batch_is_refused_even_if_its_result_could_never_be_allocated():
    x, y = Input("x", [None, 200_000]), Input("y", [None], "int32", lod_level=1)
    model, row = compose({"out": ops.sequence_expand_as(x, y)}), np.ones((1, 200_000), "float32")
    for _ in range(3):
        model.run({"x": row, "y": LoDTensor([0], lengths=[1])})
    with pytest.raises(InputError, match="but y has 2 sequences"):
        model.run({"x": row, "y": LoDTensor(np.zeros(10**7, "int32"), lengths=[1, 10**7 - 1])})


def test_no_tape_keeps_the_bounds_of_many_windows():
    x = np.ones((1, 1, 2), "float32")
    ops.adaptive_avg_pool1d(x, output_size=10**5)
    tracemalloc.start()
    for _ in range(5):
        ops.adaptive_avg_pool1d(x, output_size=10**5)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 8 * 10**5


def test_results_outlive_later_runs():
    model = warmed(deep_model(2))
    kept = model.run(sentences(3, 2))
    want = {name: LoDTensor(each.data.copy(), each.lod or None) for name, each in kept.items()}
    model.run(sentences(1, 7))
    assert_outputs(kept, want)


def test_a_view_stays_a_view():
    x = np.ones((4, 6), "float32")
    assert all(np.shares_memory(ops.flatten(x).data, x) for _ in range(5))


def test_threads_play_one_tape_at_once():
    model, batches = warmed(deep_model(3, 64)), [sentences(n, 200 - n) for n in range(16)]
    wanted = [model.run(batch)["steps"].data for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(pool.map(model.run, batches * 8), wanted * 8, strict=True):
            np.testing.assert_array_equal(got["steps"].data, want)


def test_ops_without_a_kernel_run_between_tapes():
    x = Input("x", [None, 4])
    first = layers.Linear(4, 4, seed=0)(x)
    views = {"flat": ops.reshape(first, shape=[-1]), "first": first, "same": ops.identity(x)}
    model = compose({"y": ops.tanh(ops.softsign(first)) * first, **views})
    reference = lodserve.Model(model.graph, "numpy")
    for rows in (3, 3, 3, 1, 1, 8):
        batch = {"x": np.random.default_rng(rows).normal(size=(rows, 4)).astype("float32")}
        assert_outputs(model.run(batch), reference.run(batch), MODEL_TOLERANCES)


def test_a_dropped_model_frees_its_weights_at_once():
    graph = deep_model(1).graph
    warmed(lodserve.Model(graph, "cpu"))  # compiling leaves cycles
    gc.collect()
    gc.disable()
    try:
        model = warmed(lodserve.Model(graph, "cpu"))
        weights = [weakref.ref(each.data) for each in graph.weights.values()]
        del model, graph
        assert all(each() is None for each in weights)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "unfit",
    [
        LoDTensor(np.ones((4, 2)), lengths=[4]),
        LoDTensor(np.ones((4, 2), "int32"), lengths=[4]),
        LoDTensor(np.ones((4, 3), "float32"), lengths=[4]),
        LoDTensor(np.ones((4, 2, 1), "float32"), lengths=[4]),
        LoDTensor(np.ones((4, 2), "float32")),
        LoDTensor.trusted(np.ones((4, 4), "float32")[:, ::2], (Level(np.array([0, 4])),)),
        LoDTensor.trusted(np.ones((4, 2), "float32"), (Level(np.array([0, 5])),)),
    ],
    ids=["dtype", "kind", "width", "rank", "no LoD", "strides", "offsets"],
)
def test_a_tape_declines_an_array_that_its_kernels_would_misread(unfit):
    fit = LoDTensor(np.ones((4, 2), "float32"), lengths=[4])
    tapes = Tapes(
        CPU,
        lambda on, batch: [ops.tanh(*batch, backend=on)],
        [Tensor.declare("float32", [None, 2], 1)],
    )
    tapes.run([fit]), tapes.run([fit])
    (only,) = tapes.tapes
    assert type(only.play([fit], None)) is list
    assert only.play([unfit], None) is tape.Declined.UNFIT


def test_a_tape_fails_at_a_kernel_that_its_player_does_not_know(monkeypatch):
    CPU.warm_up()
    monkeypatch.setattr(kernels, "_KERNELS", [*kernels._KERNELS])
    monkeypatch.setattr(activations, "activate", kernels.kernel(activations.activate.function))
    tapes = Tapes(
        CPU,
        lambda on, batch: [LoDTensor.trusted(on.activate(batch[0].data, "relu"))],
        [Tensor.declare("float32", [None])],
    )
    for value in (1, 2, 3, 4):
        x = LoDTensor(np.array([-value, value], "float32"))
        assert tapes.run([x])[0].data.tolist() == [0, value]
    assert tapes.tapes[0].play([x], None) is tape.Declined.UNFIT


@pytest.mark.parametrize("declared", [{}, {"tapeable": True}])
def test_an_op_of_a_plug_in_runs_every_time_unless_it_is_tapeable(declared, monkeypatch):
    monkeypatch.setattr("lodserve.ops.registry._REGISTRY", dict(ops.all_ops()))
    runs = []

    @ops.op(domain="org.example", **declared)
    def counted(x: ops.Floats) -> ops.Plan:
        return ops.Plan(x, lambda on: runs.append(1) or on.activate(x.data, "relu"))

    model, x = compose({"y": counted(Input("x", [None]))}), np.ones(3, "float32")
    for _ in range(2):
        runs.clear()
        for _ in range(5):
            counted(x), model.run({"x": x})
    assert len(runs) == (0 if declared else 10)


def obstacles(model):
    return [group.obstacle for group in model.executor().groups]


def assert_runs_on_one_tape(model, batches, monkeypatch):
    assert obstacles(model) == [None]
    monkeypatch.setattr(threads, "THREADS", 1)
    wanted = [model.run(batch) for batch in 3 * batches][: len(batches)]
    monkeypatch.setattr(ops.Plan, "compute", lambda *_: pytest.fail("an op ran off the tape"))
    for batch, want in zip(batches, wanted, strict=True):
        assert_outputs(model.run(batch), want, {"float32": (0, 0)})


@pytest.mark.parametrize("folder", tiny_models())
def test_an_encoder_runs_on_one_tape(folder, monkeypatch):
    model = lodserve.load(folder, "cpu")
    batches = list(job_for(model, recorded(folder / "cases.json")).batches(100))
    assert_runs_on_one_tape(model, batches, monkeypatch)


def test_masks_transposes_and_reductions_are_on_the_tape(monkeypatch):
    x, ids = Input("x", [None, 3, 4, 5]), Input("ids", [None, 3, 5], "int64")
    y = ops.exp(x * np.arange(3, dtype="float32").reshape(1, 3, 1, 1))
    y = ops.reduce_mean(ops.transpose(ops.tile(y, repeats=[2, 1]), axes=[0, 2, 1, 3]), axes=[1])
    mask = ops.logical_and(ops.not_equal(ids, 0), ops.logical_not(ops.less(y, 1.0)))
    y = ops.stack([ops.where(mask, y, -9.0), ops.cast(mask, dtype="float32")], axis=1)
    model = compose({"y": ops.log_softmax(ops.slice(y, axes=[3], starts=[1], ends=[4])), "m": mask})
    batches = [
        {"x": d.weight(n, 3, 4, 5).astype("float32"), "ids": d.dense(n, 3, 5, dtype="int64")}
        for d, n in ((Draw([n]), n) for n in (2, 7))
    ]
    assert_runs_on_one_tape(model, batches, monkeypatch)
    monkeypatch.undo()
    for batch in batches:
        assert_outputs(model.run(batch), lodserve.Model(model.graph, "numpy").run(batch))


def test_every_pooling_is_on_the_tape_with_the_prompt_too(tmp_path, monkeypatch):
    folder = shutil.copytree(TINY / "roberta_embed", tmp_path / "model")
    pooling = folder / "1_Pooling" / "config.json"
    pooling.write_text(json.dumps(recorded(pooling) | {"include_prompt": True}))
    model = lodserve.load(folder, "cpu")
    batches = list(job_for(model, recorded(folder / "cases.json")).batches(100))
    assert_runs_on_one_tape(model, batches, monkeypatch)


def test_a_prompt_may_leave_nothing_to_pool_but_its_length_is_checked():
    model, ids = lodserve.load(TINY / "roberta_embed", "cpu"), LoDTensor([0, 9, 2], lengths=[3])
    for _ in range(3):
        assert not model.run({"input_ids": ids, "prompt_length": [[3]]})["embedding"].data.any()
    with pytest.raises(InputError, match=r"inputs.prompt_length: .* holds -1"):
        model.run({"input_ids": ids, "prompt_length": [[-1]]})


_X, _IDS = Input("x", [None, 4], lod_level=1), Input("ids", [None, 1], "int32", lod_level=1)
_FREE = Input("free", [None, 2, None])


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (ops.cumsum(_X), "the op is not declared tapeable"),
        (_IDS + _IDS, "needs NumPy for int32 of these shapes, with these attrs"),
        (ops.softmax(_X, axis=0), "needs NumPy for float32 of these shapes, with these attrs"),
        (ops.cast(_IDS, dtype="float32"), "needs NumPy to convert int32 to int64"),
        (ops.embedding(_IDS, [[1.0]]), "needs NumPy to check int32 ids; a tape checks int64"),
        (ops.lod_reset(_X, Input("y", [None], "int64")), "needs the values of an input"),
        (ops.lod_reset(_X, target_lod=[0, 12]), "its result has a new LoD"),
        (ops.concat([_X, _X], axis=0), "needs NumPy to compute with the lengths"),
        (ops.max_pool1d(_FREE, kernel_size=2), "an input has a free size besides its rows"),
        (ops.tanh(_FREE), "its result has a free size besides its rows"),
        (ops.unsqueeze(_X, axes=[1]), "computes nothing"),
    ],
)
def test_a_node_that_is_off_the_tape_says_why(output, reason):
    (obstacle,) = obstacles(compose({"out": output}, backend="cpu"))
    assert obstacle.startswith(reason)


def test_a_model_too_long_for_one_tape_has_several(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_INSTRUCTIONS", 600)
    model, batch = warmed(deep_model(12)), sentences(4, 0, 9)
    want = lodserve.Model(model.graph, "numpy").run(batch)
    assert len(obstacles(model)) > 1
    monkeypatch.setattr(ops.Plan, "compute", lambda *_: pytest.fail("an op ran off the tape"))
    assert_outputs(model.run(batch), want, MODEL_TOLERANCES)


_COUNT_TAPES = f"""
import gc, lodserve
from lodserve.ops.cpu.tapes import Tape
model = lodserve.load({str(TINY / "bert_embed")!r}, "cpu")
for _ in range(4):
    answer = lodserve.ops.tanh(model.embed(["It rains.", "Ada lives in London."]), backend="cpu")
print(sum(type(each) is Tape for each in gc.get_objects()), answer.data.tobytes().hex())
"""


def test_one_switch_turns_all_tapes_off_and_changes_no_bit():
    on, off, wrong = (
        subprocess.run(
            [sys.executable, "-c", _COUNT_TAPES],
            env=os.environ | {"LODSERVE_TAPES": setting},
            capture_output=True,
            text=True,
        )
        for setting in ("", "0", "no")
    )
    count, answer = on.stdout.split()
    assert (count, off.stdout.split()) == ("2", ["0", answer])
    assert "LODSERVE_TAPES must be 0 or 1, got 'no'" in wrong.stderr
