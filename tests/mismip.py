"""MISMIP+ (Asay-Davis et al. 2016) with Weertman sliding, on one side of the centre line."""

import jax.numpy as jnp
import numpy as np

import sounding as sd
from sounding.models.ice import Boundary, Climate, Glacier, IceSheet

LENGTH, HALF_WIDTH = 640e3, 40e3
RATIO = 918 / 1028
# The least and greatest of the ensemble's Weertman models (Cornford et al. 2020), for the grounding
# line on the centre line (km), the grounded area lost (km²) and the volume above flotation (km³).
ENSEMBLE = {
    0: [(442, 456.5), (0, 0), (0, 0)],
    50: [(410, 433.5), (1627, 2215), (748, 1217)],
    100: [(387, 416.5), (2636, 3664), (1857, 2916)],
}


def channel():
    """Cells of 2 km along the flow where the grounding line goes, and 1 km across its margin."""
    x = [0, 300e3, 380e3, 550e3, LENGTH], [0, 20, 34, 119, 131]
    y = [0, 10e3, 22e3, HALF_WIDTH], [0, 4, 16, 23]
    grid = sd.Mesh.rectangle(*[(x[1][-1], y[1][-1])] * 2)
    axes = [
        np.interp(at, rows, ends) for at, (ends, rows) in zip(grid.points.T, (x, y), strict=True)
    ]
    return sd.Mesh(np.column_stack(axes), grid.triangles)


def bed(mesh):
    x, y = mesh.points[:, 0] / 300e3, mesh.points[:, 1] - HALF_WIDTH
    walls = 500 / (1 + np.exp(-(y - 24e3) / 2e3)) + 500 / (1 + np.exp((y + 24e3) / 2e3))
    return np.maximum(-150 - 728.8 * x**2 + 343.91 * x**4 - 50.57 * x**6 + walls, -720)


def ice1r(draft, cavity):
    return 0.2 * jnp.tanh(cavity / 75) * jnp.maximum(draft - 100, 0)


def model(mesh, thickness, softness, melt=0.0):
    x = mesh.points[mesh.boundary_edges, 0]
    ends = [(x == 0).all(axis=1), (x == LENGTH).all(axis=1)]
    boundary = np.select(ends, [Boundary.FIXED, Boundary.FRONT], Boundary.FREE_SLIP)
    glacier = Glacier(mesh, bed(mesh), thickness, 0, boundary, ice_density=918, water_density=1028)
    climate = Climate(smb=0.3, melt=melt)
    return IceSheet(glacier, climate=climate, drag=100, stiffness=softness ** (-1 / 6))


def measures(mesh, thickness):
    """The grounding line's place, and both halves' grounded area and volume above flotation."""
    height = thickness + mesh.to_cells(bed(mesh)).clip(max=0) / RATIO
    nodal, centre = mesh.to_nodes(height), mesh.points[:, 1] == HALF_WIDTH
    along, last = nodal[centre], np.argmax(nodal[centre] < 0)
    line = np.interp(0, along[[last, last - 1]], mesh.points[centre, 0][[last, last - 1]])
    area, volume = 2 * mesh.areas @ (height > 0), 2 * mesh.areas @ height.clip(min=0)
    return np.array([line / 1e3, area / 1e6, volume / 1e9])


def steady():
    """As the protocol asks, the softness is tuned until the grounding line rests near 450 km."""
    mesh, softness, before = channel(), 3e-17, 450
    x = mesh.centroids[:, 0]
    surface = (
        60 - (x - 450e3) / 5e3 * (x > 450e3) + 1560 * np.sqrt(1 - (x / 450e3).clip(max=1) ** 1.5)
    )
    thickness = np.minimum(surface - mesh.to_cells(bed(mesh)), surface / (1 - RATIO))
    for stage in range(20):
        thickness = model(mesh, thickness, softness).evolve(500, 20).end["thickness"]
        line = (found := measures(mesh, thickness))[0]
        print(f"{500 * (stage + 1)} years, softness {softness:.3g}:", found.round(1), flush=True)
        if stage < 16:
            softness *= np.exp((line - 450) / 300 + (line - before) / 200)
        before = line
    # Such long steps leave the grounding line wandering by a cell or two.
    return mesh, model(mesh, thickness, softness).evolve(600, 4).end["thickness"], softness


def retreat(mesh, thickness, softness):
    """The measures at 0, 50 and 100 years, with the last two of them as losses."""
    sheet = model(mesh, thickness, softness, ice1r)
    start = sheet.state | {"velocity": sheet()["velocity"].values}
    run = sheet.trajectory(
        start, np.array([0.0, 50, 100]), np.array([100, 100]), states_at=[50, 100]
    )
    found = np.array([measures(mesh, h) for h in (thickness, *run.history()["thickness"])])
    found[:, 1:] = found[0, 1:] - found[:, 1:]
    return dict(zip(ENSEMBLE, found, strict=True))
