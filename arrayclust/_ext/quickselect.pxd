"""The nearest of some weighted neighbours, in linear time."""

cdef struct Neighbour:
    double distance
    double weight


cdef inline Py_ssize_t move_forward(
    Neighbour* items, Py_ssize_t start, Py_ssize_t stop, double pivot, bint equal_too,
    double* weight,
) noexcept nogil:
    """Put the items below `pivot` first, with no branch on a value; add up their `weight`."""
    cdef Py_ssize_t i
    cdef Neighbour item
    cdef bint moves
    cdef double total = 0
    for i in range(start, stop):
        item = items[i]
        moves = item.distance <= pivot if equal_too else item.distance < pivot
        items[i], items[start] = items[start], item
        start += moves
        total += moves * item.weight
    weight[0] += total
    return start


cdef inline Py_ssize_t keep_nearest(Neighbour* items, Py_ssize_t stop, double k) noexcept nogil:
    """Put the nearest items that weigh `k` in all first, the farthest of them last; count them."""
    cdef Py_ssize_t start = 0, middle
    cdef double a, b, pivot, kept = 0, weight
    while True:
        a, b = items[start].distance, items[stop - 1].distance
        pivot = max(min(a, b), min(max(a, b), items[(start + stop) // 2].distance))
        weight = kept
        middle = move_forward(items, start, stop, pivot, False, &weight)
        if weight >= k:
            stop = middle
            continue
        if middle == start:
            middle = move_forward(items, start, stop, pivot, True, &weight)
            if weight >= k or middle == stop:
                return middle
        start, kept = middle, weight
