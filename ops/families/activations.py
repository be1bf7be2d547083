"""The activation functions of neural networks, number by number. The LoD stays."""

import math

from ..arrays import Array
from ..backend import Backend
from ..declaration import op
from ..example import Example
from ..inputs import Floats
from ..plan import Plan

_SIGNED = [-1.0, 0.0, 2.0]


@op(Example([0.0, 0.0, 2.0], x=_SIGNED), tapeable=True)
def relu(x: Floats) -> Plan:
    """`max(x, 0)`."""
    return Plan(x, lambda on: on.activate(x.data, "relu"), apart=True)


@op(Example([0.2689414, 0.5, 0.8807971], x=_SIGNED), tapeable=True)
def sigmoid(x: Floats) -> Plan:
    """`1 / (1 + exp(-x))`."""
    return Plan(x, lambda on: on.activate(x.data, "sigmoid"), apart=True)


@op(Example([-0.7615942, 0.0, 0.9640276], x=_SIGNED), tapeable=True)
def tanh(x: Floats) -> Plan:
    """The hyperbolic tangent."""
    return Plan(x, lambda on: on.activate(x.data, "tanh"), apart=True)


@op(Example([-0.1, 0.0, 2.0], x=_SIGNED, alpha=0.1), tapeable=True)
def leaky_relu(x: Floats, *, alpha: float = 0.01) -> Plan:
    """`x` where it is positive, and `alpha * x` elsewhere."""
    return Plan(x, lambda on: on.apply(x.data, "leaky_relu", alpha), apart=True)


@op(Example([-0.1586553, 0.0, 1.9544997], x=_SIGNED), tapeable=True)
def gelu(x: Floats, *, approximate: bool = False) -> Plan:
    """`x` times the standard normal distribution function of `x`, or its tanh approximation."""

    def run(on: Backend) -> Array:
        return on.apply(x.data, "approximate_gelu") if approximate else on.activate(x.data, "gelu")

    return Plan(x, run, apart=True, work=lambda: 500 * math.prod(x.shape))


@op(Example([-0.5, 0.0, 0.6666667], x=_SIGNED))
def softsign(x: Floats) -> Plan:
    """`x / (1 + |x|)`."""
    return Plan(x, lambda on: x.data / (1 + abs(x.data)), apart=True)


@op(Example([-0.2689414, 0.0, 1.7615942], x=_SIGNED), tapeable=True)
def silu(x: Floats) -> Plan:
    """`x * sigmoid(x)`, which is also called swish."""
    return Plan(x, lambda on: on.activate(x.data, "silu"), apart=True)


@op(Example([-0.3333333, 0.0, 1.6666667], x=_SIGNED), tapeable=True)
def hard_swish(x: Floats) -> Plan:
    """`x * clip(x + 3, 0, 6) / 6`."""
    return Plan(x, lambda on: on.activate(x.data, "hard_swish"), apart=True)


@op(Example([-0.6321206, 0.0, 2.0], x=_SIGNED), tapeable=True)
def elu(x: Floats, *, alpha: float = 1.0) -> Plan:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return Plan(x, lambda on: on.apply(x.data, "elu", alpha), apart=True)


@op(Example([0.3132617, 0.6931472, 2.126928], x=_SIGNED))
def softplus(x: Floats) -> Plan:
    """`log(1 + exp(x))`, which does not overflow for a large `x`."""
    return Plan(x, lambda on: on.xp.logaddexp(x.data, 0), apart=True)
