"""A weight matrix as the `cpu` back end holds it."""

from ..arrays import Array
from . import product
from .buffers import aligned_bytes, allocate
from .threads import split

_BLOCK_BYTES = 96 * 1024
_SPARE_BYTES = 1 << 20


def block_rows(row_bytes: int) -> int:
    """How many rows a product takes at a time, so that they stay in a core's L2 cache."""
    tiles = _BLOCK_BYTES // (row_bytes or 1) // product.TILE_ROWS
    return min(max(tiles, 8), 16) * product.TILE_ROWS


class Matrix:
    """A weight that is packed into panels when they are first needed."""

    __slots__ = ("_panels", "block_rows", "columns", "depth", "is_kept", "plain")

    def __init__(self, plain: Array, is_kept: bool) -> None:
        """`is_kept` says that it will serve many calls, and so is packed at once."""
        self.depth, self.columns = plain.shape
        # A tall, thin weight would be mostly padding, and is packed only for an input as large.
        is_kept = is_kept and self.depth * product.PANEL_BYTES < 4 * plain.nbytes + _SPARE_BYTES
        self.plain, self.is_kept = plain, is_kept
        self.block_rows = block_rows(self.depth * plain.itemsize)
        self._panels = self._pack() if is_kept else None

    @property
    def panels(self) -> Array:
        if self._panels is None:
            self._panels = self._pack()
        return self._panels

    def _pack(self) -> Array:
        dtype, width = self.plain.dtype, product.PANEL_BYTES // self.plain.itemsize
        count = self.depth * -(-self.columns // width) * width
        if self.is_kept:
            panels = aligned_bytes(count * dtype.itemsize).view(dtype)
        else:
            panels = allocate((count,), dtype)
        parts = split(self.depth, 16 * count)
        product.pack.run(dtype, parts, self.plain, self.depth, self.columns, panels)
        return panels
