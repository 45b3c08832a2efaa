"""A trained hybrid: its hindcasts with their bands, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import jax
import numpy as np
import xarray as xr
from pydantic import TypeAdapter
from scipy.special import ndtri

from sounding.errors import InputError, suggest
from sounding.hybrid.features import Guide, Scaling
from sounding.hybrid.network import Network, committee
from sounding.hybrid.site import Record, Site, Span
from sounding.hybrid.training import Settings, corrections
from sounding.hybrid.validation import MOST_HARM, Reach, Scale, adapted, conditions
from sounding.io.results import Groups, load_groups, save
from sounding.problem.checks import Check, with_checks
from sounding.problem.forecast import Forecast, gaussian_band
from sounding.problem.scores import LEVELS
from sounding.typing import Floats


@dataclass(frozen=True)
class Familiar:
    """A site that was trained on: the inputs of its process model, and its bands."""

    inputs: Mapping[str, float]
    span: tuple[float, float]  # Of the observations trained on, by `Record.clock`.
    reach: Reach


@dataclass(frozen=True)
class Learned:
    """All that training found, but for the weights."""

    quantity: str
    unit: str
    step: float
    settings: Settings
    guide: Guide
    scaling: Scaling
    error: float  # The anchor's RMSE: the unit of the network's corrections.
    variance: float  # Of the guide's residuals.
    usual_age: float  # Of the last observation. Beyond it, the band widens.
    trust: float
    held_out: float  # The RMSE on the folds, over the anchor's.
    scale: Scale
    sites: Mapping[str, Familiar]
    elsewhere: Reach | None  # For other sites, if whole sites were held out.
    device: str


@dataclass(frozen=True)
class Hybrid:
    """A committee of networks that corrects a process model. `sd.train_hybrid` makes one."""

    learned: Learned = field(repr=False)
    networks: Network = field(repr=False)

    @property
    def lead(self) -> int | None:
        return self.learned.guide.decay.lead

    @property
    def checks(self) -> list[Check]:
        ratio, trust = self.learned.held_out, self.learned.trust
        detail = (
            f"On training folds that they never saw, its members have {ratio:.3f} of the RMSE "
            f"of their starting point (limit {MOST_HARM}), at a weight of {trust:.2f}."
        )
        which = "hybrid" if self.learned.guide.climate is None else "network without physics"
        return [Check(f"the {which} does no harm", ratio <= MOST_HARM, detail)]

    def forecast(self, site: Site, period: Span = None) -> Forecast:
        """Each step from the forcing up to it, and from observations at least `lead` steps old."""
        learned, record, reach = self.learned, site.record, self._reach(site)
        guide, rows = learned.guide, learned.scaling(learned.guide.table(record))
        members = learned.trust * learned.error * corrections(self.networks, rows)
        mean = guide.anchor(record) + members.mean(axis=0)
        scale = learned.error * learned.scale(conditions(rows))
        spread, gaps = members.var(axis=0), self._gaps(record)
        known = learned.sites.get(site.name)
        first, last = known.span if known else (np.inf, np.inf)
        half = np.hypot(reach.band * scale, ndtri(0.95) * np.sqrt(gaps))
        trained = (first <= record.clock) & (record.clock <= last)
        factor = adapted(np.abs(record.observed - mean) / half, trained, self.lead)
        band = _band(site, mean, factor * scale, reach, spread, guide.kalman.noise, gaps)
        return Forecast({site.quantity: band.isel(time=record.within(period))}, self.checks)

    def _gaps(self, record: Record) -> Floats:
        """The variance that returns as the last observation grows older than it used to be."""
        guide = self.learned.guide
        usual, now = guide.decay.share(self.learned.usual_age), guide.decay.share(guide.age(record))
        return self.learned.variance * np.maximum(usual**2 - now**2, 0)

    def _reach(self, site: Site) -> Reach:
        learned = self.learned
        if (site.quantity, site.unit) != (learned.quantity, learned.unit) or not np.isclose(
            site.record.step, learned.step, rtol=0.05
        ):
            problem = f"the network knows {learned.quantity} ({learned.unit}), in steps of"
            raise InputError(f"{problem} {learned.step:g}", "Train another", place=site.name)
        if known := learned.sites.get(site.name):
            if dict(site.inputs) != known.inputs:
                remedy = f"Give it inputs={known.inputs}, or train again"
                raise InputError("the model's inputs have changed", remedy, place=site.name)
            return known.reach
        if learned.elsewhere is None:
            remedy = f"Train with new_sites=True, or name one. {suggest(site.name, learned.sites)}"
            raise InputError(f"the network was not trained at '{site.name}'", remedy)
        return learned.elsewhere

    def to_groups(self, name: str = "hybrid") -> Groups:
        weights = {
            key: (("member", f"{key}_out", f"{key}_in")[: values.ndim], values)
            for key, values in _named(self.networks).items()
        }
        attrs = {"learned": TypeAdapter(Learned).dump_json(self.learned).decode()}
        return {name: with_checks(xr.Dataset(weights, attrs=attrs), self.checks)}

    @classmethod
    def from_groups(cls, groups: Groups, name: str = "hybrid") -> Self:
        learned = TypeAdapter(Learned).validate_json(groups[name].attrs["learned"])
        sizes, settings = learned.scaling.sizes, learned.settings
        blank = committee(sizes, settings.width, settings.members, np.random.default_rng(0))
        weights = [groups[name][key].values for key in _named(blank)]
        return cls(learned, jax.tree.unflatten(jax.tree.structure(blank), weights))

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From a file that `save` wrote, or from a study's results.nc."""
        return cls.from_groups(load_groups(path, "hybrid"))


def _named(networks: Network) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="_"): values
        for path, values in jax.tree.leaves_with_path(networks)
    }


def _band(
    site: Site,
    mean: Floats,
    scale: Floats,
    reach: Reach,
    spread: Floats,
    noise: float,
    gaps: Floats,
) -> xr.Dataset:
    def labelled(values: Floats) -> xr.DataArray:
        time = {"time": site.record.time.to_numpy()}
        return xr.DataArray(values, time, attrs={"units": site.unit})

    # The folds measure the whole error. What noise and the members' spread leave is structure.
    total = (reach.sd * scale) ** 2
    observation = np.minimum(noise, total)
    network = np.minimum(spread, total - observation)
    sources = {"structure": total - observation - network, "network": network}
    band = gaussian_band(labelled(mean), sources | {"observation": observation, "gaps": gaps})
    # Errors have long tails, so the quantiles are measured, and not taken from the sd.
    half = np.hypot(np.outer(reach.quantiles, scale), np.outer(ndtri(LEVELS), np.sqrt(gaps)))
    quantiles = np.clip(mean + np.sign(LEVELS - 0.5)[:, None] * half, *site.limits)
    band["quantiles"] = (("probability", "time"), quantiles, {"units": site.unit})
    low, high = quantiles[np.isin(LEVELS, (0.05, 0.95))]
    series = {"mean": np.clip(mean, *site.limits), "p05": low, "p95": high}
    series["model_mean"] = site.record.simulated
    return band.assign({k: labelled(v) for k, v in series.items()}).assign_coords(
        probability=LEVELS
    )
