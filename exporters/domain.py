"""Which ops a file has as nodes of their own domain, and what such a node is called."""

import re

from ..ops.declaration import DOMAIN, Op
from ..ops.errors import ModelError, quote

VERSION = 1

# ONNX has these, so they are written in its ops, where quantisers and optimisers see them.
_STANDARD = {
    *("embedding", "fc", "matmul", "conv2d"),
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "scale", "clip"),
    *("absolute", "square", "sqrt", "exp", "log", "cast", "zeros_like", "identity", "drop_lod"),
    *("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "softsign", "softmax"),
    *("reshape", "flatten", "squeeze", "squeeze_all", "unsqueeze", "transpose"),
    *("slice", "concat", "stack", "tile", "gather", "top_k"),
    *("floor_divide", "power", "erf", "sin", "cos", "cumsum"),
    *("silu", "hard_swish", "elu", "softplus", "log_softmax"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_not", "where"),
    *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "argmax"),
}
_DOMAIN = re.compile(r"[A-Za-z_][\w-]*(\.[\w-]+)*", re.ASCII)
# A runtime would take an op in one of these for its own op of that name.
_RESERVED_DOMAINS = ("ai.onnx", "com.microsoft", "com.ms")


def is_standard(op: Op) -> bool:
    return op.name in _STANDARD


def op_type(op: Op) -> str:
    return "".join(word[:1].upper() + word[1:] for word in op.name.split("_"))


def domain_of(op: Op, ours: str | None) -> str:
    """`ours` stands in for `ai.lodserve`. An op that is declared in another domain keeps that."""
    return ours if ours and op.domain == DOMAIN else op.domain


def check_domain(domain: object, field: str | None = None) -> None:
    if not isinstance(domain, str) or len(domain) > 255 or not _DOMAIN.fullmatch(domain):
        raise ModelError(f"a domain is a name such as 'com.example', got {quote(domain)}", field)
    if any(f"{domain}.".startswith(f"{reserved}.") for reserved in _RESERVED_DOMAINS):
        problem = f"the domain {quote(domain)} is reserved by ONNX or its runtime; choose your own"
        raise ModelError(problem, field)
