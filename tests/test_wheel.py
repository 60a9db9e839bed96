"""What a user has after `pip install`: the wheel alone, and an empty folder."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

pytestmark = pytest.mark.xdist_group("wheel")
#: Added to the README's comparisons, to keep them short.
SMALL = "--repeats 1 --new-tasks 4 --rounds 4 --past-tasks 20"


@pytest.fixture(scope="module")
def shell(root, tmp_path_factory):
    """Runs commands with the unpacked wheel ahead of the clone on Python's path."""
    home = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(root)).build(directory=str(home), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(home / "site-packages")
    (home / "empty").mkdir()
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    variables = os.environ | {"PYTHONPATH": str(home / "site-packages"), "PATH": path}

    def shell(command, text=None):
        options = {"cwd": home / "empty", "env": variables, "input": text, "capture_output": True, "text": True}
        done = subprocess.run(["sh", "-ec", command], check=False, **options)
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout

    assert str(home) in shell("python", "from banditmeta._support.bundled import FOLDER; print(FOLDER)")
    return shell


def test_the_readme_runs(shell, root):
    data = os.environ.get("BANDITMETA_DATA")
    printed = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", (root / "README.md").read_text("utf-8"), re.S | re.M):
        if language == "python":
            assert shell("python", code).startswith("3 (20, 3)")
            continue
        for line in re.findall(r"^(?:pip install \. && )?(\w.*)", code, re.M):
            if "movielens" not in line or data:
                line += f" --data '{data}/ml-100k' --jobs 1" * ("movielens" in line)
                printed += shell(f"{line} {SMALL}" if "compare" in line else line)
    assert all(word in printed for word in ("oracle", "hier-ts", "Softmax", "recommendations for 300 users"))


def test_every_file_is_there_and_workers_can_play_an_environment_of_code(shell, root):
    listed = shell("banditmeta example").split()
    files = [path for folder in ("examples", "environments") for path in (root / folder).glob("*.[pt]*")]
    assert {path.stem.replace("_", "-") for path in files} <= set(listed)
    assert "pooled" in shell(f"banditmeta compare --env clusters --methods pooled {SMALL} --repeats 2 --jobs 2")


def test_an_upgrade_runs_the_new_kernels(root, tmp_path):
    """The two wheels differ in a loop that kernels of other files call. pip leaves the cache where it is."""
    source, site = tmp_path / "source", tmp_path / "site-packages"
    shutil.copytree(root / "banditmeta", source / "banditmeta", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(root / name, source)
    loops = source / "banditmeta/_support/products.py"
    right = loops.read_text("utf-8")
    program = (
        "import numpy as np; from banditmeta.inference.conditioning import moments_under\n"
        "mean, _ = moments_under(np.full((1, 1, 2), 3.0), np.full((1, 1, 1), 2.0))\n"
        "print(mean.item(), moments_under.stats.cache_hits)"
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}

    def run():
        options = {"cwd": tmp_path, "env": variables | {"PYTHONPATH": str(site)}, "text": True}
        number, hits = subprocess.check_output([sys.executable, "-c", program], **options).split(maxsplit=1)
        return float(number), hits.strip() != "Counter()"

    found = []
    for text in (right.replace("C[i, j] = 0", "C[i, j] = 1"), right):
        loops.write_text(text, "utf-8")
        (wheel,) = WheelBuilder(str(source)).build(directory=str(tmp_path), versions=["standard"])
        zipfile.ZipFile(wheel).extractall(site)
        for bytecode in site.rglob("*.pyc"):  # pip compiles those anew.
            bytecode.unlink()
        found += [run(), run()]
    assert found == [(7, False), (7, True), (6, False), (6, True)]
