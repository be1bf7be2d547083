"""A weight matrix as the `cpu` back end holds it."""

from ..arrays import Array
from . import product
from .buffers import aligned_bytes, allocate
from .threads import split


class Matrix:
    """A weight that is packed into panels when they are first needed."""

    __slots__ = ("_panels", "columns", "depth", "is_kept", "plain")

    def __init__(self, plain: Array, is_kept: bool) -> None:
        """`is_kept` says that it will serve many calls, and so is packed at once."""
        self.plain, self.is_kept = plain, is_kept
        self.depth, self.columns = plain.shape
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
