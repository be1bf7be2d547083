"""Writes docs/ops.md from the ops' declarations: `make docs`."""

import inspect
import json
import math
from itertools import groupby, starmap
from pathlib import Path
from typing import Any

from lodserve import LoDTensor, ops
from lodserve.ops.dtypes import DTYPES, FLOATS, INTEGERS, NUMBERS
from lodserve.ops.inputs import InputSlot

INTRODUCTION = """\
<!-- Written by `make docs` from the declarations in ops/families. Edit those, not this page. -->

# Op reference

Each op is `lodserve.ops.NAME` in Python, `client.ops.NAME` in [the client](client.md),
`POST /v1/ops/NAME` over HTTP, and a node of a graph. Tensors go by position or by name, and
attributes by name. An op with several outputs gives a named tuple in Python.

In a shape, a letter is any size and `...` is any further axes; `T` usually counts the rows of all
sequences, and `N` the sequences. "Floats" are float32 or float64, "integers" are int32 or int64,
and "numbers" are either. A plain "tensor" may also be bool. [LoD explained](lod.md) has pictures of
levels. The examples start from:

```python
from lodserve import LoDTensor, ops
```
"""
KINDS = {FLOATS: "floats", INTEGERS: "integers", NUMBERS: "numbers"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}
LINE = 100


def page() -> str:
    ours = sorted((op for op in ops.all_ops().values() if is_ours(op)), key=_family)
    families = {name: list(members) for name, members in groupby(ours, _family)}
    index = [
        [name.title(), ", ".join(f"[{op.name}](#{op.name})" for op in members)]
        for name, members in families.items()
    ]
    parts = [INTRODUCTION.rstrip(), table(["Family", "Ops"], index)]
    for name, members in families.items():
        parts += [f"## {name.title()}", inspect.getmodule(members[0].rule).__doc__.split("\n\n")[0]]
        for op in members:
            parts += _section(op)
    return "\n\n".join(parts) + "\n"


def is_ours(op: ops.Op) -> bool:
    return op.rule.__module__.startswith("lodserve.")


def _family(op: ops.Op) -> str:
    return op.rule.__module__.rpartition(".")[2]


def _section(op: ops.Op) -> list[str]:
    rows = [[f"`{slot.name}`", *describe_input(slot)] for slot in op.inputs]
    for name, schema in op.attrs.model.model_json_schema()["properties"].items():
        field = op.attrs.model.model_fields[name]
        default = "required" if field.is_required() else f"`{literal(field.default)}`"
        rows.append([f"`{name}`", schema.get("description") or describe_attr(schema), default])
    outputs = f"Gives {', '.join(f'`{name}`' for name in op.outputs)}."
    if op.on_request:
        outputs += f" In Python it gives `{op.outputs[0]}` alone unless `{op.on_request}=True`."
    examples = "\n\n".join(_example(op, example) for example in op.examples)
    arguments = table(["Argument", "Takes", "Default"], rows)
    return [f"### {op.name}", op.doc, arguments, outputs, f"```python\n{examples}\n```"]


def describe_input(slot: InputSlot) -> list[str]:
    dtypes, axes = slot.constraint.dtypes, slot.form.partition("{")[0]
    kind = KINDS.get(dtypes) or next(iter(dtypes)).name
    takes = "tensor" if dtypes == DTYPES else f"tensor of {kind}"
    takes = f"list, each a {takes}" if slot.variadic else takes
    if axes != "[...]":
        takes += f" `{axes}`"
    if levels := " or ".join(map(str, slot.lod_levels)):
        takes += f" with {levels} LoD level{'s' * (levels != '1')}"
    return [takes, "`None`" if slot.optional else "required"]


def describe_attr(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(describe_attr(one) for one in schema["anyOf"] if one["type"] != "null")
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{literal(choice)}`" for choice in choices)
    if schema["type"] == "array":
        return f"list of {describe_attr(schema['items']).replace('integer', 'integers')}"
    # Bounds that only keep a number within 32 bits would be noise.
    bounds = [
        f"{sign} {schema[bound]:g}"
        for bound, sign in BOUNDS.items()
        if abs(schema.get(bound, math.inf)) < 2**31 - 1
    ]
    return " ".join([schema["type"], *bounds])


def _example(op: ops.Op, example: ops.Example) -> str:
    """The call, then as comments the answer that the declaration has written out."""
    arguments = dict(example.arguments)
    if op.on_request and len(example.gives) > 1:
        arguments[op.on_request] = True
    call = f"ops.{op.name}({', '.join(f'{k}={literal(v)}' for k, v in arguments.items())})"
    if len(call) > LINE:
        call = "\n".join([f"ops.{op.name}(", *starmap(_argument_lines, arguments.items()), ")"])
    answers = zip(op.outputs, example.gives, strict=False)
    return "\n".join([call, *(f"# {name} = {literal(value)}" for name, value in answers)])


def _argument_lines(name: str, value: Any) -> str:
    """An argument as ruff would lay it out, since ruff checks this page's code too."""
    line = f"    {name}={literal(value)},"
    if len(line) <= LINE or not isinstance(value, list):
        return line
    return "\n".join([f"    {name}=[", *(f"        {literal(item)}," for item in value), "    ],"])


def literal(value: Any) -> str:
    if isinstance(value, LoDTensor):
        return f"LoDTensor({literal(value.data.tolist())}, lod={value.lod})"
    if hasattr(value, "tolist"):
        return literal(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):
        return repr(float(f"{value:.7g}")) if math.isfinite(value) else f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) else repr(value)


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(page(), encoding="utf-8")
