"""Distributions of single inputs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy  # It loads `stats`, which takes half a second, on first use.
from scipy import special

from sounding.errors import InputError, suggest
from sounding.typing import Array, Floats

_SMALLEST = np.finfo(float).tiny


class Distribution:
    """Any SciPy distribution of one number, frozen (`stats.gamma(2)`) or new (`stats.Normal()`)."""

    size = 1

    def __init__(self, law: Any, *, unit: str = "", label: str = "") -> None:
        self.law, self.unit = law, unit
        self._label = label or _describe(law)
        middle = self._quantile(0.5)
        if np.ndim(middle) or not np.isfinite(middle):
            raise InputError(f"{self} is not a distribution of one number", "Check its arguments")
        self.discrete = hasattr(law, "pmf") and bool(law.pmf(middle) > 0)

    def __repr__(self) -> str:
        return self._label

    def from_normal(self, normal: Floats) -> Array:
        # Each tail is computed from its own end, where probabilities keep their precision.
        score = normal[:, 0]
        tail, upper = np.maximum(special.ndtr(-np.abs(score)), _SMALLEST), score > 0
        values = np.empty(len(score))
        values[~upper] = self._quantile(tail[~upper])
        values[upper] = self._upper_quantile(tail[upper])
        return self._typed(values)

    def to_normal(self, values: Array) -> Floats:
        """A whole number maps to the middle of its share of the probability."""
        values = np.asarray(values, dtype=float)
        below, above = self._below(values), self._above(values)
        if self.discrete:
            below, above = (
                (below + self._below(values - 1)) / 2,
                (above + self._above(values - 1)) / 2,
            )
        score = special.ndtri(np.maximum(np.minimum(below, above), _SMALLEST))
        return np.where(below < above, score, -score)[:, None]

    def allows(self, values: Array) -> Array:
        low, high = self.support()
        return (low <= values) & (values <= high) & (not self.discrete or values % 1 == 0)

    def support(self) -> tuple[float, float]:
        return self.law.support()

    def _typed(self, values: Floats) -> Array:
        values = np.clip(values, *self.support())
        return values.astype(int) if self.discrete and (values % 1 == 0).all() else values

    def _quantile(self, share: Array) -> Array:
        return (self.law.ppf if hasattr(self.law, "ppf") else self.law.icdf)(share)

    def _upper_quantile(self, share: Array) -> Array:
        return (self.law.isf if hasattr(self.law, "isf") else self.law.iccdf)(share)

    def _below(self, values: Array) -> Array:
        return self.law.cdf(values)

    def _above(self, values: Array) -> Array:
        return (self.law.sf if hasattr(self.law, "sf") else self.law.ccdf)(values)


class Uniform(Distribution):
    def __init__(self, low: float, high: float, *, unit: str = "") -> None:
        label = f"Uniform({low:g}, {high:g})"
        _require(
            -np.inf < low < high < np.inf,
            label,
            "Give the lower bound first, and a greater finite one",
        )
        self._bounds = low, high
        super().__init__(scipy.stats.uniform(low, high - low), unit=unit, label=label)

    def support(self) -> tuple[float, float]:
        return self._bounds  # SciPy's low + (high - low) may round past the bound.


class LogUniform(Distribution):
    def __init__(self, low: float, high: float, *, unit: str = "") -> None:
        label = f"LogUniform({low:g}, {high:g})"
        _require(0 < low < high, label, "Give two positive bounds, the lower first")
        super().__init__(scipy.stats.loguniform(low, high), unit=unit, label=label)


class Normal(Distribution):
    def __init__(self, mean: float, sd: float, *, unit: str = "") -> None:
        label = f"Normal({mean:g}, {sd:g})"
        _require(sd > 0, label, "Give a positive sd")
        super().__init__(scipy.stats.norm(mean, sd), unit=unit, label=label)


class LogNormal(Distribution):
    """One standard deviation multiplies or divides the median by `factor`."""

    def __init__(self, median: float, factor: float, *, unit: str = "") -> None:
        label = f"LogNormal(median={median:g}, factor={factor:g})"
        _require(median > 0 and factor > 1, label, "Give a positive median and a factor above 1")
        super().__init__(scipy.stats.lognorm(np.log(factor), scale=median), unit=unit, label=label)


class Integer(Distribution):
    """Whole numbers from `low` to `high`, both included and all equally likely."""

    def __init__(self, low: int, high: int, *, unit: str = "") -> None:
        label = f"Integer({low:g}, {high:g})"
        whole = low % 1 == 0 and high % 1 == 0
        _require(whole and low < high, label, "Give two whole numbers, the lower first")
        super().__init__(scipy.stats.randint(int(low), int(high) + 1), unit=unit, label=label)


class Truncated(Distribution):
    """Another distribution, kept between `low` and `high`."""

    def __init__(self, whole: Any, low: float = -np.inf, high: float = np.inf) -> None:
        whole = whole if isinstance(whole, Distribution) else Distribution(whole)
        self.whole, self.law, self.unit, self.discrete = (
            whole,
            whole.law,
            whole.unit,
            whole.discrete,
        )
        self._label = f"Truncated({whole}, {low:g}, {high:g})"
        low, high = max(low, whole.support()[0]), min(high, whole.support()[1])
        self._bounds = (np.ceil(low), np.floor(high)) if self.discrete else (low, high)
        start, end = self._bounds[0] - self.discrete, self._bounds[1]
        # Far out in the upper tail, only probabilities counted from above can be told apart.
        self._from_above = whole._below(start) > 0.5
        self._cumulative = whole._above if self._from_above else whole._below
        self._start, self._end = self._cumulative(start), self._cumulative(end)
        _require(low < high and self._start != self._end, self._label, "Widen the bounds")

    def support(self) -> tuple[float, float]:
        return self._bounds

    def _quantile(self, share: Array) -> Array:
        inverse = self.whole._upper_quantile if self._from_above else self.whole._quantile
        level = self._start + share * (self._end - self._start)
        return inverse(np.clip(level, _SMALLEST, np.nextafter(1, 0)))

    def _upper_quantile(self, share: Array) -> Array:
        return self._quantile(1 - share)

    def _below(self, values: Array) -> Array:
        return np.clip((self._cumulative(values) - self._start) / (self._end - self._start), 0, 1)

    def _above(self, values: Array) -> Array:
        return 1 - self._below(values)


class Categorical:
    """One of several labels, in no order. The labels are all text, all numbers or all flags."""

    size, discrete = 1, True

    def __init__(
        self, choices: Iterable[Any], weights: Sequence[float] | None = None, *, unit: str = ""
    ) -> None:
        self.choices, self.weights, self.unit = list(choices), weights, unit
        distinct = 1 < len(set(self.choices)) == len(self.choices)
        alike = np.array(self.choices).tolist() == self.choices
        _require(distinct and alike, repr(self), "Give two or more different choices of one type")
        shares = np.ones(len(self.choices)) if weights is None else np.array(weights, dtype=float)
        fits = shares.shape == (len(self.choices),) and bool((shares > 0).all())
        _require(fits, repr(self), "Give one positive weight for each choice")
        self._edges = np.append(0, np.cumsum(shares / shares.sum()))

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", {list(self.weights)}"
        return f"Categorical({self.choices}{weights})"

    def from_normal(self, normal: Floats) -> Array:
        return np.array(self.choices)[
            np.searchsorted(self._edges[1:-1], special.ndtr(normal[:, 0]))
        ]

    def to_normal(self, values: Array) -> Floats:
        codes = self.codes(values)
        return special.ndtri((self._edges[codes] + self._edges[codes + 1]) / 2)[:, None]

    def codes(self, values: Array) -> Array:
        """The position of each value among the choices."""
        positions = {choice: position for position, choice in enumerate(self.choices)}
        try:
            return np.array([positions[value] for value in np.asarray(values).tolist()], dtype=int)
        except KeyError as error:
            wrong = str(error.args[0])
            raise InputError(f"'{wrong}' is not a choice", suggest(wrong, self.choices)) from None


class Fixed:
    """An input that is known. It is passed to the simulator, and takes no coordinate."""

    size, discrete = 0, True

    def __init__(self, value: float | str | bool, *, unit: str = "") -> None:
        _require(isinstance(value, str) or np.isfinite(value), f"Fixed({value})", "Give a number")
        self.value, self.unit = value, unit

    def __repr__(self) -> str:
        return f"Fixed({self.value!r})"

    def from_normal(self, normal: Floats) -> Array:
        return np.full(len(normal), self.value)

    def to_normal(self, values: Array) -> Floats:
        return np.empty((len(values), 0))


def _require(holds: bool, label: str, remedy: str) -> None:
    if not holds:
        raise InputError(f"{label} is not a distribution", remedy)


def _describe(law: Any) -> str:
    if not hasattr(law, "dist"):
        return str(law)
    arguments = [*map(str, law.args), *(f"{key}={value}" for key, value in law.kwds.items())]
    return f"{law.dist.name}({', '.join(arguments)})"
