"""Items that join after the fit, items that are out of stock, and the commands for a shop."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm


@pytest.fixture(scope="module")
def with_new():
    """Cheap items sell best. Items 200 and 201 are new: one cheap, and one dear."""
    rng = np.random.default_rng(0)
    price = rng.uniform(0, 3, 200)
    user, item = np.nonzero(rng.random((500, 200)) < 0.3 * np.exp(-price + rng.normal(0, 0.3, 200)))
    bought, items = pd.DataFrame({"user": user, "item": item}), pd.DataFrame({"item": range(200), "price": price})
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(bought, task="user", item="item", items=items))
    return prior.with_items(pd.DataFrame({"item": [200, 201], "price": [0, 3]}))


def test_a_new_item_starts_from_what_its_content_predicts_and_is_less_sure(with_new):
    agent = bm.BayesGreedy().start(with_new)
    assert agent.predict([200, 201]) == pytest.approx([0.31, 0.31 / np.e**3], rel=0.3)
    best = [item for item in agent.recommend(20) if item != 200]
    assert len(best) == 19
    new, *known = with_new.model.random_effects.of(np.array([200, *best]))
    assert new > max(known)


def test_sales_correct_it_and_sales_as_expected_leave_it(with_new, rng):
    before = bm.BayesGreedy().start(with_new).predict(np.arange(202))
    for share, low, high in ((1, 0.8, 1.25), (0.2, 0.1, 0.35)):
        user, item = np.nonzero(rng.random((400, 202)) < before * np.where(np.arange(202) == 200, share, 1))
        logs = bm.TaskLogs.from_frame(pd.DataFrame({"user": user, "item": item}), task="user", item="item")
        after = bm.BayesGreedy().start(with_new.updated(logs)).predict([200])
        assert low < after / before[200] < high


@pytest.fixture
def serve(cli, shop_prior):
    shop_prior.save("prior.json")
    Path("events.csv").write_text("user,item\n1,3\n2,4\n")

    def run(stock):
        Path("stock.csv").write_text(stock)
        return cli("recommend", "prior.json", "events.csv", "--stock", "stock.csv", "--top", 2)

    return run


@pytest.mark.parametrize("stock", ["item\n3\n6\n7\n80\n", "Our stock\n\nITEM ;shelf\n80;a\n7;b\n\n7.0;b\n6;c\n3;d\n"])
def test_only_items_in_stock_are_listed(serve, shop_prior, stock):
    assert serve(stock)[0] == 0
    lists = pd.read_csv("recommendations.csv").groupby("user")["item"].agg(list)
    for user, item in ((1, 3), (2, 4)):
        agent = bm.BayesGreedy().start(shop_prior)
        agent.update([item])
        assert lists[user] == agent.recommend(2, among=[3, 6, 7, 80], exclude=[item])


@pytest.mark.parametrize(
    ("stock", "status", "message"),
    [
        ("item\n", 1, "stock.csv: it lists no item"),
        ("", 1, "stock.csv"),
        ("item\nx1\nx2\n", 1, "knows none of its items, such as 'x1'"),
        ("3\n6\n", 1, "put a line above it"),
        ("item\n6\n7\n999\n", 0, "such as '999'; they are left out"),
        ("item,kind\n6,tea\n999,toys\n", 0, "scored from their content"),
        ("item,left\n6,0\n7,2\n", 0, "whatever it has under 'left'"),
    ],
)
def test_an_odd_stock_gets_a_clear_message(serve, stock, status, message):
    found, _, errors = serve(stock)
    assert found == status
    assert message in " ".join(errors.split())


def test_the_command_writes_the_questions_with_their_names(cli, shop_prior):
    shop_prior.save("prior.json")
    Path("known.csv").write_text("item\n" + "\n".join(map(str, range(40, 60))))
    assert cli("questions", "prior.json", "--top", 3, "--among", "known.csv")[0] == 0
    written = pd.read_csv("questions.csv")
    assert written["item"].tolist() == bm.BayesGreedy().start(shop_prior).questions(3, range(40, 60))
    assert written["item_name"][0] == f"'=Thing {written['item'][0]}"
    assert cli("questions", "prior.json", "--among", "known.csv", "--out", "known.csv")[0] == 1
