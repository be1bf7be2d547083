// Arithmetic in which each output has a thread to itself. A row is `width` Vectors.
#include "activation.cuh"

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

// out[t] = activation(sum of x[t + j] * weight[j]), over the j below `reach` in t's sequence.
KERNEL look_ahead(const Vector* __restrict__ x, const Index* __restrict__ offsets, Index count,
                  const Vector* __restrict__ weight, Index reach, Index activation, Index width,
                  Index turns, Vector* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width) return;
    walk_rows(tile, turns, offsets, count, [&](Index row, Index sequence) {
        const Index ahead = lesser(reach, offsets[sequence + 1] - row);
        Vector sum = {};
        for (Index j = 0; j < ahead; ++j) {
            const Vector value = x[(row + j) * width + tile.column];
            const Vector factor = weight[j * width + tile.column];
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) sum.at[lane] += value.at[lane] * factor.at[lane];
        }
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            sum.at[lane] = activated(sum.at[lane], int(activation));
        }
        out[row * width + tile.column] = sum;
    });
}

// The second half of a softmax, from what the reducer ExpSum gave for each sequence.
KERNEL normalise(const Real* __restrict__ x, const Index* __restrict__ offsets, Index count,
                 const Real* __restrict__ peaks, const Real* __restrict__ totals, Index turns,
                 Real* __restrict__ out) {
    walk_rows(Tile(1), turns, offsets, count, [&](Index row, Index sequence) {
        out[row] = exp(x[row] - peaks[sequence]) / totals[sequence];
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
