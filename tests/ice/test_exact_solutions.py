"""The flow model against solutions that are known independently."""

import numpy as np
import pytest
from glaciers import channel_boundary, jittered, order

from sounding import Mesh
from sounding.models.ice import Boundary, Climate, Glacier, IceSheet

YEAR = 31_556_926
DENSITIES = {"ice_density": 910, "water_density": 1028}
SHELF_HARDNESS = 1.9003e8 / YEAR ** (1 / 3)
SPREADING = (910 * 9.81 * (1 - 910 / 1028) / (4 * SHELF_HARDNESS)) ** 3


def plastic(drag, speed, pressure):
    return drag**2 + 0 * speed


def schoof_speed(y, stress, hardness, thickness, width=40e3, m=10):
    """Schoof (2006), J. Fluid Mech. 556."""
    r = np.abs(y) / width
    z = [
        (r ** (k * m + 4) - (m + 1) ** (k + 4 / m)) / ((m + 1) ** k * (k * m + 4)) for k in range(4)
    ]
    speed = -2 * (stress / (hardness * thickness)) ** 3 * width**4
    return np.where(r < (m + 1) ** (1 / m), speed * (z[0] - 3 * z[1] + 3 * z[2] - z[3]), 0)


def test_a_stream_on_a_plastic_bed_converges_at_second_order():
    stress, hardness = 910 * 9.81 * 2000 * 0.001, 3.7e8 / YEAR ** (1 / 3)
    assert schoof_speed(0, stress, hardness, 2000) == pytest.approx(777.537, abs=1e-3)
    counts, errors = [60, 120, 240], []
    for n in counts:
        mesh = Mesh.rectangle((3 * 120e3 / n, 120e3), (3, n)).periodic(y=False)
        x, y = mesh.points.T - [[0], [60e3]]
        drag = np.sqrt(stress * np.abs(y / 40e3) ** 10)
        glacier = Glacier(mesh, 1000 - 0.001 * x, 2000, **DENSITIES)
        found = IceSheet(glacier, plastic, drag=drag, stiffness=np.sqrt(hardness))()["velocity"]
        exact = schoof_speed(y, stress, hardness, 2000)
        errors.append(np.sqrt(np.mean((found.values[:, 0] - exact) ** 2)))
    assert order(counts, errors) == pytest.approx(-2, abs=0.2)
    assert errors[-1] < 1e-3 * 777


def shelf(mesh, thickness, climate=None):
    glacier = Glacier(mesh, -2000, thickness, [300, 0], channel_boundary(mesh), **DENSITIES)
    return IceSheet(glacier, climate=climate, stiffness=np.sqrt(SHELF_HARDNESS))


def steady_thickness(x):
    """Van der Veen's shelf, fed by 600 m of ice at 300 m/yr."""
    return (600.0**-4 + 4 * SPREADING * x / (600 * 300)) ** (-1 / 4)


def test_a_shelf_with_a_front_converges_at_second_order():
    counts, errors = [40, 80, 160], []
    for n in counts:
        mesh = jittered((20e3, 4e3), (n, n // 5))
        speed = shelf(mesh, steady_thickness(mesh.centroids[:, 0]))()["velocity"].values
        exact = 600 * 300 / steady_thickness(mesh.points[:, 0])
        errors.append(np.sqrt(np.mean((speed[:, 0] - exact) ** 2 + speed[:, 1] ** 2)))
    assert order(counts, errors) == pytest.approx(-2, abs=0.2)
    assert errors[-1] < 0.02


def test_a_shelf_settles_to_its_steady_profile_at_first_order():
    counts, errors = [20, 40, 80], []
    for n in counts:
        mesh = Mesh.rectangle((20e3, 2 * 20e3 / n), (n, 2))
        end = shelf(mesh, 600, Climate(smb=0, melt=0)).evolve(years=300, time_step=3).end
        errors.append(np.abs(end["thickness"] - steady_thickness(mesh.centroids[:, 0])).mean())
    assert order(counts, errors) == pytest.approx(-1, abs=0.2)
    assert errors[-1] < 3


def test_free_slip_walls_need_not_lie_along_the_axes():
    mesh = jittered((20e3, 4e3), (40, 8))
    turn = np.array([[np.cos(0.6), np.sin(0.6)], [-np.sin(0.6), np.cos(0.6)]])
    turned = Mesh(mesh.points @ turn, mesh.triangles)
    glacier = Glacier(turned, -2000, 400, 300 * turn[0], channel_boundary(mesh), **DENSITIES)
    found = IceSheet(glacier, stiffness=np.sqrt(SHELF_HARDNESS))()["velocity"].values
    exact = (300 + SPREADING * 400**3 * mesh.points[:, :1]) * turn[0]
    np.testing.assert_allclose(found, exact, rtol=1e-5)


# The greatest, least and mean speed of an independent bilinear solution on 64 × 64 cells.
@pytest.mark.parametrize(
    ("kilometres", "expected"),
    [
        (5, (15.60, 15.57, 15.58)),
        (10, (15.80, 15.45, 15.63)),
        (20, (18.00, 14.30, 16.06)),
        (40, (27.73, 11.65, 17.65)),
        (80, (59.20, 9.82, 20.73)),
        (160, (143.5, 8.82, 24.78)),
    ],
)
def test_ismip_hom_c(kilometres, expected):
    side, slope = kilometres * 1e3, np.tan(np.radians(0.1))
    mesh = Mesh.rectangle((side, side), (128, 128)).periodic()
    x, y = mesh.points.T
    drag = np.sqrt(1000 + 1000 * np.sin(2 * np.pi * x / side) * np.sin(2 * np.pi * y / side))
    glacier = Glacier(mesh, 1000 - slope * x, 1000, ice_density=910)
    model = IceSheet(glacier, "linear", drag=drag, stiffness=1e-16 ** (-1 / 6))
    speed = model()["velocity"].values[np.unique(mesh.twin), 0]
    assert (speed.max(), speed.min(), speed.mean()) == pytest.approx(expected, rel=0.01)


def test_a_level_surface_over_a_rough_bed_does_not_flow():
    mesh = jittered((20e3, 4e3), (40, 8))
    bed = np.random.default_rng(0).uniform(-300, 300, len(mesh.points))
    glacier = Glacier(mesh, bed, 1000 - mesh.to_cells(bed), 0, Boundary.FIXED)
    assert np.abs(IceSheet(glacier, "linear", drag=10)()["velocity"]).max() < 1e-6
