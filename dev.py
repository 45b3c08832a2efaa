"""Set up .venv if it is needed, then run the tests or a `sounding` command in it.

python3 dev.py test [PYTEST OPTIONS]
python3 dev.py demo
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install() -> None:
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    installed = ENVIRONMENT / "installed"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print("Installing Sounding into .venv; this happens once.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True)
    options = ["--quiet", "--constraint", "constraints.txt", "--editable", ".[test]"]
    subprocess.run([PYTHON, "-m", "pip", "install", *options], cwd=ROOT, check=True)
    installed.write_bytes(wanted)


if __name__ == "__main__":
    install()
    if sys.argv[1:2] == ["test"]:
        sys.exit(subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *sys.argv[2:]], cwd=ROOT))
    sys.exit(subprocess.call([PYTHON, "-m", "sounding", *sys.argv[1:]]))
