"""What the network sees, with every scale taken from the training period alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sounding.errors import InputError
from sounding.hybrid.baselines import Decay, latest, monthly_means
from sounding.hybrid.kalman import Kalman
from sounding.hybrid.site import Record
from sounding.typing import Array, Floats


class Rows(NamedTuple):
    """The network's inputs, a row for each step."""

    history: Array  # For the LSTM: the model's terms, and past observations.
    dynamic: Array  # For the fully connected branch: weather and season,
    static: Array  # and the site's properties.
    levers: Array  # What the network's outputs multiply.


@dataclass(frozen=True)
class Guide:
    """The series that a network corrects, and the prediction that it starts from.

    That is the process model. For the network without physics, `climate` holds monthly means,
    which take the model's place, while raw weather takes that of its terms.
    """

    climate: Sequence[float] | None
    kalman: Kalman
    decay: Decay

    @classmethod
    def fit(
        cls, records: Sequence[Record], lead: int | None, physics: bool, noise: float | None
    ) -> Self:
        climate = None if physics else np.mean([monthly_means(r) for r in records], 0).tolist()
        residuals = [record.observed - _level(record, climate) for record in records]
        kalman = Kalman.fit(residuals, noise)
        last = [kalman(series) for series in residuals]
        return cls(climate, kalman, Decay.fit(last, lead))

    def level(self, record: Record) -> Floats:
        return _level(record, self.climate)

    def filtered(self, record: Record) -> Floats:
        """The residuals, without their noise."""
        return self.kalman(record.observed - self.level(record))

    def anchor(self, record: Record) -> Floats:
        """The prediction of a network that has learned nothing."""
        return self.level(record) + self.decay(self.filtered(record))

    def restart(self, record: Record) -> Floats:
        """The model restarted from the last observation, less the anchor."""
        if self.climate is not None or not (record.restart and self.decay.lead):
            return np.zeros(len(record.time))
        carried = self.decay.carried(self.filtered(record))
        turn = record.restart(carried, self.decay.lead) - self.decay.kept * carried
        return np.where(np.isfinite(turn), turn, 0)

    def age(self, record: Record) -> Floats:
        return latest(record.observed, self.decay.lead)[1]

    def table(self, record: Record) -> pd.DataFrame:
        """Raw inputs, in columns labelled by their part of `Rows` and their name."""
        level = pd.Series(self.level(record), record.time)
        earlier = level.shift(self.decay.lead or 1).fillna(level.iloc[0])
        residual = pd.Series(self.decay.carried(self.filtered(record)), record.time)
        levers = {
            "residual": residual,
            "restart": pd.Series(self.restart(record), record.time),
            "residual change": residual.diff().fillna(0),
            "change since observed": level - earlier,
            "change": level.diff().fillna(0),
        } | {
            f"residual over {span} steps": residual.ewm(alpha=1 / span, adjust=False).mean()
            - residual
            for span in (10, 90)
        }
        past = {"last observed": earlier + residual, "anchor": self.anchor(record)}
        angle = 2 * np.pi * record.season
        terms = record.terms if self.climate is None else record.weather
        season = pd.DataFrame({"sine": np.sin(angle), "cosine": np.cos(angle)}, record.time)
        parts = {
            "history": {"term": terms, "past": pd.DataFrame(past | levers)},
            "dynamic": {"forcing": record.weather, "season": season},
            "static": {"static feature": record.static},
            "levers": {"past": pd.DataFrame(levers)},
        }
        columns = {
            f"{part}: {kind} '{name}'": column
            for part, tables in parts.items()
            for kind, table in tables.items()
            for name, column in table.items()
        }
        return pd.DataFrame(columns)


def _level(record: Record, climate: Sequence[float] | None) -> Floats:
    if climate is None:
        return record.simulated
    return np.interp(record.season, (np.arange(12) + 0.5) / 12, climate, period=1)


@dataclass(frozen=True)
class Scaling:
    """The mean of each input, and the inverse of its standard deviation."""

    names: Sequence[str]
    centre: Sequence[float]
    factor: Sequence[float]

    @classmethod
    def fit(cls, tables: Sequence[pd.DataFrame]) -> Self:
        names = list(tables[0])
        pooled = pd.concat([_ordered(table, names) for table in tables])
        # An input that never varied in training can have taught nothing, so it is switched off.
        factor = (1 / pooled.std(ddof=0)).where(pooled.max() > pooled.min(), 0)
        return cls(names, pooled.mean().tolist(), factor.tolist())

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(part.shape[1] for part in self(pd.DataFrame(0.0, [0], self.names)))

    def __call__(self, table: pd.DataFrame) -> Rows:
        scores = (_ordered(table, self.names) - self.centre) * self.factor
        *inputs, levers = (
            scores.filter(regex=f"^{part}:").to_numpy(np.float32) for part in Rows._fields
        )
        constant = np.ones((len(table), 1), np.float32)
        # Rain has a long tail, which would otherwise saturate the network in the largest storms.
        return Rows._make([*map(np.arcsinh, inputs), np.hstack([constant, levers])])


def _ordered(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    for name in sorted(set(names) ^ set(table)):
        fault = "lacks" if name in names else "has an extra input,"
        remedy = "Give every site the same outputs, forcing and static features"
        raise InputError(f"a site {fault} the {name.partition(': ')[2]}", remedy)
    return table[list(names)]
