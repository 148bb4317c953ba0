"""BIRCH: a summary of the rows in one pass, and a clustering of that summary."""
