"""/v1/ops: every declared op, described and run."""

from fastapi import APIRouter

from ...ops.declaration import Op, all_ops
from ...ops.errors import unknown
from ..batching import Job
from ..catalogue import describe_op
from ..codec.replies import write_outputs
from ..codec.requests import read_op_request
from ..codec.source import Text
from ..errors import NotFound
from ..exchange import Current, Reply
from ..schemas import OpDescription, OpList, OpRequest
from .common import FAILURES, inference, wants_sequences

router = APIRouter(tags=["ops"], responses=FAILURES)


@router.get("/v1/ops")
def list_ops() -> OpList:
    return OpList(ops=[describe_op(op) for _, op in sorted(all_ops().items())])


@router.get("/v1/ops/{op}")
def get_op(op: str) -> OpDescription:
    return describe_op(_find(op))


@router.post("/v1/ops/{op}", **inference(OpRequest))
async def run_op(exchange: Current, op: str) -> Reply:
    """Run one op. Each op also has a path of its own here, with its inputs and attrs typed."""
    declared, service = _find(op), exchange.service
    exchange.target = op
    by_sequence = wants_sequences(exchange)

    def read(body: Text) -> Job:
        return service.op_jobs.job(declared, *read_op_request(body, declared, service.settings))

    return Reply(write_outputs(await exchange.compute(await exchange.decode(read)), by_sequence))


def _find(name: str) -> Op:
    if (op := all_ops().get(name)) is None:
        raise NotFound(unknown("op", name, all_ops()))
    return op
