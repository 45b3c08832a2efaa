import netCDF4
import numpy as np
import pytest
import xarray as xr

import sounding as sd
from sounding.io.outputs import as_dataset


def read(folder, name, text=None, **options):
    if text is not None:
        (folder / name).write_text(text)
    return as_dataset(sd.OutputFile(name, **options).read(folder))


def test_a_table_of_several_rows_is_a_series(tmp_path):
    text = "Date,flow,note\n,mm,\n2001-01-01,1,dry\n2001-01-02,2,wet\n"
    flow = read(tmp_path, "o.csv", text, select=["flow"])["flow"]
    assert flow.sel(Date="2001-01-02") == 2 and flow.attrs["units"] == "mm"
    wells = read(tmp_path, "o.csv", "well,head\nA,1\nB,2\n", coordinate="well")
    assert wells["head"].sel(well="B") == 2


def test_bare_numbers_take_the_names_given(tmp_path):
    assert read(tmp_path, "o", " 1.0D0 2\n 3\n", names=["a", "b", "c"])["c"] == 3
    assert read(tmp_path, "o", "# t q\n1 5\n2 6\n", names=["time", "q"])["q"].sel(time=2) == 6
    with pytest.raises(sd.InputError, match="does not have 2 numbers on each line"):
        read(tmp_path, "o", "1 5\n2 6\n3\n", names=["time", "q"])


def test_a_label_gives_the_last_number_after_it(tmp_path):
    text = "mass = 1\nmass = -2.5-101, biomass: 7\nmassive 9\n"
    assert read(tmp_path, "o", text, after={"m": "mass"})["m"] == -2.5e-101


def test_json_may_be_nested_and_must_be_whole(tmp_path):
    text = '{"time": [1, 2], "q": [5, 6], "totals": {"et": 3}}'
    found = read(tmp_path, "o.json", text)
    assert found["q"].sel(time=2) == 6 and found["totals.et"] == 3
    with pytest.raises(sd.InputError, match="not whole JSON"):
        read(tmp_path, "o.json", text[:-4])


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
def test_netcdf_keeps_its_labels_and_must_be_whole(tmp_path, form):
    head = xr.DataArray(
        np.arange(1.0, 601).reshape(2, 300), {"y": [5.0, 6.0]}, ("y", "x"), attrs={"units": "m"}
    )
    head.to_dataset(name="head").to_netcdf(tmp_path / "o.nc", format=form)
    xr.testing.assert_identical(read(tmp_path, "o.nc")["head"], head.rename("head"))
    (tmp_path / "cut.nc").write_bytes((tmp_path / "o.nc").read_bytes()[:-800])
    with pytest.raises(sd.InputError, match="cut short"):
        read(tmp_path, "cut.nc")


def test_netcdf_values_that_were_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "o.nc", "w") as file:
        file.createDimension("step", 3)
        file.createVariable("q", "f4", "step")[:2] = 1
    np.testing.assert_array_equal(read(tmp_path, "o.nc")["q"], [1, 1, np.nan])


def test_a_label_is_not_the_start_of_a_longer_one(tmp_path):
    text = "x1 = 5\nx10 = 7\nflow = 3\nflow2 = 9\n"
    found = read(tmp_path, "o", text, after={"x": "x1", "flow": "flow"})
    assert (found["x"], found["flow"]) == (5, 3)


def test_a_first_row_that_overflowed_is_not_a_row_of_units(tmp_path):
    with pytest.raises(sd.InputError, match="line 2, column 'a'"):
        read(tmp_path, "o", "a,b\n****,****\n1,2\n")
    assert read(tmp_path, "o", "a,b\nInfinity,-inf\n1,2\n")["a"].values.tolist() == [np.inf, 1]


def test_dates_may_be_written_as_digits(tmp_path):
    flow = read(tmp_path, "o", "date q\n20010131 1\n20010201 2\n")["q"]
    assert flow["date"].dt.day.values.tolist() == [31, 1]
    for name, first in [("time", 20010131), ("timestamp", 2001013100), ("date", 99999998)]:
        counted = read(tmp_path, "o", f"{name} q\n{first} 1\n{first + 1} 2\n")
        assert counted[name].values.tolist() == [first, first + 1]
