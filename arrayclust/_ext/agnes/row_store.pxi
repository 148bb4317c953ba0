# Rows of linkage distances, which catch up with the logged merges when they are read.

# A cluster as it was last searched: a row that has replayed so many steps, or one or two points.
cdef struct Part:
    double* row
    Py_ssize_t replayed  # for two points, the steps up to and including their own
    Step points  # `gone` is -1 for a single point


# The Lance-Williams update that is due if a cluster has merged since it was searched.
cdef struct PendingUpdate:
    Part first
    Part second
    double alpha  # of the second part; -1 if there is none


cdef inline bint is_point(Part part) noexcept nogil:
    return not part.row and part.points.gone < 0


cdef inline bint is_small(const PendingUpdate* update) noexcept nogil:
    """Whether the cluster has one or two points, and no row."""
    return update.alpha < 0 and not update.first.row


cdef inline int unstored_parts(const PendingUpdate* update, const Step** parts) noexcept nogil:
    cdef int count = not update.first.row
    parts[0] = &update.first.points
    parts[count] = &update.second.points
    return count + (update.alpha >= 0 and not update.second.row)


def row_bytes(Py_ssize_t n):
    """The most memory that rows take: at full length, there is at most one per two merges."""
    return (n // 4 + 2) * (n // (2 * LINE) + 1) * 2 * LINE * sizeof(double)


@cython.final
cdef class RowStore:
    cdef bint is_complete
    cdef bint has_room  # for a row per cluster, however small
    cdef Py_ssize_t length
    cdef object storage
    cdef vector[double*] free_rows
    cdef vector[PendingUpdate] updates
    # Places in a row are called slots. They were last compacted after `compacted_at` steps.
    cdef Py_ssize_t compacted_at
    cdef vector[int32_t] occupant, slot_of, survivors
    cdef vector[Step] steps, slot_steps
    cdef vector[Part*] stored

    def __init__(self, Py_ssize_t n, bint is_complete):
        cdef Py_ssize_t i
        self.is_complete, self.length = is_complete, (n // (2 * LINE) + 1) * 2 * LINE
        self.storage = np.empty(row_bytes(n) // 8 + LINE + RUN)  # untouched pages cost nothing
        cdef double* first = aligned(self.storage)
        for i in reversed(range(row_bytes(n) // 8 // self.length)):
            self.free_rows.push_back(first + i * self.length)
        self.updates.resize(n)
        for i in range(n):
            self.updates[i].first, self.updates[i].alpha = Part(NULL, 0, Step(i, -1, 0)), -1
            self.occupant.push_back(i)
        self.slot_of = self.occupant

    cdef inline Py_ssize_t done(self) noexcept nogil:
        return self.steps.size()

    cdef int log(self, Step step) except -1 nogil:
        cdef PendingUpdate* update = &self.updates[step.kept]
        self.steps.push_back(step)
        cdef int32_t kept = self.slot_of[step.kept], gone = self.slot_of[step.gone]
        self.slot_steps.push_back(Step(kept, gone, step.alpha))
        if is_point(update.first) and is_point(self.updates[step.gone].first):
            update.first = Part(NULL, self.done(), step)
        else:
            update.second, update.alpha = self.updates[step.gone].first, step.alpha
        return 0

    cdef double* destination(self, const PendingUpdate* update) noexcept nogil:
        """Where a cluster's row is to be assembled; null if it keeps none."""
        if update.first.row or (update.alpha < 0 and not self.has_room):
            return update.first.row
        if update.alpha >= 0 and update.second.row:
            return update.second.row
        cdef double* row = self.free_rows.back()
        self.free_rows.pop_back()
        return row

    cdef int keep(self, PendingUpdate* update, double* row) except -1 nogil:
        """Let an assembled row stand for the cluster, and free its other row."""
        if update.alpha >= 0 and update.second.row and update.second.row != row:
            self.free_rows.push_back(update.second.row)
        update.first.row, update.first.replayed, update.alpha = row, self.done(), -1
        return 0

    cdef double* assemble(self, PendingUpdate* update, double* fresh, double* out) noexcept nogil:
        """A cluster's current row, in `out` unless that is null. `fresh` is from `measure`."""
        cdef Py_ssize_t slot, width = self.occupant.size()
        cdef double* first = update.first.row
        cdef double* second = update.second.row if update.alpha >= 0 else NULL
        if not first or (update.alpha >= 0 and not second):
            self.fetch(fresh, self.updates.size(), self.done())
            replay(self.is_complete, fresh, self.steps.data(), 0, self.done())
            if self.compacted_at:
                for slot in range(width):
                    fresh[slot] = fresh[self.occupant[slot]]
        if not first and not second:
            return <double*>memcpy(out, fresh, width * sizeof(double)) if out else fresh
        first = self.caught_up(&update.first) if first else fresh
        if update.alpha >= 0:
            second = self.caught_up(&update.second) if second else fresh
            update_row(self.is_complete, first, second, update.alpha, width, out)
        return out

    cdef inline void fetch(self, double* row, Py_ssize_t width, Py_ssize_t n_steps) noexcept nogil:
        """Bring a row into the cache in order, if so many steps would jump all over it."""
        cdef Py_ssize_t j
        for j in range(width // LINE if 32 * n_steps > width else 0):
            prefetch(row + j * LINE)

    cdef inline double* caught_up(self, Part* part) noexcept nogil:
        self.fetch(part.row, self.occupant.size(), self.done() - part.replayed)
        replay(self.is_complete, part.row, self.slot_steps.data(), part.replayed, self.done())
        part.replayed = self.done()
        return part.row

    cdef int compact(self, const vector[Cluster]& clusters) except -1 nogil:
        cdef Py_ssize_t slot, cluster, half = self.length // 2
        cdef vector[double*] halves
        cdef Part* part
        self.survivors.clear()
        self.stored.clear()
        for slot in range(<Py_ssize_t>self.occupant.size()):
            cluster = self.occupant[slot]
            if clusters[cluster].version >= 0:
                self.survivors.push_back(slot)
                if self.updates[cluster].first.row:
                    self.stored.push_back(&self.updates[cluster].first)
                if self.updates[cluster].alpha >= 0 and self.updates[cluster].second.row:
                    self.stored.push_back(&self.updates[cluster].second)
        with gil:
            task_size = TASK_TERMS // 32 // self.occupant.size()
            parallel_map(self.compact_span, spans(self.stored.size(), task_size))
        for slot in range(<Py_ssize_t>self.survivors.size()):
            self.occupant[slot] = self.occupant[self.survivors[slot]]
            self.slot_of[self.occupant[slot]] = slot
        self.occupant.resize(self.survivors.size())
        if not self.compacted_at:  # from now on, the memory of each row holds two
            for slot in range(<Py_ssize_t>self.free_rows.size()):
                halves.push_back(self.free_rows[slot] + half)
                halves.push_back(self.free_rows[slot])
            for part in self.stored:
                halves.push_back(part.row + half)
            self.free_rows = halves
        self.compacted_at = self.done()
        return 0

    def compact_span(self, span):
        cdef Py_ssize_t i, slot, start = span.start, stop = span.stop
        cdef double* row
        with nogil:
            for i in range(start, stop):
                row = self.caught_up(self.stored[i])
                for slot in range(<Py_ssize_t>self.survivors.size()):
                    row[slot] = row[self.survivors[slot]]


cdef inline double* aligned(double[::1] storage):
    return <double*>((<size_t>&storage[0] + 63) // 64 * 64)
