"""Side-by-side timings of arrayclust and its peers: ``python -m benchmarks --help``."""
