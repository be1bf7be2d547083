"""Instructions that compute with vectors. Where one takes a number, it fills every lane.

Vectors take `+`, `-`, `*` and `/` too. Nothing here reorders a sum or drops a NaN.
"""

import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from .codes import add_dot_products
from .emitter import I32, Emitter, Operand, Vector, instruction, lane_numbers, last_vector

_ARITHMETIC = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]


def _define_operator(name: str, llvm_name: str) -> None:
    def emit(code: Emitter, a: Operand, b: Operand) -> Any:
        return code.each(getattr(code.builder, llvm_name), a, b)

    for spelling in (name, f"i{name}"):
        instruction(last_vector, getattr(operator, spelling), _ARITHMETIC)(emit)


for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_names)


@instruction(lambda like, _: like)
def filled(code: Emitter, like: Operand, number: Operand) -> Any:
    return code.registers(number, like.type)


@instruction(lambda like, _: like.holding(types.int32))
def positions(code: Emitter, like: Operand, position: Operand) -> Any:
    """`filled`, with an int32 for each number of `like`."""
    return code.registers(position, code.result)


@instruction(last_vector)
def multiply_add(code: Emitter, a: Operand, b: Operand, c: Operand) -> Any:
    """`a * b + c`, in one instruction where the CPU has it."""
    return code.each(lambda *each: code.call("llvm.fmuladd", each[0].type, *each), a, b, c)


@instruction(lambda tile, *_: tile)
def add_outer_product(code: Emitter, tile: Operand, column: Operand, row: Operand) -> Any:
    """`tile[i] + column[i][0] * row` for each row `i` of the tile; `column` holds pointers.

    An int32 in `column` or `row` is four codes, and their product is a dot product.
    """

    def add_product(total: Any, factor: Any, register: Any) -> Any:
        if row.type.dtype == types.int32:
            return add_dot_products(code, total, factor, register)
        return code.call("llvm.fmuladd", factor.type, factor, register, total)

    sums, products = iter(code.registers(tile)), []
    for pointer in code.pointers(column):
        factor = code.splat(code.builder.load(pointer), row.type.lanes)
        products += [add_product(next(sums), factor, each) for each in code.registers(row)]
    return products


