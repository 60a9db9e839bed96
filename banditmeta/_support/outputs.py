"""What a command may replace or delete: only what banditmeta wrote there, and nobody has changed since.

A prior or a study is known by how its file opens. Any other file is known by its SHA-256, which is added to the
folder's record before the file takes its place. So the record is whole, whenever the process is stopped.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from banditmeta._support.checks import tell
from banditmeta._support.files import INPUTS, RefusedPathError, check_writable, file_digest, identity, replacing

RECORD = ".banditmeta"
HEADING = b"# What banditmeta wrote in this folder. It replaces or deletes no other file.\n"
#: Earlier releases kept no record, so nothing tells whether their files were changed. They are moved to this folder.
EARLIER = "_earlier"
#: How the files that tell their own kind begin.
OPENINGS = {
    "prior": b'{"format": "banditmeta-prior"',
    "study": b'{"format": "banditmeta-study"',
    "piece": b"PAR1",
    "record": HEADING,
}


class Entry(NamedTuple):
    """A line of the record. A file that an earlier release may have written has the kind `EARLIER`, and no digest."""

    name: str
    kind: str
    digest: str


class Outputs:
    """The files of one `kind`, such as "report" or "prior", in a folder. Names are relative to it.

    `is_earlier` tells whether a file that the record does not name looks like an earlier release's of that kind.
    """

    def __init__(self, folder: Path, kind: str, is_earlier: Callable[[Path], bool] = lambda _: False) -> None:
        self.folder = folder.expanduser()
        self.kind = kind
        self.is_earlier = is_earlier
        self.record = self.folder / RECORD

    def check(self, *names: str, contents: Mapping[str, bytes] = {}) -> None:
        """Refuse unless all these files may be written. One that has its new `contents` already loses nothing."""
        entries = self._entries()
        for name in (*names, *contents):
            path = self.folder / name
            if name in contents and _holds(path, contents[name]):
                continue
            check_writable(path, self.kind)
            if not self._is_ours(name, entries) and not self._is_earlier(name, entries):
                raise RefusedPathError(
                    f"{path} was changed, or banditmeta did not write it; move or delete it, or write to another place"
                )

    def write(self, name: str, content: bytes) -> None:
        if _holds(self.folder / name, content):
            self.note(Entry(name, self.kind, sha256(content).hexdigest()))
            return
        with self.replacing(name) as file:
            file.write(content)

    @contextmanager
    def replacing(self, name: str) -> Iterator[BinaryIO]:
        """To write a file in parts. It is checked last of all, since the work may have taken long."""
        with replacing(self.folder / name, self.kind) as file:
            yield file
            file.flush()
            self.check(name)
            if not self._is_ours(name, self._entries()):
                self._move_aside(name)
            if self.kind not in OPENINGS:
                self.note(Entry(name, self.kind, file_digest(Path(file.name))))

    def remove_all_but(self, names: Collection[str]) -> None:
        """Of the files of this kind that are unchanged. A link, an input and a read-only file stay."""
        entries = [entry for entry in self._entries() if entry.kind == self.kind and entry.name not in names]
        listed = {entry.name for entry in entries}
        for path in self.folder.iterdir():
            if path.name in listed and path.is_file() and not path.is_symlink() and identity(path) not in INPUTS:
                with suppress(OSError):
                    check_writable(path)
                    if Entry(path.name, self.kind, file_digest(path)) in entries:
                        path.unlink()

    def note(self, *entries: Entry) -> None:
        """Add to the record, or start it. Where another account owns it, the files are only not known again."""
        known = self._entries()
        is_new = not self.record.is_file() or self.record.stat().st_size < len(HEADING)
        lines = "".join(f"\n{json.dumps(entry)}" for entry in dict.fromkeys([*known * is_new, *entries]))
        if is_new or not set(entries) <= set(known):
            with suppress(PermissionError), self.record.open("wb" if is_new else "ab") as record:
                record.write(HEADING * is_new + lines.encode())

    def _entries(self) -> list[Entry]:
        if self.kind in OPENINGS:
            return []
        if not _opens_as(self.record, "record") or self.record.is_dir():
            raise RefusedPathError(f"{self.record} is not banditmeta's record, which needs that name; move it away")
        if not self.record.is_file():
            return self._of_an_earlier_release()
        entries = []
        with suppress(PermissionError):
            for line in self.record.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # The heading, or a line that a full disk cut short.
                    entries.append(Entry(*map(str, json.loads(line))))
        return entries

    def _of_an_earlier_release(self) -> list[Entry]:
        """If the folder has results and no record, any of its files may be that release's."""
        has_study = _start(self.folder / "study.json").startswith(OPENINGS["study"])
        if not has_study and b"banditmeta</title>" not in _start(self.folder / "report.html"):
            return []
        files = filter(Path.is_file, [*self.folder.iterdir(), *self.folder.glob("code/**/*")])
        return [Entry(file.relative_to(self.folder).as_posix(), EARLIER, "") for file in files]

    def _is_ours(self, name: str, entries: list[Entry]) -> bool:
        """So is a file that is absent or empty, since nothing is lost with it."""
        path = self.folder / name
        if self.kind in OPENINGS:
            return _opens_as(path, self.kind)
        if not path.is_file() or not path.stat().st_size:
            return True
        digests = {entry.digest for entry in entries if entry.name == name and entry.digest}
        return bool(digests) and file_digest(path) in digests

    def _is_earlier(self, name: str, entries: list[Entry]) -> bool:
        kinds = {entry.kind for entry in entries if entry.name == name}
        return kinds == {EARLIER} or (not kinds and self.is_earlier(self.folder / name))

    def _move_aside(self, name: str) -> None:
        folders = (self.folder / f"{EARLIER}{f'-{n}' * (n > 1)}" for n in count(1))
        folder = next(folder for folder in folders if not (folder / name).exists() and not folder.is_file())
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).rename(folder / name)
        tell(f"files that you may have changed since an earlier release wrote them were moved to {folder}")


def _start(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(1000)
    return b""


def _opens_as(path: Path, kind: str) -> bool:
    """Also if it is absent, or cut short within its opening."""
    return OPENINGS[kind].startswith(_start(path)[: len(OPENINGS[kind])])


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
