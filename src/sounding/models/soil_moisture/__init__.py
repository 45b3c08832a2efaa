"""A daily water balance of the surface soil, which supplies the terms that guide a hybrid."""

from sounding.models.soil_moisture.model import WaterBalance, default_prior
from sounding.models.soil_moisture.station import Station, read_station

__all__ = ["Station", "WaterBalance", "default_prior", "read_station"]
