"""Small programs, and ways to watch them, for the tests of ensembles."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sounding as sd
from sounding.cli import app

# It notes each start and each end in a ledger outside its folder, which no crash can undo.
ECHO = """
read x < input.txt
echo "start $x $$ $PPID" >> "$LEDGER"
{middle}
printf 'y\\n%s\\n' "$x" > output.csv || exit 1
echo "end $x" >> "$LEDGER"
"""


def script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def echo_model(folder: Path, middle: str = "", **options) -> sd.Command:
    """A program whose output `y` is its input `x`."""
    script(folder / "model.exe", ECHO.format(middle=middle))
    (folder / "input.j2").write_text("{{ x }}\n")
    settings = {"outputs": "output.csv", "templates": {"input.txt": "input.j2"}} | options
    environment = {"LEDGER": str(folder / "ledger")}
    return sd.Command(["./model.exe"], environment=environment, folder=folder, **settings)


def ledger(folder: Path, event: str = "start") -> list[list[str]]:
    lines = (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []
    return [line.split()[1:] for line in lines if line.startswith(event)]


def start_driver(folder: Path, runs: int, executor: str = "2"):
    """Run x = 0, 1, ... through the `echo_model` in `folder`, in a process group of its own."""
    code = f"""
import signal, sys, sounding as sd
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
model = sd.Command(["./model.exe"], outputs="output.csv", templates={{"input.txt": "input.j2"}},
                   environment={{"LEDGER": {str(folder / "ledger")!r}}}, folder={str(folder)!r})
try:
    sd.run(model, {{"x": range({runs})}}, store={str(folder / "store")!r}, executor={executor})
except sd.ComputationError as error:
    sys.exit(str(error))
"""
    with (folder / "driver.log").open("a") as log:
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, stderr=log, start_new_session=True)


def wait_until(condition, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail("what the test was waiting for never happened")
        time.sleep(0.005)


def alive(pid: int | str) -> bool:
    """A process that has died, but that nothing has reaped, is not alive."""
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def background(*arguments: str):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def sounding(*arguments: object):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )
