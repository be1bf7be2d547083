"""Ids of any size as rows of a table."""

from typing import Annotated

from pydantic import Field

from ..arrays import Array
from ..backend import Backend
from ..declaration import op
from ..dtypes import INT64
from ..example import Example, ragged
from ..inputs import Integers
from ..plan import Plan
from ..tensor import Tensor


@op(
    Example(ragged([535, 465], [936]), x=ragged([0, 1], [-1]), num_buckets=1000),
    tapeable=True,
)
def hash_bucket(x: Integers, *, num_buckets: Annotated[int, Field(ge=1)]) -> Plan:
    """A bucket from 0 to `num_buckets - 1` for each id, as int64 in the shape and LoD of `x`.

    The hash is the first number that SplitMix64 gives with the id for its seed. In unsigned
    64-bit arithmetic, where a negative id of either dtype stands for `id + 2**64`:

        z = id + 0x9E3779B97F4A7C15
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        bucket = (z ^ (z >> 31)) % num_buckets
    """

    def run(on: Backend) -> Array:
        return on.hash_bucket(on.to_int64(x.data).reshape(-1), num_buckets).reshape(x.shape)

    return Plan(Tensor(INT64, x.shape, x.levels), run, apart=x.ndim > 0)
