import numpy as np
import pandas as pd
import pytest

import arrayclust as ac
from arrayclust import plot

_rng = np.random.default_rng(0)
LABELS = np.arange(300) // 100
EAST = _rng.normal(174 + 6 * LABELS, 1)
PLACES = pd.DataFrame({"lat": _rng.normal(57 + 3 * LABELS, 1), "lon": (EAST + 180) % 360 - 180})
TABLE = PLACES.assign(depth=_rng.random(300), name=[f"place {at}" for at in range(300)])


def marks(ax):
    return np.asarray(ax.collections[-1].get_offsets())


@pytest.mark.parametrize(
    ("X", "columns"), [(PLACES, None), (TABLE, None), (TABLE, ["lat", "lon"]), (TABLE, [1, 0])]
)
def test_a_map_has_longitude_across_in_true_proportions_and_one_piece(X, columns):
    ax = plot.clusters(X, LABELS, columns=columns)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")
    assert ax.get_aspect() == pytest.approx(2, rel=0.05)
    assert np.ptp(ax.get_xlim()) < 25
    assert marks(ax)[:, 0] % 360 == pytest.approx(EAST.reshape(3, -1).mean(axis=1))


def test_a_model_of_other_columns_gets_no_map():
    model = ac.KMeans(2, random_state=0).fit(TABLE[["lat", "lon", "depth"]])
    assert plot.clusters(TABLE, model).get_xlabel().startswith("component")


@pytest.mark.parametrize(("metric", "unit"), [("geo_km", 1), ("haversine", np.pi / 180)])
@pytest.mark.parametrize("max_points", [20, 1000])
def test_the_medoids_are_marked(metric, unit, max_points):
    model = ac.KMedoids(3, metric=metric, random_state=0).fit(rows := PLACES.to_numpy() * unit)
    ax = plot.clusters(rows, model, max_points=max_points)
    expected = np.column_stack([EAST, PLACES["lat"]])[model.medoid_indices_]
    assert marks(ax) / unit % 360 == pytest.approx(expected)
    assert ax.get_aspect() == pytest.approx(2, rel=0.1)


def test_places_on_one_meridian_make_no_sliver():
    ax = plot.clusters(PLACES.assign(lon=10.0))
    assert np.ptp(ax.get_xlim()) > np.ptp(ax.get_ylim()) / 2


@pytest.mark.parametrize("order", [["lat", "lon"], ["lon", "lat"]])
def test_a_model_on_the_sphere_shows_its_own_centers(order):
    model = ac.KMeans(3, metric="geo_km", random_state=0)
    model.fit(PLACES[order], sample_weight=TABLE["depth"] ** 4)
    expected = pd.DataFrame(model.cluster_centers_, columns=order)[["lon", "lat"]].to_numpy()
    assert marks(plot.clusters(TABLE, model)) % 360 == pytest.approx(expected % 360)
