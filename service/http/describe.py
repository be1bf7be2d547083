"""Describes ops and models to callers, from their declarations."""

import functools

from ...models.document import describe_input, describe_tensor
from ...ops.declaration import Op
from ..formats.json.write import strict_json
from ..formats.v1.schemas import ModelDescription, OpDescription
from ..repository.models import Entry
from ..schemas.examples import op_example


@functools.cache
def describe_op(op: Op) -> OpDescription:
    attrs = strict_json(op.attrs.model.model_json_schema())
    inputs = {
        slot.name: {
            "form": slot.form,
            "dtypes": sorted(dtype.name for dtype in slot.constraint.dtypes),
            "reads_as_floats": slot.constraint.reads_as_floats,
            "required": not slot.optional,
            "variadic": slot.variadic,
        }
        for slot in op.inputs
    }
    return OpDescription.model_validate(
        {
            "name": op.name,
            "domain": op.domain,
            "description": op.doc,
            "inputs": inputs,
            "attrs": attrs["properties"],
            "required_attrs": attrs.get("required", []),
            "outputs": list(op.outputs),
            "example": op_example(op),
        }
    )


def describe_model(name: str, entry: Entry, created: int) -> ModelDescription:
    model = entry.served and entry.served.model
    inputs, outputs = (model.inputs, model.outputs) if model else ({}, {})
    text = model.text.config if model and model.text else None
    return ModelDescription.model_validate(
        {
            "id": name,
            "created": created,
            "name": name,
            "ready": model is not None,
            "reason": entry.reason,
            "digest": entry.served and entry.served.digest,
            "inputs": {key: describe_input(tensor) for key, tensor in inputs.items()},
            "outputs": {key: describe_tensor(tensor) for key, tensor in outputs.items()},
            "batches": bool(model and model.batches),
            "tasks": model.tasks if model else [],
            "max_length": text and text.max_length,
            "labels": text.labels if text else [],
            "prompts": list(text.prompts) if text else [],
        }
    )
