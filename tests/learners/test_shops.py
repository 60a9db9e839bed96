"""Logs as shops export them: with wrong dates, closed weeks, late rows, and lots that overlap."""

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")

START = pd.Timestamp("2025-03-01")
FIRST_BEST = np.array([0.3, 0.1, 0.1, 0.1, 0.1, 0.05])
SPELLINGS = {
    "moments": lambda days: START + pd.to_timedelta((days * 86400).round(), "s"),
    "dates": lambda days: START + pd.to_timedelta(days // 1, "D"),
    "zoned": lambda days: (START + pd.to_timedelta((days * 86400).round(), "s")).dt.tz_localize("Asia/Kolkata"),
    "seconds": lambda days: (1.74e9 // 86400 * 86400 + days * 86400).round().astype(int),
    "milliseconds": lambda days: (1.74e9 // 86400 * 86400e3 + days * 86400e3).round().astype(int),
    "compact": lambda days: (START + pd.to_timedelta(days // 1 + 295, "D")).dt.strftime("%Y%m%d").astype(int),
    "day numbers": lambda days: 1 + days // 1,
}


def clicks(rng, days, chances, each=300):
    day = np.sort(np.repeat(list(days), each) + rng.random(len(days) * each) * 0.9999)
    item = rng.integers(len(chances), size=len(day))
    return pd.DataFrame({"item": item, "day": day, "y": 1 * (rng.random(len(day)) < chances[item])})


def logs_of(frame, spelling="moments", **options):
    frame = frame.assign(day=SPELLINGS[spelling](frame["day"]))
    task = "user" if "user" in frame else None
    return bm.TaskLogs.from_frame(frame, task=task, item="item", reward="y", time="day", **options)


def rates(prior, count=6):
    return bm.BayesGreedy().start(prior).predict(np.arange(count))


def random_shop(rng):
    """Its rows, and the day on which each reached the export. Item 0 goes, item 7 comes, and two may swap."""
    before, change, closed = rng.uniform(0.05, 0.35, 8), rng.integers(15, 45), rng.integers(8, 60)
    after = before[[0, 2, 1, *range(3, 8)]]
    days = [day for day in range(40) if not closed <= day < closed + 7]
    frame = pd.concat([clicks(rng, [day], before if day < change else after, 500) for day in days], ignore_index=True)
    is_gone = (frame["item"] == 0) & (frame["day"] > rng.integers(5, 30))
    frame = frame[~is_gone & ((frame["item"] < 7) | (frame["day"] > rng.integers(30)))]
    if rng.random() < 0.5:
        frame = frame.assign(user=rng.integers(3000, size=len(frame)))
    return frame, frame["day"] + 2 * (rng.random(len(frame)) < rng.choice([0, 0, 0.01]))


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_lots_give_one_fit_of_the_distinct_rows_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    spelling, (frame, arrived) = list(SPELLINGS)[seed % len(SPELLINGS)], random_shop(rng)
    learnt = arrived < 20
    prior = bm.Auto().fit(logs_of(frame[learnt], spelling))
    for end in [*np.unique(rng.integers(21, 42, 6)), 43]:
        since = frame["day"][~learnt].min() // 1 - rng.choice([0, 1, 3, 2.5, rng.random()])
        lot = (frame["day"] >= since) & (arrived < end)
        if not (lot & ~learnt).any():
            continue
        try:
            prior = prior.updated(logs_of(frame[lot].sample(frac=1, random_state=seed), spelling))
        except ValueError as error:
            assert "overlap" in str(error)
            assert frame["day"][lot].min() // 1 <= frame["day"][learnt].max()
            prior = prior.updated(logs_of(frame[lot & ~learnt], spelling), overlap="add")
        learnt |= lot
        assert prior.seen.rows == learnt.sum()
    updated, fitted = rates(prior, 8), rates(bm.Auto().fit(logs_of(frame, spelling)), 8)
    assert np.mean((updated - fitted) ** 2) < 0.2 * 0.8 / 60  # What a day's rows leave open; a half-life may be a day.
    seen = frame.groupby("item")["y"].mean()
    for found in (updated, fitted):
        assert seen.min() - 0.02 < found[0] < seen.max() + 0.02
        assert found[0] == pytest.approx(seen[0], abs=0.04)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_export_of_the_last_three_days_counts_each_once(spelling, rng):
    prior, new = (
        bm.Auto().fit(logs_of(clicks(rng, range(8), FIRST_BEST), spelling)),
        clicks(rng, range(8, 14), FIRST_BEST),
    )
    for day in range(8, 12):
        prior = prior.updated(logs_of(new[new["day"].between(day, day + 3)].sample(frac=1), spelling))
    assert prior.seen.rows == 14 * 300


def test_totals_that_overlap_count_once(rng):
    def totals(days):
        frame = rows[(rows["day"] // 1).isin(days)]
        sums = frame.groupby([frame["day"] // 1, "item"])["y"].agg(y="sum", n="size").reset_index()
        return logs_of(sums.assign(y=100 * sums["y"], n=100 * sums["n"]), "dates", trials="n")

    rows = clicks(rng, range(9), FIRST_BEST)
    prior = bm.Auto().fit(totals(range(5))).updated(totals(range(4, 8)))
    assert prior.updated(totals([6, 7])) is prior


def test_a_late_click_is_refused_with_the_overlap_and_the_way_out(rng, cli):
    prior, day = bm.Auto().fit(logs_of(clicks(rng, range(5), FIRST_BEST))), clicks(rng, [5], FIRST_BEST)
    prior.updated(logs_of(day.assign(y=day["y"].where(day.index != day["y"].argmax(), 0)))).save("prior.json")
    day.assign(day=SPELLINGS["moments"](day["day"])).to_csv("day.csv", index=False)
    status, _, error = cli("update", "prior.json", "day.csv", "--out", "prior.json")
    assert status
    assert "from 2025-03-06" in error
    assert "--overlap add" in error
    assert bm.Prior.load("prior.json").seen.rows == 1800
    other = clicks(rng, [5], FIRST_BEST)
    other.assign(day=SPELLINGS["moments"](other["day"])).to_csv("other.csv", index=False)
    for _ in range(2):
        assert not cli("update", "prior.json", "other.csv", "--out", "prior.json", "--overlap", "add")[0]
        assert bm.Prior.load("prior.json").seen.rows == 2100


def test_without_times_an_export_of_old_and_new_rows_is_refused(rng):
    frame = pd.DataFrame({"user": np.arange(900) // 9, "item": np.arange(900) % 9, "y": rng.integers(1, 6, 900)})
    old, new, both = (
        bm.TaskLogs.from_frame(rows, task="user", item="item", reward="y") for rows in (frame[:600], frame[600:], frame)
    )
    prior = bm.Auto().fit(old)
    assert prior.updated(new).seen.rows == 900
    with pytest.raises(ValueError, match=r"overlap .* need times"):
        prior.updated(both)
    with pytest.raises(ValueError, match=r"overlap .* need times"):
        bm.Auto().fit(logs_of(frame[:600].assign(day=np.arange(600) / 60))).updated(old)


def test_updates_notice_a_change_after_a_calm_month(rng):
    prior = bm.Auto().fit(logs_of(clicks(rng, range(30), FIRST_BEST)))
    assert prior.half_life == np.inf
    for day in range(30, 44):
        prior = prior.updated(logs_of(clicks(rng, [day], FIRST_BEST[::-1], 900)))
    assert rates(prior) == pytest.approx(FIRST_BEST[::-1], abs=0.07)


def test_a_prior_of_one_day_comes_to_try_the_half_lives_of_a_longer_fit(rng):
    prior = bm.Auto().fit(logs_of(clicks(rng, [0], FIRST_BEST), "dates"))
    for day in range(1, 40):
        prior = prior.updated(logs_of(clicks(rng, [day], np.roll(FIRST_BEST, day // 28)), "dates"))
    assert 0.5 < prior.half_life < 10
    assert rates(prior) == pytest.approx(np.roll(FIRST_BEST, 1), abs=0.07)


@pytest.mark.parametrize("spelling", ["moments", "seconds", "day numbers"])
@pytest.mark.parametrize(("wrong", "count"), [(10_000, 1), (395, 1), (-20_000, 150)])
def test_a_few_wrong_dates_change_nothing(spelling, wrong, count, rng):
    def spoilt(frame, count):
        return logs_of(pd.concat([frame, frame[:count].assign(day=wrong)]), spelling)

    past = pd.concat([clicks(rng, range(20), FIRST_BEST), clicks(rng, range(20, 30), FIRST_BEST[::-1])])
    today, clean = clicks(rng, [30], FIRST_BEST), bm.Auto().fit(logs_of(past, spelling))
    with pytest.warns(bm.DataWarning, match=f"{count} row.* times are far from all the others"):
        assert rates(bm.Auto().fit(spoilt(past, count))) == pytest.approx(rates(clean), abs=0.02)
    assert rates(clean.updated(spoilt(today, 2))) == pytest.approx(rates(clean.updated(logs_of(today, spelling))))


def test_other_units_are_refused_and_a_closed_month_is_not(rng, recwarn):
    past, later = clicks(rng, range(10), FIRST_BEST), clicks(rng, [41], FIRST_BEST, 60)
    prior = bm.Auto().fit(logs_of(past, "seconds"))
    with pytest.raises(ValueError, match="in the same units"):
        prior.updated(logs_of(later, "milliseconds"))
    for found in (prior.updated(logs_of(later, "seconds")), bm.Auto().fit(logs_of(pd.concat([past, later])))):
        assert found.seen.rows == 3060


@pytest.mark.parametrize("learner", [bm.Auto(), bm.EmpiricalBayes()], ids=repr)
def test_a_sample_of_the_misses_gives_the_rates_of_all_rows(learner, rng):
    def sampled(first):
        user, item = first + rng.integers(3000, size=30_000), rng.integers(6, size=30_000)
        frame = pd.DataFrame({"user": user, "item": item})
        frame["y"] = 1 * (rng.random(len(user)) < FIRST_BEST[item] * np.where(user % 2, 0.4, 1.6))
        kept = frame[(frame["y"] == 1) | (rng.random(len(user)) < 0.1)].assign(w=lambda rows: 10 - 9 * rows["y"])
        kept.iloc[:20, -1] = 2  # A few weights are otherwise.
        return bm.TaskLogs.from_frame(kept, task="user", item="item", reward="y", weight="w")

    prior = learner.fit(sampled(0))
    for found in (prior, prior.updated(sampled(3000))):
        assert rates(found) == pytest.approx(FIRST_BEST, abs=0.045)


def test_one_huge_weight_is_capped():
    drawn = bm.Gaussian(dim=6, rank=2, past_tasks=60).sample(0).logs
    frame = pd.DataFrame(drawn.features).add_prefix("x").assign(user=drawn.task, y=drawn.reward)
    plain, huge = (
        bm.Auto().fit(bm.TaskLogs.from_frame(frame.assign(w=w), task="user", reward="y", weight="w"))
        for w in (1, np.where(frame.index == 3, 999, 1))
    )
    assert huge.covariance == pytest.approx(plain.covariance, abs=1e-3)
    assert huge.seen.weight_unit == 1


@pytest.mark.parametrize("codes", [[77], [77, 88, 99], [-9, 97], [888]])
def test_codes_among_the_answers_are_no_ratings(codes, rng):
    item = rng.integers(6, size=1500)
    answers = np.where(rng.random(1500) < 0.05, rng.choice(codes, 1500), rng.normal(1.5 + item).round().clip(1, 7))
    frame = pd.DataFrame({"item": item, "y": answers})
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(frame, item="item", reward="y"))
    assert rates(prior) == pytest.approx(frame.query("1 <= y <= 7").groupby("item")["y"].mean().to_numpy(), abs=0.15)


@pytest.fixture(scope="module")
def priced():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(51), "price": [9.0, *rng.uniform(1, 10, 49), 9.0]})
    shown = items.iloc[rng.integers(50, size=3000)]
    frame = pd.DataFrame({"user": rng.integers(300, size=3000), "item": shown["item"].to_numpy()})
    frame["y"] = rng.normal(5 - 0.4 * shown["price"], 0.5)
    return frame, items, bm.Auto().fit(bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", items=items))


def test_a_known_item_takes_its_new_price_and_a_blank_keeps_the_old(priced):
    frame, items, prior = priced
    cheaper = items.assign(price=[1.0, np.nan, *items["price"][2:-1], 1.0])
    today = frame.query("item > 0").assign(user=lambda rows: rows["user"] + 300)[:400]
    logs = bm.TaskLogs.from_frame(today, task="user", item="item", reward="y", items=cheaper)
    for after in (prior.with_items(cheaper), prior.updated(logs)):
        assert rates(after, 51)[[0, 50]] == pytest.approx([4.6, 4.6], abs=0.2)
        assert rates(after, 51)[1:50] == pytest.approx(rates(prior, 51)[1:50], abs=0.15)
    logs = bm.TaskLogs.from_frame(today, task="user", item="item", reward="y", items=cheaper[:1])
    assert rates(prior.updated(logs), 51) == pytest.approx([4.6, *rates(prior, 51)[1:]], abs=0.2)
    assert rates(prior.with_items([0, 50]), 51) == pytest.approx(rates(prior, 51))


@pytest.mark.parametrize(
    ("stock", "options", "listed"),
    [
        ("item,in_stock\n1,0\n2,5\n3,-1\n", [], [2]),
        ("Item;Available\n1;FALSE\n2;true\n3;false\n", [], [2]),
        ("item,In stock\n1,no\n2,Yes\n", [], [2]),
        ("item,Qty on hand,site\n1,0,a\n2,0,a\n2,3,b\n", [], [2]),
        ("item,Lager\n1,0\n2,5\n", ["--in-stock", "lager"], [2]),
        ('item,stock\n1,0\n2,"1,500"\n', ["--decimal", "."], [2]),
        ("item,price\n0,1\n2,8\n", [], [0, 2]),
        ("item,out_of_stock\n1,0\n2,1\n", [], "not plain what 'out_of_stock'"),
        ("item,stock\n1,\n2,1\n", [], "does not say whether"),
        ("item,stock,units_sold\n1,Out of stock,3\n2,1,0\n", [], [2]),
        ("item,stock,price\n1,0,1\n1,1,9\n2,1,5\n", [], [2, 1]),
        ("item,sold_out\n1,0\n", ["--in-stock", "sold_out"], "says what is out of stock"),
        ("item,stock\n1,0\n", [], "no item is in stock"),
    ],
)
def test_only_what_is_in_stock_is_listed(stock, options, listed, priced, cli, tmp_path):
    priced[2].save("prior.json")
    (tmp_path / "events.csv").write_text("user,item,y\n1,9,3\n")
    (tmp_path / "stock.csv").write_text(stock)
    status, _, error = cli("recommend", "prior.json", "events.csv", "--stock", "stock.csv", *options)
    if isinstance(listed, str):
        assert status
        assert listed in error
    else:
        assert pd.read_csv("recommendations.csv")["item"].tolist() == listed


def test_a_lot_that_is_mostly_in_other_units_is_refused_and_one_early_row_blocks_no_day(rng):
    prior, day = bm.Auto().fit(logs_of(clicks(rng, range(10), FIRST_BEST), "seconds")), clicks(rng, [10], FIRST_BEST)
    mixed = day.assign(day=SPELLINGS["seconds"](day["day"]) * np.where(day.index < 120, 1, 1000))
    with pytest.raises(ValueError, match="in the same units"):
        prior.updated(bm.TaskLogs.from_frame(mixed, item="item", reward="y", time="day"))
    prior = prior.updated(logs_of(day.assign(day=day["day"].where(day.index > 0, 15.5)), "seconds"))
    assert prior.updated(logs_of(clicks(rng, [11], FIRST_BEST), "seconds")).seen.rows == 3600


@pytest.mark.parametrize("prices", [[0, 5, 10, 55], [0, 19, 29, 99]])
def test_a_high_price_is_no_code(prices, rng):
    frame = pd.DataFrame({"item": rng.integers(2, size=2000), "y": rng.choice(prices, 2000, p=[0.6, 0.2, 0.1, 0.1])})
    prior = bm.ItemMean().fit(bm.TaskLogs.from_frame(frame, item="item", reward="y"))
    assert rates(prior, 2).mean() == pytest.approx(frame["y"].mean(), rel=0.02)


def test_regulars_who_buy_one_item_daily_do_not_make_it_a_fashion(rng):
    def purchases(days):
        day = np.repeat(list(days), 60)
        newcomers = pd.DataFrame({"user": 100 + 20 * day + np.arange(len(day)) % 20, "day": day})
        regulars = pd.DataFrame({"user": np.arange(len(day)) % 60, "day": day, "item": 0})
        frame = pd.concat([newcomers.assign(item=rng.integers(8, size=len(day))), regulars])
        return bm.TaskLogs.from_frame(frame, task="user", item="item", time="day")

    prior = bm.Auto(half_life=5).fit(purchases(range(1, 21)))
    for day in range(21, 31):
        prior = prior.updated(purchases([day]))
    chances = rates(prior, 8)  # A newcomer takes each item alike.
    assert chances[0] == pytest.approx(chances[1:].mean(), rel=0.3)


def test_an_update_leaves_a_new_item_as_much_variance_as_it_had(rng):
    def purchases(first, items):
        user = first + np.repeat(np.arange(300), 8)
        frame = pd.DataFrame({"user": user, "item": user % 5 * 10 + rng.integers(10, size=len(user))})
        frame = pd.concat([frame, pd.DataFrame({"user": user[::16], "item": items})[: 150 * (items > 0)]])
        return bm.TaskLogs.from_frame(frame, task="user", item="item")

    def variance(prior):
        agent = bm.BayesGreedy().start(prior)
        return agent.belief.moments(agent._read("arms", [99], 1, prior.dim))[1].item()

    prior = bm.Auto().fit(purchases(0, 0)).with_items([99])
    assert variance(prior.updated(purchases(1000, 99))) > 0.99 * variance(prior)
