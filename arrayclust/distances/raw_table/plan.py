"""Decides what becomes of each column of a raw table, and does it."""

from typing import Any

import numpy as np

from arrayclust.distances.cells import Cells, look_up
from arrayclust.distances.misread_text import _CODE_NAME, _is_float, is_free_text
from arrayclust.distances.table import _positions

Plan = dict[str, Any]


def _numbers(cells: Cells) -> np.ndarray:
    if cells.levels is None:
        return cells.values
    return look_up(cells.values, map(float, cells.levels))


def plan_column(cells: Cells, weights: np.ndarray, scale: bool) -> Plan:
    """What to do with one column."""
    known = ~np.isnan(cells.values) & (weights > 0)
    weights = weights[known]
    plan: Plan = {"name": cells.name, "levels": [], "fill": [], "step": "Left out."}
    distinct = np.unique(cells.values[known])
    if len(distinct) < 2:
        return plan | {"kind": "constant"}
    if _CODE_NAME.search(str(cells.name)) and len(distinct) > len(weights) / 2:
        return plan | {"kind": "identifier"}
    if cells.kind == "nominal" and not all(_is_float(str(each)) for each in cells.levels or []):
        if is_free_text(cells):
            return plan | {"kind": "identifier"}
        shares = np.bincount(cells.values[known].astype(int), weights) / weights.sum()
        kept = np.argsort(-shares)[: min(20, len(distinct)) if len(distinct) > 2 else 1]
        levels = [(cells.levels or [])[at] for at in kept]
        kind, unit = ("nominal", 2**0.5) if len(distinct) > 2 else ("boolean", 2.0)
        fill = (unit * shares[kept]).tolist()
        return plan | {"kind": kind, "levels": levels, "unit": unit, "fill": fill, "step": "Coded."}
    values = (cells.values if cells.kind == "ordered" else _numbers(cells))[known]
    mean = float(np.average(values, weights=weights))
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
    kind = "ordered" if cells.kind == "ordered" else "numeric"
    if distinct.tolist() == [0, 1]:
        kind, spread = "boolean", 0.5
    plan |= {"kind": kind, "step": "Standardized.", "origin": mean, "unit": spread, "fill": [0.0]}
    return plan if scale else plan | {"origin": 0.0, "unit": 1.0, "fill": [mean]}


def prepared(cells: Cells, plan: Plan) -> np.ndarray:
    """The encoded columns of `cells`."""
    if plan["levels"]:
        codes = _positions(cells, plan["levels"])[:, None]
        values = (codes == np.arange(len(plan["levels"]))) * plan["unit"]
    else:
        codes = (cells.values if plan["kind"] == "ordered" else _numbers(cells))[:, None]
        values = (codes - plan["origin"]) / plan["unit"]
    return np.where(np.isnan(codes), plan["fill"], values)
