"""The module that `mortise plugin build` puts around a policy in Python.

It exports every hook, with a stand-in for each that the policy lacks. It also imports ahead: a
plugin has no files, so it has only the modules that were imported while it was built.
"""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import cast

from componentize_py_types import Err
from wit_world.imports.setup import Registration

import policy

# The hook that each method of a registration asks for.
HOOKS = {
    "propose": "reasons",
    "veto": "veto",
    "score": "score",
    "prepare": "prepare",
    "start_successors": "prepare",
    "ask_owners": "prepare",
}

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
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from [module, *(f"{module}.{alias.name}" for alias in node.names)]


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


def implements(hook: str) -> bool:
    # A policy may use the name for something else, or merely import the abstract class.
    found = getattr(policy, hook.title(), None)
    return callable(getattr(found, hook, None)) and not getattr(found, "__abstractmethods__", None)


def not_implemented(hook: str) -> Exception:
    return Err(
        f"it registers the {hook} hook, and policy.py has no "
        f"`class {hook.title()}` with a method `{hook}`"
    )


class StandIn:
    """Takes the place of a missing hook. The host calls only hooks that are registered."""

    def reasons(self, *_: object) -> None:
        raise not_implemented("reasons")

    def veto(self, *_: object) -> None:
        raise not_implemented("veto")

    def score(self, *_: object) -> None:
        raise not_implemented("score")

    def prepare(self, *_: object) -> None:
        raise not_implemented("prepare")


class CheckedRegistration:
    """Refuses to register a hook that the policy lacks, so that the mistake shows on loading."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration

    def __getattr__(self, method: str) -> object:
        if method in HOOKS and not implements(HOOKS[method]):
            raise not_implemented(HOOKS[method])
        return getattr(self.registration, method)


class Plugin(policy.Plugin):
    def configure(self, settings: str, registration: Registration) -> None:
        super().configure(settings, cast(Registration, CheckedRegistration(registration)))


def class_of(hook: str) -> object:
    return getattr(policy, hook.capitalize()) if implements(hook) else StandIn


Reasons = class_of("reasons")
Veto = class_of("veto")
Score = class_of("score")
Prepare = class_of("prepare")


for codec in CODECS:
    importlib.import_module(f"encodings.{codec}")
import_ahead()
