"""Machine code on disk is never stale, and trouble with it costs only time."""

import importlib
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from banditmeta._support import compiled as compiling

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
KERNEL = """
from banditmeta._support.compiled import compiled
from called import OFFSET, scaled
@compiled
def kernel(x):
    return sum([scaled(x) for _ in range(1)]) + OFFSET
"""
CALLED = """
from banditmeta._support.compiled import subroutine
OFFSET = {}
@subroutine
def scaled(x):
    return {} * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the kernel afresh. Gives its result, and whether it came from the disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "calling.py").write_text(KERNEL)

    def run(offset=0, factor=2):
        (tmp_path / "called.py").write_text(CALLED.format(offset, factor))
        importlib.invalidate_caches()
        kernel = importlib.import_module("calling").kernel
        result = kernel(1)
        del sys.modules["calling"], sys.modules["called"]
        return result, bool(kernel.stats.cache_hits)

    return run


def test_any_change_renews_it(run, monkeypatch):
    assert [run(), run(), run(factor=3), run(offset=5), run()] == [(2, 0), (2, 1), (3, 0), (7, 0), (2, 1)]
    monkeypatch.setattr(compiling, "_OWN_SOURCE", b"other options")
    assert run() == (2, False)
    monkeypatch.setattr(np, "__version__", "99.0")
    assert run() == (2, False)
    monkeypatch.setenv("NUMBA_OPT", "3")
    assert run() == (2, False)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + bytes(99) + b[999:]])
def test_a_damaged_file_is_compiled_again(run, tmp_path, damage):
    run()
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, False), (2, True)]


def test_a_full_disk_leaves_no_stale_code(run, monkeypatch):
    def full(_):
        raise OSError(122, "Disk quota exceeded")

    run()
    monkeypatch.setattr(os, "fsync", full)
    assert [run(factor=3), run(factor=3)] == [(3, False)] * 2


@pytest.mark.parametrize("variables", [{}, {"NUMBA_DISABLE_JIT": "1"}])
def test_they_run_without_a_cache_and_without_compiling(tmp_path, variables):
    """Numba has no place for a function without a file, just as for one in a read-only install without a home."""
    program = "from banditmeta._support.compiled import compiled; print(compiled(lambda x: x + 1)(1))"
    options = {"cwd": tmp_path, "env": os.environ | variables, "text": True}
    assert subprocess.check_output([sys.executable, "-c", program], **options) == "2\n"
