"""The four pool1d ops as layers. Their keywords are the ops' attrs."""

from typing import Any, ClassVar

from ...ops.declaration import Op
from ...ops.families import windows
from ...ops.sliding import Padding


class _Pooling:
    _op: ClassVar[Op]

    def __init__(self, **attrs: Any) -> None:
        self.attrs = self._op.attrs.parse(attrs)

    def __call__(self, x: Any) -> Any:
        return self._op(x, **self.attrs)

    def __repr__(self) -> str:
        attrs = ", ".join(f"{name}={value!r}" for name, value in self.attrs.items())
        return f"{type(self).__name__}({attrs})"


class _Sliding(_Pooling):
    def __init__(
        self,
        kernel_size: int,
        stride: int | None = None,
        padding: Padding = 0,
        **attrs: Any,
    ) -> None:
        super().__init__(kernel_size=kernel_size, stride=stride, padding=padding, **attrs)


class _Adaptive(_Pooling):
    def __init__(self, output_size: int, **attrs: Any) -> None:
        super().__init__(output_size=output_size, **attrs)


class AvgPool1d(_Sliding):
    """The mean of each window: `ops.avg_pool1d`."""

    _op = windows.avg_pool1d


class MaxPool1d(_Sliding):
    """The maximum of each window: `ops.max_pool1d`."""

    _op = windows.max_pool1d


class AdaptiveAvgPool1d(_Adaptive):
    """The means of `output_size` windows: `ops.adaptive_avg_pool1d`."""

    _op = windows.adaptive_avg_pool1d


class AdaptiveMaxPool1d(_Adaptive):
    """The maxima of `output_size` windows: `ops.adaptive_max_pool1d`."""

    _op = windows.adaptive_max_pool1d
