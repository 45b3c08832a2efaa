"""The posteriors of several structures, kept side by side in a study's results."""

import xarray as xr

from sounding.errors import ComputationError
from sounding.io.results import Groups
from sounding.problem.checks import Check, checks_of, with_checks


def set_aside(groups: Groups, structure: str) -> Groups:
    """Under the structure's name, and with checks that do not stop the study."""
    return {
        f"structures/{structure}/{name}": _with_attribute_renamed(group, "checks", "own_checks")
        for name, group in groups.items()
    }


def given_up(structure: str, reason: str) -> Groups:
    """In place of the groups of a structure whose sampler never reached its posterior."""
    return {f"structures/{structure}": xr.Dataset(attrs={"failure": reason})}


def failures(names: list[str], results: Groups) -> dict[str, str]:
    """Why each structure that is left out failed."""
    reasons = {}
    for name in (name for name in names if f"structures/{name}" in results):
        checks = checks_of(*taken_back(results, name).values())
        failed = (check.detail for check in checks if not check.passed)
        reasons[name] = results[f"structures/{name}"].attrs.get("failure") or next(failed, "")
    return {name: reason for name, reason in reasons.items() if reason}


def taken_back(results: Groups, structure: str) -> Groups:
    prefix = f"structures/{structure}/"
    return {
        name.removeprefix(prefix): _with_attribute_renamed(group, "own_checks", "checks")
        for name, group in results.items()
        if name.startswith(prefix)
    }


def _with_attribute_renamed(group: xr.Dataset, old: str, new: str) -> xr.Dataset:
    group = group.copy()
    group.attrs = {new if key == old else key: value for key, value in group.attrs.items()}
    return group


def gathered(names: list[str], results: Groups) -> Groups:
    """The first structure that converged goes where ArviZ looks. Any that did not are left out."""
    failed = failures(names, results)
    names = [name for name in names if taken_back(results, name)]
    if not names:
        raise ComputationError(f"no structure could be calibrated. {next(iter(failed.values()))}")
    found = {name: checks_of(*taken_back(results, name).values()) for name in names}
    sound = [name for name in names if name not in failed]
    checks = []
    for title in dict.fromkeys(check.name for name in sound or names for check in found[name]):
        own = [(n, c) for n in sound or names for c in found[n] if c.name == title]
        detail = " ".join(f"{name}: {check.detail}" for name, check in own)
        checks.append(Check(title, all(check.passed for _, check in own), detail))
    first = (sound or names)[0]
    groups = {
        name: _with_attribute_renamed(group, "checks", "own_checks")
        for name, group in taken_back(results, first).items()
    }
    groups["calibration"] = with_checks(groups["calibration"], checks).assign_attrs(structure=first)
    return groups
