"""A number is kept exactly or refused, and no earlier call changes an answer."""

import pickle

import numpy as np
import pytest

from lodserve import Input, InputError, LoDTensor, compose, ops
from lodserve.ops import ragged

TIME = 1700000001.0  # float32 has 1700000000
FROM_PYTHONS_FLOATS = {
    "sequences": lambda: LoDTensor.from_sequences([[TIME, 0.1]]),
    "lengths": lambda: LoDTensor([TIME, 0.1], lengths=[2]),
    "padded": lambda: LoDTensor.from_padded([[TIME, 0.1, 0.0]], [2]),
    "another tensor": lambda: LoDTensor(LoDTensor([TIME, 0.1]), lod=[0, 2]),
    "a pickle": lambda: pickle.loads(pickle.dumps(ragged([TIME, 0.1]))),
    "lists and arrays": lambda: ragged([TIME], np.array([0.1])),
}


@pytest.fixture(scope="module")
def copy_doubles():
    model = compose({"y": ops.identity(Input("x", [None], "float64", lod_level=1))})
    return lambda x: model.run({"x": x})["y"].data.tolist()


@pytest.mark.parametrize("make", FROM_PYTHONS_FLOATS.values(), ids=FROM_PYTHONS_FLOATS)
def test_a_float64_model_gets_all_the_digits_of_pythons_floats(make, copy_doubles):
    assert copy_doubles(make()) == [TIME, 0.1]


def test_what_was_written_to_a_tensor_later_is_what_the_model_gets(copy_doubles):
    x = ragged([TIME, 0.1])
    x.data[1] = 2
    assert copy_doubles(x) == [TIME, 2]


def test_a_stated_float32_is_widened_as_it_is(copy_doubles):
    assert copy_doubles(LoDTensor.from_sequences([[TIME]], dtype="float32")) == [1700000000]


def test_a_float_in_a_list_does_not_round_its_integers():
    with pytest.raises(InputError, match="may have lost digits"):
        LoDTensor([2**53 + 1, 1.0], dtype="int64")


def test_integers_are_not_rounded_to_a_dtype_that_nobody_chose():
    with pytest.raises(InputError, match="would round 123456789"):
        ops.concat([[123456789], [0.5]], axis=0)
    assert ops.relu([2**40]).data.tolist() == [2**40]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_ends_of_sequences_take_integers(dtype, backend):
    most = np.iinfo(dtype).max
    x = LoDTensor.from_sequences([[most, 123456789], []], dtype=dtype)
    assert ops.sequence_first_step(x, backend=backend).data.tolist() == [most, 0]
    assert ops.sequence_last_step(x, backend=backend).data.tolist() == [123456789, 0]
    pooled = ops.sequence_pool(x, pool_type="last", pad_value=-1, backend=backend)
    assert (pooled.dtype, pooled.data.tolist()) == (dtype, [123456789, -1])
    with pytest.raises(InputError, match=r"pad_value: 0\.5 is no integer"):
        ops.sequence_pool(x, pool_type="last", pad_value=0.5)
    with pytest.raises(InputError, match="must be float32 or float64 for pool_type sum"):
        ops.sequence_pool(x, pool_type="sum")


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (2**32 + 5, "int32"),
        (2.0**31, "int32"),
        (-(2.0**31) - 1, "int32"),
        (2.0**63, "int64"),
        (np.nan, "int64"),
        (np.inf, "int32"),
        (1e300, "float32"),
    ],
)
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_cast_refuses_what_does_not_fit(x, dtype, shape):
    with pytest.raises(InputError, match=rf"^inputs\.x: .* {dtype}$"):
        ops.cast(np.full(shape, x), dtype=dtype)


def test_a_cast_reaches_the_ends_of_the_range():
    got = ops.cast(np.array([2.0**31 - 0.5, -(2.0**31) - 0.5]), dtype="int32")
    assert got.data.tolist() == [2**31 - 1, -(2**31)]


# Each op, and what it means on Python's integers, which do not overflow.
ARITHMETIC = {
    "add": (ops.add, lambda a, b: a + b),
    "subtract": (ops.subtract, lambda a, b: a - b),
    "multiply": (ops.multiply, lambda a, b: a * b),
    "square": (lambda a, b: ops.square(a), lambda a, b: a * a),
    "absolute": (lambda a, b: ops.absolute(a), lambda a, b: abs(a)),
    "scale": (lambda a, b: ops.scale(a, scale=-1, bias=-1), lambda a, b: -a - 1),
    "scale up": (lambda a, b: ops.scale(a, scale=3), lambda a, b: 3 * a),
    "reduce_sum": (lambda a, b: ops.reduce_sum(np.stack([a, a, b])), lambda a, b: 2 * a + b),
}


@pytest.mark.parametrize(("call", "meaning"), ARITHMETIC.values(), ids=ARITHMETIC)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_arithmetic_is_exact_or_refused(call, meaning, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    root = int(most**0.5)
    edges = [least, least + 1, -root - 1, -1, 0, 1, 2, root, root + 1, most // 3 + 1, most]
    for a in edges:
        for b in edges:
            operands = np.array(a, dtype), np.array(b, dtype)
            if least <= meaning(a, b) <= most:
                assert call(*operands).data.item() == meaning(a, b)
            else:
                with pytest.raises(InputError, match=f"out of range for {dtype}"):
                    call(*operands)


def test_an_attr_is_not_rounded_on_its_way_to_an_integer_op():
    with pytest.raises(InputError, match="cannot hold the integer 9007199254740993"):
        ops.scale([0], bias=2**53 + 1)


@pytest.mark.parametrize("kind", [float, np.float32])
def test_minus_zero_is_not_taken_for_the_zero_before_it(kind, backend):
    x = ragged([1.0], [])
    for zero in map(kind, [0.0] * 4 + [-0.0] * 4):
        scaled = ops.scale(x, scale=zero, backend=backend)
        by_name = ops.scale(x=x, scale=zero, backend=backend)
        padded = ops.sequence_pool(x, pool_type="last", pad_value=zero, backend=backend)
        got = scaled.data[0], by_name.data[0], padded.data[1]
        assert set(np.signbit(got)) == {np.signbit(zero)}


def test_an_attr_that_equals_a_valid_one_is_still_checked():
    ops.unsqueeze(np.ones(1), axes=(1,))
    with pytest.raises(InputError, match="axes"):
        ops.unsqueeze(np.ones(1), axes=(True,))


def test_idle_arithmetic_gives_a_new_array():
    x = np.ones(3, "float32")
    assert not np.shares_memory(ops.scale(x).data, x)
    assert not np.shares_memory(ops.cast(x, dtype="float32").data, x)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("reduce", [ops.reduce_sum, ops.reduce_mean])
def test_a_sum_keeps_small_terms_beside_large_ones_that_cancel(reduce, width):
    x = np.repeat(np.float32([1e8, *[1] * 40, -1e8])[None, :, None], width, 2)
    want = 40 if reduce is ops.reduce_sum else 40 / 42
    for _ in range(3):  # the third call is from a tape
        assert reduce(x, axes=[1], backend="cpu").data == pytest.approx(np.full((1, width), want))
