"""Text files, and the numbers in them."""

import hashlib
import re
from pathlib import Path

from sounding.errors import InputError

MAX_BYTES = 256 * 2**20

# Fortran writes D for E in double precision, and drops the letter before a three-digit exponent.
_FORTRAN = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))[dDqQ]([-+]?\d+)|([-+]?\d*\.\d+)([-+]\d{3})")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is over {MAX_BYTES >> 20} MB", "Split it, or use NetCDF", file=path)
        return path.read_bytes()
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, "Check the path", file=path) from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text", "Save it as UTF-8", file=path) from error


def to_number(text: str) -> float | None:
    """The number that `text` spells, as C or Fortran writes it, or None."""
    if "_" in text:  # Python alone reads 1_2 as twelve.
        return None
    try:
        return float(text)
    except ValueError:
        found = _FORTRAN.fullmatch(text.strip())
        return float("e".join(filter(None, found.groups()))) if found else None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
