import sys

import numpy as np
import pytest
import xarray as xr

import sounding as sd


def doubled(tmp_path, text, series=("P",), **options):
    (tmp_path / "in.txt").write_bytes(text.encode())
    file = sd.ForcingFile(tmp_path / "in.txt", **options)
    data = file.read(series)
    file.write({name: 2 * data[name].values for name in series}, tmp_path / "out.txt")
    return (tmp_path / "out.txt").read_bytes().decode(), data


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,T,P\n1,1.5,1.5\n2,0,0\n3,7,NA\n", "time,T,P\n1,1.5,3.00000000\n2,0,0\n3,7,NA\n"),
        (
            "\ufeffRain\r\n\r\ntime;p;T\r\n1;0,5;3\r\n# wet\r\n2;-999;4\r\n",
            "\ufeffRain\r\n\r\ntime;p;T\r\n1;1,00000000;3\r\n# wet\r\n2;-999;4\r\n",
        ),
        (
            "time       P    T\n   1    6.25  3.0\n   2   10.00  4.0\n",
            "time       P    T\n   1   12.50  3.0\n   2   20.00  4.0\n",
        ),
        ('"time" "P"\n1 "2"\n2 0\n', '"time" "P"\n1 "4.00000000"\n2 0\n'),
    ],
)
def test_only_the_perturbed_numbers_change(tmp_path, text, expected):
    assert doubled(tmp_path, text)[0] == expected


def test_a_table_without_a_header_or_times(tmp_path):
    options = {"names": ["P", "E"], "step": 0.5}
    text, data = doubled(tmp_path, "gauge 7 of 9\n1.0 3\n2.5 4\n", ("E", "P"), **options)
    assert text == "gauge 7 of 9\n2.00000000 6.00000000\n5.00000000 8.00000000\n"
    assert data["time"].values.tolist() == [0, 0.5]
    with pytest.raises(sd.InputError, match="no column of times"):
        doubled(tmp_path, "P,E\n1,2\n3,4\n")


def test_compact_dates_are_dates(tmp_path):
    data = doubled(tmp_path, "date P\n2011013123 1\n2011020100 2\n")[1]
    assert np.diff(data["time"]) == np.timedelta64(1, "h")


def test_a_column_that_would_round_the_perturbation_away_is_refused(tmp_path):
    (tmp_path / "in.txt").write_text("time    P\n   1  0.1\n   2  0.3\n")
    with pytest.raises(sd.InputError, match="too narrow"):
        sd.ForcingFile(tmp_path / "in.txt").write({"P": np.array([0.11, 0.28])}, tmp_path / "out")


def test_netcdf_keeps_its_layout_and_refuses_overflow(tmp_path):
    rain = np.array([[1, 2], [np.nan, 4], [5, 6.0]])
    data = xr.Dataset({"P": (("time", "x"), rain, {"units": "mm"})}, {"time": [0, 1, 2]})
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -32767}
    data.to_netcdf(tmp_path / "in.nc", encoding={"P": packing})
    file = sd.ForcingFile(tmp_path / "in.nc")
    file.write({"P": file.read(["P"])["P"].values * [1, 2, 3]}, tmp_path / "out.nc")
    copy = xr.load_dataset(tmp_path / "out.nc")
    np.testing.assert_allclose(copy["P"], rain * [[1], [2], [3]])
    assert copy["P"].units == "mm"
    with pytest.raises(sd.InputError, match="packed too tightly"):
        file.write({"P": 10 * rain.T}, tmp_path / "out.nc")


PROGRAM = """\
import sys
rows = [line.split(",") for line in open(sys.argv[2]).read().split()[1:]]
open("data/other.txt").read()
open("out.csv", "w").write("time,flow\\n" + "".join(f"{t},{float(sys.argv[1]) * float(p)}\\n" for t, p in rows))
"""  # noqa: E501
RAIN = "time,P\n0,1\n1,2\n2,3\n3,4\n"


def program(folder, path="data/rain.csv"):
    (folder / "data").mkdir()
    for name, text in {"m.py": PROGRAM, "data/rain.csv": RAIN, "data/other.txt": ""}.items():
        (folder / name).write_text(text)
    words = [sys.executable, "-IS", "m.py", "{{ k }}", path]
    command = sd.Command(words, outputs="out.csv", files=["data"], folder=folder)
    files = [(sd.ForcingFile(folder / "data/rain.csv"), ["P"])]
    return sd.perturbable(command, files, sd.Windows(2))


def test_a_program_gets_copies_and_its_experiments_resume(tmp_path):
    host, sources = program(tmp_path), {"rain": sd.ForcingNoise("P", 0.2)}
    options = {"store": tmp_path / "store", "executor": 1}
    first = sd.internal_discrepancy(host, {"k": [2.0]}, sources, repeats=4, **options)
    assert (tmp_path / "data/rain.csv").read_text() == RAIN
    copies = [p for p in tmp_path.glob("store/*/runs/*/data/rain.csv") if not p.parent.is_symlink()]
    seen = sorted(sd.read_table(path)["P"][2:].mean() for path in copies)
    np.testing.assert_allclose(np.sort(first.changes["rain"][0, :, 3]), 2 * np.array(seen) - 7)

    more = sd.internal_discrepancy(host, {"k": [2.0]}, sources, repeats=6, **options)
    assert len(list(tmp_path.glob("store/*/runs/*"))) == 1 + 6
    np.testing.assert_array_equal(more.changes["rain"][:, :4], first.changes["rain"])


def test_a_program_that_reads_the_original_is_found_out(tmp_path):
    host = program(tmp_path, str(tmp_path / "data/rain.csv"))
    with pytest.raises(sd.InputError, match="changes no output"):
        sd.internal_discrepancy(host, {"k": [2.0]}, {"rain": sd.RainNoise("P")}, repeats=2)
    (tmp_path / "elsewhere.csv").write_text(RAIN)
    with pytest.raises(sd.InputError, match="List it in `files`"):
        sd.perturbable(host.model, [(sd.ForcingFile(tmp_path / "elsewhere.csv"), ["P"])])
