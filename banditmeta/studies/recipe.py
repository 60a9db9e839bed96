"""The one writer of recipes: a study or a survey as the Python program that makes it again.

A program begins with a line for each data file, and ends with the call that runs it.
Its plug-ins' modules lie beside it.
"""

import ast
import glob
import inspect
import os
import re
import symtable
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

import banditmeta
from banditmeta._support.checks import is_built_in
from banditmeta._support.files import dump_document
from banditmeta.simulation.measures import MEASURES
from banditmeta.simulation.methods import NAMED, Method
from banditmeta.studies.plugins import local_modules

#: The settings whose text is a path. A plug-in's other text counts as one if there is such a file.
PATH_SETTINGS = ("data", "items", "profiles")
#: A value of one of these, or of the standard library, is left for the reader to fill in.
DATA_PACKAGES = ("numpy", "pandas", "polars", "pyarrow")
#: So is a larger array.
MOST_NUMBERS = 2500
#: What the definitions of a script are called as a module.
SCRIPT = "from_script"
#: What ends the program of a study, and that of a survey.
CALLS = "results = bm.run(study)", "found = bm.survey(**settings)"
GAP = "...  # Set it as it was in the run."


class Recipe:
    """What cannot be written out, such as logs in memory, becomes a name that the reader must set.

    Attributes
    ----------
    paths
        The data, by the names that the program gives them.
    files
        What must lie beside the program: the plug-ins' source, and fitted priors.
    """

    def __init__(self) -> None:
        self.imports: dict[str, None] = {"import banditmeta as bm": None}
        self.gaps: dict[str, None] = {}
        self.paths: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self._from_script: set[str] = set()

    def of_study(self, study: object) -> str:
        return self._program("study = bm.Study", self._arguments(study), CALLS[0])

    def of_survey(self, settings: Mapping[str, Any]) -> str:
        arguments = [f"{name}={self.code(value, name)}" for name, value in settings.items()]
        return self._program("settings = dict", arguments, CALLS[1])

    def _program(self, opening: str, arguments: list[str], call: str) -> str:
        data = [f"{name} = {path!r}" for name, path in self.paths.items()]
        definition = [f"{opening}(", *(f"    {argument}," for argument in arguments), ")"]
        parts = list(self.imports), [*data, *(f"{name} = {GAP}" for name in self.gaps)], [*definition, call]
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"

    def _arguments(self, part: object) -> list[str]:
        """Those that are not at their default."""
        found = []
        for name, parameter in inspect.signature(type(part)).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            value = getattr(part, name)
            is_empty = isinstance(value, Mapping | tuple) and not value
            is_default = value is parameter.default or repr(value) == repr(parameter.default)
            if not is_default and not (is_empty and parameter.default is not parameter.empty):
                is_text = isinstance(value, str) and is_built_in(part) and name not in PATH_SETTINGS
                found.append(f"{name}={repr(value) if is_text else self.code(value, name)}")
        return found

    def code(self, value: Any, name: str = "") -> str:
        """An expression for the value of the setting with this `name`."""
        if isinstance(value, os.PathLike) or (isinstance(value, str) and _is_path(value, name)):
            path = os.fspath(value)
            known = {path: variable for variable, path in self.paths.items()}
            self.paths[variable := known.get(path, f"data_{len(known) + 1}")] = path
            return variable
        if isinstance(value, np.ndarray) and value.size <= MOST_NUMBERS:
            self.imports["import numpy as np"] = None
            return f"np.array({self.code(value.tolist())})"
        if isinstance(value, timedelta | np.timedelta64):
            self.imports["import datetime"] = None
            return repr(pd.Timedelta(value).to_pytimedelta())
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, str | int | float):
            return f"float({str(value)!r})" if isinstance(value, float) and not np.isfinite(value) else repr(value)
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key!r}: {self.code(entry, str(key))}" for key, entry in value.items()) + "}"
        if type(value) in (list, tuple, range):
            entries = ", ".join(self.code(entry, name) for entry in value)
            return f"({entries}{',' * (len(value) == 1)})" if isinstance(value, tuple) else f"[{entries}]"
        for word, entry in (NAMED if isinstance(value, Method) else MEASURES).items():
            if entry is value:
                return repr(word)
        return self._call(value, name)

    def _call(self, value: Any, name: str) -> str:
        kind = value if isinstance(value, FunctionType | type) else type(value)
        with suppress(Exception):  # A plug-in may hold anything, and no run should fail for its recipe.
            if isinstance(value, banditmeta.Prior):
                document = dump_document("prior", value.document())
                known = {content: file for file, content in self.files.items()}
                self.files[file := known.get(document, f"prior_{len(known) + 1}.json")] = document
                return f"bm.Prior.load({file!r})"
            if kind is not banditmeta.TaskLogs and (path := self._imported(kind)):
                return path if value is kind else f"{path}({', '.join(self._arguments(value))})"
        variable = re.sub(r"\W+", "_", f"{name}_{kind.__name__.strip('<>').lower()}")
        self.gaps[variable] = None
        return variable

    def _imported(self, kind: type | FunctionType) -> str | None:
        """What the program calls a class or a function, if it can import that."""
        for prefix, package in (("bm", banditmeta), ("bm.baselines", banditmeta.baselines)):
            if getattr(package, kind.__name__, None) is kind:
                return f"{prefix}.{kind.__name__}"
        home = sys.modules[kind.__module__]
        is_plain_data = home.__name__.partition(".")[0] in {*sys.stdlib_module_names, *DATA_PACKAGES}
        if is_plain_data or getattr(home, kind.__name__, None) is not kind:
            return None
        self._from_script |= {kind.__name__} if home.__name__ == "__main__" else set()
        for module in local_modules([kind]):
            self._keep(module)
        self.imports[f"import {_name_of(home)}"] = None
        return f"{_name_of(home)}.{kind.__name__}"

    def _keep(self, module: ModuleType) -> None:
        path = Path(module.__file__ or "")
        file = _name_of(module).replace(".", "/") + ("/__init__.py" if path.name == "__init__.py" else ".py")
        if module.__name__ == "__main__":
            self.files[file] = _definitions(path.read_bytes(), self._from_script).encode()
        elif self.files.setdefault(file, path.read_bytes()) != path.read_bytes():
            raise ValueError(f"two modules are named {file}")


