// Disjoint sets that any number of threads may join at once. A set's root is its lowest member.
#include "common.cuh"

// Shortening a path can race, but any value that it writes is an ancestor.
INLINE int find_root(int* parents, int item) {
    for (int parent; (parent = peek(parents + item)) != item;) {
        int grandparent = peek(parents + parent);
        if (grandparent != parent) *static_cast<volatile int*>(parents + item) = grandparent;
        item = grandparent;
    }
    return item;
}

// Whether this call was the one that joined the two sets.
__device__ __noinline__ bool unite(int* parents, int a, int b) {
    while ((a = find_root(parents, a)) != (b = find_root(parents, b))) {
        int high = greater(a, b);
        if (atomicCAS(parents + high, high, lesser(a, b)) == high) return true;
    }
    return false;
}
