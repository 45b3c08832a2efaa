import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from sounding import InputError
from sounding.io.flux import read_flux
from sounding.io.flux_grids import read_grid

MICROMOLE = 12.011e-6 * 86400  # A µmol s-1, in g C a day.
MONTHLY = "TIMESTAMP,TA_F,P_F,NEE_VUT_REF,NEE_VUT_REF_QC,NEE_VUT_50,GPP_NT_VUT_REF,GPP_DT_VUT_REF"
MONTHLY += (
    ",GPP_NT_VUT_50\n200101,-2,3,1.5,0.9,1.6,0.1,0.2,0.3\n200102,-9999,2,1.2,0.4,1.3,0.4,0.5,0.6\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, step="month", **choices):
        (tmp_path / "tower.csv").write_text(text, "utf-8")
        return read_flux(tmp_path / "tower.csv", step, **choices)

    return read


def half_hours(days=31, **columns):
    start = pd.date_range("2001-01-01", periods=48 * days, freq="30min")
    stamps = {"TIMESTAMP_START": start, "TIMESTAMP_END": start + pd.Timedelta("30min")}
    table = {name: times.strftime("%Y%m%d%H%M") for name, times in stamps.items()}
    table |= {name: np.resize(values, len(start)) for name, values in columns.items()}
    return "# Site: XX-Yyy,,\n# Version: 1-5,,\n" + pd.DataFrame(table).to_csv(index=False)


def test_a_monthly_file_has_daily_rates_and_gpp_takes_the_quality_of_nee(read):
    tower = read(MONTHLY)
    np.testing.assert_equal(tower["temperature"].values, [-2, np.nan])
    np.testing.assert_equal(tower["precipitation"].values, [3, 2])
    np.testing.assert_equal(tower["gpp"].values, [0.1, np.nan])
    np.testing.assert_equal(read(MONTHLY, quality=0.3)["nee"].values, [1.5, 1.2])


def test_a_file_saved_again_reads_the_same(read):
    for again in (MONTHLY.replace(",", " , "), MONTHLY.replace(",", ";"), f"Title\n\n{MONTHLY}\n"):
        assert read(again).equals(read(MONTHLY))


def test_partitioning_and_variant_choose_the_column(read):
    assert read(MONTHLY, partitioning="day")["gpp"][0] == 0.2
    median = read(MONTHLY, variant="VUT_50")
    assert (median["nee"][0], median["gpp"][0]) == (1.6, 0.3)


def test_half_hours_are_converted_and_their_flags_are_classes(read):
    flags = [0, 1, 1, 2, 3]
    text = half_hours(NEE_VUT_REF=-2, NEE_VUT_REF_QC=flags, P_F=0.1, LE_F_MDS=100, SWC_1_1_1=31)
    expected = {"nee": -2 * MICROMOLE, "precipitation": 4.8, "et": 3.53, "soil_moisture": 0.31}
    for step in ("day", "month"):
        assert {k: float(v.mean()) for k, v in read(text, step).items()} == pytest.approx(expected)
    assert read(text, quality=0.65)["nee"].isnull().all()


def test_gaps_at_night_do_not_turn_a_balanced_tower_into_a_sink(read):
    hours = np.arange(48 * 31) // 2
    night = (hours % 24 < 6) | (hours % 24 >= 18)
    calm = night & (hours // 24 % 3 > 0)
    text = half_hours(FC=np.where(night, 4 - 3 * calm, -4), USTAR=np.where(calm, 0.05, 0.5))
    assert read(text)["nee"].item() == pytest.approx(0)
    assert read(text, calm=0)["nee"].item() < -0.9


@given(st.permutations(range(59)), st.sampled_from([",", ";", "\t"]))
def test_days_in_any_order_give_the_months_means(tmp_path_factory, order, separator):
    table = pd.DataFrame({"Year": 2001, "DoY": np.arange(1, 60), "Tair": np.arange(59) / 2})
    path = tmp_path_factory.mktemp("days") / "tower.csv"
    table.iloc[order].to_csv(path, sep=separator, index=False)
    np.testing.assert_allclose(read_flux(path)["temperature"], [7.5, 22.25])


@pytest.mark.parametrize(
    ("header", "value", "name", "expected"),
    [
        ("precip", 62, "precipitation", 2),
        ("Precipitation (mm/day)", 2, "precipitation", 2),
        ("pr [kg m-2 s-1]", 2 / 86400, "precipitation", 2),
        ("Air temperature (K)", 283.15, "temperature", 10),
        ("temp (°F)", 50, "temperature", 10),
        ("Rg (MJ/m2/day)", 8.64, "shortwave", 100),
        ("GPP (g C m-2 month-1)", 93, "gpp", 3),
        ("NEE (µmol CO2 m-2 s-1)", 1, "nee", MICROMOLE),
    ],
)
def test_units_of_an_ordinary_table(read, header, value, name, expected):
    tower = read(f"date,{header}\n2001-01-15,{value}\n2001-02-15,{value}\n")
    assert tower[name][0] == pytest.approx(expected)


def test_two_files_join_and_a_part_of_a_month_is_a_gap(tmp_path):
    (tmp_path / "weather.csv").write_text("year,month,temp\n2001,1,3\n2001,2,4\n2001,4,6\n")
    days = pd.date_range("2001-01-01", "2001-02-05")
    pd.DataFrame({"day": days, "flux": 2}).to_csv(tmp_path / "fluxes.csv", index=False)
    tower = read_flux(sorted(tmp_path.iterdir()), columns={"nee": "flux"})
    np.testing.assert_equal(tower["temperature"].values, [3, 4, np.nan, 6])
    np.testing.assert_equal(tower["nee"].values, [2, np.nan, np.nan, np.nan])
    assert tower["temperature"].attrs["source"] == "weather.csv: temp"


def test_a_table_of_several_sites_needs_one_named(read):
    text = "site,date,temp\nA,2001-01,1\nA,2001-02,2\nB,2001-01,3\nB,2001-02,4\n"
    assert read(text, site="B")["temperature"].values.tolist() == [3, 4]
    with pytest.raises(InputError, match=r"several sites.*A, B"):
        read(text)


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        (MONTHLY.replace("200102", "200101"), {}, "line 3: 2001-01-01 00:00 comes twice"),
        (MONTHLY.replace("1.5", "1.5x"), {}, "line 2, column 'NEE_VUT_REF'"),
        (MONTHLY + "200103,4,2,1", {}, "line 4: has 4 cells"),
        (MONTHLY.replace(",-2,", ",271,"), {}, "'TA_F' comes to 271 degC"),
        (MONTHLY, {"variant": "CUT_REF"}, "VUT_50, VUT_REF"),
        (MONTHLY, {"step": "day"}, "31 days apart"),
        (MONTHLY, {"columns": {"temperature": "TA_G"}}, "no column 'TA_G'"),
        (MONTHLY, {"units": {"temperature": "mm"}}, "not a known unit"),
        ("TIMESTAMP,TA_F\n2001,3\n2002,4\n", {}, "365 days apart"),
        ("date,precip\n2001-01,3.1\n2001-02,2.5\n", {}, "mm a month"),
        ("year,doy,temp\n2001,365,3\n2001,366,4\n", {}, "line 3.*doy 366 is not a date"),
        ("temp,precip\n1,2\n3,4\n", {}, "no column of dates"),
    ],
)
def test_refusals_name_the_cause(read, text, choices, message):
    with pytest.raises(InputError, match=f"tower.csv.*{message}"):
        read(text, **choices)


