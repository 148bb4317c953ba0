"""A first run on a GPU, for users and their reports."""

from arrayclust._check_gpu.report import check_gpu

__all__ = ["check_gpu"]
