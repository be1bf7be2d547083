// A whole LSTM or GRU in one launch, with the weights resident in shared memory.
//
// A team of blocks holds the weights once: each block has the columns of blockDim.x units. The
// team takes GROUP sequences of similar length through all their steps, and then the next group.
// At each step its blocks swap their parts of the state through global memory. They wait for each
// other, so the launch must be cooperative. Different teams never meet.
#include "cells.cuh"

constexpr int GROUP = 8;           // recurrence.GROUP
constexpr int COUNTER_STRIDE = 16;  // recurrence.COUNTER_STRIDE: a cache line for each team

// One unit's state in each sequence of a group.
using Column = Pack<Real, GROUP>;

// A thread's part in its team. Thread (x, y) multiplies every blockDim.y-th row of unit x's
// weights. If y < GROUP it also owns that unit's state in sequence y of the group.
template <int GATES>
struct Team {
    int width, blocks, number, teams, unit, partial_stride;
    bool owns_state;
    // In shared memory; recurrence.py adds these up.
    Column* state;   // [width]
    Real* partials;  // [GATES][GROUP][partial_stride]
    Real* weights;   // [GATES][width][blockDim.x]
    // In global memory.
    Column* mailboxes;  // [2][width], used in turn
    unsigned long long* arrivals;
    unsigned long long meetings = 0;

    INLINE Team(Index units, Real* all_mailboxes, unsigned long long* counters) : width(int(units)) {
        blocks = (width + blockDim.x - 1) / blockDim.x;
        number = blockIdx.x / blocks;
        teams = gridDim.x / blocks;
        unit = blockIdx.x % blocks * blockDim.x + threadIdx.x;
        owns_state = unit < width && threadIdx.y < GROUP;
        partial_stride = (blockDim.y + 1) * blockDim.x;  // the spare row avoids bank conflicts
        state = static_cast<Column*>(shared_memory());
        partials = reinterpret_cast<Real*>(state + width);
        weights = partials + GATES * GROUP * partial_stride;
        mailboxes = reinterpret_cast<Column*>(all_mailboxes) + Index(number) * 2 * width;
        arrivals = counters + number * COUNTER_STRIDE;
    }

    // A unit that threads past the last one may safely read the biases of.
    INLINE int nearest_unit() const { return unit < width ? unit : width - 1; }

    // Copies in `count` gates from matrix [width, count * width]. A thread loads just the weights
    // that it will multiply, so no barrier is needed.
    INLINE void load_weights(int first_gate, int count, const Real* matrix) {
        for (int gate = 0; gate < count; ++gate) {
            for (int k = threadIdx.y; k < width; k += blockDim.y) {
                weights[((first_gate + gate) * width + k) * blockDim.x + threadIdx.x] =
                    matrix[(Index(k) * count + gate) * width + nearest_unit()];
            }
        }
    }

    // Gathers every owner's `value` into each block's `state`. Two mailboxes are enough: a block
    // writes to one again only after a meeting that all reach once they have read it.
    INLINE void share(Real value) {
        Column* mailbox = blocks == 1 ? state : mailboxes + (meetings & 1) * width;
        if (owns_state) mailbox[unit].at[threadIdx.y] = value;
        __syncthreads();
        if (blocks == 1) return;
        const int thread = threadIdx.y * blockDim.x + threadIdx.x;
        ++meetings;
        if (thread == 0) {
            __threadfence();
            atomicAdd(arrivals, 1ull);
            while (load_acquire(arrivals) < meetings * blocks) __nanosleep(0);
        }
        __syncthreads();
        for (int k = thread; k < width; k += blockDim.x * blockDim.y) state[k] = mailbox[k];
        __syncthreads();
    }

    // For an owner, the product of its sequence's shared state with its unit's weights in N gates.
    // A `share` must come between two of these.
    template <int N>
    INLINE Pack<Real, N> multiply(int first_gate) {
        Real sums[N][GROUP] = {};
        const int gate_stride = width * blockDim.x;
        const Real* mine = weights + first_gate * gate_stride + threadIdx.x;
#pragma unroll 2
        for (int k = threadIdx.y; k < width; k += blockDim.y) {
            const Column column = state[k];
#pragma unroll
            for (int gate = 0; gate < N; ++gate) {
                const Real weight = mine[gate * gate_stride + k * int(blockDim.x)];
#pragma unroll
                for (int s = 0; s < GROUP; ++s) sums[gate][s] += weight * column.at[s];
            }
        }
        Real* slot = partials + threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
        for (int gate = 0; gate < N; ++gate) {
#pragma unroll
            for (int s = 0; s < GROUP; ++s) slot[(gate * GROUP + s) * partial_stride] = sums[gate][s];
        }
        __syncthreads();
        Pack<Real, N> product = {};
        if (!owns_state) return product;
        const Real* parts = partials + threadIdx.y * partial_stride + threadIdx.x;
#pragma unroll 4
        for (int y = 0; y < int(blockDim.y); ++y) {
#pragma unroll
            for (int gate = 0; gate < N; ++gate) {
                product.at[gate] += parts[gate * GROUP * partial_stride + y * int(blockDim.x)];
            }
        }
        return product;
    }

