"""What a fit's residuals show of curves that it lacks, and the maps that are fitted to them.

A row's residual r is from its cavity, so the row took no part in it. For some features u that the fit lacks, pairs of
rows tell whether those matter:

    z = Σ_{i≠j} r_i r_j u_iᵀu_j / its standard error

Over the pairs within each task, z grows if tasks differ along u. Over all pairs, it grows if they share a mean along u.
Uneven noise moves neither.
"""

from copy import copy
from typing import Self

import numpy as np

from banditmeta._checks import Array
from banditmeta.bend import Network, Spline, Splines
from banditmeta.blocks import padded_rows
from banditmeta.features.network import train_network
from banditmeta.features.splines import possible_splines
from banditmeta.fitting.loop import Fit

#: A look is at whole tasks with about so many rows, and a network is trained on the second number.
LOOK_ROWS, TRAINING_ROWS = 10_000, 100_000
#: A longer task counts as several.
ROWS_EACH = 100
#: The z that is worth the judge's time. There is one for each column, and its tail is heavier than a normal's.
CLEAR = 5.0
#: A look for a network tries the cosines and sines of so many random directions.
WAVES = 48
#: So many directions in which the residuals are largest join the fit's own as hints.
LOUDEST = 4
#: The most features that splines may add.
MOST_FEATURES = 400


