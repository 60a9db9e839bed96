import argparse
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from banditmeta import DataWarning
from experiments import (
    bandits,
    curves,
    estimates,
    estimation,
    exploring,
    fashions,
    few_shot,
    images,
    league,
    lists,
    loop,
    mechanisms,
    movielens,
    onboarding,
    ratings,
    robustness,
    sureness,
)
from experiments.lab import Lab

MODULES = (
    mechanisms,
    robustness,
    estimates,
    sureness,
    exploring,
    curves,
    bandits,
    league,
    lists,
    estimation,
    few_shot,
    movielens,
    ratings,
    loop,
    fashions,
    onboarding,
    images,
)
EXPERIMENTS = {run.__name__: run for module in MODULES for run in module.EXPERIMENTS}
#: One needs more packages, and the other takes long.
ONLY_BY_NAME = ("images", "boss_full")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments", description="Print tables, and draw figures.")
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(EXPERIMENTS)}; by default all but {' and '.join(ONLY_BY_NAME)}",
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that everything runs")
    parser.add_argument("--data", type=Path, help="a MovieLens 100K folder or zip; by default it is downloaded")
    parser.add_argument("--tables", type=Path, help="the folder of other real data; see data/README.md")
    parser.add_argument("--out", type=Path, help="by default results/experiments, or results/quick")
    parser.add_argument("--jobs", type=int, default=1, help="processes for the studies")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in EXPERIMENTS]:
        parser.error(f"unknown experiment {unknown[0]!r}; choose from {', '.join(EXPERIMENTS)}")
    out = options.out or Path("results", "quick" if options.quick else "experiments")
    out.mkdir(parents=True, exist_ok=True)
    for name in options.names or [name for name in EXPERIMENTS if name not in ONLY_BY_NAME]:
        print(f"\n## {name}: {EXPERIMENTS[name].__doc__}\n", flush=True)
        if (
            options.quick
            and not options.data
            and EXPERIMENTS[name] in (*movielens.EXPERIMENTS, league.league_real, lists.movielens_lists)
        ):
            print("Skipped: a quick run downloads nothing. Pass --data.")
            continue
        if not options.tables and EXPERIMENTS[name] in (
            *ratings.EXPERIMENTS,
            mechanisms.mechanisms_on_tables,
            *fashions.ON_TABLES,
            *onboarding.ON_TABLES,
        ):
            print("Skipped: pass --tables.")
            continue
        try:
            # The notes on each of thousands of fits and requests would bury the tables.
            with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=DataWarning):
                EXPERIMENTS[name](Lab(name, out, options.quick, options.data, options.jobs, options.tables))
        except ValueError as error:
            raise SystemExit(f"{name}: {error}") from None


if __name__ == "__main__":
    main()
