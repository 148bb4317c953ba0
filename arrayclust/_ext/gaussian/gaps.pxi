# The part of gaussians.pyx for rows with NaN in them. It computes in float64.

from libc.stdint cimport uint64_t
from libcpp.algorithm cimport copy, equal


cdef extern from "gaussian/gaps.hpp" namespace "gaussians" nogil:
    const int LANES
    cdef struct Pattern:
        ptrdiff_t m, n
        const int* columns
        const int* rows
    cdef struct Panel:
        ptrdiff_t d
        const double* means
        const double* factors
        const double* peaks
        const double* offsets
    void score_observed(Tile, const double*, const double*, const double*, const double*,
                        const double*, double*)
    void add_observed(Tile, const double*, const double*, const double*, double, double*, double*,
                      double*)
    void condition(Panel, Pattern, const double*, double*, double*, double*, double*)
    void add_conditional(ptrdiff_t, Pattern, const double*, const double*, double, double*)

cdef enum:
    # A tile ends early once the conditional covariances of its patterns take this many numbers.
    MOST_ROOTS = 1 << 20
    SLOTS = 1024  # at least twice the rows of a tile


cdef class Marginals(Components):
    """Gaussians that integrate NaN out. `peaks` is each column's share of the offsets.

    Components with triangular factors are also held in panels, of one vector's lanes each.
    """

    cdef const double[:, ::1] peaks
    cdef vector[double] interleaved
    cdef vector[Panel] panels

    def __init__(self, const double[:, ::1] means, factors, const double[::1] offsets, peaks):
        Components.__init__(self, means, factors, offsets, False)
        self.peaks = peaks
        if self.layout == DIAGONAL:
            return
        cdef const double[:, :, :] triangles = factors
        cdef ptrdiff_t d = self.d, size = (d * d + 2 * d + 1) * LANES, c, own, shared, i, j
        cdef ptrdiff_t n_panels = (self.k + LANES - 1) // LANES
        self.interleaved.resize(n_panels * size + 8)
        cdef double* lane
        for c in range(n_panels * LANES):
            lane = aligned(self.interleaved.data()) + c // LANES * size + c % LANES
            if c % LANES == 0:
                self.panels.push_back(Panel(d, lane, lane + (2 * d + 1) * LANES, lane + d * LANES,
                                            lane + 2 * d * LANES))
            own = min(c, self.k - 1)
            shared = own if self.layout == FULL else 0
            lane[2 * d * LANES] = offsets[own]
            for i in range(d):
                lane[i * LANES], lane[(d + i) * LANES] = means[own, i], self.peaks[shared, i]
                for j in range(i, d):
                    lane[(2 * d + 1 + i * d + j) * LANES] = triangles[shared, i, j]


cdef class Gaps:
    """The patterns of NaN in one tile, and what each component expects there."""

    cdef Marginals model
    cdef Workspace work
    cdef vector[Pattern] patterns
    cdef vector[int] columns, rows, owners, slots
    cdef ptrdiff_t n, n_complete, n_roots, n_fills  # the last two count vectors, in one panel
    cdef vector[double] storage, results
    cdef double *X
    cdef double *scratch
    cdef double *by_row
    cdef double *squares
    cdef double *roots
    cdef double *fills

    def __init__(self, Marginals model, Workspace work):
        cdef ptrdiff_t d = model.d, n = work.capacity, n_panels = model.panels.size()
        self.model, self.work = model, work
        if n_panels == 0:
            return
        self.patterns.reserve(n)
        self.columns.resize((n + 1) * d)
        self.rows.resize(n)
        self.owners.resize(n)
        self.storage.resize(((d + 6) * d + n + n_panels * d * d) * LANES + n * d + 8)
        self.scratch = aligned(self.storage.data())
        self.by_row = self.scratch + (d + 6) * d * LANES
        self.squares = self.by_row + n * LANES
        self.X = self.squares + n_panels * d * d * LANES


cdef ptrdiff_t find_patterns(Gaps gaps, const source* X, ptrdiff_t n) except -1 nogil:
    """Copy up to `n` rows and group them by their missing columns. Returns how many it took."""
    cdef ptrdiff_t d = gaps.model.d, width = gaps.model.panels.size() * LANES, i = 0, j, m, p
    cdef int* columns = gaps.columns.data()
    cdef int* rows = gaps.rows.data()
    cdef uint64_t slot
    cdef Pattern* found
    if width == 0:
        return n
    gaps.patterns.clear()
    gaps.slots.assign(SLOTS, -1)
    gaps.n_complete = gaps.n_roots = gaps.n_fills = 0
    while i < n and gaps.n_roots * width < MOST_ROOTS:
        m, slot = 0, 0
        for j in range(d - 1, -1, -1):
            columns[m] = j
            m += X[i * d + j] != X[i * d + j]
        for j in range(m):
            slot = (slot + columns[j] + 1) * 0x9E3779B97F4A7C15ULL
        slot = (slot >> 40) % SLOTS
        while gaps.slots[slot] >= 0:
            found = &gaps.patterns[gaps.slots[slot]]
            if found.m == m and equal(<const int*>columns, <const int*>columns + m, found.columns):
                break
            slot = (slot + 1) % SLOTS
        if gaps.slots[slot] < 0:
            gaps.slots[slot] = gaps.patterns.size()
            gaps.patterns.push_back(Pattern(m, 0, columns, NULL))
            columns += m
            gaps.n_roots += m * m
        gaps.owners[i] = gaps.slots[slot]
        gaps.patterns[gaps.owners[i]].n += 1
        gaps.n_complete += m == 0
        gaps.n_fills += m
        i += 1
    gaps.n = n = i
    for p in range(<ptrdiff_t>gaps.patterns.size()):
        rows += gaps.patterns[p].n
        gaps.patterns[p].rows = rows
    for i in range(n - 1, -1, -1):
        found = &gaps.patterns[gaps.owners[i]]
        found.rows -= 1
        (<int*>found.rows)[0] = i
    copy(X, X + n * d, gaps.X)
    if <ptrdiff_t>gaps.results.size() < (gaps.n_roots + gaps.n_fills) * width + 8:
        gaps.results.resize((gaps.n_roots + gaps.n_fills) * width + 8)
    gaps.roots = aligned(gaps.results.data())
    gaps.fills = gaps.roots + gaps.n_roots * width
    return n


