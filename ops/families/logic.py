"""Comparisons, logic and choice, with NumPy's broadcasting. The LoD stays."""

import numpy as np

from ..declaration import op
from ..dtypes import BOOL
from ..example import Example
from ..inputs import Booleans, Items, Values
from ..plan import Plan
from ..primitives import Comparison
from ..tensor import Tensor
from .elementwise import broadcasting

_X, _Y = [1.0, 2.0, 3.0], [2.0]
_P, _Q = [True, True, False], [True, False, False]


def _comparison(how: Comparison, x: Tensor, y: Tensor) -> Plan:
    return broadcasting(BOOL, lambda on, shape: on.compare(x.data, y.data, how, shape), x=x, y=y)


@op(Example([False, True, False], x=_X, y=_Y), tapeable=True)
def equal(x: Items, y: Items) -> Plan:
    """`x == y`. NaN equals nothing."""
    return _comparison("equal", x, y)


@op(Example([True, False, True], x=_X, y=_Y), tapeable=True)
def not_equal(x: Items, y: Items) -> Plan:
    """`x != y`."""
    return _comparison("not_equal", x, y)


@op(Example([True, False, False], x=_X, y=_Y), tapeable=True)
def less(x: Values, y: Values) -> Plan:
    """`x < y`."""
    return _comparison("less", x, y)


@op(Example([True, True, False], x=_X, y=_Y), tapeable=True)
def less_equal(x: Values, y: Values) -> Plan:
    """`x <= y`."""
    return _comparison("less_equal", x, y)


@op(Example([False, False, True], x=_X, y=_Y), tapeable=True)
def greater(x: Values, y: Values) -> Plan:
    """`x > y`."""
    return _comparison("greater", x, y)


@op(Example([False, True, True], x=_X, y=_Y), tapeable=True)
def greater_equal(x: Values, y: Values) -> Plan:
    """`x >= y`."""
    return _comparison("greater_equal", x, y)


@op(Example([True, False, False], x=_P, y=_Q), tapeable=True)
def logical_and(x: Booleans, y: Booleans) -> Plan:
    """Whether both `x` and `y` are true."""
    return broadcasting(
        BOOL, lambda on, shape: on.choose(x.data, y.data, np.False_, shape), x=x, y=y
    )


@op(Example([True, True, False], x=_P, y=_Q), tapeable=True)
def logical_or(x: Booleans, y: Booleans) -> Plan:
    """Whether `x` or `y` is true."""
    return broadcasting(
        BOOL, lambda on, shape: on.choose(x.data, np.True_, y.data, shape), x=x, y=y
    )


@op(Example([False, False, True], x=_P), tapeable=True)
def logical_not(x: Booleans) -> Plan:
    """Whether `x` is false."""
    return Plan(x, lambda on: on.choose(x.data, np.False_, np.True_, x.shape), apart=True)


@op(Example([1.0, 2.0, 0.0], condition=_P, x=_X, y=[0.0]), tapeable=True)
def where(condition: Booleans, x: Items, y: Items) -> Plan:
    """`x` where `condition` is true, and `y` elsewhere."""
    return broadcasting(
        x.dtype,
        lambda on, shape: on.choose(condition.data, x.data, y.data, shape),
        condition=condition,
        x=x,
        y=y,
    )
