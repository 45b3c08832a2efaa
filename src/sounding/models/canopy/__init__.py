"""A leaf canopy's reflectance, and leaf area from measured reflectances."""

from sounding.models.canopy.inputs import published_prior, vegetation_prior
from sounding.models.canopy.leaf_area import Flag, LeafArea
from sounding.models.canopy.model import Canopy
from sounding.models.canopy.retrieval import retrieve
from sounding.models.canopy.scenes import read_scene

__all__ = [
    "Canopy",
    "Flag",
    "LeafArea",
    "published_prior",
    "read_scene",
    "retrieve",
    "vegetation_prior",
]
