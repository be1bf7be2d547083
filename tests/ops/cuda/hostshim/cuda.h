// As much of CUDA C++ as the kernels use, for a host compiler.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Dim {
    unsigned x, y;
};

// What one CUDA thread sees.
struct Context {
    Dim thread, block, block_size, grid_size;
    void* shared;
    void* barrier;
};
extern thread_local Context* context;

// fibers.cpp and threads.cpp each supply these. `run_grid` gives false on a deadlock.
struct Launch {
    void (*kernel)(void** arguments);
    void** arguments;
    unsigned blocks, across, down, shared_bytes, cooperative;
};
extern "C" bool run_grid(const Launch* launch);
void __syncthreads();
void __nanosleep(unsigned);

#define threadIdx (context->thread)
#define blockIdx (context->block)
#define blockDim (context->block_size)
#define gridDim (context->grid_size)

inline void* shared_memory() { return context->shared; }

// ThreadSanitizer does not follow fences, so the add that comes after one releases in its place.
inline void __threadfence() {}
inline void atomicAdd(unsigned long long* address, unsigned long long value) {
    __atomic_fetch_add(address, value, __ATOMIC_RELEASE);
}
inline unsigned long long load_acquire(const unsigned long long* address) {
    return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}

inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

#define BOTH_WIDTHS(name)                                        \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
BOTH_WIDTHS(exp)
BOTH_WIDTHS(tanh)
BOTH_WIDTHS(erf)
BOTH_WIDTHS(erfc)
BOTH_WIDTHS(sqrt)

// Memory that nothing has written reads as NaN, or as an index far out of range.
inline void poison(void* memory, unsigned bytes) {
    for (unsigned i = 0; i < bytes / 4; ++i) static_cast<unsigned*>(memory)[i] = 0x7ffa7ffa;
}

namespace shim {

// Two letters for a parameter: '*' or ' ', then NumPy's code for the number, or '?' if any will do.
template <typename T> constexpr char code = '?';
template <> inline constexpr char code<float> = 'f';
template <> inline constexpr char code<double> = 'd';
template <> inline constexpr char code<int> = 'i';
template <> inline constexpr char code<long long> = 'l';
template <> inline constexpr char code<unsigned long long> = 'L';
template <typename T> requires requires { typename T::Item; }
constexpr char code<T> = code<typename T::Item>;

template <typename T> struct Letters { char kind = ' ', number = code<T>; };
template <typename T> struct Letters<T*> { char kind = '*', number = code<T>; };
template <typename T> struct Letters<const T*> : Letters<T*> {};

template <typename... Parameters>
void describe(void (*)(Parameters...), char* text) {
    ((*text++ = Letters<Parameters>().kind, *text++ = Letters<Parameters>().number), ...);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    struct InOrder {  // braces evaluate from left to right, where a call need not
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace shim

#define EXPORT(name)                                                       \
    extern "C" void describe_##name(char* text) { shim::describe(name, text); } \
    extern "C" void call_##name(void** arguments) { shim::call(name, arguments); }
