"""Nearly all of the nearest neighbors of wide rows, in time that grows about as their number.

Cells of k-means say which rows to measure against one another, and NN-descent mends the lists.
"""
