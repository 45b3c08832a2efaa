"""The samplers' speed against emcee, their calibration, and the default error model's coverage.

python benchmarks/samplers.py speed [emcee smc nuts resampling]
python benchmarks/samplers.py ranks [TRIALS]
python benchmarks/samplers.py coverage [TRIALS]
python benchmarks/samplers.py memory
    python benchmarks/samplers.py banana
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import sounding as sd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import sampling_support as twins

X, NOISE = np.linspace(0, 10, 200), 0.1
MEANS = np.concatenate([np.ones(5), np.arange(1.0, 10, 2), np.full(5, 0.8)])
SDS = np.repeat([0.3, 0.3, 0.15], 5)
NAMES = [f"{what}{peak}" for what in ("height", "centre", "width") for peak in range(5)]


def spectrum(values):
    """Five overlapping peaks, from (..., 15) values."""
    height, centre, width = (values[..., start : start + 5, None] for start in (0, 5, 10))
    exp = values.__array_namespace__().exp
    return (height * exp(-0.5 * ((X - centre) / width) ** 2)).sum(axis=-2)


RNG = np.random.default_rng(0)
DATA = spectrum(RNG.normal(MEANS, SDS)) + RNG.normal(0, NOISE, len(X))


def _report(name, seconds, draws):
    """By one measure for all: ArviZ's bulk effective size, of the worst parameter."""
    import arviz

    fewest = min(arviz.ess(np.asarray(column)) for column in draws)
    print(
        f"{name:32} {seconds:6.2f} CPU s {fewest:8.0f} effective {fewest / seconds:7.0f} a second"
    )


def _emcee():
    import emcee

    def log_density(values):
        misfit = (((spectrum(values) - DATA) / NOISE) ** 2).sum(axis=1)
        return -(misfit + (((values - MEANS) / SDS) ** 2).sum(axis=1)) / 2

    for name, moves, steps in (("stretch", None, 12_000), ("DE", emcee.moves.DEMove(), 6000)):
        sampler = emcee.EnsembleSampler(64, 15, log_density, moves=moves, vectorize=True)
        sampler.random_state = np.random.RandomState(0).get_state()
        began = time.process_time()
        sampler.run_mcmc(RNG.normal(MEANS, SDS / 10, (64, 15)), steps)
        seconds = time.process_time() - began
        _report(f"emcee, {name} move", seconds, sampler.get_chain(discard=steps // 10).T)


def speed(*methods):
    """Compilation is counted, and imports are not. Run one method at a time for cold figures."""
    import jax.numpy as jnp

    import sounding.calibration.nuts
    import sounding.calibration.resampling  # noqa: F401

    prior = sd.Prior(**dict(zip(NAMES, map(sd.Normal, MEANS, SDS), strict=True)))
    observations = sd.Observations(y=sd.Observed(DATA, NOISE))
    for method in methods or ("emcee", "smc", "nuts", "resampling"):
        if method == "emcee":
            _emcee()
            continue
        for effective in (10_000, 400):
            model = sd.JaxFunction(lambda **v: spectrum(jnp.stack([v[name] for name in NAMES])))
            began = time.process_time()
            posterior = sd.calibrate(model, prior, observations, method, effective=effective)
            seconds = time.process_time() - began
            posterior.require_converged()
            _report(f"{method}, effective={effective}", seconds, posterior.draws.values())


def ranks(trials="200"):
    for method in ("smc", "resampling", "nuts"):
        least = twins.uniformity(twins.ranks(method, int(trials)))
        print(f"{method:12} smallest p of uniform ranks {least:.3f}", flush=True)
    wrong = twins.uniformity(twins.ranks("smc", int(trials), understated=2))
    print(f"errors understated by half: {wrong:.2g}")


def coverage(trials="200"):
    for memory in (0.0, 0.9, 0.98):
        for name, model in (("default", {}), ("independent", {"memory": "independent"})):
            inside, band = twins.coverage(int(trials), memory, sd.ErrorModel(**model))
            print(f"lag-one correlation {memory:4}, {name:12} {inside.round(2)}, band {band:.2f}")


def banana():
    """The bias in a thin curved posterior's tails, where chains move slowest."""
    model, prior = (
        sd.JaxFunction(lambda a, b: b - a**2),
        sd.Prior(a=sd.Normal(0, 1), b=sd.Normal(0, 1)),
    )
    observations, a = sd.Observations(y=sd.Observed(-0.3, 0.005)), np.linspace(0, 4, 4001)
    print(f"exact mean of |a| {np.average(a, weights=np.exp(-(a**2 + (a**2 - 0.3) ** 2) / 2)):.3f}")
    for effective in (400, 2000):
        runs = (
            sd.calibrate(model, prior, observations, seed=n, effective=effective) for n in range(10)
        )
        means = np.array([abs(run.draws["a"]).mean() for run in runs])
        print(f"effective={effective}: {means.mean():.3f} ± {means.std(ddof=1) / 10**0.5:.3f}")


def memory():
    """The peak as a streamed ensemble grows."""
    model = sd.Function(lambda a, b: a[:, None] + b[:, None] * X[:20], batch=4096)
    prior = sd.Prior(a=sd.Normal(0, 1), b=sd.Normal(0, 1))
    observations = sd.Observations(y=sd.Observed(0.5 + X[:20], 1.0))
    for members in (50_000, 500_000):
        chunks = (sd.evaluate(model, prior.sample(10_000, n)) for n in range(members // 10_000))
        found = sd.calibrate(model, prior, observations, "resampling", ensemble=chunks)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{members:,} members by {found.method}: {peak:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, ranks, coverage, memory, banana)}
    parts[sys.argv[1]](*sys.argv[2:])
