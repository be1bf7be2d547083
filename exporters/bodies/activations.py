"""Activation functions."""

import math

from ...ops.dtypes import FLOAT32
from ..builder import Builder
from ..primitives import activate
from ..tracing import onnx_body
from ..values import Value
from .elementwise import with_number

for _name in ("relu", "sigmoid", "tanh", "silu", "hard_swish"):
    onnx_body(_name)(lambda onnx, x, act=_name: activate(x, act))


@onnx_body("leaky_relu")
def leaky_relu(onnx: Builder, x: Value, *, alpha: float) -> Value:
    # The attribute has 32 bits, and ONNX Runtime takes nodes with 0.0 and -0.0 for the same.
    if x.dtype == FLOAT32 and 1e-38 < alpha < 1e38:
        return onnx.LeakyRelu(x, alpha=alpha)
    return onnx.Where(x > 0, x, with_number("Mul", x, x.ndim, alpha))


@onnx_body("gelu")
def gelu(onnx: Builder, x: Value, *, approximate: bool) -> Value:
    if not approximate:
        return activate(x, "gelu")
    return 0.5 * x * (1 + onnx.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@onnx_body("softsign")
def softsign(onnx: Builder, x: Value) -> Value:
    return onnx.Softsign(x) if x.dtype == FLOAT32 else x / (1 + onnx.Abs(x))


@onnx_body("elu")
def elu(onnx: Builder, x: Value, *, alpha: float) -> Value:
    # Not Elu, whose exp(x) - 1 leaves no digit of a small x.
    half = onnx.Tanh(x * 0.5)
    return onnx.Where(x > 0, x, with_number("Mul", 2 * half / (1 - half), x.ndim, alpha))


@onnx_body("softplus")
def softplus(onnx: Builder, x: Value) -> Value:
    if x.dtype == FLOAT32:
        return onnx.Softplus(x)
    # The quotient makes up for what rounding takes from 1 + small.
    small = onnx.Exp(-onnx.Abs(x))
    rounded = 1 + small
    tail = onnx.Where(rounded.equals(1), small, onnx.Log(rounded) * small / (rounded - 1))
    return onnx.Relu(x) + tail
