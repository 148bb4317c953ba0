"""Genie and Lumbermark: hierarchies that take the edges of a spanning tree in another order."""
