"""What every experiment needs: its sizes, its study files, and a place for figures and tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import banditmeta as bm
from banditmeta.report.style import house_style, render
from banditmeta.studies.parts import build_environment

T = TypeVar("T")

#: From Okabe and Ito's palette for colour-blind readers, for lines that are not named methods.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"]


@dataclass(frozen=True)
class Lab:
    name: str
    out: Path
    quick: bool
    data: Path | None
    jobs: int
    tables: Path | None

    def seeds(self, count: int) -> range:
        return range(1 if self.quick else count)

    def grid(self, values: Sequence[T]) -> Sequence[T]:
        return values[:2] if self.quick else values

    def movielens(self, **settings: object) -> bm.MovieLens:
        return bm.MovieLens(self.data, past_tasks=60 if self.quick else None, **settings)

    def study(self, file: str) -> bm.Results:
        """Run one of the study files beside this one, into a folder of its name."""
        study = bm.Study.load(Path(__file__).with_name(f"{file}.toml"))
        environment = study.environment
        if isinstance(environment, bm.MovieLens):
            environment = self.movielens()
        study = replace(study, environment=environment)
        if self.quick:
            sweep = {key: values[:1] for key, values in study.sweep.items()}
            study = replace(study, environment=replace(environment, new_tasks=12, rounds=8), repeats=1, sweep=sweep)
        return bm.run(study, jobs=self.jobs, out=self.out / file, progress=False)

    @contextmanager
    def figure(self, *titles: str) -> Iterator[list[Axes]]:
        with house_style():
            columns = 2 if len(titles) == 4 else min(len(titles), 3)
            rows = -(-len(titles) // columns)
            figure = Figure(figsize=(3.0 * columns + 1.5, 2.8 * rows), layout="constrained")
            all_axes = [figure.add_subplot(rows, columns, at, title=title) for at, title in enumerate(titles, 1)]
            yield all_axes
            for axes in all_axes:
                if axes.get_legend_handles_labels()[0]:
                    axes.legend(fontsize=8)
                for axis in (axes.xaxis, axes.yaxis):
                    if axis.get_scale() == "log":  # The house style shows no mathematical text.
                        axis.set_major_formatter(lambda value, _: f"{value:g}")
                        axis.set_minor_formatter(lambda *_: "")
        self.save(figure)

    def save(self, figure: Figure) -> None:
        for kind in ("png", "pdf"):
            (self.out / f"{self.name}.{kind}").write_bytes(render(figure, kind, dpi=130))


def named(file: str, **changes: object) -> bm.Gaussian:
    """One of environments/."""
    return build_environment(file, Path(), changes)


def show(table: pd.DataFrame, decimals: int = 2) -> None:
    """Print a frame and its index as Markdown."""
    cells = table.map(
        lambda value: "" if pd.isna(value) else f"{value:.{decimals}f}" if isinstance(value, float) else value
    ).reset_index()
    for row in [cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()]:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def by_method(results: bm.Results, index: str | list[str], column: str = "regret") -> pd.DataFrame:
    return results.summary().pivot_table(column, index, "method", sort=False)
