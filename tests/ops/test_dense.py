"""The dense ops against PyTorch, on each back end and in ONNX Runtime; and what they refuse."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from lodserve import Input, InputError, LoDTensor, compose, ops
from lodserve.exporters.writer import to_onnx
from lodserve.models.optimiser import optimise
from support.onnx_runtime import RUN_FAILURES, one_node_graph, run_onnx

SIZES = [0, 1e-40, 1e-30, 1e-7, 1e-3, 0.1, 0.5, 0.7, 1, 1.5, 2.9, 3.1, 6, 17, 40, 80, 1e10, np.inf]
SPREAD = np.array([*SIZES, *(-size for size in SIZES), np.nan])
SMALL = np.round(np.random.default_rng(0).normal(0, 3, (3, 4, 19)), 1)
LARGE = np.random.default_rng(1).normal(size=(2, 3, 37, 83))
COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}

# An op, its inputs, its attrs, and the same in PyTorch.
CASES = [
    *(
        (name, [SPREAD], {}, getattr(torch, name))
        for name in ("exp", "log", "erf", "absolute", "square")
    ),
    *((name, [SMALL], {}, getattr(torch, name)) for name in ("sin", "cos")),
    ("exp", [np.array([63.9, 64.1, 88.7, -64.1, -87.3, 709.7, -708.3])], {}, torch.exp),
    ("log", [np.r_[1 + SMALL.ravel() / 1e4, np.exp(LARGE[0, 0, 0] * 20), 3.4e38]], {}, torch.log),
    ("silu", [SPREAD], {}, functional.silu),
    ("hard_swish", [SPREAD], {}, functional.hardswish),
    ("softplus", [SPREAD], {}, lambda x: functional.softplus(x, threshold=50)),
    ("elu", [SPREAD], {"alpha": 1.5}, lambda x: functional.elu(x, 1.5)),
    ("leaky_relu", [SPREAD], {"alpha": 0.25}, lambda x: functional.leaky_relu(x, 0.25)),
    *(("power", [SPREAD], {"exponent": n}, lambda x, n=n: x**n) for n in (0, 3, -1, 0.5, 1.5)),
    *(("log_softmax", [99 * SMALL], {"axis": n}, lambda x, n=n: x.log_softmax(n)) for n in (1, 2)),
    ("floor_divide", [SMALL, np.r_[0, 0.1, -0.1, SMALL[0, 0, 3:]]], {}, torch.floor_divide),
    *(
        (ours, [SPREAD[:, None], SPREAD], {}, getattr(torch, theirs))
        for ours, theirs in COMPARISONS.items()
    ),
    ("where", [SMALL[0] > 0, SMALL, SMALL[:, :, :1]], {}, torch.where),
    ("cast", [SPREAD], {"dtype": "bool"}, torch.Tensor.bool),
    ("cast", [SMALL > 0], {"dtype": "float32"}, torch.Tensor.float),
    ("cumsum", [SMALL], {"axis": 1}, lambda x: x.cumsum(1)),
    (
        "cumsum",
        [SMALL],
        {"exclusive": True, "reverse": True},
        lambda x: functional.pad(x.flip(-1).cumsum(-1), (1, -1)).flip(-1),
    ),
    *(("tile", [SMALL], {"repeats": n}, lambda x, n=n: x.tile(n)) for n in ([2], [2, 1, 3, 1])),
    *(
        ("transpose", [LARGE], {"axes": axes}, lambda x, axes=axes: x.permute(axes))
        for axes in ([0, 1, 3, 2], [0, 2, 3, 1], [0, 2, 1, 3], [3, 2, 1, 0])
    ),
    *(
        ("multiply", [LARGE, factors], {}, torch.mul)
        for factors in (LARGE[:1, :, :1, :1], LARGE[:, :, :1, :1], LARGE[:, :1])
    ),
    ("gather", [SMALL, np.array([[3, -4], [0, 0]])], {"axis": 1}, lambda x, at: x[:, at]),
    (
        "top_k",
        [np.array([[1, np.inf, 2, np.nan, 2, 0], [0, 0, 0, 0, 0, 0]])],
        {"k": 4},
        lambda x: [each[:, :4] for each in x.sort(descending=True, stable=True)],
    ),
]


def exported(name, inputs, attrs):
    tensors = ops.find_op(name).bind(inputs, attrs).inputs
    graph, feed = one_node_graph(name, tensors, attrs)
    return run_onnx(to_onnx(graph, "inline"), feed)


def named(name, arrays):
    return {slot.name: array for slot, array in zip(ops.find_op(name).inputs, arrays, strict=False)}


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-13)])
@pytest.mark.parametrize(("name", "arrays", "attrs", "theirs"), CASES, ids=[c[0] for c in CASES])
def test_gives_pytorchs_answer(name, arrays, attrs, theirs, dtype, rtol, backend):
    arrays = [each.astype(dtype) if each.dtype.kind == "f" else each for each in arrays]
    want, inputs = theirs(*map(torch.from_numpy, arrays)), named(name, arrays)
    want = [each.numpy() for each in (want if isinstance(want, list) else [want])]
    # These come of a difference, and so are only as exact as its terms.
    atol = rtol if name in ("log_softmax", "hard_swish") else np.finfo(dtype).tiny
    engine = ops.find_op(name).bind(inputs, attrs).run(backend)
    for outputs in (engine, exported(name, inputs, attrs)):
        for got, expected in zip(outputs.values(), want, strict=True):
            np.testing.assert_allclose(got.data, expected, rtol, atol, strict=True)


@pytest.mark.parametrize(
    ("name", "arrays", "attrs", "want"),
    [
        (
            "floor_divide",
            [[7, -7, 2**62 + 1], [[2], [-1]]],
            {},
            [[3, -4, 2**61], [-7, 7, -(2**62) - 1]],
        ),
        ("power", [[-3, 2]], {"exponent": 39}, [(-3) ** 39, 2**39]),
        ("cumsum", [[2**62, 1, 2**62]], {"exclusive": True}, [0, 2**62, 2**62 + 1]),
        ("top_k", [[-(2**63), 2**53, 2**53 + 1]], {"k": 2}, [2**53 + 1, 2**53]),
        ("less", [[2**53, 2**53 + 1], [2**53 + 1]], {}, [True, False]),
    ],
)
def test_integers_are_exact(name, arrays, attrs, want, backend):
    inputs = named(name, arrays)
    for outputs in (
        ops.find_op(name).bind(inputs, attrs).run(backend),
        exported(name, inputs, attrs),
    ):
        assert next(iter(outputs.values())).data.tolist() == want


@pytest.mark.parametrize(
    ("name", "arrays", "attrs", "cause"),
    [
        ("floor_divide", [[1, 2], [1, 0]], {}, "y holds 0"),
        ("floor_divide", [[-(2**63)], [-1]], {}, "out of range for int64"),
        ("power", [[3]], {"exponent": 40}, "out of range for int64"),
        ("power", [[-2]], {"exponent": 5001}, "out of range for int64"),
        ("cumsum", [[2**62, 2**62, -5]], {}, "out of range for int64"),
    ],
)
def test_integer_arithmetic_without_an_answer_fails(name, arrays, attrs, cause, backend):
    with pytest.raises(InputError, match=cause):
        ops.find_op(name)(*arrays, **attrs, backend=backend)
    with pytest.raises(RUN_FAILURES):
        exported(name, named(name, arrays), attrs)


FLAGS = LoDTensor([True, False, True], lengths=[2, 1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.gather([1.0, 2.0], [0, -3]), "holds -3 at position 1"),
        (lambda: ops.top_k([1.0, 2.0], k=3), "has size 2"),
        (lambda: FLAGS + Input("x", [None]), "got bool; cast it first"),
        (lambda: ops.add([True], [1]), "got booleans"),
        (lambda: ops.reduce_sum(FLAGS), "got bool; cast it first"),
        (lambda: ops.sequence_pool(FLAGS, pool_type="sum"), "got bool"),
        (lambda: ops.logical_not([2]), "2 is out of range for bool"),
        (lambda: ops.where(np.ones(2), [1], [2]), "condition must be bool"),
        (lambda: ops.equal([True], [1.5]), "must share a dtype"),
        (lambda: ops.where(FLAGS, LoDTensor([1, 2, 3], lengths=[1, 2]), 0), "same LoD"),
        (lambda: ops.where(FLAGS, 0, LoDTensor([[1], [2], [3]], FLAGS.lod)), "give condition as"),
    ],
)
def test_refuses(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("act", ["silu", "hard_swish"])
def test_an_activation_is_fused_into_the_layer_before(act, backend):
    x, weight = SMALL[0].astype("float32"), SMALL[1].T.astype("float32") / 9
    y = ops.find_op(act)(Input("x", [None, 19]) @ weight)
    model = compose({"y": y}, backend=backend)
    assert [(n.op.name, n.attrs["act"]) for n in optimise(model.graph).nodes] == [("fc", act)]
    want = getattr(functional, act.replace("_", ""))(torch.from_numpy(x @ weight))
    np.testing.assert_allclose(model.run({"x": x})["y"].data, want, 1e-5, 1e-5)
