"""Where a glacier's mesh is fine: at the grounding line and front, and where the ice deforms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import KDTree

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.fields.meshing import CELL_AREA, MOST_CELLS, triangulate, with_count
from sounding.fields.outlines import GRADING, Size
from sounding.io.grids import Grid
from sounding.models.ice.geometry import Cover
from sounding.typing import Bools, Floats

CONTRAST = 5.0  # The largest size over the finest, unless `resolution` sets the finest.
_FAST_QUANTILE = 0.97  # Ice that deforms faster than this share of the rest gets the finest size.
_SLOWEST_REFINED = 1e-3  # A strain rate, per year.
_BAND = 1.5  # Edges of the finest size on each side of a margin.
_MARGINS_SHARE = 0.8  # The most that they may take of a given number of cells.
_SAMPLES = 200_000


class Refinement:
    """Meshes of an area, given the ice `modelled` on the grid `cover` and its velocity grids."""

    def __init__(
        self, area: shapely.Geometry, cover: Grid, modelled: Bools, velocity: list[Grid]
    ) -> None:
        self.area, self.spacing = area, cover.spacing
        centres = cover.centres(modelled)
        self.samples = centres[:: len(centres) // _SAMPLES + 1].copy()
        self.strain = _strain_rate(*velocity)
        fast = np.quantile(self.strain.linear(self.samples), _FAST_QUANTILE)
        self.fast = max(float(fast), _SLOWEST_REFINED)
        self.margins = _margins(cover).intersection(area.buffer(cover.spacing, quad_segs=2))

    def size(self, finest: float, largest: float) -> Size:
        tree = KDTree(shapely.get_coordinates(self.margins.segmentize(finest / 2)))

        def size(points: Floats) -> Floats:
            by_strain = largest / (1 + (CONTRAST - 1) * self.strain.linear(points) / self.fast)
            distance = tree.query(points, distance_upper_bound=2 * largest / GRADING)[0]
            return np.minimum(by_strain, finest + GRADING * (distance - _BAND * finest)).clip(
                min=finest
            )

        return size

    def expected_cells(self, finest: float, largest: float) -> float:
        density = np.mean(self.size(finest, largest)(self.samples) ** -2.0) / CELL_AREA
        return float(self.area.area * density)

    def largest_for(self, cells: int) -> float:
        """About the largest size of a mesh with this many cells and the usual contrast."""
        largest = 2 * np.sqrt(self.area.area / cells / CELL_AREA)
        for _ in range(3):
            largest *= np.sqrt(self.expected_cells(largest / CONTRAST, largest) / cells)
        return float(largest)

    def by_resolution(self, finest: float, usual_cells: int) -> Mesh:
        """A fine resolution is spent on the margins: the interior stays as in the usual mesh."""
        largest = max(CONTRAST * finest, min(self.largest_for(usual_cells), 3 * CONTRAST * finest))
        # The first test is a bound that costs nothing, however small the resolution.
        too_many = self.area.area / largest**2 > MOST_CELLS
        if too_many or self.expected_cells(finest, largest) > MOST_CELLS:
            problem = f"{finest:g} m would need more than {MOST_CELLS:,} triangles"
            raise InputError(
                problem, "Give a larger size in metres, or a smaller region", place="resolution"
            )
        return triangulate(self.area, self.size(finest, largest), finest)

    def by_count(self, cells: int, resolution: float | None, prune: Callable[[Mesh], Mesh]) -> Mesh:
        """A mesh that has `cells` triangles once it is pruned."""
        if resolution is not None:
            self._require_room(cells, resolution)

        def build(largest: float) -> Mesh:
            finest = largest / CONTRAST if resolution is None else min(resolution, largest)
            return prune(triangulate(self.area, self.size(finest, largest), finest))

        return with_count(build, cells, self.largest_for(cells))

    def _require_room(self, cells: int, resolution: float) -> None:
        # Sizes grow steadily away from a margin, which fixes the count along each metre of it.
        shore = (self.margins.buffer(self.spacing, quad_segs=2) & self.area).area / self.spacing
        least = shore * (_BAND + 1 / GRADING) / (CELL_AREA * resolution) / _MARGINS_SHARE
        if least > cells:
            problem = (
                f"{resolution:g} m along the grounding line and front takes about {least:,.0f}"
            )
            remedy = "Raise `elements` or `resolution`, or give only one of them"
            raise InputError(f"{problem} triangles, not {cells:,}", remedy, place="resolution")


def _strain_rate(u: Grid, v: Grid) -> Grid:
    """The effective strain rate, smoothed over a few cells to quieten the data's noise."""
    (u_y, u_x), (v_y, v_x) = (
        np.gradient(grid.values, float(u.y[1] - u.y[0]), float(u.x[1] - u.x[0])) for grid in (u, v)
    )
    parts = [
        ndimage.gaussian_filter(np.nan_to_num(u.like(part).filled().values), 1.0)
        for part in (u_x, v_y, (u_y + v_x) / 2)
    ]
    along, across, shear = parts
    rate = np.sqrt(np.abs(along**2 + across**2 + along * across + shear**2))
    return u.like(ndimage.gaussian_filter(rate, 1.0))


def _margins(cover: Grid) -> shapely.Geometry:
    """The grounding line and the calving front."""
    lines: list[Any] = []
    for one, other in [
        (cover.values == Cover.GROUNDED, cover.values == Cover.FLOATING),
        (cover.values >= Cover.GROUNDED, cover.values == Cover.OCEAN),
    ]:
        sides = np.ma.masked_array(one, ~(one | other), dtype="float32")
        lines += contour_generator(cover.x, cover.y, sides, line_type="Separate").lines(0.5)
    return shapely.MultiLineString(lines)
