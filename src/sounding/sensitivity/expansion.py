"""A Gaussian process in a basis of products of orthonormal functions, one of each input.

A variance is then a sum of squared coefficients, and the coefficients are jointly normal. So the
indices of a whole sample path are exact, and need no sampling of the inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from sounding.emulators.kriging import normal_draws
from sounding.emulators.process import Process
from sounding.typing import Bools, Floats, Ints

_JOINT_TERMS, _TERMS = 700, 6000  # Those drawn jointly, and those whose posterior is found at all.

Rule = tuple[Floats, Floats]  # Nodes on an axis of the unit cube, and their weights.


def groups_of(inputs: int) -> tuple[Bools, Bools]:
    """The inputs that a term must and may depend on, to count towards each variance.

    The rows are: any term, each first-order variance, each total, and each pair's interaction.
    """
    one = np.eye(inputs, dtype=bool)
    pairs = np.array([a | b for a, b in combinations(one, 2)], bool).reshape(-1, inputs)
    none = np.zeros((1, inputs), bool)
    return np.vstack([none, one, one, pairs]), np.vstack([~none, one, one | True, pairs])


@dataclass(frozen=True, eq=False)
class Expansion:
    """`projectors` average each input's functions against values at its nodes; the first is 1.

    A row of `terms` picks a function of each input, and `members` says which variances it is in.
    """

    rules: Sequence[Rule]
    projectors: Sequence[Floats]
    terms: Ints
    members: Bools

    @classmethod
    def suited_to(cls, processes: Sequence[Process], shares: Floats, rules: Sequence[Rule]) -> Self:
        """Take the eigenfunctions of the processes' mean kernel, and their largest products."""
        projectors, spectra = [], []
        for axis, (nodes, weights) in enumerate(rules):
            factors = [process.kernel.factor(axis, nodes, nodes) for process in processes]
            kernel = np.average([f / (weights @ f @ weights) for f in factors], 0, shares)
            # A trend must be spanned too, even along an input that the kernel ignores.
            if degree := processes[0].powers[:, axis].max():
                kernel += (1 + np.outer(2 * nodes - 1, 2 * nodes - 1)) ** degree / 10
            root = np.sqrt(weights)
            varying = np.linalg.qr(root[:, None], mode="complete")[0][:, 1:] * root[:, None]
            levels, vectors = np.linalg.eigh(varying.T @ kernel @ varying)
            projectors.append(np.vstack([weights, (varying @ vectors[:, ::-1]).T]))
            spectra.append(np.append(1, levels[::-1][levels[::-1] > 1e-16]))
        terms = _largest_products(spectra)
        must, may = (group.astype(np.float32) for group in groups_of(len(rules)))
        members = (must @ (terms == 0).T + (1 - may) @ (terms > 0).T) == 0
        return cls(
            rules, [p[: len(s)] for p, s in zip(projectors, spectra, strict=True)], terms, members
        )

    def draws(
        self, process: Process, scales: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A draw of the coefficients for each scale, and what further terms add to variances."""
        count = len(scales)
        joint = self.terms[:_JOINT_TERMS]
        prior, sizes = np.ones((len(joint), len(joint))), np.ones(len(self.terms))
        cross = np.ones((len(self.terms), len(process.points)))
        trend, masses = np.ones((len(self.terms), len(process.powers))), []
        for axis, ((nodes, _), projector) in enumerate(
            zip(self.rules, self.projectors, strict=True)
        ):
            picked = self.terms[:, axis]
            own = projector @ process.kernel.factor(axis, nodes, nodes) @ projector.T
            prior *= own[joint[:, axis]][:, joint[:, axis]]
            sizes *= own.diagonal()[picked]
            cross *= (projector @ process.kernel.factor(axis, nodes, process.points[:, axis]))[
                picked
            ]
            trend *= (projector @ (2 * nodes[:, None] - 1) ** process.powers[:, axis])[picked]
            masses.append((own[0, 0], own.diagonal()[1:].sum()))
        kriging, head, tail = process.kriging, slice(len(joint)), slice(len(joint), None)
        spread = (
            np.sqrt(kriging.marginal(sizes[tail], cross[tail], trend[tail]))
            if len(sizes[tail])
            else sizes[tail]
        )
        deviations = [
            normal_draws(kriging.joint(prior, cross[head], trend[head]), count, rng),
            spread * rng.standard_normal((count, len(spread))),
        ]
        scatter = np.sqrt(process.variance) * scales[:, None] * np.hstack(deviations)
        coefficients = kriging.mean(cross, trend) + scatter
        # The runs say next to nothing of the smallest terms, so those keep their prior variance.
        beyond = _prior_variances(np.array(masses)) - self.members @ sizes
        return coefficients, process.variance * np.where(beyond > 1e-14, beyond, 0)


def _prior_variances(masses: Floats) -> Floats:
    """Of each group, from the variance of each input's constant and of its other functions."""
    (must, may), (constant, varying) = groups_of(len(masses)), masses.T
    variances = (constant * ~must + varying * may).prod(axis=1)
    variances[0] -= constant.prod()
    return variances


def _largest_products(spectra: Sequence[Floats]) -> Ints:
    """Terms in falling order of prior variance, less the constant."""
    terms, sizes = np.empty((1, 0), int), np.ones(1)
    for spectrum in spectra:
        # Capped at the constant's, so that a term is never kept without those that it extends.
        products = np.outer(sizes, np.minimum(spectrum, 1)).ravel()
        kept = np.argpartition(-products, min(_TERMS, len(products) - 1))[: _TERMS + 1]
        kept = kept[np.argsort(-products[kept], kind="stable")]
        old, new = np.divmod(kept, len(spectrum))
        terms, sizes = np.column_stack([terms[old], new]), products[kept]
    return terms[terms.any(axis=1)]
