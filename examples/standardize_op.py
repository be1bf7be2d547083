"""A plug-in: an op of your own, in your own ONNX domain.

    lodserve serve --plugin examples/standardize_op.py

serves it at /v1/ops/sequence_standardize. utterance_encoder.py composes it into a model.
"""

from typing import Annotated

from pydantic import Field

from lodserve.exporters import onnx_body
from lodserve.ops import Example, Floats, Plan, op, ragged


@op(
    Example(ragged([[-1.0], [1.0]], [[0.0]]), x=ragged([[10.0], [20.0]], [[7.0]])),
    domain="com.example",
)
def sequence_standardize(
    x: Annotated[Floats, "[T, D]{1}"], *, epsilon: Annotated[float, Field(gt=0)] = 1e-5
) -> Plan:
    """Give each column of each sequence a mean of 0 and a variance of 1."""
    level = x.levels[0]

    def run(on):
        def mean(rows):
            return on.segment_broadcast(on.segment_reduce(rows, level, "average"), level)

        centred = x.data - mean(x.data)
        return centred / on.xp.sqrt(mean(centred * centred) + epsilon)

    # The result has the dtype, shape and LoD of x. No sequence affects another (`apart`), so a
    # server may join requests into one batch.
    return Plan(x, run, apart=True)


@onnx_body(sequence_standardize)
def in_standard_ops(onnx, x, *, epsilon):
    level = x.levels[0]
    lengths = level.spread(level.lengths).cast(x.dtype).column

    def mean(rows):
        return level.spread(level.sum(rows)) / lengths

    centred = x - mean(x)
    return centred / onnx.Sqrt(mean(centred * centred) + epsilon)
