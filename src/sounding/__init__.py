"""Calibrate Earth-system simulators, and give their forecasts error bars that hold."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, because importing JAX and xarray takes over a second.
_PUBLIC = {
    "ensemble.clusters": ["Dask"],
    "ensemble.command": ["Command"],
    "ensemble.executor": ["Processes"],
    "ensemble.function": ["Function"],
    "ensemble.jax_function": ["JaxFunction"],
    "ensemble.process": ["Process"],
    "ensemble.queues": ["PBS", "Slurm"],
    "ensemble.running": ["evaluate", "run"],
    "ensemble.runs": ["Runs"],
    "ensemble.umbridge": ["UMBridge"],
    "calibration.choice": ["calibrate"],
    "calibration.sampled": ["SampledPosterior"],
    "calibration.matching.driver": ["history_match"],
    "calibration.matching.region": ["Region"],
    "emulators.bayes_linear": ["Beliefs", "adjust"],
    "discrepancy.experiments": ["internal_discrepancy", "perturbable"],
    "discrepancy.external": ["External"],
    "discrepancy.forcing_files": ["ForcingFile"],
    "discrepancy.internal": ["Discrepancy"],
    "discrepancy.perturbations": [
        "Drift",
        "ForcingNoise",
        "InitialNoise",
        "RainNoise",
        "StateNoise",
        "TimeStep",
    ],
    "discrepancy.tolerances": ["MeasuredTargets"],
    "discrepancy.windows": ["Windows"],
    "prediction.bayes_linear": ["bayes_linear_forecast"],
    "emulators.building": ["emulate"],
    "emulators.emulator": ["Emulator"],
    "sensitivity.adjoint": ["Derivatives", "derivatives"],
    "sensitivity.gradient_check": ["check_gradient"],
    "sensitivity.choice": ["sobol"],
    "sensitivity.streamed": ["impact_ratios"],
    "sensitivity.given": ["first_order"],
    "sensitivity.indices": ["Sensitivity"],
    "sensitivity.morris": ["morris"],
    "sensitivity.shapley": ["shapley"],
    "calibration.l_curve": ["l_curve"],
    "fields.export": ["export"],
    "fields.matern": ["MaternField"],
    "fields.mesh": ["Mesh"],
    "fields.equation": ["Equation"],
    "fields.kernels": ["Physics"],
    "fields.pde": ["PDE", "Quantity"],
    "fields.space": ["Space"],
    "hybrid.building": ["train_hybrid"],
    "hybrid.comparison": ["compare_hybrid"],
    "hybrid.model": ["Hybrid"],
    "hybrid.site": ["Site"],
    "calibration.sites": ["Sites"],
    "prediction.regional": ["upscale"],
    "prediction.choice": ["forecast"],
    "errors": ["ComputationError", "InputError"],
    "io.output_files": ["OutputFile"],
    "io.results": ["load"],
    "io.tables": ["read_table"],
    "problem.distributions": [
        "Categorical",
        "Distribution",
        "Fixed",
        "Integer",
        "LogNormal",
        "LogUniform",
        "Normal",
        "Truncated",
        "Uniform",
    ],
    "problem.error_model": ["ErrorModel"],
    "problem.forecast": ["Forecast"],
    "problem.observations": ["Observations", "Observed"],
    "problem.posterior": ["Posterior"],
    "problem.prior": ["Prior"],
    "problem.simulator": ["Linearisable", "Simulator", "Traceable"],
    "problem.summary": ["Summary"],
    "problem.targets": ["Target", "Targets"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'sounding' has no attribute {name!r}")
    return getattr(import_module(f"sounding.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
