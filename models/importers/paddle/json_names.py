"""Paddle 3's ops under the names that Paddle 2 gave to their types, slots and attrs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Spelling:
    """One op type of Paddle 3 in the terms of Paddle 2.

    Attributes:
        operands: In order. Each is a slot, an attr if it starts with `@`, or `_` if it is unused.
        results: The slots of the first results, in order.
        renamed: The attrs whose names differ.
        implied: The attrs that follow from the type.
    """

    type: str
    operands: list[str]
    results: list[str]
    renamed: dict[str, str]
    implied: Mapping[str, Any]


SPELLINGS: dict[str, Spelling] = {}


def _spell(types: str, slots: str, implied: Mapping[str, Any] = {}, **renamed: str) -> None:
    """Each of `types` is `new:old`, or one name for both. `slots` may end in `-> results`."""
    operands, _, results = slots.partition("->")
    for each in types.split():
        new, _, old = each.partition(":")
        SPELLINGS[new] = Spelling(
            old or new, operands.split(), results.split() or ["Out"], renamed, implied
        )


_spell("data:feed feed", "")
_spell("fetch", "X")

_spell("full:fill_constant", "")
_spell("full_with_tensor:fill_constant", "ValueTensor ShapeTensor")
_spell("full_like:fill_any_like", "X ValueTensor")
_spell("full_batch_size_like:fill_constant_batch_size_like", "Input")
_spell("full_int_array:assign_value", "", {"shape": [-1]}, value="values")
_spell("assign_value assign_value_:assign_value", "_")
_spell("arange:range", "Start End Step")

_spell("abs assign cos erf exp log reciprocal rsqrt sin sqrt square", "X")
_spell("elu gelu relu relu6 sigmoid silu softplus softsign stanh swish tanh", "X")
_spell("hardsigmoid:hard_sigmoid hardswish:hard_swish hardtanh:brelu", "X")
_spell("leaky_relu", "X", negative_slope="alpha")
_spell("mish", "X", {}, **{"lambda": "threshold"})
_spell("prelu", "X Alpha")
_spell("cast", "X", dtype="out_dtype")
_spell("clip", "X Min Max")
_spell("dropout", "X Seed @p", p="dropout_prob", mode="dropout_implementation")
_spell("pow", "X", y="factor")
_spell("scale", "X ScaleTensor")
_spell("add_n:sum", "X")
_spell("add:elementwise_add subtract:elementwise_sub multiply:elementwise_mul", "X Y")
_spell("divide:elementwise_div floor_divide:elementwise_floordiv remainder:elementwise_mod", "X Y")
_spell("maximum:elementwise_max minimum:elementwise_min elementwise_pow", "X Y")
_spell("equal not_equal less_than less_equal greater_than greater_equal", "X Y")
_spell("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", "X Y")
_spell("logical_not bitwise_not", "X")
_spell("where", "Condition X Y")
_spell("masked_fill", "X Mask Value")

_spell("embedding:lookup_table_v2", "Ids W", sparse="is_sparse")
_spell("matmul:matmul_v2 bmm dot", "X Y", transpose_x="trans_x", transpose_y="trans_y")
_spell("bilinear:bilinear_tensor_product", "X Y Weight Bias")
_spell("conv2d depthwise_conv2d", "Input Filter -> Output")
_spell("conv2d_transpose", "Input Filter @output_size -> Output")
_spell("nearest_interp:nearest_interp_v2", "X OutSize SizeTensor Scale", data_format="data_layout")
_spell("pool2d", "X @kernel_size", kernel_size="ksize")
_spell("max_pool2d_with_index", "X -> Out Mask", kernel_size="ksize")
_spell("rnn", "Input PreState WeightList SequenceLength _ -> Out DropoutState State")
_spell("viterbi_decode", "Input Transition Length -> Scores Path")
_spell("sequence_mask", "X MaxLenTensor -> Y")

_spell(
    "sum:reduce_sum mean:reduce_mean max:reduce_max min:reduce_min all:reduce_all any:reduce_any",
    "X @axis",
    axis="dim",
    keepdim="keep_dim",
    dtype="out_dtype",
)
_spell("mean_all:mean softmax log_softmax p_norm", "X")
_spell("argmax:arg_max argmin:arg_min cumsum", "X @axis")
_spell("topk:top_k_v2", "X K -> Out Indices")
_spell("norm", "X -> Out Norm")
_spell("layer_norm", "X Scale Bias -> Y")
_spell(
    "batch_norm batch_norm_:batch_norm",
    "X Mean Variance Scale Bias -> Y",
    data_format="data_layout",
)

_spell("shape numel:size", "Input")
_spell("pad3d", "X Paddings", pad_value="value")
_spell("shape64:shape", "Input", {"is_64": True})
_spell("reshape:reshape2", "X ShapeTensor")
_spell("transpose:transpose2", "X", perm="axis")
_spell("squeeze:squeeze2 unsqueeze:unsqueeze2", "X @axes")
_spell("flatten:flatten_contiguous_range flip unbind", "X")
_spell("slice strided_slice", "Input StartsTensor EndsTensor StridesTensor")
_spell("split", "X @sections AxisTensor")
_spell("split_with_num:split concat", "X AxisTensor")
_spell("stack unstack", "X -> Y")
_spell("tile", "X RepeatTimes")
_spell("expand:expand_v2", "X Shape")
_spell("expand_as:expand_as_v2", "X Y")
_spell("gather", "X Index Axis")
_spell("gather_nd", "X Index")
_spell("index_select", "X Index", axis="dim")
_spell("one_hot:one_hot_v2", "X depth_tensor")
_spell("tril:tril_triu", "X", {"lower": True})
_spell("triu:tril_triu", "X", {"lower": False})
