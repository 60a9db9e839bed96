"""What a user has after `pip install`: the wheel alone, and an empty folder."""

import os
import re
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
