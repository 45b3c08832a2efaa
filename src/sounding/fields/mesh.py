"""A mesh of triangles in the plane, and its geometry."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from matplotlib.tri import Triangulation
from scipy import sparse

from sounding.errors import InputError
from sounding.typing import Array, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Mesh:
    """Points (nodes, 2) and triangles (cells, 3), which are stored anticlockwise.

    Side `i` of a cell faces its corner `i`. On a periodic mesh `twin` maps each node to the one
    node that stands for all its images.
    """

    points: Floats
    triangles: Ints
    twin: Ints | None = None

    def __post_init__(self) -> None:
        points, triangles = np.asarray(self.points, float), np.array(self.triangles, int)
        corners = points[triangles]
        first, second = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
        turn = first[0] * second[1] - first[1] * second[0]
        if not (np.abs(turn) > 0).all():
            flat = np.argmin(np.abs(turn))
            raise InputError(f"triangle {flat} of the mesh has no area", "Remove or mend it")
        triangles[turn < 0] = triangles[turn < 0, ::-1]
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "triangles", triangles)

    @classmethod
    def rectangle(cls, size: tuple[float, float], squares: tuple[int, int]) -> Self:
        """A regular mesh with a corner at the origin, each square cut along its rising diagonal."""
        x, y = (np.linspace(0, length, n + 1) for length, n in zip(size, squares, strict=True))
        node = np.arange(x.size * y.size).reshape(y.size, x.size)
        sw, se, nw, ne = node[:-1, :-1], node[:-1, 1:], node[1:, :-1], node[1:, 1:]
        triangles = np.stack([sw, se, ne, sw, ne, nw], axis=-1).reshape(-1, 3)
        return cls(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2), triangles)

    def periodic(self, x: bool = True, y: bool = True) -> Self:
        """Join opposite sides of a rectangular mesh."""
        unit = np.round((self.points - self.points.min(0)) / np.ptp(self.points, axis=0), 9)
        wrapped = np.where([x, y] & (unit == 1), 0, unit)
        _, first, group, images = np.unique(
            wrapped, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        if (images[group][([x, y] & (wrapped == 0)).any(axis=1)] < 2).any():
            raise InputError("nodes on opposite sides do not match", "Give a periodic mesh")
        return type(self)(self.points, self.triangles, first[group])

    def __reduce__(self) -> tuple[type, tuple[Floats, Ints, Ints | None]]:
        # What is cached cannot all be sent to another process.
        return type(self), (self.points, self.triangles, self.twin)

    def __repr__(self) -> str:
        return f"Mesh({len(self.points)} nodes, {len(self.triangles)} cells)"

    @cached_property
    def centroids(self) -> Floats:
        return self.to_cells(self.points)

    @cached_property
    def sides(self) -> Ints:
        """The two nodes of each side: (cells, 3, 2)."""
        return self.triangles[:, [[1, 2], [2, 0], [0, 1]]]

    @cached_property
    def normals(self) -> Floats:
        """Outward normals, each as long as its side: (cells, 3, 2)."""
        along = self.points[self.sides[..., 1]] - self.points[self.sides[..., 0]]
        return along[..., ::-1] * [1, -1]

    @cached_property
    def areas(self) -> Floats:
        first, second = self.normals[:, 0].T, self.normals[:, 1].T
        return (first[0] * second[1] - first[1] * second[0]) / 2

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of each corner's linear basis function: (cells, 3, 2)."""
        return -self.normals / (2 * self.areas[:, None, None])

    @cached_property
    def distinct(self) -> Ints:
        """The node that stands for each node: itself, unless the mesh is periodic."""
        return np.arange(len(self.points)) if self.twin is None else self.twin

    @cached_property
    def patch_areas(self) -> Array:
        """The area of all the cells round each node."""
        corners = self.distinct[self.triangles].ravel()
        return np.bincount(corners, self.areas.repeat(3))[self.distinct]

    def to_cells(self, nodal: Floats) -> Floats:
        return nodal[self.triangles].mean(axis=1)

    def to_nodes(self, values: Floats) -> Floats:
        """Average values on the cells, or at their corners, by area round each node."""
        weighted = self.areas[:, None] * values.reshape(len(self.areas), -1) * np.ones(3)
        totals = np.bincount(self.distinct[self.triangles].ravel(), weighted.ravel())
        return totals[self.distinct] / self.patch_areas

    def neighbours(self, wrap: bool = True) -> Ints:
        """The cell across each side, or -1. With `wrap`, periodic sides have neighbours too."""
        nodes = self.distinct[self.sides] if wrap else self.sides
        start, end = nodes.reshape(-1, 2).T
        keys, opposite = start * len(self.points) + end, end * len(self.points) + start
        order = np.argsort(keys)
        match = order[np.searchsorted(keys, opposite, sorter=order).clip(max=len(keys) - 1)]
        return np.where(keys[match] == opposite, match // 3, -1).reshape(-1, 3)

    @cached_property
    def on_boundary(self) -> Bools:
        """Which sides have no neighbour: (cells, 3)."""
        return self.neighbours() < 0

    @cached_property
    def boundary_edges(self) -> Ints:
        """The two nodes of each boundary edge, with the mesh on its left."""
        return self.sides[self.on_boundary]

    @cached_property
    def triangulation(self) -> Triangulation:
        return Triangulation(self.points[:, 0], self.points[:, 1], self.triangles)

    def locate(self, points: Floats) -> Ints:
        """The cell that holds each point, or -1."""
        return np.asarray(self.triangulation.get_trifinder()(*points.T))

    def interpolation(self, points: Floats) -> sparse.csr_array:
        """The matrix that takes nodal values to points. A point outside gets an empty row."""
        located = self.locate(points)
        inside = located >= 0
        cells = located[inside]
        offsets = points[inside] - self.centroids[cells]
        weights = 1 / 3 + np.einsum("pcx,px->pc", self.gradients[cells], offsets)
        entries = (np.repeat(np.flatnonzero(inside), 3), self.triangles[cells].ravel())
        return sparse.csr_array((weights.ravel(), entries), (len(points), len(self.points)))

    def to_dataset(self) -> xr.Dataset:
        """The mesh in the UGRID convention, with dimensions `node` and `cell`."""
        topology = {
            "cf_role": "mesh_topology",
            "topology_dimension": 2,
            "node_coordinates": "node_x node_y",
            "face_node_connectivity": "cell_nodes",
            "face_dimension": "cell",
        }
        connectivity = {"cf_role": "face_node_connectivity", "start_index": 0}
        dataset = xr.Dataset(
            {
                "topology": ((), 0, topology),
                "cell_nodes": (("cell", "corner"), self.triangles.astype("int32"), connectivity),
            }
        )
        for axis, values in zip("xy", self.points.T, strict=True):
            attrs = {"standard_name": f"projection_{axis}_coordinate", "units": "m"}
            dataset[f"node_{axis}"] = ("node", values, attrs)
        return dataset if self.twin is None else dataset.assign(twin=("node", self.twin))

    def attach(self, fields: xr.Dataset) -> xr.Dataset:
        """The fields and the mesh together, with each field's place on it declared."""
        tagged = fields.copy()
        for field in tagged.data_vars.values():
            for dim, location in (("node", "node"), ("cell", "face")):
                if dim in field.dims:
                    field.attrs |= {"mesh": "topology", "location": location}
        return tagged.merge(self.to_dataset())

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        points = np.column_stack([dataset["node_x"], dataset["node_y"]])
        twin = dataset["twin"].values if "twin" in dataset else None
        return cls(points, dataset["cell_nodes"].values, twin)