cdef void score_marginals(Gaps gaps, bint scored, bint filled) noexcept nogil:
    """Find the tile's scores, what to fill its gaps with, or both."""
    cdef Tile tile = gaps.work.tile
    cdef double* scores = <double*>gaps.work.scores
    cdef double* root = gaps.roots
    cdef double* fills = gaps.fills
    cdef ptrdiff_t panel, c, r
    cdef Pattern pattern
    if gaps.model.layout == DIAGONAL:
        if scored:
            score_observed(tile, <double*>gaps.work.x, <double*>gaps.model.means,
                           <double*>gaps.model.factors, &gaps.model.peaks[0, 0],
                           <double*>gaps.model.offsets, scores)
        return
    # Complete rows are quicker in the tile, even if most of its scores are then replaced.
    cdef bint tiled = scored and 3 * gaps.n_complete > gaps.n
    if tiled:
        score_rows(gaps.work, <double*>gaps.work.x, gaps.model)
    for panel in range(<ptrdiff_t>gaps.model.panels.size()):
        for pattern in gaps.patterns:
            if pattern.m == 0 and (tiled or not scored):
                continue
            condition(gaps.model.panels[panel], pattern, gaps.X, gaps.scratch, root, gaps.by_row,
                      fills if filled else NULL)
            root += pattern.m * pattern.m * LANES
            fills += pattern.m * pattern.n * LANES
            for r in range(pattern.n if scored else 0):
                for c in range(min(LANES, tile.k - panel * LANES)):
                    scores[(panel * LANES + c) * tile.stride + pattern.rows[r]] = (
                        gaps.by_row[pattern.rows[r] * LANES + c]
                    )


cdef void fill_gaps(Gaps gaps, ptrdiff_t c, bint everywhere) noexcept nogil:
    """Put component c's conditional means in the whole tile, or in the copies of its own rows."""
    cdef ptrdiff_t d = gaps.model.d, stride = gaps.work.tile.stride, r, a, j
    cdef double* x = <double*>gaps.work.x
    cdef double* resp = <double*>gaps.work.scores + c * stride
    cdef double* fills = gaps.fills + c // LANES * gaps.n_fills * LANES + c % LANES
    cdef Pattern pattern
    for pattern in gaps.patterns:
        for r in range(pattern.n if pattern.m else 0):
            if everywhere:
                for a in range(pattern.m):
                    x[pattern.columns[a] * stride + pattern.rows[r]] = fills[a * LANES]
            elif resp[pattern.rows[r]] > 0:
                for a in range(pattern.m):
                    gaps.X[pattern.rows[r] * d + pattern.columns[a]] = fills[a * LANES]
            fills += pattern.m * LANES
    for j in range(d if everywhere else 0):
        fill(x + j * stride + gaps.n, x + j * stride + gaps.work.tile.n, x[j * stride])


cdef void add_incomplete(Gaps gaps, const double* about, double unit, Sums sums) noexcept nogil:
    """Add the moments: of the observed values, or for matrices the expected ones of all."""
    cdef Tile tile = gaps.work.tile
    cdef ptrdiff_t d = tile.d, panel, c, i
    cdef double* resp = <double*>gaps.work.scores
    cdef double* root = gaps.roots
    cdef Pattern pattern
    if not sums.matrices:
        for c in range(tile.k):
            if add_count(tile, resp + c * tile.stride, unit, sums.counts + c):
                add_observed(tile, <double*>gaps.work.x, resp + c * tile.stride, about + c * d,
                             unit, sums.second + (tile.k + c) * d, sums.first + c * d,
                             sums.second + c * d)
        return
    add_moments(gaps.work, gaps.X, about, unit, sums, gaps)
    for panel in range(<ptrdiff_t>gaps.model.panels.size() if gaps.n_fills else 0):
        for c in range(min(LANES, tile.k - panel * LANES)):
            for i in range(gaps.n):
                gaps.by_row[i * LANES + c] = resp[(panel * LANES + c) * tile.stride + i]
        for pattern in gaps.patterns:
            add_conditional(d, pattern, root, gaps.by_row, unit,
                            gaps.squares + panel * d * d * LANES)
            root += pattern.m * pattern.m * LANES
