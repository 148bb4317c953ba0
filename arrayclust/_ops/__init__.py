"""Whole passes over the data. The only layer that asks which backend is in use."""
