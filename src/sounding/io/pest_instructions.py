"""PEST's instruction files, which walk a cursor through a program's output."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sounding.errors import InputError
from sounding.io.text import read_bytes, read_text, to_number

_INSTRUCTION = re.compile(r"[lt][1-9]\d*|w|!.+!|(\[.+\]|\(.+\))[1-9]\d*:[1-9]\d*", re.IGNORECASE)
_WORD = re.compile(r"[^\s,]+")


@dataclass(frozen=True)
class Instructions:
    """Each line is a list of instructions. A marker to search for keeps its first delimiter."""

    delimiter: str
    lines: list[list[str]]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        first, *rest = read_text(path).splitlines() or [""]
        if not (header := re.fullmatch(r"\s*pif\s+([^\w\s\[\]()!:&])\s*", first, re.IGNORECASE)):
            raise InputError("is not a PEST instruction file", "Start it with 'pif ~'", file=path)
        mark, lines = re.escape(header[1]), list[list[str]]()
        for number, line in enumerate(rest, 2):
            words = re.findall(rf"{mark}[^{mark}]+{mark}|![^!\s]+!|[^\s{mark}]+|{mark}", line)
            if words[:1] == ["&"] and lines:
                words = lines.pop() + words[1:]
            for position, word in enumerate(words):
                marker = word[0] == header[1] and len(word) > 2
                if not marker and not (
                    _INSTRUCTION.fullmatch(word) and (position or word[0] in "lL")
                ):
                    remedy = "Start a line with l1 or a marker, and follow PEST's syntax"
                    raise InputError(
                        f"'{word}' is out of place", remedy, file=path, place=f"line {number}"
                    )
            lines += [words] if words else []
        return cls(header[1], lines)

    def read(self, path: Path) -> dict[str, float]:
        """Observations by name, in lower case since PEST ignores it."""
        # Columns count bytes, as they do in the Fortran that wrote them.
        cursor = _Cursor(path, [line.decode("latin-1") for line in read_bytes(path).splitlines()])
        for words in self.lines:
            markers = [self._marker(word) for word in words]
            leading = next((i for i, marker in enumerate(markers) if not marker), len(words))
            if leading:
                cursor.search(markers[:leading])
            for position in range(leading, len(words)):
                if markers[position]:
                    cursor.skip_past(markers[position])
                else:
                    cursor.follow(
                        words[position].lower(), "".join(markers[position + 1 : position + 2])
                    )
        return cursor.found

    def _marker(self, word: str) -> str:
        return word[1:-1].encode().decode("latin-1") if word[0] == self.delimiter else ""


class _Cursor:
    def __init__(self, path: Path, lines: list[str]) -> None:
        self.path, self.lines = path, lines
        self.line, self.column, self.text = 0, 0, ""
        self.found: dict[str, float] = {}

    def search(self, markers: list[str]) -> None:
        """Go to the next line that has all of these markers, in order."""
        pattern = re.compile(".*?".join(map(re.escape, markers)))
        self._advance(1, f"'{markers[0]}'")
        while not (found := pattern.search(self.text)):
            self._advance(1, f"'{markers[0]}'")
        self.column = found.end()

    def skip_past(self, marker: str) -> None:
        if (start := self.text.find(marker, self.column)) < 0:
            raise self._error(f"has no '{marker}'")
        self.column = start + len(marker)

    def follow(self, word: str, next_marker: str) -> None:
        if word == "w":
            if not (gap := re.compile(r"[\s,]+(?=[^\s,])").search(self.text, self.column)):
                raise self._error("ends early")
            self.column = gap.end()
        elif word[0] == "l":
            self._advance(int(word[1:]), f"line {self.line + int(word[1:])}")
        elif word[0] == "t":
            self.column = int(word[1:])
        elif word[0] == "!":
            self._take(word[1:-1], *self._free(next_marker))
        else:
            name, columns = re.split(r"[\])](?=\d+:\d+$)", word[1:])
            first, last = map(int, columns.split(":"))
            self._take(
                name, *((first - 1, last) if word[0] == "[" else self._touching(first, last))
            )

    def _free(self, next_marker: str) -> tuple[int, int]:
        if not (word := _WORD.search(self.text, self.column)):
            raise self._error("ends early")
        stop = self.text.find(next_marker, word.start() + 1) if next_marker else -1
        return word.start(), min(word.end(), stop) if stop > 0 else word.end()

    def _touching(self, first: int, last: int) -> tuple[int, int]:
        for word in _WORD.finditer(self.text, self.column):
            if word.end() >= first and word.start() < last:
                return word.span()
        raise self._error(f"has nothing in columns {first} to {last}")

    def _take(self, name: str, start: int, end: int) -> None:
        self.column, cell = end, self.text[start:end].strip()
        if name == "dum":
            return
        if name in self.found:
            raise self._error(f"is a second reading of '{name}'")
        if (value := to_number(cell)) is None:
            raise self._error(f"'{cell}' is not a number")
        self.found[name] = value

    def _advance(self, lines: int, goal: str) -> None:
        if self.line + lines > len(self.lines):
            raise InputError(f"ends before {goal}", file=self.path)
        self.line, self.column = self.line + lines, 0
        self.text = self.lines[self.line - 1]

    def _error(self, problem: str) -> InputError:
        return InputError(problem, file=self.path, place=f"line {self.line}")
