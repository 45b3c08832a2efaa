"""Internal discrepancy: the part that experiments on the simulator can measure."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from sounding.discrepancy.effect import Effect
from sounding.discrepancy.history import History, stated
from sounding.discrepancy.stack import Stack
from sounding.ensemble.result import OK
from sounding.ensemble.running import columns_of
from sounding.ensemble.runs import Runs
from sounding.errors import InputError, suggest
from sounding.io.names import original, respelt, storable
from sounding.io.results import Groups, load_groups, save
from sounding.problem.checks import Check, with_checks
from sounding.problem.targets import Targets
from sounding.typing import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEGLIGIBLE, _LARGE = 0.02, 0.1  # Shares of the squared change: in any value, and on average.
_LEAST_SUCCESS = 0.9
_CAUTIOUS = 0.8


def influence(trials: Mapping[str, Floats], stack: Stack) -> xr.Dataset:
    """Each source's share of the mean squared change in a few trials, and the verdict on it."""
    squares = np.array([np.nanmean(changes**2, axis=(0, 1)) for changes in trials.values()])
    shares = squares / squares.sum(axis=0).clip(1e-300)
    outputs = list(stack.template)
    means = np.column_stack([shares[:, stack.names == name].mean(axis=1) for name in outputs])
    verdicts = np.select(
        [means.max(axis=1) >= _LARGE, shares.max(axis=1) >= _NEGLIGIBLE],
        ["large", "small"],
        "negligible",
    )
    found = {"share": (("source", "output"), means), "verdict": ("source", verdicts)}
    return xr.Dataset(found, {"source": list(trials), "output": outputs})


