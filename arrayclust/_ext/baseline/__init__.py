"""The SIMD kernels built for any processor (SSE2 or NEON)."""
