// What one unit of an LSTM or a GRU computes once its matrix products are known.
#ifndef LODSERVE_CELLS_CUH
#define LODSERVE_CELLS_CUH
#include "activation.cuh"

// The fields of primitives.LSTMCell and GRUCell after their weights, in their order.
#define LSTM_PARAMETERS                                                                  \
    const Real *bias, Index use_peepholes, Index gate_activation, Index cell_activation, \
        Index candidate_activation, double cell_clip
#define LSTM_ARGUMENTS \
    bias, use_peepholes, gate_activation, cell_activation, candidate_activation, cell_clip
#define GRU_PARAMETERS                                                                  \
    const Real *bias, Index origin_mode, Index reset_after, const Real *recurrent_bias, \
        Index gate_activation, Index candidate_activation
#define GRU_ARGUMENTS \
    bias, origin_mode, reset_after, recurrent_bias, gate_activation, candidate_activation

// One unit's number from each of N column blocks of a row; zeros if there is no matrix.
template <int N>
INLINE Pack<Real, N> load_gates(const Real* matrix, Index row, Index width, Index unit) {
    Pack<Real, N> gates = {};
    if (matrix) {
#pragma unroll
        for (int gate = 0; gate < N; ++gate) gates.at[gate] = matrix[(row * N + gate) * width + unit];
    }
    return gates;
}

// A bound of 0 is none. NaN stays.
INLINE Real clipped(Real x, Real bound) {
    return bound == 0 ? x : x > bound ? bound : x < -bound ? -bound : x;
}

struct LSTMUnit {
    Pack<Real, 4> biases;  // candidate, input, forget, output
    Real input_peephole = 0, forget_peephole = 0, output_peephole = 0;
    bool peeps;
    int on_gates, on_cell, on_candidate;
    Real bound;

    INLINE LSTMUnit(Index width, Index unit, LSTM_PARAMETERS)
        : biases(load_gates<4>(bias, 0, width, unit)),
          peeps(use_peepholes),
          on_gates(int(gate_activation)),
          on_cell(int(cell_activation)),
          on_candidate(int(candidate_activation)),
          bound(Real(cell_clip)) {
        if (peeps) {
            input_peephole = bias[4 * width + unit];
            forget_peephole = bias[5 * width + unit];
            output_peephole = bias[6 * width + unit];
        }
    }

    // Advances `cell`, and gives the new hidden state.
    INLINE Real step(const Pack<Real, 4>& x, const Pack<Real, 4>& product, Real& cell) const {
        const auto sum = [&](int gate) { return x.at[gate] + product.at[gate] + biases.at[gate]; };
        const auto open = [&](int gate, Real peephole) {
            return activated(peeps ? sum(gate) + peephole * cell : sum(gate), on_gates);
        };
        cell = activated(sum(0), on_candidate) * open(1, input_peephole) +
               cell * open(2, forget_peephole);
        cell = clipped(cell, bound);
        return open(3, output_peephole) * activated(cell, on_cell);
    }
};

struct GRUUnit {
    enum Gate { UPDATE, RESET, CANDIDATE };
    Real biases[3], recall_bias;
    bool update_keeps, resets_after;
    int on_gates, on_candidate;

    INLINE GRUUnit(Index width, Index unit, GRU_PARAMETERS)
        : recall_bias(recurrent_bias ? recurrent_bias[unit] : 0),
          update_keeps(origin_mode),
          resets_after(reset_after),
          on_gates(int(gate_activation)),
          on_candidate(int(candidate_activation)) {
#pragma unroll
        for (int gate = 0; gate < 3; ++gate) biases[gate] = bias ? bias[gate * width + unit] : 0;
    }

    INLINE Real open(Gate gate, Real x, Real product) const {
        return activated(x + biases[gate] + product, on_gates);
    }

    INLINE Real candidate(Real x, Real product, Real reset) const {
        const Real recalled = (product + recall_bias) * (resets_after ? reset : 1);
        return activated(x + biases[CANDIDATE] + recalled, on_candidate);
    }

    INLINE Real blend(Real hidden, Real proposed, Real update) const {
        return update_keeps ? update * hidden + (1 - update) * proposed
                            : update * proposed + (1 - update) * hidden;
    }
};

// The rows of a sequence in the order in which a recurrence reads them.
struct Walk {
    Index sequence = 0, first = 0, direction = 0, length = 0;

    Walk() = default;

    // `order` lists the sequences, longest first, and `rank` is a place in that list.
    INLINE Walk(const Index* offsets, const Index* order, Index rank, Index reverse)
        : sequence(order[rank]), direction(reverse ? -1 : 1) {
        length = offsets[sequence + 1] - offsets[sequence];
        first = offsets[sequence] + (reverse ? length - 1 : 0);
    }

    INLINE Index row(Index step) const { return first + direction * step; }
};

#endif
