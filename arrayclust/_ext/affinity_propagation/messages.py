"""Stands for the build of messages.pyx that suits this processor."""

from arrayclust._ext.dispatch import forward

__getattr__, __dir__ = forward(__name__)
