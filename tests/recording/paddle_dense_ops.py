"""Models of one dense op each, with the attrs and ranks that the sample models do not use."""

from functools import partial

from paddle_one_op import constant, dense, ids, integers, one, ragged, refused, rows, stored
from paddle_recorder import feed, op

XSHAPE = "Out -XShape"

for name in ("abs", "exp", "relu", "sigmoid", "softsign", "square", "tanh"):
    one(name, X=ragged(3))
for name in ("gelu", "relu6", "swish", "hard_sigmoid", "stanh"):
    one(name, X=ragged(3))
for name in ("log", "sqrt"):
    one(name, X=ragged(3, low=0.1))
one("silu", X=ragged(3), only=2)
one("swish", X=ragged(3), beta=1.5, only=1)
one("gelu", X=dense(3), approximate=True)
one("brelu", X=ragged(3), t_min=-0.5, t_max=1.0)
one("leaky_relu", X=ragged(3), alpha=0.25)
one("leaky_relu", X=ragged(3), alpha=2.0)
one("pow", X=ragged(3), factor=3.0)
one("pow", X=ragged(3, low=0), factor=0.5)
one("pow", X=ragged(3, low=0), factor=1.5)
one("elementwise_pow", X=ragged(3), Y=constant(2, 5))
one("clip", X=ragged(3), min=-0.5, max=1.0)
one("clip", X=ragged(3), Min=constant(0, 5), min=-1.0, max=1.0)
one("clip", X=ids(3), min=1.0, max=2.0, only=2)
one("cast", X=ragged(3), in_dtype=5, out_dtype=3)
one("cast", X=ids(3), in_dtype=3, out_dtype=6)
one("cast", X=ragged(3), in_dtype=5, out_dtype=4, expect=refused("cast with out_dtype float16"))
one("assign", X=ragged(3))
for tensor in (ragged(3), ragged(3, dtype="float64"), ids(3), ids(3, dtype="int32")):
    one("scale", X=tensor, scale=2.5, bias=-1.5, bias_after_scale=False)
    one("scale", X=tensor, scale=2.5, bias=-1.5, bias_after_scale=True)
one("scale", X=ragged(3), ScaleTensor=constant(3, 5), scale=2.0)
one("scale", X=ragged(3), ScaleTensor=partial(feed, [1]), bias=1.0)
for how in ("downgrade_in_infer", "upscale_in_train"):
    one(
        "dropout",
        "Out -Mask",
        X=ragged(3),
        dropout_prob=0.3,
        dropout_implementation=how,
        is_test=True,
    )
one(
    "dropout",
    "Out Mask",
    X=ragged(3),
    is_test=True,
    only=1,
    expect=refused("its output 'Mask' in use"),
)
one("sum", X=[ragged(3), rows(3), ragged(3)])
one("sum", X=[rows(3), ragged(3)])
one("sum", X=[ragged(3)])

for name in ("add", "sub", "mul", "div", "max", "min"):
    one(f"elementwise_{name}", X=ragged(3, 2), Y=stored(3), axis=1)
    one(f"elementwise_{name}", X=rows(3), Y=ragged(3, low=0.5))
for x, y, axis in [
    (ragged(3), ragged(), 0),
    (ragged(3), ragged(1), 0),
    (ragged(3), rows(1), -1),
    (ragged(3), ragged(3), 1),
    (ragged(3, 2), rows(1), 0),
    (ragged(3, 2), rows(3), 0),
    (ragged(3, 2, 2), stored(3, 1), 1),
    (ragged(3, 2), stored(3, 1), -1),
    (ragged(3, 2), stored(1), 0),
    (ragged(1), ragged(3), -1),
    (ragged(), ragged(3), 0),
    (ragged(3), rows(3, 2), 0),
    (stored(3), ragged(3), -1),
    (stored(3), ragged(3, 2), 1),
    (dense(-1, 1), dense(1, -1), -1),
    (ids(3), ids(1), 0),
]:
    one("elementwise_sub", X=x, Y=y, axis=axis)
one("elementwise_div", X=ids(3), Y=ids(3), expect=refused("elementwise_div with integers"))

one("lookup_table", Ids=ids(1), W=stored(4, 3), padding_idx=2)
one("lookup_table", Ids=ids(2, 1), W=stored(4, 3))
one("lookup_table", Ids=ids(-1, 1, lod=0), W=stored(4, 3, dtype="float64"))
for tensor in (ids(), ids(1), ids(2), ids(1, 1), ids(-1, lod=0), ids(1, lod=2)):
    one("lookup_table_v2", Ids=tensor, W=stored(4, 3), padding_idx=0)
