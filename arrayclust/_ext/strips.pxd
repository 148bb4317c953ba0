from arrayclust._ext.tiles cimport Tiles


# outs[r][j - j0] = the distance from sources[r] to target j, for scattered sources. All of them
# pass over one strip of targets while it is in the cache; `n_columns` sizes the strips.
cdef inline int fill_rows(
    Tiles tiles, Py_ssize_t n_columns, const Py_ssize_t* sources, Py_ssize_t count,
    Py_ssize_t j0, Py_ssize_t j1, double** outs,
) except -1 nogil:
    cdef Py_ssize_t r, stop, start = j0, width = 32 * (1 + 128 // n_columns)
    while start < j1:
        stop = min(j1, (start // width + 1) * width)
        for r in range(count):
            tiles.fill(sources[r], sources[r] + 1, start, stop, outs[r] + start - j0, 0)
        start = stop
    return 0
