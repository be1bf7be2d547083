// Kernels that move rows and never look inside them: one compilation serves every dtype.
// A row is `width` Vectors.
#include "sliding.cuh"

// out[row] = x[index[row]], or `fill` (zeros if null) where the index is `blank`.
KERNEL gather_rows(const Vector* __restrict__ x, const Index* __restrict__ index, Index blank,
                   const Vector* __restrict__ fill, Index rows, Index width,
                   Vector* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width) return;
    Index sources[IN_FLIGHT];
    Vector values[IN_FLIGHT];
#pragma unroll
    for (int turn = 0; turn < IN_FLIGHT; ++turn) {
        const Index row = tile.row(turn, IN_FLIGHT);
        sources[turn] = row < rows ? index[row] : blank;
    }
    const Vector filler = fill ? fill[tile.column] : Vector{};
#pragma unroll
    for (int turn = 0; turn < IN_FLIGHT; ++turn) {
        values[turn] = filler;
        if (sources[turn] != blank) values[turn] = x[sources[turn] * width + tile.column];
    }
#pragma unroll
    for (int turn = 0; turn < IN_FLIGHT; ++turn) {
        const Index row = tile.row(turn, IN_FLIGHT);
        if (row < rows) out[row * width + tile.column] = values[turn];
    }
}

// Sequence i of `out` is the rows firsts[i], firsts[i] + step, ... of x. Null `firsts` stands for
// 0, 1, 2, ..., which with a step of 0 is a broadcast. Threads share out the output's rows, so
// the lengths of the sequences do not matter.
KERNEL gather_runs(const Vector* __restrict__ x, const Index* __restrict__ firsts, Index step,
                   const Index* __restrict__ offsets, Index count, Index width, Index turns,
                   Vector* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width) return;
    Index loaded = -1;
    Vector value = {};
    walk_rows(tile, turns, offsets, count, [&](Index row, Index sequence) {
        const Index source =
            firsts ? firsts[sequence] + step * (row - offsets[sequence]) : sequence;
        if (source != loaded) value = x[source * width + tile.column];
        loaded = source;
        out[row * width + tile.column] = value;
    });
}

// The first or the last row of each sequence; for an empty one, `out` is left as it is if
// `keep_empty`, and else zeroed.
KERNEL gather_ends(const Vector* __restrict__ x, const Index* __restrict__ offsets, Index count,
                   Index last, Index keep_empty, Index width, Vector* __restrict__ out) {
    const Tile tile(width);
    const Index sequence = tile.row();
    if (tile.column >= width || sequence >= count) return;
    const Index start = offsets[sequence], stop = offsets[sequence + 1];
    if (stop > start) {
        out[sequence * width + tile.column] = x[(last ? stop - 1 : start) * width + tile.column];
    } else if (!keep_empty) {
        out[sequence * width + tile.column] = Vector{};
    }
}

// For `rows` windows from `from` on: the rows of its taps side by side, with zeros for those outside
// its sequence.
KERNEL gather_context(const Vector* __restrict__ x, SLIDING_PARAMETERS, Index from, Index rows,
                      Index width, Vector* __restrict__ out) {
    const Tile tile(width);
    if (tile.column >= width || tile.row() >= rows) return;
    const Place place(from + tile.row(), SLIDING_ARGUMENTS);
    for (Index tap = 0; tap < size; ++tap) {
        const Index at = place.first + tap * dilation;
        Vector value = {};
        if (at >= 0 && at < place.length) value = x[(place.start + at) * width + tile.column];
        out[(tile.row() * size + tap) * width + tile.column] = value;
    }
}