one("lookup_table_v2", Ids=ids(-1, lod=0, data=[[1], [3]]), W=stored(4, 3))
one("mul", X=ragged(2, 3), Y=stored(6, 2))
one("mul", X=ragged(2, 3), Y=stored(3, 2), x_num_col_dims=2)
one("mul", X=dense(-1, 2, 3), Y=stored(2, 3, 2), x_num_col_dims=2, y_num_col_dims=2)
one("mul", X=ragged(3), Y=stored(3, 2, 2))
one("mul", X=ragged(3), Y=partial(feed, [3, 2]))
one("fc", Input=ragged(2, 3), W=stored(6, 2), Bias=stored(2), activation_type="relu")
for x, y, swap_x, swap_y in [
    (ragged(3), stored(3, 2), False, False),
    (ragged(3), stored(2, 3), False, True),
    (ragged(3), ragged(3), False, True),
    (rows(3), ragged(2), True, False),
    (ragged(3), stored(3), False, False),
    (ragged(2, 3), stored(3, 2), False, False),
    (ragged(3, 2), stored(3, 2), True, False),
    (ragged(2, 3), ragged(2, 3), False, True),
    (dense(2, -1, 3), dense(2, -1, 3), False, True),
    (stored(2, 3), ragged(3, 2), False, False),
    (dense(), dense(), False, False),
    (dense(), dense(2), False, False),
]:
    one("matmul", X=x, Y=y, transpose_X=swap_x, transpose_Y=swap_y, alpha=0.5)
    one("matmul_v2", X=x, Y=y, trans_x=swap_x, trans_y=swap_y, only=2)
one("bmm", X=ragged(2, 3), Y=ragged(3, 2))
one("cos_sim", "Out -XNorm -YNorm", X=ragged(3), Y=stored(1, 3), only=1)
one("cos_sim", "Out -XNorm -YNorm", X=rows(2, 2), Y=ragged(2, 2), only=1)

for shape in ([0, 6], [-1, 6], [-1, 3], [0, -1], [0, 0, 3, 1], [-1], [7, 3, 2], [3, -1]):
    one("reshape2", XSHAPE, X=ragged(2, 3), shape=shape)
one("reshape2", XSHAPE, X=ragged(1), shape=[-1])
one("reshape2", XSHAPE, X=dense(-1, 4), shape=[0, -1, 2, 2])
one(
    "reshape2",
    XSHAPE,
    X=ragged(4),
    ShapeTensor=[constant(-1), constant(2), constant(2)],
    shape=[-1, 2, 2],
)
one("reshape2", XSHAPE, X=dense(4), Shape=integers(-1, 2), shape=[-1, 1])
one(
    "reshape2",
    XSHAPE,
    X=dense(4),
    Shape=partial(feed, [2], "int32", data=[2, 6]),
)
one("reshape", X=ragged(2, 3), shape=[0, 6])
one("transpose2", XSHAPE, X=ragged(2, 3), axis=[0, 2, 1])
one("transpose2", XSHAPE, X=ragged(2, 3), axis=[2, 0, 1])
one("transpose", X=ragged(2), axis=[1, 0])
for axes in ([1], [-1], [1, 3]):
    one("squeeze2", XSHAPE, X=ragged(1, 3, 1), axes=axes)
for axes in ([1, 2], [2]):
    one("squeeze2", XSHAPE, X=ragged(1, 3, 1), axes=axes, only=2)
one("squeeze2", XSHAPE, X=ragged(1, 3, 1), axes=[])
one("squeeze2", XSHAPE, X=partial(feed, [1, 3, 1]), axes=[])
one("squeeze2", XSHAPE, X=partial(feed, [1, 1]), axes=[], only=2)
one("squeeze", X=ragged(1, 3), axes=[1], only=1)
for axes in ([1], [0], [-1], [1, 1], [2, 0], [2, 1], [-1, -1], [1, -2, 4]):
    one("unsqueeze2", XSHAPE, X=ragged(3), axes=axes)
one("unsqueeze2", XSHAPE, X=dense(3), AxesTensor=integers(2, 1))
one("unsqueeze", X=ragged(3), axes=[1], only=1)
for axis in (0, 1, 2, 3):
    one("flatten2", XSHAPE, X=ragged(2, 3), axis=axis)
