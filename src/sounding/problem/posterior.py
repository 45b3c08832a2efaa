"""What calibration returns."""

from abc import ABC, abstractmethod
from pathlib import Path

import xarray as xr

from sounding.errors import ComputationError
from sounding.io.results import Groups, save
from sounding.problem.checks import Check


class Posterior(ABC):
    """What is believed about the unknowns after the observations."""

    @property
    @abstractmethod
    def checks(self) -> list[Check]:
        """The method's tests of its own result."""

    @abstractmethod
    def sample(self, draws: int, seed: int = 0) -> xr.Dataset:
        """Draws of every unknown, along the dimension `draw`."""

    @abstractmethod
    def summary(self) -> xr.Dataset:
        """The centre and spread of every unknown."""

    @property
    def converged(self) -> bool:
        return all(check.passed for check in self.checks)

    def require_converged(self) -> None:
        if failed := [check.detail for check in self.checks if not check.passed]:
            raise ComputationError(f"the calibration failed its checks. {' '.join(failed)}")

    def to_groups(self, draws: int = 20, seed: int = 0) -> Groups:
        """The summary and, if the checks passed, some draws in ArviZ's layout."""
        groups = {"calibration": self.summary()}
        if self.converged:
            groups["posterior"] = self.sample(draws, seed).expand_dims(chain=[0])
        return groups

    def save(self, path: str | Path, draws: int = 20, seed: int = 0) -> None:
        save(self.to_groups(draws, seed), path)
