"""The report: the answer, the checks, the evidence, and how to reproduce it."""

import base64
import io
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version

import jinja2
from matplotlib.figure import Figure

from sounding.problem.checks import Check


@dataclass(frozen=True)
class Exhibit:
    """A piece of evidence. A table's first row is its header."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: Sequence[Sequence[object]] = ()


@dataclass(frozen=True)
class Report:
    """`answer` is one sentence, and `caveats` are what a reader must know beside it."""

    title: str
    answer: str
    figure: Figure | None = None
    caveats: Sequence[str] = ()
    evidence: Sequence[Exhibit] = ()

    def led_by(self, lead: "Report", title: str) -> "Report":
        """`lead` gives the answer, and this report's own becomes evidence under `title`."""
        text = " ".join([self.answer, *self.caveats]).strip()
        former = [Exhibit(title, text, self.figure)] if text else []
        return replace(lead, evidence=[*lead.evidence, *former, *self.evidence])

    def render(self, checks: Sequence[Check], study: str) -> str:
        """One HTML page that needs no other file. `study` is the text of the study file."""
        loader = jinja2.PackageLoader("sounding.report", ".")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters["embed"] = _embed
        packages = ("sounding", "jax", "numpy", "scipy", "xarray")
        versions = {"Python": platform.python_version()} | {p: version(p) for p in packages}
        return environment.get_template("page.html").render(
            report=self, checks=checks, study=study, versions=versions, now=datetime.now(UTC)
        )


def _embed(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, bbox_inches="tight")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
