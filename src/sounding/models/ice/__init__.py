"""A shallow-shelf ice-sheet model."""

from sounding.models.ice.climate import Climate
from sounding.models.ice.figures import plot_change
from sounding.models.ice.glacier import Boundary, Glacier
from sounding.models.ice.hindcast import plot_thinning, read_thinning, score_thinning
from sounding.models.ice.inputs import read_glacier, read_map
from sounding.models.ice.laws import recalibrate, with_laws
from sounding.models.ice.model import IceSheet
from sounding.models.ice.sources import Errors

__all__ = [
    "Boundary",
    "Climate",
    "Errors",
    "Glacier",
    "IceSheet",
    "plot_change",
    "plot_thinning",
    "read_glacier",
    "read_map",
    "read_thinning",
    "recalibrate",
    "score_thinning",
    "with_laws",
]
