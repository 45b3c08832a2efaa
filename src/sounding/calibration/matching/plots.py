"""A region's figures as its methods. Matplotlib is loaded only when one is drawn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plots:
    def plot(self, names: list[str] | None = None) -> "Figure":
        """Least implausibility and optical depth for each pair of inputs; by default, of five."""
        return _figures().pairs(self, names)

    def plot_volume(self) -> "Figure":
        """The volume after each wave, and the share of its runs that match."""
        return _figures().volume(self)

    def plot_runs(self) -> "Figure":
        """Runs against targets, by wave."""
        return _figures().runs(self)

    def plot_inputs(self, names: list[str] | None = None) -> "Figure":
        """The runs' inputs, by wave."""
        return _figures().inputs(self, names)

    def plot_slice(self, target: str, first: str, second: str) -> "Figure":
        """A target's emulator and implausibility over two inputs."""
        return _figures().section(self, target, first, second)


def _figures() -> Any:
    return import_module("sounding.calibration.matching.figures")
