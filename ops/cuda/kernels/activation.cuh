#ifndef LODSERVE_ACTIVATION_CUH
#define LODSERVE_ACTIVATION_CUH
#include "common.cuh"

// In the order of primitives.ACTIVATION_CODES, and then ERF.
enum Activation { IDENTITY, SIGMOID, TANH, RELU, GELU, SILU, HARD_SWISH, ERF };

INLINE Real sigmoid(Real x) { return 1 / (1 + exp(-x)); }

INLINE Real gelu(Real x) { return x * (erfc(x * Real(-0.7071067811865476)) / 2); }

// Those that a recurrent cell may have.
INLINE Real activated(Real x, int activation) {
    switch (activation) {
        case SIGMOID: return sigmoid(x);
        case TANH: return tanh(x);
        case RELU: return x < 0 ? 0 : x;  // this way round, NaN stays
        default: return x;
    }
}

INLINE Real any_activated(Real x, int activation) {
    switch (activation) {
        case GELU: return gelu(x);
        case SILU: return x / (1 + exp(-x));
        case HARD_SWISH: return x * (x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6);
        case ERF: return erf(x);
        default: return activated(x, activation);
    }
}

#endif
