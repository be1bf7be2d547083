"""How a recurrence steps through a ragged batch.

Sequences are put in `order`, longest first, and a group of them takes each step together. Those
that have not ended are always the first of their group, so no step computes a row of padding.
"""

from ..jit.kernel import inlined, routine
from ..jit.memory import load, prefetch
from ..jit.parameters import Int64s, Numbers, Vec, Weights
from .activations import ABREAST
from .product import Rows, factors_for, multiply, packed, part_of
from .rows import copy_or_clear


@inlined
def length_of(offsets: Int64s, sequence: int) -> int:
    return offsets[sequence + 1] - offsets[sequence]


@inlined
def _sift_down(offsets: Int64s, heap: Int64s, place: int, size: int) -> None:
    """Mend a heap with the shortest sequence on top, in which only `place` may be out of order."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and length_of(offsets, heap[child + 1]) < length_of(
            offsets, heap[child]
        ):
            child += 1
        if length_of(offsets, heap[place]) <= length_of(offsets, heap[child]):
            return
        heap[place], heap[child], place = heap[child], heap[place], child


@routine
def sort_longest_first(offsets: Int64s, start: int, stop: int, order: Int64s) -> None:
    heap, count = order + start, stop - start
    for place in range(count - 1, -1, -1):
        heap[place] = start + place
        _sift_down(offsets, heap, place, count)
    for size in range(count - 1, 0, -1):
        heap[0], heap[size] = heap[size], heap[0]
        _sift_down(offsets, heap, 0, size)


@inlined
def still_running(offsets: Int64s, members: Int64s, live: int, step: int) -> int:
    while length_of(offsets, members[live - 1]) <= step:
        live -= 1
    return live


@inlined
def row_at(offsets: Int64s, sequence: int, step: int, reverse: bool) -> int:
    return offsets[sequence + 1] - 1 - step if reverse else offsets[sequence] + step


@inlined
def start_states(initial: Numbers, members: Int64s, live: int, width: int, out: Numbers) -> None:
    for member in range(live):
        copy_or_clear(initial, members[member] * width, width, out + member * width)


@inlined
def multiply_states(
    states: Numbers,
    live: int,
    width: int,
    weight: Weights,
    bias: Numbers,
    out: Rows,
    step: int,
    h_0: Numbers,
    scratch: Numbers,
) -> None:
    panels = packed(weight, width, out.pitch)
    if step == 0 and not h_0:  # a product with no depth is its bias, as is one of zeros
        panels = part_of(panels, 0, 0, out.pitch)
    factors = factors_for(states, live, width, weight, scratch)
    multiply(factors, live, panels, bias, out, False, step % 2 == 1)


@inlined
def load_input(x: Numbers, to_next_step: int, count: int) -> Vec:
    """A piece of this step's input. A group reads from too many places for the CPU to foresee."""
    prefetch(x + to_next_step, ABREAST)
    return load(x, ABREAST, count)


@inlined
def gate_sum(given: Numbers, summed: Numbers, block: int, to_next_step: int, count: int) -> Vec:
    """What goes into a gate's activation: the input's share plus the state's."""
    return load_input(given + block, to_next_step, count) + load(summed + block, ABREAST, count)
