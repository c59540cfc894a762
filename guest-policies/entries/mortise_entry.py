"""What is built around a policy in Python.

A plugin has no files, so it has only the modules that were imported while it was built.
"""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from types import ModuleType

import policy

# What the standard library imports on first use, by the module that does.
LATE_IMPORTS = {
    "builtins": ["_pylong", "unicodedata", "encodings.idna", "encodings.unicode_escape"],
    "collections": ["heapq", "copy"],
    "datetime": ["_strptime", "time"],
    "time": ["_strptime"],
    "re": ["warnings", "copyreg"],
    "functools": ["types", "typing", "weakref"],
    "fnmatch": ["itertools"],
    "ipaddress": ["re"],
    "statistics": ["random"],
    "string": ["re"],
}
CODECS = ["ascii", "latin_1", "utf_8_sig", "utf_16", "utf_16_be", "utf_16_le", "utf_32", "cp1252"]


def imports_in(tree: ast.AST, package: str | None) -> Iterator[str]:
    for each in ast.walk(tree):
        if isinstance(each, ast.Import):
            yield from (alias.name for alias in each.names)
        elif isinstance(each, ast.ImportFrom) and (package or not each.level):
            module = importlib.util.resolve_name("." * each.level + (each.module or ""), package)
            yield from [module, *(f"{module}.{alias.name}" for alias in each.names)]


def wanted_by(name: str, module: ModuleType) -> list[str]:
    folder = (policy.__file__ or "").rpartition("/")[0]
    file = getattr(module, "__file__", None) or ""
    if not file.startswith(f"{folder}/") or not file.endswith(".py") or "site-packages" in file:
        return LATE_IMPORTS.get(name, [])
    with open(file, "rb") as source:
        return list(imports_in(ast.parse(source.read()), module.__package__))


def import_ahead() -> None:
    done = {__name__}
    while new := sorted(sys.modules.keys() - done):
        done.update(new)
        for name in new:
            for wanted in wanted_by(name, sys.modules[name]):
                # It may be optional, or a name within a module. If it is used, that error comes.
                with contextlib.suppress(Exception):
                    importlib.import_module(wanted)


def __getattr__(name: str) -> object:
    return getattr(policy, name)


for codec in CODECS:
    importlib.import_module(f"encodings.{codec}")
import_ahead()
