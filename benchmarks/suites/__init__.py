"""One module per algorithm, each with a list of ``CASES``."""
