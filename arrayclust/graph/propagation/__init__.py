"""Affinity propagation: rows choose their exemplars by passing messages."""
