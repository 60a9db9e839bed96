"""A study's folder: `study.json` lists the pieces, and `pieces/KEY.parquet` holds each finished one.

A piece is one method in one repeat of one setting. Only the process that holds the folder's lock writes.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditmeta._support.files import (
    DRAFTS,
    dump_document,
    load_document,
    parse_document,
    save_document,
    write_atomically,
)
from banditmeta._support.locks import holding
from banditmeta._support.outputs import Outputs
from banditmeta.model.prior import Prior
from banditmeta.simulation.outcomes import Outcome, Trace

_NUMBERS = pa.list_(pa.float64())
PIECE = pa.schema({
    "regret": _NUMBERS,
    "reward": _NUMBERS,
    "task_regret": _NUMBERS,
    "rank": pa.float64(),
    "subspace_error": pa.float64(),
    "fit_seconds": pa.float64(),
    "spectrum": _NUMBERS,
    "notes": pa.list_(pa.string()),
})  # fmt: skip
#: How the columns of a further measure begin: that of its last values, and that of the earlier ones.
MEASURE, EARLIER = "measure: ", "earlier: "


@dataclass
class StoredPoint:
    """One point of the sweep: its swept values, its resolved settings, and each method's key for each repeat."""

    values: dict[str, Any]
    environment: dict[str, Any]
    protocol: str
    methods: dict[str, Any]
    pieces: dict[str, list[str]]
    delay: int | Sequence[int] = 0
    batch: int = 1
    slots: int = 1
    feedback: str = "each"
    #: The environment, as Python.
    code: str = ""

    def runs(self, outcomes: Mapping[str, Outcome]) -> dict[str, dict[int, Outcome]]:
        """Its finished pieces, by method and repeat."""
        runs = {
            method: {repeat: outcomes[key] for repeat, key in enumerate(keys) if key in outcomes}
            for method, keys in self.pieces.items()
        }
        return {method: own for method, own in runs.items() if own}


