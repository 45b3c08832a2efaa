"""Drawing fields on a mesh as maps."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from sounding import plotting
from sounding.fields.mesh import Mesh
from sounding.typing import Floats

PIXELS = 560
OUTLINE = {"colors": "#e8218f", "linewidths": 0.6}


class Atlas:
    """Draws maps from a dataset that holds a mesh. Any `outline` in it is drawn at its zero."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset, self.mesh = dataset, Mesh.from_dataset(dataset)
        low, high = self.mesh.points.min(axis=0), self.mesh.points.max(axis=0)
        self._extent = np.column_stack([low, high]).ravel() / 1e3
        counts = np.ceil(PIXELS * (high - low) / (high - low).max()).astype(int).clip(min=40)
        edges = [np.linspace(*axis) for axis in zip(low, high, counts + 1, strict=True)]
        grid = np.meshgrid(*((axis[1:] + axis[:-1]) / 2 for axis in edges))
        self._pixels = np.stack(grid, axis=-1).reshape(-1, 2)
        self._cells = self.mesh.locate(self._pixels).reshape(grid[0].shape)
        self._long = counts[0] > 2.5 * counts[1]
        self._interpolation = self.mesh.interpolation(self._pixels)

    def panels(self, rows: int, columns: int) -> tuple[Figure, list[Any]]:
        """Equal-aspect axes. A long, narrow mesh has them one above another."""
        height, width = self._cells.shape
        if self._long:
            return plotting.panels(rows * columns, 1, (9.0, 0.8 + 7.2 * height / width))
        return plotting.panels(rows, columns, (5.2, 0.8 + min(3.7 * height / width, 5.5)))

    def image(self, values: Floats) -> Floats:
        """A field on the nodes or the cells, as pixels."""
        if len(values) == len(self.mesh.points):
            pixels = (self._interpolation @ values).reshape(self._cells.shape)
        else:
            pixels = values[self._cells]
        return np.where(self._cells < 0, np.nan, pixels)

    def scattered(self, points: Floats, values: Floats) -> Floats:
        """Values at points, as pixels. Gaps wider than the points' spacing stay empty."""
        points, first = np.unique(points, axis=0, return_index=True)
        tree, values = KDTree(points), values[first]
        spacing = np.median(tree.query(points[:: len(points) // 1000 + 1], k=2)[0][:, 1])
        _, nearest = tree.query(self._pixels, distance_upper_bound=0.75 * spacing + 1e-9)
        pixels = np.append(values, np.nan)[nearest].reshape(self._cells.shape)
        return np.where(self._cells < 0, np.nan, pixels)

    def squares(self, centres: Floats, side: float, values: Floats) -> Floats:
        """Values in squares, as pixels."""
        _, within = KDTree(centres).query(self._pixels, p=np.inf, distance_upper_bound=side / 2)
        return np.where(
            self._cells < 0, np.nan, np.append(values, np.nan)[within].reshape(self._cells.shape)
        )

    def draw(self, axis: Any, image: Floats, title: str, unit: str | None, **style: Any) -> None:
        shown = axis.imshow(image, origin="lower", extent=self._extent, **style)
        norm, low, high = shown.norm, np.nanmin(image), np.nanmax(image)
        beyond = ["neither", "min", "max", "both"][int(low < norm.vmin) + 2 * int(high > norm.vmax)]
        label = plotting.plain(unit or "").replace("m year-1", "m/year")
        axis.figure.colorbar(
            shown, ax=axis, label=label, extend=beyond, aspect=8 if self._long else 25
        )
        self.frame(axis, title)

    def frame(self, axis: Any, title: str) -> None:
        axis.set(xlabel="x (km)", ylabel="y (km)", aspect="equal", facecolor="#e9ecef")
        axis.set_title(plotting.label(title), loc="left", fontsize=11)
        axis.locator_params(axis="x", nbins=5)
        if "outline" in self.dataset:
            self.contour(axis, self.dataset["outline"].values, **OUTLINE)

    def contour(self, axis: Any, values: Floats, **style: Any) -> None:
        if values.min() < 0 < values.max():
            axis.contour(self.image(values), [0], origin="lower", extent=self._extent, **style)


def bulk(image: Floats) -> dict[str, Any]:
    """A colour scale that a few outliers do not stretch."""
    low, high = np.nanpercentile(image, [0.5, 99.5])
    return {"vmin": low, "vmax": high}


def signed(image: Floats, decades: float = 0) -> dict[str, Any]:
    """A diverging scale, logarithmic over its top `decades`."""
    top = np.nanpercentile(np.abs(image), 99.8) or 1.0
    if decades:
        linear = 10 ** np.round(np.log10(top) - decades)
        return {"cmap": "RdBu_r", "norm": colors.SymLogNorm(linear, vmin=-top, vmax=top)}
    return {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
