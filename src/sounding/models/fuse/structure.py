"""FUSE's structural decisions, under the names that Clark et al. (2008) gave them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from typing import Any, TypeAlias

from sounding.errors import InputError, suggest

OPTIONS = {
    "rainfall_error": ("additive_e", "multiplc_e"),
    "upper": ("tension1_1", "tension2_1", "onestate_1"),
    "lower": ("tens2pll_2", "unlimfrc_2", "unlimpow_2", "fixedsiz_2"),
    "surface": ("arno_x_vic", "prms_varnt", "tmdl_param"),
    "percolation": ("perc_f2sat", "perc_w2sat", "perc_lower"),
    "evaporation": ("sequential", "rootweight"),
    "interflow": ("intflwnone", "intflwsome"),
    "routing": ("rout_gamma", "no_routing"),
}

MEANINGS = {
    "tension1_1": "tension and free stores",
    "tension2_1": "two tension stores and a free one",
    "onestate_1": "one store",
    "tens2pll_2": "tension store and two tanks",
    "unlimfrc_2": "unbounded, linear",
    "unlimpow_2": "unbounded, power law",
    "fixedsiz_2": "bounded, power law",
    "arno_x_vic": "variable capacity",
    "prms_varnt": "by tension water",
    "tmdl_param": "topographic index",
    "perc_f2sat": "from free water",
    "perc_w2sat": "from all water",
    "perc_lower": "by the lower layer's demand",
    "sequential": "from the top first",
    "rootweight": "by root share",
    "intflwnone": "none",
    "intflwsome": "from free water",
}


@dataclass(frozen=True)
class Structure:
    """One option for each decision."""

    upper: str
    lower: str
    surface: str
    percolation: str
    evaporation: str = "sequential"
    interflow: str = "intflwnone"
    rainfall_error: str = "multiplc_e"
    routing: str = "rout_gamma"

    def __post_init__(self) -> None:
        for decision, option in asdict(self).items():
            if option not in OPTIONS[decision]:
                remedy = suggest(str(option), OPTIONS[decision])
                raise InputError(f"'{option}' is not an option for {decision}", remedy)
        if conflict := _conflict(self.upper, self.lower, self.percolation):
            raise InputError(conflict, "Change one of the two")

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(getattr(self, decision) for decision in OPTIONS)

    @property
    def number(self) -> int:
        """Its place in FUSE's list of 1,248 models."""
        return structures().index(self) + 1

    @property
    def name(self) -> str:
        parents = {structure: name for name, structure in PARENTS.items()}
        return parents.get(self) or f"fuse_{self.number}"


def _conflict(upper: str, lower: str, percolation: str) -> str:
    if upper == "tension2_1" and lower == "tens2pll_2":
        return "the upper layer tension2_1 cannot lie over tens2pll_2"
    if percolation == "perc_w2sat" and upper != "onestate_1":
        return "percolation by perc_w2sat needs the upper layer onestate_1"
    return ""


PARENTS = {
    "topmodel": Structure("onestate_1", "unlimpow_2", "tmdl_param", "perc_f2sat"),
    "arno_vic": Structure("onestate_1", "fixedsiz_2", "arno_x_vic", "perc_w2sat", "rootweight"),
    "prms": Structure(
        "tension2_1", "unlimfrc_2", "prms_varnt", "perc_f2sat", interflow="intflwsome"
    ),
    "sacramento": Structure(
        "tension1_1", "tens2pll_2", "prms_varnt", "perc_lower", interflow="intflwsome"
    ),
}
# The three that did best together in benchmarks/fuse_defaults.py, and first the best alone.
DEFAULT_STRUCTURES = (
    Structure("tension1_1", "fixedsiz_2", "arno_x_vic", "perc_lower", "sequential", "intflwsome"),
    Structure("onestate_1", "fixedsiz_2", "prms_varnt", "perc_lower", "rootweight", "intflwsome"),
    PARENTS["prms"],
)

Described: TypeAlias = Structure | str | int | Mapping[str, Any]


@cache
def structures() -> tuple[Structure, ...]:
    """Every legal structure, in the order of FUSE's model numbers."""
    rows = product(*reversed(OPTIONS.values()))
    choices = (dict(zip(reversed(OPTIONS), row, strict=True)) for row in rows)
    legal = (c for c in choices if not _conflict(c["upper"], c["lower"], c["percolation"]))
    return tuple(Structure(**choice) for choice in legal)


def structure_of(given: Described) -> Structure:
    """A parent's name, a model number, or decisions, which may amend a `parent`."""
    if isinstance(given, Structure):
        return given
    if isinstance(given, Mapping):
        return _from_decisions(dict(given))
    name = str(given).lower().replace("/", "_").replace("-", "_").removeprefix("fuse_")
    if name.isdecimal() and 1 <= int(name) <= len(structures()):
        return structures()[int(name) - 1]
    if name not in PARENTS:
        remedy = f"{suggest(name, PARENTS)}, a number up to {len(structures())}, or the decisions"
        raise InputError(f"there is no structure '{given}'", remedy)
    return PARENTS[name]


def _from_decisions(decisions: dict[str, Any]) -> Structure:
    parent = decisions.pop("parent", None)
    for decision in (key for key in decisions if key not in OPTIONS):
        remedy = suggest(decision, [*OPTIONS, "parent"])
        raise InputError(f"there is no decision '{decision}'", remedy)
    if parent is not None:
        return replace(structure_of(parent), **decisions)
    for decision in (d for d in ("upper", "lower", "surface", "percolation") if d not in decisions):
        remedy = f"Give one of {', '.join(OPTIONS[decision])}, or a parent"
        raise InputError(f"the structure has no option for {decision}", remedy)
    return Structure(**decisions)
