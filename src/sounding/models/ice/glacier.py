"""A glacier as it is today: its mesh, its geometry and what holds its edges."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sounding import plotting
from sounding.errors import InputError
from sounding.fields.atlas import Atlas
from sounding.fields.mesh import Mesh
from sounding.models.ice.flotation import draught, flotation_thickness
from sounding.typing import Array, Floats


class Boundary(IntEnum):
    FIXED = 0  # The velocity is given, and ice that flows in has the edge's first thickness.
    FRONT = 1  # A calving front, pushed on by the sea.
    FREE_SLIP = 2  # No flow across and no drag along.
    LAND = 3  # The velocity is given, and no ice flows in.


_COLOURS = (plotting.ORANGE, plotting.BLUE, plotting.GREEN, "black")

# Where each field lives, and its unit.
_FIELDS = {
    "bed": (("node",), "m"),
    "thickness": (("cell",), "m"),
    "velocity": (("node", "component"), "m year-1"),
    "boundary": (("boundary_edge",), "1"),
    "map_scale": (("cell",), "1"),
}


@dataclass(frozen=True, eq=False)
class Glacier:
    """Lengths are in metres and time in years. A number stands for a uniform field.

    `bed` is at the nodes, up from sea level, and `thickness` is on the cells. `velocity`
    (nodes, 2) has no gaps; it gives the values on fixed boundaries, and a first guess elsewhere.
    `boundary` has one `Boundary` for each of `mesh.boundary_edges`. `map_scale` is length on the
    map over length on the ground, for each cell.
    """

    mesh: Mesh
    bed: Array
    thickness: Array
    velocity: Array = 0.0
    boundary: Array = Boundary.FIXED
    map_scale: Array = 1.0
    ice_density: float = 917.0
    water_density: float = 1027.0
    crs: str = ""

    def __post_init__(self) -> None:
        sizes = {
            "node": len(self.mesh.points),
            "cell": len(self.mesh.triangles),
            "boundary_edge": len(self.mesh.boundary_edges),
            "component": 2,
        }
        for name, (dims, _) in _FIELDS.items():
            values = np.asarray(getattr(self, name), int if name == "boundary" else float)
            shape = tuple(sizes[dim] for dim in dims)
            if values.shape not in ((), shape, shape[1:]) or not np.isfinite(values).all():
                remedy = f"Give a number, or finite values of shape {shape}, one per {dims[0]}"
                raise InputError(f"has shape {values.shape}, or gaps", remedy, place=name)
            object.__setattr__(self, name, np.broadcast_to(values, shape).copy())
        if self.thickness.min() <= 0 or not np.isin(self.boundary, list(Boundary)).all():
            raise InputError("a glacier needs a positive thickness, and a Boundary on each edge")

    @property
    def height_above_flotation(self) -> Floats:
        """On each cell; negative where the ice floats."""
        bed, ratio = self.mesh.to_cells(self.bed), self.ice_density / self.water_density
        return self.thickness - flotation_thickness(bed, ratio)

    @property
    def surface(self) -> Floats:
        freeboard = self.thickness - draught(self.thickness, self.ice_density / self.water_density)
        return np.maximum(self.mesh.to_cells(self.bed) + self.thickness, freeboard)

    @property
    def outline(self) -> xr.DataArray:
        """The height above flotation at the nodes, which is zero on the grounding line."""
        height = self.mesh.to_nodes(self.height_above_flotation)
        return xr.DataArray(
            height, dims="node", attrs={"long_name": "height above flotation", "units": "m"}
        )

    def plot(self) -> Figure:
        """The mesh and its boundaries, beside the thickness."""
        atlas = Atlas(self.mesh.attach(xr.Dataset({"outline": self.outline})))
        figure, (left, right) = atlas.panels(1, 2)
        width = min(0.3, 15 / np.sqrt(len(self.thickness)))
        left.triplot(*self.mesh.points.T / 1e3, self.mesh.triangles, color="0.25", linewidth=width)
        for kind in np.unique(self.boundary):
            edges = self.mesh.points[self.mesh.boundary_edges[self.boundary == kind]] / 1e3
            name = Boundary(kind).name.lower().replace("_", " ")
            left.add_collection(LineCollection(edges, color=_COLOURS[kind], lw=1.8, label=name))
        atlas.frame(left, "mesh")
        left.legend(fontsize=8, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
        atlas.draw(right, atlas.image(self.thickness), "thickness", "m", cmap="viridis")
        return figure

    def to_dataset(self) -> xr.Dataset:
        dataset = xr.Dataset(coords={"component": ["x", "y"]})
        for name, (dims, unit) in _FIELDS.items():
            dataset[name] = (dims, getattr(self, name), {"units": unit})
        dataset["boundary"].attrs = {
            "flag_values": [int(kind) for kind in Boundary],
            "flag_meanings": " ".join(kind.name.lower() for kind in Boundary),
        }
        return self.mesh.attach(dataset).assign_attrs(
            ice_density=self.ice_density, water_density=self.water_density, crs=self.crs
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        constants = {key: dataset.attrs[key] for key in ("ice_density", "water_density", "crs")}
        fields: dict[str, Array] = {name: dataset[name].values for name in _FIELDS}
        return cls(Mesh.from_dataset(dataset), **fields, **constants)
