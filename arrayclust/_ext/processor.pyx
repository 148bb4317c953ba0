"""What this processor can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    static int has_avx2() { return HAS("avx2") && HAS("fma") && HAS("bmi2"); }
    static int has_avx512() {
        return HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl") && HAS("avx512vnni");
    }
    """
    bint has_avx2()
    bint has_avx512()


def instruction_sets():
    """The builds that this processor can run, slowest first."""
    return ["baseline"] + ["avx2"] * has_avx2() + ["avx512"] * has_avx512()
