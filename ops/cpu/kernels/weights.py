"""A weight matrix as the `cpu` back end holds it."""

import numpy as np

from ...arrays import Array, aligned_bytes
from ...backend import Backend
from ...dtypes import FLOAT32, INT8, INT32, DType
from ...limits import WORK_PER_NUMBER
from ...quantization import QuantizedMatrix, QuantizedWeight
from ...tensor import Constant, Tensor
from ..launcher import Launcher, launch
from ..threads import split
from . import product, quantization

_BLOCK_BYTES = 288 * 1024
_SPARE_BYTES = 1 << 20


def rows_within(cache_bytes: int, row_bytes: int, max_tiles: int) -> int:
    """How many rows a product takes at a time, so that they stay in a core's L2 cache."""
    tiles = cache_bytes // (row_bytes or 1) // product.TILE_ROWS
    return min(max(tiles, 8), max_tiles) * product.TILE_ROWS


class Matrix:
    """A weight, and if it is kept, its panels. An int8 one has only its panels."""

    __slots__ = ("block_rows", "columns", "depth", "dtype", "panel_count", "panels", "plain")

    def __init__(self, weight: Array | QuantizedMatrix, is_kept: bool) -> None:
        """`is_kept` says that it will serve many calls, and so is packed at once."""
        self.depth: int = weight.shape[0]
        self.columns: int = weight.shape[1]
        self.dtype: DType = INT8 if isinstance(weight, QuantizedMatrix) else weight.dtype
        self.block_rows = rows_within(_BLOCK_BYTES, self.depth * self.dtype.itemsize, max_tiles=32)
        self.panel_count = -(-self.columns // self._panel_width)
        self.plain: Array | None = None
        self.panels: Array | None = None
        if isinstance(weight, QuantizedMatrix):
            self.panels = self._int8_panels(weight)
            return
        self.plain = weight
        # A tall, thin weight would be mostly padding, and is packed only for an input as large.
        if is_kept and self.depth * product.PANEL_BYTES < 4 * weight.nbytes + _SPARE_BYTES:
            self.panels = aligned_bytes(self.packed_size * weight.itemsize).view(self.dtype)
            parts = split(self.depth, WORK_PER_NUMBER * self.packed_size)
            launch(product.pack, self.dtype, parts, (weight, *weight.shape, self.panels))

    @property
    def _panel_width(self) -> int:
        return product.PANEL_BYTES // max(self.dtype.itemsize, INT32.itemsize)

    @property
    def packed_size(self) -> int:
        return self.depth * self.panel_count * self._panel_width

    def scratch_size(self, rows: int) -> int:
        """The numbers of workspace that `factors_for` takes."""
        return quantization.scratch_size(rows, self.depth) if self.dtype == INT8 else 0

    def _int8_panels(self, weight: QuantizedMatrix) -> Array:
        beyond = 0, self.panel_count * self._panel_width - self.columns
        codes = np.pad(weight.codes, ((0, -self.depth % 4), beyond))
        words = codes.reshape(-1, 4, self.panel_count, self._panel_width).transpose(2, 0, 3, 1)
        parts = words.flatten(), codes.sum(0, INT32), np.pad(weight.scale.astype(FLOAT32), beyond)
        panels = aligned_bytes(sum(part.nbytes for part in parts)).view(INT32)
        return np.concatenate([part.view(INT32) for part in parts], out=panels)


class WeightLauncher(Launcher):
    def pack(self, weight: Tensor, start: int = 0, shape: tuple[int, int] | None = None) -> Matrix:
        def make(_: Array) -> Matrix:
            return Matrix(Backend.pack(self, weight, start, shape), isinstance(weight, Constant))

        if isinstance(weight, QuantizedWeight):  # nodes may share codes and differ in their scales
            return weight.codes.derive((self.name, start, shape, weight.scale), make)
        return weight.derive((self.name, start, shape), make)

    def _panels(self, weight: Matrix) -> Array:
        if weight.panels is not None:
            return weight.panels
        panels = self.allocate((weight.packed_size,), weight.dtype)
        arguments = weight.plain, weight.depth, weight.columns, panels
        work = WORK_PER_NUMBER * weight.packed_size
        self.launch(product.pack, weight.dtype, weight.depth, work=work, args=arguments)
        return panels
