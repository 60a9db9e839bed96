"""The commands that measure regret: compare, run, survey and report."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import banditmeta as bm
from banditmeta.cli import options as o

app = Typer()


@app.command()
@o.reads_a_table()
def compare(
    table: dict[str, Any],
    env: Annotated[
        str,
        Option(
            help="gaussian, movielens, table, random-world, a name that `example` lists, FILE.toml or FILE.py:Class."
        ),
    ] = "gaussian",
    data: Annotated[str | None, Option(help="A MovieLens folder or zip, or a table.", metavar="PATH")] = None,
    edition: Annotated[
        str | None, Option(help="The MovieLens to download: 100k, 1m, 10m, 20m, 25m, 32m or latest-small.")
    ] = None,
    methods: Annotated[
        str | None, Option(help="Named methods, or published; by default the usual ones.", metavar="A,B")
    ] = None,
    policy: o.Policies = None,
    learner: o.Learner = None,
    protocol: Annotated[
        str | None, Option(help="transfer, concurrent, lifelong or interleaved; by default transfer, or a paper's own.")
    ] = None,
    dim: o.Size = None,
    rank: o.Size = None,
    noise: Annotated[float | None, Option(help="Sets the environment: a reward's standard deviation.")] = None,
    arms: Annotated[
        str | None, Option(help="Arms in a round; on real data, also all or catalogue.", metavar="N")
    ] = None,
    rewards: Annotated[
        str | None, Option(help="On real data: recorded, or fitted to each new task's rows.", metavar="KIND")
    ] = None,
    past_tasks: o.Size = None,
    past_rounds: o.Size = None,
    new_tasks: o.Size = None,
    rounds: o.Size = None,
    set_: Annotated[
        list[str] | None, Option("--set", help="Any other setting of the environment.", metavar="KEY=VALUE")
    ] = None,
    repeats: Annotated[int | None, Option(help="By default 10, or 5 on real data.", metavar="N")] = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    out: o.Out = None,
    fresh: o.Fresh = False,
    tune: Annotated[bool, Option("--tune", help="Tune each policy and learner that has a grid.")] = False,
    traces: Annotated[bool, Option("--traces", help="Keep the priors, choices and rewards.")] = False,
    measures: Annotated[
        str | None, Option(help="Also report simple-regret, weight-error, coverage or FILE.py:function.", metavar="A,B")
    ] = None,
    objective: Annotated[
        str, Option(help="The measure that ranks and tunes the methods; lower is better.", metavar="MEASURE")
    ] = "regret",
    delay: Annotated[
        str, Option(help="A reward arrives so many rounds late. From several, each one's is drawn.", metavar="N,N")
    ] = "0",
    batch: Annotated[int, Option(help="Agents learn only after every N-th round.", metavar="N")] = 1,
    slots: Annotated[int, Option(help="An action is a list of so many arms.", metavar="N")] = 1,
    feedback: Annotated[str, Option(help="On a list: each, cascade or choice.", metavar="KIND")] = "each",
    maximise: Annotated[bool, Option("--maximise", help="Higher values of the objective are better.")] = False,
    precision: Annotated[
        float | None, Option(help="Add repeats, up to --repeats, until gaps are known to this share.", metavar="SHARE")
    ] = None,
) -> None:
    """Play every method on the same tasks, and show its regret.

    The options from --task on are for --env table. For MovieLens, --features is content, demographic or collaborative.
    """
    from banditmeta.studies.definition import usual_methods
    from banditmeta.studies.parts import build_environment, build_measure

    if data and env == "gaussian":
        raise ValueError("--data needs --env movielens or --env table")
    settings = table | o.given(data=data, edition=edition, rewards=rewards)
    if "features" in table:  # For MovieLens it is one word. A table splits it again.
        settings["features"] = ",".join(table["features"])
    settings |= o.given(dim=dim, rank=rank, noise=noise, arms=arms and _value(arms), rounds=rounds)
    settings |= o.given(past_tasks=past_tasks, past_rounds=past_rounds, new_tasks=new_tasks)
    settings |= {key.replace("-", "_"): _value(value) for key, value in o.pairs("--set", set_).items()}
    environment = build_environment(env, Path(), settings)
    named = usual_methods(environment) if methods is None else o.names(methods) or []
    study = bm.Study(
        environment,
        [*named, *o.added_methods(learner, policy)],
        protocol=protocol,
        repeats=repeats,
        seed=seed,
        tune=tune,
        traces=traces,
        measures=[build_measure(name, Path()) for name in o.names(measures) or ()],
        objective=build_measure(objective, Path()),
        delay=[_value(number) for number in o.names(delay.strip("[]")) or ()],
        batch=batch,
        slots=slots,
        feedback=feedback,
        maximise=maximise,
        precision=precision,
    )
    _run(study, jobs, scheduler, fresh, out or Path("results", Path(env.rpartition(":")[2]).stem))


@app.command()
def run(
    study: Annotated[Path, Argument(metavar="STUDY.toml|FOLDER")],
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    out: o.Out = None,
    fresh: o.Fresh = False,
    data: Annotated[Path | None, Option(help="For a results folder: where its data lies now.", metavar="PATH")] = None,
) -> None:
    """Run a study file; only what is missing or changed is done.

    Given a results folder, run the code in it again, and tell what differs from the first run.
    """
    usual = Path("results", f"{study.resolve().name}-again" if study.is_dir() else study.stem)
    _run(study, jobs, scheduler, fresh, out or usual, data)


@app.command()
def survey(
    worlds: Annotated[int, Option(help="How many random worlds to play.", metavar="N")] = 60,
    world: Annotated[
        list[int] | None, Option(help="Play only the world of this number. May be repeated.", metavar="N")
    ] = None,
    methods: Annotated[
        str | None, Option(help="Named methods; by default auto, unless you add your own.", metavar="A,B")
    ] = None,
    policy: o.Policies = None,
    learner: o.Learner = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    out: o.Out = None,
    fresh: o.Fresh = False,
) -> None:
    """Find the kinds of world in which a method is behind the best of a few simple ones."""
    from banditmeta.cli.output import show_survey
    from banditmeta.studies.survey import folder_for_worlds

    surveyed: list[str | bm.Method] = [*(o.names(methods) or []), *o.added_methods(learner, policy)] or ["auto"]
    out = out or Path("results", "survey-world" if world else "survey")
    out = folder_for_worlds(out, world) if world else out
    found = bm.survey(
        surveyed,
        worlds=world or worlds,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        out=out,
        progress=sys.stderr.isatty(),
        fresh=fresh,
    )
    show_survey(found, out)
    if found.failures:
        raise ValueError("; ".join(found.failures[:3]) + "; the report lists more" * (len(found.failures) > 3))


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="DIR")],
    methods: Annotated[str | None, Option(help="Show only these.", metavar="A,B")] = None,
    label: Annotated[
        list[str] | None, Option(help="Rename a method; $...$ is mathematics. May be repeated.", metavar="METHOD=TEXT")
    ] = None,
    baseline: Annotated[str | None, Option(help="Measure gains and differences from it.", metavar="METHOD")] = None,
    figure_size: Annotated[str | None, Option(help="In inches, such as 3.25 or 5.5x3.", metavar="WxH")] = None,
    log_x: Annotated[bool, Option("--log-x", help="A logarithmic x axis for the curves.")] = False,
    log_y: Annotated[bool, Option("--log-y", help="A logarithmic y axis for the curves.")] = False,
) -> None:
    """Write the tables, figures and report.html of stored results."""
    from banditmeta.cli.output import show_results

    choices: dict[str, Any] = {"methods": o.names(methods), "labels": o.pairs("--label", label), "baseline": baseline}
    results = bm.write_report(folder, figure_size=o.inches(figure_size), log_x=log_x, log_y=log_y, **choices)
    results.notes += results.failures
    show_results(results, folder, **choices)


def _value(text: str) -> Any:
    """A TOML value, or else the bare text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _run(
    study: "bm.Study | Path", jobs: int, scheduler: str | None, fresh: bool, out: Path, data: Path | None = None
) -> None:
    from banditmeta.cli.output import show_results

    try:
        results = bm.run(
            study, jobs=jobs, scheduler=scheduler, out=out, progress=sys.stderr.isatty(), fresh=fresh, data=data
        )
        show_results(results, out)
    except bm.StudyError as error:
        show_results(error.results, out)
        raise
