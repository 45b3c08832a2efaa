"""Each run predicted from the others, and the widening of the variance that this calls for."""

import numpy as np
from scipy import stats

from sounding.emulators.process import Process
from sounding.emulators.search import Candidate
from sounding.typing import Floats

Z95 = 1.959964


def left_out(process: Process) -> tuple[Floats, Floats]:
    """The error and variance of each run's prediction, with the hyperparameters held."""
    kriging = process.kriging
    diagonal = kriging.precision.diagonal().clip(1e-12)
    return kriging.weights / diagonal, kriging.variance / diagonal


def left_out_refitted(mode: Candidate) -> tuple[Floats, Floats]:
    """The same, as if the hyperparameters too had been fitted without the run.

    Holding them flatters the fit. One Newton step from the mode stands in for each refit.
    """
    process, kriging = mode.process, mode.process.kriging
    errors, variances = left_out(process)
    rows = []
    for slope, spread in zip(process.slopes(), mode.spread, strict=True):
        if spread:
            pulled = kriging.precision @ slope * (spread * variances / kriging.variance)[:, None]
            widening = np.einsum("ij,ij->i", pulled, kriging.precision)
            rescaling = spread * kriging.weights @ slope @ kriging.weights
            rescaling /= kriging.variance * kriging.freedom
            rows.append((errors * widening - pulled @ kriging.weights, widening - rescaling))
    of_error, of_log_variance = np.array(rows).transpose(1, 0, 2)
    scores = errors / variances * of_error + (1 - errors**2 / variances) / 2 * of_log_variance
    moves = np.linalg.solve(mode.derivatives[1], scores)
    # The step is trusted for only a few posterior standard deviations.
    moves /= np.maximum(np.sqrt((moves * scores).sum(axis=0)) / 3, 1)
    log_change = (of_log_variance * moves).sum(axis=0).clip(-1, 1)
    return errors + (of_error * moves).sum(axis=0), variances * np.exp(log_change)


def optimism(mode: Candidate) -> float:
    """How much cross-validation still flatters the variance, since the runs chose the kernel too.

    It grows with the hyperparameters that the runs determine. The exponent is empirical: it brings
    mean coverage to about 95 % on smooth, rough and noisy functions of 40 to 200 runs.
    """
    determined = (1 - 1 / np.linalg.eigvalsh(mode.derivatives[1])).sum()
    return float(1 + determined / len(mode.process.points)) ** 2.5


def inflation(errors: Floats, variances: Floats) -> Floats:
    """The factor on the variance that brings 95 % of errors inside their intervals.

    The quantile alone is noisy, so it is averaged with the mean square. Runs are on the first axis.
    """
    squares, runs = errors**2 / variances, len(errors)
    by_quantile = np.quantile(squares, min(0.95 * (1 + 1 / runs), 1), axis=0)
    by_mean = squares.mean(axis=0) * stats.t.ppf(0.975, runs - 1) ** 2
    return np.maximum((by_quantile + by_mean) / 2 / Z95**2, 1)
