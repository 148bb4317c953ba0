"""A survey of every public call, through every way in, on freshly drawn shapes."""