@dataclass
class Manifest:
    seed: int
    repeats: int
    versions: dict[str, str]
    settings: list[StoredPoint]
    notes: list[str] = field(default_factory=list)
    #: The message and traceback of each piece that failed in the last run.
    failures: dict[str, dict[str, str]] = field(default_factory=dict)
    #: What reproduces it: the `command`, the `study_file`'s text, the recipe's `program` and `data`, and the
    #: `plugins`' file names, as far as known. A survey also lists the methods that it is about, as `surveyed`.
    origin: dict[str, Any] = field(default_factory=dict)
    #: The names of the measures beside regret.
    measures: list[str] = field(default_factory=list)
    objective: str = "regret"
    maximise: bool = False
    #: With one, `repeats` are those of the setting that took most.
    precision: float | None = None

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(method for setting in self.settings for method in setting.pieces))

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for s in self.settings for keys in s.pieces.values() for key in keys))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = folder / "study.json"
        #: Whether it held a study before this run. A piece that cannot be read is then a damaged one of ours.
        self._is_known = False

    def check(self) -> None:
        """Before any work: that the folder can take a study."""
        if self.folder.is_file():
            raise ValueError(f"{self.folder} is a file; results need a folder")
        self.earlier_manifest()
        Outputs(self.folder, "study").check(self.index.name)

    @contextmanager
    def locked(self, *, must: bool = True) -> Iterator[None]:
        """Wait for any other run into this folder, and clear away what a killed one left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with holding(self.folder, must=must):
            Outputs(self.folder, "report").note()  # Before the study is written: one without a record is an old one.
            self._is_known = self.index.is_file()
            for draft in [*self.folder.glob(DRAFTS), *self.folder.glob(f"pieces/{DRAFTS}")] * must:
                draft.unlink()
            yield

    def read_manifest(self) -> Manifest:
        if not self.index.is_file():
            raise ValueError(f"{self.folder} holds no results: it has no study.json")
        return load_document("study", self.index, _manifest)

    def earlier_manifest(self) -> Manifest | None:
        """None if there is none, or it is cut short. One that is whole, yet unreadable, is not ours to replace."""
        with suppress(FileNotFoundError, IsADirectoryError, json.JSONDecodeError, UnicodeDecodeError):
            json.loads(self.index.read_bytes())
            return self.read_manifest()
        return None

    def write_manifest(self, manifest: Manifest) -> None:
        save_document("study", asdict(manifest), self.index)

    def write_piece(self, key: str, outcome: Outcome, about: Mapping[str, Any]) -> None:
        table = pa.Table.from_pylist([{name: getattr(outcome, name) for name in PIECE.names}], PIECE)
        cells = {MEASURE + name: values for name, values in outcome.measures.items()}
        cells |= {EARLIER + name: values for name, values in outcome.earlier_measures.items()}
        cells["earlier_regret"] = outcome.earlier_regret
        for name, value in (cells | (_trace_cells(outcome.trace) if outcome.trace else {})).items():
            table = table.append_column(name, pa.array([value]))
        has_vectors = outcome.trace is not None and outcome.trace.choices.ndim > outcome.trace.rewards.ndim
        document = dump_document("piece", {"key": key, "has_vectors": has_vectors, **about, "about": outcome.about})
        sink = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata({"banditmeta": document}), sink, write_page_checksum=True)
        if not self._is_known:
            Outputs(self._path(key).parent, "piece").check(self._path(key).name)
        write_atomically(self._path(key), sink.getvalue().to_pybytes())

    def read_pieces(self, keys: list[str]) -> dict[str, Outcome]:
        """Those that are there and whole."""
        outcomes = {}
        for key in keys:
            with suppress(OSError, ValueError, LookupError, TypeError, pa.ArrowException):
                outcomes[key] = self._read_piece(key)
        return outcomes

    def _read_piece(self, key: str) -> Outcome:
        with pq.ParquetFile(self._path(key), page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        body = parse_document("piece", table.schema.metadata[b"banditmeta"], dict, key)
        if body["key"] != key:
            raise ValueError("the piece is another's")
        row = table.to_pylist()[0]
        own: dict[str, Any] = {
            c.name: np.array(row[c.name], dtype=float) if c.type == _NUMBERS else row[c.name] for c in PIECE
        }
        trace = _trace(row, len(own["regret"]), body) if "choices" in row else None
        own["notes"] = tuple(row["notes"])
        measures, earlier = (
            {key.removeprefix(start): np.array(row[key], float) for key in row if key.startswith(start)}
            for start in (MEASURE, EARLIER)
        )
        return Outcome(
            **own,
            about=body.get("about", {}),
            trace=trace,
            measures=measures,
            earlier_regret=np.array(row.get("earlier_regret", ()), float),
            earlier_measures=earlier,
        )

    def _path(self, key: str) -> Path:
        return self.folder / "pieces" / f"{Path(key).name}.parquet"


def _trace_cells(trace: Trace) -> dict[str, Any]:
    cells: dict[str, Any] = {name: getattr(trace, name).ravel() for name in ("choices", "rewards", "refits")}
    cells |= {name: own.ravel() for name in ("regrets", "best") if (own := getattr(trace, name)) is not None}
    if trace.items is not None:
        cells["items"] = trace.items.ravel() if trace.items.dtype != object else list(map(str, trace.items.flat))
    if trace.prior:
        try:
            cells["prior"] = dump_document("prior", trace.prior.document())
        except ValueError:  # A plug-in's diagnostics may be anything.
            cells["prior"] = dump_document("prior", replace(trace.prior, diagnostics={}).document())
    return cells


def _trace(row: dict[str, Any], rounds: int, body: dict[str, Any]) -> Trace:
    # Version 3 was written only for the choices on a `Ball`, which are vectors.
    has_vectors = body["version"] == 3 or body.get("has_vectors", False)
    slots = body.get("slots", 1)
    rewards = np.reshape(row["rewards"], (rounds, -1) + (slots,) * (slots > 1))
    choices = np.reshape(row["choices"], rewards.shape + (-1,) * has_vectors)
    items = np.reshape(row["items"], choices.shape) if "items" in row else None
    regrets = np.reshape(row["regrets"], rewards.shape[:2]) if "regrets" in row else None
    best = np.reshape(row["best"], rewards.shape) if "best" in row else None
    prior = parse_document("prior", row["prior"], Prior.from_document, "a piece") if "prior" in row else None
    return Trace(choices, rewards, items, np.reshape(row["refits"], (-1, 3)), prior, regrets, best)


def _manifest(body: dict[str, Any]) -> Manifest:
    settings = [StoredPoint(**setting) for setting in body["settings"]]
    return Manifest(
        body["seed"],
        body["repeats"],
        body["versions"],
        settings,
        body["notes"],
        body["failures"],
        body.get("origin", {}),
        body.get("measures", []),
        body.get("objective", "regret"),
        body.get("maximise", False),
        body.get("precision"),
    )
