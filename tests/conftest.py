import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import banditmeta as bm
from banditmeta.cli import main

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# Where this is set, each of the many processes that tests start would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own, which the limit must reach too.

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def no_figures(request, monkeypatch):
    """Drawing takes most of a small study's time, so only tests with the mark `figures` do it."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("banditmeta.report.folder.drawn", lambda *_: {})


@pytest.fixture
def capped_memory():
    """For tests that ask for more than a limit allows. If its check broke, they would take the machine's memory."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + 2 * 2**30
    with suppress(ValueError):  # A lower limit holds already, or the system takes none.
        resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("BANDITMETA_DATA")):
        pytest.skip("real data is not in the repository; set BANDITMETA_DATA to its folder (see data/README.md)")
    return Path(folder)


@pytest.fixture
def tiny():
    return bm.Gaussian(dim=6, rank=2, arms=4, past_tasks=30, past_rounds=10, new_tasks=12, rounds=8)


@pytest.fixture(scope="session")
def make_logs():
    def make(counts, dim, rank=2, noise=0.3, seed=0):
        rng = np.random.default_rng(seed)
        task = np.repeat(np.arange(len(counts)), counts)
        W = rng.standard_normal((len(counts), rank)) @ np.linalg.qr(rng.standard_normal((dim, rank))).Q.T
        X = rng.standard_normal((len(task), dim))
        return bm.TaskLogs(task, X, np.vecdot(X, W[task]) + noise * rng.standard_normal(len(task)))

    return make


@pytest.fixture(scope="session")
def make_ratings():
    """Frames of ratings, films and users. Taste has two factors; `kind` tells a film's first, and `group` a user's."""

    def make(users=200, films=60, each=25, taste=1.0, seed=0):
        rng = np.random.default_rng(seed)
        kind, group = rng.integers(2, size=films), rng.integers(2, size=users)
        V = 0.5 * rng.standard_normal((films, 2)) + np.outer(kind - 0.5, [1.5, 0])
        A = taste * (0.6 * rng.standard_normal((users, 2)) + np.outer(group - 0.5, [2, 0]))
        user, film = np.repeat(np.arange(users), each), rng.random((users, films)).argsort()[:, :each].ravel()
        rating = 3 + 0.4 * rng.standard_normal(films)[film] + np.vecdot(V[film], A[user])
        return (
            pd.DataFrame({"user": user, "film": 100 + film, "rating": rating + rng.normal(0, 0.4, len(user))}),
            pd.DataFrame({"film": 100 + np.arange(films), "kind": np.array(["calm", "loud"])[kind]}),
            pd.DataFrame({"user": np.arange(users), "group": np.array(["old", "young"])[group]}),
        )

    return make


@pytest.fixture(scope="session")
def with_ids():
    def read(ratings, items=None, profiles=None, **options):
        named = {"task": "user", "reward": "rating", "item": "film", "items": items, "profiles": profiles}
        return bm.TaskLogs.from_frame(ratings, **named | options)

    return read


@pytest.fixture(scope="session")
def film_prior(make_ratings, with_ids):
    return bm.EmpiricalBayes().fit(with_ids(*make_ratings()))


@pytest.fixture(scope="session")
def shop():
    """Frames of purchases, items and users. Each user keeps to one of three departments, which their `group` tells.

    Item i is in department i % 3, and the first ones sell best. Whoever buys item 30, 33 or 36 also buys item 61, 64
    or 67.
    """
    rng = np.random.default_rng(0)
    items, users = np.arange(90), np.arange(450)
    chances = 0.6 / (1 + items / 30) * np.where(users[:, None] % 3 == items % 3, 1, 0.06)
    chances[:, [61, 64, 67]] = 0
    user, item = np.nonzero(rng.random(chances.shape) < chances)
    bought = pd.DataFrame({"user": user, "item": item})
    kinds = np.array(["tea", "toys", "tools"])
    return (
        pd.concat([bought, bought[np.isin(item, [30, 33, 36])].eval("item = item + 31")], ignore_index=True),
        pd.DataFrame({"item": items, "name": [f"=Thing {i}" for i in items], "kind": kinds[items % 3]}),
        pd.DataFrame({"user": users, "group": kinds[users % 3]}),
    )


@pytest.fixture(scope="session")
def shop_logs(shop):
    return bm.TaskLogs.from_frame(shop[0], task="user", item="item", items=shop[1], profiles=shop[2])


@pytest.fixture(scope="session")
def shop_prior(shop_logs):
    return bm.Auto().fit(shop_logs)


@pytest.fixture(scope="session")
def regrets():
    def measure(environment, methods, **options):
        summary = bm.compare(environment, methods, progress=False, **{"repeats": 5, **options}).summary()
        return summary.set_index("method")["regret"]

    return measure


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BANDITMETA_DEBUG", raising=False)

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def write_movielens(tmp_path):
    """Writes 40 made-up users and 60 films in an edition's layout."""

    def write(edition):
        rng, folder = np.random.default_rng(0), tmp_path / f"ml-{edition}"
        folder.mkdir()
        ids = range(1, 180, 3)
        ratings = [(u, f, rng.integers(1, 6), 88125) for u in range(1, 41) for f in rng.choice(ids, 20 + u, False)]
        films = [(f, f"Café, The ({1940 + f // 3})" if f > 1 else "Untitled", f % 2) for f in ids]
        genres = ["Action", "Comedy|Drama"]
        if edition == "100k":
            flags = ["0|1" + "|0" * 17, "0|0|0|0|0|1|0|0|1" + "|0" * 10]
            files = {
                "u.data": ["\t".join(map(str, row)) for row in ratings],
                "u.item": [f"{f}|{title}|4-Feb-1971|||{flags[g]}" for f, title, g in films],
                "u.user": [f"{u}|{20 + u}|{'MF'[u % 2]}|job{u % 3}|T8H1N" for u in range(1, 41)],
            }
        elif edition in ("1m", "10m"):
            files = {
                "ratings.dat": ["::".join(map(str, row)) for row in ratings],
                "movies.dat": [f"{f}::{title}::{genres[g]}" for f, title, g in films],
            }
            if edition == "1m":
                files["users.dat"] = [f"{u}::{'MF'[u % 2]}::{20 + u}::{u % 3}::48067" for u in range(1, 41)]
        else:
            files = {
                "ratings.csv": ["userId,movieId,rating,timestamp\r", *(",".join(map(str, r)) + "\r" for r in ratings)],
                "movies.csv": ["movieId,title,genres\r", *(f'{f},"{title}",{genres[g]}\r' for f, title, g in films)],
            }
        for name, lines in files.items():
            (folder / name).write_bytes(
                "\n".join([*lines, ""]).encode("latin-1" if edition in ("100k", "1m") else "utf-8")
            )
        return folder

    return write
