"""The keys of [calibrate] that set waves of runs, and the step that makes them."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PositiveFloat, model_validator

from sounding.calibration.matching.driver import from_table, in_waves, next_design
from sounding.calibration.matching.region import Region
from sounding.calibration.matching.sampling import nearby
from sounding.calibration.matching.settings import Settings
from sounding.emulators.building import emulate
from sounding.emulators.emulator import Emulator
from sounding.ensemble.running import run
from sounding.ensemble.runs import Runs
from sounding.io.atomic import atomic
from sounding.io.results import Groups
from sounding.study.cache import digest
from sounding.study.schema import Step
from sounding.study.sections.calibration import CalibrateSection

if TYPE_CHECKING:
    from sounding.study.kinds.calibrated import CalibratedStudy

SETTINGS = {field.name for field in fields(Settings)}
_FOCUSED = "focused/"


class WavesSection(CalibrateSection):
    runs: int | None = Settings.runs
    waves: int = Settings.waves
    budget: int | None = Settings.budget
    cutoff: float | None = Settings.cutoff
    nth: int = Settings.nth
    multivariate: bool = Settings.multivariate
    caution: float = Settings.caution
    emulator: str = Settings.emulator
    most_targets: int = Settings.most_targets
    replicates: int = Settings.replicates
    seed_input: str | None = Settings.seed_input
    reconcile: bool = Settings.reconcile
    time_limit: PositiveFloat | None = None

    emulates: ClassVar[bool] = True

    @model_validator(mode="after")
    def _sound_settings(self) -> Self:
        Settings(**self.wave_options())
        return self

    def wave_options(self) -> dict[str, Any]:
        return self.model_dump(include=SETTINGS)

    def waves_step(
        self, study: "CalibratedStudy", out: Path, targets: Callable[[Groups], Any], more: bool
    ) -> Step:
        """It starts from the step "ensemble" if there is one, and may make `more` runs."""
        settings = [self.wave_options(), study.problem_settings(), more]
        diary = out / "cache" / f"waves-{digest(settings)}.txt"

        def note(text: str, state: str = "to do") -> None:
            with atomic(diary) as scratch:
                scratch.write_text(f"{state}\n{text}", encoding="utf-8")

        def tally() -> tuple[str, str]:
            state, _, text = (diary.read_text("utf-8") if diary.exists() else "to do").partition(
                "\n"
            )
            return state, text

        def compute(results: Groups) -> Groups:
            given = Runs.from_groups(results, study.prior()) if "runs" in results else None
            wanted, runs_at = targets(results), self._runner(study, out)
            with study.placing("calibrate"):
                region = Region.of(study.prior(), wanted or None, **self.wave_options())
                if not wanted:
                    region = replace(
                        region, runs=region.including(given or runs_at(next_design(region)))
                    )
                elif given:
                    region = from_table(region, given, store=study.store(out))
                if wanted and (more or not given):
                    region = in_waves(region, runs_at, study.store(out), note=note)
            note(repr(region).strip("<>"), "failed" if region.empty else "done")
            groups = {k: v for k, v in region.to_groups().items() if k.startswith("region")}
            groups["region"].attrs["digest"] = digest([settings, region.cuts.volumes])
            return groups

        return Step("waves", "run, emulate and rule out", None, compute, tally=tally)

    def _runner(self, study: "CalibratedStudy", out: Path) -> Callable[[Mapping[str, Any]], Runs]:
        def runs_at(design: Mapping[str, Any]) -> Runs:
            model, ensemble = study.simulator(), getattr(study, "ensemble", None)
            assert model
            options: dict[str, Any] = (
                vars(study.redo) | study.execution(out) | {"store": study.store(out)}
            )
            limit = self.time_limit or (ensemble and ensemble.time_limit)
            return study.summarised(run(model, design, time_limit=limit, **options))

        return runs_at

    def region(self, study: "CalibratedStudy", results: Groups) -> Region:
        return Region.from_groups(results, study.prior())

    def focused(self, study: "CalibratedStudy", region: Region, outputs: list[str]) -> Groups:
        """An emulator of the runs near the region: of these outputs, and of any to be forecast."""
        choices = study.emulate.choices() if study.emulate else {}
        wanted = getattr(study.forecast, "outputs", None) if study.forecast else []
        names = None if wanted is None else list(dict.fromkeys([*outputs, *wanted]))
        found = emulate(nearby(region), names, **choices)
        return {_FOCUSED + k: v for k, v in {**found.runs.to_groups(), **found.to_groups()}.items()}

    def focus_settings(self, study: "CalibratedStudy") -> list[Any]:
        return [study.emulate, bool(study.forecast), getattr(study.forecast, "outputs", None)]

    def stand_in(self, study: "CalibratedStudy", results: Groups) -> Emulator | None:
        groups = {k.removeprefix(_FOCUSED): v for k, v in results.items() if k.startswith(_FOCUSED)}
        return Emulator.from_groups(groups, study.prior()) if groups else None

    def files(self, study: "CalibratedStudy", results: Groups) -> dict[str, str]:
        if "region" not in results:
            return {}
        runs = self.region(study, results).runs
        numbered = runs.inputs.assign({"wave": runs.records["wave"]} | dict(runs.inputs))
        return {"runs.csv": replace(runs, inputs=numbered).to_csv()}


def is_slow(study: "CalibratedStudy", out: Path) -> bool:
    """Whether the simulator must be emulated for anything that takes thousands of runs."""
    own: Any = study
    return own.model.kind == "table" or own.slow or own.seems_slow(out)


def summary_of(region: Region) -> dict[str, Any]:
    summary = {
        "volume": region.volume,
        "volume_error": region.volume_error,
        "runs": len(region.runs),
        "matching": int(region.matching.sum()),
        "stopped": region.reason,
        "waves": region.history().to_dict("records"),
    }
    return summary | ({"conflict": region.conflict().to_dict("index")} if region.empty else {})
