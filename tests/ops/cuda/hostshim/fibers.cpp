// Runs a grid on one core: each CUDA thread is a fiber, which gives way where it has to wait.
#undef _FORTIFY_SOURCE  // it forbids a longjmp to another stack
#include <setjmp.h>
#include <ucontext.h>

#include <deque>
#include <memory>
#include <vector>

#include "cuda.h"

thread_local Context* context;

namespace {

constexpr unsigned STACK_BYTES = 32 << 10;

struct Fiber {
    jmp_buf resume;  // unlike swapcontext, a jump makes no system call
    Context context;
    bool done;
    std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
};

struct Barrier {
    unsigned waiting = 0, passed = 0;
};

std::deque<Fiber> fibers;
Fiber* running;
const Launch* current;
jmp_buf scheduler;
bool progressed;

void give_way() {
    if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

void serve() {
    for (;;) {
        give_way();
        current->kernel(current->arguments);
        running->done = progressed = true;
    }
}

void add_fiber() {
    running = &fibers.emplace_back();
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {running->stack.get(), 0, STACK_BYTES};
    makecontext(&start, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&start);
}

[[gnu::noinline]] void resume(Fiber& fiber) {
    running = &fiber;
    context = &fiber.context;
    if (!_setjmp(scheduler)) _longjmp(fiber.resume, 1);
}

bool run_together(const Launch& launch, unsigned first_block, unsigned blocks) {
    const unsigned threads = launch.across * launch.down;
    while (fibers.size() < blocks * threads) add_fiber();
    std::vector<Barrier> barriers(blocks);
    std::vector<std::vector<char>> shared(blocks, std::vector<char>(launch.shared_bytes));
    for (auto& memory : shared) poison(memory.data(), launch.shared_bytes);
    std::vector<Fiber*> unfinished;
    for (unsigned i = 0; i < blocks * threads; ++i) {
        const unsigned block = i / threads, thread = i % threads;
        fibers[i].context = {{thread % launch.across, thread / launch.across},
                             {first_block + block, 0},
                             {launch.across, launch.down},
                             {launch.blocks, 1},
                             shared[block].data(),
                             &barriers[block]};
        fibers[i].done = false;
        unfinished.push_back(&fibers[i]);
    }
    // An idle pass may still have announced a block to the others, so it takes two to be stuck.
    for (int idle = 0; !unfinished.empty() && idle < 2; idle = progressed ? 0 : idle + 1) {
        progressed = false;
        for (Fiber* fiber : unfinished) resume(*fiber);
        std::erase_if(unfinished, [](Fiber* fiber) { return fiber->done; });
    }
    if (unfinished.empty()) return true;
    fibers.clear();  // some are stopped in the middle of a kernel
    return false;
}

}  // namespace

void __syncthreads() {
    Barrier& barrier = *static_cast<Barrier*>(context->barrier);
    const unsigned passed = barrier.passed;
    progressed = true;
    if (++barrier.waiting == blockDim.x * blockDim.y) barrier = {0, passed + 1};
    while (barrier.passed == passed) give_way();
}

void __nanosleep(unsigned) { give_way(); }

bool run_grid(const Launch* launch) {
    current = launch;
    const unsigned together = launch->cooperative ? launch->blocks : 1;
    for (unsigned block = 0; block < launch->blocks; block += together) {
        if (!run_together(*launch, block, together)) return false;
    }
    return true;
}
