"""A shallow-shelf ice-sheet model."""

from sounding.models.ice.climate import Climate
from sounding.models.ice.figures import plot_change
from sounding.models.ice.glacier import Boundary, Glacier
from sounding.models.ice.inputs import read_glacier, read_map
from sounding.models.ice.model import IceSheet

__all__ = ["Boundary", "Climate", "Glacier", "IceSheet", "plot_change", "read_glacier", "read_map"]
