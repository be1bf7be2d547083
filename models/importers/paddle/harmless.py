"""The attrs that a translation need not read. Any other that it does not read is refused."""

from typing import Any

# About training, devices, choices of kernel, or the int8 tensors of oneDNN, which we refuse.
_IN_ANY_OP = """
    @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ force_cpu force_fp32_output in_dtype inplace is_test
    mkldnn_data_type onednn_data_type out_threshold place_type use_cudnn use_mkldnn use_onednn
    use_quantizer with_quant_attr x_data_format y_data_format
    fuse_alpha fuse_beta fuse_brelu_threshold persistable stop_gradient
    Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y scale_out scale_x scale_y
"""

# The same kinds; those that repeat what the tensors say; and those that another attr overrides.
_IN_SOME_OPS = {
    "arg_max arg_min": "axis",
    "assign_value": "bool_values fp32_values fp64_values int32_values int64_values",
    "batch_norm": "momentum use_global_stats",
    "conv2d conv2d_transpose depthwise_conv2d": """
        exhaustive_search paddings use_addto workspace_size_MB""",
    "clip": "max min",
    "ctc_align": "padding_value",
    "dropout": "dropout_prob fix_seed seed",
    "expand_as_v2": "target_shape",
    "fill_any_like fill_constant fill_constant_batch_size_like": "str_value value",
    "flip": "dims",
    "gather": "overwrite",
    "im2sequence": "out_stride",
    "lod_reset": "target_lod",
    "lookup_table lookup_table_v2": """
        entry entry_config epmap grad_inplace height_sections is_distributed is_sparse
        remote_prefetch slot table_class table_names trainer_id""",
    "nearest_interp_v2": "align_mode out_d out_h out_w",
    "p_norm": "axis epsilon",
    "pool2d max_pool2d_with_index": "ceil_mode exclusive ksize padding_algorithm paddings strides",
    "reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_sum": "dim out_dtype",
    "prelu": "data_format",
    "rnn": "dropout_prob input_size seed",
    "scale": "bias_after_scale scale",
    "sequence_pool_grad": "pad_value",
    "sequence_softmax softmax transpose transpose2": "data_format",
    "slice strided_slice": "infer_flags",
    "split unbind unstack": "num",
    "top_k_v2": "sorted",
    "elementwise_pow": "axis",
}

# By these Paddle's own optimisers change what an op computes, unless they have these values.
_NEUTRAL: dict[str, object] = {
    "fuse_activation": "",
    "fuse_brelu": False,
    "fuse_relu": False,
    "fuse_relu_before_depthwise_conv": False,
    "fuse_residual_connection": False,
    "fuse_with_relu": False,
    "fused_reshape_Out": [],
    "fused_reshape_X": [],
    "fused_reshape_Y": [],
    "fused_transpose_Out": [],
    "fused_transpose_X": [],
    "fused_transpose_Y": [],
    "head_number": 1,
    "padding_weights": False,
}

_EVERYWHERE = set(_IN_ANY_OP.split())
_BY_TYPE = {
    (op_type, name)
    for op_types, names in _IN_SOME_OPS.items()
    for op_type in op_types.split()
    for name in names.split()
}


def is_harmless(op_type: str, name: str, value: Any) -> bool:
    if name in _NEUTRAL:
        return bool(value == _NEUTRAL[name])
    return name in _EVERYWHERE or (op_type, name) in _BY_TYPE
