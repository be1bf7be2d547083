// What every kernel file shares. Bare NVRTC has no standard headers, so none is included.
//
// A file is compiled once for each REAL and LANES that it is used with. A kernel's parameters are
// pointers, Index or double and nothing else, because that is what the launcher passes.
#ifndef LODSERVE_COMMON_CUH
#define LODSERVE_COMMON_CUH

#ifndef REAL
#define REAL float
#endif
#ifndef LANES
#define LANES 4
#endif

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

using Index = long long;
using Real = REAL;

// N numbers that move in accesses of up to 16 bytes.
template <typename T, int N>
struct alignas(sizeof(T) * N % 16 == 0 ? 16 : sizeof(T) * N % 8 == 0 ? 8 : sizeof(T)) Pack {
    using Item = T;
    T at[N];
};
using Vector = Pack<Real, LANES>;

// The loads that a thread starts before it waits for the first. Keep equal to launch.IN_FLIGHT.
enum { IN_FLIGHT = 4 };

#ifdef __CUDACC__  // the two things that a host compiler must be given in another form
INLINE void* shared_memory() {
    extern __shared__ Pack<int, 4> dynamic_shared[];
    return dynamic_shared;
}

INLINE unsigned long long load_acquire(const unsigned long long* address) {
    unsigned long long value;
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}
#endif

INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }
INLINE Index greater(Index a, Index b) { return a > b ? a : b; }

// A thread's place when blocks tile a matrix: x runs along a row and y down the rows, so that
// neighbouring threads touch neighbouring memory however narrow the rows are.
struct Tile {
    Index number;  // counted down the matrix
    Index column;

    INLINE explicit Tile(Index width) {
        const unsigned across = (width + blockDim.x - 1) / blockDim.x;
        number = blockIdx.x / across;
        column = Index(blockIdx.x % across) * blockDim.x + threadIdx.x;
    }

    // This thread's row at its `turn`, if each thread takes `turns` rows.
    INLINE Index row(Index turn = 0, Index turns = 1) const {
        return (number * turns + turn) * blockDim.y + threadIdx.y;
    }
};

// The sequence that holds `row`, known to be from `low` up to but excluding `high`.
INLINE Index find_sequence(const Index* offsets, Index low, Index high, Index row) {
    while (high - low > 1) {
        const Index middle = (low + high) >> 1;
        if (offsets[middle] <= row) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// Calls `visit(row, sequence)` for each of this thread's `turns` rows. Only the first needs a
// search of all the offsets; later ones gallop on from the sequence before.
template <typename Visit>
INLINE void walk_rows(const Tile& tile, Index turns, const Index* offsets, Index count,
                      Visit visit) {
    Index row = tile.row(0, turns);
    const Index stop = lesser(tile.row(turns, turns), offsets[count]);
    if (row >= stop) return;
    Index sequence = find_sequence(offsets, 0, count, row);
    for (; row < stop; row += blockDim.y) {
        Index leap = 1;
        for (; sequence + leap < count && offsets[sequence + leap] <= row; leap *= 2) {
            sequence += leap;
        }
        sequence = find_sequence(offsets, sequence, lesser(sequence + leap, count), row);
        visit(row, sequence);
    }
}

#endif
