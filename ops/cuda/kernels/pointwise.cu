// Arithmetic in which each output has a thread to itself. A row is `width` Vectors.
#include "activation.cuh"
#include "sliding.cuh"

// out = activation(x + bias). `bias` may be null, and `out` may be x.
KERNEL activate(const Vector* x, const Vector* bias, Index activation, Index rows, Index width,
                Vector* out) {
    const Tile tile(width);
    if (tile.column >= width) return;
    Vector values[IN_FLIGHT] = {};
#pragma unroll
    for (int turn = 0; turn < IN_FLIGHT; ++turn) {
        const Index row = tile.row(turn, IN_FLIGHT);
        if (row < rows) values[turn] = x[row * width + tile.column];
    }
    const Vector shift = bias ? bias[tile.column] : Vector{};
#pragma unroll
    for (int turn = 0; turn < IN_FLIGHT; ++turn) {
        const Index row = tile.row(turn, IN_FLIGHT);
        if (row >= rows) return;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            Real& value = values[turn].at[lane];
            if (bias) value += shift.at[lane];
            value = any_activated(value, int(activation));
        }
        out[row * width + tile.column] = values[turn];
    }
}

// For each window, the sum of row * weight[tap] over the taps inside its sequence.
KERNEL depthwise(const Vector* __restrict__ x, SLIDING_PARAMETERS,
                 const Vector* __restrict__ weight, Index width, Vector* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width || tile.row() >= window_offsets[sequences]) return;
    const Place place(tile.row(), SLIDING_ARGUMENTS);
    Vector sum = {};
    for (Index tap = 0, at = place.first; tap < size && at < place.length; ++tap, at += dilation) {
        if (at < 0) continue;
        const Vector value = x[(place.start + at) * width + tile.column];
        const Vector factor = weight[tap * width + tile.column];
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) sum.at[lane] += value.at[lane] * factor.at[lane];
    }
    out[tile.row() * width + tile.column] = sum;
}

// The second half of a softmax, from what the reducer ExpSum gave for each sequence and column.
KERNEL normalise(const Real* __restrict__ x, const Index* __restrict__ offsets, Index count,
                 const Real* __restrict__ peaks, const Real* __restrict__ totals, Index width,
                 Index turns, Real* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width) return;
    walk_rows(tile, turns, offsets, count, [&](Index row, Index sequence) {
        const Index at = row * width + tile.column, reduced = sequence * width + tile.column;
        out[at] = exp(x[at] - peaks[reduced]) / totals[reduced];
    });
}

// out[i, columns[t]] += updates[t] for each row t of sequence i. Each of the `owners` (a power of
// two) threads of a sequence has its own columns, so updates add up in order with no atomics.
KERNEL scatter_add(const Index* __restrict__ columns, const Real* __restrict__ updates,
                   const Index* __restrict__ offsets, Index count, Index owners, Index row_size,
                   Real* __restrict__ out) {
    const Tile tile(owners);
    const Index sequence = tile.row();
    if (tile.column >= owners || sequence >= count) return;
    for (Index row = offsets[sequence]; row < offsets[sequence + 1]; ++row) {
        const Index column = columns[row];
        if ((column & (owners - 1)) == tile.column) out[sequence * row_size + column] += updates[row];
    }
}
