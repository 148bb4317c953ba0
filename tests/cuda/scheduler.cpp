// Runs a CUDA kernel on the host: one block at a time, with a fibre for each of its threads.
//
// Kernels are compiled with -fsanitize=thread but linked to this file instead of the sanitiser's
// library, so every load and store comes through check(), which finds stray accesses and races.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <unordered_map>
#include <vector>

struct uint2 { unsigned x, y; };
struct Place { unsigned x, y; };
struct Buffer { char* start; long size, item_size, is_written, bytes_read; };

namespace {

constexpr int WARP = 32, STACK = 1 << 16;
enum State { READY, AT_BARRIER, IN_WARP_CALL, DONE };
enum Access { READ, WRITE, ATOMIC };

struct Fibre {
    jmp_buf place;
    State state;
    int line, warp_calls, warp_barriers;
    unsigned long long posted[2][3];  // a lane can be at most one call ahead of another
};

// Who touched an item, and after how many barriers. Block 0 means nobody.
struct Touch { int block, thread, barriers, warp_barriers; };
struct History { Touch write, atomic, reads[2]; };
struct Region : Buffer { std::vector<History> history; };

Fibre fibres[THREADS];
char stacks[THREADS][STACK];
jmp_buf scheduler, launch;
int current, block_number, barriers;
Place block, grid;
void (*kernel)(void**);
void** arguments;
std::vector<Region> regions;  // shared memory comes first
std::unordered_map<int*, int> cached;
char **layout, message[200];

[[noreturn]] void fail(const char* what) {
    snprintf(message, sizeof message, "%s (block %u, thread %d)", what, block.x, current);
    _longjmp(launch, 1);
}

// Unlike swapcontext, a jump makes no system call.
void yield(State state, int line = 0) {
    fibres[current].state = state, fibres[current].line = line;
    if (!_setjmp(fibres[current].place)) _longjmp(scheduler, 1);
}

void fibre_main() {
    for (;;) yield(DONE), kernel(arguments);
}

void create_fibres() {
    for (current = 0; current < THREADS; ++current) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {stacks[current], 0, STACK};
        makecontext(&context, fibre_main, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

__attribute__((noinline)) void resume(int thread) {
    current = thread;
    if (!_setjmp(scheduler)) _longjmp(fibres[thread].place, 1);
}

bool release(int first, int count, State state) {
    Fibre *begin = fibres + first, *end = begin + count;
    auto waits = [&](Fibre& fibre) { return fibre.state == state && fibre.line == begin->line; };
    if (!std::all_of(begin, end, waits)) return false;
    for (Fibre* fibre = begin; fibre < end; ++fibre) fibre->state = READY;
    return true;
}

// 0 is forward, 1 is backward, and anything else seeds a shuffle.
std::vector<int> ordered(int count, int order) {
    std::vector<int> items(count);
    for (int i = 0; i < count; ++i) items[i] = order == 1 ? count - 1 - i : i;
    if (order > 1) std::shuffle(items.begin(), items.end(), std::minstd_rand(order));
    return items;
}

void run_block(const std::vector<int>& threads) {
    for (Fibre& fibre : fibres) fibre.state = READY, fibre.warp_calls = fibre.warp_barriers = 0;
    std::fill(regions[0].history.begin(), regions[0].history.end(), History{});
    for (bool moved = true; moved;) {
        moved = false;
        for (int thread : threads)
            if (fibres[thread].state == READY) resume(thread), moved = true;
        for (int first = 0; first < THREADS; first += WARP) release(first, WARP, IN_WARP_CALL);
        barriers += release(0, THREADS, AT_BARRIER);
    }
    for (current = 0; current < THREADS; ++current) {
        if (fibres[current].state == AT_BARRIER) fail("not every thread reaches a barrier");
        if (fibres[current].state == IN_WARP_CALL) fail("not every lane reaches a warp call");
    }
}

bool may_overlap(const Touch& then, const Touch& now) {
    if (then.block != now.block) return then.block != 0;
    if (then.thread == now.thread || then.barriers != now.barriers) return false;
    return then.thread / WARP != now.thread / WARP || then.warp_barriers == now.warp_barriers;
}

void record(History& history, Access access, bool is_shared) {
    Touch now = {block_number, current, barriers, fibres[current].warp_barriers};
    if (may_overlap(history.write, now)) fail("race with a write");
    if (access != ATOMIC && may_overlap(history.atomic, now)) fail("race with an atomic");
    if (access != WRITE && is_shared && !history.write.block) fail("read of unset shared memory");
    if (access == READ) {
        history.reads[may_overlap(history.reads[0], now)] = now;
        return;
    }
    for (Touch& read : history.reads)
        if (may_overlap(read, now)) fail("race with a read");
    (access == WRITE ? history.write : history.atomic) = now;
}

// Global memory may be peeked at while it changes. compute-sanitizer allows no such thing in shared
// memory, where atomics mix only with each other.
inline void check(void* pointer, long size, Access access, long alignment, bool may_race = false) {
    char* address = static_cast<char*>(pointer);
    if (address >= stacks[current] && address < stacks[current] + STACK) return;
    for (Region& region : regions) {
        long at = address - region.start;
        if (at < 0 || at + size > region.size) continue;
        if (reinterpret_cast<unsigned long>(address) & (alignment - 1)) fail("misaligned access");
        if (!region.is_written && access != READ) fail("write to a constant array");
        bool is_shared = &region == &regions[0];
        if (access == READ) region.bytes_read += size;
        for (long word = 0; access != WRITE && !is_shared && word < size / 4; ++word)
            if (reinterpret_cast<unsigned*>(address)[word] == UNSET) fail("read of unset memory");
        if (!region.is_written || (may_race && !is_shared)) return;
        for (long item = at / region.item_size; item * region.item_size < at + size; ++item)
            record(region.history[item], access, is_shared);
        return;
    }
    if (access != READ || address < layout[0] || address >= layout[1]) fail("out of bounds");
}

// Waits for the warp. The result gives what each lane posted.
auto exchange(int line, unsigned long long a, unsigned long long b = 0, unsigned long long c = 0) {
    int turn = fibres[current].warp_calls++ % 2;
    unsigned long long* posted = fibres[current].posted[turn];
    posted[0] = a, posted[1] = b, posted[2] = c;
    yield(IN_WARP_CALL, line);
    Fibre* warp = fibres + current / WARP * WARP;
    return [=](int lane) { return warp[lane % WARP].posted[turn]; };
}

float from_half(unsigned bits) {
    unsigned size = bits & 0x7fff;
    return __builtin_bit_cast(float, (bits & 0x8000) << 16 | size << 13) * 0x1p112f;
}

}  // namespace

extern "C" {

Place emulated_thread() { return {unsigned(current), 0}; }
Place emulated_block() { return block; }
Place emulated_grid() { return grid; }
void emulated_barrier(int line) { yield(AT_BARRIER, line); }
void emulated_warp_barrier(int line) { exchange(line, 0), ++fibres[current].warp_barriers; }

unsigned long long emulated_shuffle(unsigned long long value, int from, int line) {
    return exchange(line, value)(from)[0];
}

unsigned emulated_ballot(bool vote, int line) {
    auto posted = exchange(line, vote);
    unsigned votes = 0;
    for (int lane = 0; lane < WARP; ++lane) votes |= posted(lane)[0] << lane;
    return votes;
}

// Others get their turn first, so that a compare-and-swap can fail.
void emulated_atomic(void* address, int size) {
    check(address, size, ATOMIC, size, true), yield(READY);
}

// A multiprocessor's cache may serve an old value for as long as it likes.
int __ldca(int* address) {
    check(address, sizeof *address, READ, sizeof *address, true);
    return cached.try_emplace(address, *address).first->second;
}

// The m16n8k16 product. As on a GPU, each term is truncated to the last bit of the largest.
void multiply_add(float* sums, uint2 upper, uint2 lower, uint2 centers) {
    auto bits = [](uint2 pair) { return __builtin_bit_cast(unsigned long long, pair); };
    auto posted = exchange(-1, bits(upper), bits(lower), bits(centers));
    int lane = current % WARP;
    for (int i = 0; i < 4; ++i) {
        double terms[17] = {sums[i]}, largest = std::fabs(sums[i]), total = 0;
        for (int k = 0; k < 16; ++k) {
            auto x = posted(lane / 4 * 4 + k / 4)[i / 2];
            auto y = posted((lane % 4 * 2 + i % 2) * 4 + k / 4)[2];
            terms[k + 1] = from_half(x >> k % 4 * 16) * from_half(y >> k % 4 * 16);
            largest = std::max(largest, std::fabs(terms[k + 1]));
        }
        if (largest == 0) continue;
        double unit = std::ldexp(1.0, std::ilogb(largest) - 23), per_unit = 1 / unit;
        for (double term : terms) total += long(term * per_unit);
        sums[i] = float(total * unit);
    }
}

void __tsan_init() {}
void __tsan_read_range(void* address, long size) { check(address, size, READ, 1); }
void __tsan_write_range(void* address, long size) { check(address, size, WRITE, 1); }
#define WATCH(size)                                                                      \
    void __tsan_read##size(void* at) { check(at, size, READ, size); }                    \
    void __tsan_write##size(void* at) { check(at, size, WRITE, size); }                  \
    void __tsan_volatile_read##size(void* at) { check(at, size, READ, size, true); }     \
    void __tsan_volatile_write##size(void* at) { check(at, size, WRITE, size, true); }
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)

// Returns the first fault, or null.
const char* emulate(void (*entry)(void**), void** values, char** library, Buffer* buffers,
                    int n_buffers, unsigned grid_x, unsigned grid_y, int order) {
    static bool have_fibres = false;
    if (!have_fibres) create_fibres();
    kernel = entry, arguments = values, layout = library, grid = {grid_x, grid_y};
    regions.assign(1, {{library[1], library[2] - library[1], 4, true}, {}});
    for (int i = 0; i < n_buffers; ++i) regions.push_back({buffers[i], {}});
    for (Region& region : regions)
        if (region.is_written) region.history.resize(region.size / region.item_size + 1);
    static std::vector<int> threads, blocks;
    threads = ordered(THREADS, order), blocks = ordered(grid_x * grid_y, order);
    cached.clear();
    have_fibres = false;  // a fault strands them inside the kernel
    if (_setjmp(launch)) return message;
    for (int number : blocks) {
        block = {number % grid_x, number / grid_x}, block_number = number + 1;
        run_block(threads);
    }
    for (int i = 0; i < n_buffers; ++i) buffers[i] = regions[i + 1];
    have_fibres = true;
    return nullptr;
}
}
