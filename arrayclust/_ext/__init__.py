"""Compiled code: sequential routines, spatial indexes and SIMD kernels."""
