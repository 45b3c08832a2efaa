"""Where, among a run's outputs, the number to compare with a target is found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from sounding.errors import InputError, suggest
from sounding.problem.alignment import align
from sounding.problem.summary import Summary
from sounding.typing import Floats


@dataclass(frozen=True)
class Element:
    """An output that is one number, or one value of an array: by coordinates, or by `position`."""

    output: str
    at: tuple[tuple[str, Any], ...] = ()
    position: int | None = None
    interpolate: bool = False

    @property
    def name(self) -> str:
        places: list[Any] = [spelt(label) for _, label in self.at] or [self.position]
        return self.output if places == [None] else f"{self.output}[{', '.join(map(str, places))}]"


Source: TypeAlias = Element | Summary


def elements(output: str, values: xr.DataArray, rows: Any, interpolate: bool) -> Iterator[Element]:
    """Those at `rows` of the flattened `values`."""
    labels = {
        str(name): axis.broadcast_like(values).transpose(*values.dims).values.ravel()
        for name, axis in values.coords.items()
    }
    for row in rows:
        at = tuple((name, column[row]) for name, column in labels.items())
        yield Element(output, at, None if at or not values.ndim else int(row), interpolate)


def read(sources: Sequence[Source], outputs: xr.Dataset) -> Floats:
    """(run, source). NaN where a run failed, or an output does not reach the coordinates."""
    found, alike = np.empty((outputs.sizes["run"], len(sources))), defaultdict(list)
    for column, source in enumerate(sources):
        if source.output not in outputs.data_vars:
            remedy = suggest(source.output, outputs.data_vars)
            raise InputError(f"there is no output '{source.output}'", remedy)
        if isinstance(source, Summary):
            found[:, column] = source(outputs)
        else:
            alike[source.output, tuple(dict(source.at))].append((column, source))
    for (name, _), pairs in alike.items():
        columns, group = zip(*pairs, strict=True)
        found[:, columns] = _picked(outputs[name], group)
    return found


def _picked(output: xr.DataArray, group: Sequence[Element]) -> Floats:
    if not group[0].at:
        flat, places = output.values.reshape(len(output), -1), [e.position or 0 for e in group]
        if output.ndim == 1:  # Repeated measurements of one number.
            return flat[:, [0] * len(group)]
        if max(places) >= flat.shape[1] or (group[0].position is None and flat.shape[1] > 1):
            problem = f"'{output.name}' has {flat.shape[1]} values, which its targets do not match"
            raise InputError(problem, "Give them coordinates, or target a summary")
        return flat[:, places]
    coords = {k: ("target", [dict(e.at)[k] for e in group]) for k in dict(group[0].at)}
    wanted = xr.DataArray(np.zeros(len(group)), coords, "target")
    if len(coords) == 1:
        wanted = wanted.swap_dims(target=next(iter(coords)))
    return align(output, wanted, group[0].interpolate).values


def described(source: Source) -> dict[str, Any]:
    """As JSON can hold it. A user's own function is not stored, only its name."""
    if isinstance(source, Element):
        at = [(k, str(np.asarray(v).dtype), str(v)) for k, v in source.at]
        return vars(source) | {"at": at}
    statistic = getattr(source.statistic, "__name__", source.statistic)
    ends = source.window and [float(e) if _is_number(e) else str(e) for e in source.window]
    own = callable(source.statistic)
    return {"output": source.output, "statistic": str(statistic), "window": ends, "own": own}


def restored(fields: dict[str, Any]) -> Source:
    if "at" in fields:
        at = tuple((key, np.array(text).astype(kind)[()]) for key, kind, text in fields["at"])
        return Element(fields["output"], at, fields["position"], fields["interpolate"])
    statistic = _not_stored if fields["own"] else fields["statistic"]
    return Summary(fields["output"], statistic, fields["window"] and tuple(fields["window"]))


def _not_stored(_: xr.DataArray) -> float:
    raise InputError("a target's own function is not stored with it", "Give the targets again")


def _is_number(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "fiu"


def spelt(label: Any) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "auto"))
    return f"{label:.10g}" if _is_number(label) else str(label)
