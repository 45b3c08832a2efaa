import pytest

from sounding.io.units import conversion

SECONDS = 365.25 * 86400


@pytest.mark.parametrize(
    ("spellings", "quantity", "factor"),
    [
        ("m|meters|Metre", "length", 1),
        ("km", "length", 1000),
        ("m/yr|meter/year|m a-1|m yr^-1|m.y-1|meters per year|m yr⁻¹|m / a", "speed", 1),
        ("m/d|m day-1", "speed", 365.25),
        ("m s-1|m/s|m s**-1", "speed", SECONDS),
        ("m/yr|m ice/yr|m of ice per year|m i.e. a-1|m/yr ice equivalent", "rate", 1),
        ("m w.e./yr|m w.e. a-1|mwe/yr|m/yr water equivalent", "rate", 1000 / 917),
        ("kg m-2 yr-1|kg/m2/yr|kg/(m2 yr)|kg m^-2 a^-1|mm w.e. yr-1|mmWE/yr", "rate", 1 / 917),
        ("kg m-2 s-1", "rate", SECONDS / 917),
        ("Pa yr^(1/3)|Pa year^(1/3)|Pa a1/3|Pa yr^0.333", "hardness", 1),
        ("kPa s^(1/3)", "hardness", 1000 * SECONDS ** (-1 / 3)),
    ],
)
def test_spellings(spellings, quantity, factor):
    for units in spellings.split("|"):
        assert conversion(units, quantity) == pytest.approx(factor), units


@pytest.mark.parametrize(
    ("units", "quantity"),
    [
        ("", "speed"),
        ("m", "speed"),
        ("m/yr", "length"),
        ("10 m", "length"),
        ("degrees_east", "length"),
        ("kg m-2", "rate"),
        ("m w.e.", "rate"),
        ("Pa", "hardness"),
        ("Pa-3 s-1", "hardness"),
    ],
)
def test_other_units_are_not_guessed_at(units, quantity):
    assert conversion(units, quantity) is None
