"""The commands on a user's own logs: fit, update, recommend, questions and evaluate."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

import banditmeta as bm
from banditmeta.cli import options as o
from banditmeta.io.layout import Layout

app = Typer()


@app.command()
@o.reads_a_table()
def fit(
    table: dict[str, Any],
    logs: Annotated[list[Path], Argument(help="Files or folders of CSV, Parquet, Feather, JSON lines or .xlsx.")],
    out: Annotated[Path, Option(help="Where to save the prior.")] = Path("prior.json"),
    learner: Annotated[str, Option(help="A name, such as empirical-bayes or trace-norm, or FILE.py:Class.")] = "auto",
    seed: Annotated[int, Option(help="Draws the held-out tasks.", min=0)] = 0,
    half_life: Annotated[
        float | None, Option(help="Of items' levels, in days or --time's units; inf for never. By default chosen.")
    ] = None,
) -> None:
    """Fit a prior to a table of logs, save it, and tell what it found."""
    from banditmeta._support.locks import holding
    from banditmeta.cli.output import show_errors, show_lists, show_prior, showing_progress
    from banditmeta.evaluation.held_out import held_out_errors
    from banditmeta.evaluation.precision import held_out_lists
    from banditmeta.learners.features import learn_features
    from banditmeta.learners.interface import refit, settings_of
    from banditmeta.studies.parts import build_learner, changed

    Layout(**table)  # A fault in the options comes before any in the files.
    chosen = build_learner(learner)
    chosen = chosen if half_life is None else changed(chosen, {"half_life": half_life})
    o.protect_tables(table, logs=logs)
    o.check_out(out, "prior")
    with showing_progress():
        data = bm.read_logs(logs, **table)
        learnt = learn_features(data, settings_of(chosen))
        prior = refit(chosen, learnt, None)
    with holding(out, must=False):  # An update that is under way would write over it.
        o.check_out(out, "prior")
        prior.save(out)
    show_prior(prior, data, learnt, out)
    learners: dict[str, Any] = {learner.rpartition(":")[2]: chosen}
    if data.is_implicit:
        with showing_progress():
            found = held_out_lists(data, learners | {"popularity": bm.Popularity()}, seed)
        show_lists(found)
        return
    learners |= {"item-mean": bm.ItemMean()} if data.items and not data.are_choices else {}
    with showing_progress():
        errors = held_out_errors(
            data, learners | {"pooled": bm.Pooled(), "no-transfer": bm.NoTransfer()}, seed, prior.dim
        )
    show_errors(errors, of_choices=data.are_choices)


@app.command()
@o.reads_a_table()
def update(
    table: dict[str, Any],
    prior: Annotated[Path, Argument(help="As `fit` or `update` saved it.")],
    logs: Annotated[list[Path], Argument(help="Rows that it has not seen.")],
    out: Annotated[Path, Option(help="Where to save the new prior; it may be the old one's file.")] = Path(
        "updated.json"
    ),
    overlap: Annotated[
        Literal["add"] | None, Option(help="Say that rows from times which the prior has learnt are new ones.")
    ] = None,
) -> None:
    """Let a prior also learn from new rows and new items. Columns are as in its own logs, unless you name them."""
    from banditmeta._support.locks import holding
    from banditmeta.cli.output import show_update, showing_progress
    from banditmeta.serving.options import options_for_files

    o.protect_tables(table, logs=logs)
    o.check_out(out, "prior")
    with holding(out), showing_progress():
        before = bm.Prior.load(prior)
        rows = bm.read_logs(logs, **options_for_files(before.schema, logs, table))
        after = before.updated(rows, overlap)
        o.check_out(out, "prior")
        after.save(out)
    show_update(before, after, rows, out)


@app.command()
def recommend(
    prior: Annotated[Path, Argument(help="As `fit --item` saved it.")],
    events: Annotated[Path, Argument(help="A file or folder of what users have done, in the logs' columns.")],
    profiles: Annotated[Path | None, Option(help="A table with a row for each user.", metavar="FILE")] = None,
    stock: Annotated[Path | None, Option(help="A table of the only items to list.", metavar="FILE")] = None,
    in_stock: Annotated[
        str | None, Option(help="The stock file's column in which 0 or false is out of stock.", metavar="COL")
    ] = None,
    top: Annotated[int, Option(help="Items for each user.", min=1)] = 10,
    out: Annotated[Path, Option(help="A .csv or .parquet file.")] = Path("recommendations.csv"),
    policy: Annotated[str, Option(help="A built-in policy; LinUCB and LinTS explore.")] = "BayesGreedy",
    context: Annotated[
        list[str] | None, Option(help="The moment to serve; else the average.", metavar="COL=VALUE")
    ] = None,
    task: o.Column = None,
    reward: o.Column = None,
    time: o.Column = None,
    drop_missing: Annotated[bool, Option("--drop-missing", help="Drop events that lack a value.")] = False,
    decimal: Annotated[str | None, Option(help="The decimal mark, if the file leaves it open.")] = None,
    encoding: Annotated[str | None, Option(help="The text files' encoding, such as cp1251.")] = None,
    names: Annotated[str | None, Option(help="The events' columns, if they have no header.", metavar="A,B")] = None,
    jobs: o.Jobs = 1,
    seed: o.Seed = 0,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Also list items that are among a user's events.")] = False,
    labels: Annotated[bool, Option("--labels", help="Write each item's name beside its id.")] = False,
) -> None:
    """Write each user's best unseen items, with their expected rewards."""
    from banditmeta._support.checks import check_integer, check_jobs
    from banditmeta.cli.output import showing_progress
    from banditmeta.model.prior import items_of
    from banditmeta.serving.events import read_events
    from banditmeta.serving.recommending import Lists, write_recommendations
    from banditmeta.serving.stock import read_stock
    from banditmeta.studies.parts import build_rule

    loaded = bm.Prior.load(prior)
    rule = build_rule(policy)
    o.protect_tables({"profiles": profiles}, events=events, stock=stock)
    outputs = o.check_out(out, "recommendations", lambda path: _has_columns(path, ["rank", "expected_reward"]))
    check_jobs(jobs)
    check_integer("seed", seed)
    if out.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise ValueError(f"--out {out} must end in .csv or .parquet")
    if in_stock and not stock:
        raise ValueError("--in-stock names a column of the stock file; give that with --stock")
    items_of(loaded)
    options = o.given(
        task=o.names(task), reward=reward, time=time, profiles=profiles, decimal=decimal, encoding=encoding
    )
    options |= o.given(names=o.names(names))
    with showing_progress():
        loaded, listed = read_stock(stock, loaded, encoding, in_stock, decimal) if stock else (loaded, None)
        loaded, read = read_events(events, loaded, options | {"drop_missing": drop_missing})
        moment = o.pairs("--context", context) or None
        lists = Lists(policy=rule, top=top, context=moment, keep_seen=keep_seen, labels=labels, stock=listed)
        with outputs.replacing(out.name) as file:
            rows = write_recommendations(loaded, read, lists, file, out.suffix.lower() == ".csv", jobs=jobs, seed=seed)
    print(f"Wrote {rows:,} recommendations for {len(read.users):,} users to {out}")
    if rows < top * len(read.users):
        print(f"Some users have fewer than {top} items left{'' if keep_seen else '; --keep-seen lists seen ones too'}")


