"""LSTMs, GRUs and plain RNNs over ragged batches."""

from ...arrays import Array
from ...dtypes import INT64
from ...lod import Level
from ...primitives import ACTIVATION_CODES, GRUCell, LSTMCell, Projection, RNNCell
from ..jit.kernel import inlined, kernel
from ..jit.memory import lanes, load, store
from ..jit.parameters import Int64s, Numbers, Part, Vec, Weights
from ..jit.vectors import at_least, at_most, multiply_add
from .activations import ABREAST, ACTIVATION_WORK, activated, sigmoid, tanh
from .product import Rows, factors_for, multiply, packed
from .stepping import (
    gate_sum,
    length_of,
    load_input,
    multiply_states,
    row_at,
    sort_longest_first,
    start_states,
    still_running,
)
from .weights import WeightLauncher, rows_within

# Rows of workspace, each as wide as the state, that one sequence of a group takes.
LSTM_SCRATCH, GRU_SCRATCH, RNN_SCRATCH = 6, 5, 2
_GROUP_BYTES = 96 * 1024


@inlined
def _clipped(x: Vec, bound: float) -> Vec:
    return at_most(at_least(x, -bound), bound) if bound else x


@kernel
def lstm_gates(
    gates: Numbers,
    cell_prev: Numbers,
    width: int,
    forget_bias: float,
    hidden: Numbers,
    cell: Numbers,
    part: Part,
) -> None:
    for row in range(part.start, part.stop):
        for column in range(0, width, ABREAST * lanes(gates)):
            left, at, gate = (
                width - column,
                row * width + column,
                gates + (4 * row * width + column),
            )
            admit = sigmoid(load(gate, ABREAST, left))
            keep = sigmoid(load(gate + width, ABREAST, left) + forget_bias)
            show = sigmoid(load(gate + 2 * width, ABREAST, left))
            candidate = tanh(load(gate + 3 * width, ABREAST, left))
            state = multiply_add(keep, load(cell_prev + at, ABREAST, left), admit * candidate)
            store(cell + at, state, left)
            store(hidden + at, show * tanh(state), left)


