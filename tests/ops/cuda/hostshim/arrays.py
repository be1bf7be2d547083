"""Device arrays, in host memory but as strict as CuPy's about meeting host arrays."""

import operator
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np


@dataclass
class Ledger:
    """What the pretend device has been asked to do."""

    uploads: list[int] = field(default_factory=list)  # the bytes of each transfer
    downloads: list[int] = field(default_factory=list)
    launches: Counter = field(default_factory=Counter)
    largest_allocation: float = float("inf")  # a larger one is out of memory


ledger = Ledger()


class OutOfMemoryError(MemoryError):
    pass


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value.memory if isinstance(value, ndarray) else value


def on_device(function):
    """NumPy's `function`, taking and giving device arrays only."""

    def call(*arguments, **named):
        with np.errstate(all="ignore"):
            result = function(*unwrap(arguments), **{k: unwrap(v) for k, v in named.items()})
        return ndarray(np.asarray(result))

    return call


class ndarray:
    def __init__(self, memory):
        if memory.flags.owndata and memory.nbytes > ledger.largest_allocation:
            raise OutOfMemoryError(f"Out of memory allocating {memory.nbytes:,} bytes")
        self.memory = memory

    @property
    def data(self):
        return SimpleNamespace(ptr=self.memory.ctypes.data)

    @property
    def flags(self):
        return SimpleNamespace(c_contiguous=self.memory.flags.c_contiguous)

    def get(self, out=None):
        ledger.downloads.append(self.nbytes)
        if out is None:
            return self.memory.copy()
        assert (out.dtype, out.shape) == (self.dtype, self.shape)
        out[...] = self.memory
        return out

    def set(self, host):
        assert (host.dtype, host.shape) == (self.dtype, self.shape)
        ledger.uploads.append(self.nbytes)
        self.memory[...] = host

    def item(self):
        return self.get().item()

    def fill(self, value):
        self.memory.fill(value)

    def argmax(self, axis):
        """CuPy's gives the place of some NaN, which need not be the first."""
        nan = np.isnan(self.memory)
        last_nan = self.shape[axis] - 1 - np.flip(nan, axis).argmax(axis)
        return ndarray(np.where(nan.any(axis), last_nan, self.memory.argmax(axis)))

    def __len__(self):
        return len(self.memory)

    def __bool__(self):
        return bool(self.item())

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **named):
        return on_device(getattr(ufunc, method))(*inputs, **named)

    def __array_function__(self, function, types, arguments, named):
        return on_device(function)(*arguments, **named)

    def __dlpack__(self, **_):
        return self

    def __dlpack_device__(self):
        return 2, 0


for _name in ("base", "dtype", "itemsize", "nbytes", "ndim", "shape", "size"):
    setattr(ndarray, _name, property(operator.attrgetter(f"memory.{_name}")))

_METHODS = "any argsort astype copy dot max min reshape sum swapaxes transpose view"
_OPERATORS = (
    "abs add and eq ge getitem gt iadd imul itruediv le lt matmul mod mul ne neg or radd "
    "rmul rshift rsub rtruediv sub truediv xor"
)
for _name in [*_METHODS.split(), *(f"__{each}__" for each in _OPERATORS.split())]:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name)))


def empty(shape, dtype):
    """Filled as `poison` in cuda.h does it, so that an output left unwritten shows."""
    array = ndarray(np.empty(shape, dtype))
    if array.dtype == bool:
        array.fill(True)
    else:
        array.memory.reshape(-1).view(np.uint16)[:] = 0x7FFA
    return array


def asarray(value):
    if isinstance(value, ndarray):
        return value
    ledger.uploads.append(value.nbytes)
    return ndarray(np.array(value, order="C"))


def from_dlpack(value):
    return ndarray(value.__dlpack__().memory.view())
