"""A back end that computes nothing, and writes down the kernels that it would call."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import proxy  # in a cycle, a recorder would keep a dropped model's weights

import numpy as np

from ...arrays import Array
from ...backend import TracedFunction
from ...dtypes import INT32, INT64, DType
from ...lod import Level, Levels, Resizing
from ...primitives import Windows
from ...sizes import FREE, Shape, all_known, either, is_free
from ...tensor import LoDTensor, Tensor
from ..jit import objects
from ..jit.kernel import Kernel
from ..jit.machine import CACHE_LINE_BYTES
from ..jit.parameters import numbers_dtype
from ..kernels import Primitives, rows
from ..kernels.windows import MAX_WINDOWS_KEPT
from . import interpreter
from .arena import place
from .assembler import Assembler, TracedSize, example, operand
from .interpreter import EQUAL, GREATER, LESS
from .tape import MAX_INSTRUCTIONS, Needs, Output, Tape
from .traced import Buffer, Memory, NotTapeable, TracedLevel

_MADE_UP_SIZE = 12
_INSTRUCTIONS_AROUND_A_CALL = 24  # at most: for its work, and to place its results and scratch


class KernelCall(NamedTuple):
    kernel: Kernel
    dtype: DType
    arguments: tuple[Any, ...]
    scratch_bytes: int | None
    items: int
    offsets: Array | None
    work: int


class Recorder(Primitives):
    """A tape is given a list of arrays: each input's data and offsets, the offsets of the levels
    that it resizes, and then the outputs."""

    def __init__(self, declared: Sequence[Tensor], examples: Sequence[Tensor]) -> None:
        """The tape will take any size that is free in `declared`, where the function allows."""
        self.calls: list[KernelCall] = []
        self.only_makes_views = False  # which a tape would copy
        self._code = code = Assembler()
        self._array_count = 0
        # Which array gives a register's value, and how.
        self._sizes: dict[int, tuple[int, Callable[[Array], int]]] = {interpreter.ONE: (-1, len)}
        self._resizings: list[tuple[int, Resizing]] = []
        self._outputs: list[Output] = []
        self._list = TracedSize(code, interpreter.ARRAYS)
        self._inputs = [self._traced_input(*pair) for pair in zip(declared, examples, strict=True)]
        self._levels = [level for tensor in self._inputs for level in tensor.levels]

    def record(self, function: TracedFunction) -> str | None:
        """None if the function can go on a tape; else why not, in words for a user."""
        try:
            results = function(self, self._inputs)
            self.only_makes_views = not self.calls
            for result in results:
                self._give(result)
        except NotTapeable as error:
            return str(error)
        except Exception:  # traced data was used as a value; any real fault shows in a real run
            if any(
                isinstance(size, TracedSize) for each in self._inputs for size in each.shape[1:]
            ):
                return "an input has a free size besides its rows"
            dtypes = " and ".join(sorted({each.dtype.name for each in self._inputs}))
            return f"needs NumPy for {dtypes or 'weights'} of these shapes, with these attrs"
        to_come = sum(len(call.arguments) + _INSTRUCTIONS_AROUND_A_CALL for call in self.calls)
        if len(self._code) + to_come >= MAX_INSTRUCTIONS:
            return f"{len(self.calls):,} kernel calls in a row are too many for one tape"
        return None

    def tape(self, is_batchable: bool) -> Tape:
        code, works = self._code, [call.work for call in self.calls]
        words = [(*call.arguments, call.offsets) for call in self.calls]
        taken = place([[w.memory for w in each if isinstance(w, Buffer)] for each in words], code)
        # Each thread has scratch space of its own, after the arrays.
        most: Any = 0
        for size in (call.scratch_bytes for call in self.calls if call.scratch_bytes is not None):
            most = code.compute(interpreter.MOST, most, size)
        scratch_bytes: Any = code.compute(
            interpreter.MASK, most + CACHE_LINE_BYTES, -CACHE_LINE_BYTES
        )
        scratch = (
            TracedSize(code, interpreter.ARENA)
            + taken
            + TracedSize(code, interpreter.THREAD) * scratch_bytes
        )
        amounts = (arena_bytes := scratch_bytes + taken), scratch_bytes, sum(works)
        needs = Needs(*(code.append(interpreter.ADD, amount) for amount in amounts))
        checks = (
            code.append(LESS | EQUAL, arena_bytes, TracedSize(code, interpreter.ARENA_BYTES)),
            code.append(LESS, sum(works), TracedSize(code, interpreter.MAX_WORK)),
        )
        for call in self.calls:
            own = () if call.scratch_bytes is None else (scratch,)
            for argument in (*call.arguments, *own, call.items, call.offsets, call.work):
                code.append(interpreter.ADD, _as_word(argument))
            code.append(interpreter.CALL, call.kernel.address(call.dtype), call.kernel.number)
        constants = [word for each in words for word in each if type(word) is np.ndarray]
        return Tape(
            code.words(), needs, checks, self._resizings, self._outputs, constants, is_batchable
        )

    def resize(self, level: Level, how: Resizing) -> Level:
        self._resizings.append((self._levels.index(level), how))
        index, address = self._array_count, self._read(self._next_array(), objects.DATA)
        offsets = Buffer(proxy(self), Memory(0, address), level.offsets.shape, INT64)
        total: Any = self._read(address, 8 * level.count)
        total.example = max(min(example(level.total) // how.stride, how.most), 1)
        self._sizes[total.register] = index, _total
        self._levels.append(TracedLevel(offsets, level.count, total))
        return self._levels[-1]

    def require_below(self, ids: Buffer, limit: int) -> None:
        if ids.dtype != INT64:
            raise NotTapeable(f"needs NumPy to check {ids.dtype} ids; a tape checks int64")
        self.launch(rows.count_strays, INT32, ids.size, work=0, args=(ids, limit))

    def require_equal(self, offsets: Buffer, others: Buffer) -> None:
        self._code.require(offsets.size, EQUAL, others.size)
        self.launch(rows.count_differences, INT32, offsets.size, work=0, args=(offsets, others))

    def allocate(self, shape: Shape, dtype: DType) -> Any:
        return Buffer(proxy(self), Memory(math.prod(shape) * dtype.itemsize), shape, dtype)

    def launch(
        self,
        kernel: Kernel,
        dtype: DType,
        items: int | Level,
        *,
        work: int,
        args: tuple[Any, ...],
        multiple: int = 1,
        scratch: int = -1,
    ) -> None:
        has_scratch = isinstance(scratch, TracedSize) or scratch >= 0
        size = scratch * numbers_dtype(dtype).itemsize if has_scratch else None
        arguments = kernel.checked(dtype, (*args, *[None] * (1 + has_scratch)))[: len(args)]
        count, offsets = (items.count, items.offsets) if isinstance(items, Level) else (items, None)
        kernel.expect(dtype)  # each step is tried before any runs, so they compile side by side
        self.calls.append(KernelCall(kernel, dtype, arguments, size, count, offsets, work))

    def _bounds(self, windows: Windows) -> tuple[Array, Array, Array]:
        if windows.count > MAX_WINDOWS_KEPT:
            raise NotTapeable(f"has over {MAX_WINDOWS_KEPT:,} windows, too many for a tape to keep")
        return super()._bounds(windows)

    def least(self, size: Any, other: int) -> Any:
        return size.least(other) if isinstance(size, TracedSize) else min(size, other)

    def _traced_input(self, declared: Tensor, seen: Tensor) -> LoDTensor:
        data = self._next_input(declared.dtype, declared.shape, seen.shape)
        counts = [either(level.count, _MADE_UP_SIZE) for level in seen.levels]
        offsets = [self._next_input(INT64, (FREE,), (count + 1,)) for count in counts]
        levels: Levels = ()
        for each in reversed(offsets):
            count, total = each.size - 1, levels[0].count if levels else data.shape[0]
            self._sizes[operand(count)[0]] = self._sizes[operand(each.size)[0]][0], _count
            self._code.require(count, GREATER, 0)
            self._code.require(self._read(each.memory.address, 8 * count), EQUAL, total)
            levels = TracedLevel(each, count, total), *levels
        return LoDTensor.trusted(data, levels)  # type: ignore[arg-type]

    def _next_input(self, dtype: DType, declared: Shape, seen_shape: Shape) -> Buffer:
        """Requires the next array of the list to be what the kernels will take it for."""
        code, index, array = self._code, self._array_count, self._next_array()
        code.require(self._read(array, objects.TYPE), EQUAL, id(np.ndarray))
        descriptor, layout = self._read(array, objects.DESCRIPTOR), objects.CONTIGUOUS_AND_ALIGNED
        for owner, field, mask, wanted in (
            (array, objects.FLAGS, layout, layout),
            (array, objects.RANK, 0xFF, len(declared)),
            (descriptor, objects.KIND, 0xFF, ord(dtype.kind)),
            (descriptor, objects.ITEM_SIZE, 0xFF, dtype.itemsize),
        ):
            code.require(
                code.compute(interpreter.MASK, self._read(owner, field), mask), EQUAL, wanted
            )
        shape: list[Any] = []
        for axis, (fixed, seen) in enumerate(zip(declared, seen_shape, strict=True)):
            size = self._read(self._read(array, objects.SHAPE), 8 * axis)
            # Memory bounds the sizes of an array that is not empty, so no sum of them overflows.
            if axis or not all_known(declared[1:]):
                code.require(size, GREATER, 0)
            if not is_free(fixed):
                code.require(size, EQUAL, fixed)
            elif not axis:
                self._sizes[size.register] = index, len
            size.example = seen if seen > 0 else _MADE_UP_SIZE
            shape.append(size if is_free(fixed) else fixed)
        return Buffer(proxy(self), Memory(0, self._read(array, objects.DATA)), tuple(shape), dtype)

    def _give(self, result: LoDTensor) -> None:
        """Make `result` an output, whose memory the tape's caller allocates."""
        data: Any = result.data
        if data.memory.address is not None:  # an input or an earlier output, reshaped
            data = self.concatenate([data.reshape(1, data.size)], 1)
        data.memory.address = self._read(self._next_array(), objects.DATA)
        (register, factor), row = operand(result.shape[0]), result.shape[1:]
        if any(isinstance(size, TracedSize) for size in row):
            raise NotTapeable("its result has a free size besides its rows")
        if register not in self._sizes:
            raise NotTapeable("its result's rows are not a multiple of an input's")
        if any(level not in self._levels for level in result.levels):
            raise NotTapeable("its result has a new LoD")
        levels = tuple(map(self._levels.index, result.levels))
        self._outputs.append(Output(result.dtype, *self._sizes[register], factor, row, levels))

    def _next_array(self) -> TracedSize:
        index, self._array_count = self._array_count, self._array_count + 1
        self._code.require(index, LESS, self._read(self._list, objects.LIST_LENGTH))
        return self._read(self._read(self._list, objects.LIST_ITEMS), 8 * index)

    def _read(self, address: Any, offset: int) -> TracedSize:
        return self._code.compute(interpreter.READ, address, offset)


def _count(offsets: Array) -> int:
    return len(offsets) - 1


def _total(offsets: Array) -> int:
    return int(offsets[-1])


def _as_word(argument: Any) -> Any:
    if isinstance(argument, Buffer):
        return argument.memory.address
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    if isinstance(argument, float):
        return np.float64(argument).view(INT64)
    return 0 if argument is None else argument
