"""An emulator's predictions beside runs that they did not use."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg, stats

from sounding.emulators.cross_validation import Z95
from sounding.emulators.kriging import pivoted_root
from sounding.problem.checks import Check
from sounding.typing import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_COVERAGE, _FALSE_ALARMS = 0.9, 0.01


class Joint(NamedTuple):
    """Errors made independent by a pivoted Cholesky factor, the least certain run first."""

    errors: Floats

    @property
    def distance(self) -> float:
        """The squared Mahalanobis distance for each run, which should be near 1."""
        return float(np.mean(self.errors**2)) if len(self.errors) else np.nan


def mahalanobis(errors: Floats, covariance: Floats) -> Joint:
    root, order = pivoted_root(covariance)
    return Joint(linalg.solve_triangular(root[order], errors[order], lower=True))


@dataclass(frozen=True, eq=False)
class Validation:
    """`source` says which runs these are. `joint` is for held-out outputs that are one number."""

    actual: xr.Dataset
    mean: xr.Dataset
    sd: xr.Dataset
    source: str
    joint: dict[str, Joint] = field(default_factory=dict)

    def scores(self) -> pd.DataFrame:
        """For each output: RMSE, that over the output's own spread, and 95 % coverage."""
        rows = {}
        for name, actual in self.actual.items():
            values = actual.values[:, np.isfinite(actual.values[0])]
            errors = values - self.mean[name].values[:, np.isfinite(actual.values[0])]
            sd = self.sd[name].values[:, np.isfinite(actual.values[0])]
            rmse, spread = np.sqrt(np.mean(errors**2)), np.sqrt(values.var(axis=0).mean())
            inside = np.abs(errors) <= Z95 * sd + 1e-13 * np.abs(values)
            row = {"rmse": rmse, "error": rmse / spread if spread else 0, "coverage": inside.mean()}
            rows[name] = row | (
                {"mahalanobis": j.distance} if (j := self.joint.get(str(name))) else {}
            )
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def checks(self) -> list[Check]:
        """It fails when coverage is below 90 % by more than chance allows."""
        coverage, runs = self.scores()["coverage"], self.actual.sizes["run"]
        limit = stats.binom.ppf(_FALSE_ALARMS / len(coverage), runs, _LEAST_COVERAGE) / runs
        worst = f" for the worst output, {coverage.idxmin()}" if len(coverage) > 1 else ""
        detail = (
            f"95 % intervals hold {100 * coverage.min():.0f} % of {runs:,} {self.source}{worst}. "
            f"The limit is {100 * limit:.0f} %."
        )
        return [Check("the emulator's intervals cover", coverage.min() >= limit, detail)]

    def plot(self) -> "Figure":
        """Predictions against runs, and standardised errors against a normal distribution."""
        from sounding.emulators import figures

        return figures.validation(self)
