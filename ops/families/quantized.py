"""For each op with a large product, a twin whose weight is int8.

Only a model holds them, since no request can carry an int8 tensor.
"""

import inspect
from typing import Annotated, Any

from ..checks import expect_shape
from ..declaration import Op, op
from ..dtypes import FLOAT32, INT8
from ..errors import InputError
from ..inputs import DTypeConstraint
from ..plan import Plan
from ..quantization import MAX_DEPTH, QuantizedWeight
from ..sizes import show
from ..tensor import Tensor
from .cells import gru_unit, lstm_unit
from .convolution import sequence_conv
from .linear import fc
from .recurrent import dynamic_gru, dynamic_lstm

_Codes = Annotated[Tensor, DTypeConstraint(frozenset({INT8}), is_weight=True)]
_Scale = Annotated[
    Tensor, DTypeConstraint(frozenset({FLOAT32}), shares_dtype=True, is_weight=True), "[M]"
]


def _twin_of(original: Op) -> Op:
    """It has the same rule, with `scale` after `weight`."""
    signature = inspect.signature(original.rule, eval_str=True)
    parameters, place = list(signature.parameters.values()), [*signature.parameters].index("weight")
    parameters[place : place + 1] = (
        parameters[place].replace(annotation=Annotated[_Codes, original.inputs[place].form]),
        parameters[place].replace(name="scale", annotation=_Scale),
    )

    def rule(*inputs: Any, **attrs: Any) -> Plan:
        codes, scale = inputs[place : place + 2]
        if 0 in codes.shape or codes.shape[0] > MAX_DEPTH:
            problem = f"an int8 weight has columns, and 1 to {MAX_DEPTH} rows"
            raise InputError(f"{problem}; got {show(codes.shape)}", "inputs.weight")
        expect_shape(scale, "scale", codes.shape[1:], "one for each column of weight")
        # A back end keeps a packed weight for each scale, and so would keep one for each request.
        if codes.values is not None and scale.values is None:
            raise InputError("scale must be one of the model's weights", "inputs.scale")
        weight = QuantizedWeight(codes, scale)
        return original.rule(*inputs[:place], weight, *inputs[place + 2 :], **attrs)

    rule.__name__ = rule.__qualname__ = f"quantized_{original.name}"
    rule.__doc__ = (
        f"`{original.name}` with an int8 `weight`, and a `scale` for each of its columns."
    )
    rule.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return op(outputs=original.outputs, tapeable=original.tapeable)(rule)


QUANTIZED = {
    each: _twin_of(each)
    for each in (fc, sequence_conv, dynamic_lstm, dynamic_gru, lstm_unit, gru_unit)
}