@kernel
def lstm(
    x: Numbers,
    width: int,
    offsets: Int64s,
    order: Int64s,
    group: int,
    reverse: bool,
    weight: Weights,
    bias: Numbers,
    use_peepholes: bool,
    gate_activation: int,
    cell_activation: int,
    candidate_activation: int,
    cell_clip: float,
    is_projected: bool,
    state_width: int,
    proj_weight: Weights,
    proj_activation: int,
    proj_clip: float,
    no_bias: Numbers,
    h_0: Numbers,
    c_0: Numbers,
    hidden_out: Numbers,
    cell_out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """`states` are what the next step multiplies: `hiddens`, or their projections."""
    hiddens, cells, sums = scratch, scratch + group * width, scratch + 2 * group * width
    spare, to_next_step = scratch + LSTM_SCRATCH * group * width, (-4 if reverse else 4) * width
    states = hiddens
    if is_projected:
        states, spare = spare, spare + group * state_width
    sort_longest_first(offsets, part.start, part.stop, order)
    for leader in range(part.start, part.stop, group):
        members, live = order + leader, min(group, part.stop - leader)
        start_states(h_0, members, live, state_width, states)
        start_states(c_0, members, live, width, cells)
        for step in range(length_of(offsets, members[0])):
            live = still_running(offsets, members, live, step)
            gates = Rows(sums, 4 * width)
            multiply_states(states, live, state_width, weight, bias, gates, step, h_0, spare)

            for member in range(live):
                row = row_at(offsets, members[member], step, reverse)
                for column in range(0, width, ABREAST * lanes(x)):
                    left, at = width - column, member * width + column
                    given, summed = x + (4 * row * width + column), sums + (4 * at - 3 * column)
                    candidate = gate_sum(given, summed, 0, to_next_step, left)
                    admit = gate_sum(given, summed, width, to_next_step, left)
                    keep = gate_sum(given, summed, 2 * width, to_next_step, left)
                    show = gate_sum(given, summed, 3 * width, to_next_step, left)
                    cell, peepholes = load(cells + at, ABREAST, left), bias + (4 * width + column)
                    if use_peepholes:
                        admit = multiply_add(load(peepholes, ABREAST, left), cell, admit)
                        keep = multiply_add(load(peepholes + width, ABREAST, left), cell, keep)
                    candidate = activated(candidate, candidate_activation)
                    admitted = candidate * activated(admit, gate_activation)
                    cell = multiply_add(cell, activated(keep, gate_activation), admitted)
                    cell = _clipped(cell, cell_clip)
                    if use_peepholes:
                        show = multiply_add(load(peepholes + 2 * width, ABREAST, left), cell, show)
                    hidden = activated(show, gate_activation) * activated(cell, cell_activation)
                    store(cells + at, cell, left)
                    store(hiddens + at, hidden, left)
                    if not is_projected:
                        store(hidden_out + (row * width + column), hidden, left)
                    if cell_out:
                        store(cell_out + (row * width + column), cell, left)
            if not is_projected:
                continue

            factors = factors_for(hiddens, live, width, proj_weight, spare)
            panels = packed(proj_weight, width, state_width)
            multiply(factors, live, panels, no_bias, Rows(states, state_width), False, False)
            for member in range(live):
                row = row_at(offsets, members[member], step, reverse)
                for column in range(0, state_width, ABREAST * lanes(x)):
                    left, state = state_width - column, states + (member * state_width + column)
                    projected = activated(load(state, ABREAST, left), proj_activation)
                    projected = _clipped(projected, proj_clip)
                    store(state, projected, left)
                    store(hidden_out + (row * state_width + column), projected, left)


@kernel
def gru(
    x: Numbers,
    width: int,
    offsets: Int64s,
    order: Int64s,
    group: int,
    reverse: bool,
    gate_weight: Weights,
    candidate_weight: Weights,
    bias: Numbers,
    recurrent_bias: Numbers,
    origin_mode: bool,
    reset_after: bool,
    gate_activation: int,
    candidate_activation: int,
    h_0: Numbers,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    hiddens, resets = scratch, scratch + group * width
    recalled, sums = scratch + 2 * group * width, scratch + 3 * group * width
    spare, to_next_step = scratch + GRU_SCRATCH * group * width, (-3 if reverse else 3) * width
    sort_longest_first(offsets, part.start, part.stop, order)
    for leader in range(part.start, part.stop, group):
        members, live = order + leader, min(group, part.stop - leader)
        start_states(h_0, members, live, width, hiddens)
        for step in range(length_of(offsets, members[0])):
            live = still_running(offsets, members, live, step)
            gates = Rows(sums, 2 * width)
            multiply_states(hiddens, live, width, gate_weight, bias, gates, step, h_0, spare)

            for member in range(live):
                row = row_at(offsets, members[member], step, reverse)
                for column in range(0, width, ABREAST * lanes(x)):
                    left, at = width - column, member * width + column
                    given, summed = x + (3 * row * width + column), sums + (2 * at - column)
                    reset = gate_sum(given, summed, width, to_next_step, left)
                    reset = activated(reset, gate_activation)
                    if not reset_after:
                        reset *= load(hiddens + at, ABREAST, left)
                    store(resets + at, reset, left)

            states, target = hiddens if reset_after else resets, Rows(recalled, width)
            multiply_states(
                states, live, width, candidate_weight, recurrent_bias, target, step, h_0, spare
            )

            for member in range(live):
                row = row_at(offsets, members[member], step, reverse)
                for column in range(0, width, ABREAST * lanes(x)):
                    left, at = width - column, member * width + column
                    given, summed = x + (3 * row * width + column), sums + (2 * at - column)
                    update = activated(
                        gate_sum(given, summed, 0, to_next_step, left), gate_activation
                    )
                    candidate = load(recalled + at, ABREAST, left)
                    if reset_after:
                        candidate *= load(resets + at, ABREAST, left)
                    candidate += load_input(given + 2 * width, to_next_step, left)
                    if bias:
                        candidate += load(bias + (2 * width + column), ABREAST, left)
                    candidate = activated(candidate, candidate_activation)
                    hidden = load(hiddens + at, ABREAST, left)
                    gated, rest = (hidden, candidate) if origin_mode else (candidate, hidden)
                    hidden = multiply_add(update, gated, (1.0 - update) * rest)
                    store(hiddens + at, hidden, left)
                    store(out + (row * width + column), hidden, left)


@kernel
def rnn(
    x: Numbers,
    width: int,
    offsets: Int64s,
    order: Int64s,
    group: int,
    reverse: bool,
    weight: Weights,
    bias: Numbers,
    activation: int,
    h_0: Numbers,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    hiddens, sums = scratch, Rows(scratch + group * width, width)
    spare, to_next_step = scratch + RNN_SCRATCH * group * width, -width if reverse else width
    sort_longest_first(offsets, part.start, part.stop, order)
    for leader in range(part.start, part.stop, group):
        members, live = order + leader, min(group, part.stop - leader)
        start_states(h_0, members, live, width, hiddens)
        for step in range(length_of(offsets, members[0])):
            live = still_running(offsets, members, live, step)
            multiply_states(hiddens, live, width, weight, bias, sums, step, h_0, spare)

            for member in range(live):
                row = row_at(offsets, members[member], step, reverse)
                given, summed = x + row * width, sums.first + member * width
                for column in range(0, width, ABREAST * lanes(x)):
                    left = width - column
                    total = gate_sum(given, summed, column, to_next_step, left)
                    hidden = activated(total, activation)
                    store(hiddens + (member * width + column), hidden, left)
                    store(out + (row * width + column), hidden, left)


class RecurrentLauncher(WeightLauncher):
    def lstm_gates(self, gates: Array, cell_prev: Array, forget_bias: float) -> tuple[Array, Array]:
        (count, width), dtype = cell_prev.shape, gates.dtype
        hidden, cell = self.allocate((count, width), dtype), self.allocate((count, width), dtype)
        self.launch(
            lstm_gates,
            dtype,
            count,
            work=ACTIVATION_WORK * gates.size,
            args=(gates, cell_prev, width, forget_bias, hidden, cell),
        )
        return hidden, cell

    def lstm(
        self,
        x: Array,
        level: Level,
        cell: LSTMCell,
        h_0: Array | None,
        c_0: Array | None,
        reverse: bool,
        want_cells: bool,
        projection: Projection | None = None,
    ) -> tuple[Array, Array | None]:
        width, state_width, code = cell.weight.columns // 4, cell.weight.depth, ACTIVATION_CODES
        hiddens = self.allocate((level.total, state_width), x.dtype)
        cells = self.allocate((level.total, width), x.dtype) if want_cells else None
        order, group = self._schedule(x, level, width)
        scratch = LSTM_SCRATCH * width * group + cell.weight.scratch_size(group)
        panels, activation, clip = None, 0, 0.0
        if projection:
            panels, clip = self._panels(projection.weight), projection.clip
            activation, scratch = code[projection.activation], scratch + state_width * group
        self.launch(
            lstm,
            cell.weight.dtype,
            level,
            work=x.size * (state_width + ACTIVATION_WORK),
            args=(
                x,
                width,
                level.offsets,
                order,
                group,
                reverse,
                self._panels(cell.weight),
                cell.bias,
                cell.use_peepholes,
                code[cell.gate_activation],
                code[cell.cell_activation],
                code[cell.candidate_activation],
                cell.cell_clip,
                projection is not None,
                state_width,
                panels,
                activation,
                clip,
                None,
                h_0,
                c_0,
                hiddens,
                cells,
            ),
            scratch=scratch,
        )
        return hiddens, cells

    def gru(self, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool) -> Array:
        width, code = cell.gate_weight.depth, ACTIVATION_CODES
        hiddens = self.allocate((level.total, width), x.dtype)
        order, group = self._schedule(x, level, width)
        self.launch(
            gru,
            cell.gate_weight.dtype,
            level,
            work=x.size * (width + ACTIVATION_WORK),
            args=(
                x,
                width,
                level.offsets,
                order,
                group,
                reverse,
                self._panels(cell.gate_weight),
                self._panels(cell.candidate_weight),
                cell.bias,
                cell.recurrent_bias,
                cell.origin_mode,
                cell.reset_after,
                code[cell.gate_activation],
                code[cell.candidate_activation],
                h_0,
                hiddens,
            ),
            scratch=GRU_SCRATCH * width * group + cell.gate_weight.scratch_size(group),
        )
        return hiddens

    def rnn(self, x: Array, level: Level, cell: RNNCell, h_0: Array | None, reverse: bool) -> Array:
        width = cell.weight.depth
        hiddens = self.allocate((level.total, width), x.dtype)
        order, group = self._schedule(x, level, width)
        weights = self._panels(cell.weight), cell.bias, ACTIVATION_CODES[cell.activation]
        self.launch(
            rnn,
            cell.weight.dtype,
            level,
            work=x.size * (width + ACTIVATION_WORK),
            args=(x, width, level.offsets, order, group, reverse, *weights, h_0, hiddens),
            scratch=RNN_SCRATCH * width * group + cell.weight.scratch_size(group),
        )
        return hiddens

    def _schedule(self, x: Array, level: Level, width: int) -> tuple[Array, int]:
        """Room for the order of a recurrence's sequences, and how many take a step together."""
        rows = rows_within(_GROUP_BYTES, 4 * width * x.itemsize, max_tiles=16)
        group = self.least(level.count or 1, rows)
        return self.allocate((level.count,), INT64), group
