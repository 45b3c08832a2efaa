"""FUSE as a simulator: snow, then the soil, then routing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sounding.ensemble.process import Named, Process
from sounding.errors import InputError, suggest
from sounding.models.fuse import parameters, soil
from sounding.models.fuse.forcing import require_complete, step_of, unit_of
from sounding.models.fuse.implicit import implicit_euler
from sounding.models.fuse.routing import routed
from sounding.models.fuse.snow import SNOWY, Bands, snow_share, snowpack, summer
from sounding.models.fuse.structure import DEFAULT_STRUCTURES, Described, Structure, structure_of
from sounding.precision import as_one_kernel, compiled
from sounding.problem.error_model import ErrorModel
from sounding.problem.prior import Prior
from sounding.typing import Array

MAX_SUBSTEPS = 1000
FLOW_ERRORS = ErrorModel(transform=0.5)

_RUNOFF = ("surface_runoff", "overflow", "interflow", "baseflow")
_FLUXES = ("flow", "runoff", *_RUNOFF, "percolation", "evaporation", "precipitation", "supply")
_STORAGE = ("snow_water", "upper_water", "lower_water", "channel_water")


@dataclass(frozen=True, eq=False, kw_only=True)
class Fuse(Process):
    """A rainfall-runoff model of the Framework for Understanding Structural Errors.

    `forcing` has `precipitation` and `potential_evaporation` in mm a step, and for snow
    `temperature` in °C. Fluxes come out in mm a step, and stores in mm at each step's end.
    Left out, `snow` is decided from the forcing. The soil takes `substeps` implicit steps in each.
    """

    structure: Described = DEFAULT_STRUCTURES[0]
    snow: bool | None = None
    bands: Bands = field(default_factory=Bands)
    substeps: int = 1
    outputs: tuple[str, ...] = ("flow",)

    def __post_init__(self) -> None:
        snow = snow_share(self.forcing, self.bands) >= SNOWY if self.snow is None else self.snow
        names = ["precipitation", "potential_evaporation", *["temperature"] * snow]
        require_complete(self.forcing, names)
        forcing = self.forcing[names]
        step_of(self.time)
        if snow:  # A shortened copy keeps the seasons of the whole.
            forcing["summer"] = self.forcing.get("summer", summer(forcing))
        if self.substeps not in range(1, MAX_SUBSTEPS + 1):
            raise InputError(f"cannot take {self.substeps} substeps", f"Give 1 to {MAX_SUBSTEPS}")
        settled = {"snow": snow, "forcing": forcing, "structure": structure_of(self.structure)}
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        for name in (name for name in self.outputs if name not in self.units):
            raise InputError(f"FUSE has no output '{name}'", suggest(name, self.units))

    @property
    def decisions(self) -> Structure:
        return structure_of(self.structure)

    @cached_property
    def days(self) -> float:
        """The length of a step."""
        return step_of(self.time)

    @property
    def units(self) -> Mapping[str, str]:  # type: ignore[override]
        return dict.fromkeys(_FLUXES, unit_of(self.days)) | dict.fromkeys(_STORAGE, "mm")

    @property
    def defaults(self) -> Mapping[str, float]:
        snow = ["temp_index", *["bands"] * any(self.bands.heights)] if self.snow else []
        used = parameters.used_by([*self.decisions.options, *snow])
        return {name: parameters.DEFAULTS[name] for name in used}

    @property
    def stores(self) -> tuple[str, ...]:
        """The soil's stores, which with `snow` (one for each band) make up the state."""
        return soil.STORES[self.decisions.upper] + soil.STORES[self.decisions.lower]

    def prior(self, **changes: Any) -> Prior:
        """The default prior, with any `changes` that concern this structure."""
        laws = parameters.default_laws(self.decisions) | dict(parameters.checked(changes))
        return Prior(**{name: laws[name] for name in self.defaults if name in laws})

    def __call__(self, /, **inputs: Any) -> Any:
        for name in inputs.keys() & self.defaults.keys():
            parameters.require_within_limits(name, [inputs[name]])
        return super().__call__(**inputs)

    def derived(self, inputs: Named) -> Named:
        inputs = parameters.DEFAULTS | inputs
        return soil.constants(self.decisions, inputs) | self.bands.constants(inputs)

    def start(self, inputs: Named, forcing: Named) -> Named:
        state = {name: inputs["initial_fill"] * inputs["capacity"][name] for name in self.stores}
        state = {name: jnp.asarray(amount, float) for name, amount in state.items()}
        return state | ({"snow": jnp.zeros(len(self.bands.heights))} if self.snow else {})

    def admissible(self, inputs: Named, state: Named) -> Named:
        unbounded = ["snow", *["lower"] * (self.decisions.lower in soil.UNBOUNDED)]
        # An undisturbed store can creep a little past its capacity, and must be left there.
        most = {
            n: np.inf if n in unbounded else soil.FULLEST * inputs["capacity"][n] for n in state
        }
        return {name: jnp.clip(amount, 0, most[name]) for name, amount in state.items()}

    def step(self, inputs: Named, state: Named, weather: Named) -> tuple[Named, Named]:
        fallen = weather["precipitation"] * inputs["rain_multiplier"]
        supply = fallen = jnp.maximum(fallen + inputs["rain_offset"] * self.days, 0)
        snow, shares = {}, self.bands.shares
        if self.snow:
            snow["snow"], released = snowpack(state["snow"], fallen, weather, inputs, self.days)
            supply = jnp.sum(shares * released)
        stores = {name: state[name] for name in self.stores}
        stores, fluxes = self._soak(inputs, stores, supply, weather["potential_evaporation"])
        water = soil.contents(stores, inputs)
        return stores | snow, fluxes | {
            "precipitation": fallen,
            "supply": supply,
            "runoff": sum(fluxes[name] for name in _RUNOFF),
            "snow_water": jnp.sum(shares * snow.get("snow", 0.0)),
            "upper_water": water["upper"],
            "lower_water": water["lower"],
        }

    def _soak(self, inputs: Named, stores: Named, supply: Array, demand: Array) -> Any:
        """The soil's stores after a step, and its fluxes during it."""
        names, duration = self.stores, self.days / self.substeps
        brims = [soil.BRIM * inputs["capacity"][name] for name in names]

        def balance(levels: list[Array]) -> tuple[list[Array], Named]:
            named = dict(zip(names, levels, strict=True))
            rates, fluxes = soil.balance(
                self.decisions, inputs, named, supply / self.days, demand / self.days
            )
            return [rates[name] for name in names], fluxes

        def substep(old: list[Array], _: None) -> tuple[list[Array], Named]:
            rates, fluxes = balance(implicit_euler(lambda s: balance(s)[0], old, duration, brims))
            # Stores follow from the fluxes, so that water is conserved whatever the solver leaves.
            new = [store + duration * rate for store, rate in zip(old, rates, strict=True)]
            return new, {name: duration * flux for name, flux in fluxes.items()}

        levels = [stores[name] for name in names]
        if self.substeps == 1:
            levels, fluxes = substep(levels, None)
        else:
            levels, parts = jax.lax.scan(substep, levels, length=self.substeps)
            fluxes = jax.tree.map(jnp.sum, parts)
        return dict(zip(names, levels, strict=True)), fluxes

    def finish(self, inputs: Named, terms: Named) -> Named:
        flow = runoff = terms["runoff"]
        if self.decisions.routing == "rout_gamma":
            flow = routed(runoff, inputs["delay"], self.days)
        flow = jnp.maximum(flow, 0)  # Rounding can leave a dry river just below nothing.
        return terms | {"flow": flow, "channel_water": jnp.cumsum(runoff - flow)}

    @cached_property
    def _one(self) -> Callable[..., Named]:
        """`trace`, with all that comes before the routing's FFT as one kernel."""
        needed = sorted({"runoff", *self.outputs} - {"flow", "channel_water"})
        hillslopes = as_one_kernel(replace(self, outputs=tuple(needed)).trace)

        def run(given: Named) -> Named:
            inputs = {**self.defaults, **given}
            return self.finish(inputs, hillslopes(inputs))

        return compiled(run)
