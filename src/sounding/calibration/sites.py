"""One process at several sites, as one simulator, so that they are calibrated together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from sounding.ensemble.process import Disturbance, Named, Process
from sounding.errors import InputError, suggest
from sounding.problem.observations import Observations
from sounding.problem.prior import Prior
from sounding.typing import Array


def at(name: str, site: str) -> str:
    """The name of an input or output at one site."""
    return f"{name}_{site}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Sites(Process):
    """Make it with `Sites.of`. The outputs of site `north` are `gpp_north` and so on.

    An input such as `depth` applies to every site, and `depth_north` to that one alone.
    """

    model: Process  # The equations. Its own forcing and defaults are not used.
    settings: Mapping[str, Mapping[str, float]]  # Each site's defaults.

    @classmethod
    def of(cls, models: Mapping[str, Process]) -> Self:
        """The models may differ in their forcing, and in the fields that `site_fields` lists."""
        if not models:
            raise InputError("there are no sites", "Give a model for each, by name")
        first = next(iter(models.values()))
        for site, model in models.items():
            _require_alike(site, model, first)
        outputs = tuple(at(name, site) for name in first.outputs for site in models)
        forcing = xr.concat([model.forcing for model in models.values()], "site", data_vars="all")
        settings = {site: dict(model.defaults) for site, model in models.items()}
        sites = cls(
            model=first, settings=settings, forcing=forcing.transpose("time", ...), outputs=outputs
        )
        if len(sites.defaults) < len(first.defaults) * (len(models) + 1):
            raise InputError("a site's name makes two inputs' names alike", "Rename it")
        return sites

    def prior(self, priors: Prior | Mapping[str, Prior], local: Collection[str] = ()) -> Prior:
        """Each site has its own `local` unknowns. The rest are shared, with the first's prior."""
        each = dict.fromkeys(self.settings, priors) if isinstance(priors, Prior) else priors
        first = next(iter(each.values()))
        for name in (name for name in local if name not in first):
            raise InputError(f"'{name}' is not in the prior", suggest(name, first))
        shared = {name: unknown for name, unknown in first.items() if name not in local}
        own = {at(name, site): each[site][name] for name in local for site in self.settings}
        return Prior(**shared, **own).correlated(first.correlations)

    def observations(self, each: Mapping[str, Observations]) -> Observations:
        """From each site's own observations."""
        return Observations(**{at(k, site): v for site in each for k, v in each[site].items()})

    def elsewhere(self, draws: Mapping[Any, Any], seed: int = 0) -> dict[str, Array]:
        """Inputs for a new place. Each draw takes its local ones from one site, picked by lot."""
        count, sites = len(next(iter(draws.values()))), list(self.settings)
        lots = np.random.default_rng(seed).integers(len(sites), size=count)
        found = {}
        for name in self.model.defaults:
            if name in draws or any(at(name, site) in draws for site in sites):
                each = [
                    draws.get(at(name, site), draws.get(name, self.settings[site][name]))
                    for site in sites
                ]
                found[name] = np.stack([np.broadcast_to(v, count) for v in each])[
                    lots, range(count)
                ]
        return found

    @cached_property
    def defaults(self) -> Mapping[str, float]:
        own = {at(k, site): v for site, given in self.settings.items() for k, v in given.items()}
        return {**self.model.defaults, **own}

    @cached_property
    def units(self) -> Mapping[str, str]:  # type: ignore[override]
        return {at(k, site): unit for k, unit in self.model.units.items() for site in self.settings}

    @cached_property
    def time(self) -> Array:
        return replace(self.model, forcing=self.forcing.isel(site=0)).time

    def trace(self, inputs: Mapping[str, Array], disturbance: Disturbance | None = None) -> Named:
        disturbance = disturbance or Disturbance()
        drifting = disturbance._replace(drift=self._by_site(disturbance.drift))
        return super().trace(self._by_site(inputs), drifting)

    def _by_site(self, inputs: Mapping[str, Array]) -> Named:
        shared = inputs.keys() & self.model.defaults.keys()
        return {at(k, site): inputs[k] for k in sorted(shared) for site in self.settings} | {
            **inputs
        }

    def derived(self, inputs: Named) -> Named:
        stacked = {
            name: jnp.array([inputs[at(name, site)] for site in self.settings])
            for name in self.model.defaults
        }
        return jax.vmap(self.model.derived)(stacked)

    def start(self, inputs: Named, forcing: Named) -> Named:
        return jax.vmap(self.model.start, (0, 1))(inputs, forcing)

    def step(self, inputs: Named, state: Named, weather: Named) -> tuple[Named, Named]:
        return jax.vmap(self.model.step)(inputs, state, weather)

    def admissible(self, inputs: Named, state: Named) -> Named:
        return jax.vmap(self.model.admissible)(inputs, state)

    def finish(self, inputs: Named, terms: Named) -> Named:
        terms = jax.vmap(self.model.finish, (0, 1))(inputs, terms)
        return {at(k, site): v[n] for k, v in terms.items() for n, site in enumerate(self.settings)}

    def identity(self, names: Sequence[str]) -> dict[str, Any]:
        return super().identity(names) | {"model": self.model.identity([])}


def _require_alike(site: str, model: Process, first: Process) -> None:
    if type(model) is not type(first) or set(model.forcing) != set(first.forcing):
        problem = f"site '{site}' has another kind of model or of forcing"
        raise InputError(problem, "Give the same at every site")
    if not np.array_equal(model.forcing["time"], first.forcing["time"]):
        raise InputError(f"site '{site}' has forcing for other times", "Give the same span")
    for name in (part.name for part in fields(model)):
        free = name in ("forcing", *model.site_fields)
        if not free and not np.array_equal(getattr(model, name), getattr(first, name)):
            raise InputError(f"site '{site}' has another `{name}`", "Give the same at every site")
