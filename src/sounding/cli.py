"""The `sounding` command. Each subcommand imports what it needs, so that `--help` is quick."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from sounding import __version__
from sounding.compile_cache import keep_compiled_code
from sounding.errors import ComputationError, InputError
from sounding.study.registry import EXAMPLES, look_up

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study's TOML file.")]
Example = Annotated[str, typer.Argument(help=f"One of: {', '.join(EXAMPLES)}.")]
Out = Annotated[Path | None, typer.Option(help="Output folder; by default STUDY-results.")]
Retry = Annotated[bool, typer.Option("--retry", help="Make failed runs again.")]
Reread = Annotated[bool, typer.Option("--reread", help="Read finished runs' files again.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        console.print(__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Calibrate a simulator against observations, and forecast with an error bar that holds."""
    keep_compiled_code()


@contextmanager
def _exit_statuses() -> Iterator[None]:
    try:
        yield
    except (InputError, ComputationError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from error


@app.command()
@_exit_statuses()
def demo(name: Example = "ice") -> None:
    """Make a small example, run it, and print where the report is."""
    folder = Path(f"sounding-demo-{name}")
    if not (folder / "study.toml").exists():
        init(name, folder)
    run(folder / "study.toml")


@app.command()
@_exit_statuses()
def init(name: Example, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented study, with generated data, to edit."""
    write = look_up(EXAMPLES, name, "example")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("already exists", "Name a new or empty folder", file=folder)
    folder.mkdir(parents=True, exist_ok=True)
    write(folder)
    console.print(f"Wrote {folder / 'study.toml'}")


@app.command()
@_exit_statuses()
def check(study: StudyFile, out: Out = None) -> None:
    """Read every input, try the model once, and say what a run will do."""
    from sounding.progress import bar, show_progress
    from sounding.study.reader import read_study

    with show_progress(console), bar("check"):
        findings = read_study(study).check()
    console.print("\n".join([*findings, "", "A run has these steps:"]))
    status(study, out)


@app.command()
@_exit_statuses()
def run(study: StudyFile, out: Out = None, retry: Retry = False, reread: Reread = False) -> None:
    """Run a study. Run it again to resume, or to redo only what a change affects."""
    from sounding.progress import show_progress
    from sounding.study.reader import read_study
    from sounding.study.runner import run_study
    from sounding.study.schema import Redo

    if flags := read_study(study).xla_flags:  # The user's own come last, so that they count.
        os.environ["XLA_FLAGS"] = f"{flags} {os.environ.get('XLA_FLAGS', '')}".strip()
    with show_progress(console):
        outcome = run_study(study, out, console.print, Redo(retry, reread))
    console.print("\n- ".join([f"\n{outcome.answer}", *outcome.caveats]))
    console.print(f"\nReport: {(outcome.folder / 'report.html').resolve()}")
    if failed := [f"{c.name}: {c.detail}" for c in outcome.checks if not c.passed]:
        raise ComputationError("a check failed. " + " ".join(failed))


@app.command()
@_exit_statuses()
def status(study: StudyFile, out: Out = None) -> None:
    """Say which steps are done."""
    from sounding.study.runner import study_status

    for name, state, description in study_status(study, out):
        console.print(f"  {name:<12}{state:<8}{description}")