@dataclass(frozen=True, eq=False, repr=False)
class Discrepancy:
    """Made by `internal_discrepancy`. Reality is the simulator, plus `bias`, plus noise.

    `changes` has, for each source kept, perturbed runs less `plain` ones: (input, repeat, value).
    `examples` has some of the series that each source drew at the first input.
    """

    plain: Runs
    changes: Mapping[str, Floats]
    screening: xr.Dataset
    examples: Mapping[str, xr.Dataset]

    def __repr__(self) -> str:
        return f"<discrepancy at {len(self.plain)} inputs, from {', '.join(self.changes)}>"

    @cached_property
    def stack(self) -> Stack:
        return Stack.of(self.plain.outputs)

    @cached_property
    def effects(self) -> dict[str, Effect]:
        inputs = {str(name): column.values for name, column in self.plain.inputs.items()}
        return {name: Effect(inputs, changes) for name, changes in self.changes.items()}

    @property
    def runs(self) -> int:
        return sum(changes[..., 0].size for changes in self.changes.values())

    def bias(self, source: str | None = None) -> xr.Dataset:
        """Of one source, or of all, over the inputs of the experiments."""
        return self.stack.labelled(self._bias(source))

    def sd(self, source: str | None = None) -> xr.Dataset:
        return self.stack.labelled(np.sqrt(self.covariance(source).diagonal()))

    def covariance(self, source: str | None = None) -> Floats:
        """Between all the values of the outputs, which lie in the order of the outputs' names."""
        return sum((e.covariance for e in self._chosen(source)), np.zeros((len(self.stack),) * 2))

    def _bias(self, source: str | None = None) -> Floats:
        return sum((effect.bias for effect in self._chosen(source)), np.zeros(len(self.stack)))

    def _chosen(self, source: str | None) -> list[Effect]:
        if source is not None and source not in self.effects:
            raise InputError(f"no source '{source}' was kept", suggest(source, self.effects))
        return [effect for name, effect in self.effects.items() if source in (None, name)]

    def at(self, inputs: Mapping[str, Any]) -> tuple[xr.Dataset, xr.Dataset]:
        """The bias and the standard deviation at each row of inputs, emulated where they vary."""
        columns = columns_of(inputs)
        bias, sd = np.stack([effect.at(columns) for effect in self.effects.values()], axis=1)
        total = (bias.sum(axis=0), np.linalg.norm(sd, axis=0))
        return self.stack.labelled(total[0], "run"), self.stack.labelled(total[1], "run")

    def added_to(self, observations: Any) -> Targets:
        """Targets for a history match. Where the spread varies, they take a cautious upper one."""
        targets = stated(observations)
        reading, covariance = History(self.stack, targets).reading, self.covariance()
        if self.effects:
            local = sum(effect.local_variance for effect in self.effects.values())
            upper = np.quantile(local, _CAUTIOUS, axis=0) / covariance.diagonal().clip(1e-300)
            varies = np.any([effect.varies for effect in self.effects.values()], axis=0)
            widening = np.sqrt(np.where(varies, upper.clip(1), 1))
            covariance = covariance * np.outer(widening, widening)
        bias = targets.bias + reading @ self._bias()
        return targets.with_discrepancy(
            targets.discrepancy + reading @ covariance @ reading.T, bias
        )

    @property
    def checks(self) -> list[Check]:
        shares = {name: np.isfinite(c[..., 0]).mean() for name, c in self.changes.items()}
        worst = min(shares, key=shares.__getitem__, default="")
        share = shares.get(worst, 1)
        which = "" if share == 1 else f" under {worst}"
        detail = f"{100 * share:.0f} % did{which}. The limit is {100 * _LEAST_SUCCESS:.0f} %."
        return [Check("perturbed runs succeed", share >= _LEAST_SUCCESS, detail)]

    def summary(self) -> dict[str, Any]:
        sources: dict[str, dict[str, Any]] = {}
        for name, verdict in self.screening["verdict"].to_series().items():
            sources[name] = {"screening": str(verdict)}
            if name in self.effects:
                sd, bias = self.sd(name), self.bias(name)
                sources[name] |= {
                    "sd": {key: float(np.sqrt((sd[key] ** 2).mean())) for key in sd},
                    "bias": {key: float(bias[key].mean()) for key in bias},
                    "emulated": float(self.effects[name].emulated.mean()),
                }
        return {"inputs": len(self.plain), "runs": self.runs, "sources": sources}

    def plot(self) -> "Figure":
        """For each output, the standard deviation and the bias from each source."""
        from sounding.discrepancy import figures

        return figures.sizes(self)

    def plot_perturbed(self) -> "Figure":
        """For each source at one input, the series that it drew and the runs that they gave."""
        from sounding.discrepancy import figures

        return figures.perturbed(self)

    def to_groups(self) -> Groups:
        groups = {
            "discrepancy": with_checks(xr.Dataset(), self.checks),
            "discrepancy/screening": self.screening,
            "discrepancy/inputs": self.plain.inputs,
            "discrepancy/plain": self.plain.outputs,
        }
        changes = {k: self.stack.labelled(v, "run", "repeat") for k, v in self.changes.items()}
        for folder, parts in {"examples": self.examples, "changes": changes}.items():
            groups |= {f"discrepancy/{folder}/{k}": v for k, v in parts.items()}
        return {name: respelt(data, storable) for name, data in groups.items()}

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        groups = {k: respelt(v, original) for k, v in groups.items() if k.startswith("discrepancy")}
        screening, outputs = groups["discrepancy/screening"], groups["discrepancy/plain"]
        records = xr.Dataset({"status": ("run", np.full(outputs.sizes["run"], OK))})
        changes, examples = {}, {}
        for name in map(str, screening["source"].values):
            examples[name] = groups[f"discrepancy/examples/{name}"]
            if found := groups.get(f"discrepancy/changes/{name}"):
                parts = [found[key].values for key in sorted(map(str, outputs))]
                changes[name] = np.concatenate([p.reshape(*p.shape[:2], -1) for p in parts], -1)
        return cls(
            Runs(groups["discrepancy/inputs"], outputs, records), changes, screening, examples
        )

    def save(self, path: str | Path) -> None:
        save(self.to_groups(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_groups(load_groups(path, "discrepancy"))
