"""Whether draws can be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sounding.emulators.hamiltonian import r_hat
from sounding.errors import InputError
from sounding.problem.checks import Check
from sounding.typing import Floats

GROUPS = 4
MOST_EFFECTIVE = 100_000


@dataclass(frozen=True)
class Diagnosis:
    """Of each coordinate, and last of the log likelihood."""

    r_hat: Floats
    effective: Floats

    @classmethod
    def of(cls, chains: Floats) -> Self:
        """From many (chain, step, quantity), whose quarters have no ancestor in common.

        R-hat compares the quarters' early steps with their late ones, their chains with one
        another, and their spreads too.
        """
        grouped = chains.reshape(GROUPS, -1, *chains.shape[1:])
        by_chain, by_step = (
            order.reshape(GROUPS, -1, chains.shape[2])
            for order in (grouped, grouped.swapaxes(1, 2))
        )
        folded = np.abs(by_chain - np.median(by_chain, axis=(0, 1)))
        worst = [
            max(r_hat(view[..., [column]]) for view in (by_chain, by_step, folded))
            for column in range(chains.shape[2])
        ]
        return cls(np.array(worst), effective_sizes(chains))

    def checks(self, wanted: int) -> list[Check]:
        worst, fewest, limit = self.r_hat.max(), self.effective.min(), 1 + 4 / max(wanted, 1)
        limit = max(limit, 1.01)
        agree = f"The largest R-hat is {worst:.3f}, and the limit is {limit:.3g}."
        enough = f"The smallest effective sample size is {fewest:,.0f}, and {wanted:,} are needed."
        return [
            Check("independent runs agree", bool(worst < limit), agree),
            Check("there are enough effective draws", bool(fewest >= wanted), enough),
        ]

    def passes(self, wanted: int) -> bool:
        return all(check.passed for check in self.checks(wanted))


def effective_sizes(chains: Floats) -> Floats:
    """From the scatter of the chains' means, so a chain that never moves counts once."""
    count = chains.shape[0] * chains.shape[1]
    total, between = chains.var(axis=(0, 1)), chains.mean(axis=1).var(axis=0, ddof=1)
    varies = total > 1e-20 * np.abs(chains).max(axis=(0, 1)) ** 2
    return np.where(varies, len(chains) * total / (between + 1e-300), count).clip(max=count)


def effective_count(log_weights: Floats) -> Floats:
    """Kish's effective number of weighted draws, along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights.sum(axis=-1) ** 2 / np.vecdot(weights, weights)


def require_effective(effective: int) -> None:
    if not isinstance(effective, int | np.integer) or not 50 <= effective <= MOST_EFFECTIVE:
        problem = f"cannot aim for {effective} effective draws"
        raise InputError(problem, f"Ask for 50 to {MOST_EFFECTIVE:,}")
