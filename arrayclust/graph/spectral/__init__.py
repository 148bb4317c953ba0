"""Normalized cuts of a graph, by the eigenvectors of its Laplacian."""
