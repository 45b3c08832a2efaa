"""A simulator learnt from its runs, which also reports its own variance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from sounding.emulators import storage
from sounding.emulators.encoding import Encoding
from sounding.emulators.hamiltonian import R_HAT_LIMIT
from sounding.emulators.proposal import most_informative
from sounding.emulators.response import Response
from sounding.emulators.settings import Settings
from sounding.emulators.validation import Validation, mahalanobis
from sounding.ensemble.result import OK
from sounding.ensemble.running import columns_of
from sounding.ensemble.runs import Runs
from sounding.ensemble.table import require_room
from sounding.errors import InputError, suggest
from sounding.io.results import Groups, load_groups, save
from sounding.problem.checks import Check
from sounding.problem.prior import Prior
from sounding.problem.simulator import Linearisable
from sounding.threads import has_gpu, in_threads
from sounding.typing import Array, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sounding.emulators.derivatives import Traced

_BLOCK = 2**18  # Correlations held at once.
_GPU_BLOCK, _WORTH_A_GPU = 2**25, 5e8  # In correlations, too.
_CANDIDATES = 1500


class Prediction(NamedTuple):
    """Each output's mean and standard deviation, along `run`."""

    mean: xr.Dataset
    sd: xr.Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Emulator(Linearisable):
    """Made by `emulate`. Called like the simulator, it returns its mean."""

    runs: Runs
    encoding: Encoding
    responses: dict[str, Response]
    settings: Settings

    def __repr__(self) -> str:
        names = f"{', '.join(self.encoding.axes)} -> {', '.join(self.responses)}"
        return f"<emulator of {self.runs.ok.sum()} runs: {names}>"

    def __call__(self, /, **inputs: Any) -> xr.Dataset:
        return self.predict({name: [value] for name, value in inputs.items()}).mean.isel(run=0)

    def predict(self, inputs: Mapping[Any, Any]) -> Prediction:
        """What a new run would give at each row of a design, a DataFrame or a mapping."""
        points = self.points(inputs)
        require_room(len(points), 2 * sum(r.centre.size for r in self.responses.values()))
        means, sds = xr.Dataset(), xr.Dataset()
        for name, response in self.responses.items():
            mean, variance = self._moments(response, points)
            means[name] = self.labelled(name, mean)
            sds[name] = self.labelled(name, np.sqrt(variance, out=variance))
        return Prediction(means, sds)

    def _moments(self, response: Response, points: Floats) -> Floats:
        moments = np.empty((2, len(points), response.centre.size))
        runs, processes = int(self.runs.ok.sum()), sum(len(f.processes) for f in response.fits)
        if len(points) * runs * processes > _WORTH_A_GPU and has_gpu():
            from sounding.emulators.derivatives import predict_compiled

            return predict_compiled(response, points, _GPU_BLOCK // runs, out=moments)

        def fill(rows: slice) -> None:
            moments[0, rows], moments[1, rows] = response.predict(points[rows])

        in_threads(fill, self.blocks(len(points)))
        return moments

    def covariance(self, inputs: Mapping[Any, Any], output: str) -> Floats:
        """Between new runs at these inputs, of an output that is one number."""
        points, response = self.points(inputs), self.response(output)
        if response.centre.size > 1 or len(points) > 10_000:
            remedy = "Ask for an output that is one number, at up to 10,000 points"
            raise InputError(f"the covariance of '{output}' is too large", remedy)
        parts = zip(response.fits, response.patterns[:, 0], strict=True)
        return sum((f.covariance(points) * p**2 for f, p in parts), np.zeros([len(points)] * 2))

    def doubts(self, inputs: Mapping[str, Any]) -> Array:
        """For each row, why its prediction is a guess beyond the runs, or else "ok"."""
        points, known = self.points(inputs), self.points(self.runs.inputs)
        doubts = np.full(len(points), OK, dtype=object)
        if not self.runs.ok.all():
            doubts[~self.runs.ok[KDTree(known).query(points)[1]]] = "the nearest run failed"
        margin = max(0.05, 3 / self.runs.ok.sum())
        for axis, (name, scale) in enumerate(self.encoding.axes.items()):
            u, seen = points[:, axis], known[self.runs.ok, axis]
            outside = ~np.isin(u, seen) if scale.choices else np.abs(u - 0.5) > 0.5 + margin
            doubts[outside] = f"{name} is outside the runs"
        return doubts

    def validate(self, runs: Runs | None = None) -> Validation:
        """Score it on runs that it has not seen; by default, on each of its own when left out."""
        if runs is None:
            return self._cross_validation
        if not runs.ok.any():
            raise InputError("none of the runs succeeded", "Give some that did")
        runs = runs.select(runs.ok)
        prediction = self.predict(runs.inputs)
        for name, mean in prediction.mean.items():
            if name not in runs.outputs or runs.outputs[name].shape != mean.shape:
                remedy = "Give runs of the same simulator"
                raise InputError(f"the runs have no output '{name}' of the same shape", remedy)
        actual, some = runs.outputs[list(self.responses)], runs.inputs.isel(run=slice(500))
        joint = {
            name: mahalanobis((actual[name] - mean).values[:500], self.covariance(some, name))
            for name in self.responses
            if (mean := prediction.mean[name]).ndim == 1
        }
        return Validation(actual, *prediction, "held-out runs", joint)

    @cached_property
    def _cross_validation(self) -> Validation:
        actual = self.runs.select(self.runs.ok).outputs[list(self.responses)]
        means, sds = xr.Dataset(), xr.Dataset()
        for name, response in self.responses.items():
            values = actual[name].values.reshape(actual.sizes["run"], -1)
            errors, variances = response.left_out(values)
            means[name] = self.labelled(name, values - errors)
            sds[name] = self.labelled(name, np.sqrt(variances))
        return Validation(actual, means, sds, "runs left out in turn")

    @property
    def checks(self) -> list[Check]:
        checks = self.validate().checks
        if self.settings.method == "mcmc":
            worst = max((f.r_hat for r in self.responses.values() for f in r.fits), default=1)
            detail = (
                f"The largest R-hat of a prediction is {worst:.3f}, and the limit is {R_HAT_LIMIT}."
            )
            checks.append(Check("the emulator's chains agree", worst < R_HAT_LIMIT, detail))
        return checks

    def plot(self) -> "Figure":
        """Each run against its prediction from the others."""
        return self.validate().plot()

    def propose(
        self, runs: int, among: Mapping[str, Any] | None = None, *, seed: int = 0
    ) -> dict[str, Array]:
        """The next runs: those that most lower the variance over the prior, or over `among`."""
        if among is None:
            among = self.prior().design(_CANDIDATES, "sobol", seed=seed)
        columns = {name: column[: 2 * _CANDIDATES] for name, column in columns_of(among).items()}
        rows = np.flatnonzero(self.doubts(columns) != "the nearest run failed")
        rows = rows[most_informative(self.responses.values(), self.points(columns)[rows], runs)]
        return {name: column[rows] for name, column in columns.items()}

    @cached_property
    def traced(self) -> "Traced":
        """A function of one run's inputs that gives each output's mean and variance, in JAX."""
        from sounding.emulators.derivatives import Traced

        shapes = {name: self.runs.outputs[name].shape[1:] for name in self.responses}
        return Traced(self.encoding, self.responses, shapes)

    def jvp(self, inputs: Mapping[str, Any], change: Mapping[str, Array]) -> dict[str, Array]:
        slopes = self._jacobian(inputs)
        for name in change.keys() - next(iter(slopes.values())).keys():
            raise InputError(f"'{name}' has no derivative", "Vary a number that the runs vary")
        return {name: sum(by[key] * change[key] for key in change) for name, by in slopes.items()}

    def vjp(self, inputs: Mapping[str, Any], weights: Mapping[str, Array]) -> dict[str, Array]:
        for name in weights:
            self.response(name)
        slopes = self._jacobian(inputs)
        return {
            key: sum(np.sum(slopes[name][key] * weight) for name, weight in weights.items())
            for key in next(iter(slopes.values()))
        }

    def _jacobian(self, inputs: Mapping[str, Any]) -> dict[str, dict[str, Array]]:
        self.points({name: [value] for name, value in inputs.items()})
        return self.traced.jacobian(inputs)

    def to_groups(self) -> Groups:
        """Without the runs, which have groups of their own."""
        return storage.to_groups(self.runs, self.encoding, self.responses, self.settings)

    @classmethod
    def from_groups(cls, groups: Groups, prior: Prior | None = None) -> Self:
        return cls(*storage.from_groups(groups, Runs.from_groups(groups, prior)))

    def save(self, path: str | Path) -> None:
        save({**self.runs.to_groups(), **self.to_groups()}, path)

    @classmethod
    def load(cls, path: str | Path, prior: Prior | None = None) -> Self:
        """From `save`, or from a study's results. Sensitivity and proposals need the `prior`."""
        return cls.from_groups(load_groups(path, "emulator"), prior)

    def prior(self) -> Prior:
        if self.runs.prior is None:
            raise InputError("the inputs' distributions are unknown", "Give a prior")
        return self.runs.prior

    def response(self, name: str) -> Response:
        if name not in self.responses:
            raise InputError(f"'{name}' is not emulated", suggest(name, self.responses))
        return self.responses[name]

    def points(self, inputs: Any) -> Floats:
        return self.encoding.points(inputs)

    def blocks(self, rows: int) -> Iterator[slice]:
        size = max(_BLOCK // int(self.runs.ok.sum()), 128)
        return (slice(start, start + size) for start in range(0, rows, size))

    def labelled(self, name: str, flat: Floats) -> xr.DataArray:
        """Flattened values of an output, with its own coordinates and unit again."""
        output = self.runs.outputs[name]
        coords = {key: value for key, value in output.coords.items() if "run" not in value.dims}
        values = flat.reshape(len(flat), *output.shape[1:])
        return xr.DataArray(values, coords, output.dims, name, output.attrs)
