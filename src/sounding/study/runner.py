"""Running a study: its steps in order, then its three output files."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from sounding import progress
from sounding.io.atomic import atomic
from sounding.io.results import load_groups, save
from sounding.problem.checks import Check, checks_of
from sounding.study.cache import cache_paths
from sounding.study.reader import read_study
from sounding.study.schema import Redo, Step


@dataclass(frozen=True)
class Outcome:
    answer: str
    caveats: Sequence[str]
    checks: list[Check]
    folder: Path


def output_folder(path: Path, out: Path | None = None) -> Path:
    return out or path.with_name(f"{path.stem}-results")


def run_study(
    path: str | Path,
    out: str | Path | None = None,
    say: Callable[[str], None] = lambda _: None,
    redo: Redo | None = None,
) -> Outcome:
    """Run the steps that are not cached, stopping after one that fails its checks."""
    path = Path(path)
    study, source = read_study(path, redo), path.read_text(encoding="utf-8-sig")
    folder = output_folder(path, Path(out) if out else None)
    steps = study.steps(folder)
    stored = cache_paths(steps, folder)
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[str, xr.Dataset] = {}
    done: list[str] = []
    while step := next((step for step in steps if step.name not in done), None):
        done.append(step.name)
        if stored[step.name].exists() and not step.tally:
            say(f"{step.name}: already done")
        else:
            start = time.monotonic()
            with progress.bar(step.name):
                save(step.compute(results), stored[step.name])
            say(f"{step.name}: done in {time.monotonic() - start:.1f} s")
            if step.tally:  # What it found may change the steps that follow.
                steps = study.steps(folder)
                stored = cache_paths(steps, folder)
        # Later steps always read the stored copy, so a resumed run equals an undisturbed one.
        results |= load_groups(stored[step.name])
        if not all(check.passed for check in checks_of(*results.values())):
            break

    checks = checks_of(*results.values())
    with progress.bar("report"):
        report = study.report(results)
        texts = {
            "summary.json": json.dumps(study.summary(results), indent=1, allow_nan=False),
            "report.html": report.render(checks, source),
        } | study.files(results)
    save(results, folder / "results.nc", study=source)
    if "forecast.csv" not in texts and _is_ours(old := folder / "forecast.csv"):
        old.unlink()  # It would pass for this run's.
    for name, text in texts.items():
        with atomic(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return Outcome(report.answer, report.caveats, checks, folder)


def _is_ours(forecast: Path) -> bool:
    return forecast.is_file() and forecast.read_bytes().startswith(b"quantity,unit,time,")


def study_status(path: Path, out: Path | None = None) -> list[tuple[str, str, str]]:
    """The name, state and description of each step."""
    folder = output_folder(path, out)
    steps = read_study(path).steps(folder)
    stored = cache_paths(steps, folder)
    return [(step.name, *_progress(step, stored[step.name])) for step in steps]


def _progress(step: Step, stored: Path) -> tuple[str, str]:
    state, counts = step.tally() if step.tally else (_state(stored), "")
    return state, f"{step.description}: {counts}" if counts else step.description


def _state(stored: Path) -> str:
    if not stored.exists():
        return "to do"
    checks = checks_of(*load_groups(stored).values())
    return "done" if all(check.passed for check in checks) else "failed"
