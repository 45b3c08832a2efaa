import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sounding as sd
from sounding.io.dates import dates_in

PLAIN = "date,rain,flow\n2001-01-13,1.5,1234.25\n2001-02-01,,-3\n"
GERMAN = "date;rain;flow\n13.01.2001;1,5;1.234,25\n01.02.2001;;-3\n"


def read(folder, text, **options):
    (folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return sd.read_table(folder / "t.csv", **options)


def assert_is_the_sample(table):
    np.testing.assert_array_equal(table[["rain", "flow"]], [[1.5, 1234.25], [np.nan, -3]])
    assert dates_in(table, "date").tolist() == list(pd.to_datetime(["2001-01-13", "2001-02-01"]))


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        GERMAN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " | ").replace("rain", "Rain"),
        PLAIN.replace("\n", ",\n") + ",,,\n",
        "Gauge 7, daily\n\n" + PLAIN,
        "Gauge 7;;\nExported;2024-05-01;\n" + GERMAN,
        "# Site: X,,\n" + PLAIN.replace("\n2001-02", "\n# a note\n2001-02"),
        PLAIN.replace("flow\n", "flow\n,mm,m3/s\n"),
        PLAIN.replace(",,", ",-9999.0,").replace("1.5", "0.15D+01"),
        PLAIN.replace(",,", ",#N/A,").replace("1234.25", '"1,234.25"').replace("-3", "−3"),
        ",date,rain,flow\n0,1/13/2001,1.5,1234.25\n1,2/1/2001,NA,-3\n",
        "# date rain flow\n20010113   1.5\t1234.25\n20010201 -9999 -3\n",
        "flow,rain,date\n1234.25,1.5,13 Jan 2001\n-3,n/a,1 February 2001\n",
        "flow,rain,date\n1234.25,1.5,2001-01-13T01:00+01:00\n-3,NaN,2001-02-01T00:00Z\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert_is_the_sample(read(tmp_path, text, numbers=["rain", "flow"]))


def test_a_workbook_with_a_title(tmp_path):
    days = pd.to_datetime(["2001-01-13", "2001-02-01"])
    rows = [
        ["Gauge 7", "", ""],
        [""] * 3,
        ["date", "rain", "flow"],
        [days[0], 1.5, 1234.25],
        [days[1], None, -3],
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    table = sd.read_table(tmp_path / "t.xlsx")
    assert_is_the_sample(table)
    assert table.index.tolist() == [4, 5]


@given(
    st.lists(
        st.floats(allow_nan=False, allow_infinity=False).filter(lambda x: x != -9999),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([",.", ";.", ";,", "\t,", " ."]),
)
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, values, marks):
    written = pd.DataFrame({"a": values, "b": 0.5}).to_csv(
        sep=marks[0], decimal=marks[1], index=False
    )
    assert read(tmp_path_factory.mktemp("table"), written)["a"].tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("1.5", "about 2"), "line 2, column 'rain': 'about 2' cannot be read"),
        ("date;rain\n2001-01-13;1,234\n2001-01-14;2\n", "'1,234' cannot be read"),
        ("rain;flow\n1.234;0,5\n2;1,5\n", "'1.234' cannot be read"),
        (PLAIN.replace("rain", "rian"), "no column 'rain'. Did you mean 'rian'"),
        (PLAIN.replace("flow", "rain"), "2 columns are named 'rain'"),
        (PLAIN + "2001-02-02,1", "line 4: has 2 cells under 3"),
        (PLAIN + "Total,1.5,1231.25", "line 4: is a row of totals"),
        ("1,2\n3,4\n", "no row of column names"),
        ("date,rain,flow °C\n".encode("cp1252"), "Save it as UTF-8"),
        (
            "date,rain\n01/02/2001,1\n01/03/2001,1\n",
            "line 2, column 'date': '01/02/2001' could have the day",
        ),
        ("date,rain\n13/02/2001,1\n02/13/2001,1\n", "line 3, column 'date'"),
        ("date,rain\n13/02/01,1\n", "is not a date"),
        ("date,rain\n01/02/03 1200,1\n", "is not a date"),
        ("date,rain\n20010230,1\n", "is not a date"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(sd.InputError, match=message):
        dates_in(read(tmp_path, text, numbers=["rain"]), "date")


def test_files_from_data_centres_match_pandas(data):
    files = {
        "flux/AMF_US-CRT_BASE_HH_2-5.csv": {"comment": "#"},
        "hydrology/hupsel/PEQ_Hupsel.dat": {"sep": r"\s+"},
        "hydrology/camels_01031500/01031500_lump_cida_forcing_leap.txt": {
            "sep": r"\s+",
            "skiprows": 3,
        },
    }
    for name, options in files.items():
        expected = pd.read_csv(data / "data" / name, na_values=[-9999], **options)
        found = sd.read_table(data / "data" / name).reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected.astype(float), rtol=1e-14)
