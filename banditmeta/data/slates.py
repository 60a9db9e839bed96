"""A slate is the rows that a task was shown together. They lie side by side in the logs, in the order of their slots.

Slates are given as a number for each row, (n,), which no other slate has.
"""

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, tell

#: How slates were answered: in every slot; down to the first click; or by taking one arm, or at most one.
EACH, CASCADE, CHOICE, CHOICE_OR_NONE = "each", "cascade", "choice", "choice or none"
#: The arms in a slate of choices. Its site holds their square.
MOST_ARMS = 500
#: Were slots independent, chance would hardly leave out this many slates with two clicks: e⁻³ is 5%.
MISSED_DOUBLES = 3
RARE = np.exp(-MISSED_DOUBLES)


def slate_starts(slate: Indices) -> Indices:
    return np.flatnonzero(np.append(True, slate[1:] != slate[:-1]))


def slate_sizes(slate: Indices) -> Indices:
    return np.diff(slate_starts(slate), append=len(slate))


def slots_of(slate: Indices) -> Indices:
    """Each row's place in its slate, from 0."""
    return np.arange(len(slate)) - np.repeat(slate_starts(slate), slate_sizes(slate))


def rows_by_size(slate: Indices) -> list[Indices]:
    """For each size k that slates have, the rows (S, k) of those."""
    starts, sizes = slate_starts(slate), slate_sizes(slate)
    return [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]


def in_whole_slates(slate: Indices, rows: Mask) -> Mask:
    """Those of some rows whose slates have no other."""
    return ~np.isin(slate, slate[~rows])


def feedback_of(slate: Indices, reward: Array) -> str:
    """Slates with one click at most are choices, unless they end at their click, or clicks are too rare to tell."""
    starts, sizes = slate_starts(slate), slate_sizes(slate)
    if not np.isin(reward, (0, 1)).all() or not 1 < sizes.max() <= MOST_ARMS:
        return EACH
    clicks, p = np.add.reduceat(reward, starts), reward.mean()
    is_short = sizes < sizes.max()
    # In any order of its rows, a cascade is cut short only by a click.
    is_no_chance = (reward[starts + sizes - 1] == clicks).all() or min(
        clicks[~is_short].mean(), 1
    ) ** is_short.sum() < RARE
    if clicks.max() == 1 > clicks.min() and is_short.any() and clicks[is_short].all() and is_no_chance:
        return CASCADE
    if (clicks == 1).all():
        return CHOICE
    doubles = np.count_nonzero(clicks > 1)
    by_chance = np.sum(1 - (1 - p) ** (sizes - 1) * (1 - p + sizes * p))
    if doubles and (doubles + MISSED_DOUBLES) * 10 < by_chance:
        tell(
            f"only {doubles:,} slate(s) have more than one 1, so all rows count as clicks; if users choose, mend those"
        )
    return CHOICE_OR_NONE if not doubles and by_chance > MISSED_DOUBLES else EACH


def choice_feedback(slate: Indices | None, reward: Array, task: np.ndarray) -> str:
    """Of slates that the user says are choices. `task` has each row's id."""
    if slate is None:
        raise ValueError("choices need the rows that were shown together; name their column with slate (--slate)")
    if len(wrong := reward[(reward != 0) & (reward != 1)]):
        raise ValueError(f"the choice likelihood needs rewards of 0 and 1, and one is {wrong[0]:g}")
    starts, sizes = slate_starts(slate), slate_sizes(slate)
    taken = np.add.reduceat(reward, starts)
    if taken.max() > 1:
        raise ValueError(
            f"a choice takes at most one arm of a slate, and {np.sum(taken > 1):,} slate(s) have more, such as one of "
            f"task {task[starts[[taken.argmax()]]].tolist()[0]!r} with {taken.max():g}; if the slots are clicked "
            "independently, the likelihood is bernoulli"
        )
    if sizes.max() > MOST_ARMS:
        raise ValueError(f"a slate has {sizes.max():,} rows, and the limit for choices is {MOST_ARMS}")
    if sizes.max() == 1 and taken.all():
        raise ValueError("every slate has only the arm that was taken; add the rows of those that were not")
    return CHOICE if taken.all() else CHOICE_OR_NONE
