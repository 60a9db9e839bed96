"""Many small Gaussian regressions that share one learnt prior: one for each *member*, which is an item or a task.

    y = offset + φᵀlatent + noise        latent ~ N(intercept + Gᵀcovariates, Λ)

A row's offset and design φ belong to its *partner*, the task that rated the item or the item that the task rated, and
are themselves uncertain. Under a mean-field approximation a member's posterior then has

    precision = Λ⁻¹ + Σ_rows E φφᵀ/σ²        precision·mean = Λ⁻¹·prior mean + Σ_rows E (y − offset)·φ/σ²

Both sums are sparse matrix products. They are in single precision, and symmetric matrices are kept as their upper
triangles, which is what lets tens of millions of rows fit in memory.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from banditmeta._checks import Array, Indices, Mask
from banditmeta._stacks import inverse_cholesky

#: Covariates are cut down to this many principal components.
MOST_COVARIATES = 512
#: Members are solved for in batches that hold this many numbers.
BATCH = 2**19
#: For rewards of variance one: the noise's variance at the start, the least that is learnt, and a bias's at the start.
FIRST_NOISE2, LEAST_NOISE2, FIRST_BIAS2 = 0.7, 1e-3, 0.2
#: Λ's diagonal gets this share more, to stay above the rounding of single precision.
JITTER = 1e-5


class Pairs(NamedTuple):
    """Sparse (members, partners): how many rows each pair has, and the sum of their rewards."""

    counts: Any
    sums: Any

    @classmethod
    def of(cls, member: Indices, partner: Indices, reward: Array, shape: tuple[int, int]) -> Self:
        # As the parts of one complex matrix, the two are sorted once and share their indices.
        both = csr_array(((1 + 1j * reward).astype(np.complex64), (member, partner)), shape=shape)
        return cls(*(csr_array((v.copy(), both.indices, both.indptr), shape) for v in (both.data.real, both.data.imag)))

    def transposed(self) -> "Pairs":
        return Pairs(self.counts.T.tocsr(), self.sums.T.tocsr())


class Design(NamedTuple):
    """For each partner: E φ, the upper triangle of E φφᵀ, and E offset·φ."""

    mean: Array
    outer: Array
    offset: Array

    @classmethod
    def known(cls, phi: Array) -> Self:
        """Without uncertainty or offset."""
        rows, columns = np.triu_indices(phi.shape[1])
        phi = phi.astype(np.float32)
        return cls(phi, phi[:, rows] * phi[:, columns], np.zeros_like(phi))

    def only(self, partners: Mask) -> "Design":
        """As if the others had no rows."""
        return self if partners.all() else Design(*(own * partners[:, None] for own in self))


def sums(pairs: Pairs, design: Design) -> tuple[Array, Array]:
    """Over each member's rows: the upper triangle of Σ E φφᵀ, and Σ E (y − offset)·φ."""
    return pairs.counts @ design.outer, pairs.sums @ design.mean - pairs.counts @ design.offset


class Latents(NamedTuple):
    """The members' posteriors: means (n, m), and the upper triangles of the second moments.

    `explained` is what they take off the rows' expected squared error: Σ E [2·(y − offset)·φᵀlatent − (φᵀlatent)²].
    """

    mean: Array
    second: Array
    explained: float = 0.0

    def design(self) -> Design:
        """What their partners see of latents (bias, vector): the offset `bias`, and φ = (1, vector)."""
        m = self.mean.shape[1]
        phi = self.mean.astype(np.float32)
        phi[:, 0] = 1
        # A triangle's first m entries are its matrix's first row.
        outer = self.second.copy()
        outer[:, :m] = phi
        offset = self.second[:, :m].copy()
        offset[:, 0] = self.mean[:, 0]
        return Design(phi, outer, offset)

    def mapped(self, T: Array) -> "Latents":
        """Of latent·T."""
        basis = np.eye(self.second.shape[1])[:, _unpacking(len(T))]
        packed = (T.T @ basis @ T)[:, *np.triu_indices(T.shape[1])]
        return Latents(self.mean @ T, self.second @ packed.astype(np.float32))


