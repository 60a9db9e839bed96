import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.io import download


def zipped(folder):
    return Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))


@pytest.mark.parametrize("edition", ["1m", "10m", "20m", "25m", "32m", "latest-small"])
def test_every_layout_reads_alike_from_folder_and_zip(write_movielens, edition):
    wanted, folder = bm.read_movielens(write_movielens("100k")), write_movielens(edition)
    assert wanted.films.loc[4].tolist() == ["Café, The (1941)", 1941]
    assert wanted.genres.loc[1].to_dict() == {"Action": 0, "Comedy": 1, "Drama": 1}
    for data in (bm.read_movielens(folder), bm.read_movielens(zipped(folder), edition=f"ml-{edition}")):
        for name in ("ratings", "films", "genres"):
            pd.testing.assert_frame_equal(getattr(data, name), getattr(wanted, name))
        assert data.users is None if edition != "1m" else data.users.loc[1].tolist() == [21, "F", "1"]


def test_ratings_that_a_spreadsheet_saved_again(write_movielens):
    folder = write_movielens("latest-small")
    wanted, file = bm.read_movielens(folder).ratings, folder / "ratings.csv"
    file.write_text("Ratings\n" + pd.read_csv(file, dtype={"rating": float}).to_csv(sep=";", decimal=",").upper())
    pd.testing.assert_frame_equal(bm.read_movielens(folder).ratings, wanted)


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("u.data", "41\t1\t3\t0", "user 41"),
        ("u.data", "1\t2\t3\t0", "film 2"),
        ("u.data", "1\t1\t3\t0\n1\t1\t4\t0", "twice"),
        ("u.data", "1\t1", "0.5 to 5 stars"),
        ("u.data", "1\t1\tgood\t0", r"u\.data: it is not as GroupLens wrote it"),
        ("u.item", "2|cut short", r"u\.item"),
    ],
)
def test_damaged_files_are_named(write_movielens, file, line, message):
    folder = write_movielens("100k")
    with (folder / file).open("a") as out:
        print(line, file=out)
    with pytest.raises(ValueError, match=message):
        bm.read_movielens(folder)


def test_wrong_paths_are_named(write_movielens, tmp_path):
    with pytest.raises(ValueError, match="not a MovieLens folder"):
        bm.read_movielens(tmp_path)
    folder = write_movielens("1m")
    with pytest.raises(ValueError, match="not the 100k edition"):
        bm.read_movielens(folder, edition="100K")
    with pytest.raises(ValueError, match="neither a folder nor a whole zip"):
        bm.read_movielens(folder / "ratings.dat")
    (folder / "movies.dat").unlink()
    with pytest.raises(ValueError, match=r"movies\.dat.*missing"):
        bm.read_movielens(folder)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback in GroupLens' place, which serves the scratch folder."""
    monkeypatch.setenv("BANDITMETA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setattr(download, "ADDRESS", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield
        server.shutdown()


def test_a_download_is_checked_cached_and_shows_its_licence(mirror, write_movielens, monkeypatch, capsys):
    archive = zipped(write_movielens("100k"))
    monkeypatch.setitem(download.EDITIONS, "100k", hashlib.sha256(archive.read_bytes()).hexdigest())
    assert bm.MovieLens(rounds=5).sample(0).logs.n_tasks == 32
    assert "licence" in capsys.readouterr().err
    archive.unlink()
    assert len(bm.read_movielens().films) == 60


@pytest.mark.parametrize(("edition", "cause"), [("1m", "damaged"), ("latest-small", "GroupLens replaces")])
def test_a_wrong_sum_is_refused_and_not_kept(mirror, write_movielens, tmp_path, edition, cause):
    zipped(write_movielens(edition))
    with pytest.raises(ValueError, match=f"checksum.*{cause}.*--data"):
        bm.read_movielens(edition=edition)
    assert not list((tmp_path / "cache").iterdir())


def test_without_a_network_one_line_names_the_way_out(mirror, cli, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "ADDRESS", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        status, _, error = cli("compare", "--env", "movielens")
    assert (status, error.count("\n")) == (1, 1)
    assert "--data" in error