def _has_columns(path: Path, last: list[str]) -> bool:
    """Whether a table's columns end with these."""
    import pandas as pd
    import pyarrow.parquet as pq

    with suppress(OSError, ValueError):
        columns = pd.read_csv(path, nrows=0).columns if path.suffix.lower() == ".csv" else pq.read_schema(path).names
        return [name.removesuffix("_in_list") for name in columns][-len(last) :] == last
    return False


@app.command()
def questions(
    prior: Annotated[Path, Argument(help="As `fit --item` saved it.")],
    top: Annotated[int, Option("--top", "-k", help="How many.", min=1)] = 5,
    among: Annotated[Path | None, Option(help="A table of the only items to ask about.", metavar="FILE")] = None,
    out: Annotated[Path, Option(help="A .csv file.")] = Path("questions.csv"),
    encoding: Annotated[str | None, Option(help="The text file's encoding, such as cp1251.")] = None,
) -> None:
    """Write the items to ask a new user about, the most telling first."""
    import pandas as pd

    from banditmeta.io.writing import marked, to_csv
    from banditmeta.model.prior import items_of
    from banditmeta.serving.stock import read_stock

    loaded = bm.Prior.load(prior)
    o.protect_tables({}, stock=among)
    table = items_of(loaded)
    columns = [table.name, f"{table.name}_name"] if table.labels is not None else [table.name]
    outputs = o.check_out(out, "questions", lambda path: _has_columns(path, columns))
    if out.suffix.lower() != ".csv":
        raise ValueError(f"--out {out} must end in .csv")
    loaded, listed = read_stock(among, loaded, encoding) if among else (loaded, None)
    table = items_of(loaded)
    ids = bm.BayesGreedy().start(loaded).questions(top, None if listed is None else table.ids[listed])
    frame = pd.DataFrame({table.name: ids})
    if table.labels is not None:
        frame[f"{table.name}_name"] = table.labels[table.positions(ids)]
    outputs.write(out.name, marked(to_csv(frame)))
    print(f"Wrote {len(ids)} questions to {out}")


