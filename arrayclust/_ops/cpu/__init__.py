"""Fused ops for NumPy arrays: compiled block kernels on the thread pool."""
