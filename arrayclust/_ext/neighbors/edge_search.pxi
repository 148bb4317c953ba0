# Searches for lightest edges. Part of tree_search.pyx.

cdef enum:
    MIXED = -1
    SHARED_POINTS = 256  # the leaves of a node with up to so many points may share a packet


@cython.final
cdef class Summaries:
    """Per node: its lowest row, its least core distance, and its component if it has only one."""

    cdef KDTree owner
    cdef const double[::1] cores
    cdef double[::1] least_cores
    cdef int32_t[::1] lowest_rows, components

    def __init__(self, KDTree tree, cores):
        cdef Py_ssize_t k, i
        cdef Node node
        cdef int32_t row
        cdef double core
        self.owner, self.cores = tree, cores
        self.least_cores = np.zeros(tree.tree.n_nodes)
        self.lowest_rows = np.empty(tree.tree.n_nodes, np.int32)
        self.components = np.full(tree.tree.n_nodes, MIXED, np.int32)
        for k in reversed(range(tree.tree.n_nodes)):
            node = tree.tree.nodes[k]
            row, core = INT32_MAX, INFINITY if cores is not None else 0
            if node.child:
                for i in range(node.child, node.child + 2):
                    row, core = min(row, self.lowest_rows[i]), min(core, self.least_cores[i])
            else:
                for i in range(node.start, node.stop):
                    row = min(row, tree.tree.order[i])
                for i in range(node.start, node.stop if cores is not None else 0):
                    core = min(core, self.cores[i])
            self.lowest_rows[k], self.least_cores[k] = row, core

    def follow(self, Forest forest):
        cdef Py_ssize_t k
        cdef Node node
        cdef int32_t first
        cdef Mask others
        for k in reversed(range(self.owner.tree.n_nodes)):
            node = self.owner.tree.nodes[k]
            if node.child:
                first = self.components[node.child]
                others = first != self.components[node.child + 1]
            else:
                first = forest.components[node.start]
                others = differ(&forest.components[node.start], first)
                others &= first_bits(node.stop - node.start)
            self.components[k] = MIXED if others else first


