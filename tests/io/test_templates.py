from pathlib import Path

import f90nml
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sounding as sd
from sounding.io.namelists import NamelistTemplate
from sounding.io.templates import PestTemplate, read_template

NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
NAMELIST = "&soil k = 1d0, m(0:2) = 3*0.5, top%wet = .false. /\n&snow k = 2, name = 'a' /\n"


def test_jinja_keeps_the_rest_of_a_file_byte_for_byte(tmp_path):
    (tmp_path / "t").write_bytes(b"\xb0C\r\n{{ a }} {{ inputs['b c'] }}\r\n")
    text = read_template(tmp_path / "t").fill({"a": 0.1 + 0.2, "b c": "<&>"})
    assert text.encode(errors="surrogateescape") == b"\xb0C\r\n0.30000000000000004 <&>\r\n"


def test_a_misspelt_input_is_refused(tmp_path):
    for text in ("{{ depht }}", "ptf ~\n~ depht ~"):
        (tmp_path / "t").write_text(text)
        with pytest.raises(sd.InputError, match="Did you mean 'depth'"):
            read_template(tmp_path / "t").uses(["depth"])


@given(NUMBERS, st.integers(13, 30))
def test_a_pest_field_keeps_its_width_and_all_the_digits_that_fit(value, width):
    text = PestTemplate(f"[~{'K':{width - 2}}~]", "~", Path()).fill({"k": value})
    assert len(text) == width + 2 and "." in text
    assert float(text[1:-1]) == pytest.approx(value, rel=10.0 ** (8 - width) * (width < 24), abs=0)


def test_a_pest_field_that_is_too_narrow_is_refused():
    with pytest.raises(sd.InputError, match="does not fit in 3 characters"):
        PestTemplate("~k~", "~", Path()).fill({"k": 0.123456})


@given(NUMBERS)
def test_a_namelist_changes_only_where_it_is_told(value):
    inputs = {"soil.k": value, "M(1)": 2.0, "top%wet": True, "name": "it's"}
    found, expected = (
        f90nml.reads(NamelistTemplate(NAMELIST, Path()).fill(inputs)),
        f90nml.reads(NAMELIST),
    )
    expected["soil"]["k"], expected["soil"]["m"][1] = value, 2.0
    expected["soil"]["top"]["wet"], expected["snow"]["name"] = True, "it's"
    assert found == expected and found["soil"].start_index["m"] == [0]


def test_a_variable_in_two_groups_needs_its_group():
    with pytest.raises(sd.InputError, match=r"as in soil\.k"):
        NamelistTemplate(NAMELIST, Path()).uses(["k"])


def test_an_input_may_have_the_name_of_a_jinja_function(tmp_path):
    (tmp_path / "t").write_text("{{ range }}")
    template = read_template(tmp_path / "t")
    assert template.uses(["range"]) == {"range"} and template.fill({"range": 2.5}) == "2.5"
