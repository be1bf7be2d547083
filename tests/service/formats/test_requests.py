"""Tensors in every form, and the decoder held to Python's json on random and damaged text."""

import json
import math
import random

import numpy as np
import pytest

from lodserve import InputError, LoDTensor
from lodserve.ops import find_op
from lodserve.ops.cpu import CpuBackend
from lodserve.ops.errors import LodserveError
from lodserve.service.errors import BadRequest
from lodserve.service.formats.json import arrays, write
from lodserve.service.formats.json.document import materialize, read_document
from lodserve.service.formats.tensors import TensorJSON
from lodserve.service.formats.v1.requests import read_op_request
from lodserve.service.settings import Settings

LIMITS = Settings().parsing
NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def read(text):
    document, source = read_document(b'{"x":%b}' % text.encode(), LIMITS)
    return TensorJSON(document["x"], source, "x").read()


def bound(op_name, body):
    op = find_op(op_name)
    return op.bind(*read_op_request(op, body, LIMITS))


def assert_identical(got, want):
    assert (got.dtype, got.shape, got.lod) == (want.dtype, want.shape, want.lod)
    np.testing.assert_array_equal(got.data, want.data)


@pytest.fixture(params=["by the kernel", "whole", "in pieces"])
def piece_size(request, monkeypatch):
    if request.param != "by the kernel":
        monkeypatch.setattr(CpuBackend, "read_json_array", lambda *_: None)
    if request.param == "in pieces":
        monkeypatch.setattr(arrays, "PIECE_BYTES", 5)
        monkeypatch.setattr(write, "PIECE_NUMBERS", 3)


ROWS = [[1], [2], [3]]


@pytest.mark.parametrize(
    ("text", "dtype", "data", "lod"),
    [
        ("[[1, 2], [3, 4]]", "int64", [[1, 2], [3, 4]], None),
        ("[1, 2.0]", "float32", [1, 2], None),
        ("[]", "float32", [], None),
        ("[[], []]", "float32", [[], []], None),
        ("2.5", "float32", 2.5, None),
        ('{"data": [7], "shape": []}', "int64", 7, None),
        ('{"data": [[1], [2], [3]], "lod": [[0, 2, 3]]}', "int64", ROWS, [0, 2, 3]),
        ('{"data": [[1], [2], [3]], "lod": [0, 2.0, 3]}', "int64", ROWS, [0, 2, 3]),
        ('{"data": [1, 2, 3], "shape": [3.0, 1], "lengths": [2, 1]}', "int64", ROWS, [0, 2, 3]),
        ('{"data": [1, 2], "lod": [], "dtype": null, "shape": null}', "int64", [1, 2], None),
        ('{"data": [1, 2], "lengths": [[2], [0, 2]]}', "int64", [1, 2], [[0, 2], [0, 0, 2]]),
        ('{"sequences": [[[1], [2]], [], [[3]]]}', "int64", ROWS, [0, 2, 2, 3]),
        ('{"sequences": [[1], [], [2, 3]]}', "int64", [1, 2, 3], [0, 1, 1, 3]),
        (
            '{"sequences": [[], [[1], [2]]], "lod_level": 2}',
            "int64",
            [1, 2],
            [[0, 0, 2], [0, 1, 2]],
        ),
        ('{"sequences": [[]], "shape": [0, 4]}', "float32", np.zeros((0, 4)), [0, 0]),
        ('[NaN, "NaN", -Infinity, "Infinity"]', "float32", [np.nan, np.nan, -np.inf, np.inf], None),
        ('{"data": [9007199254740993, 2.0], "dtype": "INT64"}', "int64", [2**53 + 1, 2], None),
        ('{"data": [100000000000000000000], "dtype": "FP64"}', "float64", [1e20], None),
        ('{"data": [0.1], "dtype": "np.float64"}', "float64", [0.1], None),
        ('{"data": [1], "dtype": "TYPE_INT32"}', "int32", [1], None),
        ('{"data": [1], "dtype": "<f4"}', "float32", [1], None),
    ],
)
def test_reads_each_form(text, dtype, data, lod, piece_size):
    assert_identical(read(text), LoDTensor(np.array(data, dtype), lod))


