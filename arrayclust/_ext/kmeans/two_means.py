"""Stands for the build of two_means.pyx that suits this processor."""

from arrayclust._ext.dispatch import forward

__getattr__, __dir__ = forward(__name__)
