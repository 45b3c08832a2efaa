"""FUSE, the Framework for Understanding Structural Errors in rainfall-runoff models."""

from sounding.models.fuse.catchment import Catchment, read_catchment
from sounding.models.fuse.files import read_bands
from sounding.models.fuse.model import Fuse
from sounding.models.fuse.snow import Bands
from sounding.models.fuse.structure import PARENTS, Structure, structures

__all__ = [
    "PARENTS",
    "Bands",
    "Catchment",
    "Fuse",
    "Structure",
    "read_bands",
    "read_catchment",
    "structures",
]
