// Finds a window's rows, as ops/sliding.py lays them out.
#ifndef LODSERVE_SLIDING_CUH
#define LODSERVE_SLIDING_CUH
#include "common.cuh"

// The offsets of `sequences` sequences and of their windows, then the fields of a Sliding.
#define SLIDING_PARAMETERS                                                                   \
    const Index *__restrict__ offsets, const Index *__restrict__ window_offsets,             \
        Index sequences, Index size, Index stride, Index dilation, Index before, Index after, \
        Index is_same, Index counts_padding
#define SLIDING_ARGUMENTS \
    offsets, window_offsets, sequences, size, stride, dilation, before, after, is_same, counts_padding

// Window `j` of the `count` in a sequence, whose tap 0 is at its position `first`.
struct Place {
    Index start, length, count, j, first, padding_before, padding_after;

    INLINE Place(Index window, SLIDING_PARAMETERS) : padding_before(before), padding_after(after) {
        const Index sequence = find_sequence(window_offsets, 0, sequences, window);
        start = offsets[sequence], length = offsets[sequence + 1] - start;
        j = window - window_offsets[sequence];
        count = window_offsets[sequence + 1] - window_offsets[sequence];
        if (is_same) {
            const Index total = greater((count - 1) * stride + (size - 1) * dilation + 1 - length, 0);
            padding_before = total / 2, padding_after = total - total / 2;
        }
        first = j * stride - padding_before;
    }
};

#endif
