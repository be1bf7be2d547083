// The ways to reduce numbers, and how `depth` threads share the reduction of one span of rows.
// Every order of merging is fixed by the launch's shape, so results repeat bit for bit.
#ifndef LODSERVE_REDUCE_CUH
#define LODSERVE_REDUCE_CUH
#include "common.cuh"

INLINE Real minus_infinity() { return Real(__longlong_as_double(Index(0xfff0000000000000ull))); }

// A reducer is a state with `none`, `of` one number and `merge`. It ends as a `value` and an
// `extra`. reduction.state_bytes knows their sizes.
struct Sum {
    using Extra = int;
    double total;  // float32 drifts over a long sequence

    static INLINE Sum none() { return {0}; }
    static INLINE Sum of(Real x, Index) { return {x}; }
    INLINE void merge(const Sum& other) { total += other.total; }
    INLINE Real value(double divisor) const { return Real(divisor == 1 ? total : total / divisor); }
    INLINE Extra extra() const { return 0; }
};

// The first maximum, where NaN is greater than any number. The extra is its row, or -1.
struct Max {
    using Extra = int;
    Real best;
    unsigned row;

    static INLINE Max none() { return {minus_infinity(), ~0u}; }
    static INLINE Max of(Real x, Index row) { return {x, unsigned(row)}; }
    INLINE void merge(const Max& other) {
        const bool ours_nan = best != best, theirs_nan = other.best != other.best;
        const bool tied = (other.best == best) | (ours_nan & theirs_nan);
        const bool beaten = (other.best > best) | (theirs_nan & !ours_nan);
        if (beaten | (tied & (other.row < row))) *this = other;
    }
    INLINE Real value(double) const { return best; }
    INLINE Extra extra() const { return int(row); }
};

// A softmax's denominator in one pass: the maximum, and as extra the sum of exp(x - maximum).
struct ExpSum {
    using Extra = Real;
    Real peak;
    double total;

    static INLINE ExpSum none() { return {minus_infinity(), 0}; }
    static INLINE ExpSum of(Real x, Index) { return {x, 1}; }
    INLINE void merge(const ExpSum& other) {
        if (other.peak > peak) {
            total = total * exp(double(peak) - other.peak) + other.total;
            peak = other.peak;
        } else {  // equal peaks may be infinite, and have no difference
            total += other.peak == peak ? other.total : other.total * exp(other.peak - peak);
        }
    }
    INLINE Real value(double) const { return peak; }
    INLINE Extra extra() const { return Real(total) + (peak - peak); }  // NaN if it is infinite
};

#ifndef REDUCER
#define REDUCER Sum
#endif
using Reducer = REDUCER;
using States = Pack<Reducer, LANES>;
using Extras = Pack<Reducer::Extra, LANES>;

INLINE void absorb(States& states, const Vector& numbers, Index row) {
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        states.at[lane].merge(Reducer::of(numbers.at[lane], row));
    }
}

INLINE void absorb(States& states, const States& others, Index = 0) {
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) states.at[lane].merge(others.at[lane]);
}

// A Tile whose threads work `depth` (a power of two) to a span and column.
struct Crew {
    Index span, column;
    int member, depth;

    INLINE Crew(Index width, Index threads) : depth(int(threads)) {
        const Tile tile(width);
        span = tile.number * (blockDim.y / depth) + threadIdx.y / depth;
        column = tile.column;
        member = threadIdx.y & (depth - 1);
    }

    // Reduces `load(row)` over the span, into member 0. All threads of the block must call it.
    template <typename Load>
    INLINE States reduce(Index start, Index stop, Load load) const {
        States states;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) states.at[lane] = Reducer::none();
        for (Index row = start + member; row < stop; row += IN_FLIGHT * depth) {
            decltype(load(row)) loaded[IN_FLIGHT] = {};
#pragma unroll
            for (int turn = 0; turn < IN_FLIGHT; ++turn) {
                if (row + turn * depth < stop) loaded[turn] = load(row + turn * depth);
            }
#pragma unroll
            for (int turn = 0; turn < IN_FLIGHT; ++turn) {
                if (row + turn * depth < stop) absorb(states, loaded[turn], row + turn * depth);
            }
        }
        // In each round the upper half of those still at work hands over to the lower half.
        States* slots = static_cast<States*>(shared_memory());
        const int thread = threadIdx.y * blockDim.x + threadIdx.x;
        for (int half = depth / 2; half > 0; half /= 2) {
            if (member >= half && member < 2 * half) slots[thread] = states;
            __syncthreads();
            if (member < half) absorb(states, slots[thread + half * blockDim.x]);
        }
        return states;
    }
};

INLINE Vector values_of(const States& states, double divisor) {
    Vector values;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) values.at[lane] = states.at[lane].value(divisor);
    return values;
}

INLINE Extras extras_of(const States& states) {
    Extras extras;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) extras.at[lane] = states.at[lane].extra();
    return extras;
}

#endif
