"""The evidence that a result carries about its own soundness."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import xarray as xr


@dataclass(frozen=True)
class Check:
    """One test of a result. `detail` gives the measured figure beside its limit."""

    name: str
    passed: bool
    detail: str


def with_checks(dataset: xr.Dataset, checks: Iterable[Check]) -> xr.Dataset:
    """Attach checks to a dataset, so that they are stored with it."""
    rows = [asdict(check) | {"passed": bool(check.passed)} for check in checks]
    return dataset.assign_attrs(checks=json.dumps(rows))


def checks_of(*datasets: xr.Dataset) -> list[Check]:
    return [Check(**row) for data in datasets for row in json.loads(data.attrs.get("checks", "[]"))]
