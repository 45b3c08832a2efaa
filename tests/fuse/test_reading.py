import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fuse_support import RIVERS, river, weather
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import sounding as sd
from sounding.models.fuse import Fuse, read_bands, read_catchment
from sounding.models.fuse.evaporation import sunshine
from sounding.models.fuse.zeros import false_zeros


def recession(rain, kept=0.9):
    return lfilter([0.4 * (1 - kept)], [1, -kept], rain)


@pytest.fixture
def table():
    rows = weather(200).to_dataframe().rename_axis("date")
    rows.columns = ["P", "PET", "T"]
    return rows.assign(Q=0.2 + recession(rows["P"]))


@pytest.fixture
def read(tmp_path):
    def saved(rows, **choices):
        rows.to_csv(tmp_path / "river.csv")
        return read_catchment(tmp_path / "river.csv", **choices)

    return saved


@pytest.mark.parametrize(
    ("header", "per_mm", "choices"),
    [
        ("Q (m3/s)", 1, {"area": 86.4}),
        ("discharge_m3s", 2, {"area": 172.8}),
        ("Flow [l s-1]", 1000, {"area": 86.4}),
        ("gauge", 35.31467, {"area": 86.4, "columns": {"flow": "gauge"}, "units": {"flow": "cfs"}}),
        ("q_mm_h", 1 / 24, {}),
    ],
)
def test_flows_are_converted(table, read, header, per_mm, choices):
    rows = table.drop(columns="Q").assign(**{header: table["Q"] * per_mm})
    np.testing.assert_allclose(read(rows, **choices).flow, table["Q"], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "choices", "message"),
    [
        (lambda t: t.rename(columns={"Q": "Q (m3/s)"}), {}, "`area`"),
        (lambda t: t, {"area": 10}, "'Q' has no unit"),
        (lambda t: t.assign(Q=50 * t["Q"]), {}, "times the precipitation"),
        (lambda t: t.assign(PET=28.4 * t["PET"]), {}, "evaporation averages"),
        (
            lambda t: t.assign(P=t["P"].mask(t.index == t.index[40], 9999)),
            {},
            "9,999 mm on 2000-02-10",
        ),
        (lambda t: t.assign(Q=t["Q"].mask(t.index == t.index[40], 9999)), {}, "flow is"),
        (
            lambda t: t.drop(columns="PET").assign(T=t["T"].mask(t.index == t.index[40])),
            {"latitude": 50},
            "temperature is missing on 2000-02-10",
        ),
        (lambda t: t.assign(T=t["T"] + 273), {}, "mean temperature is 27"),
        (lambda t: t.rename(columns={"PET": "ET"}), {}, "no potential evaporation.*`latitude`"),
        (lambda t: t.drop(t.index[40]), {}, "from 2000-02-09 to 2000-02-11"),
        (lambda t: t.drop(columns="P"), {}, "no column 'precipitation'"),
        (lambda t: t.assign(Q=np.inf), {}, "line 2, column 'Q'"),
        (lambda t: t.iloc[::7], {}, "steps of 7 days"),
        (lambda t: t, {"units": {"flow": "gallons"}}, "not a known unit"),
        (lambda t: t, {"columns": {"flwo": "Q"}}, "Did you mean 'flow'"),
    ],
)
def test_doubtful_files_are_refused(table, read, change, choices, message):
    with pytest.raises(sd.InputError, match=message):
        read(change(table), **choices)


def test_a_year_shows_depths_in_inches_or_metres(read):
    rows = weather(366).to_dataframe().rename_axis("date").set_axis(["P", "PET", "T"], axis=1)
    rows["Q"] = 0.2 + recession(rows["P"])
    with pytest.raises(sd.InputError, match="times the precipitation"):
        read(rows.assign(P=rows["P"] / 25.4))
    with pytest.raises(sd.InputError, match="evaporation averages"):
        read(rows.assign(PET=rows["PET"] / 1000))


def test_gaps_stay_gaps(table, read):
    table.iloc[5, 3], table.iloc[6, 3], table.iloc[40, 0] = -999, -1, -999
    catchment = read(table.iloc[::-1])
    assert np.flatnonzero(catchment.flow.isnull()).tolist() == [5, 6]
    with pytest.raises(sd.InputError, match="precipitation is missing on 2000-02-10"):
        Fuse(forcing=catchment.forcing)


def test_weather_may_start_later_than_the_flow(table, read):
    table.iloc[:10, 0] = np.nan
    np.testing.assert_allclose(read(table).flow, table["Q"][10:])


def test_fuse_s_hourly_files_hold_daily_rates_at_the_ends_of_steps(tmp_path):
    rows = [f"2001 03 01 {hour:2}  24.0  5.0  2.4  4.8" for hour in range(1, 25)]
    above = ["A river", "A source", '0.0416667 ! dt in "days"', "YYYY MM DD HH PREC TEMP PET Q_OBS"]
    (tmp_path / "a_input.txt").write_text("\n".join(above + rows))
    (tmp_path / "a_elev_bands.txt").write_text("Bands\n900 ! site\nno. z a\n1 800 .4\n2 1100 .5")
    catchment = read_catchment(tmp_path / "a_input.txt")
    assert catchment.flow["time"][0] == np.datetime64("2001-03-01T00")
    np.testing.assert_allclose(catchment.forcing["precipitation"], 1)
    np.testing.assert_allclose(catchment.flow, 0.2)
    assert catchment.bands.heights == (-100, 200)


