"""What a Python model is, as a digest that changes whenever its results might."""

import ctypes
import hashlib
import logging
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import sounding
from sounding.io.text import file_digest

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_WRAPPED = ("__wrapped__", "py_func", "func")  # By JAX and functools, by Numba, and by partial.


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), *sounding.__path__]
    return tuple({f"{form}/" for folder in folders for form in (folder, Path(folder).resolve())})


def in_library(path: str) -> bool:
    """Whether a file belongs to Python or to an installed package, rather than to the user."""
    return path.startswith(_library_folders())


def _is_users(module: str | None) -> bool:
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__file__", None)
    return bool(file) and not in_library(str(file))


def module_digests(home: str | None) -> dict[str, str]:
    """Of the user's modules that this process has loaded, and of `home` even if it is installed."""
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    return {
        name: file_digest(Path(file))
        for name, file in files.items()
        if isinstance(file, str) and (name == home or _is_users(name)) and Path(file).is_file()
    }


def fingerprint(value: Any, folder: Path) -> str:
    """A digest of code and of the values that it refers to, which ignores where it was typed."""
    return hashlib.sha256(repr(_Walk(folder).describe(value)).encode()).hexdigest()


class _Walk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._seen: dict[int, tuple[Any, str]] = {}

    def describe(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"  # Holding the value keeps its id from reuse.
            parts = repr((type(value).__name__, self._parts(value)))
            self._seen[id(value)] = value, hashlib.sha256(parts.encode()).hexdigest()
        return self._seen[id(value)][1]

    def _each(self, *values: Any) -> list[Any]:
        return [self.describe(value) for value in values]

    def _parts(self, value: Any) -> Any:
        match value:
            case np.ndarray() if type(value) is np.ndarray and value.dtype != object:
                return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case list() | tuple():
                return self._each(*value)
            case dict():
                return self._each(*value, *value.values())
            case set() | frozenset():
                return sorted(map(repr, self._each(*value)))
            case Path():
                return str(
                    value.relative_to(self.folder) if value.is_relative_to(self.folder) else value
                )
            case ModuleType():
                return value.__name__
            case logging.Logger():
                return None
            case ctypes.CDLL():
                return (
                    file_digest(Path(value._name)) if Path(value._name).is_file() else value._name
                )
            case CodeType():
                return (
                    value.co_code,
                    value.co_names,
                    value.co_varnames,
                    self._each(*value.co_consts),
                )
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case property():
                return self._each(value.fget)
        return self._object(value)

    def _function(self, function: FunctionType) -> Any:
        cells = [c.cell_contents for c in function.__closure__ or () if c != type(c)()]
        if not _is_users(function.__globals__.get("__name__")):
            # A library's decorator or factory: what matters is what it was given.
            return function.__module__, function.__qualname__, self._each(*cells)
        names = sorted(_names_in(function.__code__) - {"__file__"})
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        modules = [m for m in used.values() if isinstance(m, ModuleType) and _is_users(m.__name__)]
        reached = [
            vars(module)[name] for module in modules for name in names if name in vars(module)
        ]
        defaults = function.__defaults__, function.__kwdefaults__
        return self._each(function.__code__, *defaults, cells, used, reached, vars(function))

    def _class(self, kind: type) -> Any:
        if not _is_users(kind.__module__):
            return kind.__module__, kind.__qualname__
        members = {
            name: member
            for name, member in sorted(vars(kind).items())
            if callable(member) or not name.startswith(("__", "_abc"))
        }
        return self._each(members, kind.__bases__)

    def _object(self, value: Any) -> Any:
        for inner in () if _is_users(type(value).__module__) else _WRAPPED:
            if inner in dir(value) and callable(getattr(value, inner)):
                options = (getattr(value, name, None) for name in ("args", "keywords"))
                return self._each(getattr(value, inner), *options)
        if "__func__" in dir(value):
            return self._each(value.__func__, getattr(value, "__self__", None))
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:
            return type(value).__qualname__  # A lock or an open file has no contents to compare.
        if isinstance(recipe, str):
            return recipe
        return self._each(*recipe[:3], *(list(items or ()) for items in recipe[3:5]))


def _names_in(code: CodeType) -> set[str]:
    nested = (const for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*map(_names_in, nested))
