"""Every MovieLens edition, from its folder or its zip, as the same three frames."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import check_choice
from banditmeta._support.files import FilePath, naming, protect
from banditmeta.io.download import EDITIONS, fetch
from banditmeta.io.frames.header import Header
from banditmeta.io.frames.logs import encode_logs
from banditmeta.io.layout import Layout
from banditmeta.io.text import decode, read_cells

#: The ratings file of each edition, which also tells its layout.
RATINGS_FILE = dict.fromkeys(EDITIONS, "ratings.csv") | {"100k": "u.data", "1m": "ratings.dat", "10m": "ratings.dat"}
EDITION_FILES = {*RATINGS_FILE.values(), "u.item", "u.user", "movies.dat", "users.dat", "movies.csv"}

GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
NO_GENRE = ["unknown", "(no genres listed)"]


@dataclass(frozen=True)
class MovieLensData:
    """
    Attributes
    ----------
    ratings : frame
        `user`, `film` and `rating`, sorted by user and film.
    films : frame
        `title` and `year` (NaN if the title has none), indexed by film id.
    genres : frame
        A 0/1 column for each genre, with the same index.
    users : frame or None
        `age`, `gender` and `occupation`, indexed by user id. Only 100K and 1M have them.
    """

    ratings: pd.DataFrame
    films: pd.DataFrame
    genres: pd.DataFrame
    users: pd.DataFrame | None


def edition_key(edition: str) -> str:
    key = str(edition).lower().removeprefix("ml-")
    check_choice("MovieLens edition", key, EDITIONS)
    return key


def read_movielens(path: FilePath | None = None, *, edition: str | None = None) -> MovieLensData:
    """Read GroupLens' files from a folder or zip. Without a `path`, download `edition` (default "100k")."""
    key = edition and edition_key(edition)
    path = fetch(key or "100k") if path is None else Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path}: there is no such folder or zip; to download an edition, name it with --edition")
    with _naming(path):
        folder, layout = _find(path if path.is_dir() else zipfile.Path(path))
        if key and RATINGS_FILE[key] != layout:
            raise ValueError(f"it holds {layout}, so it is not the {key} edition")
        if key and (own := _own_edition(folder)) not in (None, key):
            raise ValueError(f"it holds the {own} edition, not {key}")
    for file in folder.iterdir() if isinstance(folder, Path) else [path]:
        if file == path or file.name in EDITION_FILES:
            protect(file, "table")
    ratings = _read_ratings(folder / layout)
    films = _read_films(folder / {"u.data": "u.item"}.get(layout, layout.replace("ratings", "movies")))
    users = _read_users(folder / ("u.user" if layout == "u.data" else "users.dat"))
    for kind, table in (("film", films), ("user", users)):
        if table is not None and len(unknown := ratings[kind][~ratings[kind].isin(table.index)]):
            raise ValueError(f"{path}: {layout} has {kind} {unknown.iloc[0]}, which the list of {kind}s lacks")
    year = films["title"].str.extract(r".*\((\d{4})", expand=False).astype(float)
    genres = films["genres"].str.strip().str.get_dummies("|").drop(columns=NO_GENRE, errors="ignore")
    return MovieLensData(ratings, films[["title"]].assign(year=year), genres, users)


@contextmanager
def _naming(file: object) -> Iterator[None]:
    with naming(str(file), OverflowError, zlib.error, csv.Error):
        try:
            yield
        except zipfile.BadZipFile:
            raise ValueError("it is neither a folder nor a whole zip; pass the MovieLens folder or zip") from None
        except FileNotFoundError:
            raise ValueError("this file of the MovieLens archive is missing") from None


def _find(root: Traversable) -> tuple[Traversable, str]:
    """The folder with the ratings, which is the root or the one folder in it, and the ratings' file name."""
    for folders in ([root], [entry for entry in root.iterdir() if entry.is_dir()]):
        found = [(f, name) for f in folders for name in set(RATINGS_FILE.values()) if (f / name).is_file()]
        if len(found) > 1:
            raise ValueError(f"it holds several editions ({', '.join(sorted(f.name for f, _ in found))}); name one")
        if found:
            return found[0]
    raise ValueError("it has no u.data, ratings.dat or ratings.csv, so it is not a MovieLens folder or zip")


