"""Testing a fit's residuals for non-linearity, and fitting basis expansions to them.

A row's residual r is from its cavity, so the row took no part in it. For some features u that the fit lacks, pairs of
rows tell whether those matter:

    z = Σ_{i≠j} r_i r_j u_iᵀu_j / its standard error

Over the pairs within each task, z grows if tasks differ along u. Over all pairs, it grows if they share a mean along u.
Uneven noise moves neither.
"""

from copy import copy
from typing import Self

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.linalg import whitening
from banditmeta.data.batches import padded_rows
from banditmeta.learners.mixed_model.fit import Fit
from banditmeta.learners.mixed_model.network import train_network
from banditmeta.learners.mixed_model.splines import possible_splines
from banditmeta.model.basis import Network, Spline, Splines

#: So many directions in which the residuals are largest join the fit's own, as initial directions.
LARGEST = 4


class Residuals:
    """Of a fit on the first `dim` features and any basis functions after them, on about this many `rows`."""

    def __init__(self, fit: Fit, dim: int, rows: int) -> None:
        logs, theta, sites = fit.logs, fit.parameters, fit.sites
        tasks = logs.some_tasks(rows, seed=fit.settings.seed)
        self.fit = fit
        self.settings = fit.settings
        cavities = sites.cavities(theta, fit.shifts, np.flatnonzero(tasks))
        at, mask = padded_rows(logs, np.flatnonzero(tasks), max(rows // int(tasks.sum()), self.settings.rows_per_task))
        at = at[mask]
        weight = sites.weight[at]
        self.starts = np.flatnonzero(np.diff(logs.owners[at], prepend=-1))
        self.features = logs.features[at]
        self.X = self.features[:, :dim]
        self.values = sites.mean[at] - cavities.mean[at]
        self.roots = np.sqrt(weight / (theta.sigma2 + weight * cavities.variance[at]))

    def z(self, functions: Array, known: Array) -> float:
        """The larger of the two, for what some `functions` (n, q) add to the orthonormal `known` features."""
        S = (functions - known @ (known.T @ functions)) * (self.values * self.roots).astype(functions.dtype)[:, None]
        squares = np.vecdot(S, S)
        if not squares.sum() > 1e-8 * np.vdot(functions, functions):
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
        for term in possible_splines(self.X, self.fit.logs.schema, self.settings.knots):
            z = self._z_of(term)
            if z > self.settings.least_z or not only_clear:
                best[term.column] = max(z, best.get(term.column, (z, term))[0]), term
        terms = [term for _, term in sorted(best.values(), key=lambda pair: -pair[0])]
        widths = np.cumsum([term(self.X[:1]).size for term in terms])
        count = max(int(widths.searchsorted(self.settings.most_spline_features)), 1)
        return Splines(terms[:count]) if terms else None

    def _z_of(self, term: Spline) -> float:
        """A term with partners is tested by its products alone."""
        line = np.ones((len(self.X), 2))
        line[:, 1] = self.X[:, term.column] - self.X[:, term.column].mean()
        line /= np.linalg.norm(line, axis=0)
        basis = term.basis(self.X)
        if not term.partners:
            return self.z(basis, line)
        partners = self.X[:, list(term.partners)]
        partners = _orthonormal(partners - partners.mean(axis=0)) * np.sqrt(len(partners))
        basis -= line @ (line.T @ basis)
        return self.z((partners[:, :, None] * basis[:, None]).reshape(len(basis), -1), line)

    @property
    def directions(self) -> Array:
        """Initial directions (d, h) along which rewards may be non-linear, each with a deviation of one.

        They are the fit's own, and the leading eigenvectors of the whitened Σ r²xxᵀ.
        """
        theta = self.fit.parameters
        centred = self.X - self.X.mean(axis=0)
        whiten = whitening(centred.T @ centred)
        white = centred @ whiten * (self.values * self.roots)[:, None]
        largest = whiten @ np.linalg.eigh(white.T @ white).eigenvectors[:, -LARGEST:]
        fitted = (self.fit.scaler.forward @ np.column_stack([theta.mean, theta.L]))[: len(whiten)]
        directions = np.hstack([fitted, largest])
        deviations = (centred @ directions).std(axis=0)
        return np.asarray(directions / np.where(deviations > 0, deviations, np.inf))

    def are_nonlinear(self) -> bool:
        """Test them by regression on random Fourier features of the initial directions.

        Each half of the tasks takes the other's directions. Where residuals are skewed, as those of clicks are, their
        own largest directions would explain them by chance.
        """
        if len(self.starts) < 2:
            return False
        middle = int(self.starts[len(self.starts) // 2])
        first, second = self._of_rows(0, middle), self._of_rows(middle, len(self.X))
        z = first.fourier_z(second.directions) + second.fourier_z(first.directions)
        return bool(z / np.sqrt(2) > self.settings.least_z)

    def _of_rows(self, start: int, stop: int) -> Self:
        part = copy(self)
        part.starts = self.starts[(start <= self.starts) & (self.starts < stop)] - start
        part.features = self.features[start:stop]
        part.X = self.X[start:stop]
        part.values = self.values[start:stop]
        part.roots = self.roots[start:stop]
        return part

    def fourier_z(self, directions: Array) -> float:
        rng = np.random.default_rng(self.settings.seed)
        count = self.settings.fourier_features
        phases = (self.X - self.X.mean(axis=0)) @ directions @ rng.standard_normal((directions.shape[1], count))
        phases = (
            phases / np.where(np.ptp(phases, axis=0) > 0, phases.std(axis=0), np.inf) * rng.uniform(0.5, 2, count)
        ).astype(np.float32)
        known = np.column_stack([np.ones(len(self.X)), self.features - self.features.mean(axis=0)])
        return self.z(np.hstack([np.cos(phases), np.sin(phases)]), _orthonormal(known).astype(np.float32))

    def network(self) -> Network:
        """A task that is longer than most counts as several."""
        counts = np.diff(self.starts, append=len(self.X))
        length = int(min(np.quantile(counts, 0.75, method="higher"), self.settings.rows_per_task))
        place = np.arange(len(self.X)) - np.repeat(self.starts, counts)
        piece = np.cumsum(place % length == 0) - 1
        X = np.tile(self.X[0], (piece[-1] + 1, length, 1))
        values, roots = np.zeros((2, *X.shape[:2]))
        for padded, flat in ((X, self.X), (values, self.values), (roots, self.roots)):
            padded[piece, place % length] = flat
        return train_network(X, values, roots, self.directions, self.settings)


def _orthonormal(X: Array) -> Array:
    return X @ whitening(X.T @ X, least=1e-9)