@cython.final
cdef class EdgeSearch(Search):
    """Finds each query's `width` lightest edges to other components, by weight and then by row.

    With a `tilt`, that share of an edge's length is added to its weight.
    """

    cdef Summaries summaries
    cdef const double* cores
    cdef const int32_t* labels
    cdef double* bounds
    cdef Py_ssize_t width
    cdef int32_t[WIDTH] positions, components
    cdef int32_t home  # the lowest node that holds all the queries
    cdef EdgeList[WIDTH] lists
    cdef double growth, tilt
    cdef double[WIDTH] least_limits

    def __init__(self, Summaries summaries, double p, double tilt=0):
        super().__init__(summaries.owner, p)
        self.summaries, self.tilt = summaries, tilt
        # A query looks through a few times the volume that it knows to be empty, even if that is
        # more than its component needs now, so that it can sit out the next rounds.
        self.growth = 2.5 ** ((2.0 if p == 2 else 1.0) / self.tree.n_columns)
        if summaries.cores is not None:
            self.cores = &summaries.cores[0]

    def nearest(self, const double[:, ::1] queries, int64_t[::1] rows, double[::1] distances):
        """The nearest row to each of some other points."""
        cdef Py_ssize_t i, j
        self.width = self.packet.count = 1
        with nogil:
            for i in range(queries.shape[0]):
                for j in range(queries.shape[1]):
                    self.packet.columns[j * WIDTH] = queries[i, j]
                self.reset(0, INFINITY)
                self.descend(0, 1)
                rows[i], distances[i] = self.lists[0].partners[0] >> 32, self.lists[0].weights[0]

    def find_edges(self, const int32_t[::1] leaves, Forest forest):
        """Search from the points of these leaves that need it: for a list at first, later one."""
        cdef Py_ssize_t i
        cdef int32_t stop = 0
        cdef bint is_first = forest.n_components == forest.n_points
        self.width = LIST if is_first else 1
        self.labels = &forest.components[0]
        if not is_first:
            self.bounds = &forest.bounds[0]
        with nogil:
            for i in range(leaves.shape[0]):
                if not is_first and self.tree.nodes[leaves[i]].start >= stop:
                    stop = self.end_of_interior(leaves[i], forest.largest)
                if self.tree.nodes[leaves[i]].start >= stop:
                    self.add_queries(leaves[i], forest)
                if is_first:
                    self.search_packet(forest)
            self.search_packet(forest)

    cdef int32_t end_of_interior(self, int32_t leaf, int32_t largest) noexcept nogil:
        """The end of the largest node that begins with this leaf and needs no search, or 0."""
        cdef const Node* nodes = self.tree.nodes
        cdef int32_t node = leaf, component = self.summaries.components[leaf]
        if component == MIXED:
            return 0
        while (
            nodes[nodes[node].parent].child == node
            and self.summaries.components[nodes[node].parent] == component
        ):
            node = nodes[node].parent
        if component == largest:
            return nodes[node].stop
        while node != leaf:
            if self.is_interior(node):
                return nodes[node].stop
            node = nodes[node].child
        return 0

    cdef bint is_interior(self, int32_t node) noexcept nogil:
        """Whether all edges from a node within one component are heavier than its bound."""
        cdef double bound = read_bound(self.bounds + self.summaries.components[node])
        cdef int32_t above = node
        while above and not self.reaches_out(node, self.sibling(above), bound):
            above = self.tree.nodes[above].parent
        return not above

    cdef bint reaches_out(self, int32_t node, int32_t other, double bound) noexcept nogil:
        if self.summaries.components[other] == self.summaries.components[node]:
            return False
        if max(self.gap(node, other), self.summaries.least_cores[other]) > bound:
            return False
        cdef int32_t child = self.tree.nodes[other].child
        return (
            not child
            or self.reaches_out(node, child, bound)
            or self.reaches_out(node, child + 1, bound)
        )

    cdef void add_queries(self, int32_t leaf, Forest forest) noexcept nogil:
        """Add the leaf's points that need a search to the packet, or else to a new one."""
        cdef const Node* nodes = self.tree.nodes
        cdef int32_t[WIDTH] positions
        cdef int32_t i, home = self.home
        cdef int k, count = 0
        for i in range(nodes[leaf].start, nodes[leaf].stop):
            positions[count] = i
            count += forest.needs_search(i)
        if not count:
            return
        while nodes[home].stop < nodes[leaf].stop:
            home = nodes[home].parent
        size = nodes[home].stop - nodes[home].start
        if self.packet.count + count > WIDTH or size > SHARED_POINTS:
            self.search_packet(forest)
        self.home = home if self.packet.count else leaf
        for k in range(count):
            self.positions[self.packet.count] = positions[k]
            self.add_query(positions[k])

    cdef void search_packet(self, Forest forest) noexcept nogil:
        cdef Py_ssize_t i
        cdef int query, count = self.packet.count
        cdef Mask listed = 0, left
        if not count:
            return
        for query in range(count):
            i = self.positions[query]
            self.components[query] = self.labels[i]
            self.packet.core[query] = self.cores[i] if self.cores else 0
            self.least_limits[query] = self.growth * forest.weights[i]
            self.reset(query, self.limit_of(query) if self.bounds else INFINITY)
        if not self.bounds and not self.other_p:
            listed = left = first_bits(count) & ~list_own_leaf(
                self.norm, self.tree.n_columns, self.packet, self.tree.order, self.positions[0],
                self.lists, self.cores != NULL, self.tilt,
            )
            while left:
                self.limit_to_list(pop_bit(&left))
        self.search_around(self.home, listed)
        for query in range(count):
            self.report(query, forest)
        self.packet.count = 0

    cdef inline double limit_of(self, int query) noexcept nogil:
        return max(read_bound(self.bounds + self.components[query]), self.least_limits[query])

    cdef inline void limit_to_list(self, int query) noexcept nogil:
        self.packet.limit[query] = self.lists[query].weights[self.width - 1]
        self.packet.tie_row[query] = self.lists[query].partners[self.width - 1] >> 32

    cdef inline void report(self, int query, Forest forest) noexcept nogil:
        cdef Py_ssize_t slot, i = self.positions[query]
        cdef double* weights = self.lists[query].weights
        cdef int32_t[LIST] partners
        for slot in range(LIST):
            partners[slot] = <int32_t>self.lists[query].partners[slot]
        if weights[0] > self.packet.limit[query]:
            partners[0], weights[0] = -1, max(self.packet.limit[query], forest.weights[i])
        elif weights[0] == 0 and self.lists[query].partners[0] >> 32 < self.tree.order[i]:
            # Any further edge from here loses to the same edge from the earlier, equal row.
            partners[1], weights[1] = -1, INFINITY
        forest.set_edges(i, weights, partners, self.width)

    cdef inline void reset(self, int query, double limit) noexcept nogil:
        cdef int slot
        self.packet.limit[query], self.packet.tie_row[query] = limit, INT32_MAX
        for slot in range(LIST):
            # This partner stands for row INT32_MAX at position -1.
            self.lists[query].weights[slot], self.lists[query].partners[slot] = INFINITY, INT64_MAX

    cdef Mask queries_for(self, int32_t node, Mask queries) noexcept nogil:
        if self.summaries.components[node] != MIXED and self.labels:
            queries &= differ(self.components, self.summaries.components[node])
            if not queries:
                return 0
        return queries & queries_near(
            self.norm, self.tree.n_columns, self.packet, lower(self.tree, node),
            self.summaries.least_cores[node], self.summaries.lowest_rows[node],
        )

    cdef inline Mask measure_edges(self, const Node* leaf, Mask queries) noexcept nogil:
        """`measure`, for the weights of edges to other components."""
        cdef const double* cores = self.cores + leaf.start if self.cores else self.cores
        cdef Mask served = 0, hits
        cdef int query
        queries = self.measure(leaf, queries, <const double*>NULL if self.tilt else cores)
        while queries:
            query = pop_bit(&queries)
            hits = self.hits[query]
            if self.labels:
                hits &= differ(self.labels + leaf.start, self.components[query])
            if self.tilt:
                hits &= tilt_edges(
                    self.found[query], leaf.stop - leaf.start, self.packet.core[query], cores,
                    self.tilt, self.packet.limit[query],
                )
            self.hits[query] = hits
            served |= <Mask>(hits != 0) << query
        return served

    cdef void scan(self, const Node* leaf, Mask queries) noexcept nogil:
        cdef int query
        cdef Mask left = queries if self.bounds else 0
        cdef double bound
        cdef EdgeList* edges
        while left:
            query = pop_bit(&left)
            bound = self.limit_of(query)
            if bound < self.packet.limit[query]:
                self.packet.limit[query], self.packet.tie_row[query] = bound, INT32_MAX
        queries = self.measure_edges(leaf, queries)
        while queries:
            query = pop_bit(&queries)
            edges = &self.lists[query]
            insert(edges[0], self.hits[query], self.found[query], self.tree.order, leaf.start)
            if edges.weights[self.width - 1] <= self.packet.limit[query]:
                self.limit_to_list(query)
            if self.bounds:
                lower_bound_to(self.bounds + self.components[query], edges.weights[0])