def test_fuse_s_netcdf_files_are_read(table, tmp_path):
    names = {"P": "pr", "PET": "pet", "T": "temp", "Q": "q_obs"}
    data = xr.Dataset(table.rename(columns=names).rename_axis("time"))
    data["q_obs"].attrs["units"] = "mm/d"
    data.expand_dims(latitude=[-40.0], longitude=[5.0]).to_netcdf(tmp_path / "a.nc")
    catchment = read_catchment(tmp_path / "a.nc")
    np.testing.assert_allclose(catchment.flow, table["Q"])
    assert catchment.forcing.attrs["latitude"] == -40
    zones = {"mean_elev": ("band", [1000, 2000]), "area_frac": ("band", [0.75, 0.25])}
    xr.Dataset(zones).to_netcdf(tmp_path / "b.nc")
    assert read_bands(tmp_path / "b.nc").heights == (-250, 750)


def test_camels_s_simulated_columns_are_never_read(table, read):
    rows = table.rename(columns={"Q": "MOD_RUN"}).assign(RAIM=1.0)
    assert read(rows).flow.isnull().all()
    with pytest.raises(sd.InputError, match="no column 'MOD_RUN'"):
        read(rows, columns={"flow": "MOD_RUN"})


def test_potential_evaporation_is_estimated(table, read):
    # Example 8 of the FAO's paper 56: 32.2 MJ m-2 on 3 September at 20° S.
    assert sunshine(pd.DatetimeIndex(["2001-09-03"]), -20, 1) == pytest.approx(32.2, abs=0.05)
    hours = sunshine(pd.date_range("2001-09-03", periods=24, freq="h"), -20, 1 / 24)
    assert (hours.sum(), hours[2]) == pytest.approx((32.2, 0), abs=0.05)
    catchment = read(table.drop(columns="PET").assign(T=19.5), latitude=-20)
    expected = sunshine(table.index, -20, 1) / 10
    np.testing.assert_allclose(catchment.forcing["potential_evaporation"], expected)
    assert "Oudin" in catchment.caveats[0]


DRYING = {
    "rounded": lambda flow: flow.round(2),
    "below the gauge": lambda flow: np.where(flow < 0.1, 0, flow),
    "losing": lambda flow: np.maximum(flow - 0.3, 0),
}


@given(st.sampled_from(list(DRYING)), st.floats(0.05, 0.93), st.integers(0, 999))
def test_an_ephemeral_river_keeps_its_zeros(kind, kept, seed):
    rain = weather(3650, seed=seed)["precipitation"].values
    flow = DRYING[kind](recession(np.maximum(rain - 35, 0), kept))
    assert (flow == 0).any()
    assert false_zeros(flow, rain, 1).sum() <= 0.02 * (flow == 0).sum()


@given(st.integers(0, 3000), st.integers(1, 1500), st.integers(0, 999))
def test_a_gap_written_as_zeros_is_found_anywhere(start, length, seed):
    rain = weather(3650, seed=seed)["precipitation"].values
    flow = 0.05 + recession(np.tile(rain, 2))[3650:]
    flow[start : start + length] = 0
    np.testing.assert_array_equal(false_zeros(flow, rain, 1), flow == 0)


def test_years_of_zeros_are_false_even_in_an_ephemeral_river():
    rain = weather(7300)["precipitation"].values
    flow = recession(np.maximum(rain - 25, 0), 0.5).round(2)
    flow[-1460:] = 0
    found = false_zeros(flow, rain, 1)
    assert found[-1460:].all()
    assert not found[:-1600].any()


def test_a_river_that_dries_only_in_a_long_drought_keeps_its_zeros():
    rain = weather(7300)["precipitation"].values
    rain[3000:4500] *= 0.4
    flow = np.maximum(recession(np.tile(rain, 2), 0.995)[7300:] - 1.1, 0)
    assert rain[flow == 0].sum() > 365 * rain.mean()
    assert not false_zeros(flow, rain, 1).any()


def test_real_rivers_lose_only_their_false_zeros(data):
    flows = {name: river(data, name).flow for name in RIVERS}
    assert flows["big_creek"].sel(time=slice("2011-01-02", None)).isnull().all()
    gaps = {name: int(flow.isnull().sum()) for name, flow in flows.items()}
    assert gaps == {"big_creek": 1461, "piscataquis": 18, "michigan": 0, "hupsel": 105}
    assert (flows["hupsel"] == 0).any()


def test_camels_s_gauge_and_weather_files_agree_with_its_model_files(data):
    folder = data / "data/hydrology"
    gauge = folder / "camels_07373000/07373000_streamflow_qc.txt"
    gauged = read_catchment(folder / RIVERS["big_creek"], flow=gauge, area=132.03).flow
    assert abs(gauged / river(data, "big_creek").flow - 1).median() < 1e-3
    assert gauged.sel(time="2012").min() > 0
    daymet = read_catchment(folder / "camels_01031500/01031500_lump_cida_forcing_leap.txt").forcing
    both = xr.align(daymet, river(data, "piscataquis").forcing)
    for name in ("precipitation", "temperature"):
        np.testing.assert_allclose(*(forcing[name] for forcing in both), atol=0.01)
