"""What a hybrid adds to the report of its hindcast."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from sounding.hybrid.comparison import MEANINGS, Comparison
from sounding.hybrid.model import Hybrid
from sounding.problem.forecast import Forecast
from sounding.report.page import Exhibit, Report

_COMPARED = (
    "All are scored on the same raw observations. Persistence is the last observation that the "
    "lead allows or, running freely, the last before the period. Climatology is the training mean "
    "of each calendar month. The network without physics sees the same observations, with raw "
    "weather for the model's terms. The ratio's 90 % interval comes from resampling blocks of time."
)


def with_hybrid(
    report: Report,
    hybrid: Hybrid,
    forecast: Forecast,
    comparisons: Mapping[str, Comparison],
    how: str,
) -> Report:
    """`report` already has the forecast. `how` gives the lead, as in "running freely"."""
    tables = {name: table for name, found in comparisons.items() if len(table := found.scores())}
    seen = "observations up to that lead" if hybrid.lead else "no observation of the period"
    caveats = [
        f"This is a hindcast {how}: it sees the true weather, and {seen}. A true forecast would "
        "add the weather's own errors.",
        *(line for name, table in tables.items() for line in _verdicts(name, table)),
    ]
    evidence = [
        Exhibit(f"Against the baselines: {name}", _COMPARED, comparisons[name].plot(), _rows(table))
        for name, table in tables.items()
    ]
    first = next(iter(tables), None)
    return replace(
        report,
        answer=_answer(first, tables[first], forecast, how) if first else report.answer,
        caveats=[*caveats, *report.caveats],
        evidence=[*evidence, _training(hybrid), *report.evidence],
    )


def _rival(table: pd.DataFrame) -> str:
    """The best predictor that needs no network."""
    return str(table["rmse"].drop(["hybrid", "no_physics"], errors="ignore").idxmin())


def _named(name: str) -> str:
    return MEANINGS[name] if name in ("persistence", "climatology") else f"the {MEANINGS[name]}"


def _answer(name: str, table: pd.DataFrame, forecast: Forecast, how: str) -> str:
    scores, rival, unit = forecast.scores()[name], _rival(table), forecast[name]["mean"].units
    return (
        f"{how.capitalize()}, the hybrid hindcasts {scores['count']:,} held-out observations of "
        f"{name.replace('_', ' ')} with an RMSE of {table['rmse']['hybrid']:#.3g} {unit}, against "
        f"{table['rmse'][rival]:#.3g} for the best baseline, {_named(rival)}, and its 90 % band "
        f"holds {100 * (scores['coverage90'] or 0):.0f} % of them."
    )


def _verdicts(name: str, table: pd.DataFrame) -> list[str]:
    """Where the hybrid did not clearly win."""
    lines = []
    for other, row in table[table.index.isin([_rival(table), "no_physics"])].iterrows():
        if row["ratio"] > 1:
            lines.append(f"For {name}, {_named(str(other))} did better than the hybrid.")
        elif row["high"] >= 1:
            lines.append(f"For {name}, the gain over {_named(str(other))} could be chance.")
    return lines


def _rows(table: pd.DataFrame) -> list[list[str]]:
    rows = [["predictor", "RMSE", "NSE (R²)", "hybrid's RMSE over this", "90 % interval"]]
    for name, row in table.iterrows():
        ratio = [f"{row['ratio']:.3f}", f"{row['low']:.3f} to {row['high']:.3f}"]
        nse = "" if pd.isna(row["nse"]) else f"{row['nse']:.3f}"
        rows.append(
            [
                MEANINGS[str(name)],
                f"{row['rmse']:#.3g}",
                nse,
                *(ratio if name != "hybrid" else ["", ""]),
            ]
        )
    return rows


def _training(hybrid: Hybrid) -> Exhibit:
    learned = hybrid.learned
    text = (
        "An LSTM reads the process model's terms and past observations, and a fully connected "
        "branch reads the weather, the season and any static features. Together they correct the "
        "process model with its last residual. This follows the framework of Xi, Zhuang and Liu "
        "(2025), and does not reproduce their network. The process model is fixed at its best fit, "
        "so doubt about its parameters is part of the band's share for structure."
    )
    rows: list[list[object]] = [
        [
            "networks, each blind to one fold",
            f"{learned.settings.members}, of width {learned.settings.width}",
        ],
        ["sites", len(learned.sites)],
        ["weight on their corrections (0 leaves the baseline)", f"{learned.trust:.2f}"],
        ["Kalman gain on the training targets (1 is no noise)", f"{learned.guide.kalman.gain:.2f}"],
        ["share of a residual left after the lead", f"{learned.guide.decay.kept:.2f}"],
        ["trained on", learned.device],
    ]
    return Exhibit("The network", text, table=[["", "value"], *rows])