@instruction(lambda tile, column: tile.holding(column.dtype.dtype))
def repeated_across(code: Emitter, tile: Operand, column: Operand) -> Any:
    """A tile like this, whose row `i` is filled with `column[i][0]`."""
    rows = [code.splat(code.builder.load(each), tile.type.lanes) for each in code.pointers(column)]
    return [row for row in rows for _ in range(tile.type.registers // len(rows))]


def _bounded(code: Emitter, beyond: str, x: Any, bound: Any) -> Any:
    return code.builder.select(code.builder.fcmp_ordered(beyond, x, bound), bound, x)


@instruction(last_vector)
def at_least(code: Emitter, x: Operand, bound: Operand) -> Any:
    """`x` or `bound`, whichever is greater. A NaN in `x` stays."""
    return code.each(lambda *pair: _bounded(code, "<", *pair), x, bound)


@instruction(last_vector)
def at_most(code: Emitter, x: Operand, bound: Operand) -> Any:
    return code.each(lambda *pair: _bounded(code, ">", *pair), x, bound)


def _bits_type(vector: Vector) -> Any:
    return ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)


def _greater(code: Emitter, vector: Vector, a: Any, b: Any) -> Any:
    # All bits set is a NaN. This is half the work of llvm.maximum, which orders zeros too.
    builder, bits = code.builder, _bits_type(vector)
    is_nan = builder.sext(builder.fcmp_unordered("uno", b, b), bits)
    greater = builder.bitcast(_bounded(code, "<", a, b), bits)
    return builder.bitcast(builder.or_(greater, is_nan), a.type)


@instruction(last_vector)
def maximum(code: Emitter, a: Operand, b: Operand) -> Any:
    """The greater of the two, or NaN if either is."""
    return code.each(partial(_greater, code, code.result), a, b)


@instruction(lambda a, _: a.holding(types.boolean))
def beats(code: Emitter, challenger: Operand, holder: Operand) -> Any:
    """Where `challenger` takes over as the first maximum; the first NaN beats every number."""
    builder = code.builder
    return code.each(
        lambda new, old: builder.and_(
            builder.fcmp_unordered(">", new, old), builder.fcmp_ordered("ord", old, old)
        ),
        challenger,
        holder,
    )


@instruction(last_vector)
def where(code: Emitter, mask: Operand, chosen: Operand, otherwise: Operand) -> Any:
    return code.each(code.builder.select, mask, chosen, otherwise)


@instruction(lambda like, _: like.holding(types.boolean))
def first_lanes(code: Emitter, like: Operand, count: Operand) -> Any:
    """The mask of the first `count` lanes of one register, for a `count` below 2**31."""
    limit = code.splat(code.number(count, types.int32), like.type.lanes)
    return [code.builder.icmp_signed("<", lane_numbers(range(like.type.lanes)), limit)]


@instruction(lambda x, _: x)
def shift_bits_left(code: Emitter, x: Operand, places: Operand) -> Any:
    builder, bits = code.builder, _bits_type(x.type)
    by = code.splat(code.number(places, types.Integer(f"int{bits.element.width}")), bits.count)
    return code.each(
        lambda r: builder.bitcast(builder.shl(builder.bitcast(r, bits), by), r.type), x
    )


@instruction(lambda _: types.boolean)
def is_single(code: Emitter, x: Operand) -> Any:
    """Whether `x` holds float32. It is known when compiling, so a branch on it is free."""
    return ir.IntType(1)(x.type.dtype == types.float32)


def _across_lanes(code: Emitter, x: Operand, combine: Any) -> Any:
    register, count = reduce(combine, code.registers(x)), x.type.lanes
    for stage in reversed(range(count.bit_length() - 1)):
        partners = [lane ^ (1 << stage) for lane in range(count)]
        register = combine(register, code.shuffle(register, register, partners))
    return code.builder.extract_element(register, I32(0))


@instruction(lambda x: x.dtype)
def first_lane(code: Emitter, x: Operand) -> Any:
    return code.builder.extract_element(code.registers(x)[0], I32(0))


@instruction(lambda x: x.dtype)
def lane_sum(code: Emitter, x: Operand) -> Any:
    return _across_lanes(code, x, code.builder.fadd)


@instruction(lambda x: x.dtype)
def lane_max(code: Emitter, x: Operand) -> Any:
    """The greatest number, or NaN if there is one."""
    return _across_lanes(code, x, partial(_greater, code, x.type))


@instruction(lambda x: x.dtype)
def lane_min(code: Emitter, x: Operand) -> Any:
    """The least number. A NaN may be passed over."""
    return _across_lanes(code, x, partial(_bounded, code, ">"))


@instruction(lambda x: x)
def hadamard(code: Emitter, x: Operand) -> Any:
    """The Walsh-Hadamard transform, unscaled: sums and differences, of neighbours first."""
    builder, rows, lanes = code.builder, code.registers(x), x.type.lanes
    for stride in (1 << stage for stage in range(lanes.bit_length() - 1)):
        partners = [lane ^ stride for lane in range(lanes)]
        signs = rows[0].type([-1.0 if lane & stride else 1.0 for lane in range(lanes)])
        rows = [
            code.call("llvm.fmuladd", row.type, row, signs, code.shuffle(row, row, partners))
            for row in rows
        ]
    for stride in (1 << stage for stage in range(len(rows).bit_length() - 1)):
        rows = [
            (builder.fsub if n & stride else builder.fadd)(rows[n & ~stride], rows[n | stride])
            for n in range(len(rows))
        ]
    return rows


@instruction(lambda x: x if x.lanes == x.registers else None)
def transposed(code: Emitter, x: Operand) -> Any:
    """A square of registers, flipped by swapping the off-diagonal blocks of each size in turn."""
    rows, count = code.registers(x), x.type.lanes
    for block in (1 << stage for stage in reversed(range(count.bit_length() - 1))):
        upper = [lane + (count - block if lane & block else 0) for lane in range(count)]
        lower = [pick + block for pick in upper]
        rows = [
            code.shuffle(rows[row & ~block], rows[row | block], lower if row & block else upper)
            for row in range(count)
        ]
    return rows


@instruction(lambda x: Vector(x.dtype, x.lanes, x.lanes))
def square_like(code: Emitter, x: Operand) -> Any:
    """Zeros, in as many registers as one of `x` has lanes."""
    return [code.register_type(code.result)(None)] * code.result.registers


@instruction(lambda x: Vector(x.dtype, x.lanes, x.registers // 2))
def evens(code: Emitter, x: Operand) -> Any:
    """Every other number, from the first."""
    registers, picks = code.registers(x), range(0, 2 * x.type.lanes, 2)
    return [code.shuffle(a, b, picks) for a, b in zip(registers[::2], registers[1::2], strict=True)]


@instruction(lambda x: x)
def exponent_of(code: Emitter, x: Operand) -> Any:
    """The logarithm to base 2, rounded down, of numbers that are positive and normal."""
    builder, bits = code.builder, _bits_type(x.type)
    fraction_bits, bias = (23, 127) if x.type.dtype == types.float32 else (52, 1023)
    narrow = ir.VectorType(I32, bits.count)  # which every CPU converts at once

    def emit(register: Any) -> Any:
        biased = builder.lshr(builder.bitcast(register, bits), bits([fraction_bits] * bits.count))
        exponent = builder.sub(builder.trunc(biased, narrow), narrow([bias] * bits.count))
        return builder.sitofp(exponent, register.type)

    return code.each(emit, x)
