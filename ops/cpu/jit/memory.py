"""Instructions that work out addresses, and move vectors to and from them.

Where one takes `rows`, that is a pointer or a tuple of them, each with an equal share of the
vector's registers. Where one takes `count`, numbers past the first `count` of a row are not
touched in memory, and load as zero.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .emitter import I32, I64, Emitter, Operand, Pointer, Vector, instruction, lane_numbers
from .machine import CACHE_LINE_BYTES, REGISTER_BYTES


def _dtype(rows: Any) -> Any:
    return rows.dtype if isinstance(rows, Pointer) else rows.dtype.dtype


def _lanes(rows: Any) -> int:
    return int(REGISTER_BYTES * 8 // _dtype(rows).bitwidth)


def _height(rows: Any) -> int:
    return 1 if isinstance(rows, Pointer) else len(rows)


def _loaded(rows: Any, registers: Any, *_: Any) -> Vector | None:
    if not isinstance(registers, types.IntegerLiteral):
        return None
    return Vector(_dtype(rows), _lanes(rows), _height(rows) * registers.literal_value)


def _moved(rows: Any, _: Any) -> Any:
    return rows if isinstance(rows, Pointer) or isinstance(rows.dtype, Pointer) else None


_MOVES = [(Pointer, types.Integer), (types.UniTuple, types.Integer)]


@instruction(_moved, operator.iadd, _MOVES)
@instruction(_moved, operator.add, _MOVES)
def _advance(code: Emitter, rows: Operand, by: Operand) -> Any:
    moved = [code.builder.gep(row, [code.number(by)]) for row in code.pointers(rows)]
    return moved[0] if isinstance(rows.type, Pointer) else moved


@instruction(lambda _: types.boolean, bool, [(Pointer,)])
def _is_given(code: Emitter, pointer: Operand) -> Any:
    return cgutils.is_not_null(code.builder, pointer.value)


@instruction(lambda _: types.boolean, operator.not_, [(Pointer,)])
def _is_null(code: Emitter, pointer: Operand) -> Any:
    return cgutils.is_null(code.builder, pointer.value)


@instruction(lambda pointer: pointer)
def null_like(code: Emitter, pointer: Operand) -> Any:
    return pointer.value.type(None)


@instruction(lambda _: types.int64)
def lanes(code: Emitter, pointer: Operand) -> Any:
    """How many of the numbers at `pointer` fill a register."""
    return I64(_lanes(pointer.type))


@instruction(lambda pointer: Pointer(types.int32))
def as_int32s(code: Emitter, pointer: Operand) -> Any:
    return code.builder.bitcast(pointer.value, I32.as_pointer())


@instruction(lambda pointer: Pointer(types.float32))
def as_float32s(code: Emitter, pointer: Operand) -> Any:
    return code.builder.bitcast(pointer.value, ir.FloatType().as_pointer())


@instruction(lambda pointer: Pointer(types.float64))
def as_float64s(code: Emitter, pointer: Operand) -> Any:
    return code.builder.bitcast(pointer.value, ir.DoubleType().as_pointer())


@instruction(lambda _, like: like)
def as_pointer_like(code: Emitter, pointer: Operand, like: Operand) -> Any:
    return code.builder.bitcast(pointer.value, like.value.type)


@instruction(lambda _: types.int64)
def address_of(code: Emitter, pointer: Operand) -> Any:
    return code.builder.ptrtoint(pointer.value, I64)


@instruction(lambda _: Pointer(types.int64))
def words_at(code: Emitter, address: Operand) -> Any:
    return code.builder.inttoptr(address.value, I64.as_pointer())


def _rows_apart(code: Emitter, first: Operand, pitch: Operand, available: Operand) -> list[Any]:
    builder, last = code.builder, code.builder.sub(code.number(available), I64(1))
    numbers = [
        builder.select(builder.icmp_signed("<", last, I64(n)), last, I64(n)) if n else I64(0)
        for n in range(len(code.result))
    ]
    return [builder.gep(first.value, [builder.mul(n, code.number(pitch))]) for n in numbers]


@instruction(
    lambda first, pitch, available, height: (
        types.UniTuple(first, height.literal_value) if isinstance(height, types.Literal) else None
    )
)
def spaced(code: Emitter, first: Operand, pitch: Operand, available: Operand, _: Operand) -> Any:
    """A fixed number of rows `pitch` apart. Past those `available`, the last one repeats."""
    return _rows_apart(code, first, pitch, available)


@instruction(lambda first, pitch, available, like: types.UniTuple(first, _lanes(like)))
def square(code: Emitter, first: Operand, pitch: Operand, available: Operand, _: Operand) -> Any:
    """`spaced`, with a row for each lane of the numbers at the last operand."""
    return _rows_apart(code, first, pitch, available)


def _access(
    code: Emitter,
    rows: Operand,
    vector: Vector,
    count: Operand | None,
    emit: Callable[[int, Any, Any], None],
) -> None:
    """Call `emit(register's number, address, mask or None)` for each register of `vector`."""
    builder, pointers = code.builder, code.pointers(rows)
    per_row = vector.registers // len(pointers)
    register_pointer = code.register_type(vector).as_pointer()

    def visit(limit: Any) -> None:
        for number in range(vector.registers):
            first = number % per_row * vector.lanes
            address = builder.gep(pointers[number // per_row], [I64(first)])
            places = lane_numbers(range(first, first + vector.lanes))
            mask = limit and builder.icmp_signed("<", places, limit)
            emit(number, builder.bitcast(address, register_pointer), mask)

    if count is None:
        return visit(None)
    # Masked accesses are slow, so only a row's ragged end takes them.
    is_whole = builder.icmp_signed(">=", code.number(count), I64(per_row * vector.lanes))
    with builder.if_else(is_whole, likely=True) as (whole, ragged):
        with whole:
            visit(None)
        with ragged:
            visit(code.splat(code.number(count, types.int32), vector.lanes))
    return None


def _load(code: Emitter, rows: Operand, count: Operand | None) -> list[Any]:
    register = code.register_type(code.result)
    slots = [cgutils.alloca_once(code.builder, register) for _ in range(code.result.registers)]

    def emit(number: int, address: Any, mask: Any) -> None:
        if mask is None:
            value = code.builder.load(address, align=4)
        else:
            value = code.call("llvm.masked.load", register, address, I32(4), mask, register(None))
        code.builder.store(value, slots[number])

    _access(code, rows, code.result, count, emit)
    return [code.builder.load(slot) for slot in slots]


@instruction(_loaded)
def load(code: Emitter, rows: Operand, _: Operand, count: Operand | None = None) -> Any:
    """`load(rows, registers, count)`: a fixed number of registers from each row."""
    return _load(code, rows, count)


def _loaded_narrow(rows: Any, size: Any, *_: Any) -> Vector | None:
    if not isinstance(size, types.IntegerLiteral):
        return None
    return Vector(_dtype(rows), size.literal_value * 8 // _dtype(rows).bitwidth, _height(rows))


@instruction(_loaded_narrow)
def load_narrow(code: Emitter, rows: Operand, _: Operand, count: Operand) -> Any:
    """`load_narrow(rows, bytes, count)`: one register of a fixed size from each row."""
    return _load(code, rows, count)


@instruction(_loaded)
def zeros(code: Emitter, rows: Operand, _: Operand) -> Any:
    """`zeros(rows, registers)`: what `load` would give if memory held zeros."""
    return [code.register_type(code.result)(None)] * code.result.registers


@instruction(lambda rows, like, *_: like.holding(_dtype(rows)))
def load_like(code: Emitter, rows: Operand, _: Operand, count: Operand | None = None) -> Any:
    """`load_like(rows, vector, count)`: as many numbers as `vector` holds."""
    return _load(code, rows, count)


@instruction(lambda rows, vector, *_: types.void if _dtype(rows) == vector.dtype else None)
def store(code: Emitter, rows: Operand, vector: Operand, count: Operand | None = None) -> None:
    registers = code.registers(vector)

    def emit(number: int, address: Any, mask: Any) -> None:
        if mask is None:
            code.builder.store(registers[number], address, align=4)
        else:
            code.call("llvm.masked.store", ir.VoidType(), registers[number], address, I32(4), mask)

    _access(code, rows, vector.type, count, emit)


@instruction(lambda *_: types.void)
def stream(code: Emitter, pointer: Operand, vector: Operand) -> None:
    """Store past the caches, to an aligned address. `finish_streaming` must follow."""
    registers, hint = code.registers(vector), code.builder.module.add_metadata([I32(1)])

    def emit(number: int, address: Any, _: Any) -> None:
        stored = code.builder.store(registers[number], address, align=REGISTER_BYTES)
        stored.set_metadata("nontemporal", hint)

    _access(code, pointer, vector.type, None, emit)


@instruction(lambda: types.void)
def finish_streaming(code: Emitter) -> None:
    code.builder.fence("seq_cst")


def _prefetch(code: Emitter, pointer: Operand, registers: Operand, locality: int) -> None:
    start = code.builder.bitcast(pointer.value, cgutils.voidptr_t)
    for line in range(0, registers.type.literal_value * REGISTER_BYTES, CACHE_LINE_BYTES):
        address, for_reading, as_data = code.builder.gep(start, [I64(line)]), I32(0), I32(1)
        code.call("llvm.prefetch", ir.VoidType(), address, for_reading, I32(locality), as_data)


def _prefetched(_: Any, registers: Any) -> Any:
    return types.void if isinstance(registers, types.Literal) else None


@instruction(_prefetched)
def prefetch(code: Emitter, pointer: Operand, registers: Operand) -> None:
    """Ask for what `load(pointer, registers)` would read. Any address is safe."""
    _prefetch(code, pointer, registers, 3)


@instruction(_prefetched)
def prefetch_to_l2(code: Emitter, pointer: Operand, registers: Operand) -> None:
    _prefetch(code, pointer, registers, 2)