@pytest.mark.parametrize(
    ("text", "field", "cause"),
    [
        ("[[1, 2, 3], [4]]", "x", r"\[0\] has 3 item\(s\), but \[1\] has 1"),
        ("[[[1], [2]], [[3], []]]", "x", r"\[0\]\[0\] has 1 item\(s\), but \[1\]\[1\] has 0"),
        ("[[1, [2]], [3, 4]]", "x", "mixes numbers and lists"),
        ("[1, true]", "x", "expected a number, got true"),
        ("[1, null]", "x", "expected a number, got null"),
        ('[1, "2"]', "x", "without quotes"),
        ('[1, {"a": [2]}]', "x", "expected a number"),
        ("[1e39]", "x", "out of range for float32"),
        ("[1e999]", "x", "out of range"),
        ("[9223372036854775808]", "x", "out of range for int64"),
        ("[" * 17 + "1" + "]" * 17, "x", "at most 16 axes"),
        ('{"data": [1.7], "dtype": "int64"}', "x.data", "1.7 is no integer"),
        ('{"data": ["NaN"], "dtype": "int64"}', "x.data", "no integer"),
        ('{"data": [9007199254740993.0], "dtype": "int64"}', "x.data", "lost digits"),
        ('{"data": [2147483648], "dtype": "int32"}', "x.data", "out of range for int32"),
        ('{"data": [1], "dtype": "uint8"}', "x.dtype", "got 'uint8'"),
        ('{"data": [1, 2, 3], "shape": [2, 2]}', "x.data", "do not fill"),
        ('{"data": [[1, 2, 3], [4, 5, 6]], "shape": [3, 2]}', "x.shape", r"nested as \[2, 3\]"),
        ('{"data": [1], "shape": [true]}', "x.shape", "integer"),
        ('{"data": [1, 2, 3], "lod": [2, 1]}', "x.lod", "pass them as `lengths`"),
        ('{"data": [1, 2, 3], "lod": [[0, 3], 3]}', "x.lod", "mixes numbers and lists"),
        ('{"data": [1, 2, 3], "lod": [[0, 1], 3, [0, 3]]}', "x.lod", "one item is 3"),
        ('{"data": [1], "lod": [0, 1], "lengths": [1]}', "x.lod", "not both"),
        ('{"data": [1], "lod_level": 1}', "x.lod_level", "has 0 level"),
        ('{"data": [1], "lenghts": [1]}', "x.lenghts", "did you mean 'lengths'"),
        ('{"data": [1], "data": [2]}', "data", "appears twice"),
        ('{"lod": [0, 1]}', "x", "needs `data` or `sequences`"),
        ('{"sequences": [1, 2]}', "x.sequences", "a number stands where a sequence should"),
        ('{"data": [1, 2, 3], "lengths": [0, 2, 3]}', "x.lengths", "pass them as `lod`"),
        ('{"sequences": [[[1, 2]], [[3]]]}', "x.sequences", "not all the same shape"),
        ('{"sequences": [[1], [2]], "shape": [1, 2]}', "x.lod", "must end at 1"),
        ('{"sequences": [[1]], "lod": [0, 1]}', "x.lod", "leave out `lod`"),
    ],
)
def test_refuses_what_it_would_have_to_guess(text, field, cause, piece_size):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    assert refusal.value.field == field


@pytest.mark.parametrize("short_row", [0, 1, 1500, 2999])
def test_one_number_moved_to_the_next_row_of_a_long_tensor_is_found(short_row):
    rows = np.random.default_rng(0).standard_normal((3000, 9)).tolist()
    assert read(json.dumps(rows)).shape == (3000, 9)
    rows[short_row - 1].append(rows[short_row].pop())
    with pytest.raises(InputError, match="not all the same shape"):
        read(json.dumps(rows))


def test_a_syntax_error_is_placed_in_the_original_text():
    body = b'{"a": [1, 2, 3, 4, 5, 6],\n "b": [7] "c": 1}'
    with pytest.raises(BadRequest, match="line 2, column 11"):
        read_document(body, LIMITS)


@pytest.mark.parametrize(
    ("inputs", "dtype"),
    [
        ({"x": {"sequences": [[1], [2]]}, "pad_value": [0]}, "int64"),
        ({"x": {"sequences": [[1.5], [2]]}, "pad_value": [0]}, "float32"),
        ({"x": {"sequences": [[1], [2]], "dtype": "float64"}, "pad_value": [0]}, "float64"),
    ],
)
def test_inputs_that_share_a_dtype_choose_it_together(inputs, dtype):
    body = json.dumps({"inputs": inputs}).encode()
    assert bound("sequence_pad", body).outputs["out"].dtype == dtype


@pytest.mark.parametrize("second", [[[3, 4]], {"data": [3, 4], "shape": [1, 2]}])
def test_a_list_of_tensors_may_mix_forms(second, piece_size):
    body = json.dumps({"inputs": {"x": [[[1, 2]], second]}, "attrs": {"axis": 0}}).encode()
    joined = bound("concat", body).run("numpy")["out"]
    assert joined.data.tolist() == [[1, 2], [3, 4]]


