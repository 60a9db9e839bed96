"""Plant a sample of small faults with Cosmic Ray, one at a time, and list those that no test notices.

It works on a copy of the project. A survivor is a missing test, or a change that alters no behaviour.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from cosmic_ray.commands import init
from cosmic_ray.mutating import mutate_and_test
from cosmic_ray.work_db import WorkDB, use_db
from cosmic_ray.work_item import TestOutcome

ROOT = Path(__file__).resolve().parents[1]
#: Each numerical package, and the folders of tests that are run for it, the likeliest to fail first.
TESTS = {
    "model": "likelihoods formats policies mixed_model learners",
    "inference": "policies implicit formats learners",
    "learners": "mixed_model items fewshot learners implicit simulation",
    "policies": "policies formats",
    "baselines": "baselines simulation",
    "evaluation": "evaluation implicit cli learners",
}
#: Slips that a person makes. Most of the other operators, such as + to <<, only raise a TypeError.
SLIPS = (
    "Add_Sub", "Sub_Add", "Mul_Div", "Div_Mul", "Pow_Mul", "Lt_Gt", "Gt_Lt", "LtE_Gt", "GtE_Lt", "Eq_NotEq", "NotEq_Eq",
    "Delete_USub", "Delete_Invert", "Delete_Not", "AddNot", "AndWithOr", "OrWithAnd", "TrueWithFalse", "FalseWithTrue",
    "NumberReplacer", "ZeroIterationForLoop",
)  # fmt: skip
SECONDS = 600


def sample(packages, count, seed):
    files = sorted(file for package in packages for file in Path("banditmeta", package).rglob("*.py"))
    with use_db("mutants.sqlite", WorkDB.Mode.create) as database:
        init(files, database, {})
        mutations = [item.mutations[0] for item in database.work_items]
    slips = [own for own in mutations if own.operator_name.endswith(SLIPS)]
    slips.sort(key=lambda own: (str(own.module_path), own.operator_name, own.occurrence))
    return random.Random(seed).sample(slips, min(count, len(slips)))


def survives(mutation):
    folders = " ".join(f"tests/{name}" for name in TESTS[mutation.module_path.parts[1]].split())
    result = mutate_and_test([mutation], f"{sys.executable} -m pytest -xq {folders}", SECONDS)
    if result.test_outcome == TestOutcome.INCOMPETENT:
        raise SystemExit(result.output)
    if result.test_outcome == TestOutcome.SURVIVED:
        changed = [line for line in result.diff.splitlines() if line[:1] in ("+", "-") and line[1:2] not in "+-"]
        print(f"{mutation.module_path}:{mutation.start_pos[0]}", *changed, sep="\n  ", flush=True)
    return result.test_outcome == TestOutcome.SURVIVED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help=f"by default all of {', '.join(TESTS)}")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.packages) - TESTS.keys():
        parser.error(f"unknown package {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(ROOT, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "results"))
        os.environ["PYTHONPATH"] = scratch
        packages = options.packages or list(TESTS)
        folders = {f"tests/{name}" for package in packages for name in TESTS[package].split()}
        if subprocess.run([sys.executable, "-m", "pytest", "-xq", *folders], capture_output=True).returncode:
            raise SystemExit("The tests fail without any planted fault; mend that first.")
        mutations = sample(packages, options.count, options.seed)
        survivors = sum(map(survives, mutations))
    print(f"The tests caught {len(mutations) - survivors} of {len(mutations)} faults.")


if __name__ == "__main__":
    main()
