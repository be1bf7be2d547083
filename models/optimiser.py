from .graph import Graph


def optimise(graph: Graph) -> Graph:
    return graph.pruned()
