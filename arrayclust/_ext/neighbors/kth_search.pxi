# Searches for the distance to the k-th neighbor. Part of tree_search.pyx.

@cython.final
cdef class SmallKthSearch(Search):
    """Keeps each query's k least distances sorted, in a network that serves a vector of them."""

    cdef int k
    cdef vector[double] least, entering

    def run(self, const int32_t[::1] leaves, int k, double[::1] out):
        cdef Py_ssize_t i, query
        cdef Node leaf
        self.k = k
        self.entering.assign(WIDTH * WIDTH, INFINITY)
        with nogil:
            for i in range(leaves.shape[0]):
                leaf = self.tree.nodes[leaves[i]]
                self.least.assign(k * WIDTH, INFINITY)
                self.add_leaf(leaf)
                self.search_around(leaves[i], self.scan_own(&leaf))
                for query in range(self.packet.count):
                    out[leaf.start + query] = self.packet.limit[query]

    cdef Mask scan_own(self, const Node* leaf) noexcept nogil:
        """Scan the packet's own leaf, whose distances are symmetric and so need no transposing."""
        cdef int query, count = self.packet.count
        self.measure(leaf, first_bits(count), NULL)
        for query in range(WIDTH if count % 2 else 0):  # `keep_least` takes pairs
            self.found[count][query] = INFINITY
        for query in range((count + LANES - 1) // LANES):
            self.keep(&self.found[0][0], count, query * LANES)
        return first_bits(count)

    cdef inline void keep(self, double* values, int count, int first) noexcept nogil:
        """Take `count` values for each query in the vector that begins at `first`."""
        cdef int query
        keep_least(self.least.data(), self.k, values, count, first)
        for query in range(first, first + LANES):
            self.packet.limit[query] = self.least[(self.k - 1) * WIDTH + query]

    cdef void scan(self, const Node* leaf, Mask queries) noexcept nogil:
        cdef int query, first, count
        cdef int[WIDTH] counts
        cdef Mask hits, groups = 0
        memset(counts, 0, sizeof(counts))
        queries = self.measure(leaf, queries, NULL)
        while queries:
            query, count = pop_bit(&queries), 0
            hits = self.hits[query]
            while hits:
                self.entering[count * WIDTH + query] = self.found[query][pop_bit(&hits)]
                count += 1
            counts[query // LANES] = max(counts[query // LANES], count)
            groups |= 1 << query // LANES
        while groups:
            first = pop_bit(&groups) * LANES
            self.keep(self.entering.data(), counts[first // LANES], first)


@cython.final
cdef class KthSearch(Search):
    """Gathers what is within each query's limit, and now and then selects to tighten the limit."""

    cdef double k
    cdef const double* weights
    cdef vector[Neighbor] gathered
    cdef Py_ssize_t capacity
    cdef Py_ssize_t[WIDTH] counts, kept
    cdef double[WIDTH] totals
    cdef bint failed

    def run(self, const int32_t[::1] leaves, double k, const double[::1] weights, double[::1] out):
        cdef Py_ssize_t i, capacity = 2 * <Py_ssize_t>min(k, self.tree.n_points) + 2 * WIDTH
        self.k = k
        if weights is not None:
            self.weights = &weights[0]
        with nogil:
            i = 0
            while i < leaves.shape[0]:
                self.capacity, self.failed = capacity, False
                self.gathered.resize(WIDTH * capacity)
                self.search_leaf(leaves[i], &out[0])
                # Only light points can overfill the buffers.
                capacity <<= self.failed
                i += not self.failed

    cdef void search_leaf(self, int32_t leaf, double* out) noexcept nogil:
        cdef int query
        cdef Node node = self.tree.nodes[leaf]
        self.add_leaf(node)
        for query in range(self.packet.count):
            self.counts[query] = self.kept[query] = 0
            self.totals[query] = 0
        self.search_around(leaf)
        for query in range(self.packet.count):
            self.tighten(query)
            out[node.start + query] = self.packet.limit[query]

    cdef void tighten(self, int query) noexcept nogil:
        cdef Neighbor* items = &self.gathered[query * self.capacity]
        if self.counts[query] > self.kept[query] and self.totals[query] >= self.k:
            self.counts[query] = self.kept[query] = keep_nearest(items, self.counts[query], self.k)
            self.packet.limit[query] = items[self.kept[query] - 1].distance

    cdef void scan(self, const Node* leaf, Mask queries) noexcept nogil:
        cdef int query, hit
        cdef Mask hits
        cdef Neighbor* item
        cdef Neighbor* first
        queries = self.measure(leaf, queries, NULL)
        while queries:
            query = pop_bit(&queries)
            hits = self.hits[query]
            if self.counts[query] + WIDTH > self.capacity:
                self.failed = True
                return
            first = &self.gathered[query * self.capacity]
            item = first + self.counts[query]
            while hits:
                hit = pop_bit(&hits)
                item.distance = self.found[query][hit]
                item.weight = self.weights[leaf.start + hit] if self.weights else 1
                self.totals[query] += item.weight
                item += 1
            self.counts[query] = item - first
            if 2 * self.counts[query] >= 3 * self.kept[query]:
                self.tighten(query)