def random_tensor(rng):
    dtype = rng.choice(["float32", "float64", "int32", "int64"])
    rows, lengths = rng.randrange(1, 4), []
    for depth in range(levels := rng.randrange(4)):
        lengths.append([rng.randrange(4) for _ in range(rows)])
        lengths[-1][0] += depth < levels - 1
        rows = sum(lengths[-1])
    shape = (rows, *(rng.choice([0, 1, 1, 2, 3, 3]) for _ in range(rng.randrange(3))))
    bits = rng.randbytes(math.prod(shape) * np.dtype(dtype).itemsize)
    data = np.frombuffer(bits, dtype).reshape(shape).copy()
    if data.dtype.kind == "f" and data.size:
        data.flat[rng.randrange(data.size)] = rng.choice([*NON_FINITE.values(), 1.0, 1.0])
    return LoDTensor(data, lengths=lengths or None)


def as_lists(nested):
    return [as_lists(each) for each in nested] if type(nested) is list else nested.tolist()


def test_reads_what_pythons_json_writes_and_what_it_writes_itself(piece_size):
    rng = random.Random(1)
    for _ in range(400):
        want = random_tensor(rng)
        forms = [
            {"data": want.data.tolist(), "lod": want.lod},
            {"lengths": want.lengths, "data": want.data.ravel().tolist()},
        ]
        if want.lod:
            forms.append({"sequences": as_lists(want.to_sequences()), "lod_level": want.lod_level})
        layout = rng.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
        about = {"dtype": want.dtype.name, "shape": want.shape}
        texts = [json.dumps(form | about, **layout) for form in forms]
        for by_sequence in (False, True):
            texts.append(b"".join(write.write_tensor(want, by_sequence)).decode())
            json.loads(texts[-1], parse_constant=pytest.fail)
        for text in texts:
            assert_identical(read(text), want)


def damaged(rng, text):
    for _ in range(rng.randrange(1, 3)):
        at = rng.randrange(len(text) + 1)
        splinter = rng.choice([*'[[]],,"{}:.-e07 \\', "", "", "", "[]", "],[", "null", '"NaN"'])
        text = text[:at] + splinter + text[at + rng.randrange(2) :]
    return text


def oracle(nested):
    """The shape and numbers of nested lists, by recursion; ValueError if they are no tensor."""
    if type(nested) is not list:
        number = NON_FINITE.get(nested, nested) if type(nested) is str else nested
        if type(number) not in (int, float):
            raise ValueError
        return (), [float(number)]
    parts = [oracle(item) for item in nested]
    if len({shape for shape, _ in parts}) > 1:
        raise ValueError
    return (len(parts), *(parts[0][0] if parts else ())), [n for _, part in parts for n in part]


def oracle_tensor(field, nested):
    lengths = None
    if field == "sequences":
        if type(nested) is not list or {type(each) for each in nested} != {list}:
            raise ValueError
        lengths, nested = [len(each) for each in nested], [row for each in nested for row in each]
    shape, numbers = oracle(nested)
    return LoDTensor(np.array(numbers).reshape(shape), lengths=lengths)


@pytest.mark.parametrize("field", ["data", "sequences"])
def test_damaged_text_is_read_as_pythons_json_reads_it_or_is_refused(field, piece_size):
    rng, accepted = random.Random(2), 0
    for _ in range(4000):
        shape = [rng.randrange(1, 4) for _ in range(rng.randrange(1, 4))]
        numbers = [rng.choice([1, -20, 0.5, 3e-7]) for _ in range(math.prod(shape))]
        text = damaged(rng, json.dumps(np.array(numbers, object).reshape(shape).tolist()))
        whole = f'{{"{field}": {text}, "dtype": "float64"}}'
        try:
            want = oracle_tensor(field, json.loads(text))
        except ValueError:
            with pytest.raises(LodserveError):
                read(whole)
            continue
        if not np.isinf(want.data).any():  # we refuse 1e999
            assert_identical(read(whole), want)
            accepted += 1
    assert accepted > 200


def random_json(rng, depth):
    words = ["a", "]", '":[', "{", "}", "\\", "[0]", "NaN", "é", ""]
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return rng.choice([*words, 0, 1, -1.5, None, True])
    items = [random_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 3 else dict(zip(rng.sample(words, len(items)), items, strict=True))


def test_cutting_the_arrays_out_changes_no_document():
    rng = random.Random(3)
    for _ in range(6000):
        text = json.dumps({"a": random_json(rng, 4), "b": random_json(rng, 2)})
        text = damaged(rng, text) if rng.random() < 0.5 else text
        try:
            want = json.loads(text, object_pairs_hook=without_repeats)
        except ValueError:
            with pytest.raises(LodserveError):
                materialize(read_document(text.encode(), LIMITS)[0])
        else:
            assert materialize(read_document(text.encode(), LIMITS)[0]) == want


def without_repeats(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    return dict(pairs)
