import numpy as np
import pandas as pd
import pytest
from ensemble_support import script

import sounding as sd
from sounding.io.pest_instructions import Instructions

LISTING = """\
 STEP 1 TOTAL = 9
 STEP 2 TOTAL = 1.5D+03;  RATE=2.5-103
 well A   12.50-13.75   7
 x,4,********
"""


def read(folder, instructions):
    (folder / "o.ins").write_text(f"pif @\n{instructions}\n")
    (folder / "o").write_text(LISTING)
    return Instructions.from_file(folder / "o.ins").read(folder / "o")


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ("@STEP 2@ @=@ !Total! @;@\n& @RATE=@ !rate!", {"total": 1500, "rate": 2.5e-103}),
        ("@STEP@ @RATE=@ !rate!", {"rate": 2.5e-103}),
        ("l3 [a]11:15 [b]16:21 (c)24:25", {"a": 12.5, "b": -13.75, "c": 7}),
        ("L1 w w !step! !dum! t16 !total!", {"step": 1, "total": 9}),
        ("@well@\nl1 @,@!n!", {"n": 4}),
    ],
)
def test_each_instruction(tmp_path, instructions, expected):
    assert read(tmp_path, instructions) == expected


@pytest.mark.parametrize(
    ("instructions", "message"),
    [
        ("l4 @,@ @,@ !y!", r"line 4: '\*+' is not a number"),
        ("l5 !y!", "ends before line 5"),
        ("@STEP 3@ !y!", "ends before 'STEP 3'"),
        ("l1 @=@ !y! !z!", "line 1: ends early"),
        ("!y!", "line 2: '!y!' is out of place"),
    ],
)
def test_what_cannot_be_followed_is_an_error(tmp_path, instructions, message):
    with pytest.raises(sd.InputError, match=message):
        read(tmp_path, instructions)


def test_files_written_by_pyemu(tmp_path, monkeypatch):
    pyemu = pytest.importorskip("pyemu", reason="needs pyEMU, which holds back NumPy and pandas")
    monkeypatch.chdir(tmp_path)
    pyemu.helpers.simple_tpl_from_pars(["hk", "rech"], "model.tpl")
    pyemu.helpers.simple_ins_from_obs(["first", "second"], "copy.ins")
    pd.DataFrame({"hk": [0.0, 0.0], "rech": 0.0}, pd.Index(["a", "b"], name="row")).to_csv(
        "heads.csv"
    )
    pyemu.pst_utils.csv_to_ins_file("heads.csv", "heads.ins")
    script(
        tmp_path / "model",
        "cp in copy; set -- $(cat in); printf 'row,hk,rech\\na,%s,1\\nb,2,%s\\n' $1 $2 > heads.csv",
    )
    outputs = [
        sd.OutputFile("copy", instructions="copy.ins"),
        sd.OutputFile("heads.csv", instructions="heads.ins"),
    ]
    model = sd.Command(["./model"], templates={"in": "model.tpl"}, outputs=outputs)
    design = sd.Prior(hk=sd.LogUniform(1e-6, 1), rech=sd.Uniform(1, 2)).design(3)
    runs = sd.run(model, design, store="store", executor=1)
    np.testing.assert_allclose(runs.outputs["first"], design["hk"], rtol=1e-6)
    for row, folder in enumerate(runs.records["folder"].values):
        theirs = pd.concat(
            pyemu.pst_utils.InstructionFile(ins).read_output_file(f"{folder}/{out}")
            for ins, out in (("copy.ins", "copy"), ("heads.ins", "heads.csv"))
        )
        assert {name: v[row].item() for name, v in runs.outputs.items()} == theirs[
            "obsval"
        ].to_dict()
