"""Whether a region can be trusted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sounding.problem.checks import Check

if TYPE_CHECKING:
    from sounding.calibration.matching.region import Region

_SOME = "some inputs are not ruled out"
_MOST_ERROR = 0.6  # Of the volume. More means that the sample descends from two or three points.


def checks_of(region: "Region") -> Iterator[Check]:
    if region.empty:
        yield Check(_SOME, False, _reconciliation(region))
        return
    yield Check(_SOME, True, f"{region.volume:.3g} of the prior is left.")
    error = region.volume_error / region.volume
    detail = f"Its volume is known to {error:.0%}, and the limit is {_MOST_ERROR:.0%}."
    yield Check("the region is sampled evenly", error < _MOST_ERROR, detail.replace("%", " %"))
    if not region.waves:
        return
    if unmet := [name for name, met in region.dropped.items() if not met.any()]:
        detail = (
            f"No run comes near {', '.join(unmet)}, and the runs do not show where one would. "
            "Check the value and its unit, widen the priors, or make larger waves."
        )
        yield Check("every target is emulated or met", False, detail)
    if (found := region.validate()).actual:
        yield from found.checks


def _reconciliation(region: "Region") -> str:
    rows = region.conflict()["discrepancy"]
    needs = ", ".join(f"{sd:.3g} for {name}" for name, sd in rows.head(6).items())
    more = f", and {len(rows) - 6} more in the report" if len(rows) > 6 else ""
    remedy = f"This much more discrepancy would reconcile the targets: {needs}{more}."
    return f"Every input is ruled out. {remedy}"
