"""Logs with time in them: lists after a cut, daily updates, and what times cost where nothing changes."""

from time import process_time

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import banditmeta as bm
from banditmeta.data.ordering import shuffled
from banditmeta.data.times import as_numbers
from banditmeta.evaluation.held_out import task_errors
from banditmeta.evaluation.precision import TOP, Recommender, faded_popularity, list_scores, recommender_of
from banditmeta.model.recoding import in_terms_of
from experiments.lab import Lab, show

CUTS = ("2011-03-01", "2011-06-01", "2011-09-01", "2011-11-01")
#: New customers are those first seen within this time after a cut.
WINDOW = pd.Timedelta(days=40)
EVENTS = (0, 1, 3)
#: What the rivals may choose from, in days; and the weights of recent popularity beside EASE.
HALF_LIVES, EASE_HALF_LIVES, POPULARITY_WEIGHTS = (3, 7, 14, 30, 90), (30, 90), (0, 0.01, 0.03, 0.1)


def _purchases(lab: Lab) -> pd.DataFrame:
    frame = pd.read_csv(lab.tables / "retail/purchases.csv.gz", usecols=["customer", "product", "time"])
    frame = frame.assign(time=pd.to_datetime(frame["time"])).rename(columns={"customer": "user", "product": "item"})
    return frame[frame["user"] % 20 == 0] if lab.quick else frame


def _ratings(lab: Lab, file: str) -> pd.DataFrame:
    frame = pd.read_csv(lab.tables / file, sep="::|\t", names=["user", "item", "y", "time"], engine="python")
    return frame.assign(time=pd.to_datetime(frame["time"], unit="s"))


def _logs(frame: pd.DataFrame, **options: object) -> bm.TaskLogs:
    roles = {"task": "user", "item": "item", "reward": "y", "time": "time"}
    return bm.TaskLogs.from_frame(frame, **{role: name for role, name in roles.items() if name in frame}, **options)


def _split(frame: pd.DataFrame, cut: pd.Timestamp) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_new = frame.groupby("user")["time"].transform("min") >= cut
    return frame[frame["time"] < cut], frame[is_new & (frame["time"] < cut + WINDOW)]


def _faded_ease(logs: bm.TaskLogs, half_life: float) -> list[Recommender]:
    """EASE (Steck 2019) on rows that fade with their age, plus each weight of last week's popularity."""
    age = as_numbers(logs.time).max() - as_numbers(logs.time)
    age = pd.Series(age).groupby([logs.owners, logs.item_codes]).min()
    pairs = age.index.get_level_values(0), age.index.get_level_values(1)
    Y = csr_array((np.float32(0.5 ** (age / half_life / 2)), pairs))
    gram = (Y.T @ Y).toarray()
    P = np.linalg.inv(gram + np.float32(10 * gram.diagonal().mean()) * np.eye(len(gram), dtype=np.float32))
    B, recent = -P / P.diagonal(), np.bincount(pairs[1], 0.5 ** (age / 7))

    def with_weight(weight: float) -> Recommender:
        def recommend(history: np.ndarray, profile: object) -> list[object]:
            known = logs.items.positions(history)
            scores = B[known[known >= 0]].sum(axis=0) + (weight + 1e-9) * recent / recent.max()
            scores[known[known >= 0]] = -np.inf
            return logs.items.ids[np.argsort(-scores)[:TOP]].tolist()

        return recommend

    return list(map(with_weight, POPULARITY_WEIGHTS))


def _ndcg(recommend: Recommender, logs: bm.TaskLogs) -> np.ndarray:
    return np.array([np.mean([list_scores(recommend, logs, n, s).ndcg for s in range(3 if n else 1)]) for n in EVENTS])


