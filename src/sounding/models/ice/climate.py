"""What the atmosphere and the ocean do to the ice."""

from dataclasses import dataclass

import numpy as np

from sounding.errors import InputError
from sounding.typing import Array, Floats

# Values beyond these are slips of units.
_PLAUSIBLE = {
    "smb": (-30, 30, "m of ice a year"),
    "deep_melt": (-30, 2000, "m of ice a year"),
    "melt_depth": (0, 5000, "m below sea level"),
}


@dataclass(frozen=True, eq=False)
class Climate:
    """Each is a number or a value for each cell. Rates are in metres of ice a year.

    `smb` is the surface mass balance. Melt under floating ice rises with the draft, and nears
    `deep_melt` below `melt_depth` (m); or, if `melt` is given, it is that at every draft. The
    defaults are an idealised climate: a coastal Antarctic accumulation, and a warm ocean.
    """

    smb: Array = 0.4
    deep_melt: Array = 30.0
    melt_depth: Array = 600.0
    melt: Array = None

    def on_cells(self, cells: int) -> dict[str, Floats]:
        """The forcing as the model's state holds it: a depth of 0 makes the melt uniform."""
        rate, depth = (self.deep_melt, self.melt_depth) if self.melt is None else (self.melt, 0)
        fields = {"smb": self.smb, "deep_melt": rate, "melt_depth": depth}
        for name, values in fields.items():
            if np.shape(values) not in ((), (cells,)) or not np.isfinite(values).all():
                remedy = f"Give a number, or {cells} finite values"
                raise InputError("does not fit the mesh", remedy, place=name)
            low, high, unit = _PLAUSIBLE[name]
            if not low <= (typical := np.median(values)) <= high:
                remedy = f"Give it in {unit}, from {low} to {high}"
                raise InputError(f"it is typically {typical:g}", remedy, place=name)
        return {name: np.full(cells, values, float) for name, values in fields.items()}
