"""Ids of any size as rows of a table."""

import numpy as np

from ...ops.dtypes import INT64
from ...ops.primitives import SPLITMIX64
from ..builder import Builder
from ..tracing import onnx_body
from ..values import Value


@onnx_body("hash_bucket")
def hash_bucket(onnx: Builder, x: Value, *, num_buckets: int) -> Value:
    def mixed(z: Value, places: int) -> Value:
        bits = z.cast(np.uint64)
        return onnx.BitwiseXor(bits, onnx.BitShift(bits, places, direction="RIGHT"))

    ids = x.flat.cast(INT64)
    has_64_bits = (onnx.Size(ids) + 2**40) // 2**20 >= 2**20  # not in OpenVINO
    ids = ids.provided(has_64_bits, "hash_bucket needs a runtime with 64-bit integers")
    # Runtimes need not multiply unsigned integers, and signed ones wrap to the same bits.
    increment, first, second = (each.astype(INT64) for each in SPLITMIX64)
    z = mixed(ids + increment, 30).cast(INT64) * first
    z = mixed(z, 27).cast(INT64) * second
    return (mixed(z, 31) % num_buckets).cast(INT64).reshape(onnx.Shape(x))
