"""A program's input files, written from Jinja templates, PEST templates or Fortran namelists."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import jinja2
import jinja2.meta

from sounding.errors import InputError, suggest
from sounding.io.text import read_bytes

# A PEST field is as wide as its author made it. Below this, a run is not the one asked for.
_COARSEST_ROUNDING = 1e-4


class Template(Protocol):
    def uses(self, names: Sequence[str]) -> set[str]:
        """The inputs that it takes from `names`. It is an error to need any other."""

    def fill(self, inputs: Mapping[str, Any]) -> str:
        """The text for one run."""


def source_of(path: Path) -> str:
    """Text that goes back to the same bytes, whatever encoding the program reads."""
    return read_bytes(path).decode("utf-8-sig", "surrogateescape")


def read_template(path: Path) -> Template:
    text = source_of(path)
    if header := re.match(r"(?i)\s*ptf +(\S)[ \t]*\r?\n", text):
        return PestTemplate(text[header.end() :], header[1], path)
    return JinjaTemplate(text, path)


@dataclass(frozen=True)
class JinjaTemplate:
    """An input is `{{ name }}`, or `{{ inputs["any name"] }}`. `quoted` is for a shell."""

    text: str
    file: Path | str
    quoted: bool = False

    def uses(self, names: Sequence[str]) -> set[str]:
        environment = jinja2.Environment()
        for name in names:  # An input may be called `range`, as one of Jinja's functions is.
            environment.globals.pop(name, None)
        try:
            wanted = jinja2.meta.find_undeclared_variables(environment.parse(self.text))
        except jinja2.TemplateSyntaxError as error:
            place = f"line {error.lineno}"
            raise InputError(
                str(error.message), "Correct it", file=self.file, place=place
            ) from error
        for name in sorted(wanted - {"inputs", *names}):
            raise InputError(f"'{name}' is not an input", suggest(name, names), file=self.file)
        return set(names) if "inputs" in wanted else wanted

    def fill(self, inputs: Mapping[str, Any]) -> str:
        try:
            return _compiled(self.text, self.quoted).render({"inputs": inputs, **inputs})
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"cannot be filled ({error})", "Correct it", file=self.file) from error


@cache
def _compiled(text: str, quoted: bool) -> jinja2.Template:
    return jinja2.Template(
        text,
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        newline_sequence="\r\n" if "\r\n" in text else "\n",
        finalize=lambda value: shlex.quote(str(value)) if quoted else value,
    )


@dataclass(frozen=True)
class PestTemplate:
    """Each field, delimiters included, is replaced by as many digits as fit in it."""

    text: str
    delimiter: str
    file: Path

    def uses(self, names: Sequence[str]) -> set[str]:
        for number, line in enumerate(self.text.split("\n"), 2):
            if line.count(self.delimiter) % 2:
                problem = f"a '{self.delimiter}' has no partner"
                raise InputError(problem, "Close the field", file=self.file, place=f"line {number}")
        return {self._input(field, names) for field in self.text.split(self.delimiter)[1::2]}

    def fill(self, inputs: Mapping[str, Any]) -> str:
        parts = self.text.split(self.delimiter)
        for position, field in list(enumerate(parts))[1::2]:
            name = field.strip() if field.strip() in inputs else self._input(field, list(inputs))
            parts[position] = self._fitted(name, inputs[name], len(field) + 2)
        return "".join(parts)

    def _input(self, field: str, names: Sequence[str]) -> str:
        wanted = field.strip()
        alike = [wanted] if wanted in names else [n for n in names if n.lower() == wanted.lower()]
        if not alike:
            raise InputError(f"'{wanted}' is not an input", suggest(wanted, names), file=self.file)
        return alike[0]

    def _fitted(self, name: str, value: Any, width: int) -> str:
        spellings = [str(value)]
        if isinstance(value, float):
            # Always with a point, or a Fortran F format would supply its own.
            rounded = (f"{value:#.{digits}{form}}" for digits in range(17, 0, -1) for form in "ge")
            spellings = spellings if "." in spellings[0] else []
            fitting = [text for text in (*spellings, *rounded) if len(text) <= width]
            best = sorted(fitting, key=lambda text: abs(float(text) - value))[:1]
            spellings = [
                t for t in best if abs(float(t) - value) <= _COARSEST_ROUNDING * abs(value)
            ]
        if not spellings or len(spellings[0]) > width:
            problem = f"{name} = {value} does not fit in {width} characters"
            raise InputError(problem, "Widen its field; 24 holds any number", file=self.file)
        return spellings[0].rjust(width)
