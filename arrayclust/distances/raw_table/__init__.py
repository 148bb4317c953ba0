"""Prepares a raw table for Euclidean distance: ``TableEncoder(prepare=True)``."""
