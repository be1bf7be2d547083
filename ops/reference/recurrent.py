"""Recurrences, a step at a time over the sequences that have not ended."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..lod import Level
from ..primitives import (
    GRUCell,
    LSTMCell,
    Projection,
    RNNCell,
)
from .rows import RowPrimitives


class RecurrentPrimitives(RowPrimitives):
    def lstm_gates(self, gates: Array, cell_prev: Array, forget_bias: float) -> tuple[Array, Array]:
        """The new hidden and cell states, from the gates input, forget, output and candidate."""
        i, f, o, g = np.split(gates, 4, axis=1)
        cell = self.activate(f + forget_bias, "sigmoid") * cell_prev
        cell += self.activate(i, "sigmoid") * np.tanh(g)
        return self.activate(o, "sigmoid") * np.tanh(cell), cell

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
        """The hidden state, and if wanted the cell state, after each row of `x [T, 4H]`."""
        width = x.shape[1] // 4
        bias, peepholes = np.split(cell.bias[0], [4 * width])
        hiddens, cells = (np.empty((len(x), n), x.dtype) for n in (cell.weight.shape[0], width))
        h, c = _initial(h_0, level, hiddens), _initial(c_0, level, cells)
        for live, rows in _steps(level, reverse):
            g, i, f, o = np.split(x[rows] + h[live] @ cell.weight + bias, 4, axis=1)
            if cell.use_peepholes:
                i = i + peepholes[:width] * c[live]
                f = f + peepholes[width : 2 * width] * c[live]
            admitted = self.activate(g, cell.candidate_activation) * self.activate(
                i, cell.gate_activation
            )
            kept = c[live] * self.activate(f, cell.gate_activation)
            cells[rows] = c[live] = _clipped(admitted + kept, cell.cell_clip)
            if cell.use_peepholes:
                o = o + peepholes[2 * width :] * c[live]
            shown = self.activate(c[live], cell.cell_activation)
            hidden = self.activate(o, cell.gate_activation) * shown
            if projection:
                hidden = self.linear(hidden, projection.weight, None, projection.activation)
                hidden = _clipped(hidden, projection.clip)
            hiddens[rows] = h[live] = hidden
        return hiddens, cells if want_cells else None

    def gru_step(self, x: Array, h: Array, cell: GRUCell) -> tuple[Array, Array, Array]:
        """One step from `x [B, 3H]`: the new state, the reset old state, and the three gates."""
        width = h.shape[1]
        x = x if cell.bias is None else x + cell.bias
        gates = self.activate(
            x[:, : 2 * width] + self.linear(h, cell.gate_weight), cell.gate_activation
        )
        update, reset = gates[:, :width], gates[:, width:]
        reset_h = reset * h
        if cell.reset_after:
            recalled = reset * self.linear(h, cell.candidate_weight, cell.recurrent_bias)
        else:
            recalled = self.linear(reset_h, cell.candidate_weight, cell.recurrent_bias)
        candidate = self.activate(x[:, 2 * width :] + recalled, cell.candidate_activation)
        gated, rest = (h, candidate) if cell.origin_mode else (candidate, h)
        return (
            update * gated + (1 - update) * rest,
            reset_h,
            self.concatenate([gates, candidate], 1),
        )

    def gru(self, x: Array, level: Level, cell: GRUCell, h_0: Array | None, reverse: bool) -> Array:
        """The hidden state after each row of `x [T, 3H]`."""
        width = x.shape[1] // 3
        hiddens = np.empty((len(x), width), x.dtype)
        h = _initial(h_0, level, hiddens)
        for live, rows in _steps(level, reverse):
            hiddens[rows] = h[live] = self.gru_step(x[rows], h[live], cell)[0]
        return hiddens

    def rnn(self, x: Array, level: Level, cell: RNNCell, h_0: Array | None, reverse: bool) -> Array:
        """The hidden state after each row of `x [T, H]`."""
        hiddens = np.empty_like(x)
        h = _initial(h_0, level, hiddens)
        for live, rows in _steps(level, reverse):
            summed = x[rows] + self.linear(h[live], cell.weight, cell.bias)
            hiddens[rows] = h[live] = self.activate(summed, cell.activation)
        return hiddens


def _initial(given: Array | None, level: Level, states: Array) -> Array:
    """A state to update in place: a row like those of `states` for each sequence."""
    return np.zeros((level.count, states.shape[1]), states.dtype) if given is None else given.copy()


def _clipped(x: Array, bound: float) -> Array:
    return x.clip(-bound, bound) if bound else x


def _steps(level: Level, reverse: bool) -> Iterator[tuple[Array, Array]]:
    """For each time step, the sequences that have not ended and the row that each one reads."""
    lengths = level.lengths
    live = np.arange(level.count)
    for step in range(level.longest):
        live = live[lengths[live] > step]
        yield live, level.stops[live] - 1 - step if reverse else level.starts[live] + step
