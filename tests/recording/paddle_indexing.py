"""Comparisons, repeats, picks and projected LSTMs, in forms that paddle_layers.py cannot save."""

from functools import partial

from paddle_one_op import constant, dense, holding, ids, integers, one, ragged, rows, stored
from paddle_recorder import IS_1, case, feed, op

INT64, FLOAT32 = 3, 5


def number(flags):
    """Paddle 1 cannot save a bool as an output."""
    return op("cast", X=flags, in_dtype=0, out_dtype=INT64)


@case
def comparisons():
    x, y = ids(3)(), feed([3], "int64", low=0, high=4)
    names = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
    flags = [op(name, X=x, Y=y) for name in names]
    flags += [op(name, X=flags[3], Y=flags[5]) for name in ("logical_and", "logical_or")]
    flags += [op("logical_xor", X=flags[3], Y=flags[5]), op("logical_not", X=flags[0])]
    flags += [op("reduce_all", X=flags[3], dim=[1]), op("reduce_any", X=flags[0], reduce_all=True)]
    return [number(each) for each in flags]


@case(batches=1)
def floats_that_are_nearly_equal():
    x, y = holding([0, 1e-9, 1e-7, 1])(), holding([0, 0, 0, 2])()
    return number(op("equal", X=x, Y=y)), number(op("not_equal", X=x, Y=y))


@case
def sizes_that_feed_ops():
    x, length = feed([-1, -1]), feed([-1], "int64", low=0, high=6)
    sizes = op("shape", Input=x)
    batch, steps = (op("slice", Input=sizes, axes=[0], starts=[n], ends=[n + 1]) for n in (0, 1))
    column = op("unsqueeze2", "Out -XShape", X=length, axes=[1])
    repeats = [constant(1)(), steps]
    return [
        op("expand", X=column, expand_times_tensor=repeats, expand_times=[1, -1]),
        op("expand", X=x, ExpandTimes=sizes, expand_times=[-1, -1]),
        op("range", Start=constant(0)(), End=batch, Step=constant(1)()),
        op("sequence_mask", "Y", X=length, MaxLenTensor=steps, out_dtype=FLOAT32),
        op("cast", X=steps, in_dtype=2, out_dtype=FLOAT32),
    ]


@case
def crf_on_a_free_padded_length():
    given = {"Emission": feed([-1, -1, 3]), "Transition": stored(5, 3)()}
    return op("crf_decoding", "ViterbiPath", Length=feed([-1], "int64", low=1, high=6), **given)


signed = {"X": holding([7, -7, 7, -7, 6], "int64"), "Y": holding([2, 2, -2, -2, -3], "int64")}
one("elementwise_floordiv", **signed)
one("elementwise_mod", **signed)
one("hard_swish", X=ragged(5), offset=1.0, threshold=2.0, scale=3.0, only=1)
one("hard_swish", X=ragged(5, low=-5, high=5))
one("elu", X=ragged(3), alpha=0.5)
one("softplus", X=ragged(3))
one("prelu", X=ragged(2, 3), Alpha=stored(2), mode="channel")
one("prelu", X=dense(2, 3), Alpha=stored(1, 2, 3), mode="element")
one("prelu", X=dense(2), Alpha=stored(1), mode="all")
one("where", Condition=lambda: op("less_than", X=rows(2)(), Y=rows(2)()), X=ragged(2), Y=rows(2))
one("cumsum", X=ragged(3), axis=1, exclusive=True, reverse=True)
one("cumsum", X=ragged(3), axis=0, exclusive=True)
one("cumsum", X=dense(3), axis=-1, reverse=True)
one("expand", X=ragged(2), expand_times=[1, 3])
one("expand", X=ragged(2), expand_times=[2, 1])
one("tile", X=ragged(2), repeat_times=[1, 3], only=2)
one("expand_v2", X=ragged(1), shape=[-1, 3], only=2)
one("expand_v2", X=holding([[1.0]], free=2), Shape=integers(2, 2, 3), shape=[2, 2, 3], only=2)
one("one_hot", X=ids(1), depth=4, only=1)
one("one_hot_v2", X=ids(1), depth=4)
one("one_hot_v2", X=ids(), depth=2, allow_out_of_range=True, only=1)
one("tril_triu", X=ragged(3), diagonal=-1, lower=False)
one("tril_triu", X=dense(2, -1), diagonal=1, lower=True)
one("gather", X=ragged(2), Index=holding([6, 0, 0], "int32"))
one("gather", X=ragged(2), Index=holding([[1], [5]], "int64"))
one("gather_nd", X=dense(2, 3), Index=holding([[[2, 1]], [[0, 0]]], "int64"))
one("reverse", X=ragged(3), axis=[0, 1])
one("top_k_v2", "Out Indices", X=ragged(4), k=2, axis=0, only=2)
one("bilinear_tensor_product", X=ragged(2), Y=rows(3), Weight=stored(4, 2, 3))
one("bilinear_tensor_product", X=dense(2), Y=dense(2), Weight=stored(1, 2, 2), Bias=stored(1, 1))

if IS_1:
    projected = partial(
        one,
        "lstmp",
        "Projection Cell -BatchGate -BatchCellPreAct -BatchHidden",
        Input=ragged(12),
        Weight=stored(2, 12),
        ProjWeight=stored(3, 2),
    )
    plain = {"Bias": stored(1, 12), "use_peepholes": False}
    projected(Bias=stored(1, 21), H0=dense(2), C0=dense(3), is_reverse=True, cell_clip=0.3)
    projected(**plain, proj_activation="identity", proj_clip=0.2)
    projected(**plain, proj_activation="sigmoid")
    projected(**plain, proj_activation="relu", cell_activation="identity")
    projected(**plain, cell_activation="sigmoid", candidate_activation="relu")
    projected(**plain, gate_activation="tanh", cell_activation="relu")
