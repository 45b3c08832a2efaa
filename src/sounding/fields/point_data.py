"""Observations, at scattered points, of a PDE's solution and of what follows from it."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from sounding.errors import InputError, suggest
from sounding.fields.pde import PDE
from sounding.fields.space import Space
from sounding.problem.checks import Check
from sounding.problem.observations import Observed
from sounding.typing import Floats, Ints


class PointData:
    """Values along `point`, with coordinates `x` and `y`. Gaps and points off the mesh are unused.

    Residuals are measured in units of `sd`: the error and the discrepancy combined.
    """

    def __init__(self, name: str, observed: Observed, pde: PDE) -> None:
        values, mesh, direct = observed.values, pde.mesh, name == pde.steady.unknown
        shape = pde.steady.space.index.shape[1:] if direct else ()
        layout = ("point", "component")[: 1 + len(shape)]
        if not (
            values.dims == layout and values.shape[1:] == shape and {"x", "y"} <= {*values.coords}
        ):
            remedy = f"Give a DataArray with dimensions {layout} and coordinates x and y"
            raise InputError("the observations do not match the field", remedy, place=name)
        if observed.correlation is not None and observed.correlation.ndim:
            remedy = "Give a distance, or leave it out to have it estimated"
            raise InputError("a field's errors cannot have a correlation matrix", remedy)
        self.correlation = float(observed.correlation or 0)
        self.components = int(np.prod(shape))
        self.points = np.column_stack([values["x"], values["y"]]).astype(float)
        self._at_points, self._mesh = mesh.interpolation(self.points), mesh
        operator = sparse.kron(self._at_points, sparse.eye_array(self.components), "csr")
        self._at_points = self._at_points @ Space.nodal(mesh).basis
        self.used = np.isfinite(values.values).ravel() & (operator.sum(axis=1) > 0.5)
        if not self.used.any():
            raise InputError("no observation lies on the mesh", "Check their coordinates")

        self.observed, self.count = observed, int(self.used.sum())
        self.values = values.values.ravel()[self.used]
        self.error = None if observed.error is None else observed.error.values.ravel()[self.used]
        discrepancy = observed.discrepancy.values.ravel()[self.used]
        self.sd = discrepancy if self.error is None else np.hypot(self.error, discrepancy)
        if self.error is None and not self.sd.any():
            self.sd = np.full(self.count, 1e-4 * np.sqrt(np.mean(self.values**2)))
        if not (self.sd > 0).all():
            raise InputError("an observation has no error at all", "Add a discrepancy")

        self.operator = operator[self.used]
        self.offset: Floats = np.zeros(self.count)
        if not direct:
            self.cells = mesh.locate(self.points[self.used])
            matrix, offset = pde.diagnostics[name].affine(pde.state)
            self.operator, self.offset = matrix[self.cells], offset[self.cells]

    @cached_property
    def stated(self) -> dict[str, Floats]:
        """The variances of the error and of the discrepancy, which has no favoured direction."""
        squares = self.observed.discrepancy.values.reshape(-1, self.components) ** 2
        mean = np.ma.masked_invalid(squares).mean(axis=1).filled(0).repeat(self.components)
        both = {"error": 0 * self.sd if self.error is None else self.error**2}
        both["discrepancy"] = mean[self.used]
        return {k: v for k, v in both.items() if v.any()} or {"error": self.sd**2}

    @cached_property
    def from_nodes(self) -> sparse.csr_array:
        """Takes a field for each component, one after another, to the data."""
        units = np.eye(self.components)[:, :, None]
        parts = [sparse.kron(self._at_points, unit) for unit in units]
        return sparse.hstack(parts, "csr")[self.used]

    def to_nodes(self, values: Floats) -> Floats:
        """The mean of a number for each datum round each distinct node, or else the nearest."""
        weights, nearest = self._gathering
        counts = weights.sum(axis=1)
        return np.where(counts > 1e-6, weights @ values / counts.clip(min=1e-6), values[nearest])

    @cached_property
    def _gathering(self) -> tuple[sparse.csr_array, Ints]:
        point, nodes = np.flatnonzero(self.used) // self.components, self._mesh.points
        nearest = KDTree(self.points[point]).query(nodes[np.unique(self._mesh.distinct)])[1]
        return abs(self._at_points[point].T).tocsr(), nearest

    def residuals(self, field: Floats) -> Floats:
        return (self.operator @ field.ravel() + self.offset - self.values) / self.sd

    def labelled(self, used: Floats, unit: str) -> xr.DataArray:
        """Numbers for the data that were used, laid out like the observations."""
        flat = np.full(self.used.shape, np.nan)
        flat[self.used] = used
        values = self.observed.values
        return xr.DataArray(flat.reshape(values.shape), values.coords, attrs={"units": unit})

    def misfit(self, residuals: Floats, widening: Floats) -> float:
        """The mean squared residual, over the stated errors or else the inferred ones."""
        errors = self.sd * widening
        if self.error is not None:
            errors = np.where(self.error > 0, self.error, self.sd)
        return float(np.mean((residuals * self.sd / errors) ** 2))

    def check(self, residuals: Floats, widening: Floats) -> Check:
        """Wider errors repair a loose fit, but not a model that misses much of the signal."""
        missed, signal = np.linalg.norm(residuals * self.sd), np.linalg.norm(self.values)
        if self.error is None:
            used = np.median(self.sd * widening)
            errors = f"No errors are stated; the median used is {used:.3g}."
        else:
            misfit, scale = self.misfit(residuals, widening), np.median(widening)
            errors = f"The misfit is {misfit:.2f} against the stated errors"
            errors += f", which were widened {scale:.2f} times." if scale > 1.005 else "."
        share = f"Residuals are {missed / (signal or 1):.1%} of the signal"
        passed = bool(missed <= max(signal / 3, 2 * np.linalg.norm(self.sd)))
        limit = "the limit is a third, or twice the errors."
        return Check("Fit to the data", passed, f"{errors} {share}; {limit}")


class Data:
    """Every set of observations, one after another. The solution's own, `main`, is first."""

    def __init__(self, observations: Mapping[str, Observed], pde: PDE) -> None:
        names = [pde.steady.unknown, *pde.diagnostics]
        for name in observations:
            if name not in names:
                raise InputError(f"'{name}' cannot be observed", suggest(name, names))
        if names[0] not in observations:
            raise InputError(f"'{names[0]}' is not observed", "Give observations of it")
        self.parts = {k: PointData(k, observations[k], pde) for k in names if k in observations}
        self.main, parts = self.parts[names[0]], self.parts.values()
        self.count = sum(part.count for part in parts)
        scaled = [sparse.diags_array(1 / part.sd) @ part.operator for part in parts]
        self.operator = sparse.vstack(scaled, "csr")
        self.whitened = self.operator @ pde.steady.space.basis

    def residuals(self, field: Floats) -> Floats:
        return np.concatenate([part.residuals(field) for part in self.parts.values()])

    def split(self, rows: Floats) -> dict[str, Floats]:
        ends = np.cumsum([part.count for part in self.parts.values()])
        return dict(zip(self.parts, np.split(rows, ends[:-1]), strict=True))

    def scale(self, squares: float, freedom: float) -> float:
        """The multiplier of the errors that the residuals call for, once `freedom` are fitted.

        It is never below 1, and stated errors are widened only by what chance cannot explain.
        """
        remaining = max(self.count - freedom, 1)
        chance = 0 if self.main.error is None else 3 * np.sqrt(2 / remaining)
        return float(np.sqrt(max(1, squares / remaining - chance)))
