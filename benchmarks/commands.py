"""Whole commands, from start to exit"""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.measure import fastest, header, row


def command(arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:  # Results go below it, so none is ever stored already.
        subprocess.run(
            [sys.executable, "-m", "banditmeta", *arguments.split()], cwd=folder, check=True, capture_output=True
        )


def main() -> None:
    header("command", "seconds")
    runs = {"--help": 5, "compare": 2, "compare --repeats 100 --jobs 1": 1, "compare --repeats 100 --jobs 2": 1}
    for arguments, repeats in runs.items():
        row(f"`banditmeta {arguments}`", f"{fastest(partial(command, arguments), repeats)[0]:.2f}")
