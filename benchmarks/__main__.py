import argparse
from importlib import import_module

PARTS = [
    "linucb",
    "paths",
    "files",
    "growth",
    "quality",
    "choices",
    "fits",
    "trace_norm",
    "mixed_model",
    "mixed_logit",
    "scaling",
    "memory",
    "commands",
    "before",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Print Markdown tables of speed and memory.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
chosen = parser.parse_args().parts or PARTS
if unknown := set(chosen) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}")
for part in chosen:
    module = import_module(f"benchmarks.{part}")
    print(f"\n## {module.__doc__}\n", flush=True)
    module.main()
