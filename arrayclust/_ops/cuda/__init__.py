"""Fused ops for CuPy arrays: CUDA kernels compiled at first use."""
