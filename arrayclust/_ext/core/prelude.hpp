// setup.py puts this before every module.

// For code that runs once for each call from Python, or once at import.
#if defined(__clang__)
#define UNOPTIMIZED __attribute__((noinline, optnone))
#else
#define UNOPTIMIZED __attribute__((optimize("O0")))
#endif
#define CYTHON_SMALL_CODE UNOPTIMIZED
#define NOT_INLINED __attribute__((noinline))

// These save nanoseconds on each Python object, and take many lines to do so.
#define CYTHON_USE_PYLONG_INTERNALS 0
#define CYTHON_USE_PYLIST_INTERNALS 0
#define CYTHON_UNPACK_METHODS 0

// Where setup.py precompiles this file, the large system headers are parsed only once.
#if defined(__linux__) && !defined(__clang__)
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ios>
#include <stdexcept>
#include <vector>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
#endif
