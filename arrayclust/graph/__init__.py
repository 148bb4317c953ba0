"""Clustering of neighbor graphs."""
