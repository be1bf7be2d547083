"""The kernel that hashes ids."""

import numpy as np

from ...arrays import Array
from ...dtypes import INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...primitives import SPLITMIX64
from ..jit.kernel import integer_kernel
from ..jit.parameters import Int64s, Part
from ..launcher import Launcher


@integer_kernel
def hash_bucket(ids: Int64s, buckets: int, out: Int64s, part: Part) -> None:
    increment, first, second = SPLITMIX64
    for at in range(part.start, part.stop):
        z = np.uint64(ids[at]) + increment
        z = (z ^ (z >> np.uint64(30))) * first
        z = (z ^ (z >> np.uint64(27))) * second
        out[at] = (z ^ (z >> np.uint64(31))) % np.uint64(buckets)


class HashLauncher(Launcher):
    def hash_bucket(self, ids: Array, buckets: int) -> Array:
        out, work = self.allocate(ids.shape, INT64), 8 * WORK_PER_NUMBER * ids.size
        self.launch(hash_bucket, INT32, ids.size, work=work, args=(ids, buckets, out))
        return out
