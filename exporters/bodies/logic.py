"""Comparisons, logic and choice."""

from functools import partial

from ...ops.dtypes import BOOL
from ..builder import Builder
from ..checks import broadcastable
from ..tracing import onnx_body
from ..values import Value

_PREDICATES = {
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
}


def _predicate(op_type: str, onnx: Builder, x: Value, y: Value) -> Value:
    return onnx.node(op_type, *broadcastable(x=x, y=y))[0]


for _name, _op_type in _PREDICATES.items():
    onnx_body(_name)(partial(_predicate, _op_type))
onnx_body("not_equal")(lambda onnx, x, y: ~_predicate("Equal", onnx, x, y))
onnx_body("logical_not")(lambda onnx, x: ~x)


@onnx_body("where")
def where(onnx: Builder, condition: Value, x: Value, y: Value) -> Value:
    condition, x, y = broadcastable(condition=condition, x=x, y=y)
    if x.dtype == BOOL:  # which ONNX Runtime's Where does not take
        return (condition & x) | (~condition & y)
    return onnx.Where(condition, x, y)
