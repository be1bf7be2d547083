// Decoding, with a block to a sequence.
#include "reduce.cuh"

// The first maximum of scores[tag] + bonus[tag * stride].
INLINE Max best_tag(const Real* scores, const Real* bonus, Index stride, int tags) {
    Max best = Max::none();
#pragma unroll 4
    for (int tag = 0; tag < tags; ++tag) best.merge(Max::of(scores[tag] + bonus[tag * stride], tag));
    return best;
}

// A block keeps two rows of scores: in shared memory, or in its part of `spill` if there is one.
KERNEL viterbi(const Real* __restrict__ emissions, const Index* __restrict__ offsets, Index count,
               const Real* __restrict__ transition, Index tags, Real* spill, int* predecessors,
               Index* path, Real* totals) {
    Real* scores = spill ? spill + 2 * tags * blockIdx.x : static_cast<Real*>(shared_memory());
    const Real *first = transition, *last = transition + tags, *steps = transition + 2 * tags;
    for (Index sequence = blockIdx.x; sequence < count; sequence += gridDim.x) {
        const Index start = offsets[sequence], stop = offsets[sequence + 1];
        for (Index row = start; row < stop; ++row) {
            const Real* before = scores + (~row & 1) * tags;
            for (Index tag = threadIdx.x; tag < tags; tag += blockDim.x) {
                const Real emission = emissions[row * tags + tag];
                const Max best =
                    row == start ? Max::of(first[tag], 0) : best_tag(before, steps + tag, tags, tags);
                predecessors[row * tags + tag] = best.extra();
                scores[(row & 1) * tags + tag] = best.best + emission;
            }
            __syncthreads();
        }
        if (threadIdx.x == 0) {
            const Max end =
                stop > start ? best_tag(scores + (~stop & 1) * tags, last, 1, tags) : Max::of(0, 0);
            totals[sequence] = end.best;
            int tag = end.extra();
            for (Index row = stop - 1; row >= start; --row) {
                path[row] = tag;
                tag = predecessors[row * tags + tag];
            }
        }
        __syncthreads();
    }
}

// Levenshtein distances by anti-diagonals, whose cells do not depend on each other. `scratch` has
// room for three diagonals of each pair, indexed by the number of tokens taken from x.
KERNEL edit_distance(const Index* __restrict__ x, const Index* __restrict__ x_offsets,
                     const Index* __restrict__ y, const Index* __restrict__ y_offsets, Index count,
                     Index* scratch, Index* distances) {
    for (Index pair = blockIdx.x; pair < count; pair += gridDim.x) {
        const Index x_start = x_offsets[pair], x_length = x_offsets[pair + 1] - x_start;
        const Index y_start = y_offsets[pair], y_length = y_offsets[pair + 1] - y_start;
        Index* current = scratch + 3 * (x_start + pair);
        Index *previous = current + x_length + 1, *earlier = previous + x_length + 1;
        for (Index taken = 0; taken <= x_length + y_length; ++taken) {
            Index* const spent = earlier;
            earlier = previous, previous = current, current = spent;
            const Index most = lesser(taken, x_length);
            for (Index i = greater(taken - y_length, 0) + threadIdx.x; i <= most; i += blockDim.x) {
                const Index j = taken - i;
                current[i] = i == 0 || j == 0
                                 ? taken
                                 : lesser(lesser(previous[i - 1], previous[i]) + 1,
                                          earlier[i - 1] + (x[x_start + i - 1] != y[y_start + j - 1]));
            }
            __syncthreads();
        }
        if (threadIdx.x == 0) distances[pair] = current[x_length];
    }
}