    // Calls `run(walk, steps)` for each of this team's groups; a thread with no sequence gets an
    // empty walk. Groups are dealt to and fro, which evens out the teams' total lengths.
    template <typename Run>
    INLINE void for_each_group(const Index* offsets, const Index* order, Index count,
                               Index reverse, Run run) const {
        for (Index deal = 0;; ++deal) {
            const Index first = (deal * teams + (deal & 1 ? teams - 1 - number : number)) * GROUP;
            if (first >= count) return;
            const Index rank = first + threadIdx.y;
            run(owns_state && rank < count ? Walk(offsets, order, rank, reverse) : Walk(),
                Walk(offsets, order, first, reverse).length);
        }
    }
};

#define SEQUENCE_PARAMETERS                                                                      \
    const Real *__restrict__ x, const Index *__restrict__ offsets,                               \
        const Index *__restrict__ order, Index count, Index reverse, Index width, Real *mailboxes, \
        unsigned long long *counters

// h_0, c_0 and `cells` may be null.
KERNEL __launch_bounds__(256, 2)
    resident_lstm(SEQUENCE_PARAMETERS, const Real* weight, LSTM_PARAMETERS, const Real* h_0,
                  const Real* c_0, Real* hiddens, Real* cells) {
    Team<4> team(width, mailboxes, counters);
    team.load_weights(0, 4, weight);
    const int unit = team.nearest_unit();
    const LSTMUnit lstm(width, unit, LSTM_ARGUMENTS);
    team.for_each_group(offsets, order, count, reverse, [&](const Walk& walk, Index steps) {
        Real hidden = h_0 && walk.length ? h_0[walk.sequence * width + unit] : 0;
        Real cell = c_0 && walk.length ? c_0[walk.sequence * width + unit] : 0;
        for (Index step = 0; step < steps; ++step) {
            const bool live = step < walk.length;
            const Index row = walk.row(step);
            team.share(hidden);
            // Asked for first, to arrive while the product runs.
            const auto inputs = load_gates<4>(live ? x : nullptr, row, width, unit);
            const auto product = team.multiply<4>(0);
            if (!live) continue;
            hiddens[row * width + unit] = hidden = lstm.step(inputs, product, cell);
            if (cells) cells[row * width + unit] = cell;
        }
    });
}

// h_0 may be null.
KERNEL __launch_bounds__(256, 2)
    resident_gru(SEQUENCE_PARAMETERS, const Real* gate_weight, const Real* candidate_weight,
                 GRU_PARAMETERS, const Real* h_0, Real* hiddens) {
    Team<3> team(width, mailboxes, counters);
    team.load_weights(GRUUnit::UPDATE, 2, gate_weight);
    team.load_weights(GRUUnit::CANDIDATE, 1, candidate_weight);
    const int unit = team.nearest_unit();
    const GRUUnit gru(width, unit, GRU_ARGUMENTS);
    team.for_each_group(offsets, order, count, reverse, [&](const Walk& walk, Index steps) {
        Real hidden = h_0 && walk.length ? h_0[walk.sequence * width + unit] : 0;
        for (Index step = 0; step < steps; ++step) {
            const bool live = step < walk.length;
            const Index row = walk.row(step);
            team.share(hidden);
            const auto inputs = load_gates<3>(live ? x : nullptr, row, width, unit);
            Pack<Real, 3> product;
            if (reset_after) {
                product = team.multiply<3>(0);
            } else {
                const auto gates = team.multiply<2>(0);
                product = {{gates.at[0], gates.at[1], 0}};
            }
            const Real update = gru.open(GRUUnit::UPDATE, inputs.at[0], product.at[0]);
            const Real reset = gru.open(GRUUnit::RESET, inputs.at[1], product.at[1]);
            if (!reset_after) {
                team.share(reset * hidden);
                product.at[2] = team.multiply<1>(GRUUnit::CANDIDATE).at[0];
            }
            if (!live) continue;
            hidden = gru.blend(hidden, gru.candidate(inputs.at[2], product.at[2], reset), update);
            hiddens[row * width + unit] = hidden;
        }
    });
}
