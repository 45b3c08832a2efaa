"""The ice sheet as a simulator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sounding.errors import InputError, suggest
from sounding.fields.diagnostic import Diagnostic
from sounding.fields.elements import QUADRATURE, Rows, rows
from sounding.fields.equation import Equation
from sounding.fields.matern import MaternField
from sounding.fields.pde import PDE, Change, Quantity
from sounding.fields.space import Space
from sounding.models.ice.boundaries import boundary_edges, inflow_thickness, velocity_space
from sounding.models.ice.climate import Climate
from sounding.models.ice.constants import MASS_PER_MM
from sounding.models.ice.glacier import Glacier
from sounding.models.ice.gravity import relief
from sounding.models.ice.momentum import MidwayMomentum, Momentum
from sounding.models.ice.priors import (
    SHORTEST_LENGTH,
    STIFFNESS,
    WIDEST,
    default_scales,
    typical_drag,
)
from sounding.models.ice.quantities import volume_above_flotation
from sounding.models.ice.sliding import DRAG_UNITS, SlidingLaw, sliding_law
from sounding.models.ice.transport import Thinning, Transport
from sounding.problem.prior import Prior
from sounding.typing import Array

UNITS = {
    "stiffness": "Pa^(1/2) year^(1/6)",
    "velocity": "m year-1",
    "thickness": "m",
    "thinning": "m year-1",
    "midway_thickness": "m",
}


class IceSheet(PDE):
    """Shallow-shelf flow. Its inputs are `drag` (α) and `stiffness` (β), and its output `velocity`.

    The `drag` and `stiffness` given here serve where a run gives none, and as the prior's means.
    `quantities` adds to those that are forecast. The last three options change the discretisation:
    the `degree` of the quadrature (2 or 4), whether each step takes its velocity from its
    `midpoint` or its start, and whether ice crosses periodic sides or leaves through them.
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
        midpoint: bool = True,
        periodic_thickness: bool = True,
    ) -> None:
        if degree not in QUADRATURE:
            raise InputError(f"it is {degree}", "Give 2 or 4", place="degree")
        self.glacier, self.climate = glacier, climate or Climate()
        self.sliding, self.outline = sliding_law(sliding), glacier.outline
        state = _state(glacier, self.climate, periodic_thickness)
        state |= dict.fromkeys(Momentum.inputs, np.zeros_like(glacier.bed))

        steady = Equation(Momentum(self.sliding, degree), velocity_space(glacier))
        spaces, melt = _transport_spaces(state["neighbours"]), self.climate.melt_law
        stepping = [Equation(Transport(melt=melt), *spaces), steady]
        if midpoint:
            stepping = [
                Equation(Transport("midway_thickness", share=0.5, melt=melt), *spaces),
                Equation(MidwayMomentum(self.sliding, degree), steady.space),
                Equation(Transport(melting="midway_thickness", melt=melt), *spaces),
            ]
        rise = -glacier.ice_density / MASS_PER_MM
        built_in: dict[str, Quantity | Change] = {
            "sea_level": Change("volume_above_flotation", rise, "mm"),
            "volume_above_flotation": Quantity(volume_above_flotation, "m3"),
        }
        units = UNITS | {"drag": DRAG_UNITS.get(self.sliding, "1")}
        super().__init__(glacier.mesh, state, steady, stepping, built_in, units)
        self.diagnostics["thinning"] = Diagnostic(Thinning(melt), steady.space)
        drag = typical_drag(glacier, self.sliding) if drag is None else drag
        self.state = self.with_inputs({"drag": drag, "stiffness": stiffness})
        for name, quantity in (quantities or {}).items():
            self.add_quantity(name, quantity)

    def field(
        self, name: str, *, mean: Array = None, sd: float | None = None, length: float | None = None
    ) -> MaternField:
        """The prior of `drag` or `stiffness`, whose scales, if left out, the evidence chooses."""
        if name not in self.unknown_fields:
            afloat = "the drag has no effect, because all the ice floats"
            problem = afloat if name == "drag" else f"the model has no field '{name}'"
            raise InputError(problem, suggest(name, self.unknown_fields))
        mean = self.with_inputs({} if mean is None else {name: mean})[name]
        usual_sd, usual_length = default_scales(self.glacier, name, mean)
        if length is not None and length < SHORTEST_LENGTH:
            raise InputError(f"it is {length:g} m", "Give it in metres", place=f"{name}.length")
        infer = [key for key, given in {"sd": sd, "length": length}.items() if given is None]
        sd, length = usual_sd if sd is None else sd, length or usual_length
        most = WIDEST * usual_sd
        return MaternField(self.mesh, mean, sd, length, positive=True, infer=infer, most_sd=most)

    @property
    def unknown_fields(self) -> list[str]:
        """Those that can be calibrated: both, unless all the ice floats."""
        grounded = (self.glacier.height_above_flotation > 0).any()
        return ["drag", "stiffness"] if grounded else ["stiffness"]

    def prior(self) -> Prior:
        return Prior(**{name: self.field(name) for name in self.unknown_fields})


def _transport_spaces(neighbours: Rows) -> tuple[Space, Space]:
    """Each cell's equation reads itself and its neighbours."""
    cells = np.arange(len(neighbours[0]))
    stencil = np.array([cells, *(np.where(across < 0, cells, across) for across in neighbours)])
    return Space.free(stencil), Space.free(cells[None])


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
        "midway_thickness": glacier.thickness,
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
        "inflow_thickness": inflow_thickness(glacier).T.copy(),
    } | climate.on_cells(len(area))
