"""What the commands print."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from banditmeta._support.progress import COMMAND, LISTENER
from banditmeta.data.columns import Column
from banditmeta.data.logs import TaskLogs
from banditmeta.evaluation.estimates import Evaluation
from banditmeta.evaluation.findings import Findings, choices
from banditmeta.evaluation.held_out import MOST_CHOICES, MOST_SHOTS
from banditmeta.model.prior import Prior
from banditmeta.report import survey as survey_report
from banditmeta.report.evaluation import Appraisal
from banditmeta.report.findings import findings
from banditmeta.report.tables import is_number, readable
from banditmeta.report.view import View
from banditmeta.studies.results import Results
from banditmeta.studies.survey import Survey

ONE_TASK = "With one task, none can be held out to measure the error."


def _show_table(frame: pd.DataFrame, numbers: list[bool]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, number in zip(frame.columns, numbers, strict=True):
        # A heading on two lines keeps the table narrow.
        table.add_column("\n".join(name.rsplit(" ", 1)), justify="right" if number else "left", no_wrap=True)
    for row in frame.to_numpy():
        table.add_row(*row)
    # No markup, so a user's text stays text; and no limit on the width, so no number is cut short.
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def _show_reuse(results: Results, folder: Path) -> None:
    pieces = len(results.manifest.keys) + results.manifest.origin.get("tuning_pieces", 0)
    if results.reused:
        print(f"Reused {results.reused} of {pieces} pieces from {folder}; --fresh runs them again.")


def show_results(results: Results, folder: Path, **choices: Any) -> None:
    if not results.outcomes:
        return
    if results.is_survey:
        show_survey(Survey(results), folder)
        return
    view = View(results, **choices)
    _show_table(table := readable(view), is_number(table))
    print("", *findings(view), *(f"Note: {note}" for note in results.notes), sep="\n")
    _show_reuse(results, folder)
    counts = results.summary()["repeats"]
    repeats = " to ".join(map(str, dict.fromkeys([counts.min(), counts.max()])))
    print(f"Regret is per new {view.task}, over {repeats} repeat(s). The report is {folder / 'report.html'}")


def show_survey(survey: Survey, folder: Path) -> None:
    results = survey.results
    worlds = survey.worlds()
    if not len(worlds):
        return
    _show_table(table := survey_report.table(survey), is_number(table))
    print("", survey_report.MEANING, *survey_report.verdict(survey), sep="\n")
    for note in survey.notes:
        print(f"Note: {note}")
    _show_reuse(results, folder)
    if len(results.settings) == 1:
        print(f"The world has {survey_report.described(worlds.iloc[0].to_dict())}.")
    else:
        print("To play one world alone, add --world NUMBER.")
    print(f"The report is {folder / 'report.html'}")


def show_evaluation(evaluation: Evaluation, folder: Path, seed: int) -> None:
    appraisal = Appraisal(evaluation)
    notes = evaluation.notes + appraisal.write(folder, COMMAND.get(), seed)
    print(*appraisal.findings(), "", sep="\n")
    _show_table(table := appraisal.table(), is_number(table))
    print("", appraisal.meaning, *(f"Note: {note}" for note in notes), sep="\n")
    print(f"The report is {folder / 'report.html'}")


@contextmanager
def showing_progress() -> Iterator[None]:
    """A bar on a terminal for each stage of long work."""
    hidden = not sys.stderr.isatty()
    with Progress(console=Console(stderr=True, quiet=hidden), transient=True, disable=hidden) as bar:
        task = bar.add_task("Reading", total=None)
        token = LISTENER.set(lambda stage, done, total: bar.reset(task, description=stage, completed=done, total=total))
        try:
            yield
        finally:
            LISTENER.reset(token)


def _listed(columns: tuple[Column, ...]) -> list[str]:
    return [f"{c.name} ({len(c.categories)} categories)" if c.categories else c.name for c in columns]


def show_prior(prior: Prior, logs: TaskLogs, learnt: TaskLogs, path: Path) -> None:
    """`learnt` is the logs as the learner took them."""
    schema = learnt.schema
    found = Findings(prior, learnt)
    assert schema is not None
    items = [f"{schema.items.name} ({len(schema.items.ids):,} ids)"] if schema.items else []
    columns = items + _listed(schema.columns + (schema.items.columns if schema.items else ()))
    print(f"{logs.n_tasks:,} tasks, {logs.n_rows:,} rows, {prior.dim} features")
    print(f"Columns used: {', '.join(columns + ['an added intercept'] * schema.intercept)}")
    print(f"Rank {prior.rank}" + f", noise {prior.noise:.3g}" * (not logs.are_choices))
    for line in choices(prior, learnt):
        print(line)
    for number, (share, features, ends) in enumerate(found.directions(), 1):
        print(f"  direction {number} ({share:.0%} of how tasks differ): {features}")
        if ends:
            print(f"    items at one end: {ends[0]}\n    and at the other: {ends[1]}")
    lines = found.profile()
    if lines:
        print(f"What the profile ({', '.join(_listed(schema.profile))}) changes:", *lines, sep="\n  ")
    print(f"Saved the prior to {path}", flush=True)


def show_update(before: Prior, after: Prior, rows: TaskLogs, path: Path) -> None:
    items = ""
    if before.schema and before.schema.items and rows.items:
        new = int((before.schema.items.positions(rows.items.ids) < 0).sum())
        items = f" and {len(rows.items.ids):,} items, {new:,} of them new"
    if after.seen and before.seen and (count := after.seen.rows - before.seen.rows) < rows.n_rows:
        print(f"Learnt from {count:,} of the {rows.n_rows:,} rows")
    else:
        print(f"Learnt from {rows.n_rows:,} rows of {rows.n_tasks:,} tasks{items}")
    print(f"Saved the prior to {path}")


def _whom(table: pd.DataFrame) -> str:
    return "a new task after a cut in time" if table.attrs["is_after_a_cut"] else "a new task"


def show_lists(found: pd.DataFrame | None) -> None:
    if found is None:
        print(ONE_TASK)
        return
    print(f"\nThe top 10 of {_whom(found)}, against what it did choose, by the number of its items that were known:")
    table = found.map("{:.3f}".format).reset_index().astype(str)
    _show_table(table, [name != "model" for name in table])
    print("Precision is the share of the list that it chose, and recall the share of its choices on the list. NDCG")
    print("also rewards early places. Coverage is the share of the catalogue on anyone's list.")


def show_errors(errors: pd.DataFrame | None, *, of_choices: bool) -> None:
    if errors is None:
        print(ONE_TASK)
        return
    what, when = "error (root mean square)", f"half its rows (at most {MOST_SHOTS})"
    if of_choices:
        what, when = (
            "log-likelihood of a choice (higher is better)",
            f"two thirds of its choices (at most {MOST_CHOICES})",
        )
    print(f"\nHeld-out {what} on {_whom(errors)}, before and after {when}:")
    _show_table(errors.map("{:.4g}".format).reset_index(names="model"), [False, True, True])
