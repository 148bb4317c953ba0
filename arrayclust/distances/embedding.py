"""Maps blocks of rows to the points between which a metric's kernel measures."""

import math
import re
from typing import Any

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.device import tile_spans
from arrayclust._core.pieces import in_pieces
from arrayclust._core.rows import Block
from arrayclust.distances.preparation import kernels_for

_SPELT_CELLS = 2**25
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LATITUDE = re.compile(r"latitud|^lats?$|^lat(deg|rad)|(start|end|pickup|dropoff|geo|gps|pt)lat$")
_LONGITUDE = re.compile(
    r"longitud(?!inal)|^(lon|lng|long)s?$|^(lon|lng|long)(deg|rad)"
    r"|(start|end|pickup|dropoff|geo|gps|pt)(lon|lng|long)$"
)


def latitude_first(names: list[Any]) -> bool:
    """Whether the first of two columns is the latitude. It is, unless their names say otherwise."""
    return named_order(names) >= 0


def named_order(names: list[Any]) -> int:
    """Above 0 if the names say latitude then longitude, below 0 if the reverse, and else 0."""
    return _axis(names[0]) - _axis(names[1]) if len(names) == 2 else 0


def _axis(name: Any) -> int:
    """1 for a latitude, -1 for a longitude. The last word that tells decides: long_beach_lat."""
    for word in map(str.lower, reversed(_WORDS.findall(str(name)))):
        if found := bool(_LATITUDE.search(word)) - bool(_LONGITUDE.search(word)):
            return found
    return 0


def directions(block: Block, centered: bool) -> Array:
    return kernels_for(block.X).directions(block.X, centered)


def require_two_columns(n_columns: int, metric: str) -> None:
    if n_columns != 2:
        raise ValueError(
            f"metric={metric!r} takes 2 columns, latitude and longitude; got {n_columns}."
        )


def on_sphere(block: Block, degrees: bool, swapped: bool) -> Array:
    """Latitude and longitude, or the reverse if `swapped`, as points on the unit sphere."""
    xp = backend_of(block.X).xp
    X = xp.astype(block.X, xp.float64, copy=False)
    X = xp.flip(X, axis=1) if swapped else X
    half_turn = 180 if degrees else math.pi
    slack = 1 + 1e-6  # pi in float32 is above pi
    outside = (xp.abs(X[:, 0]) > half_turn / 2 * slack) | (xp.abs(X[:, 1]) > half_turn * 2 * slack)
    if xp.any(outside):
        row = int(np.argmax(to_host(outside)))
        found = f"row {block.start + row} is {tuple(to_host(X[row, :]).tolist())}"
        if degrees:
            raise ValueError(
                f"metric='geo_km' takes latitude (-90 to 90), then longitude, in degrees, but "
                f"{found}. Are the columns swapped?"
            )
        raise ValueError(
            f"metric='haversine' takes latitude, then longitude, in radians, but {found}. For "
            "degrees, use metric='geo_km', which gives kilometres."
        )
    latitude, longitude = (X[:, c] * (math.pi / half_turn) for c in (0, 1))
    ring = xp.cos(latitude)
    return xp.stack([ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)], axis=1)


def as_flags(block: Block) -> Array:
    xp = backend_of(block.X).xp
    return xp.astype(block.X != 0, xp.float32)


def stretched(block: Block, factors: np.ndarray) -> Array:
    backend = backend_of(block.X)
    return backend.put(block.X, backend.xp.float64) * backend.put(factors)


def whitened(block: Block, origin: np.ndarray, axes: np.ndarray) -> Array:
    """The rows about `origin`, times a matrix of `axes` or a vector of factors."""
    backend = backend_of(block.X)
    xp = backend.xp
    origin, axes = backend.put(origin), backend.put(axes)
    points = xp.empty(block.X.shape, dtype=xp.float64, device=backend.device)

    def embed(span: slice) -> None:
        X = xp.astype(block.X[span, :], xp.float64) - origin
        if axes.ndim == 1:
            points[span, :] = X * axes
            return
        # Unlike a matrix product, this rounds a row alike in any batch, so that copies stay equal.
        # A GPU may spell out the axes for each row.
        for part in tile_spans(X.shape[0], axes.size, _SPELT_CELLS, X):
            rows = slice(span.start + part.start, span.start + part.stop)
            points[rows, :] = xp.vecdot(X[part, None, :], axes)

    in_pieces(block.X, embed)
    return points


def refuse_negative(block: Block) -> None:
    if backend_of(block.X).xp.min(block.X) < 0:
        row, column = np.argwhere(to_host(block.X) < 0)[0]
        raise ValueError(
            f"metric='braycurtis' compares counts or amounts, but row {block.start + row} is "
            f"negative in column {column}."
        )
