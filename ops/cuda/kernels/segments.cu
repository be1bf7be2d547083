// One row for each sequence. A first launch reduces the short sequences whole. Long ones are cut
// into pieces, whose partial states later launches merge; reduction.py has that schedule.
#include "reduce.cuh"

// In the order of reduction.DIVISORS.
enum Divisor { ONE, LENGTH, ROOT_OF_LENGTH };

// Span i is rows starts[i] up to stops[i], and is skipped if that is more than `most_rows`. Its
// state goes to partials[i] if there are partials, and else its result goes to the row of sequence
// sequences[i] (null: i).
#define SPAN_PARAMETERS                                                                      \
    const Index *__restrict__ starts, const Index *__restrict__ stops, Index spans,          \
        Index most_rows, Index depth, States *__restrict__ partials,                         \
        const Index *__restrict__ sequences, const Index *__restrict__ offsets, Index width, \
        Index divisor_kind, double empty, Vector *__restrict__ out, Extras *__restrict__ extras
#define SPAN_ARGUMENTS                                                                         \
    starts, stops, spans, most_rows, depth, partials, sequences, offsets, width, divisor_kind, \
        empty, out, extras

template <typename Load>
INLINE void reduce_spans(Load load, SPAN_PARAMETERS) {
    const Crew crew(width, depth);
    bool wanted = crew.span < spans && crew.column < width;
    const Index start = wanted ? starts[crew.span] : 0, stop = wanted ? stops[crew.span] : 0;
    wanted = wanted && stop - start <= most_rows;
    const States states =
        crew.reduce(start, wanted ? stop : start, [&](Index row) { return load(row, crew.column); });
    if (!wanted || crew.member != 0) return;
    if (partials) {
        partials[crew.span * width + crew.column] = states;
        return;
    }
    const Index sequence = sequences ? sequences[crew.span] : crew.span;
    const double length = double(offsets[sequence + 1] - offsets[sequence]);
    Vector values =
        values_of(states, divisor_kind == ONE ? 1 : divisor_kind == LENGTH ? length : sqrt(length));
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        if (length == 0) values.at[lane] = Real(empty);
    }
    out[sequence * width + crew.column] = values;
    if (extras) extras[sequence * width + crew.column] = extras_of(states);
}

KERNEL reduce_rows(const Vector* __restrict__ x, SPAN_PARAMETERS) {
    reduce_spans([=](Index row, Index column) { return x[row * width + column]; }, SPAN_ARGUMENTS);
}

// As reduce_rows of x[index], with zeros where the index is `blank`, times any `weights`.
KERNEL reduce_indexed_rows(const Vector* __restrict__ x, const Index* __restrict__ index,
                           Index blank, const Real* __restrict__ weights, SPAN_PARAMETERS) {
    const auto load = [=](Index row, Index column) {
        const Index source = index[row];
        Vector value = {};
        if (source != blank) value = x[source * width + column];
        if (weights) {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) value.at[lane] *= weights[row];
        }
        return value;
    };
    reduce_spans(load, SPAN_ARGUMENTS);
}

KERNEL merge_partials(const States* __restrict__ x, SPAN_PARAMETERS) {
    reduce_spans([=](Index row, Index column) { return x[row * width + column]; }, SPAN_ARGUMENTS);
}
