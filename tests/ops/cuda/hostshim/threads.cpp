// Runs a grid for the sanitizers: each CUDA thread is a real one, and blocks run side by side.
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "cuda.h"

thread_local Context* context;

// A block uses two barriers in turn. With one, ThreadSanitizer takes a thread that wakes late to
// come after all that have reached the next wait already, and misses races between them.
void __syncthreads() {
    static thread_local unsigned turn = 0;
    pthread_barrier_wait(static_cast<pthread_barrier_t*>(context->barrier) + turn++ % 2);
}

void __nanosleep(unsigned) { sched_yield(); }

bool run_grid(const Launch* launch) {
    const unsigned threads = launch->across * launch->down;
    const unsigned together = launch->cooperative ? launch->blocks : std::min(launch->blocks, 2u);
    std::vector<pthread_barrier_t> barriers(2 * together);
    // An allocation each, of the exact size, so that AddressSanitizer sees an overrun.
    std::vector<std::vector<char>> shared(together, std::vector<char>(launch->shared_bytes));
    for (auto& barrier : barriers) pthread_barrier_init(&barrier, nullptr, threads);

    const auto serve = [&](unsigned slot, unsigned thread) {
        Context mine = {{thread % launch->across, thread / launch->across},
                        {slot, 0},
                        {launch->across, launch->down},
                        {launch->blocks, 1},
                        shared[slot].data(),
                        &barriers[2 * slot]};
        context = &mine;
        for (; mine.block.x < launch->blocks; mine.block.x += together) {
            if (thread == 0) poison(mine.shared, launch->shared_bytes);
            __syncthreads();
            launch->kernel(launch->arguments);
            __syncthreads();
        }
    };
    std::vector<std::thread> workers;
    for (unsigned i = 0; i < together * threads; ++i) {
        workers.emplace_back(serve, i / threads, i % threads);
    }
    for (auto& worker : workers) worker.join();
    for (auto& barrier : barriers) pthread_barrier_destroy(&barrier);
    return true;
}
