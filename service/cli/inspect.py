"""The `inspect` command."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...loading import read_model
from ...models.executor import Group
from ...models.model import Model
from ...models.optimiser import simplify
from ...models.optional import OptionalInput
from ...ops.plugins import load_plugins
from ...ops.sizes import show
from ...ops.tensor import Tensor
from .options import ModelPath, Plugins
from .report import describe, table


def inspect(path: ModelPath, plugin: Plugins = None) -> None:
    """Show a model's inputs, outputs, ops, size and tapes, or all in it that is not supported."""
    load_plugins(plugin)
    graph, text = read_model(path)
    model = Model(graph, "cpu", text=text)
    print(table("inputs", _signatures(model.inputs).items()))
    print(table("outputs", _signatures(model.outputs).items()))
    counts = Counter(node.op.name for node in simplify(graph).nodes)
    print(table("ops", [(name, str(count)) for name, count in counts.most_common()]))
    _print_tapes(model.executor().groups)

    weights = [weight.values for weight in model.graph.weights.values()]
    numbers, size = sum(each.size for each in weights), sum(each.nbytes for each in weights)
    print(f"size: {len(weights)} weight(s), {numbers:,} numbers, {size:,} bytes")
    if text:
        limit = (
            f"up to {text.config.max_length:,} tokens" if text.config.max_length else "any length"
        )
        print(f"text: {', '.join(text.tasks)}; {limit}")
    if model.batches:
        print("batches: yes, a server joins concurrent requests")
    else:
        print("batches: no, a server runs each request by itself")


def _signatures(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    return {
        name: f"{each.dtype}{show(each.shape)}"
        + (f", lod_level {each.lod_level}" if each.levels else "")
        + (f", optional like {each.like}" if isinstance(each, OptionalInput) else "")
        for name, each in tensors.items()
    }


def _print_tapes(groups: Sequence[Group]) -> None:
    nodes = [(step.node, each.obstacle) for each in groups for step in each.steps]
    left_off = [(*describe(node), obstacle) for node, obstacle in nodes if obstacle]
    count = sum(each.obstacle is None for each in groups)
    print(f"tapes: {count}, with {len(nodes) - len(left_off)} of the {len(nodes)} node(s) that run")
    if left_off:
        print(table("off the tapes", left_off))
