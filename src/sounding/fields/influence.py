"""How each source of error reaches a forecast, both directly and by way of the calibration.

A quantity with gradient g has the posterior variance gᵀH⁻¹g. With z = H⁻¹g that is zᵀQz + wᵀRw,
where w = R⁻¹Jz is the quantity's response to the data: so it splits exactly into what stays unknown
of each field, and the errors of the data. An error in anything else moves the quantity, and also
the modelled data, which the calibration then answers as it would the opposite error in the data.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sounding.fields.inverse import InverseProblem
from sounding.fields.kernels import State
from sounding.fields.laplace import Laplace
from sounding.fields.matern import MaternField
from sounding.fields.sparse import dots
from sounding.typing import Floats


@dataclass(frozen=True, eq=False)
class Source:
    """An error in what the model takes as known: `copies` independent draws of `field`.

    `effects` has, for each entry of the state that it moves, the matrix from those draws.
    """

    field: MaternField
    effects: Mapping[str, sparse.sparray]
    copies: int = 1

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.field.draws(self.copies, rng).T.ravel()

    def disturb(self, state: State, draw: Floats) -> State:
        moved = {k: (m @ draw).reshape(np.shape(state[k])) for k, m in self.effects.items()}
        return {**state, **{name: state[name] + change for name, change in moved.items()}}

    def slope(self, cotangent: State) -> Floats:
        return np.sum([m.T @ cotangent[name].ravel() for name, m in self.effects.items()], axis=0)

    def variances(self, slopes: Floats) -> Floats:
        parts = np.split(slopes, self.copies)
        return np.sum([dots(part, self.field.covariance(part)) for part in parts], axis=0)


class Draw(NamedTuple):
    """One draw of every error: in the prior's mean, in the data, and of each source."""

    fields: Floats
    data: Floats
    sources: dict[str, Floats]

    @classmethod
    def of(
        cls,
        problem: InverseProblem,
        scale: float,
        sources: Mapping[str, Source],
        seed: Sequence[int],
    ) -> Self:
        rng = np.random.default_rng(seed)
        fields, data = problem.prior_draws(1, rng)[:, 0], problem.noise.draws(1, rng)[:, 0]
        return cls(fields, scale * data, {name: s.draw(rng) for name, s in sources.items()})


@dataclass(frozen=True)
class Influence:
    """Derivatives of a series, with a column for each time.

    `slopes` are for the fields' values with no calibration; `shift` is z and `on_data` is w.
    """

    slopes: Floats
    shift: Floats
    on_data: Floats
    on_sources: dict[str, Floats]

    @classmethod
    def of(
        cls,
        gaussian: Laplace,
        start: State,
        cotangents: list[dict[str, Floats]],
        sources: Mapping[str, Source],
    ) -> Self:
        """From partial derivatives with respect to the state at the `start`, which it uses up."""
        here = gaussian.here
        slopes = np.column_stack([*map(here.sensitivity, cotangents)])
        shift = gaussian.solve(here.slopes[:, None] * slopes, 1e-5)
        on_data = here.weigh(here.to_data(shift))
        if sources:
            _recalibrate(here.problem, start, cotangents, on_data)
        found = {k: np.column_stack([*map(s.slope, cotangents)]) for k, s in sources.items()}
        return cls(slopes, shift, on_data, found)

    def through(self, linear: Callable[[Floats], Floats]) -> Self:
        """That of a linear function of the series."""
        sources = {name: linear(slopes) for name, slopes in self.on_sources.items()}
        return type(self)(linear(self.slopes), linear(self.shift), linear(self.on_data), sources)

    def calibration(self, gaussian: Laplace) -> dict[str, Floats]:
        """The posterior's variance, split among the fields and the sets of observations."""
        here, problem = gaussian.here, gaussian.problem
        unknown = problem.split(self.shift * here.prior(self.shift))
        misled = problem.data.split(self.on_data * here.to_data(self.shift))
        parts = {name: terms.sum(axis=0) for name, terms in unknown.items()}
        parts |= {f"{name} errors": terms.sum(axis=0) for name, terms in misled.items()}
        # The full Hessian has further terms, which are shared out in proportion.
        whole, total = dots(here.slopes[:, None] * self.slopes, self.shift), sum(parts.values())
        return {name: whole * part / np.where(total > 0, total, 1) for name, part in parts.items()}

    def response(self, gaussian: Laplace, draw: Draw) -> Floats:
        """The change that these errors make, to first order, once the fields are calibrated."""
        direct = sum(draw.sources[name] @ slopes for name, slopes in self.on_sources.items())
        return gaussian.here.prior(draw.fields) @ self.shift + draw.data @ self.on_data + direct


def _recalibrate(
    problem: InverseProblem, start: State, cotangents: list[dict[str, Floats]], on_data: Floats
) -> None:
    """Make these the total derivatives of the quantity less w times the modelled data."""
    unknown, data, names = problem.unknown, problem.data, tuple(cotangents[0])
    for cotangent, pull in zip(cotangents, (data.operator.T @ on_data).T, strict=True):
        cotangent[unknown] = cotangent[unknown] - pull.reshape(start[unknown].shape)
    for name, weights in list(data.split(on_data).items())[1:]:
        part = data.parts[name]
        on_cells = np.zeros((len(start["x"]), weights.shape[1]))
        np.add.at(on_cells, part.cells, weights / part.sd[:, None])
        pde = problem.pde
        direct = pde.diagnostics[name].pull_back(pde.state, start[unknown], names, on_cells)
        for cotangent, through in zip(cotangents, direct, strict=True):
            cotangent |= {k: cotangent[k] - v for k, v in through.items()}
    problem.equation.pull_back(start, start[unknown], cotangents)
