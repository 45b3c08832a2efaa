"""A glacier as it is today: its mesh, its geometry and what holds its edges."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import xarray as xr

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.typing import Array


class Boundary(IntEnum):
    FIXED = 0  # The velocity is given, and ice that flows in has the edge's first thickness.
    FRONT = 1  # A calving front, pushed on by the sea.
    FREE_SLIP = 2  # No flow across and no drag along.
    LAND = 3  # The velocity is given, and no ice flows in.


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

    def to_dataset(self) -> xr.Dataset:
        dataset = self.mesh.to_dataset().assign_coords(component=["x", "y"])
        for name, (dims, unit) in _FIELDS.items():
            dataset[name] = (dims, getattr(self, name), {"units": unit})
        dataset["boundary"].attrs = {
            "flag_values": [int(kind) for kind in Boundary],
            "flag_meanings": " ".join(kind.name.lower() for kind in Boundary),
        }
        return dataset.assign_attrs(
            ice_density=self.ice_density, water_density=self.water_density, crs=self.crs
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        constants = {key: dataset.attrs[key] for key in ("ice_density", "water_density", "crs")}
        fields = {name: dataset[name].values for name in _FIELDS}
        return cls(Mesh.from_dataset(dataset), **fields, **constants)
