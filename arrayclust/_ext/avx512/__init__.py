"""The SIMD kernels built for AVX-512 with VNNI."""
