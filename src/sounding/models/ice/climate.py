"""What the atmosphere and the ocean do to the ice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from sounding.errors import InputError
from sounding.fields.kernels import State
from sounding.precision import try_function
from sounding.typing import Array, Floats

# The melt rate, from the draft and from the depth of water under the ice, both in metres.
MeltLaw = Callable[[Array, Array], Array]

# Values beyond these are slips of units.
_PLAUSIBLE = {
    "smb": (-30, 30, "m of ice a year"),
    "deep_melt": (-30, 2000, "m of ice a year"),
    "melt_depth": (0, 5000, "m below sea level"),
}


@dataclass(frozen=True, eq=False)
class Climate:
    """Each is a number, or a value for each cell, or a mapping to those from years since the start.

    Rates are in metres of ice a year, and change linearly between the years given. `smb` is the
    surface mass balance. Melt under floating ice rises with the draft, and nears `deep_melt` below
    `melt_depth` (m); or, if `melt` is given, it is that at every draft, or that `MeltLaw`. The
    defaults are an idealised climate: a coastal Antarctic accumulation, and a warm ocean.
    """

    smb: Any = 0.4
    deep_melt: Any = 30.0
    melt_depth: Any = 600.0
    melt: Any = None

    @property
    def melt_law(self) -> MeltLaw | None:
        return self.melt if callable(self.melt) else None

    def on_cells(self, cells: int) -> dict[str, Any]:
        """The forcing as the model's state holds it: a depth of 0 makes the melt uniform."""
        rate, depth = (self.deep_melt, self.melt_depth) if self.melt is None else (self.melt, 0)
        if self.melt_law:
            try_function(self.melt_law, "the melt law", np.ones(2), np.ones(2))
        fields = {"smb": self.smb, "deep_melt": 0 if self.melt_law else rate, "melt_depth": depth}
        state: dict[str, Any] = {"smb_factor": np.ones(cells), "melt_factor": np.ones(cells)}
        for name, given in fields.items():
            series = given if isinstance(given, Mapping) else {0: given}
            years = sorted(series)
            if not (years and np.isfinite(years).all()):
                raise InputError("has no years", "Give years since the start", place=name)
            maps = [_checked(name, series[year], cells) for year in years]
            state[name] = np.array(years, float), np.array(maps)
        return state


def _checked(name: str, values: Array, cells: int) -> Floats:
    if np.shape(values) not in ((), (cells,)) or not np.isfinite(values).all():
        remedy = f"Give a number, or {cells} finite values"
        raise InputError("does not fit the mesh", remedy, place=name)
    low, high, unit = _PLAUSIBLE[name]
    if not low <= (typical := np.median(values)) <= high:
        remedy = f"Give it in {unit}, from {low} to {high}"
        raise InputError(f"it is typically {typical:g}", remedy, place=name)
    return np.full(cells, values, float)


def forcing(state: State, name: str) -> Array:
    """Its value midway through the step. Beyond the years given, the nearest holds."""
    years, maps = state[name]
    if len(years) == 1:
        return maps[0]
    place = jnp.interp(state["time"] - state["time_step"] / 2, years, jnp.arange(len(years)))
    before = jnp.minimum(place.astype(int), len(years) - 2)
    return maps[before] + (place - before) * (maps[before + 1] - maps[before])
