"""The passes of k-means over dense rows."""

include "sketch.pxi"
include "assignment.pxi"
include "moments.pxi"
include "seeds.pxi"