@app.command()
@o.reads_a_table("reward")
def evaluate(
    table: dict[str, Any],
    logs: Annotated[list[Path], Argument(help="Logs with --item and --propensity columns.")],
    methods: Annotated[
        str | None, Option(help="Named methods; by default the usual ones, or with --prior none.", metavar="A,B")
    ] = None,
    policy: o.Policies = None,
    learner: o.Learner = None,
    prior: Annotated[
        list[Path] | None,
        Option(help="Add a saved prior, played by Hedged or --policy. May be repeated.", metavar="FILE"),
    ] = None,
    history: Annotated[
        Path | None, Option(help="Events that the policy did not choose, such as organic purchases.", metavar="FILE")
    ] = None,
    folds: Annotated[int, Option(help="A task's prior comes from the other folds of tasks.")] = 5,
    seed: o.Seed = 0,
    out: o.Out = None,
) -> None:
    """Estimate what each method would have earned, from logs with propensities."""
    from banditmeta.cli.output import show_evaluation, showing_progress
    from banditmeta.evaluation.history import read_history
    from banditmeta.evaluation.off_policy import USUAL

    out = out or Path("results", "evaluation")
    if (out / "study.json").exists():
        raise ValueError(f"--out {out} holds a study, whose report this would replace")
    if prior and learner:
        raise ValueError("--prior takes the place of --learner; give one of them")
    added = o.added_methods(learner, policy)
    if prior:
        policies = {f" with {method.name}": method.policy for method in added} or {"": bm.Hedged()}
        added = [
            bm.Method(f"{path.name}{how}", bm.Prior.load(path), played)
            for path in prior
            for how, played in policies.items()
        ]
    o.protect_tables(table, logs=logs, history=history)
    for name in ("report.html", "evaluation.csv", "evaluation.tex"):
        o.check_out(out / name, "evaluation")
    chosen = [*(USUAL * (not prior) if methods is None else o.names(methods) or []), *added]
    with showing_progress():
        with warnings.catch_warnings(record=True) as caught:
            data = bm.read_logs(logs, **table)
            spelling = {name: table[name] for name in ("encoding", "decimal", "drop_missing") if name in table}
            events = read_history(history, data, **spelling) if history else None
        with warnings.catch_warnings(action="ignore", category=bm.DataWarning):  # They are among the notes.
            evaluation = bm.evaluate(data, chosen, folds=folds, seed=seed, history=events)
    evaluation.notes[:0] = [str(warning.message) for warning in caught]
    show_evaluation(evaluation, out, seed)
