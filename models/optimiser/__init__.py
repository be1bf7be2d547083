"""Rewrites a graph into one that gives the same answers, to rounding, in less time."""

from collections.abc import Sequence

from ..graph import Graph
from . import convolutions, fusions, precision, simplifications
from .rewriting import Rewrite, drop_copies, rewrite

__all__ = ["optimise", "pin_ranks", "quantize", "simplify"]

# Each stage sees the graph that the one before it left, with nothing unused in it.
_FOR_ANY_RUNTIME = (
    (simplifications.fold_constants, simplifications.skip_idle_arithmetic),
    (simplifications.skip_idle_views, simplifications.look_up_flat),
    (simplifications.pool_before_transposing, simplifications.cancel_transposes),
    (fusions.matmul_as_fc, fusions.absorb_bias, fusions.absorb_activation),
    (simplifications.expand_by_first_lod, fusions.multiply_before_expanding),
)
# In a file, a folded table would be several times as large, and hide a product from quantisers.
_FOR_OUR_KERNELS = (
    (fusions.fold_fc_into_table,),
    (fusions.pool_in_table, convolutions.absorb_channel_term, fusions.absorb_activation),
)


def simplify(graph: Graph) -> Graph:
    """The graph that an export holds. It has public ops only."""
    return _apply(_FOR_ANY_RUNTIME, pin_ranks(graph).pruned())


def optimise(graph: Graph) -> Graph:
    """The graph that a model runs."""
    return _apply(_FOR_OUR_KERNELS, simplify(graph))


def quantize(graph: Graph) -> Graph:
    """The graph with int8 products. It follows the fusions, which do arithmetic on weights."""
    return rewrite(simplify(graph), (precision.quantize_products(),))


def pin_ranks(graph: Graph) -> Graph:
    """The graph made to give the ranks that it declares, whatever its free sizes turn out to be."""
    return rewrite(graph, (simplifications.keep_free_id_axis,))


def _apply(stages: Sequence[Sequence[Rewrite]], graph: Graph) -> Graph:
    for rules in stages:
        graph = drop_copies(rewrite(graph, rules))
    return graph
