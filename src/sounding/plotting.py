"""One look for every figure."""

from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's colour-blind safe palette.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#777777",
)


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.8, 3.6)
) -> tuple[Figure, list[Any]]:
    """A figure outside pyplot's global state, and its axes in reading order."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="compressed")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """Stop Matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")


def label(name: object, unit: str | None = None) -> str:
    """An axis label with its unit."""
    words = str(name).replace("_", " ")
    return plain(f"{words} ({unit})" if unit and unit != "1" else words)
