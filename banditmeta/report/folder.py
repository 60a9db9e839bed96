"""Writing a study's report into its folder: the tables, the figures and the page."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from banditmeta._support.outputs import Outputs
from banditmeta.io.writing import marked, to_csv
from banditmeta.report import latex, tables
from banditmeta.report.charts import MOST_PANELS, Chart, charts_of
from banditmeta.report.figures import Look, draw
from banditmeta.report.findings import findings
from banditmeta.report.origin import recipe, without_folders
from banditmeta.report.page import Page
from banditmeta.report.style import render
from banditmeta.report.view import TOLD, Ranking, View
from banditmeta.simulation.protocols import PROTOCOLS
from banditmeta.studies.store import StoredPoint


def write_study(view: View, folder: Path, look: Look) -> list[str]:
    """Returns a note for each file that could not be written."""
    results = view.results
    table = tables.readable(view)
    frames = {"summary": results.summary(), "curves": results.curves(), "tuned": results.tuned()}
    frames["summary"] = _with_verdicts(view, frames["summary"])
    frames["differences"] = results.differences(baseline=view.baseline)
    texts = {f"{name}.csv": to_csv(_shown(view, rows)) for name, rows in frames.items() if name != "tuned" or len(rows)}
    texts["summary.md"] = tables.to_markdown(table) + f"\n{TOLD}\n" * bool(view.told)
    texts["summary.tex"] = latex.to_latex(view)
    texts |= {"differences.tex": latex.differences_to_latex(view)} if len(view.methods) > 1 else {}
    files = encoded(texts) | drawn(charts_of(view), look)
    return replace_report(Outputs(folder, "report"), files, _page(view, table, charts_of(view, whole=True)))


def encoded(texts: Mapping[str, str]) -> dict[str, bytes]:
    return {name: marked(text) if name.endswith(".csv") else text.encode() for name, text in texts.items()}


def drawn(charts: list[Chart], look: Look) -> dict[str, bytes]:
    files = {}
    for chart in charts:
        figure = draw(chart, look)
        files[f"{chart.file}.png"] = render(figure, "png")
        figure.set_layout_engine("none")  # The layout is settled; the PDF need not solve it again.
        files[f"{chart.file}.pdf"] = render(figure, "pdf")
    return files


def replace_report(outputs: Outputs, files: dict[str, bytes], page: Page) -> list[str]:
    """Write the files and the page, and remove what the report before left. If one is the user's, none is written.

    A file that is locked, as by a spreadsheet on Windows, does not stop the others.
    """
    html = page.render({name: content for name, content in files.items() if not name.endswith(".png")})
    files = files | {"report.html": html}
    outputs.check(contents=files)
    notes = []
    for name, content in files.items():
        try:
            outputs.write(name, content)
        except PermissionError:
            path = outputs.folder / name
            notes.append(f"could not replace {path}; close it in any other program, and write the report again")
    outputs.remove_all_but(files)
    return notes


def _with_verdicts(view: View, summary: pd.DataFrame) -> pd.DataFrame:
    """Verdicts are against the best of all methods. Where some are left out, the tables' would be others."""
    return summary.drop(columns=list({"verdict", "repeats_needed"} - {*view.results.measures}) * bool(view.left_out))


