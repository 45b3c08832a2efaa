"""Progress bars, which stay silent unless a caller asks to see them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def show_progress(console: Console | None = None) -> Iterator[None]:
    """Show a bar for each long computation inside this block."""
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=4,
        transient=True,
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


@contextmanager
def bar(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, note="")`, which moves a bar if bars are shown."""
    display = _display.get()
    if display is None:
        yield lambda amount=1, note="": None
        return
    task = display.add_task(description, total=total, note="")
    try:
        yield lambda amount=1, note="": display.update(task, advance=amount, note=note)
    finally:
        display.remove_task(task)
