"""The four real rivers, under SOUNDING_DATA, with their periods and target scores."""

import os
from pathlib import Path
from typing import NamedTuple


class River(NamedTuple):
    file: str
    target: float
    calibrate: tuple[str, str] = ("1981-10-01", "1995-09-30")
    forecast: tuple[str, str] = ("1995-10-01", "2010-09-30")


RIVERS = {
    "piscataquis": River("camels_01031500/01031500_05_model_output.txt", 0.74),
    "big-creek": River("camels_07373000/07373000_05_model_output.txt", 0.58),
    "michigan": River("camels_06614800/06614800_input.txt", 0.75),
    "hupsel": River(
        "hupsel/PEQ_Hupsel.dat", 0.82, ("2011-04-01", "2012-03-31"), ("2012-04-01", "2013-09-10")
    ),
}


def data_file(river: str) -> Path:
    return Path(os.environ["SOUNDING_DATA"]) / "data/hydrology" / RIVERS[river].file