def _is_path(text: str, setting: str) -> bool:
    if setting.rpartition(".")[2] in PATH_SETTINGS:
        return bool(os.path.exists(os.path.expanduser(text)) or glob.glob(text, recursive=True))  # noqa: PTH110, PTH111, PTH207
    return setting not in ("name", "methods") and os.path.isfile(text)  # noqa: PTH113 - it takes any text.


def _name_of(module: ModuleType) -> str:
    if module.__name__.startswith("_plugin_"):
        return re.sub(r"\W|^(?=\d)", "_", Path(module.__file__ or "").stem)
    return SCRIPT if module.__name__ == "__main__" else module.__name__


def _definitions(source: bytes, names: set[str]) -> str:
    """Of a script, only its imports and what these names need. To import the whole would run it again."""
    statements = ast.parse(source).body
    kept: list[ast.stmt] = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
    while needed := [s for s in statements if s not in kept and names & _defined_by(s)]:
        kept += needed
        names = names.union(*map(_globals_read_by, needed))
    return "\n\n".join(ast.unparse(statement) for statement in statements if statement in kept) + "\n"


def _defined_by(statement: ast.stmt) -> set[str]:
    """The names that it sets, or sets a part of, as in `sizes["k"] = 3`."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return set()
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}


def _globals_read_by(statement: ast.stmt) -> set[str]:
    scopes, names = [symtable.symtable(ast.unparse(statement), SCRIPT, "exec")], set[str]()
    while scopes:
        scope = scopes.pop()
        names |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_referenced() and symbol.is_global()}
        scopes += scope.get_children()
    return names
