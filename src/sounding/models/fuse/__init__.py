"""FUSE, the Framework for Understanding Structural Errors in rainfall-runoff models."""

from sounding.models.fuse.catchment import Catchment, read_catchment
from sounding.models.fuse.files import read_bands
from sounding.models.fuse.model import FLOW_ERRORS, Fuse
from sounding.models.fuse.snow import Bands
from sounding.models.fuse.structure import DEFAULT_STRUCTURES, PARENTS, Structure, structures

__all__ = [
    "DEFAULT_STRUCTURES",
    "FLOW_ERRORS",
    "PARENTS",
    "Bands",
    "Catchment",
    "Fuse",
    "Structure",
    "read_bands",
    "read_catchment",
    "structures",
]
