"""`LoDTensor` to and from padded arrays and Arrow lists."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from lodserve import InputError, LoDTensor, ops
from support.cases import assert_same, tensors, value_cases

BATCH = LoDTensor.from_sequences([[[1, 2], [3, 4]], [], [[5, 6]]])


def recorded(op):
    return [pytest.param(each.values[1], id=each.id) for each in value_cases() if op in each.values]


@pytest.mark.parametrize("case", recorded("sequence_pad"))
def test_to_padded_gives_what_paddle_gives(case):
    inputs, want = tensors(case["inputs"]), tensors(case["outputs"])
    padded, lengths = inputs["x"].to_padded(inputs["pad_value"], case["attrs"].get("maxlen"))
    assert_same(LoDTensor(padded), want["out"])
    assert_same(LoDTensor(lengths), want["length"])


def test_padding_and_back():
    padded, lengths = BATCH.to_padded(-1)
    assert padded.tolist() == [[[1, 2], [3, 4]], [[-1, -1]] * 2, [[5, 6], [-1, -1]]]
    assert lengths.tolist() == [2, 0, 1]
    assert_same(LoDTensor.from_padded(padded, lengths), BATCH)
    assert_same(LoDTensor.from_padded(padded.tolist(), [[2], [0], [1]]), BATCH)


def test_the_innermost_level_is_padded():
    x = LoDTensor([1.0, 2.0, 3.0], lengths=[[2], [1, 2]])
    assert x.to_padded(maxlen=3)[0].tolist() == [[1, 0, 0], [2, 3, 0]]


def test_empty_sequences_pad_to_no_steps():
    x = LoDTensor(np.zeros((0, 3)), lengths=[0, 0])
    assert x.to_padded()[0].shape == (2, 0, 3)
    assert_same(LoDTensor.from_padded(*x.to_padded()), x)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: BATCH.to_padded(maxlen=1), "maxlen: .* from 2, the longest length; got 1"),
        (lambda: BATCH.to_padded(0.5), "pad_value: 0.5 is no integer"),
        (lambda: BATCH.to_padded([1, 2, 3]), r"pad_value: .* a row \[2\], got \[3\]"),
        (lambda: LoDTensor([1]).to_padded(), "a dense tensor has no sequences"),
        (lambda: LoDTensor.from_padded([1, 2], [1, 1]), r"padded: .* got \[2\]"),
        (lambda: LoDTensor.from_padded([[1, 2]], [1, 1]), "lengths: expected 1 lengths"),
        (lambda: LoDTensor.from_padded([[1, 2]], [3]), "lengths: .* from 0 to 2.* got 3"),
        (lambda: LoDTensor.from_padded([[1, 2]], [-1]), "lengths: .* got -1"),
        (lambda: LoDTensor.from_padded([[1, 2]], [1.5]), "lengths: 1.5 is no integer"),
        (lambda: LoDTensor(1).to_arrow(), "at least one axis"),
        (lambda: LoDTensor.from_arrow([[1]]), "expected a pyarrow array"),
        (lambda: LoDTensor.from_arrow(pa.array([[1], None])), "1 null"),
        (lambda: LoDTensor.from_arrow(pa.array([[1, None]])), "1 null"),
        (lambda: LoDTensor.from_arrow(pa.array([["a"]])), "or booleans; got 'list<item: string>'"),
        (lambda: LoDTensor.from_arrow(pa.table({"x": [[1]]})), "choose one column"),
        (lambda: LoDTensor(pa.array([1, None])), "1 null"),
    ],
)
def test_a_mistake_is_named(convert, message):
    with pytest.raises(InputError, match=message):
        convert()


def test_arrow_shares_the_numbers_and_the_offsets():
    array = BATCH.to_arrow()
    array.validate(full=True)
    assert array.type == pa.large_list(pa.list_(pa.int64(), 2))
    assert array.to_pylist() == [[[1, 2], [3, 4]], [], [[5, 6]]]
    assert array.buffers()[1].address == BATCH.levels[0].offsets.ctypes.data
    assert array.buffers()[-1].address == BATCH.data.ctypes.data
    assert np.shares_memory(LoDTensor.from_arrow(array).data, BATCH.data)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("row", [(), (1,), (2, 3), (0,)])
@pytest.mark.parametrize("lengths", [None, [[3, 0, 1]], [[1, 0, 2], [3, 0, 1]]])
def test_arrow_and_back(dtype, row, lengths):
    data = np.arange(4 * np.prod(row), dtype=dtype).reshape(4, *row)
    x = LoDTensor(data, lengths=lengths)
    assert_same(LoDTensor.from_arrow(x.to_arrow()), x)


def test_nan_is_a_number_not_a_null():
    x = LoDTensor([np.nan, 1.0], lengths=[2])
    assert_same(LoDTensor.from_arrow(x.to_arrow()), x)


def test_a_slice_or_a_table_column_gives_its_own_sequences():
    kind = pa.list_(pa.list_(pa.list_(pa.int32(), 1)))
    documents = [None, [[[1]], [[2], [3]]], [], [[[4]]], [[[5]]]]
    array = pa.array(documents, kind)
    want = LoDTensor.from_sequences(documents[1:4], 2, "int32")
    for form in (array[1:4], pa.table({"x": array})["x"][1:4]):
        assert_same(LoDTensor.from_arrow(form), want)
    assert_same(LoDTensor.from_arrow(pa.chunked_array([array[1:2], array[2:4]])), want)


def test_ops_read_arrow_memory_which_is_not_writable(backend):
    x = LoDTensor.from_arrow(pa.array([[1.0, 2.0], [], [4.0]]))
    assert ops.sequence_pool(x, pool_type="sum", backend=backend).data.tolist() == [3, 0, 4]


class Stream:
    """What Polars and pandas offer to Arrow."""

    def __init__(self, array):
        self.__arrow_c_stream__ = pa.chunked_array([array]).__arrow_c_stream__


class Wrapping(pa.ExtensionType):
    """As Awkward puts around every level."""

    def __init__(self, storage_type):
        super().__init__(storage_type, "tests.wrapping")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, _):
        return cls(storage_type)


def test_other_libraries_forms_of_a_list_array():
    def wrapped(array):
        return Wrapping(array.type).wrap_array(array)

    lists = [[1, 2], [], [3]]
    extended = wrapped(pa.LargeListArray.from_arrays([0, 2, 2, 3], wrapped(pa.array([1, 2, 3]))))
    for form in (Stream(pa.array(lists)), extended, pa.array(lists, pa.list_view(pa.int64()))):
        assert_same(LoDTensor.from_arrow(form), LoDTensor.from_sequences(lists))


def test_arrow_lists_may_all_be_empty_or_absent():
    assert LoDTensor.from_arrow(pa.array([[], []])).lod == [[0, 0, 0]]
    assert LoDTensor.from_arrow(pa.array([[1]])[:0]).lod == [[0]]


def test_offsets_and_lengths_may_be_any_librarys_arrays():
    array = pa.array([[1, 2], [], [3]])
    for given in ({"lod": [array.offsets]}, {"lod": array.offsets}):
        assert LoDTensor(array.values, **given).lod == [[0, 2, 2, 3]]
    assert LoDTensor(array.values, lengths=pa.chunked_array([[2, 0], [1]])).lod == [[0, 2, 2, 3]]


def test_the_parts_of_pytorchs_tensors():
    script = """if True:
        import sys
        sys.path.append(sys.argv[1])
        import torch
        from lodserve import LoDTensor
        parts = [torch.full((n, 1), n, dtype=torch.bfloat16) for n in (2, 1)]
        nested = torch.nested.nested_tensor(parts, layout=torch.jagged, requires_grad=True)
        for x in (
            LoDTensor(nested.values(), lod=[nested.offsets()]),
            LoDTensor(nested.values(), lengths=nested.offsets().diff()),
            LoDTensor.from_sequences(nested),
        ):
            print(x.dtype, x.lod, x.data.tolist())
    """
    peers = list((Path(__file__).parents[2] / ".peers/torch").glob("lib/*/site-packages/torch"))
    if not peers:
        pytest.skip("`make .peers/torch/.has-peer` installs PyTorch")
    printed = subprocess.check_output([sys.executable, "-c", script, peers[0].parent], text=True)
    assert printed.splitlines() == ["float32 [[0, 2, 3]] [[2.0], [2.0], [1.0]]"] * 3


def test_pyarrow_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="pip install 'pyarrow>="):
        BATCH.to_arrow()
