"""Captures a module as a graph of ATen ops, for one sequence of any length."""

import contextlib
import io
import re
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import DimConstraints

from ....ops.errors import LodserveError, ModelError
from .cases import Lengths
from .decompositions import DECOMPOSITIONS
from .lowerings import LOWERINGS, name_of
from .signature import Signature
from .stand_ins import stand_ins
from .tracking import FixedLength

READS_ONLY_A_SHAPE = {"full_like", "empty_like", "sym_size", "sym_numel"}


class _Forward(torch.nn.Module):
    def __init__(self, signature: Signature) -> None:
        super().__init__()
        self.module, self.call = signature.module, signature.call

    def forward(self, tensors: Sequence[Any]) -> list[Any]:
        with stand_ins(self.module, tensors):
            return list(self.call(self.module, tensors).values())


def capture(signature: Signature, lengths: Lengths) -> Any:
    """A `torch.export.ExportedProgram`. Ops without a lowering are decomposed where they can be."""
    tensors, shapes = [], []
    for name, example in signature.examples.items():
        row, time = torch.tensor(example.data[0]), [lengths[name]] if name in lengths else []
        tensors.append(row.new_empty(1, *time, *row.shape))
        shapes.append({1: torch.export.Dim.DYNAMIC} if time else None)
    table = torch.export.default_decompositions()
    for op in [op for op in table.keys() if name_of(op) in LOWERINGS]:  # noqa: SIM118
        table.pop(op)
    table.update(DECOMPOSITIONS)
    try:
        with (
            torch.no_grad(),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),  # a failed export prints the graph so far
            # It only words suggestions, and fails on two ways of writing one strided length.
            mock.patch.object(DimConstraints, "solve"),
        ):
            program = torch.export.export(
                _Forward(signature), (tensors,), dynamic_shapes=[shapes], strict=False
            )
            return program.run_decompositions(table)
    except LodserveError:
        raise
    except Exception as error:  # torch.export has no one class for them
        raise ModelError(_why_not_captured(error)) from error


def _why_not_captured(error: Exception) -> str:
    text = str(error).strip()
    where = source_line("".join(traceback.format_tb(error.__traceback__)))
    if isinstance(error, FixedLength) or "specialized it to be a constant" in text:
        place = f" at or just before {text} at {where}" * isinstance(error, FixedLength)
        return (
            f"cannot capture the module for every length: one becomes a constant{place}. "
            "That comes of int(), len(), a loop over time, or an op that needs one length"
        )
    if "data-dependent" in text:
        return (
            f"cannot capture the module: at {where}, Python needs a tensor's value, as in an `if`, "
            "a loop or int(). Use torch.where, or x.size(1) for the longest length"
        )
    return f"cannot capture the module at {where}: {text.splitlines()[0] if text else repr(error)}"


def source_line(stack: str) -> str:
    """The innermost line of a formatted stack that is the user's, or else PyTorch's."""
    frames = re.findall(r'File "(.+)", line (\d+), in .*(?:\n {4}(.*))?', stack)
    frames = [frame for frame in frames if not frame[0].startswith(str(Path(__file__).parent))]
    users = [frame for frame in frames if not frame[0].startswith(str(Path(torch.__file__).parent))]
    if not frames:
        return "an unknown line"
    file, line, code = (users or frames)[-1]
    return f"{Path(file).name}:{line}" + f" `{code.strip()}`" * bool(code)


def weights_of(program: Any) -> dict[Any, Any]:
    """The tensor of each placeholder that is not an input."""
    weights = {**program.state_dict, **program.constants}
    nodes = program.graph.find_nodes(op="placeholder")
    specs = zip(nodes, program.graph_signature.input_specs, strict=True)
    return {node: weights[spec.target].detach() for node, spec in specs if spec.target is not None}


def inputs_of(program: Any) -> list[Any]:
    names = program.graph_signature.user_inputs
    return [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]


def is_same_graph(first: Any, second: Any) -> bool:
    constants = first.constants.values(), second.constants.values()
    return first.graph_module.code == second.graph_module.code and all(map(torch.equal, *constants))
