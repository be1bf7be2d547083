"""How each ATen op is done in ours. Importing a kind's module adds it to the table."""

from . import attention, elementwise, indexing, joining, products, recurrent, reductions, windows
from .table import LOWERINGS, name_of

__all__ = [
    "LOWERINGS",
    "attention",
    "elementwise",
    "indexing",
    "joining",
    "name_of",
    "products",
    "recurrent",
    "reductions",
    "windows",
]
