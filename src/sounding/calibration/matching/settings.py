"""The choices that a user may make about a history match. None is needed."""

from dataclasses import dataclass, fields
from typing import Any, Self

from scipy import special

from sounding.errors import InputError, suggest

EMULATORS = ("bayes-linear", "gaussian-process")
FEWEST_RUNS = 10
_FALSE_ALARMS = 0.025  # The chance that normal errors put the best input past the default cutoff.
_RANGES = {
    "runs": (FEWEST_RUNS, 2000),
    "waves": (1, 100),
    "budget": (FEWEST_RUNS, 1_000_000),
    "cutoff": (0.5, 100),
    "nth": (1, 10),
    "caution": (0, 1),
    "most_targets": (1, 200),
    "replicates": (1, 1000),
    "seed": (0, 2**32),
}


@dataclass(frozen=True)
class Settings:
    """docs/history-matching.md explains each."""

    runs: int | None = None
    waves: int = 8
    budget: int | None = None
    cutoff: float | None = None
    nth: int = 1
    multivariate: bool = False
    caution: float = 0.5
    emulator: str = "bayes-linear"
    most_targets: int = 20
    replicates: int = 1
    seed_input: str | None = None
    reconcile: bool = False
    seed: int = 0

    @classmethod
    def of(cls, **choices: Any) -> Self:
        known = [field.name for field in fields(cls)]
        for key in choices.keys() - known:
            raise InputError(f"unknown setting '{key}'", suggest(key, known))
        return cls(**choices)

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            given, whole = getattr(self, name), name not in ("cutoff", "caution")
            if given is not None and not (low <= given <= high and not (whole and given % 1)):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"{name} cannot be {given}", f"Give {kind} from {low} to {high:,}")
        if self.emulator not in EMULATORS:
            problem = f"unknown emulator '{self.emulator}'"
            raise InputError(problem, suggest(self.emulator, EMULATORS))
        if self.replicates > 1 and not self.seed_input:
            remedy = "Name it with `seed_input`, and each run is given a different whole number"
            raise InputError("replicates need an input that seeds the simulator", remedy)
        if self.budget and self.budget < FEWEST_RUNS * self.replicates:
            least = FEWEST_RUNS * self.replicates
            raise InputError(f"a budget of {self.budget} is too small", f"Give at least {least}")

    def wave_size(self, inputs: int, spent: int) -> int:
        """How many different rows of inputs the next wave has."""
        size = self.runs or max(15 * inputs, 40)
        if self.budget is None:
            return size
        left = (self.budget - spent) // self.replicates
        if self.runs:
            return min(size, left)
        size = min(size, max(self.budget // self.replicates // 3, FEWEST_RUNS))
        return left if left < 1.5 * size else size  # A few runs left over are not worth a wave.

    def cutoff_for(self, targets: int) -> float:
        """Three, unless there are so many targets that one would pass that by chance."""
        used = min(targets, 4 * self.most_targets)  # Each wave may choose others.
        by_chance = -special.ndtri(_FALSE_ALARMS / 2 / used) if self.nth == 1 else 0
        return self.cutoff or max(3.0, round(float(by_chance), 1))