def test_a_global_grid_covers_the_earth_less_the_sea(tmp_path):
    axes = {"time": np.arange(59), "lat": np.arange(85, -90, -10), "lon": np.arange(0, 360, 30)}
    ones = xr.DataArray(np.ones((59, 18, 12)), axes).where(lambda field: field.lon < 180)
    fields = {"tas": (283.15, "K"), "pr": (2 / 86400, "kg m-2 s-1"), "rsds": (150, "W m-2")}
    file = xr.Dataset({k: (v * ones).assign_attrs(units=unit) for k, (v, unit) in fields.items()})
    file["time"].attrs = {"units": "days since 2004-01-01", "calendar": "noleap"}
    file.to_netcdf(tmp_path / "grid.nc")
    grid = read_grid(tmp_path / "grid.nc")
    assert grid["area"].sum() == pytest.approx(2 * np.pi * 6371e3**2)
    np.testing.assert_allclose(grid["temperature"][:, 0, 0], [10, 10])
    np.testing.assert_allclose(grid["precipitation"][:, 0, 0], [2, 2])


def test_the_networks_daily_file_gives_their_monthly_one(data):
    name = "data/flux/FLX_US-Var_FLUXNET2015_SUBSET_{}_2000-2014_1-4.csv"
    daily, monthly = (read_flux(data / name.format(step)) for step in ("DD", "MM"))
    for variable in ("temperature", "precipitation", "shortwave", "gpp", "nee", "et"):
        np.testing.assert_allclose(daily[variable], monthly[variable], atol=0.01)
    assert monthly["nee"].sel(time=slice("2001", "2009")).count() == 107


def test_an_ameriflux_file_gives_its_known_totals(data):
    tower = read_flux(data / "data/flux/AMF_US-CRT_BASE_HH_2-5.csv", "day")
    assert tower["precipitation"].sum() == pytest.approx(9.144)
    assert tower["temperature"].mean() == pytest.approx(0.117, abs=5e-4)
