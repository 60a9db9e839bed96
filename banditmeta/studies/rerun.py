"""What a results folder keeps so that it can run again, and what differs when it does.

`code/` has the recipe's program and its files. The manifest has each data file's place and checksum.
"""

import glob
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

from banditmeta._support.checks import tell
from banditmeta._support.files import FilePath, protect
from banditmeta.studies.checksums import checksums
from banditmeta.studies.plugins import run_program
from banditmeta.studies.recipe import CALLS, GAP, Recipe
from banditmeta.studies.results import Results
from banditmeta.studies.store import Manifest

CODE, PROGRAM = "code", "run_again.py"
#: Numbers that agree to this share count as the same.
ROUNDING = 1e-9


def describe_data(recipe: Recipe) -> dict[str, Any]:
    return {
        name: {"path": str(Path(path).expanduser().absolute()), "checksums": checksums(path)}
        for name, path in recipe.paths.items()
    }


def code_files(program: str, recipe: Recipe) -> dict[str, bytes]:
    return {f"{CODE}/{name}": content for name, content in (recipe.files | {PROGRAM: program.encode()}).items()}


def load_recipe(folder: Path, first: Manifest, data: FilePath | None) -> tuple[dict[str, Any], list[str]]:
    """Run the folder's program up to its last call. Returns its names, and a note for each data file that changed."""
    path = folder.absolute() / CODE / PROGRAM
    if not path.is_file():
        raise ValueError(f"{folder} has no {CODE}/{PROGRAM}, as an earlier release's results lack; see its report.html")
    protect(path, "program")
    lines = [line for line in path.read_text("utf-8").splitlines() if line.strip() not in CALLS]
    if gaps := [line.partition(" = ")[0] for line in lines if line.endswith(GAP)]:
        raise ValueError(f"the first run had values that could not be written down; set {', '.join(gaps)} in {path}")
    notes = []
    files = first.origin.get("data", {})
    for name, described in files.items():
        place = _found(described, folder, data, is_only=len(files) == 1)
        now, before = checksums(place), described["checksums"]
        changed = [file for file in dict.fromkeys([*before, *now]) if now.get(file) != before.get(file)]
        notes += [f"the data differs from the first run's: {Path(place, file)}" for file in changed[:10]]
        lines = [f"{name} = {place!r}" if line.startswith(f"{name} = ") else line for line in lines]
    for note in notes:
        tell(note)
    was_caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with chdir(path.parent):
            return run_program("\n".join(lines), path), notes
    finally:
        sys.dont_write_bytecode = was_caching


def _found(described: dict[str, Any], folder: Path, data: FilePath | None, *, is_only: bool) -> str:
    """Under its own name in `data`; or as `data`, if that can mean no other; or where it was, beside us, or here."""
    path = Path(described["path"])
    places = [path, folder / path.name, Path(path.name)]
    if data is not None:
        given = Path(data).expanduser()
        if not given.exists():
            raise ValueError(f"data: there is no {given}")
        is_alike = given.is_file() == ("" in described["checksums"])
        is_meant = is_alike and (is_only or given.name == path.name or checksums(str(given)) == described["checksums"])
        places = [given / path.name, *[given] * is_meant, *places]
    for place in places:
        if place.exists() or glob.glob(str(place), recursive=True):  # noqa: PTH207
            return str(place.absolute())
    raise ValueError(f"the data {path.name} is no longer at hand; name the folder that has it with data (--data)")


def differences(first: Results, again: Results) -> list[str]:
    """In words: the versions that differ, and the methods whose numbers do."""
    before, now = first.manifest.versions, again.manifest.versions
    notes = [
        f"{name} was {was} in the first run, and is {now.get(name)}"
        for name, was in before.items()
        if now.get(name) != was
    ]
    old, new = (_numbers(results) for results in (first, again))
    unlike = {key for key in old.keys() | new.keys() if not _are_alike(old.get(key), new.get(key))}
    regrets = [results.summary().groupby("method")["regret"].mean() for results in (first, again)]
    for method in dict.fromkeys(method for _, method, _ in sorted(unlike)):
        was, found = (f"{means.get(method, np.nan):.4g}" for means in regrets)
        notes.append(f"{method}: its numbers differ from the first run's; its mean regret was {was}, and is {found}")
    return notes + ["the numbers are the same as the first run's"] * (not unlike)


def _numbers(results: Results) -> dict[tuple[int, str, int], Any]:
    return {
        (number, method, repeat): np.concatenate([outcome.by_task(m) for m in ("regret", *results.measures)])
        for number, setting in enumerate(results.settings)
        for method, runs in results.runs(setting).items()
        for repeat, outcome in runs.items()
    }


def _are_alike(first: Any, second: Any) -> bool:
    is_comparable = first is not None and second is not None and first.shape == second.shape
    return is_comparable and np.allclose(first, second, ROUNDING, 0, equal_nan=True)
