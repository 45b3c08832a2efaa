"""FUSE, the Framework for Understanding Structural Errors in rainfall-runoff models."""

from sounding.models.fuse.model import Fuse
from sounding.models.fuse.snow import Bands
from sounding.models.fuse.structure import PARENTS, Structure, structures

__all__ = ["PARENTS", "Bands", "Fuse", "Structure", "structures"]
