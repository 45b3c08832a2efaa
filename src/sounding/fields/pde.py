"""A simulator that is a PDE with a sparse residual."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.fields.diagnostic import Diagnostic
from sounding.fields.elements import Elements, rows
from sounding.fields.equation import Equation
from sounding.fields.kernels import State
from sounding.fields.mesh import Mesh
from sounding.fields.time_steps import substeps
from sounding.fields.transient import Trajectory
from sounding.precision import try_function
from sounding.problem.simulator import Simulator
from sounding.typing import Array, Floats, Ints


@dataclass(frozen=True)
class Quantity:
    """A number to forecast: a JAX function of the state."""

    function: Callable[[State], Array]
    unit: str


@dataclass(frozen=True)
class Change:
    """`factor` times the change in another quantity since the start. It needs no adjoint."""

    of: str
    factor: float
    unit: str

    def __call__(self, series: Floats) -> Floats:
        """From the other's values or derivatives, with time last. Adding 0 clears a signed zero."""
        return self.factor * (series - series[..., :1]) + 0.0


class PDE(Simulator):
    """A steady equation, which is calibrated, and the equations that step it through time.

    `state` holds every field, with a default for each input and a first guess for each unknown.
    It gains `elements`, the cells' `x` and `y`, `time_step`, and the `time` at the step's end.
    """

    # A nodal field whose zero contour is drawn on maps.
    outline: xr.DataArray | None = None

    def __init__(
        self,
        mesh: Mesh,
        state: State,
        steady: Equation,
        stepping: Sequence[Equation] = (),
        quantities: Mapping[str, Quantity | Change] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.mesh, self.steady, self.stepping = mesh, steady, stepping
        x, y = rows(mesh.centroids)
        self.state: dict[str, Any] = {
            "elements": Elements.of(mesh),
            "x": x,
            "y": y,
            "time": 0.0,
            "time_step": 0.0,
        }
        self.state |= {steady.shift: np.zeros(steady.space.index.shape), **state}
        self.quantities, self.units = dict(quantities or {}), dict(units or {})
        self.diagnostics: dict[str, Diagnostic] = {}

    @property
    def anchored(self) -> set[str]:
        """The quantities whose change is forecast too. Their first values are taken as exact."""
        return {q.of for q in self.quantities.values() if isinstance(q, Change)}

    def add_quantity(self, name: str, quantity: Quantity) -> None:
        if name in self.quantities or not isinstance(quantity, Quantity):
            remedy = "Give a Quantity(function, unit), under a name of its own"
            raise InputError("is taken, or is not a quantity", remedy, place=name)
        value = try_function(quantity.function, f"the quantity '{name}'", self.state)
        if not (isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind == "f"):
            raise InputError("is not one real number", "Return one, such as a sum", place=name)
        self.quantities[name] = quantity

    def with_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The state with these inputs: numbers, or values at the nodes."""
        nodes, names = len(self.mesh.points), self.steady.physics.inputs
        for name, value in inputs.items():
            if name not in names:
                raise InputError(f"the model has no input '{name}'", suggest(name, names))
            if np.shape(value) not in ((), (nodes,)) or not np.isfinite(value).all():
                remedy = f"Give a number, or {nodes} finite values"
                raise InputError("does not fit the mesh", remedy, place=name)
        return self.state | {name: np.full(nodes, value, float) for name, value in inputs.items()}

    def __call__(self, **inputs: Any) -> xr.Dataset:
        """The steady solution."""
        name = self.steady.unknown
        return xr.Dataset({name: self.label(name, self.steady.solve(self.with_inputs(inputs))[0])})

    def evolve(self, years: float, time_step: float, **inputs: Any) -> Trajectory:
        """Run forwards from the steady solution, measuring the quantities after every step."""
        start = self.with_inputs(inputs)
        start[self.steady.unknown], _ = self.steady.solve(start)
        steps = substeps(np.array([0, years]), time_step)[0]
        return self.trajectory(start, np.linspace(0, years, steps + 1), np.ones(steps, int))

    def trajectory(self, start: State, times: Floats, counts: Ints, **options: Any) -> Trajectory:
        functions = {k: q.function for k, q in self.quantities.items() if isinstance(q, Quantity)}
        run = Trajectory(self.stepping, functions, start, times, counts, **options)
        changes = {k: q for k, q in self.quantities.items() if isinstance(q, Change)}
        run.values |= {name: change(run.values[change.of]) for name, change in changes.items()}
        return run

    def on_mesh(self, dataset: xr.Dataset) -> xr.Dataset:
        """Add the mesh, and any line that maps should show, to a dataset of fields."""
        return self.mesh.attach(
            dataset if self.outline is None else dataset.assign(outline=self.outline)
        )

    def label(self, name: str, values: Array, *leading: str) -> xr.DataArray:
        """A field with its dimensions and unit."""
        where = "node" if values.shape[len(leading)] == len(self.mesh.points) else "cell"
        dims = (*leading, where, "component")[: values.ndim]
        attrs = {"long_name": name.replace("_", " "), "units": self.units.get(name, "1")}
        return xr.DataArray(values, dims=dims, attrs=attrs)
