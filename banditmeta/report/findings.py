"""A study's finding in words: who is best, by how much, and how sure that is."""

import numpy as np

from banditmeta.report.view import TOLD, Ranking, View, listing
from banditmeta.simulation.methods import PUBLISHED
from banditmeta.studies.verdicts import BEHIND, LEVEL, NOISY

BASELINES = {"random", "popularity", "item-mean", "no-transfer", "no-transfer-greedy", "pooled", *PUBLISHED}
BASELINES |= {"glm-ucb", "glm-ts"}
#: A sweep of more settings gets only its first sentences.
MOST_SETTINGS = 6


def findings(view: View) -> list[str]:
    rankings = view.rankings
    caution = " One repeat cannot tell a lead from luck." * (len(view.methods) > 1 and not view.has_intervals)
    if view.has_intervals and any(r.having(NOISY) for r in rankings) and view.results.manifest.precision is None:
        caution += " A precision, such as --precision 0.025 in the place of --repeats, adds the repeats that it takes."
    if view.left_out:
        caution += f" This leaves out {listing(view.left_out)}, which also ran and may be better."
    caution += f" {TOLD}" * bool(view.told.keys() & view.methods)
    if len(rankings) == 1:
        return [_of_setting(view, rankings[0]) + caution]
    leads = {name: sum(name in r.leaders for r in rankings) for name in view.methods}
    top = [view.label(name) for name, count in leads.items() if count == max(leads.values())]
    verb = f"{'are' if len(top) > 1 else 'is'} best{' or level with it' * any(r.having(LEVEL) for r in rankings)}"
    overall = f"{listing(top)} {verb} in {max(leads.values())} of {len(rankings)} settings."
    if leads_by := [share for r in rankings for name in _rivals(view, r)[:1] if (share := _share(r, name)) is not None]:
        shares = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(leads_by), max(leads_by))))
        overall += f" A setting's best has {shares} {view.less} {view.objective} than the runner-up there."
    unsure = sum(bool(r.having(NOISY)) for r in rankings) * view.has_intervals
    overall += f" In {unsure} of them, some gap is too noisy to tell." * bool(unsure) + caution
    return [overall, *(f"{r.title}: {_of_setting(view, r)}" for r in rankings if len(rankings) <= MOST_SETTINGS)]


def _rivals(view: View, ranking: Ranking) -> list[str]:
    """The runner-up, and then the baseline if that is another."""
    others = [name for name in ranking.contenders[1:] if name in ranking.gaps and not np.isnan(ranking.gaps[name].mean)]
    wanted = [view.given_baseline] if view.given_baseline else BASELINES
    return list(dict.fromkeys([*others[:1], *[name for name in others if name in wanted][:1]]))


def _share(ranking: Ranking, name: str) -> float | None:
    """A gap over that method's own value, if both values are positive."""
    best, theirs = (ranking.scores[own][0] for own in (ranking.best, name))
    return ranking.gaps[name].mean / theirs if best >= 0 and theirs > 0 else None


def _lead(view: View, ranking: Ranking, name: str, role: str) -> str:
    gap, share = ranking.gaps[name], _share(ranking, name)
    interval = f" (95% interval {span})" if (span := view.span(gap.low, gap.high)) else ""
    how = "" if share is None else f"{share:.{int(share < 0.01)}%} "
    side = "above" if view.maximise else "below"
    return f"{how}{side} {role}, {view.label(name)}: {view.less} by {view.number(gap.mean)}{interval}."


def _of_setting(view: View, ranking: Ranking) -> str:
    if not ranking.has_scores:
        return f"No method's {view.objective} is known, so none is best."
    best, rivals = ranking.best, _rivals(view, ranking)
    has = f"the {view.least} {view.objective}," if rivals else f"a {view.objective} of"
    text = f"{view.label(best)} has {has} {view.number(ranking.scores[best][0])} per new {view.task}."
    if oracles := list(map(view.label, list(ranking.runs)[: list(ranking.runs).index(best)])):
        text = f"Apart from {listing(oracles)}, which {'are' if len(oracles) > 1 else 'is'} told the truth, {text}"
    baseline = "the baseline" if view.given_baseline else f"the {'next' if best in BASELINES else 'strongest'} baseline"
    for name, opening, role in zip(rivals, ("That is", "It is"), ("the runner-up", baseline), strict=False):
        text += f" {opening} {_lead(view, ranking, name, role)}"
    text += _verdicts(view, ranking) * view.has_intervals
    untold = [name for name in ranking.contenders if name not in view.told]
    if best in view.told and untold:
        amount = view.number(ranking.scores[untold[0]][0])
        text += f" Of those that were told nothing, {view.label(untold[0])} is best, with {amount}."
    return text + (_learning(view, ranking) if ranking.is_sequential else "")


def _verdicts(view: View, ranking: Ranking) -> str:
    level, noisy = ranking.having(LEVEL), ranking.having(NOISY)
    text = ""
    if level:
        names = listing(list(map(view.label, level)))
        text += f" {names} {'is' if len(level) == 1 else 'are'} level with it, to within {view.margin}."
    if noisy:
        gaps = [ranking.gaps[name] for name in noisy]
        losses = [f" (though it lost all {gap.repeats} repeats)" * (gap.lost == gap.repeats > 2) for gap in gaps]
        names = listing([view.label(name) + lost for name, lost in zip(noisy, losses, strict=True)])
        hardest = max(gaps, key=lambda gap: np.nan_to_num(gap.needed))
        text += f" The gap to {names} is too noisy to tell; that needs {view.needed(hardest)}."
    which = f" whose {view.objective} is known" * bool(ranking.having(""))
    return text or f" Every other method{which} is behind it." * bool(ranking.having(BEHIND))


def _learning(view: View, ranking: Ranking) -> str:
    """How the best method's objective changes as tasks accumulate."""
    values = [outcome.by_task(view.objective) for outcome in ranking.runs[ranking.best].values()]
    count = max(min(map(len, values)) // 10, 1)
    first, last = (float(np.mean([row[part] for row in values])) for part in (slice(count), slice(-count, None)))
    mean, many = ("a mean of ", f" {count}") if count > 1 else ("", "")
    change = f"from {mean}{view.number(first)} for the first{many} to arrive to {view.number(last)} for the last{many}"
    return f" Its {view.objective} {'falls' if last < first else 'goes'} {change}."
