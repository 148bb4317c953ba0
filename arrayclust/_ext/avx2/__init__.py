"""The SIMD kernels built for AVX2 and FMA."""
