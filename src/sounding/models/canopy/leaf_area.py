"""The result of a retrieval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from sounding.errors import InputError
from sounding.io.atomic import atomic
from sounding.problem.checks import Check, checks_of, with_checks
from sounding.typing import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LAI = {
    "mean": "posterior mean",
    "sd": "posterior standard deviation",
    "p05": "5th percentile",
    "p50": "median",
    "p95": "95th percentile",
}
_DIAGNOSTICS = {
    "misfit": "mean squared standardised residual of the best member",
    "effective_size": "effective number of members",
    "widening": "factor on the errors that keeps enough members",
}


class Flag(IntEnum):
    RETRIEVED = 0
    MISSING = 1
    NOT_CLEAR_LAND = 2
    STEEP_ANGLE = 3
    UNEXPLAINED = 4


@dataclass(frozen=True)
class LeafArea:
    """`data` has `lai_mean`, `lai_sd` and percentiles, which are NaN wherever `flag` is not 0."""

    data: xr.Dataset

    @classmethod
    def of(
        cls,
        scene: xr.Dataset,
        found: Mapping[str, Floats],
        flag: Ints,
        prior_sd: float,
        checks: Sequence[Check],
    ) -> Self:
        data = xr.Dataset(coords=scene["clear"].coords, attrs=scene.attrs | {"prior_sd": prior_sd})
        data.attrs["bands"] = ", ".join(scene["band"].values)

        def add(name: str, values: Floats | Ints, **attrs: object) -> None:
            mapping = {"grid_mapping": "crs"} if "crs" in scene.coords else {}
            data[name] = scene["clear"].dims, values.reshape(scene["clear"].shape), attrs | mapping

        for name, words in _LAI.items():
            values = np.where(flag == Flag.RETRIEVED, found[name], np.nan)
            add(f"lai_{name}", values, units="m2 m-2", long_name=f"leaf area index, {words}")
        for name, words in _DIAGNOSTICS.items():
            add(name, found[name], units="1", long_name=words)
        meanings = " ".join(each.name.lower() for each in Flag)
        add("flag", flag, flag_values=np.array(list(Flag), np.int8), flag_meanings=meanings)
        if "measured" in scene:
            add("measured", scene["measured"].values, units="m2 m-2")
        return cls(with_checks(data, [_explains_most(flag), *checks]))

    @property
    def checks(self) -> list[Check]:
        return checks_of(self.data)

    @property
    def sound(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def is_map(self) -> bool:
        return "x" in self.data.dims

    def counts(self) -> dict[str, int]:
        """How many pixels have each flag."""
        return {each.name.lower(): int((self.data["flag"] == each).sum()) for each in Flag}

    def percentiles(self) -> list[float]:
        """The 5th, 50th and 95th of the posterior means."""
        return np.nanpercentile(self.data["lai_mean"], [5, 50, 95]).tolist()

    def scores(self) -> dict[str, float]:
        """Against measured leaf area, which the retrieval never sees. Empty if there is none."""
        truth = self.data.get("measured", np.nan)
        miss = self.data["lai_mean"] - truth
        if not (count := int(miss.count())):
            return {}
        inside = (self.data["lai_p05"] <= truth) & (truth <= self.data["lai_p95"])
        error, spread = float((miss**2).mean()), float(truth.where(miss.notnull()).var())  # type: ignore[union-attr]
        scores = {"count": count, "rmse": error**0.5, "bias": float(miss.mean())}
        scores["coverage90"] = float(inside.sum()) / count
        return scores | ({"nse": 1 - error / spread} if spread else {})

    def plot(self) -> "Figure":
        from sounding.models.canopy import figures

        return figures.maps(self.data) if self.is_map else figures.plots(self.data)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each plot or pixel, with its flag in words."""
        table = self.data.drop_vars("crs", errors="ignore").to_dataframe().reset_index()
        return table.assign(flag=table["flag"].map({each: each.name.lower() for each in Flag}))

    def to_geotiff(self, path: str | Path) -> None:
        """Write a map with a named band for each variable."""
        if not self.is_map:
            raise InputError("plots are not a map", "Write them with `to_dataframe`")
        if find_spec("rasterio") is None:
            remedy = "Install it with: pip install 'sounding[geotiff]'"
            raise InputError("writing GeoTIFF needs rasterio", remedy, file=path)
        import rasterio

        x, y = self.data["x"].values, self.data["y"].values
        across, up = np.ptp(x) / (x.size - 1), np.ptp(y) / (y.size - 1)
        grid = {
            "crs": self.data["crs"].attrs["crs_wkt"] if "crs" in self.data else None,
            "transform": rasterio.Affine(across, 0, x[0] - across / 2, 0, -up, y[-1] + up / 2),
        }
        layout = {"dtype": "float32", "nodata": np.nan, "compress": "deflate", "interleave": "band"}
        with (
            atomic(Path(path)) as scratch,
            rasterio.open(
                scratch, "w", "GTiff", x.size, y.size, len(self.data), **grid, **layout
            ) as file,
        ):
            for index, (name, layer) in enumerate(self.data.items(), 1):
                file.write(layer.values[::-1].astype(np.float32), index)
                file.set_band_description(index, str(name))
                file.update_tags(index, **layer.attrs)


def _explains_most(flag: Ints) -> Check:
    good, bad = (int((flag == each).sum()) for each in (Flag.RETRIEVED, Flag.UNEXPLAINED))
    detail = f"It explains {good:,} of the {good + bad:,} clear spectra; over half are needed."
    if bad >= good:
        detail += " Check the flags, the angles, the scale, the offset and the bands' names."
    return Check("the model explains the reflectances", good > bad, detail)
