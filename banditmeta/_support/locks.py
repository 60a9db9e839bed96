"""One writer at a time. The system frees the lock of a process that is killed."""

import errno
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from banditmeta._support.files import RefusedPathError

#: How file systems say that they have no locks. 524 is Linux's own ENOTSUPP, which some shared disks let out.
NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524


@contextmanager
def holding(path: Path, *, must: bool = True) -> Iterator[None]:
    """Wait for any other run that writes to this file or folder, and keep later ones waiting.

    Where the file system has no locks, that is refused; or, unless it `must` be held, goes on without.
    """
    target = path.expanduser().resolve()
    is_folder = target.is_dir()
    file = target / ".lock" if is_folder else target.with_name(f".{target.name}.lock")
    if file.exists() and (not file.is_file() or file.stat().st_size):
        raise RefusedPathError(f"{file} is not banditmeta's lock, which needs that name; move it away")
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, fallback_to_soft=False)  # A mere file would outlive a killed run.
    if not _takes(lock):
        if _has_locks(file.parent):
            print(f"Another run is writing to {path}; waiting for it.", file=sys.stderr)
            lock.acquire()
        elif must:
            raise ValueError(f"the file system of {path} has no file locks; write to another place")
    try:
        yield
    finally:
        if not is_folder:  # That folder is the user's. Whoever waits notices that the file has gone.
            with suppress(OSError):
                file.unlink()
        lock.release()


def _has_locks(folder: Path) -> bool:
    """A file system without locks may look like another run, except that it refuses a new file's lock too."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        probe = FileLock(Path(scratch, "lock"), fallback_to_soft=False)
        has_locks = _takes(probe)
        probe.release()
    return has_locks


def _takes(lock: BaseFileLock) -> bool:
    try:
        return bool(lock.acquire(blocking=False))
    except OSError as error:
        if isinstance(error, Timeout) or error.errno in NO_LOCKS:
            return False
        raise