def _own_edition(folder: Traversable) -> str | None:
    """Several editions share a layout, so this goes by what the README or the folder's name says."""
    readme = (folder / "README.txt").read_bytes()[:500] if (folder / "README.txt").is_file() else b""
    found = re.search(rf"ml-({'|'.join(EDITIONS)})".encode(), readme + folder.name.lower().encode(errors="replace"))
    return found[1].decode() if found else "1m" if (folder / "users.dat").is_file() else None


def _rating_columns(file: Traversable) -> pd.DataFrame:
    """GroupLens' own layouts are read as numbers at once, which 32 million rows need."""
    layouts: dict[str, dict[str, Any]] = {
        "u.data": {"sep": "\t", "header": None, "usecols": [0, 1, 2]},
        "ratings.dat": {"sep": ":", "header": None, "usecols": [0, 2, 4]},
        "ratings.csv": {"usecols": [0, 1, 2]},
    }
    with file.open("rb") as content:
        is_original = file.name != "ratings.csv" or content.readline().startswith(b"userId,movieId,rating,")
    if not is_original:  # A spreadsheet has saved it again.
        cells, separator = read_cells(decode(file.read_bytes()), ("userId", "rating"))
        logs = encode_logs(cells, Layout("userId", "rating", ["movieId"], intercept=False), separator)
        return pd.DataFrame(np.column_stack([logs.task.astype(float), logs.features, logs.reward]))
    with file.open("rb") as content:
        try:
            table: pd.DataFrame = pd.read_csv(content, dtype=float, index_col=False, **layouts[file.name])
        except ValueError as error:
            raise ValueError(f"it is not as GroupLens wrote it ({error}); unpack it again") from None
    return table.dropna(how="all")


def _read_ratings(file: Traversable) -> pd.DataFrame:
    with _naming(file):
        ratings = _rating_columns(file).set_axis(["user", "film", "rating"], axis=1)
        sound = (ratings["user"] % 1 == 0) & (ratings["film"] % 1 == 0) & ratings["rating"].between(0.5, 5)
        if not sound.all():
            raise ValueError(f"rating number {sound.argmin() + 1} is not a user id, a film id and 0.5 to 5 stars")
        if ratings.empty:
            raise ValueError("it has no ratings")
        ratings = ratings.astype({"user": int, "film": int}).sort_values(["user", "film"], ignore_index=True)
        again = (np.diff(ratings["user"]) == 0) & (np.diff(ratings["film"]) == 0)
        if again.any():
            user, film = ratings.loc[int(again.argmax()), ["user", "film"]].astype(int)
            raise ValueError(f"user {user} rates film {film} twice")
    return ratings


def _read_fields(file: Traversable, names: list[str]) -> pd.DataFrame:
    """A small file without a header, whose first field is an id."""
    text = decode(file.read_bytes())
    separator = "::" if file.name.endswith(".dat") else "|"
    table = pd.read_csv(
        io.StringIO(text, newline=None), sep=separator, header=None, dtype=str, engine="python", quoting=csv.QUOTE_NONE
    )
    if table.shape[1] != len(names):
        raise ValueError(f"it has {table.shape[1]} fields split by {separator!r}, where GroupLens wrote {len(names)}")
    return table.set_axis(names, axis=1)


def _indexed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.set_index(table["id"].astype(int)).sort_index()
    if not table.index.is_unique:
        raise ValueError(f"id {table.index[table.index.duplicated()][0]} occurs twice")
    return table


def _read_films(file: Traversable) -> pd.DataFrame:
    with _naming(file):
        if file.name == "u.item":
            genres = GENRES_100K.split()
            films = _read_fields(file, ["id", "title", "date", "video", "address", *genres])
            films["genres"] = [
                "|".join(np.compress(row, genres)) for row in films[genres].fillna("").astype(int).to_numpy()
            ]
        elif file.name == "movies.dat":
            films = _read_fields(file, ["id", "title", "genres"])
        else:
            header = Header(read_cells(decode(file.read_bytes()), ("movieId", "genres"))[0])
            names = {"id": "movieId", "title": "title", "genres": "genres"}
            films = pd.DataFrame({key: header.column(header.find(name)) for key, name in names.items()})
        return _indexed(films.fillna("").astype(str))


def _read_users(file: Traversable) -> pd.DataFrame | None:
    if not file.is_file():
        return None
    with _naming(file):
        middle = ["age", "gender"] if file.name == "u.user" else ["gender", "age"]
        users = _indexed(_read_fields(file, ["id", *middle, "occupation", "postcode"]))
        return users[["age", "gender", "occupation"]].astype({"age": int})
