"""Which ice is modelled, and what lies beyond each edge of it."""

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree

from sounding.fields.mesh import Mesh
from sounding.fields.meshing import pieces, submesh
from sounding.io.grids import Grid
from sounding.models.ice.geometry import Cover
from sounding.models.ice.glacier import Boundary
from sounding.typing import Bools, Floats, Ints

_FRINGE = 1.5  # Cells of ice left between a region's edge and the sea that still make a front.
_WIDEST_GAP = 10  # Cells without velocities that a region is not trimmed for.


def without_icebergs(cover: Grid) -> Grid:
    """Turn to ocean the floating ice that touches nothing else, not even the grid's edge."""
    floating = cover.values == Cover.FLOATING
    holds = ~floating & (cover.values != Cover.OCEAN)
    labels, _ = ndimage.label(floating)
    held = np.isin(labels, labels[ndimage.binary_dilation(holds, border_value=1)])
    return cover.like(np.where(floating & ~held, np.int8(Cover.OCEAN), cover.values))


def surveyed(cover: Grid, speeds: Grid) -> Bools:
    """The convex hull of the velocities, and narrow gaps out from it to the ice's edge.

    Gaps among the data stay in, since cutting them out would hold their sides to fixed velocities.
    """
    known = speeds.like(np.isfinite(speeds.values)).onto(cover, False).values
    rim = known & ~ndimage.binary_erosion(known)
    known = known | within(shapely.multipoints(cover.centres(rim)).convex_hull, cover)
    width = round(_WIDEST_GAP * max(1, speeds.spacing / cover.spacing)) | 1
    closed = ndimage.grey_closing(known | (cover.values < Cover.GROUNDED), width, mode="nearest")
    return closed & ndimage.maximum_filter(known, 2 * width)


def within(polygon: shapely.Geometry, grid: Grid) -> Bools:
    return shapely.contains_xy(polygon, grid.x[None, :], grid.y[:, None])


class Surroundings:
    """The cells that border the modelled ice, each with the kind of boundary that it makes."""

    def __init__(self, cover: Grid, modelled: Bools, fringe: float = 0.0) -> None:
        """Ice left out within `fringe` metres of the sea does not hide the sea from an edge."""
        ocean, ice = cover.values == Cover.OCEAN, cover.values >= Cover.GROUNDED
        self.left_out, self.reach = (
            cover.like(ice & ~modelled),
            max(_FRINGE * cover.spacing, fringe),
        )
        coastal = ocean.any() & (
            ndimage.distance_transform_edt(~ocean, cover.spacing) <= self.reach
        )
        # A ring of cells round the grid stands for whatever it was cut from.
        outside = np.pad(~(ice & (modelled | coastal)), 1, constant_values=True)
        bordering = outside & ndimage.maximum_filter(~outside, 5)
        x, y = (np.pad(axis, 1, "reflect", reflect_type="odd") for axis in (cover.x, cover.y))
        padded = Grid(x, y, np.pad(cover.values, 1, constant_values=Cover.UNKNOWN))
        self.points, kinds = padded.centres(bordering), padded.values[bordering]
        choices = [Boundary.FRONT, Boundary.LAND]
        self.kinds = np.select([kinds == Cover.OCEAN, kinds == Cover.LAND], choices, Boundary.FIXED)

    def classify(self, mesh: Mesh) -> Ints:
        """Each boundary edge takes the kind of the nearest such cell outside the mesh."""
        normals = mesh.normals[mesh.on_boundary]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        middles: Floats = mesh.points[mesh.boundary_edges].mean(axis=1)
        outside = mesh.locate(self.points) < 0
        outside |= ~outside.any()
        _, nearest = KDTree(self.points[outside]).query(
            middles + normals * self.left_out.spacing / 2
        )
        # A cut that runs into the front has the sea close by, but looks out over ice.
        view = [middles + normals * self.reach * share for share in (0.4, 0.8, 1.2)]
        cut = np.all([self.left_out.nearest(points, True) for points in view], axis=0)
        return np.where(cut, Boundary.FIXED, self.kinds[outside][nearest])


def held_part(mesh: Mesh, surroundings: Surroundings, grounded: Bools) -> Mesh | None:
    """Drop the pieces that neither rest on the bed nor meet a boundary of given velocity."""
    anchored = grounded.copy()
    edge_cells = np.nonzero(mesh.on_boundary)[0]
    anchored[edge_cells[surroundings.classify(mesh) != Boundary.FRONT]] = True
    labels = pieces(mesh)
    held = np.isin(labels, labels[anchored])
    return mesh if held.all() else submesh(mesh, held) if held.any() else None
