"""Seeded random calls against the numpy back end, on shapes that take every dispatch path.

Each input has an allocation to itself, so that the sanitizers see any access outside it.
"""

import dataclasses
import itertools

import numpy as np
import pytest
from hostshim import ledger

from lodserve import LoDTensor, ops
from lodserve.ops.cuda import CudaBackend
from lodserve.ops.cuda.tuning import Tuning
from lodserve.ops.families.linear import embedding_pool
from support.cases import assert_outputs, assert_same

# Thresholds so low that small inputs take the paths of large ones.
TINY = Tuning(
    threads=16,
    columns=8,
    turns=3,
    context_bytes=512,
    reduce_columns=4,
    usual_rows=2,
    most_rows=3,
    piece_rows=2,
    staged_bytes=512,
    staged_window=6,
    score_bytes=64,
)
TOLERANCES = {"float32": (2e-5, 2e-5), "float64": (1e-9, 1e-9)}


class Trial:
    """Draws inputs, and holds the cuda back end to the numpy one on them."""

    def __init__(self, tuning, dtype, large):
        self.tuning, self.dtype, self.large = tuning, np.dtype(dtype), large
        self.cuda = CudaBackend(tuning)
        self.rng = np.random.default_rng(7)

    def tune(self, **changes):
        self.cuda = CudaBackend(dataclasses.replace(self.tuning, **changes))

    def batches(self):
        """Lengths: only empty ones, a mixture, many short, one very long, and both of those."""
        many, long = (3000, 40_000) if self.large else (40, 150)
        short = self.rng.integers(0, 4, many).tolist()
        return [[0, 0], [0, 5, 1, 0, 0, 17, 2, 0], short, [long], [*short[:20], long, 0, long // 3]]

    def shapes(self):
        """Lengths with row sizes: whole vectors, odd, none, and more than a block is wide."""
        for lengths, size in itertools.product(self.batches(), (1, 3, 8)):
            yield lengths, size
        for size in (0, 133, 1100) if self.large else (0, 13, 44):
            yield [3, 0, 2100 if size == 133 else 30, 1], size

    def floats(self, *shape, scale=1.0):
        return (scale * self.rng.standard_normal(shape)).astype(self.dtype)

    def awkward(self, *shape):
        """Full of ties, with a few NaNs and infinities."""
        x = self.floats(*shape, scale=3).round()
        if x.size:
            x.flat[self.rng.integers(0, x.size, 6)] = [np.nan] * 3 + [np.inf, -np.inf, -np.inf]
        return x

    def ids(self, below, lengths):
        return ragged(self.rng.integers(0, below, (sum(lengths), 1)), lengths)

    def place(self, value):
        """On the device, one time in four a number past a 16-byte boundary."""
        if isinstance(value, list):
            return [self.place(each) for each in value]
        tensor, skip = LoDTensor(value), int(self.rng.random() < 0.25)
        flat = np.concatenate([np.zeros(skip, tensor.dtype), tensor.data.reshape(-1)])
        return LoDTensor(self.cuda.xp.asarray(flat)[skip:].reshape(tensor.shape), tensor.lod)

    def check(self, op, *inputs, **attrs):
        placed = [each if each is None else self.place(each) for each in inputs]
        got, want = op(*placed, **attrs, backend=self.cuda), op(*inputs, **attrs, backend="numpy")
        if isinstance(want, tuple):
            assert_outputs(got._asdict(), want._asdict(), TOLERANCES)
        else:
            assert_same(got, want, TOLERANCES)

    def assert_launched(self, *kernels):
        if self.cuda.xp.__spec__ is None:  # only the stand-in keeps count
            assert set(kernels) <= set(ledger.launches)


def ragged(data, lengths):
    return LoDTensor(data, lengths=[lengths])


@pytest.fixture(params=["tiny-float32", "tiny-float64", "default-float32"])
def trial(request, cupy):
    tuning, dtype = request.param.split("-")
    return Trial(TINY if tuning == "tiny" else Tuning(), dtype, large=tuning == "default")


def test_pooling(trial):
    kinds = itertools.cycle(["sum", "average", "sqrt", "first", "last"])
    for lengths, size in trial.shapes():
        x = ragged(trial.awkward(sum(lengths), size), lengths)
        trial.check(ops.sequence_pool, x, pool_type="max", pad_value=-2.5, return_index=True)
        trial.check(ops.sequence_pool, x, pool_type="sum")
        x = ragged(trial.floats(sum(lengths), size), lengths)
        trial.check(ops.sequence_pool, x, pool_type=next(kinds), pad_value=0.1 * (size % 2))
    trial.assert_launched("reduce_rows", "merge_partials", "gather_ends")


def test_pooling_of_looked_up_rows(trial):
    kinds = itertools.cycle(["sum", "max", "average", "sqrt"])
    for lengths, size in trial.shapes():
        ids, table = trial.ids(9, lengths), trial.floats(9, size)
        attrs = {"padding_idx": 2, "pool_type": next(kinds)}
        trial.check(embedding_pool, ids, table, **attrs)
        trial.check(embedding_pool, ids, table, trial.floats(sum(lengths), 1), **attrs)
    trial.assert_launched("reduce_indexed_rows")


def test_gradients(trial):
    lengths = [0, 5, 1, 0, 37, 2]
    x = ragged(trial.awkward(sum(lengths), 4), lengths)
    for kind in ("sum", "average", "sqrt", "max", "first", "last"):
        trial.check(ops.sequence_pool_grad, x, trial.floats(6, 4), pool_type=kind)
    y = ragged(np.zeros(34), [1, 0, 30, 1, 2, 0])
    trial.check(ops.sequence_expand_grad, x, y, trial.floats(30 + 2 * 37, 4))


def test_softmax(trial):
    for lengths in trial.batches():
        for draw in (trial.floats, trial.awkward):
            trial.check(ops.sequence_softmax, ragged(40 * draw(sum(lengths)), lengths))
    masked = np.array([-np.inf, -np.inf, 1, -np.inf, -np.inf, np.inf, 1, np.nan], trial.dtype)
    trial.check(ops.sequence_softmax, ragged(masked, [3, 2, 2, 1]))
    trial.assert_launched("normalise", "merge_partials")


def test_moving_rows(trial):
    for lengths, size in trial.shapes():
        x = ragged(trial.floats(sum(lengths), size), lengths)
        trial.check(ops.sequence_expand_as, trial.floats(len(lengths), size), x)
        trial.check(ops.sequence_reverse, x)
        trial.check(ops.embedding, trial.ids(5, lengths), trial.floats(5, size), padding_idx=1)
    x = ragged(trial.rng.integers(-(2**62), 2**62, (9, 3)), [4, 0, 5])
    trial.check(ops.sequence_expand, x, ragged(np.zeros(7), [2, 3, 2]))
    trial.check(ops.sequence_pad, x, np.array([1, 2, 3]))
    trial.check(ops.sequence_concat, [x, x])
    trial.assert_launched("gather_rows", "gather_runs")


def test_scatter(trial):
    lengths = [0, 200, 3]
    updates = ragged(trial.floats(203, 1), lengths)
    for size in (1, 70):
        trial.check(ops.sequence_scatter, trial.floats(3, size), trial.ids(size, lengths), updates)


def test_sliding_windows(trial):
    rng = trial.rng
    for _ in range(150 if trial.large else 25):
        length = int(rng.choice([1, 7, 33, 1000 if trial.large else 60]))
        size = int(rng.integers(1, rng.choice([5, length + 2])))
        padding = rng.integers(0, size, 2).tolist()
        if length + sum(padding) < size:
            continue
        layout, channels = str(rng.choice(["NCL", "NCL", "NLC"])), int(rng.choice([3, 8]))
        x = trial.awkward(*((3, channels, length) if layout == "NCL" else (2, length, channels)))
        attrs = {
            "kernel_size": size,
            "stride": int(rng.choice([1, 2, 3, size, length + 5])),
            "padding": padding,
            "ceil_mode": bool(rng.integers(2)),
            "data_format": layout,
        }
        trial.check(ops.max_pool1d, x, return_mask=True, **attrs)
        trial.check(ops.avg_pool1d, x, exclusive=bool(rng.integers(2)), **attrs)
    trial.assert_launched("reduce_windows", "reduce_staged_windows")


def test_adaptive_windows(trial):
    for length, count in [(1, 4), (5, 13), (37, 1), (37, 10), (40, 20), (301, 2), (301, 100)]:
        x = trial.awkward(2, 15 if trial.large else 2, length)
        trial.check(ops.adaptive_max_pool1d, x, output_size=count, return_mask=True)
        trial.check(ops.adaptive_avg_pool1d, x, output_size=count)


def test_one_window_over_a_long_line(trial):
    length = 40_000 if trial.large else 70
    for layout, shape in [("NCL", (2, 1, length)), ("NLC", (2, length, 4))]:
        for x in (trial.awkward(*shape), trial.floats(*shape)):
            attrs = {"output_size": 1, "data_format": layout}
            trial.check(ops.adaptive_max_pool1d, x, return_mask=True, **attrs)
            trial.check(ops.adaptive_avg_pool1d, x, **attrs)
        attrs = {"kernel_size": length + 2, "padding": 1, "data_format": layout}
        trial.check(ops.avg_pool1d, x, exclusive=False, **attrs)
    trial.assert_launched("merge_partials", "reduce_windows")


def test_argmax_takes_the_first_nan(trial):
    x = trial.awkward(3, 9, 4)
    x[1, 2:7], x[2, :, 1:] = np.nan, np.nan
    for axis in range(3):
        trial.check(ops.argmax, x, axis=axis)
    trial.check(ops.ctc_greedy_decoder, ragged(x.reshape(-1, 4), [20, 7]), blank=0)


def test_convolutions(trial):
    lengths = [0, 5, 1, 0, 37, 2]
    for size, reach, start in [(1, 1, 0), (3, 3, None), (8, 4, -6), (12, 7, 2), (0, 2, 0)]:
        x = ragged(trial.floats(sum(lengths), size), lengths)
        weight, bias = trial.floats(reach * size, 4, scale=0.3), trial.floats(4)
        attrs = {"filter_size": reach, "padding_start": start}
        trial.check(ops.sequence_conv, x, weight, bias, act="tanh", **attrs)
        trial.check(ops.row_conv, x, trial.floats(reach, size), act="relu")


def test_dense(trial):
    for rows, size in [(0, 4), (1, 1), (7, 3), (50, 8), (3, 140)]:
        for op in (ops.relu, ops.sigmoid, ops.tanh, ops.gelu, ops.softmax):
            trial.check(op, trial.awkward(rows, size))
        weight, bias = trial.floats(5, size), trial.floats(size)
        trial.check(ops.fc, trial.floats(rows, 2, 5), weight, bias, act="sigmoid")
        gates, state = trial.floats(rows, 4 * size, scale=100), trial.floats(rows, size)
        trial.check(ops.lstm_gates, gates, state, forget_bias=0.5)
        weight = trial.floats(size, 3 * size, scale=size**-0.5)
        trial.check(ops.gru_unit, trial.floats(rows, 3 * size), state, weight)


def recurrent_cases(trial, gates):
    """x, weight, a state and a flag for each path: one block to a team, several, and cuBLAS."""
    many = trial.rng.integers(0, 5, 75).tolist()
    widths = (5, 70, 256) if trial.large else (2, 5, 7)
    for resident, width, flag in itertools.product((True, False), widths, (True, False)):
        trial.tune(resident_step_us=0 if resident else 1e9)
        lengths = many if flag != (width == 5) else [0, 9, 1, 4]
        x = ragged(trial.floats(sum(lengths), gates * width), lengths)
        x.data[1, 0] = np.nan  # it must stay within its own sequence
        weight = trial.floats(width, gates * width, scale=width**-0.5)
        yield x, weight, trial.floats(len(lengths), width), flag


def test_lstm(trial):
    for x, weight, state, flag in recurrent_cases(trial, 4):
        bias = trial.floats(1, len(weight) * (7 if flag else 4))
        states = (state, -state) if flag else ()
        attrs = {"use_peepholes": flag, "is_reverse": flag}
        attrs |= {"cell_activation": "relu", "candidate_activation": "sigmoid"} if flag else {}
        trial.check(ops.dynamic_lstm, x, weight, bias, *states, **attrs)
    trial.assert_launched("resident_lstm", "lstm_step")


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru(trial, reset_after):
    for x, weight, state, flag in recurrent_cases(trial, 3):
        width = len(weight)
        optional = (trial.floats(1, 3 * width), state, trial.floats(1, width)) if flag else ()
        attrs = {"origin_mode": flag, "is_reverse": not flag, "reset_after": reset_after}
        trial.check(ops.dynamic_gru, x, weight, *optional, **attrs)
    trial.assert_launched("resident_gru", "gru_open", "gru_close")


def test_recurrences_too_wide_for_a_block_or_for_the_device(trial):
    for width in (330, 1400) if trial.large else (40,):
        x, weight = trial.floats(5, 3 * width), trial.floats(width, 3 * width, scale=width**-0.5)
        trial.check(ops.dynamic_gru, ragged(x, [2, 3]), weight)


def test_viterbi(trial):
    lengths = [0, 1, 12, 0, 5, *[2] * (300 if trial.large else 3)]
    for tags, draw in itertools.product((1, 5, 37), (trial.floats, trial.awkward)):
        scores = ragged(draw(sum(lengths), tags), lengths)
        trial.check(ops.crf_decoding, scores, trial.floats(tags + 2, tags).round())


def test_edit_distance(trial):
    long = 400 if trial.large else 40
    x, y = trial.ids(3, [0, 4, 0, long, 1, 9]), trial.ids(3, [0, 0, 3, long - 7, 20, 2])
    trial.check(ops.edit_distance, x, y, normalized=False)
