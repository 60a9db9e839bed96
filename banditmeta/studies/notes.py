"""What a study's pieces noted, and how they failed, as a few lines for a reader."""

import re
from collections import Counter
from collections.abc import Iterable

from banditmeta.simulation.outcomes import Outcome
from banditmeta.studies.store import Manifest
from banditmeta.studies.verdicts import lacks


def failure_lines(manifest: Manifest, outcomes: dict[str, Outcome]) -> list[str]:
    """A line for each message, with the methods that it befell."""
    method_of = {key: name for s in manifest.settings for name, keys in s.pieces.items() for key in keys}
    befell: dict[str, list[str]] = {}
    for key, method in method_of.items():
        if key in manifest.failures and key not in outcomes:
            befell.setdefault(manifest.failures[key]["message"], []).append(method)
    return [
        f"{_who(places, manifest)} failed in {len(places)} of {len(method_of)} pieces: {message}"
        for message, places in befell.items()
    ]


def note_lines(manifest: Manifest, outcomes: dict[str, Outcome]) -> list[str]:
    """Each note once. One that several methods have, behind their names, is given for them together."""
    keys, methods = manifest.keys, manifest.methods
    found = _merge_alike(note for key in keys if key in outcomes for note in outcomes[key].notes)
    owners: dict[str, list[str]] = {}
    for note in dict.fromkeys([*manifest.notes, *found]):
        prefixed = [method for method in methods if note.startswith(f"{method}: ")][:1]
        owners.setdefault(note.removeprefix(f"{prefixed[0]}: ") if prefixed else note, []).extend(prefixed)
    notes = [f"{_who(authors, manifest)}: {text}" if authors else text for text, authors in owners.items()]
    return notes + study_notes(manifest, outcomes)[len(manifest.notes) :]


def study_notes(manifest: Manifest, outcomes: dict[str, Outcome]) -> list[str]:
    """Those that belong to no single piece."""
    notes, keys = list(manifest.notes), manifest.keys
    if other := _other_versions(manifest, outcomes.values()):
        notes.append(f"some pieces were computed with {', '.join(other)}, so their last digits may differ")
    if missing := len(set(keys) - outcomes.keys() - manifest.failures.keys()):
        notes.append(f"{missing} of {len(keys)} pieces are missing or damaged; run the study again")
        return notes
    return notes + _on_precision(manifest, outcomes)


def _on_precision(manifest: Manifest, outcomes: dict[str, Outcome]) -> list[str]:
    short = Counter(lack for own in manifest.settings for lack in lacks(manifest, own, own.runs(outcomes)))
    advice = {"repeats": "raise repeats", "users": "that takes more users, and no number of repeats would do"}
    where = {lack: f" in {count} of {len(manifest.settings)} settings" for lack, count in short.items()}
    return [
        f"the precision of {manifest.precision:g} was not reached{where[lack] * (len(manifest.settings) > 1)}; {way}"
        for lack, way in advice.items()
        if lack in short
    ]


def _merge_alike(notes: Iterable[str]) -> list[str]:
    """Of notes that differ only in their numbers, the first."""
    alike: dict[str, list[str]] = {}
    for note in dict.fromkeys(notes):
        method, _, text = note.rpartition(": ")
        alike.setdefault(method + re.sub(r"\d[\d.,e+-]*", "", text), []).append(note)
    return [first + " (the numbers vary between runs)" * bool(others) for first, *others in alike.values()]


def _other_versions(manifest: Manifest, outcomes: Iterable[Outcome]) -> list[str]:
    """Numbers are the same to the last bit only for one build of NumPy and SciPy."""
    used = {pair for outcome in outcomes for pair in outcome.about.get("versions", {}).items()}
    here = manifest.versions
    return sorted(f"{name} {version}" for name, version in used if name in ("numpy", "scipy") and version != here[name])


def _who(methods: list[str], manifest: Manifest) -> str:
    return "every method" if len(set(methods)) == len(manifest.methods) > 1 else ", ".join(dict.fromkeys(methods))
