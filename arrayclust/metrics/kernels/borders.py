"""Edges across the borders of clusters, and across cuts through their middles. On the host."""

from arrayclust._ext.metrics.borders import fluxes, graph_order, middle_shares, moments

__all__ = ["fluxes", "graph_order", "middle_shares", "moments"]
