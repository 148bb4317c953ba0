"""Runs the tests that ship with scikit-learn and hmmlearn, with our names in place of theirs."""
