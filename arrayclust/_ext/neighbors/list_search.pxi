# Searches for lists of the nearest rows. Part of tree_search.pyx.

cdef extern from "neighbors/brute_knn.hpp" nogil:
    enum: GROUP "brute_knn::GROUP"
    void insert_sorted "brute_knn::insert"(double* edges, Py_ssize_t size, double key, double row)


@cython.final
cdef class ListSearch(Search):
    """Writes each query's nearest `rows` and their `keys`, by key and then by row."""

    cdef Summaries summaries
    cdef int32_t[:, ::1] rows
    cdef double[:, ::1] keys
    cdef Py_ssize_t k, size
    cdef vector[double] lists
    cdef int32_t[WIDTH] own_rows

    def __init__(self, Summaries summaries, double p, rows, keys):
        super().__init__(summaries.owner, p)
        self.summaries, self.rows, self.keys, self.k = summaries, rows, keys, rows.shape[1]
        self.size = (self.k + GROUP - 1) // GROUP * GROUP

    def from_leaves(self, const int32_t[::1] leaves):
        """The lists of these leaves' points, which leave themselves out."""
        cdef Py_ssize_t i
        cdef int query
        cdef Node leaf
        with nogil:
            for i in range(leaves.shape[0]):
                leaf = self.tree.nodes[leaves[i]]
                self.add_leaf(leaf)
                self.lists.assign(2 * self.size * self.packet.count, INFINITY)
                for query in range(self.packet.count):
                    self.own_rows[query] = self.tree.order[leaf.start + query]
                self.search_around(leaves[i])
                for query in range(self.packet.count):
                    self.write(query, self.own_rows[query])

    def from_queries(self, const double[:, ::1] queries):
        cdef Py_ssize_t i, j
        self.packet.count, self.own_rows[0] = 1, -1
        with nogil:
            for i in range(queries.shape[0]):
                for j in range(queries.shape[1]):
                    self.packet.columns[j * WIDTH] = queries[i, j]
                self.packet.limit[0] = INFINITY
                self.lists.assign(2 * self.size, INFINITY)
                self.descend(0, 1)
                self.write(0, i)

    cdef void write(self, int query, Py_ssize_t line) noexcept nogil:
        cdef const double* found = &self.lists[2 * self.size * query]
        cdef Py_ssize_t slot
        for slot in range(self.k):
            self.keys[line, slot] = found[slot]
            self.rows[line, slot] = <int32_t>found[self.size + slot]

    cdef Mask queries_for(self, int32_t node, Mask queries) noexcept nogil:
        return queries & queries_near(
            self.norm, self.tree.n_columns, self.packet, lower(self.tree, node), 0,
            self.summaries.lowest_rows[node],
        )

    cdef void scan(self, const Node* leaf, Mask queries) noexcept nogil:
        cdef int query, hit
        cdef Mask hits
        cdef double* found
        queries = self.measure(leaf, queries, NULL)
        while queries:
            query = pop_bit(&queries)
            hits, found = self.hits[query], &self.lists[2 * self.size * query]
            while hits:
                hit = pop_bit(&hits)
                if self.tree.order[leaf.start + hit] != self.own_rows[query]:
                    insert_sorted(
                        found, self.size, self.found[query][hit], self.tree.order[leaf.start + hit]
                    )
            self.packet.limit[query] = found[self.k - 1]
            self.packet.tie_row[query] = found[self.size + self.k - 1]
