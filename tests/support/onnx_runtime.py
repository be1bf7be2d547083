"""Runs an exported model in ONNX Runtime, from and to dicts of LoDTensors."""

import os
import re

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from lodserve import InputError, LoDTensor, ModelError, ops
from lodserve.exporters.writer import to_onnx
from lodserve.models.graph import Graph, Node
from lodserve.ops import Tensor
from lodserve.ops.lod import Level

from .draws import Draw, draw_call

RUN_FAILURES = Fail, InvalidArgument, RuntimeException


class OnnxModel:
    """An ONNX message or file, used by the naming of its inputs and outputs alone."""

    def __init__(self, model, threads=1, options=None, warns=False):
        options = options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 2 if warns else 4  # a failure is raised as well
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        source = (
            model.SerializeToString() if isinstance(model, onnx.ModelProto) else os.fspath(model)
        )
        self.session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self._inputs = _grouped(self.session.get_inputs())
        self._outputs = _grouped(self.session.get_outputs())

    def run(self, inputs):
        feeds = {}
        for name, offsets_names in self._inputs.items():
            tensor = given if isinstance(given := inputs[name], LoDTensor) else LoDTensor(given)
            feeds[name] = np.asarray(tensor)
            feeds.update(zip(offsets_names, (each.offsets for each in tensor.levels), strict=True))
        results = iter(self.session.run(None, feeds))
        return {
            name: _tensor(next(results), [next(results) for _ in offsets_names])
            for name, offsets_names in self._outputs.items()
        }


class EvaluatedModel(OnnxModel):
    """The same in ONNX's own evaluator."""

    def __init__(self, model, new_ops=None):
        self.session = ReferenceEvaluator(model, new_ops=new_ops)
        self._inputs, self._outputs = _grouped(model.graph.input), _grouped(model.graph.output)


def run_onnx(model, inputs, threads=1):
    return OnnxModel(model, threads).run(inputs)


def unoptimised():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def unchecked(data, *lod):
    """A tensor with any offsets, such as a caller of the file may send."""
    return LoDTensor.trusted(
        np.asarray(data), tuple(Level(np.array(each, "int64")) for each in lod)
    )


def _tensor(data, lod):
    return LoDTensor(data, lod)


def _grouped(arguments):
    """The names of each tensor's offsets, which come straight after it."""
    groups, owner = {}, None
    for name in (argument.name for argument in arguments):
        if owner and re.fullmatch(rf"{re.escape(owner)}\.lod{len(groups[owner])}_*", name):
            groups[owner].append(name)
        else:
            owner, groups[name] = name, []
    return groups


def checked_export(graph, mode="functions", domain=None, padded=False):
    """The export, once it has passed the full checker and strict shape inference."""
    model = to_onnx(graph, mode, domain, padded=padded)
    onnx.checker.check_model(model, full_check=True)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True)
    return model


def one_node_graph(op_name, inputs, attrs, outputs=None, free_axes=(0,), constant=()):
    """A graph of one op, and the feed for it. The slots in `constant` become its weights."""
    feed, declared, weights, sources = {}, {}, {}, {}
    for slot, given in inputs.items():
        is_list = isinstance(given, list)
        named = {f"{slot}{i}": each for i, each in enumerate(given)} if is_list else {slot: given}
        sources[slot] = list(named) if is_list else slot
        if slot in constant:
            weights |= named
            continue
        feed |= named
        for name, tensor in named.items():
            shape = [None if axis in free_axes else size for axis, size in enumerate(tensor.shape)]
            declared[name] = Tensor.declare(tensor.dtype, shape, tensor.lod_level)
    outputs = outputs or ops.find_op(op_name).bind(inputs, attrs).outputs
    node = Node.of(op_name, sources, attrs, {name: f"result.{name}" for name in outputs})
    return Graph(declared, weights, [node], node.outputs.values()), feed


def weight_slots(op_name):
    return {slot.name for slot in ops.find_op(op_name).inputs if slot.constraint.is_weight}


def as_results(outputs):
    """An op's outputs under the names that `one_node_graph` gives them."""
    return {f"result.{name}": tensor for name, tensor in outputs.items()}


def random_graphs(op, seeds):
    """One-node graphs with a feed and the right answer, for the seeds that draw a valid call."""
    for seed in seeds:
        d = Draw([seed, *op.name.encode()])
        inputs, given = draw_call(d, op)
        # The rank of an embedding depends on the size of the ids' last axis.
        free_axes = d.one_of((), (0,), (0,), (0,), (0,) if op is ops.embedding else range(9))
        constant = d.one_of((), weight_slots(op.name), weight_slots(op.name))
        try:
            call = op.bind(inputs, given)
            outputs = d.one_of(list(call.outputs), [d.one_of(*call.outputs)])
            want = op.bind(inputs, given, outputs).run("numpy")
            graph, feed = one_node_graph(op.name, call.inputs, given, outputs, free_axes, constant)
        except (InputError, ModelError):
            continue
        yield seed, graph, feed, as_results(want)
