"""Ops in the array API, tiled to bounded memory."""
