// What CUDA provides, for a kernel that is compiled for the host. scheduler.cpp does the work.

struct uint2 { unsigned x, y; } __attribute__((aligned(8)));
struct double2 { double x, y; } __attribute__((aligned(16)));
struct Place { unsigned x, y; };

extern "C" {
__attribute__((const)) Place emulated_thread(), emulated_block(), emulated_grid();
void emulated_barrier(int line);
void emulated_warp_barrier(int line);
unsigned long long emulated_shuffle(unsigned long long value, int from, int line);
unsigned emulated_ballot(bool vote, int line);
void emulated_atomic(void* address, int size);
int __ldca(const int* address);
void multiply_add(float* sums, uint2 upper, uint2 lower, uint2 centers);
double sqrt(double), fabs(double), fma(double, double, double), fmin(double, double),
    fmax(double, double), exp(double), log(double), pow(double, double), asin(double),
    floor(double);
float fminf(float, float), fmaxf(float, float), fabsf(float), fmaf(float, float, float),
    sqrtf(float);
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx emulated_thread()
#define blockIdx emulated_block()
#define gridDim emulated_grid()
#define __syncthreads() emulated_barrier(__LINE__)
#define __syncwarp() emulated_warp_barrier(__LINE__)
#define __shfl_sync(mask, value, from) shuffle<mask>(value, from, __LINE__)
#define __shfl_xor_sync(mask, value, gap) shuffle<mask>(value, threadIdx.x ^ (gap), __LINE__)
#define __ballot_sync(mask, vote) emulated_ballot(vote, __LINE__)
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, double(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define UNWATCHED __attribute__((no_sanitize("thread")))

template <unsigned MASK, class T> UNWATCHED T shuffle(T value, int from, int line) {
    static_assert(MASK == 0xffffffffu, "only whole warps are emulated");
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = emulated_shuffle(bits, from, line);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// There are no float atomics here, since their order would change a result's bits.
#define ATOMIC(name, result, ...)                                            \
    template <class T> UNWATCHED T name(T* address, __VA_ARGS__) {           \
        static_assert(T(0.5) == 0, "float atomics are not repeatable");      \
        emulated_atomic(address, sizeof(T));                                 \
        T old = *address;                                                    \
        *address = result;                                                   \
        return old;                                                          \
    }
ATOMIC(atomicAdd, old + value, T value)
ATOMIC(atomicOr, old | value, T value)
ATOMIC(atomicMin, value < old ? value : old, T value)
ATOMIC(atomicMax, value > old ? value : old, T value)
ATOMIC(atomicCAS, old == expected ? value : old, T expected, T value)

// Shared variables are all that this library has in its uninitialised data.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];
extern "C" {
char* library_layout[] = {__ehdr_start, __bss_start, _end};
}
