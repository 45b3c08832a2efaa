"""Gridded files, of which only the window that is asked for is ever read."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from sounding.errors import InputError
from sounding.io.grids import Box, Grid, extent
from sounding.io.sources import Source, with_gaps
from sounding.typing import Array, Floats

# A basin 1,000 km square has 4 million cells at 500 m. Antarctica has 178 million.
MOST_CELLS = 60_000_000
_CELLS_IN_A_STRIP = 8_000_000
_MARGIN = 3  # Cells read around a box, to interpolate and to see what lies beyond its edge.


class Raster(Source):
    """`x` and `y` are the cell centres in metres, in the file's order.

    Windows hold every `stride`-th row and column.
    """

    x: Floats
    y: Floats
    stride = 1
    attrs: Mapping[str, Any] = {}

    @abstractmethod
    def _block(self, name: str, rows: slice, columns: slice) -> Array:
        """A window (y, x) in the file's order."""

    def _set_axes(self, x: Floats, y: Floats) -> None:
        for name, steps in (("x", np.diff(x)), ("y", np.diff(y))):
            if not (steps.size and ((steps > 0).all() or (steps < 0).all())):
                remedy = "Give a grid with two or more cells each way, in order"
                raise InputError("it neither rises nor falls", remedy, file=self.path, place=name)
        self.x, self.y, self.box = x, y, extent(np.sort(x), np.sort(y))

    def lattice(self, box: Box) -> Grid:
        """The cells of the window around a box, without their values."""
        rows, columns = self._window(box)
        return Grid(
            np.sort(self.x[columns][:: self.stride]), np.sort(self.y[rows][:: self.stride]), None
        )

    def read(self, name: str, box: Box) -> Grid:
        """The window around a box, as stored but with both axes rising."""
        lattice = self.lattice(box)
        if (cells := lattice.x.size * lattice.y.size) > MOST_CELLS:
            problem = f"the region holds {cells:,} of its cells, and the limit is {MOST_CELLS:,}"
            raise InputError(problem, "Give a smaller `region`", file=self.path)
        values = np.vstack([strip for _, strip in self._strips(name, box)])
        across, up = (1 if axis[1] > axis[0] else -1 for axis in (self.x, self.y))
        return lattice.like(values[::up, ::across])

    def values(self, name: str, box: Box) -> Floats:
        return self.read(name, box).values

    def support(self, name: str, box: Box) -> Box:
        """The box around a mask's positive cells near `box`, however large that is."""
        across, corners = self.x[self._window(box)[1]][:: self.stride], []
        for up, strip in self._strips(name, box):
            if (inside := strip > 0).any():
                x, y = across[inside.any(axis=0)], up[inside.any(axis=1)]
                corners += [(x.min(), y.min()), (x.max(), y.max())]
        if not corners:
            problem, remedy = f"it marks no cell within {box}", "Move the region, or mark it with 1"
            raise InputError(problem, remedy, file=self.path, place=f"variable {name}")
        return Box.around(np.array(corners)).grown(abs(self.x[1] - self.x[0]))

    def _window(self, box: Box) -> tuple[slice, slice]:
        margin = _MARGIN * self.stride
        return _span(self.y, box.ymin, box.ymax, margin), _span(self.x, box.xmin, box.xmax, margin)

    def _strips(self, name: str, box: Box) -> Iterator[tuple[Floats, Floats]]:
        """A window in bands of rows, each with its y, so that decoding takes little memory."""
        (rows, columns), step = self._window(box), self.stride
        height = step * max(_CELLS_IN_A_STRIP // self.x[columns].size // step, 1)
        for start in range(rows.start, rows.stop, height):
            strip = slice(start, min(start + height, rows.stop))
            yield (
                self.y[strip][::step],
                with_gaps(self._block(name, strip, columns)[::step, ::step]),
            )

    def thinned(self, box: Box, cells: int) -> Self:
        """The same file, with the least stride that leaves about so many cells in a box."""
        rows, columns = self._window(box)
        sparser = copy(self)
        sparser.stride = int(np.ceil(np.sqrt(self.y[rows].size * self.x[columns].size / cells)))
        return sparser

    def upside_down(self) -> Self:
        """The same file, with its rows taken to run the other way."""
        turned = copy(self)
        turned.y = self.y[::-1]
        return turned

    def only_variable(self, likely: Sequence[str], what: str) -> str:
        """The file's one variable, or else the first of the likely ones."""
        if len(self.variables) == 1:
            return next(iter(self.variables))
        if not likely:
            remedy = f"Name the one that holds {what}: {', '.join(self.variables)}"
            raise InputError("it has several variables", remedy, file=self.path)
        return self.find(likely, what)


def _span(axis: Floats, low: float, high: float, margin: int) -> slice:
    first, last = np.searchsorted(np.sort(axis), [low, high])
    start, stop = int(max(first - margin, 0)), int(min(last + margin, axis.size))
    return slice(start, stop) if axis[1] > axis[0] else slice(axis.size - stop, axis.size - start)