one("flatten", X=ragged(2, 3), axis=1, only=1)
for start, stop in ((1, -1), (0, 1), (0, -1), (2, 2), (-3, -2)):
    one(
        "flatten_contiguous_range",
        XSHAPE,
        X=ragged(2, 3, 2),
        start_axis=start,
        stop_axis=stop,
        only=2,
    )
for axes, starts, ends, dropped in [
    ([1], [1], [1000], []),
    ([0], [1], [-1], []),
    ([1, 2], [-2, 0], [2**31 - 1, 1], [2]),
    ([0, 2], [0, -100], [2, -1], []),
    ([1], [-1], [2**31 - 1], [1]),
    ([0], [2], [3], [0]),
    ([0, 1, 2], [1, 1, 1], [2, 2, 2], [0, 1, 2]),
]:
    one("slice", Input=ragged(3, 2), axes=axes, starts=starts, ends=ends, decrease_axis=dropped)
one("slice", Input=dense(-1, 2), axes=[1], starts=[-1], ends=[10**7], decrease_axis=[1])
one(
    "slice",
    Input=dense(4),
    axes=[1],
    StartsTensorList=[constant(1)],
    EndsTensor=integers(3),
    starts=[-1],
    infer_flags=[-1],
)
one("split", "Out*3", X=ragged(6), num=3, axis=1)
one("split", "Out*2", X=ragged(2, 3), sections=[1, 2], axis=2)
one("split", "Out*3", X=dense(-1), sections=[1, -1, 2], axis=1)
one("split", "Out*2", X=ragged(2), sections=[2, -1], axis=0)
one("split", "Out*2", X=ragged(4), num=2, AxisTensor=constant(1))
one("split", "Out*2", X=dense(-1), num=2, axis=1, expect=refused("equal parts of an axis"))
one("unstack", "Y*2", X=ragged(2, 3), axis=1, num=2)
for axis in (0, 1, -1):
    one("concat", X=[ragged(2, 3), ragged(2, 3)], axis=axis)
    one("concat", X=[ragged(2), rows(2)], axis=axis)
    one("concat", X=[rows(2), ragged(2)], axis=axis)
    one("stack", "Y", X=[ragged(3), ragged(3)], axis=axis)
one("concat", X=[ragged(2, lod=2), ragged(2, lod=2)], axis=0)
one("concat", X=[ragged(2), ragged(3)], AxisTensor=constant(1))

for name in ("sum", "mean", "max", "min"):
    one(f"reduce_{name}", X=ragged(2, 3), dim=[-1])
    one(f"reduce_{name}", X=ragged(2, 3), dim=[1], reduce_all=True)
for dim in ([0], [1], [1, 2], [0, 2]):
    one("reduce_sum", X=ragged(2, 3), dim=dim, keep_dim=True)
    one("reduce_sum", X=ragged(2, 3), dim=dim)
one("reduce_sum", X=ragged(3), reduce_all=True, keep_dim=True)
one("reduce_sum", X=ragged(), dim=[0])
one("reduce_sum", X=ragged(2), dim=[0, 1], only=2)
one("reduce_sum", X=ids(3, dtype="int32"), dim=[1])
one("reduce_sum", X=ids(3), dim=[1], in_dtype=3, out_dtype=5)
one("reduce_max", X=ids(3, dtype="int32"), dim=[1])
one("mean", X=ragged(3))
for axis in (0, 1, -1):
    one("arg_max", X=ragged(2, 3), axis=axis)
    one("softmax", X=ragged(2, 3), axis=axis)
one("arg_max", X=ids(5), axis=1, keepdims=True)
one("arg_max", X=dense(), axis=0)
one("arg_max", X=ragged(3), axis=1, dtype=2)
one("arg_max", X=ragged(3), axis=0, flatten=True, only=2)
one("arg_max", X=ragged(3), axis=0, flatten=True, keepdims=True, only=2)
one("arg_min", X=ids(5), axis=1)
one("top_k", "Out Indices", X=ragged(4), k=1)
one("top_k", "Out Indices", X=ragged(4), k=2)
one("top_k_v2", "Out Indices", X=ragged(3, 2), k=1, axis=1, largest=False, only=2)
one("log_softmax", X=ragged(3), axis=-1, only=2)
one("norm", "Out -Norm", X=ragged(3), axis=1, epsilon=1e-3)
NORMED = "Y -Mean -Variance"
one("layer_norm", NORMED, X=ragged(2, 3), Scale=stored(6), Bias=stored(6), begin_norm_axis=1)
one("layer_norm", NORMED, X=dense(-1, 3), Bias=stored(3), begin_norm_axis=2, epsilon=5e-4)
one("layer_norm", NORMED, X=ragged(3))

