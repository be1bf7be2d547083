// Average and max pooling along sequences, or the middle axis of x [lines, length, width].
#include "reduce.cuh"
#include "sliding.cuh"

// The fields of primitives.Windows, in its order.
#define WINDOW_PARAMETERS \
    Index length, Index count, Index size, Index stride, Index before, Index padded_stop
#define WINDOW_ARGUMENTS length, count, size, stride, before, padded_stop

struct Window {
    Index start, stop, divisor;

    INLINE Window(Index j, WINDOW_PARAMETERS) {
        const Index first = size ? j * stride - before : j * length / count;
        start = greater(first, 0);
        stop = size ? lesser(first + size, length) : ((j + 1) * length + count - 1) / count;
        divisor = padded_stop ? lesser(first + size, padded_stop) - first : stop - start;
    }
};

// Any windows: `depth` threads to each window and column.
KERNEL reduce_windows(const Vector* __restrict__ x, Index lines, Index width, Index depth,
                      WINDOW_PARAMETERS, Vector* __restrict__ out, Extras* __restrict__ extras) {
    const Crew crew(width, depth);
    const bool wanted = crew.span < lines * count && crew.column < width;
    const Index line = crew.span / count;
    const Window window(crew.span - line * count, WINDOW_ARGUMENTS);
    const States states = crew.reduce(window.start, wanted ? window.stop : 0, [&](Index position) {
        return x[(line * length + position) * width + crew.column];
    });
    if (!wanted || crew.member != 0) return;
    out[crew.span * width + crew.column] = values_of(states, double(window.divisor));
    if (extras) extras[crew.span * width + crew.column] = extras_of(states);
}

// reduce_windows for the sequences of x [rows, width].
KERNEL reduce_sequence_windows(const Vector* __restrict__ x, Index width, Index depth,
                               SLIDING_PARAMETERS, Vector* __restrict__ out,
                               Extras* __restrict__ extras) {
    const Crew crew(width, depth);
    const bool wanted = crew.span < window_offsets[sequences] && crew.column < width;
    const Place place(wanted ? crew.span : 0, SLIDING_ARGUMENTS);
    const Window window(place.j, place.length, place.count, size, stride, place.padding_before,
                        counts_padding ? place.length + place.padding_after : 0);
    const States states = crew.reduce(window.start, wanted ? window.stop : 0, [&](Index position) {
        return x[(place.start + position) * width + crew.column];
    });
    if (!wanted || crew.member != 0) return;
    out[crew.span * width + crew.column] = values_of(states, double(window.divisor));
    if (extras) extras[crew.span * width + crew.column] = extras_of(states);
}

// Short windows over single numbers, which threads would otherwise read a stride apart. The
// windows of `per_block` consecutive outputs cover one stretch of x, even across lines: the block
// copies it to shared memory in whole Vectors and reduces from there.
KERNEL reduce_staged_windows(const Real* __restrict__ x, Index lines, Index per_block,
                             WINDOW_PARAMETERS, Real* __restrict__ out,
                             Reducer::Extra* __restrict__ extras) {
    const Index first = blockIdx.x * per_block, last = lesser(first + per_block, lines * count) - 1;
    const Index begin =
        (first / count * length + Window(first % count, WINDOW_ARGUMENTS).start) / LANES * LANES;
    const int numbers =
        int(last / count * length + Window(last % count, WINDOW_ARGUMENTS).stop - begin);

    Real* staged = static_cast<Real*>(shared_memory());
    const int vectors = numbers / LANES, threads = blockDim.x;
#pragma unroll IN_FLIGHT
    for (int i = threadIdx.x; i < vectors; i += threads) {
        reinterpret_cast<Vector*>(staged)[i] = reinterpret_cast<const Vector*>(x + begin)[i];
    }
    for (int i = vectors * LANES + threadIdx.x; i < numbers; i += threads) staged[i] = x[begin + i];
    __syncthreads();

    // Stepping the line and the window along saves a division for each output.
    const Index lines_on = threads / count, windows_on = threads % count;
    Index output = first + threadIdx.x, line = output / count, j = output % count;
    for (; output <= last; output += threads) {
        const Window window(j, WINDOW_ARGUMENTS);
        const Real* values = staged + int(line * length + window.start - begin);
        Reducer state = Reducer::of(values[0], window.start);
#pragma unroll 1
        for (int i = 1; i < int(window.stop - window.start); ++i) {
            state.merge(Reducer::of(values[i], window.start + i));
        }
        out[output] = state.value(double(window.divisor));
        if (extras) extras[output] = state.extra();
        line += lines_on, j += windows_on;
        if (j >= count) line += 1, j -= count;
    }
}