class Residuals:
    """Of a fit on the first `dim` features and any curves after them, in a sample of about so many `rows`."""

    def __init__(self, fit: Fit, dim: int, rows: int, seed: int) -> None:
        logs, theta, sites = fit.units.logs, fit.parameters, fit.sites
        tasks = logs.some_tasks(rows, seed=seed)
        self.fit = fit
        self.seed = seed
        cavities = sites.cavities(theta, fit.shifts, np.flatnonzero(tasks))
        at, mask = padded_rows(logs, np.flatnonzero(tasks), max(rows // int(tasks.sum()), ROWS_EACH))
        at = at[mask]
        weight = sites.weight[at]
        self.starts = np.flatnonzero(np.diff(logs.owners[at], prepend=-1))
        self.features = logs.features[at]
        self.X = self.features[:, :dim]
        self.values = sites.mean[at] - cavities.mean[at]
        self.roots = np.sqrt(weight / (theta.sigma2 + weight * cavities.variance[at]))

    def z(self, curves: Array, known: Array) -> float:
        """The larger of the two, for what some `curves` (n, q) add to the `known` features, which are orthonormal."""
        S = (curves - known @ (known.T @ curves)) * (self.values * self.roots).astype(curves.dtype)[:, None]
        squares = np.vecdot(S, S)
        if not squares.sum() > 1e-8 * np.vdot(curves, curves):
            return 0.0
        sums = np.add.reduceat(S, self.starts)
        each = np.vecdot(sums, sums) - np.add.reduceat(squares, self.starts)
        counts = np.diff(self.starts, append=len(S))
        # Two rare clicks in one task would be a large z by themselves, so the strongest task is left out.
        within = each.sum() - each.max(), counts @ (counts - 1)
        across = np.sum(sums.sum(axis=0) ** 2) - squares.sum(), len(S) * (len(S) - 1)
        pair = float(np.sum((S.T @ S / len(S)) ** 2))  # E (r_i r_j u_iᵀu_j)²
        return max(float(total / np.sqrt(2 * pairs * pair + 1e-300)) for total, pairs in (within, across))

    def splines(self, *, only_clear: bool) -> Splines | None:
        """Those with the highest z, one for each column."""
        best: dict[int, tuple[float, Spline]] = {}
        for term in possible_splines(self.X, self.fit.units.logs.schema):
            z = self._z_of(term)
            if z > CLEAR or not only_clear:
                best[term.column] = max(z, best.get(term.column, (z, term))[0]), term
        terms = [term for _, term in sorted(best.values(), key=lambda pair: -pair[0])]
        widths = np.cumsum([term(self.X[:1]).size for term in terms])
        return Splines(terms[: max(int(widths.searchsorted(MOST_FEATURES)), 1)]) if terms else None

    def _z_of(self, term: Spline) -> float:
        """A term with partners is judged by its products alone."""
        line = _orthonormal(np.column_stack([np.ones(len(self.X)), self.X[:, term.column]]))
        basis = term.basis(self.X)
        if not term.partners:
            return self.z(basis, line)
        partners = self.X[:, list(term.partners)]
        partners = _orthonormal(partners - partners.mean(axis=0)) * np.sqrt(len(partners))
        basis -= line @ (line.T @ basis)
        return self.z((partners[:, :, None] * basis[:, None]).reshape(len(basis), -1), line)

    @property
    def hints(self) -> Array:
        """Directions (d, h) along which rewards may bend, each with a deviation of one.

        They are the fit's own, and the leading eigenvectors of the whitened Σ r²xxᵀ.
        """
        theta = self.fit.parameters
        centred = self.X - self.X.mean(axis=0)
        whiten = _whitening(centred)
        white = centred @ whiten * (self.values * self.roots)[:, None]
        loudest = whiten @ np.linalg.eigh(white.T @ white).eigenvectors[:, -LOUDEST:]
        own = (self.fit.units.forward @ np.column_stack([theta.mean, theta.L]))[: len(whiten)]
        hints = np.hstack([own, loudest])
        return np.asarray(hints / np.maximum((centred @ hints).std(axis=0), np.finfo(float).tiny ** 0.5))

    def show_a_network(self) -> bool:
        """Whether waves along random mixtures of the hints explain them.

        Each half of the tasks takes the other's hints. Where residuals are skewed, as those of clicks are, their own
        loudest directions would explain them by luck.
        """
        if len(self.starts) < 2:
            return False
        middle = int(self.starts[len(self.starts) // 2])
        first, second = self._of_rows(0, middle), self._of_rows(middle, len(self.X))
        return bool((first.z_of_waves(second.hints) + second.z_of_waves(first.hints)) / np.sqrt(2) > CLEAR)

    def _of_rows(self, start: int, stop: int) -> Self:
        part = copy(self)
        part.starts = self.starts[(start <= self.starts) & (self.starts < stop)] - start
        part.features = self.features[start:stop]
        part.X = self.X[start:stop]
        part.values = self.values[start:stop]
        part.roots = self.roots[start:stop]
        return part

    def z_of_waves(self, hints: Array) -> float:
        rng = np.random.default_rng(self.seed)
        phases = (self.X - self.X.mean(axis=0)) @ hints @ rng.standard_normal((hints.shape[1], WAVES))
        phases = (phases / (phases.std(axis=0) + 1e-300) * rng.uniform(0.5, 2, WAVES)).astype(np.float32)
        known = np.column_stack([np.ones(len(self.X)), self.features - self.features.mean(axis=0)])
        return self.z(np.hstack([np.cos(phases), np.sin(phases)]), _orthonormal(known).astype(np.float32))

    def network(self) -> Network:
        counts = np.diff(self.starts, append=len(self.X))
        length = int(min(np.quantile(counts, 0.75, method="higher"), ROWS_EACH))
        place = np.arange(len(self.X)) - np.repeat(self.starts, counts)
        piece = np.cumsum(place % length == 0) - 1
        X = np.tile(self.X[0], (piece[-1] + 1, length, 1))
        values, roots = np.zeros((2, *X.shape[:2]))
        for padded, own in ((X, self.X), (values, self.values), (roots, self.roots)):
            padded[piece, place % length] = own
        return train_network(X, values, roots, self.hints, np.random.default_rng(self.seed))


def _whitening(X: Array) -> Array:
    """W such that XW has orthonormal columns. Collinear directions are dropped."""
    gram = X.T @ X
    scale = np.sqrt(np.diag(gram)) + np.finfo(float).tiny ** 0.5
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    return np.asarray(vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9]) / scale[:, None])


def _orthonormal(X: Array) -> Array:
    return X @ _whitening(X)
