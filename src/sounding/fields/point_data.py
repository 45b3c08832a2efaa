"""Observations of a nodal field at scattered points."""

import numpy as np
import xarray as xr
from scipy import sparse

from sounding.errors import InputError
from sounding.fields.mesh import Mesh
from sounding.fields.space import Space
from sounding.problem.checks import Check
from sounding.problem.observations import Observed
from sounding.typing import Floats


class PointData:
    """Values along `point`, with coordinates `x` and `y`. Gaps and points off the mesh are unused.

    Residuals are measured in units of the error and the discrepancy combined.
    """

    def __init__(self, observed: Observed, mesh: Mesh, space: Space) -> None:
        values = observed.values
        layout = ("point", "component")[: space.index.ndim]
        fits = values.dims == layout and values.shape[1:] == space.index.shape[1:]
        if not (fits and {"x", "y"} <= set(values.coords)):
            remedy = f"Give a DataArray with dimensions {layout} and coordinates x and y"
            raise InputError("the observations do not match the field", remedy)
        if observed.correlation is not None:
            raise InputError("a field's observations cannot be correlated", "Leave that out")
        points = np.column_stack([values["x"], values["y"]]).astype(float)
        at_points = mesh.interpolation(points)
        operator = sparse.kron(at_points, sparse.eye_array(values.size // len(points)), "csr")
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
        self.whitened = sparse.diags_array(1 / self.sd) @ self.operator @ space.basis
        self.precision = (self.whitened.T @ self.whitened).tocsr()

    def residuals(self, field: Floats) -> Floats:
        return (self.operator @ field.ravel() - self.values) / self.sd

    def labelled(self, used: Floats, unit: str) -> xr.DataArray:
        """Numbers for the data that were used, laid out like the observations."""
        flat = np.full(self.used.shape, np.nan)
        flat[self.used] = used
        values = self.observed.values
        return xr.DataArray(flat.reshape(values.shape), values.coords, attrs={"units": unit})

    def scale(self, residuals: Floats, freedom: float) -> float:
        """The multiplier of the errors that the residuals call for, once `freedom` are fitted.

        It is never below 1, and stated errors are widened only by what chance cannot explain.
        """
        remaining = max(self.count - freedom, 1)
        chance = 0 if self.error is None else 3 * np.sqrt(2 / remaining)
        return float(np.sqrt(max(1, np.sum(residuals**2) / remaining - chance)))

    def misfit(self, residuals: Floats, scale: float) -> float:
        """The mean squared residual, over the stated errors or else the inferred ones."""
        errors = self.sd * scale
        if self.error is not None:
            errors = np.where(self.error > 0, self.error, self.sd)
        return float(np.mean((residuals * self.sd / errors) ** 2))

    def check(self, residuals: Floats, scale: float) -> Check:
        """Wider errors repair a loose fit, but not a model that misses much of the signal."""
        missed, signal = np.linalg.norm(residuals * self.sd), np.linalg.norm(self.values)
        if self.error is None:
            errors = f"No errors are stated; the median used is {np.median(self.sd) * scale:.3g}."
        else:
            errors = f"The misfit is {self.misfit(residuals, scale):.2f} against the stated errors"
            errors += f", which were widened {scale:.2f} times." if scale > 1 else "."
        share = f"Residuals are {missed / (signal or 1):.1%} of the signal"
        passed = bool(missed <= max(signal / 3, 2 * np.linalg.norm(self.sd)))
        limit = "the limit is a third, or twice the errors."
        return Check("Fit to the data", passed, f"{errors} {share}; {limit}")
