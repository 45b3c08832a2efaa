"""Results of many runs side by side, where each can be judged against the others."""

from collections import Counter

import numpy as np

from sounding.ensemble.result import OK, Layout
from sounding.errors import InputError
from sounding.io.outputs import Outputs
from sounding.typing import Floats, Ints

MAX_VALUES = 1_000_000_000
_RARE = 20  # A layout that is this many times rarer than another is an accident, however large.
NOT_RUN = "not run"


def require_room(runs: int, size: int) -> None:
    if runs * size > MAX_VALUES:
        problem = f"{runs:,} runs of {size:,} values each exceed {MAX_VALUES:,} in all"
        raise InputError(problem, "Select fewer outputs, or return summaries of them")


class Table:
    def __init__(self, runs: int) -> None:
        self.status, self.log, self.folder = [NOT_RUN] * runs, [""] * runs, [""] * runs
        self.seconds = np.full(runs, np.nan)
        self._layouts: dict[str, Layout] = {}
        self._digest: list[str | None] = [None] * runs
        self._values = [b""] * runs

    def __len__(self) -> int:
        return len(self.status)

    def put(self, place: int, status: str, layout: Layout | None, values: bytes) -> None:
        if layout and layout.digest not in self._layouts:
            require_room(len(self), layout.size)
            self._layouts[layout.digest] = layout
        self.status[place], self._values[place] = status, values
        self._digest[place] = self._layouts[layout.digest].digest if layout else None

    def annotate(self, place: int, seconds: float, log: str, folder: str = "") -> None:
        self.seconds[place], self.log[place], self.folder[place] = seconds, log, folder

    def verdicts(self) -> list[str]:
        """Each run's status, once it has been compared with the other runs."""
        whole = self._whole()
        if whole is None:
            return self.status
        faults = {d: _difference(layout, whole) for d, layout in self._layouts.items()}
        verdicts = [
            faults[digest] if digest else status
            for digest, status in zip(self._digest, self.status, strict=True)
        ]
        if any(output.values.ndim > 1 for output in whole.outputs.values()):
            self._fail_unfixed_masks(verdicts, whole)
        return verdicts

    def outputs(self, verdicts: list[str], places: Ints) -> Outputs:
        """The outputs of the runs at `places`, with NaN for those that failed."""
        whole = self._whole()
        if whole is None:
            return {}
        require_room(len(places), whole.size)
        blank, joined = np.full(whole.size, np.nan, "<f8").tobytes(), bytearray()
        for place in places.tolist():
            joined += self._values[place] if verdicts[place] == OK else blank
        return whole.split(np.frombuffer(joined, "<f8").reshape(len(places), whole.size))

    def _whole(self) -> Layout | None:
        """The layout of a complete run: the largest, since outputs go wrong by being cut short."""
        counts = Counter(filter(None, self._digest))
        most = max(counts.values(), default=0)
        return max(
            (self._layouts[digest] for digest, count in counts.items() if count * _RARE > most),
            key=lambda layout: (layout.size, -layout.midline, counts[layout.digest], layout.digest),
            default=None,
        )

    def _fail_unfixed_masks(self, verdicts: list[str], whole: Layout) -> None:
        places = [place for place, verdict in enumerate(verdicts) if verdict == OK]
        mask = np.ones(whole.size, dtype=bool)
        for place in places:
            mask &= np.isnan(self._row(place))
        for place in places:
            if (holes := np.isnan(self._row(place)) & ~mask).any():
                name = next(n for n, part in whole.split(holes[None]).items() if part.values.any())
                verdicts[place] = f"output '{name}' is missing where other runs have values"

    def _row(self, place: int) -> Floats:
        return np.frombuffer(self._values[place], "<f8")


def _difference(layout: Layout, whole: Layout) -> str:
    if layout.digest == whole.digest:
        return OK
    for name, expected in whole.outputs.items():
        if name not in layout.outputs:
            return f"output '{name}' is missing"
        if (found := layout.outputs[name].values).shape != expected.values.shape:
            length = "shorter" if found.size < expected.values.size else "longer"
            return f"output '{name}' is {length} than in other runs, or of another shape"
    for name in sorted(layout.outputs.keys() - whole.outputs.keys()):
        return f"output '{name}' is not in other runs"
    if layout.midline > whole.midline:
        return "an output file is cut short in its last line"
    return "outputs have other coordinates or units than in other runs"
