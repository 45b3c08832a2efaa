"""Designs kept in a store, so that asking for more runs extends the one that was run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from sounding.ensemble.store import open_store
from sounding.io.results import load_groups, save
from sounding.problem.design import Design
from sounding.problem.prior import Prior


def continued_design(
    prior: Prior, sizes: Sequence[int], method: str, seed: int, store: Path, keep: bool = True
) -> tuple[Design, list[int]]:
    """A design that grows through `sizes`, and the sizes that it has in fact grown through.

    A Latin hypercube depends on that history, which is what reproduces it in an empty store.
    """
    folder = store / "designs" / f"{method}-{prior.size}-{seed}"
    design, history = Design(prior, np.empty((0, prior.size)), method, seed), []
    if kept := max(folder.glob("*.nc"), key=lambda path: int(path.stem), default=None):
        stored = load_groups(kept)["design"]
        design, history = (
            Design(prior, stored["points"].values, method, seed),
            stored["sizes"].values.tolist(),
        )
    known = design.runs
    for size in sizes:
        if size > design.runs:
            design, history = design.extend(size - design.runs), [*history, size]
    if keep and design.runs > known:
        open_store(store)
        contents = xr.Dataset(
            {"points": (("run", "axis"), design.points), "sizes": ("stage", history)}
        )
        save({"design": contents}, folder / f"{design.runs}.nc")
    stages = history[: next(i for i, size in enumerate(history) if size >= sizes[-1]) + 1]
    stages += [] if stages[-1] == sizes[-1] else [sizes[-1]]
    return Design(prior, design.points[: sizes[-1]], method, seed), stages