def after_a_cut(lab: Lab) -> None:
    """NDCG at 10 of new users after a cut, given 0, 1 and 3 choices. Each rival has the settings that do best there"""
    purchases, ratings = _purchases(lab), _ratings(lab, "ml-1m-sample/ratings.dat")
    cases = {f"Online Retail, {cut}": _split(purchases, pd.Timestamp(cut)) for cut in lab.grid(CUTS)}
    liked = ratings[ratings["y"] >= 4].drop(columns="y")
    cases["MovieLens 1M, first 50,440 ratings"] = _split(liked, liked.groupby("user")["time"].min().quantile(0.8))
    rows = {}
    for name, frames in cases.items():
        past, new = map(_logs, frames)
        prior = bm.Auto().fit(past)
        methods = {
            "auto": [recommender_of(prior)],
            "auto, never": [recommender_of(bm.Auto(half_life=np.inf).fit(past))],
            "recent popularity": [faded_popularity(past, half_life) for half_life in HALF_LIVES],
            "EASE on faded rows": [each for days in EASE_HALF_LIVES for each in _faded_ease(past, days)],
        }
        best = {method: np.max([_ndcg(each, new) for each in tried], axis=0) for method, tried in methods.items()}
        rows[name] = {"half-life (days)": f"{prior.half_life:.0f}", "users": str(new.n_tasks)}
        rows[name] |= {method: " ".join(f"{value:.3f}" for value in values) for method, values in best.items()}
    show(pd.DataFrame(rows).T.rename_axis("data"))


def daily_updates(lab: Lab) -> None:
    """Fourteen daily updates beside a refit, on the new users of the next 40 days"""
    purchases = _purchases(lab)
    cases = {f"Online Retail, {cut}": (purchases, pd.Timestamp(cut)) for cut in (CUTS[1:2] if lab.quick else CUTS)}
    if not lab.quick:
        cases["MovieLens 100K"] = _ratings(lab, "ml-100k/u.data"), pd.Timestamp("1997-11-22")
    rows = {}
    for name, (frame, cut) in cases.items():
        past, new = _split(frame, cut)
        start = cut - pd.Timedelta(days=14)
        priors = {"frozen": bm.Auto().fit(_logs(past[past["time"] < start]))}
        days = [_logs(day) for _, day in past[past["time"] >= start].groupby(past["time"].dt.date)]
        before, prior = process_time(), priors["frozen"]
        for day in days:
            prior = prior.updated(day)
        middle = process_time()
        priors |= {"updated": prior, "refitted": bm.Auto().fit(_logs(past))}
        seconds = {"an update (s)": (middle - before) / len(days), "a refit (s)": process_time() - middle}
        rows[name] = {how: _scores(prior, _logs(new)) for how, prior in priors.items()} | seconds
        if "y" not in frame:
            recent = [_ndcg(faded_popularity(_logs(past), days), _logs(new)) for days in HALF_LIVES]
            rows[name]["recent popularity"] = " ".join(f"{value:.3f}" for value in np.max(recent, axis=0))
    show(pd.DataFrame(rows).T.rename_axis("NDCG given 0, 1 and 3; or the error given none and 10"))


def _scores(prior: bm.Prior, logs: bm.TaskLogs) -> str:
    if logs.is_implicit:
        values = _ndcg(recommender_of(prior), logs)
    else:
        prior, logs = in_terms_of(prior, shuffled(logs, 0))
        values = task_errors(prior, logs).mean(axis=1) ** 0.5
    return " ".join(f"{value:.3f}" for value in values)


def idle_times(lab: Lab) -> None:
    """Where times are drawn at random: `auto` with them, over `auto` without, in regret and in the time of a fit"""
    rng = np.random.default_rng(0)
    frames = {"MovieLens 100K": _ratings(lab, "ml-100k/u.data"), "Online Retail": _purchases(lab)}
    rows = {}
    for name, frame in frames.items():
        frame = frame[frame["user"] % 20 == 0] if lab.quick else frame
        frame = frame.drop_duplicates(["user", "item"]).assign(time=lambda rows: rng.random(len(rows)))
        is_new = frame["user"] % 3 == 0
        found = []
        for past in (frame[~is_new], frame[~is_new].drop(columns="time")):
            start = process_time()
            prior = bm.Auto().fit(_logs(past))
            seconds = process_time() - start
            table = bm.Table(_logs(frame[is_new]), past_tasks=1, new_tasks=10 if lab.quick else 200, rounds=10)
            results = bm.compare(table, [bm.Method("auto", prior, bm.Hedged())], repeats=1, progress=False)
            found.append([results.summary()["regret"].item(), seconds, prior.half_life])
        regret, seconds = np.divide(found[0][:2], found[1][:2])
        rows[name] = {"regret": regret, "time": seconds, "half-life": found[0][2]}
    show(pd.DataFrame(rows).T.rename_axis("data"), 3)


ON_TABLES = EXPERIMENTS = [after_a_cut, daily_updates, idle_times]
