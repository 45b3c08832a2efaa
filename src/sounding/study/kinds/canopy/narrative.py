"""The report of a retrieval."""

from sounding.models.canopy import LeafArea, figures
from sounding.models.canopy.inputs import LIMITS
from sounding.problem.prior import Prior
from sounding.report.page import Exhibit, Report

RECONSTRUCTION = (
    "The model is a reconstruction of the Leaf-Canopy Model from its published description, with "
    "leaves fitted to LOPEX93. It does not reproduce the original's numbers."
)
_FLAGS = {
    "retrieved": "has a posterior",
    "missing": "a band or an angle is missing or impossible",
    "not_clear_land": "flagged as cloud, shadow, snow or water, or masked",
    "steep_angle": "the sun or the sensor is too near the horizon",
    "unexplained": "no canopy in the prior comes within the errors of the spectrum",
}


def report(found: LeafArea, prior: Prior) -> Report:
    counts = found.counts()
    flags = [[name.replace("_", " "), f"{n:,}", _FLAGS[name]] for name, n in counts.items()]
    evidence = [Exhibit("Flags", table=[["flag", "count", "meaning"], *flags])]
    if not found.sound:
        return Report(
            "Leaf area", "The retrieval failed a check, so it has no answer.", None, (), evidence
        )
    beliefs = [[name, unknown, LIMITS[name][2]] for name, unknown in prior.items()]
    fit = (
        f"The bands are {found.data.attrs['bands']}. Where the standard deviation nears the "
        "prior's, reflectance has saturated. A misfit above 1 is larger than the errors."
    )
    evidence += [
        Exhibit("Information and fit", fit, figures.diagnostics(found.data)),
        Exhibit("Prior", table=[["input", "distribution", "unit"], *beliefs]),
    ]
    return Report("Leaf area", _answer(found), found.plot(), _caveats(found), evidence)


def _answer(found: LeafArea) -> str:
    counts, (low, median, high) = found.counts(), found.percentiles()
    answer = (
        f"In {counts['retrieved']:,} of {sum(counts.values()):,} "
        f"{'pixels' if found.is_map else 'plots'}, leaf area index has a median of {median:.1f} "
        f"(90 % lie from {low:.1f} to {high:.1f}), each with a standard deviation of about "
        f"{float(found.data['lai_sd'].median()):.1f}."
    )
    if scores := found.scores():
        answer += (
            f" Against {scores['count']:,} measurements its RMSE is {scores['rmse']:.2f}, and 90 % "
            f"intervals hold {100 * scores['coverage90']:.1f} % of them."
        )
    return answer


def _caveats(found: LeafArea) -> list[str]:
    caveats = [
        "The intervals include unknown leaves, soil, clumping and haze, and errors in the "
        "reflectances. Neighbours share those errors, so averaging does not remove them.",
        "Above about 4, reflectance saturates and the prior decides much of the answer.",
        "The model has level ground and green leaves only, with no wood and no hot spot.",
        RECONSTRUCTION,
    ]
    if not found.data.attrs["screening"]:
        caveats.insert(0, "The data have no cloud flags, so every spectrum is taken to be clear.")
    if found.scores().get("coverage90", 1) < 0.8:
        caveats.insert(
            0, "The intervals miss too many measurements here: treat them as too narrow."
        )
    return caveats
