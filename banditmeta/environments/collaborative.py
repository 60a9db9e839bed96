"""What past users' ratings say about each film."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from banditmeta._checks import Array, Indices

FACTORS, FOLDS = 8, 5
#: A film's mean is shrunk as if it had this many more ratings, all ordinary.
SHRINKAGE = 10
NAMES = ["mean residual", "log popularity", *(f"factor {i + 1}" for i in range(FACTORS))]


def cross_fitted(
    user: Indices, film: Indices, rating: Array, n_films: int, rng: np.random.Generator
) -> tuple[Array, Indices]:
    """Columns for every film, (FOLDS + 1, films, columns), and the fold of each rating's user.

    Table k is made without the users of fold k, for their own rows: a column that had seen a row's rating
    would look better to the learner than it is. The last table is made from all of them, for new users.
    """
    user = np.unique(user, return_inverse=True)[1]
    n_users = int(user.max()) + 1
    residual = rating - (np.bincount(user, rating) / np.bincount(user))[user]
    matrix = csr_array((residual, (user, film)), shape=(n_users, n_films))
    fold = rng.permutation(n_users) % FOLDS
    tables = np.stack([_columns(matrix[np.flatnonzero(fold != k)], n_users, rng) for k in range(FOLDS + 1)])
    for table in tables[:-1]:
        table[:, 2:] = table[:, 2:] @ orthogonal_procrustes(table[:, 2:], tables[-1, :, 2:])[0]
    return tables, fold[user]


def _columns(residuals: "csr_array[np.float64]", all_users: int, rng: np.random.Generator) -> Array:
    users, films = residuals.shape
    counts = np.bincount(residuals.indices, minlength=films)
    mean = residuals.sum(axis=0) / (counts + SHRINKAGE)
    columns = np.zeros((films, len(NAMES)))
    columns[:, 0], columns[:, 1] = mean, np.log1p(counts * all_users / max(users, 1))
    residuals.data -= mean[residuals.indices]
    if (k := min(FACTORS, users - 1, films - 1)) > 0 and residuals.data.any():
        _, s, Vt = svds(residuals, k=k, v0=rng.standard_normal(min(users, films)))
        columns[:, 2 : 2 + k] = (Vt.T * s / np.sqrt(users))[:, ::-1]
    return columns
