import warnings
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from banditmeta._support.checks import DataWarning, check_choice, check_number
from banditmeta._support.files import FilePath, check_path
from banditmeta.data.columns import Column
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema
from banditmeta.environments.replay import Replay
from banditmeta.io.movielens import MovieLensData, edition_key, read_movielens

#: The stars from which a film counts as chosen.
LIKED = 4


@dataclass(frozen=True)
class MovieLens(Replay):
    """Recommend films to real users: four fifths of them are the past, and the others play.

    Each round offers a user `arms` of the films that they rated and were not yet given, and pays the rating.

    Parameters
    ----------
    data : path, optional
        The folder or zip of any edition. Without it, `edition` is downloaded.
    edition : "100k", "1m", "10m", "20m", "25m", "32m" or "latest-small", optional
        By default what `data` holds, or "100k".
    features : "content", "demographic" or "collaborative"
        `content` is an intercept, the genres and the film's log age. `demographic` adds the user's age, gender
        and occupation, and age and gender crossed with the genres. `collaborative` is the path of any table with
        item ids: film vectors learnt from the past users, with the content and the users' profiles beside them.
    arms : int, "all" or "catalogue"
        With "catalogue", every film that was not yet shown is on offer, and pays 1 if the user rated it `liked` or
        more.
    liked : float, optional
        By default 4.
    rounds : int
    rewards : "recorded" or "fitted"
        With "fitted", each new task has known expected rewards: a ridge fit to its own rows, with its residuals as
        noise. Any item may then be offered, for any number of rounds.
    acting : int, optional
        Under the interleaved protocol, so many tasks act in a step.
    past_tasks, past_rounds, new_tasks : int, optional
        Use only this many past users, ratings of each, and players.

    Examples
    --------
    >>> films = MovieLens("data/ml-100k", arms=5)  # It is read on first use, as by `compare(films)`.
    >>> films.arms, films.rounds
    (5, 30)
    """

    data: FilePath | None = None
    _: KW_ONLY
    edition: str | None = None
    features: Literal["content", "demographic", "collaborative"] = "collaborative"
    arms: int | Literal["all", "catalogue"] | None = 10
    rounds: int | None = 30
    liked: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("feature set", self.features, ("content", "demographic", "collaborative"))
        check_number("liked", LIKED if self.liked is None else self.liked)
        self.check_arms(is_implicit=self.is_implicit)
        if self.is_implicit and not self.has_items:
            raise ValueError('arms="catalogue" needs the collaborative features')
        if self.data is not None:
            check_path("data", self.data)
        if self.edition is not None:
            edition_key(self.edition)

    @cached_property
    def dataset(self) -> MovieLensData:
        """The ratings, films and users, read or downloaded on first use."""
        data = read_movielens(self.data, edition=self.edition)
        if self.features == "demographic" and data.users is None:
            raise ValueError("demographic features need the users' file, which only MovieLens 100K and 1M have")
        return data

    @property
    def is_implicit(self) -> bool:
        return self.arms == "catalogue" or self.liked is not None

    @property
    def has_items(self) -> bool:
        return self.features == "collaborative"

    @cached_property
    def replayed(self) -> TaskLogs:
        data = self.dataset
        year = data.films["year"]
        films = data.genres.assign(**{"log age": np.log1p((year.max() - year.fillna(year.median())).fillna(0))})
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # These columns are ours.
            if self.has_items:
                users = (
                    None if data.users is None else data.users.astype({"occupation": "category"}).rename_axis("user")
                )
                return TaskLogs.from_frame(
                    data.ratings,
                    task="user",
                    reward="rating",
                    item="film",
                    items=films.rename_axis("film"),
                    profiles=users,
                    liked=LIKED if self.is_implicit and self.liked is None else self.liked,
                )
        rows = films.loc[data.ratings["film"]].reset_index(drop=True)
        if data.users is not None and self.features == "demographic":
            rows = _with_demographics(
                rows, list(data.genres), data.users.loc[data.ratings["user"]].reset_index(drop=True)
            )
        schema = Schema(tuple(map(Column, rows.columns)), intercept=True)
        features = np.column_stack([np.ones(len(rows)), rows.to_numpy(dtype=float)])
        ids, counts = np.unique(data.ratings["user"], return_counts=True)
        return TaskLogs.adopt(ids, counts, features, data.ratings["rating"].to_numpy(copy=True), schema)


def _with_demographics(rows: pd.DataFrame, genres: list[Any], users: pd.DataFrame) -> pd.DataFrame:
    """A column that is constant within a user cannot change which film wins; crossed with genres, it can."""
    traits = pd.DataFrame({"user age": (users["age"] - 35) / 10, "female": (users["gender"] == "F") - 0.5})
    jobs = pd.get_dummies(users["occupation"], prefix="occupation", prefix_sep=" ")
    crossed = [rows[genres].mul(traits[trait], axis=0).add_prefix(f"{trait} × ") for trait in traits]
    return pd.concat([rows, traits, jobs, *crossed], axis=1)
