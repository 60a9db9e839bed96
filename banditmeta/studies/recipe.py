"""A study as the Python program that makes it again."""

import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

import banditmeta
from banditmeta.simulation.measures import MEASURES
from banditmeta.simulation.methods import NAMED, Method
from banditmeta.studies.definition import Study

#: A larger array is left for the reader to fill in.
MOST_NUMBERS = 2500
#: So is a value of one of these, or of the standard library.
DATA_PACKAGES = ("numpy", "pandas", "polars", "pyarrow")


def program_of(study: Study) -> str:
    writer = _Writer()
    arguments = "".join(f"    {argument},\n" for argument in writer.arguments(study))
    lines = [
        "import banditmeta as bm",
        *writer.preamble,
        "",
        f"study = bm.Study(\n{arguments})",
        "results = bm.run(study)",
    ]
    return "\n".join(lines)


class _Writer:
    """What cannot be written out, such as logs, becomes a name that the `preamble` asks the reader to set."""

    def __init__(self) -> None:
        self.preamble: dict[str, None] = {}

    def arguments(self, part: object) -> list[str]:
        """Those that are not at their default."""
        found = []
        for name, parameter in inspect.signature(type(part)).parameters.items():
            value = getattr(part, name, parameter.default)
            is_empty = isinstance(value, Mapping | tuple) and not value
            if not is_empty and value is not parameter.default and repr(value) != repr(parameter.default):
                found.append(f"{name}={self.code(value, name)}")
        return found

    def code(self, value: Any, name: str) -> str:
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= MOST_NUMBERS):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if value is None or isinstance(value, str | int | float):
            return f"float({str(value)!r})" if isinstance(value, float) and not np.isfinite(value) else repr(value)
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{key!r}: {self.code(entry, name)}' for key, entry in value.items())}}}"
        if isinstance(value, list | tuple | range):
            return f"[{', '.join(self.code(entry, name) for entry in value)}]"
        known = NAMED if isinstance(value, Method) else MEASURES
        for word in (word for word, entry in known.items() if entry is value):
            return repr(word)
        return self._call(value, name)

    def _call(self, value: Any, name: str) -> str:
        kind = value if isinstance(value, FunctionType) else type(value)
        path = self._path(kind)
        if path and not isinstance(value, banditmeta.TaskLogs | banditmeta.Prior):
            with suppress(Exception):  # A plug-in may hold anything, and no run should fail for its recipe.
                return path if value is kind else f"{path}({', '.join(self.arguments(value))})"
        name = f"{name}_{kind.__name__.strip('<>').lower()}"
        self.preamble[f"{name} = ...  # Set it as it was in the run."] = None
        return name

    def _path(self, kind: type | FunctionType) -> str | None:
        """What the program calls a class or a function, if it can import that."""
        for prefix, module in (("bm", banditmeta), ("bm.baselines", banditmeta.baselines)):
            if getattr(module, kind.__name__, None) is kind:
                return f"{prefix}.{kind.__name__}"
        home: object = sys.modules.get(kind.__module__)
        is_plain_data = kind.__module__.partition(".")[0] in {*sys.stdlib_module_names, *DATA_PACKAGES}
        if is_plain_data or kind.__module__ == "__main__" or getattr(home, kind.__name__, None) is not kind:
            return None
        source = (
            Path(str(getattr(home, "__file__", ""))).stem if kind.__module__.startswith("_plugin_") else kind.__module__
        )
        self.preamble[f"from {source} import {kind.__name__}"] = None
        return str(kind.__name__)