def _shown(view: View, frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame[frame["method"].isin(view.methods)]
    labels = {key: frame[key].map(view.names[key]) for key in view.results.sweep}
    return frame.assign(**labels, told=[view.told.get(method, "") for method in frame["method"]])


def _page(view: View, table: pd.DataFrame, charts: list[Chart]) -> Page:
    results = view.results
    manifest = results.manifest
    first = view.rankings[0]
    name = first.setting.environment["class"]
    data = first.setting.environment.get("data") if name == "Table" else None
    thinned = (
        f"The figure files show {MOST_PANELS} of the {len(view.rankings)} settings. The charts here have a list of all."
    )
    protocols = list(dict.fromkeys(ranking.setting.protocol for ranking in view.rankings))
    sizes = "" if len({_sizes(view, ranking) for ranking in view.rankings}) > 1 else f"{_sizes(view, first)}; "
    lags = set(map(_timing, results.settings))
    sizes += lags.pop() if len(lags) == 1 else ""
    return Page(
        title=f"{view.objective.capitalize()} on {Path(without_folders(data)).name if isinstance(data, str) else name}",
        setup=f"Protocol: {', '.join(protocols)}; {sizes}repeats: {manifest.repeats}; seed: {manifest.seed}.",
        findings=findings(view),
        table=table,
        leading=[method in ranking.leaders for ranking in view.rankings for method in ranking.runs],
        measures={key: text for key, text in _measures(view).items() if key in (*table.columns, *protocols, "bold")},
        charts=charts,
        methods=results.methods,
        labels={method: view.label(method) for method in view.methods},
        notes=results.notes + [thinned] * (len(view.rankings) > MOST_PANELS),
        recipe=recipe(manifest.origin, manifest.versions),
        failures=results.failures,
        settings={ranking.title or "Settings": _settings(view, ranking) for ranking in view.rankings[:50]},
    )


def _timing(setting: StoredPoint) -> str:
    delay = setting.delay if isinstance(setting.delay, int) else f"drawn from {list(setting.delay)}"
    lists = f"slots: {setting.slots}; feedback: {setting.feedback}; " * (setting.slots > 1)
    return lists + f"delay: {delay}; " * bool(delay) + f"batch: {setting.batch}; " * (setting.batch > 1)


def _sizes(view: View, ranking: Ranking) -> str:
    """As they were played. Where repeats differ, the lowest and the highest."""
    outcomes = [outcome for runs in ranking.runs.values() for outcome in runs.values()]
    used = [{"new_tasks": len(o.task_regret), "rounds": len(o.regret), **o.about.get("sizes", {})} for o in outcomes]
    tasks, arms = (word if word.endswith("s") else f"{word}s" for word in (view.task, view.arm))
    names = {"new_tasks": f"new {tasks}", "rounds": "rounds", "arms": f"{arms} on offer", "features": "features"}
    if PROTOCOLS[ranking.setting.protocol].has_past:
        names |= {"past_tasks": f"past {tasks}", "past_rows": "past rows"}
    found = {name: sorted({sizes[key] for sizes in used if key in sizes}) for key, name in names.items()}
    return ", ".join(
        f"{counts[0]:,}{f' to {counts[-1]:,}' * (len(counts) > 1)} {name}" for name, counts in found.items() if counts
    )


def _settings(view: View, ranking: Ranking) -> list[tuple[str, str]]:
    """As they ran. Results of earlier releases have only the settings' values."""
    setting = ranking.setting
    rows = [("environment", setting.code or str(setting.environment)), ("sizes", _sizes(view, ranking))]
    for name in ranking.runs:
        described = setting.methods[name]
        code = described.get("code") or f"{described['learner']} with {described['policy']}"
        rows.append((view.label(name) + " (plug-in)" * described.get("plugin", False), code))
    return [(name, without_folders(code)[:2000]) for name, code in rows]


def _measures(view: View) -> dict[str, str]:
    task = view.task
    arm = view.arm
    reward = view.reward
    counters = [name for name in view.results.measures if name not in view.results.manifest.measures]
    has_lists = any(setting.slots > 1 for setting in view.results.settings)
    lost = "the value of the best list" if has_lists else f"the best {reward}"
    return {
        "regret": f"Each round, a new {task} gets several choices of {arm}. Regret is {lost} on offer "
        "less the chosen one's, summed over the rounds. Lower is better.",
        "95% interval": f"Of the mean, over {view.covered}. Two may overlap though the gap between them is real.",
        "gap to best": f"How much worse its {view.objective} is than the best method's, on the same draws.",
        "gap's interval": "95%, paired.",
        "verdict": f"Behind if that interval lies above 0. Otherwise level if it lies below {view.margin} of the "
        "best's value, and else too noisy to tell. In brackets is what would settle that.",
        "median": f"The {view.objective} of the middle repeat. If it is far from the mean, a few repeats carry that.",
        "worst": "That of the worst repeat.",
        "coverage": f"The share of the {arm}s on offer whose expected {reward} lay in the method's 90% interval.",
        "simple-regret": f"In the last round, the regret of the {arm} that was best under the method's estimate.",
        "weight-error": f"The distance from the method's last estimate to the {task}'s true weights.",
        f"mean {reward}": f"Of the chosen {'list' if has_lists else arm}, in an average round.",
        "rank found": f"In how many independent ways the learner found that one {task} differs from another.",
        "subspace error": "The sine of the largest angle from the true directions to those found: 0 is exact.",
        "fit's wall time (s)": "The learner's seconds in one repeat, by the clock. Parallel jobs can slow each other.",
        "bold": view.bold,
        "repeats": "How many it has, where that is fewer than the most.",
        "told": "What a method with † knew beforehand: true values, or values fitted on the past logs.",
        "tuned": "Chosen on other draws than the ones shown. Several values mean that repeats chose differently.",
        **{name: protocol.meaning.format(task=task) for name, protocol in PROTOCOLS.items()},
        **dict.fromkeys(counters, f"A total that the method or the environment counted, per new {task}."),
    }