one("fill_constant_batch_size_like", Input=dense(3), shape=[-1, 2], value=1.5, dtype=5)
one("fill_constant_batch_size_like", Input=ids(1), shape=[1, 2], value=2.0, dtype=3)
one("fill_constant_batch_size_like", Input=ragged(3, lod=2), shape=[-1, 2], value=0.0, dtype=5)
one(
    "fill_constant_batch_size_like",
    Input=dense(-1),
    shape=[2, -1],
    input_dim_idx=1,
    output_dim_idx=1,
    value=1.0,
    dtype=5,
)
one("fill_zeros_like", X=ragged(3))
one("fill_any_like", X=ragged(3), value=2.0, dtype=3, only=2)
exact = partial(op, "fill_constant", shape=[1], dtype=3, value=1e9, str_value="1000000007")
one("elementwise_add", X=ids(1), Y=exact)
one(
    "elementwise_max",
    X=ragged(1),
    Y=partial(op, "fill_constant", shape=[1], dtype=5, str_value="-inf"),
    only=2,
)

SIGNAL, IMAGE = dense(2, 1, -1), dense(2, 5, 6)
for kind in ("avg", "max"):
    pool = partial(one, "pool2d", pooling_type=kind)
    pool(X=SIGNAL, ksize=[1, 3], strides=[1, 2], paddings=[0, 1])
    pool(X=SIGNAL, ksize=[1, 3], strides=[1, 2], paddings=[0, 0, 2, 1])
    pool(X=SIGNAL, ksize=[1, 4], strides=[1, 2], padding_algorithm="SAME")
    pool(X=SIGNAL, ksize=[1, 2], strides=[1, 2], paddings=[0, 1], padding_algorithm="VALID")
    pool(X=SIGNAL, ksize=[1, 2], strides=[1, 2], ceil_mode=True)
    pool(X=SIGNAL, ksize=[1, 1], strides=[1, 2])
    pool(X=dense(2, -1, 1), ksize=[3, 1], strides=[2, 1])
    pool(X=dense(1, -1, 2), ksize=[1, 3], strides=[1, 2], data_format="NHWC")
    pool(X=IMAGE, ksize=[2, 3], strides=[2, 2], paddings=[1, 1])
    pool(X=dense(-1, -1, 2), ksize=[3, 2], strides=[2, 3], data_format="NHWC")
    pool(X=dense(2, -1, -1), ksize=[9, 9], paddings=[1, 1], global_pooling=True)
    pool(X=ragged(2, 1, 4), ksize=[1, 2], strides=[1, 2])
one("pool2d", X=SIGNAL, pooling_type="avg", ksize=[1, 3], adaptive=True)
one("pool2d", X=IMAGE, pooling_type="avg", ksize=[2, 4], adaptive=True)
counting = partial(one, "pool2d", pooling_type="avg", exclusive=False)
counting(X=SIGNAL, ksize=[1, 3], strides=[1, 2], paddings=[0, 1])
counting(X=SIGNAL, ksize=[1, 4], strides=[1, 2], paddings=[0, 1], ceil_mode=True)
counting(X=SIGNAL, ksize=[1, 2], strides=[1, 2], ceil_mode=True)
counting(X=IMAGE, ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
indexed = partial(one, "max_pool2d_with_index")
indexed("Out Mask", X=SIGNAL, ksize=[1, 3], strides=[1, 2], paddings=[0, 1])
indexed("Out Mask", X=SIGNAL, ksize=[1, 3], adaptive=True)
indexed("Out Mask", X=dense(2, -1, 1), ksize=[1, 1], global_pooling=True)
indexed("Out -Mask", X=IMAGE, ksize=[2, 4], adaptive=True)
indexed("Out -Mask", X=ragged(2, 4, 4), ksize=[2, 2], strides=[2, 2])
indexed("Out Mask", X=IMAGE, ksize=[2, 2], expect=refused("its output 'Mask' in use"))
