"""The ops as ONNX schemas. Their shape inference is the op's own rule."""

import functools
from collections.abc import Sequence
from typing import Any

from onnx import AttributeProto, TensorShapeProto, TypeProto, defs, helper
from onnx.defs import OpSchema
from onnx.shape_inference import InferenceError

from ..ops.declaration import Op
from ..ops.dtypes import DTYPES, INT8, INT64, as_dtype
from ..ops.errors import LodserveError
from ..ops.lod import Level
from ..ops.registry import graph_ops
from ..ops.sizes import FREE, is_free
from ..ops.tensor import Tensor
from .attributes import attributes_of, read_attrs, write_attrs
from .domain import VERSION, check_domain, domain_of, op_type
from .parameters import INPUT_NAMES, OUTPUT_NAMES, grouped, inputs_of


def register_schemas(domain: str | None = None) -> None:
    """Make every op known to `onnx.defs`, ONNX's checker and its shape inference.

    Call it again after loading a plug-in.

    Args:
        domain: What a file was exported with in place of `ai.lodserve`.
    """
    for op in graph_ops().values():
        schema = schema_of(op, domain)
        if defs.has(schema.name, schema.domain):
            defs.deregister_schema(schema.name, VERSION, schema.domain)
        defs.register_schema(schema)


def schema_of(op: Op, domain: str | None = None) -> OpSchema:
    check_domain(domain := domain_of(op, domain))
    schema = OpSchema(
        op_type(op),
        domain,
        VERSION,
        op.doc,
        inputs=[_tensors("inputs", [f"{slot.name} {slot.form}" for slot in op.inputs])],
        outputs=[_tensors("outputs", op.outputs)],
        type_constraints=[("T", _types(op), "Offsets are int64.")],
        attributes=_attributes(op),
    )
    schema.set_type_and_shape_inference_function(functools.partial(_infer, op))
    return schema


def _types(op: Op) -> list[str]:
    dtypes = DTYPES.union(*(slot.constraint.dtypes for slot in op.inputs))
    return sorted(
        f"tensor({helper.tensor_dtype_to_string(element).removeprefix('TensorProto.').lower()})"
        for element in map(helper.np_dtype_to_tensor_dtype, dtypes)
    )


def _tensors(name: str, declared: Sequence[str]) -> OpSchema.FormalParameter:
    """One parameter for all, since the LoD levels of each decide where the next stands."""
    return OpSchema.FormalParameter(
        name,
        "T",
        f"In this order, each followed by its offsets: {'; '.join(declared)}.",
        param_option=OpSchema.FormalParameterOption.Variadic,
        is_homogeneous=False,
        min_arity=min(len(declared), 1),
    )


def _attributes(op: Op) -> list[OpSchema.Attribute]:
    parameters, forms = op.attrs.parameters.values(), attributes_of(op)
    optional = {each.name: each.default for each in parameters if each.default is not each.empty}
    defaults = {each.name: each for each in write_attrs(op, optional, in_float32=True)}
    declared = []
    for form in forms:
        if form.name in defaults:
            declared.append(OpSchema.Attribute(form.name, defaults[form.name]))
            continue
        kinds = {each.kind for each in forms if each.attr == form.attr} - {"float64"}
        required = form.attr not in optional and kinds == {form.kind}
        its_type = getattr(OpSchema.AttrType, AttributeProto.AttributeType.Name(form.type))
        declared.append(OpSchema.Attribute(form.name, its_type, required=required))
    for name, side in ((INPUT_NAMES, "input"), (OUTPUT_NAMES, "output")):
        meaning = f"What each {side} is: `x` for a tensor, `x.lod0` for its outermost offsets."
        strings = OpSchema.AttrType.STRINGS
        declared.append(OpSchema.Attribute(name, strings, meaning, required=False))
    return declared


def _infer(op: Op, node: Any) -> None:
    """`node` is ONNX's InferenceContext. The rules need ranks, so without one nothing is said."""
    given = [node.get_attribute(name) for name in (INPUT_NAMES, OUTPUT_NAMES)]
    types = [
        (node.get_input_type(place) or TypeProto()) if node.has_input(place) else None
        for place in range(node.get_num_inputs())
    ]
    if None in given or not all(each.tensor_type.HasField("shape") for each in types if each):
        return
    input_names, output_names = ([name.decode() for name in each.strings] for each in given)
    if (len(input_names), len(output_names)) != (len(types), node.get_num_outputs()):
        raise InferenceError(f"{INPUT_NAMES} and {OUTPUT_NAMES} must name each input and output")
    written = filter(None, (node.get_attribute(form.name) for form in attributes_of(op)))
    sizes = _NamedSizes()
    try:
        arguments = op.arguments_from(inputs_of(op, input_names, types, sizes.read))
        plan = op.plan(arguments, op.attrs.parse(read_attrs(op, written)))
        places = grouped(output_names, range(len(output_names)))
        wanted = [name for name in places if node.has_output(places[name][0])]
        outputs = op.select_outputs(plan, wanted)
    except LodserveError as error:
        raise InferenceError(f"{op_type(op)}: {error.message}") from None
    for name, tensor in outputs.items():
        if len(places[name]) != 1 + tensor.lod_level:
            raise InferenceError(f"{op_type(op)}: {name} has {tensor.lod_level} LoD level(s)")
        for place, its_type in zip(places[name], sizes.write(tensor), strict=True):
            node.set_output_type(place, its_type)


class _NamedSizes:
    """Hands the names of free sizes on, from an input to each output that has its level."""

    def __init__(self) -> None:
        self._rows: dict[Level, TensorShapeProto.Dimension] = {}
        self._offsets: dict[Level, TypeProto] = {}

    def read(self, tensor: TypeProto, *offsets: TypeProto) -> Tensor:
        dtype, shape = _dtype_and_shape(tensor)
        levels = []
        for each in offsets:
            its_dtype, its_shape = _dtype_and_shape(each)
            if its_dtype != INT64 or len(its_shape) != 1 or not shape:
                raise InferenceError("offsets are an int64 vector, of a tensor that has rows")
            levels.append(Level.unknown(its_shape[0] - 1))
            self._offsets[levels[-1]] = each
        if levels:
            self._rows[levels[-1]] = tensor.tensor_type.shape.dim[0]
        return Tensor(dtype, shape, tuple(levels))

    def write(self, tensor: Tensor) -> list[TypeProto]:
        data = _type(tensor)
        if tensor.levels and is_free(tensor.shape[0]) and tensor.levels[-1] in self._rows:
            data.tensor_type.shape.dim[0].CopyFrom(self._rows[tensor.levels[-1]])
        offsets = (
            self._offsets.get(level) or _type(Tensor(INT64, (level.count + 1,)))
            for level in tensor.levels
        )
        return [data, *offsets]


def _dtype_and_shape(given: TypeProto) -> tuple[Any, tuple[int, ...]]:
    stated = helper.tensor_dtype_to_np_dtype(given.tensor_type.elem_type)
    dtype = INT8 if stated == INT8 else as_dtype(stated)
    axes = given.tensor_type.shape.dim
    return dtype, tuple(axis.dim_value if axis.HasField("dim_value") else FREE for axis in axes)


def _type(tensor: Tensor) -> TypeProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_type_proto(element, tensor.declared_shape)