class LatentPrior:
    """N(intercept + Gᵀcovariates, covariance), learnt from the members in `seen`. It starts with these `variances`."""

    def __init__(self, covariates: Array, seen: Indices, variances: Array) -> None:
        self.seen = seen
        self.centre, self.axes = _principal_axes(covariates[seen])
        self.covariates = (covariates - self.centre) @ self.axes
        self.intercept = np.zeros(len(variances))
        self.G = np.zeros((self.axes.shape[1], len(variances)))
        self.covariance = np.diag(variances)

    @property
    def expected(self) -> Array:
        """Each member's prior mean, (n, m)."""
        return self.intercept + self.covariates @ self.G

    def from_covariates(self) -> Array:
        """The map from [1, covariates as given] to the prior mean."""
        slopes = self.axes @ self.G
        return np.vstack([self.intercept - self.centre @ slopes, slopes])

    def remap(self, T: Array) -> None:
        """Become the prior of latent·T."""
        self.covariance = T.T @ self.covariance @ T
        self.intercept = self.intercept @ T
        self.G = self.G @ T

    def posteriors(self, pairs: Pairs, design: Design, noise2: float) -> Latents:
        """The E step, in O(rows·m²)."""
        m = len(self.intercept)
        precision = np.linalg.inv(self.covariance)
        natural = self.expected @ precision
        grams, targets = sums(pairs, design)
        mean = np.empty_like(natural)
        second = grams  # Each batch's second moments take the place of its sums.
        explained = 0.0
        for batch in _batches(len(mean), m):
            gram = grams[batch].take(_unpacking(m), axis=1).astype(float)
            root = inverse_cholesky(gram / noise2 + precision)
            covariance = root.mT @ root
            mean[batch] = np.matvec(covariance, targets[batch] / noise2 + natural[batch])
            moment = covariance + np.einsum("ni,nj->nij", mean[batch], mean[batch])
            second[batch] = moment[:, *np.triu_indices(m)]
            explained += float(2 * np.vdot(targets[batch], mean[batch]) - np.vdot(gram, moment))
        return Latents(mean, second, explained)

    def means(self, grams: Array, targets: Array, noise2: float) -> Array:
        """The posterior means alone, from the members' `sums`."""
        m = len(self.intercept)
        precision = np.linalg.inv(self.covariance)
        natural = self.expected @ precision + targets / noise2
        mean = np.empty_like(natural)
        for batch in _batches(len(mean), m):
            system = grams[batch].take(_unpacking(m), axis=1) / np.float64(noise2) + precision
            mean[batch] = np.linalg.solve(system, natural[batch, :, None])[..., 0]
        return np.asarray(mean)

    def uncertainty(self, grams: Array, noise2: float, moment: Array) -> Array:
        """The share of the prior's variance in φᵀlatent that each member's posterior keeps, where E φφᵀ is `moment`."""
        m = len(self.intercept)
        precision = np.linalg.inv(self.covariance)
        moment = moment[_unpacking(m)]
        kept = np.empty(len(grams))
        for batch in _batches(len(grams), m):
            root = inverse_cholesky(grams[batch].take(_unpacking(m), axis=1) / np.float64(noise2) + precision)
            kept[batch] = np.sum(root @ moment * root, axis=(1, 2))
        return np.asarray(kept / np.vdot(self.covariance, moment))

    def learn(self, latents: Latents) -> None:
        second = latents.second[self.seen].sum(axis=0, dtype=float)[_unpacking(len(self.intercept))] / len(self.seen)
        self.fit(latents.mean[self.seen], second)

    def fit(self, mean: Array, second: Array) -> None:
        """The M step, from the seen members' posterior means and their average second moment.

        It is ridge regression of the latents on the covariates C, which are orthogonal.

            intercept = mean E latent        G = (CᵀC + ridge)⁻¹·CᵀE latent        Λ = what that leaves of the second
            moment

        The ridge says that the covariates explain about half as much as they leave, and no one of them more than a
        fifth.
        """
        C = self.covariates[self.seen]
        diagonal = np.sum(C**2, axis=0) + max(2 * C.shape[1], 5)
        self.intercept = mean.mean(axis=0)
        self.G = C.T @ mean / diagonal[:, None]
        left = second - (self.G.T * diagonal) @ self.G / len(C) - np.outer(self.intercept, self.intercept)
        self.covariance = left + JITTER * np.diag(np.diag(second) + LEAST_NOISE2)


def _batches(members: int, m: int) -> list[slice]:
    step = max(BATCH // m**2, 1)
    return [slice(start, start + step) for start in range(0, members, step)]


def _unpacking(m: int) -> Indices:
    """Where each entry of a symmetric (m, m) matrix is in its upper triangle."""
    upper = np.triu_indices(m)
    position = np.zeros((m, m), dtype=int)
    position[upper] = position[upper[::-1]] = np.arange(len(upper[0]))
    return position


def _principal_axes(covariates: Array) -> tuple[Array, Array]:
    """The centre, and a map to leading components. Indicators keep their scale, or the rarest would weigh most."""
    centre = covariates.mean(axis=0)
    spread = covariates.std(axis=0)
    is_indicator = np.all((covariates >= 0) & (covariates <= 1), axis=0) & (np.ptp(covariates, axis=0) == 1)
    scale = np.where(is_indicator, 0.5, np.where(spread > 1e-9 * np.abs(centre), spread, np.inf))
    scaled = (covariates - centre) / scale
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    leading = np.flatnonzero(values > 1e-9 * values.max(initial=0))[-MOST_COVARIATES:]
    return centre, vectors[:, leading] / scale[:, None]
