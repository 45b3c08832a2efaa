"""The two ways in which Sounding fails on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class InputError(ValueError):
    """Something that the user gave is wrong. The command exits with status 2."""

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        *,
        file: str | PathLike[str] | None = None,
        place: str | None = None,
    ) -> None:
        where = ", ".join(str(part) for part in (file, place) if part)
        sentence = f"{where}: {problem}" if where else problem
        super().__init__(f"{sentence}. {remedy}." if remedy else sentence)
        self.file = file


class ComputationError(RuntimeError):
    """A computation failed or did not converge. The command exits with status 1."""


@contextmanager
def naming(file: str | PathLike[str] | None) -> Iterator[None]:
    """Blame `file` for any bad input inside this block that names no file of its own."""
    try:
        yield
    except InputError as error:
        if error.file:
            raise
        raise InputError(str(error), file=file) from error


def suggest(wrong: str, choices: Iterable[object]) -> str:
    """A remedy for an unknown name: the nearest valid one, and then all of them."""
    names = [str(choice) for choice in choices]
    nearest = get_close_matches(wrong.lower(), names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}The choices are: {', '.join(names)}"
