"""The likelihood of one output's observations, written once for NumPy and JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sounding.calibration import laws, whitening
from sounding.calibration.importance import explained
from sounding.errors import InputError
from sounding.problem.alignment import Stencil
from sounding.problem.distributions import Distribution, LogNormal, LogUniform, Uniform
from sounding.problem.error_model import ErrorModel
from sounding.problem.memory import LONG, SHORT, memory
from sounding.problem.observations import Observed
from sounding.problem.series import arranged, positions, series_axis, usual_step
from sounding.problem.spread import unevenness
from sounding.typing import Array, Floats


class Simulated(NamedTuple):
    """A flattened output. An emulator adds its doubt: the standard deviation of each pattern."""

    mean: Array
    doubt: Array = None


class Patterns(NamedTuple):
    """An emulator errs by a sum of `shapes` (pattern, element), and independently by `rest`."""

    shapes: Floats
    rest: Floats


class Likelihood:
    """`output` is any one run's, for its labels. Other arguments may have runs on a first axis.

    `unknowns` are the error model's own. `rows` are the observations in use, in order of time.
    """

    def __init__(
        self, observed: Observed, output: xr.DataArray, patterns: Patterns | None = None
    ) -> None:
        self.name, self.observed, self.model = str(output.name), observed, observed.model
        self._choose_rows(output)
        self.values = self.at_rows(observed.values)
        self.transform = self.model.box_cox(observed.values.values)
        self.transformed, slope = self.transform(self.values), self.transform.slope(self.values)
        self._log_slope, self._usual = np.log(slope).sum(), np.abs(self.values).mean() or 1.0
        self._spread = np.std(self.transformed) or self._usual * slope.mean()
        self.stated, self.long = observed.error is not None, len(self.rows) >= LONG
        self.shows_memory = len(self.rows) >= (LONG if self.stated else SHORT)
        self._error = self.at_rows(observed.error) * slope if self.stated else np.ones_like(slope)
        self.extra = self.at_rows(observed.discrepancy) * slope
        self._shapes = None
        if patterns is not None and len(patterns.shapes):
            self._shapes = self.stencil(patterns.shapes) * slope
            self.extra = np.hypot(self.extra, self.stencil(patterns.rest) * slope)
        if not np.hypot(self._error, self.extra).all():
            problem = f"the error of an observation of '{self.name}' is 0"
            raise InputError(problem, 'Add a floor, as in "5% + 0.1"')
        self.scale = self._kind_of_scale()
        self.unknowns = {self._own(key): prior for key, prior in self._priors().items()}
        self._whiten = self._stated_whitening()

    def _choose_rows(self, output: xr.DataArray) -> None:
        values = self.observed.values
        stencil = Stencil.of(output, values, self.observed.interpolate)
        reached = np.isfinite(stencil.weights.sum(axis=0) + stencil(output.values.ravel()))
        self.layout = np.arange(values.size).reshape(values.shape)
        if (axis := series_axis(values)) is not None:
            order = np.argsort(positions(values, axis), kind="stable")
            self.layout = self.layout.take(order, values.dims.index(axis))
        self.rows = self.layout[(reached & np.isfinite(values.values.ravel()))[self.layout]]
        if not self.rows.size:
            problem = f"no observation of '{self.name}' lies where it is simulated"
            raise InputError(problem, "Check the coordinates and their units")
        self.stencil = Stencil(stencil.places[:, self.rows], stencil.weights[:, self.rows])
        along = axis is not None and values.ndim == 1
        self.places = positions(values, axis)[self.rows] if along else 1.0 * self.rows

    def _kind_of_scale(self) -> str:
        exact = not self.extra.any() and self._shapes is None
        if self.model.scale == "integrated" and not (exact and len(self.rows) > 2):
            problem = f"the scale of the errors of '{self.name}' cannot be integrated out"
            remedy = 'That needs 3 values, and no discrepancy or emulator. Use scale = "inferred"'
            raise InputError(problem, remedy)
        if self.model.scale != "auto":
            return self.model.scale if isinstance(self.model.scale, str) else "inferred"
        if self.stated:
            return "known"
        return "integrated" if exact and self.long and self.model.law != "student" else "inferred"

    def _priors(self) -> dict[str, Distribution]:
        model = self.model
        given: dict[str, Any] = {"scale": model.scale, "shape": model.shape, "growth": model.growth}
        if self.scale == "inferred" and isinstance(model.scale, str):
            given["scale"] = LogNormal(1, 3) if self.stated else LogNormal(self._spread / 5, 5)
        if model.shape is None and model.law != "gaussian":
            given["shape"] = LogUniform(2.1, 50) if model.law == "student" else Uniform(-0.8, 1)
        if model.growth == "inferred":
            given["growth"] = LogNormal(1, 6)
        if model.memory == "ar1":
            given["time"] = LogUniform(0.1 * usual_step(self.places), np.ptp(self.places) or 1)
        return {key: prior for key, prior in given.items() if isinstance(prior, Distribution)}

    def _stated_whitening(self) -> whitening.Whitening:
        given = self.observed.correlation
        series = self.observed.values.ndim == 1 == len(self.observed.values.indexes)
        distinct = bool(np.diff(self.places).all())
        if self.model.memory == "ar1" and not distinct:
            raise InputError(f"'{self.name}' is observed twice at once", "Average the repeats")
        if given is None:
            return whitening.independent
        if series and distinct and not given.ndim and not self.extra.any():
            return whitening.autoregressive(np.exp(-np.diff(self.places) / given))
        used = np.isin(np.arange(self.layout.size), self.rows)
        order = np.argsort(np.argsort(self.rows))
        share = self._error / np.hypot(self._error, self.extra) if self.stated else self._error
        matrix = self.observed.correlations(used)[np.ix_(order, order)] * np.outer(share, share)
        np.fill_diagonal(matrix, 1)
        return whitening.dense(matrix)

    def _own(self, key: str) -> str:
        return f"{self.name}_error_{key}"

    def setting(self, key: str, values: Mapping[str, Array], default: Any) -> Array:
        """One of the error model's numbers, shaped to broadcast against the observations."""
        name = self._own(key)
        return values[name][..., None] if name in self.unknowns else float(default or 0)

    def at_rows(self, values: Any) -> Floats:
        return np.ravel(values)[self.rows]

    def laid_out(self, values: Floats) -> xr.DataArray:
        """The inverse of `at_rows`, with NaN at observations that are not in use."""
        full = np.full(self.layout.size, np.nan)
        full[self.rows] = values
        return self.observed.values.copy(data=full.reshape(self.layout.shape))

    def deviation(self, mean: Array, values: Mapping[str, Array]) -> Array:
        """The standard deviation of error plus discrepancy, after the transform."""
        sd = self._error * self.setting("scale", values, 1)
        if self.model.growth != 0:
            growth = self.setting("growth", values, self.model.growth)
            sd = sd * (1 + growth * abs(mean) / self._usual)
        return (sd**2 + self.extra**2) ** 0.5 if self.extra.any() else sd

    def whitened(self, simulated: Simulated, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """Independent residuals, and the log of the volume that one of unit size stands for."""
        mean = self.stencil(simulated.mean)
        xp, sd = mean.__array_namespace__(), self.deviation(mean, values)
        whiten = self._whiten
        if self.model.memory == "ar1":
            gaps = np.diff(self.places)
            whiten = whitening.autoregressive(xp.exp(-gaps / self.setting("time", values, None)))
        z, volume = whiten((self.transformed - self.transform(mean)) / sd)
        if self._shapes is not None:
            # Patterns go first, so that each run's own scale and correlation broadcast.
            shapes = self._shapes.reshape(len(self._shapes), *[1] * (z.ndim - 1), -1)
            loadings = whiten(simulated.doubt.T[..., None] * shapes / sd)[0]
            z, more = whitening.low_rank(z, xp.moveaxis(loadings, 0, -2))
            volume = volume + more
        return z, volume + xp.log(sd).sum(axis=-1) - self._log_slope

    def __call__(self, simulated: Simulated, values: Mapping[str, Array]) -> Array:
        """The log likelihood."""
        z, volume = self.whitened(simulated, values)
        shape = self.setting("shape", values, self.model.shape)
        if self.model.law == "student":
            return laws.student(z, shape) - volume
        if self.scale == "integrated":
            least = 1e-6 * self._spread / self._error.mean()
            return laws.scale_integrated(z, shape, least) - volume
        return laws.exponential_power(z, shape) - volume

    def standardised(self, simulated: Simulated, values: Mapping[str, Array]) -> Array:
        """Residuals that are independent and of unit variance, if the error model is right."""
        z = self.whitened(simulated, values)[0]
        if self.scale == "integrated":
            return z / ((z**2).mean(axis=-1, keepdims=True) + 1e-300) ** 0.5
        return z

    def understated(self, z: Floats, tests: int = 1) -> bool:
        """Whether a best fit's standardised residuals are clearly too large for known errors."""
        # Heavy tails are allowed their outliers, so there the median speaks for the rest.
        size = np.mean(z**2) if self.model.law == "gaussian" else np.median(z**2) / 4
        return self.scale == "known" and not explained(np.array(size), len(z), tests)

    def weight(self, z: Floats, least: float = 0, simulated: Floats | None = None) -> float:
        """The share of the likelihood that a best fit's standardised residuals bear out.

        They are left worth at `least` so many independent values. With the `simulated` values,
        errors that grow with those are allowed for too.
        """
        span = 1.0 if isinstance(self.model.memory, str) else self.model.memory
        if self.model.memory == "auto" and self.shows_memory:
            span = memory(arranged(self.laid_out(z)).values)
            if simulated is not None and not self.stated and self.model == ErrorModel():
                span *= unevenness(simulated, z, len(z) / span)
            span = min(span, max(len(z) / least, 1)) if least else span
        widen = self.long and self.model.scale == "auto" and self.understated(z)
        return float(1 / span / (np.mean(z**2) if widen else 1))
