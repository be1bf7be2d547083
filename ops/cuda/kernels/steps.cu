// The gates of one time step, fused, around products that cuBLAS computes.
//
// States and products have a row for each of the `live` longest sequences, in their `order`.
// With a null `order` there are no sequences: row i of a state belongs to row i of x.
#include "cells.cuh"

#define STEP_PARAMETERS                                                                \
    const Real *x, const Index *offsets, const Index *order, Index reverse, Index step, \
        Index live, Index width
#define ROW_OF_X(rank) (order ? Walk(offsets, order, rank, reverse).row(step) : (rank))

// lstm_unit's cell, whose column blocks are input, forget, output, candidate.
KERNEL lstm_gates(const Real* __restrict__ x, const Real* __restrict__ cell_prev,
                  double forget_bias, Index rows, Index width, Real* __restrict__ hidden,
                  Real* __restrict__ cell) {
    const Tile tile(width);
    if (tile.column >= width || tile.row() >= rows) return;
    const Index at = tile.row() * width + tile.column;
    const auto gates = load_gates<4>(x, tile.row(), width, tile.column);
    const Real state = sigmoid(gates.at[1] + Real(forget_bias)) * cell_prev[at] +
                       sigmoid(gates.at[0]) * tanh(gates.at[3]);
    cell[at] = state;
    hidden[at] = sigmoid(gates.at[2]) * tanh(state);
}

// Advances the states h and c in place, and records them in `hiddens` and `cells`, if not null.
KERNEL lstm_step(STEP_PARAMETERS, const Real* product, LSTM_PARAMETERS, Real* h, Real* c,
                 Real* hiddens, Real* cells) {
    const Tile tile(width);
    const Index rank = tile.row(), unit = tile.column;
    if (unit >= width || rank >= live) return;
    const Index row = ROW_OF_X(rank), at = rank * width + unit;
    Real cell = c[at];
    const Real hidden = LSTMUnit(width, unit, LSTM_ARGUMENTS)
                            .step(load_gates<4>(x, row, width, unit),
                                  load_gates<4>(product, rank, width, unit), cell);
    h[at] = hidden;
    c[at] = cell;
    if (hiddens) hiddens[row * width + unit] = hidden;
    if (cells) cells[row * width + unit] = cell;
}

// A plain RNN's new state, which goes to h and to `hiddens`. With a null x, an LSTM's projection.
KERNEL rnn_step(STEP_PARAMETERS, const Real* product, const Real* bias, Index activation,
                double clip, Real* h, Real* hiddens) {
    const Tile tile(width);
    const Index rank = tile.row(), unit = tile.column;
    if (unit >= width || rank >= live) return;
    const Index to = ROW_OF_X(rank) * width + unit, at = rank * width + unit;
    const Real sum = (x ? x[to] : 0) + (product[at] + (bias ? bias[unit] : 0));
    h[at] = hiddens[to] = clipped(activated(sum, int(activation)), Real(clip));
}

// From product = h @ gate_weight: the first two column blocks of `gates`, and reset * h.
KERNEL gru_open(STEP_PARAMETERS, const Real* product, GRU_PARAMETERS, const Real* h, Real* gates,
                Real* reset_h) {
    const Tile tile(width);
    const Index rank = tile.row(), unit = tile.column;
    if (unit >= width || rank >= live) return;
    const GRUUnit cell(width, unit, GRU_ARGUMENTS);
    const auto inputs = load_gates<3>(x, ROW_OF_X(rank), width, unit);
    const auto products = load_gates<2>(product, rank, width, unit);
    const Real reset = cell.open(GRUUnit::RESET, inputs.at[1], products.at[1]);
    gates[3 * rank * width + unit] = cell.open(GRUUnit::UPDATE, inputs.at[0], products.at[0]);
    gates[(3 * rank + 1) * width + unit] = reset;
    reset_h[rank * width + unit] = reset * h[rank * width + unit];
}

// From the candidate's product: the last block of `gates`, and the new state. That goes to the
// row of x in `hiddens`, and if there are sequences to h as well.
KERNEL gru_close(STEP_PARAMETERS, const Real* product, GRU_PARAMETERS, Real* h, Real* gates,
                 Real* hiddens) {
    const Tile tile(width);
    const Index rank = tile.row(), unit = tile.column;
    if (unit >= width || rank >= live) return;
    const GRUUnit cell(width, unit, GRU_ARGUMENTS);
    const Index row = ROW_OF_X(rank), at = rank * width + unit;
    const Real update = gates[3 * rank * width + unit], reset = gates[(3 * rank + 1) * width + unit];
    const Real candidate = cell.candidate(x[(3 * row + 2) * width + unit], product[at], reset);
    const Real hidden = cell.blend(h[at], candidate, update);
    gates[(3 * rank + 2) * width + unit] = candidate;
    hiddens[row * width + unit] = hidden;
    if (order) h[at] = hidden;
}
