"""Outlines to mesh: traced from a mask, rid of detail too fine to resolve, and cut into edges."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import shapely
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import Delaunay

from sounding.io.grids import Grid
from sounding.io.regions import rectangle
from sounding.typing import Floats, Ints

# The wanted length of an edge near each of some points.
Size: TypeAlias = Callable[[Floats], Floats]

GRADING = 0.35  # How much longer edges may grow with each unit of distance.
_BLUR = 0.6  # In cells: enough to round a staircase, and little enough to keep a line of cells.
_SHARP = np.radians(50)


def trace(mask: Grid) -> shapely.Geometry:
    """The area of a mask's true cells, without the staircase along its edge."""
    x, y = (np.pad(axis, 1, "reflect", reflect_type="odd") for axis in (mask.x, mask.y))
    blurred = ndimage.gaussian_filter(np.pad(mask.values, 1, "edge").astype("float32"), _BLUR)
    contours = contour_generator(x, y, blurred, fill_type="OuterOffset").filled(0.5, 2.0)
    pieces = [np.split(points, offsets[1:-1]) for points, offsets in zip(*contours, strict=True)]
    area = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in pieces])
    return _valid(area).intersection(rectangle(mask.box))


def resolvable(area: shapely.Geometry, finest: float) -> list[shapely.Polygon]:
    """The pieces of an area, without the gaps, necks, holes and specks that edges would miss."""
    radius = 0.3 * finest
    area = area.simplify(finest / 30)
    for distance in (radius, -2 * radius, radius):
        area = area.buffer(distance, join_style="mitre", mitre_limit=1.5)
    least = 2 * finest**2
    pieces = [
        shapely.Polygon(
            piece.exterior, [r for r in piece.interiors if shapely.Polygon(r).area > least]
        )
        for piece in shapely.get_parts(area)
        if piece.area > 2 * least
    ]
    return list(shapely.get_parts(shapely.union_all(pieces).simplify(finest / 30)))


def divide(piece: shapely.Polygon, size: Size, finest: float) -> shapely.Geometry:
    """The polygon with its sides cut to size, and shorter wherever it or a gap in it is narrow."""
    rings = [shapely.get_coordinates(r) for r in shapely.get_rings(piece.segmentize(finest / 4))]
    points = np.vstack([ring[:-1] for ring in rings])
    lengths = np.minimum(size(points), np.maximum(1.5 * _clearance(points), finest))
    by_ring = np.split(lengths, np.cumsum([len(ring) - 1 for ring in rings])[:-1])
    shell, *holes = (_divide_ring(*pair) for pair in zip(rings, by_ring, strict=True))
    return _valid(shapely.Polygon(shell, holes))


def _valid(area: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(area, method="structure", keep_collapsed=False)


def _clearance(points: Floats) -> Floats:
    """The radius of the smallest empty circle through each point: half the local width."""
    triangles = Delaunay(points - points.mean(axis=0), qhull_options="QJ").simplices
    sides = points[triangles] - points[np.roll(triangles, 1, axis=1)]
    twice_area = np.abs(sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0])
    lengths = np.linalg.norm(sides, axis=2)
    radii = lengths.prod(axis=1) / np.maximum(2 * twice_area, 1e-12 * lengths.max() ** 2)
    # Three neighbours along the outline measure a kink in it, and not a width.
    radii[np.ptp(triangles, axis=1) <= 8] = np.inf
    clearance = np.full(len(points), np.inf)
    np.minimum.at(clearance, triangles, radii[:, None])
    return clearance


def _divide_ring(ring: Floats, lengths: Floats) -> Floats:
    """Nodes round a closed ring: at its sharp corners, and evenly by `lengths` between them."""
    steps = np.linalg.norm(np.diff(ring, axis=0), axis=1)
    edges = np.append(0, np.cumsum(steps / _graded(lengths, steps)))  # Edges so far, at each point.
    edges *= max(1, 4 / edges[-1])
    corners = edges[_corners(ring, edges)]
    stops = pairwise(np.append(corners, corners[0] + edges[-1]))
    at = np.concatenate([np.linspace(a, b, max(round(b - a), 1), endpoint=False) for a, b in stops])
    return np.column_stack([np.interp(at % edges[-1], edges, axis) for axis in ring.T])


def _graded(lengths: Floats, steps: Floats) -> Floats:
    """The largest lengths, up to those given, that change slowly round a ring."""
    laps, rise = np.tile(lengths, 3), GRADING * np.cumsum(np.tile(np.roll(steps, 1), 3))
    forwards = np.minimum.accumulate(laps - rise) + rise
    backwards = np.minimum.accumulate((laps + rise)[::-1])[::-1] - rise
    return np.minimum(forwards, backwards)[len(lengths) : 2 * len(lengths)]


def _corners(ring: Floats, edges: Floats) -> Ints:
    """The sharp corners, sharpest first, that leave room for an edge between them."""
    z = ring @ [1, 1j]
    behind, ahead = (np.interp((edges + step) % edges[-1], edges, z) for step in (-0.5, 0.5))
    # A corner that tracing has rounded is still sharp when seen from half an edge away.
    from_afar = np.angle((ahead - z) / (z - behind))[:-1]
    turn = np.abs([from_afar, np.angle(np.diff(z) / np.roll(np.diff(z), 1))]).max(axis=0)
    order = np.argsort(-turn, kind="stable")
    kept = [order[0]]
    for corner in order[turn[order] > _SHARP]:
        apart = np.abs(edges[kept] - edges[corner])
        if np.minimum(apart, edges[-1] - apart).min() > 0.7:
            kept.append(corner)
    return np.sort(kept)
