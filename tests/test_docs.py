"""Every Python example in the docs runs, and every whole ice study in them is valid."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sounding.study.reader import read_study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, request):
    if page.name.startswith("ice"):
        shutil.copytree(request.getfixturevalue("ice_example"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_ice_studies_are_valid(tmp_path):
    studies = [text for page in PAGES for text in blocks(page, "toml") if 'kind = "ice"' in text]
    assert studies
    for text in studies:
        for name in re.findall(r'"([^"]+\.nc)"', text):
            (tmp_path / name).touch()
        (tmp_path / "study.toml").write_text(text, "utf-8")
        assert read_study(tmp_path / "study.toml").model.kind == "ice"


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
