"""`LoDTensor`: how it is made, what it refuses, and how it prints."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lodserve import Input, InputError, LoDTensor

ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)


def test_offsets_lengths_and_sequences_make_the_same_batch():
    for x in (
        LoDTensor(ROWS, lod=[[0, 2, 2, 5]]),
        LoDTensor(ROWS, [0, 2, 2, 5]),
        LoDTensor(ROWS, np.array([[0, 2, 2, 5]], np.int32)),
        LoDTensor(ROWS, lengths=[[2, 0, 3]]),
        LoDTensor(ROWS, lengths=np.array([2, 0, 3], np.uint8)),
        LoDTensor.from_sequences([ROWS[:2], [], ROWS[2:]]),
        LoDTensor.from_sequences(each.tolist() for each in (ROWS[:2], ROWS[:0], ROWS[2:])),
    ):
        assert (x.lod, x.lengths, x.lod_level) == ([[0, 2, 2, 5]], [[2, 0, 3]], 1)
        np.testing.assert_array_equal(x.data, ROWS, strict=True)


def test_an_outer_level_counts_sequences_not_rows():
    x = LoDTensor.from_sequences([[[1, 2], [3]], [], [[], [4]]], lod_level=2)
    assert x.lod == [[0, 2, 2, 4], [0, 2, 3, 3, 4]]
    assert x.lengths == [[2, 0, 2], [2, 1, 0, 1]]


def nested_lists(depth):
    items = nested_lists(depth - 1) if depth else st.integers(-(2**63), 2**63 - 1)
    return st.lists(items, max_size=3) if depth else items


def as_lists(nested):
    return nested.tolist() if isinstance(nested, np.ndarray) else [as_lists(n) for n in nested]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 4).flatmap(lambda n: st.tuples(st.just(n), nested_lists(n + 1))))
def test_any_nesting_comes_back_as_it_went_in(drawn):
    depth, sequences = drawn
    x = LoDTensor.from_sequences(sequences, depth)
    assert as_lists(x.to_sequences()) == sequences
    assert (len(x), as_lists(x)) == (len(sequences), sequences)
    for index in (slice(1, None), slice(-2, 9), slice(2, 1), slice(None, None, -2), slice(9, None)):
        assert as_lists(x[index]) == sequences[index]
        assert x[index].lod == LoDTensor.from_sequences(sequences[index], depth).lod
    assert LoDTensor(x.data, x.lod).lengths == x.lengths
    assert LoDTensor(x.data, lengths=x.lengths).lod == x.lod


def test_indexing_chooses_sequences():
    x = LoDTensor(ROWS, lengths=[2, 0, 3])
    np.testing.assert_array_equal(x[np.int64(-1)], ROWS[2:], strict=True)
    assert np.shares_memory(x[0], ROWS)
    assert np.shares_memory(x[1:].data, ROWS)
    assert as_lists(x[[2, 0, 2]]) == [ROWS[2:].tolist(), ROWS[:2].tolist(), ROWS[2:].tolist()]
    assert x[np.array([True, True, False])].lod == [[0, 2, 2]]
    assert x[[]].lod == [[0]]
    assert LoDTensor(LoDTensor([0.1, 0.7], lengths=[1, 1])[1:], dtype="float64").data[0] == 0.7
    with pytest.raises(IndexError, match="sequence 3 is out of range: there are 3"):
        x[3]
    with pytest.raises(TypeError, match=r"use `\.data`"):
        x[:, 0]
    assert (len(LoDTensor(ROWS)), LoDTensor(ROWS)[1].tolist()) == (5, [2, 3])


@pytest.mark.parametrize("lengths", [[2, 2], [1, 3], [1, 1, 1, 1]])
def test_numpy_sees_the_flat_array_and_any_tensor_is_true(lengths):
    x = LoDTensor(ROWS[:4], lengths=lengths)
    for use in (np.array, np.mean, np.shape, np.float32(2).__mul__, lambda a: np.stack([a, a])):
        np.testing.assert_array_equal(use(x), use(ROWS[:4]), strict=True)
    assert np.array([x, x]).shape == (2, 4, 2)
    assert all([x[:0], LoDTensor(0), LoDTensor([])])


def test_a_batch_of_only_empty_sequences_keeps_the_shape_and_dtype_of_a_row():
    x = LoDTensor.from_sequences([[], np.zeros((0, 3), np.int32)])
    assert (x.shape, x.dtype, x.lod) == ((0, 3), np.int32, [[0, 0, 0]])


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 2], "int64"),
        ([1, 2.5], "float32"),
        ([], "float32"),
        (np.zeros(2), "float64"),
        (np.zeros(2, np.float16), "float32"),
        (np.zeros(2, np.uint8), "int32"),
        (np.zeros(2, np.uint32), "int64"),
        (np.zeros(2, ">f4"), "float32"),
    ],
)
def test_the_dtype_follows_the_data(data, dtype):
    assert LoDTensor(data).dtype == np.dtype(dtype)


def test_the_data_is_shared_if_kernels_can_read_it_and_copied_if_not():
    x = LoDTensor(ROWS, lengths=[5])
    assert np.shares_memory(np.asarray(x), ROWS)
    assert np.shares_memory(x.to_sequences()[0], ROWS)
    assert not np.shares_memory(np.array(x), ROWS)
    unaligned = np.frombuffer(b"\0" + ROWS.tobytes(), np.float32, offset=1)
    for awkward in (ROWS.T, ROWS[::2], unaligned):
        flags = LoDTensor(awkward).data.flags
        assert flags.c_contiguous
        assert flags.aligned
        np.testing.assert_array_equal(LoDTensor(awkward), awkward)


def test_nothing_that_the_caller_holds_can_undo_the_check():
    rows, offsets = ROWS.copy(), np.array([0, 2, 5])
    x = LoDTensor(rows, [offsets])
    offsets[1] = x.lod[0][1] = 99
    rows.shape = (10,)
    assert (x.lod, x.data.shape) == ([[0, 2, 5]], (5, 2))
    with pytest.raises(ValueError, match="read-only"):
        x.levels[0].offsets[1] = 99
    for name in ("data", "lod", "shape"):
        with pytest.raises(AttributeError):
            setattr(x, name, None)


def test_a_tensor_made_from_another_keeps_its_lod_unless_given_one():
    x = LoDTensor(ROWS, lengths=[2, 3])
    assert LoDTensor(x, dtype="float64").lod == x.lod
    assert LoDTensor(x, lengths=[5]).lod == [[0, 5]]
    assert LoDTensor(x, lod=[]).lod == []


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_can_be_copied_and_pickled(clone):
    x = clone(LoDTensor(ROWS, lengths=[[2], [2, 3]]))
    assert x.lod == [[0, 2], [0, 2, 5]]
    np.testing.assert_array_equal(x.data, ROWS, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lod": [[1, 5]]}, "lod: .* must start at 0, not 1"),
        ({"lod": [[0, 3, 2, 5]]}, "lod: .* 3 is followed by 2"),
        ({"lod": [[0, 2, 6]]}, "lod: .* must end at 5, the number of rows, not 6"),
        ({"lod": [[0]]}, "lod: .* must end at 5, the number of rows, not 0$"),
        ({"lod": [[]]}, "lod: .* must start at 0$"),
        ({"lod": [[*[0] * 616, 4, 3, *[5] * 383]]}, "4 is followed by 3 at position 617$"),
        ({"lod": [0, 2, 3]}, "pass them as `lengths`"),
        ({"lod": [[2], [2, 3]]}, "pass them as `lengths`"),
        ({"lod": [[1, 1], [2, 9]]}, "must start at 0, not 1$"),
        ({"lod": [2, 5]}, "the sequences' ends: put a 0 before them"),
        ({"lod": [0, 1, 2]}, "the sequences' starts, put 5 after them"),
        ({"lod": [[0, 2, 5], [0, 2]]}, "the outermost level comes first"),
        ({"lod": [[0, 3, 5], [0, 2, 3, 5]]}, "an outer level counts sequences, not rows"),
        ({"lengths": [0, 2, 5]}, "these look like offsets: pass them as `lod`"),
        ({"lengths": [[0, 2], [0, 2, 5]]}, "these look like offsets"),
        ({"lengths": [[2, 3], [2]]}, "the outermost level comes first"),
        ({"lengths": [[3, 2], [2, 1, 2]]}, "an outer level counts sequences, not rows"),
        ({"lod": [[2, 3]]}, "lod: .* pass them as `lengths`"),
        ({"lod": [[0, 5], [0, 2, 5]]}, "lod: level 0 .* must end at 2, the number of sequences"),
        ({"lod": [[0, 2.5, 5]]}, "lod: .* 2.5 is no integer"),
        ({"lod": [[0, 2**64, 5]]}, "lod: each level is a flat list of integers"),
        ({"lod": [[[0, 5]]]}, "lod: each level is a flat list"),
        ({"lod": [[0, 1], 5]}, "lod: each level is a flat list"),
        ({"lod": "05"}, "lod: expected a list of levels"),
        ({"lengths": [2, 2]}, "lengths: .* add up to 4, but there are 5 rows"),
        ({"lengths": [6, -1]}, "lengths: .* -1 at position 1; none may be negative"),
        ({"lengths": [2**63 - 1, 2**63 - 1, 7]}, "lengths: .* add up to"),
        ({"lengths": [[3], [2, 3]]}, "lengths: .* there are 2 sequences in level 1"),
        ({"lengths": [[]]}, "lengths: .* add up to 0, but there are 5 rows$"),
        ({"lod": [0, 5], "lengths": [5]}, "not both"),
        ({"data": [[1], [2, 3]]}, "data: .* use LoDTensor.from_sequences"),
        ({"data": [[[1], [2]], [[3], [4, 5]]]}, r"\[0\]\[0\] has 1 item.* \[1\]\[1\] has 2"),
        ({"data": [[1], 2]}, r"\[0\] has 1 item.* \[1\] is no list"),
        ({"data": np.array([[1], [2, 3]], object)}, "use LoDTensor.from_sequences"),
        ({"data": np.ma.masked_array([1, 2], [0, 1])}, "holds 1 null"),
        ({"data": [True], "dtype": "float32"}, "got booleans"),
        ({"data": Input("x", [None])}, "a symbol has no values"),
        ({"data": [Input("x", [None])]}, "a symbol has no values"),
        ({"data": ["a"]}, "data: expected floats or 64-bit integers"),
        ({"data": [1.7], "dtype": "int64"}, "data: 1.7 is no integer"),
        ({"data": [2**31], "dtype": "int32"}, "data: 2147483648 is out of range"),
        ({"data": 1.0, "lod": [0, 0]}, "at least one axis"),
        ({"dtype": "float16"}, "dtype: unknown dtype 'float16'"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        LoDTensor(**{"data": ROWS} | arguments)


@pytest.mark.parametrize(
    ("sequences", "lod_level", "message"),
    [
        ([[1], None], 1, "found None"),
        ([Input("x", [None])], 1, "found a symbol"),
        ([LoDTensor([1, 2], lengths=[2, 0])], 1, "a tensor with a LoD stands where one sequence"),
        (3, 1, "nested 1 deep, found a number"),
        ([1, 2], 1, "nested 1 deep, found a number"),
        ([[1], [2]], 2, "nested 2 deep, found a number"),
        ([[[1]], [[2, 3]]], 1, "not all the same shape"),
        ([ROWS, ROWS.T], 1, r"not all the same shape: \[2\] and \[5\]"),
        (["ab"], 1, "expected floats or 64-bit integers"),
        ([[1]], 0, "at least 1"),
    ],
)
def test_a_mistake_in_sequences_is_named(sequences, lod_level, message):
    with pytest.raises(InputError, match=message):
        LoDTensor.from_sequences(sequences, lod_level)


def test_sequences_of_several_dtypes_join_in_one_that_holds_them_all():
    assert LoDTensor.from_sequences([[1], [2.5]]).data.tolist() == [1.0, 2.5]
    assert LoDTensor.from_sequences([np.array([1], np.int32), [2**40]]).data.tolist() == [1, 2**40]


def test_str_gives_each_sequence_a_line():
    x = LoDTensor(ROWS, lengths=[[2, 0, 1], [2, 0, 3]])
    assert str(x).splitlines() == [
        "LoDTensor(float32[5, 2], lod=[[0, 2, 2, 3], [0, 2, 2, 5]])",
        "  0.0: [[0., 1.], [2., 3.]]",
        "  0.1: []",
        "  1: []",
        "  2.0: [[4., 5.], [6., 7.], [8., 9.]]",
    ]
    assert str(LoDTensor([[1], [2]])) == "LoDTensor(int64[2, 1])\n  [[1],\n   [2]]"


def test_the_repr_of_a_small_tensor_is_python():
    x = eval(repr(LoDTensor(ROWS, lengths=[2, 3])))
    assert x.lod == [[0, 2, 5]]
    np.testing.assert_array_equal(x.data, ROWS, strict=True)


@pytest.mark.parametrize("show", [str, repr])
def test_a_large_tensor_prints_short(show):
    x = LoDTensor(np.zeros((100_000, 64), np.float32), lengths=[100] * 1000)
    assert "..." in show(x)
    assert len(show(x)) < 3000
