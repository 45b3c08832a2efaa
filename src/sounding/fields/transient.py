"""Stepping a PDE through time, and the reverse sweep that differentiates it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import ceil, isqrt

import jax
import numpy as np

from sounding import progress
from sounding.errors import ComputationError
from sounding.fields.equation import Equation
from sounding.fields.kernels import State
from sounding.fields.sparse import Factor
from sounding.precision import compiled
from sounding.typing import Array, Floats, Ints

# Up to this many bytes of states are kept. A longer run keeps some, and recomputes the rest.
MEMORY = 2**30
# Of each solve, relative to the field. It is far below the error of the time step.
TOLERANCE = 1e-5


class Trajectory:
    """A run from `start`, with `substeps` equal steps in each interval between the `times`.

    `values` holds each quantity at each of the times, the first of which is the start.
    `states` holds the state at those of them that are in `states_at`.
    """

    def __init__(
        self,
        equations: Sequence[Equation],
        quantities: Mapping[str, Callable[[State], Array]],
        start: State,
        times: Floats,
        substeps: Ints,
        tolerance: float = TOLERANCE,
        memory: int = MEMORY,
        states_at: Sequence[float] = (),
    ) -> None:
        self.equations, self.quantities = equations, quantities
        self.start, self.times, self.tolerance = start, times, tolerance
        self.substeps, self.states = substeps, dict[float, State]()
        self.unknowns = [equation.unknown for equation in equations]
        self._outputs = np.concatenate([[0], np.cumsum(substeps)])
        self.steps = int(self._outputs[-1])
        self._clock = np.interp(np.arange(self.steps + 1), self._outputs, times)
        needed = self.steps * sum(start[name].nbytes for name in self.unknowns)
        self._stride = min(ceil(needed / memory), isqrt(self.steps))

        self._kept, outputs = {0: start}, [self._measure(start)]
        with progress.bar(f"{self.steps} steps forwards", self.steps) as advance:
            for index, state in enumerate(self._march(0, self.steps), 1):
                if index % self._stride == 0 or index == self.steps:
                    self._kept[index] = state
                if index in self._outputs:
                    if np.isclose(time := times[len(outputs)].item(), states_at).any():
                        self.states[time] = state
                    outputs.append(self._measure(state))
                advance()
        self.end = self._kept[self.steps]
        self.values = dict(zip(self.quantities, np.array(outputs).T, strict=True))

    def history(self) -> dict[str, Floats]:
        """Each unknown in the `states`, if there are any."""
        names = self.unknowns if self.states else []
        return {name: np.array([state[name] for state in self.states.values()]) for name in names}

    def _measure(self, state: State) -> list[Array]:
        return [_evaluate(quantity, state) for quantity in self.quantities.values()]

    def _timed(self, state: State, step: int) -> State:
        time, before = self._clock[step + 1].item(), self._clock[step].item()
        return {**state, "time": time, "time_step": time - before}

    def _march(self, first: int, last: int) -> Iterator[State]:
        """The state after each step."""
        state = earlier = self._kept[first]
        factors: dict[str, Factor | None] = dict.fromkeys(self.unknowns)
        for step in range(first, last):
            new = dict(self._timed(state, step))
            for equation, name in zip(self.equations, self.unknowns, strict=True):
                guess = 2 * state[name] - earlier[name] if step > first + 2 else state[name]
                new[name], factors[name] = equation.solve(new, self.tolerance, guess, factors[name])
                _require_stable(equation, state[name], new[name], new["time"])
            earlier, state = state, new
            yield state

    def _backwards(self) -> Iterator[tuple[int, State, State]]:
        """Each step, last first, with the states before and after it."""
        marks = sorted(self._kept, reverse=True)
        for last, first in pairwise(marks):
            states = [self._kept[first], *self._march(first, last - 1), self._kept[last]]
            for step in reversed(range(first, last)):
                yield step, states[step - first], states[step - first + 1]

    def cotangents(self, fields: Sequence[str]) -> dict[str, list[dict[str, Floats]]]:
        """For each quantity and time, derivatives with respect to `fields` and the first unknowns.

        One sweep carries them all, so each step is factored once.
        """
        names = tuple(sorted({*fields, *self.unknowns}))
        found: dict[str, list[dict[str, Floats]]] = {name: [] for name in self.quantities}

        active = []

        def begin(state: State) -> None:
            for name, quantity in self.quantities.items():
                found[name].insert(0, cotangent := _slope(quantity, names, state))
                if any(part.any() for part in cotangent.values()):
                    active.append(cotangent)

        with progress.bar(f"{self.steps} steps backwards", self.steps) as advance:
            for step, before, after in self._backwards():
                if step + 1 in self._outputs:
                    begin(after)
                state = dict(after)
                for equation in reversed(self.equations if active else []):
                    state[equation.unknown] = before[equation.unknown]
                    equation.pull_back(state, after[equation.unknown], active)
                advance()
        begin(self.start)
        return found

    def gross_change(self, name: str) -> float:
        """The change in a quantity if the changes in all places were of one sign."""
        slope = _slope(self.quantities[name], tuple(sorted(self.unknowns)), self.end)
        return sum(np.abs(slope[k] * (self.end[k] - self.start[k])).sum() for k in slope)


def _require_stable(equation: Equation, before: Floats, after: Floats, time: float) -> None:
    """A field with a natural scale that trebles in one step has not been resolved in time."""
    floor = 10 * equation.physics.small * np.sqrt(before.size)
    if floor and np.sqrt(np.sum(after**2)) > 3 * max(np.sqrt(np.sum(before**2)), floor):
        problem = f"the {equation.unknown} ran away at year {time:.3g}"
        raise ComputationError(f"{problem}. Shorten the time step")


@partial(compiled, static=1)
def _evaluate(function: Callable[[State], Array], state: State) -> Array:
    return function(state)


@partial(compiled, static=2)
def _slope(function: Callable[[State], Array], names: tuple[str, ...], state: State) -> State:
    return jax.grad(lambda varied: function({**state, **varied}))({k: state[k] for k in names})
