"""The ice sheet as a simulator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sounding.errors import InputError, suggest
from sounding.fields.elements import rows
from sounding.fields.equation import Equation
from sounding.fields.matern import MaternField
from sounding.fields.pde import PDE, Change, Quantity
from sounding.fields.space import Space
from sounding.models.ice.boundaries import boundary_edges, inflow_thickness, velocity_space
from sounding.models.ice.climate import Climate
from sounding.models.ice.constants import MASS_PER_MM
from sounding.models.ice.glacier import Glacier
from sounding.models.ice.gravity import relief
from sounding.models.ice.momentum import DampedMomentum, Momentum
from sounding.models.ice.priors import STIFFNESS, default_scales, typical_drag
from sounding.models.ice.quantities import volume_above_flotation
from sounding.models.ice.sliding import DRAG_UNITS, LAWS, SlidingLaw
from sounding.models.ice.transport import Transport
from sounding.problem.prior import Prior
from sounding.typing import Array


class IceSheet(PDE):
    """Shallow-shelf flow. Its inputs are `drag` (α) and `stiffness` (β), and its output `velocity`.

    The `drag` and `stiffness` given here serve where a run gives none, and as the prior's means.
    `quantities` adds to those that are forecast. The last three options change the discretisation:
    the `degree` of the quadrature (2 or 4), whether changes in velocity are `damped`, which
    allows long steps, and whether ice crosses periodic sides or leaves through them.
    """

    def __init__(
        self,
        glacier: Glacier,
        sliding: str | SlidingLaw = "weertman",
        climate: Climate | None = None,
        quantities: Mapping[str, Quantity] | None = None,
        *,
        drag: Array = None,
        stiffness: Array = STIFFNESS,
        degree: int = 2,
        damped: bool = True,
        periodic_thickness: bool = True,
    ) -> None:
        if isinstance(sliding, str) and sliding not in LAWS:
            raise InputError(f"unknown sliding law '{sliding}'", suggest(sliding, LAWS))
        self.glacier, self.climate = glacier, climate or Climate()
        self.sliding = LAWS[sliding] if isinstance(sliding, str) else sliding
        state = _state(glacier, self.climate, periodic_thickness)

        space, cells = velocity_space(glacier), np.arange(len(glacier.thickness))
        steady = Equation(Momentum(self.sliding, degree), space)
        moving = Equation(DampedMomentum(self.sliding, degree), space) if damped else steady
        stencil = np.array([cells, *(np.where(n < 0, cells, n) for n in state["neighbours"])])
        transport = Equation(Transport(), Space.free(stencil), Space.free(cells[None]))

        rise = -glacier.ice_density / MASS_PER_MM
        built_in: dict[str, Quantity | Change] = {
            "sea_level": Change("volume_above_flotation", rise, "mm"),
            "volume_above_flotation": Quantity(volume_above_flotation, "m3"),
        }
        units = {
            "drag": DRAG_UNITS.get(self.sliding, "1"),
            "stiffness": "Pa^(1/2) year^(1/6)",
            "velocity": "m year-1",
            "thickness": "m",
            "time": "year",
        }
        stepping = (transport, moving)
        super().__init__(
            glacier.mesh, state, steady, stepping, built_in | dict(quantities or {}), units
        )
        self.outline = glacier.outline
        drag = typical_drag(glacier, self.sliding) if drag is None else drag
        self.state = self.with_inputs({"drag": drag, "stiffness": stiffness})

    def field(self, name: str, **scales: float) -> MaternField:
        """The prior of `drag` or `stiffness`. `scales` replaces the default `sd` or `length`."""
        mean = self.state[name]
        scales = default_scales(self.glacier, name, mean) | scales
        return MaternField(self.mesh, mean, scales["sd"], scales["length"], positive=True)

    @property
    def unknown_fields(self) -> list[str]:
        """Those that are calibrated by default: both, unless all the ice floats."""
        grounded = (self.glacier.height_above_flotation > 0).any()
        return ["drag", "stiffness"] if grounded else ["stiffness"]

    def prior(self) -> Prior:
        return Prior(**{name: self.field(name) for name in self.unknown_fields})


def _state(glacier: Glacier, climate: Climate, periodic_thickness: bool) -> dict[str, Any]:
    mesh, scale = glacier.mesh, glacier.map_scale
    neighbours = mesh.neighbours(wrap=periodic_thickness)
    area = mesh.areas / scale**2
    # Both cells must agree on a side's length on the ground, or ice would be lost between them.
    side_scale = (scale[:, None] + np.where(neighbours < 0, scale[:, None], scale[neighbours])) / 2
    conduits = mesh.normals / (side_scale * area[:, None])[..., None]
    distinct = mesh.distinct[mesh.triangles]
    return {
        "velocity": glacier.velocity,
        "thickness": glacier.thickness,
        "bed": glacier.bed,
        "ice_density": float(glacier.ice_density),
        "water_density": float(glacier.water_density),
        "area": area,
        "conduits": [rows(conduits[:, side]) for side in range(3)],
        "neighbours": rows(neighbours),
        "distinct_corners": rows(distinct),
        "patch_areas": mesh.patch_areas,
        "relief": relief(glacier),
        "edges": boundary_edges(glacier),
        "inflow_thickness": rows(inflow_thickness(glacier)),
    } | climate.on_cells(len(area))
