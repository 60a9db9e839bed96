"""A network of one hidden layer, trained by the tasks' marginal likelihood (Harrison, Sharma and Pavone 2018).

For a task's rows it gives features F and a mean m. What a linear fit left of the rewards is then taken to be

    r = m + Fα + noise        α ~ N(0, I)        so  r ~ N(m, K)  for  K = FFᵀ + σ²I

With a = K⁻¹(r − m), the log-likelihood has the gradient a in m, and (aaᵀ − K⁻¹)F in F. Adam climbs it on batches of
tasks, and the step at which some held-out tasks were likeliest is kept.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._checks import Array, Indices
from banditmeta._progress import progress
from banditmeta.bend import Network, softplus

HIDDEN, OUTPUTS = 64, 12
STEPS, ROWS_IN_A_BATCH = 1500, 1000
#: Adam's first step, which falls to zero along a cosine; and the decay of the input weights, as a share of the step.
PACE, DECAY = 0.02, 0.03
#: One task in so many is held out. They are scored after every so many steps, until so many scores bring no gain.
HELD_OUT, CHECK_EVERY, PATIENCE = 7, 25, 10
#: In log-likelihood for each row, less than this is no gain.
LEAST_GAIN = 0.003
#: A combination of outputs is dropped if it explains less than this share of the noise.
LEAST_SIGNAL = 0.01


class Batch(NamedTuple):
    """Some tasks' rows: standardised `inputs` (T, n, d), residuals (T, n), and the roots of their weights (T, n).

    Padding has the weight 0.
    """

    inputs: Array
    residuals: Array
    roots: Array

    def of(self, tasks: Indices) -> "Batch":
        return Batch(self.inputs[tasks], self.residuals[tasks], self.roots[tasks])


class Layers(NamedTuple):
    """[F m] = [softplus(x·weights + biases), x, 1]·outputs. The direct paths spare the units any straight line."""

    weights: Array
    biases: Array
    outputs: Array
    log_noise2: Array

    def feed(self, inputs: Array) -> Array:
        """What the outputs are linear in."""
        return np.column_stack([softplus(inputs @ self.weights + self.biases), inputs, np.ones_like(inputs[:, 0])])


def loss_and_gradient(layers: Layers, batch: Batch) -> tuple[float, Layers]:
    """The negative log-likelihood of a row, but for a constant. By Woodbury, K⁻¹F = F·A⁻¹ for A = FᵀF + σ²I."""
    T, n, d = batch.inputs.shape
    k = layers.outputs.shape[1] - 1
    noise2 = np.exp(layers.log_noise2)
    count = np.count_nonzero(batch.roots)
    inputs = batch.inputs.reshape(T * n, d)
    hidden = len(layers.biases)
    feed = layers.feed(inputs)
    out = (feed @ layers.outputs).reshape(T, n, k + 1) * batch.roots[..., None]
    F, error = out[..., :k], batch.residuals * batch.roots - out[..., k]
    A = F.mT @ F + noise2 * np.eye(k, dtype=F.dtype)
    inverse = np.linalg.inv(A)
    alpha = np.matvec(inverse, np.vecmat(error, F))
    a = (error - np.matvec(F, alpha)) / noise2
    loss = np.vdot(error, a) + np.linalg.slogdet(A)[1].sum() + (count - T * k) * layers.log_noise2

    by_out = np.dstack([F @ inverse - a[..., None] * alpha[:, None], -a]) * batch.roots[..., None] / count
    by_out = by_out.reshape(T * n, k + 1)
    by_sums = by_out @ layers.outputs[:hidden].T * (1 - np.exp(-feed[:, :hidden]))  # Softplus's slope.
    by_noise = count - T * k + noise2 * (np.einsum("tii->", inverse) - np.vdot(a, a))
    gradient = Layers(inputs.T @ by_sums, by_sums.sum(axis=0), feed.T @ by_out, by_noise / (2 * count))
    return float(loss / (2 * count)), gradient


def train_network(X: Array, residuals: Array, roots: Array, hints: Array, rng: np.random.Generator) -> Network:
    """From tasks' features X (T, n, d) and the rest of a `Batch`. Half of the units start along the `hints` (d, h)."""
    rows = X[roots > 0]
    centre = rows.mean(axis=0)
    scale = np.divide(1, rows.std(axis=0), out=np.zeros_like(centre), where=np.ptp(rows, axis=0) > 0)
    size = np.sqrt(np.mean((residuals * roots)[roots > 0] ** 2)) or 1.0
    roots = roots / np.sqrt(np.mean(roots[roots > 0] ** 2))
    tasks = Batch(*(own.astype(np.float32) for own in ((X - centre) * scale, residuals / size, roots)))
    inputs = (rows - centre) * scale
    layers = _trained(_first_layers(inputs, hints * rows.std(axis=0)[:, None], rng), tasks, rng)

    units, direct = np.hsplit(layers.feed(inputs), [HIDDEN])
    bent = units @ layers.outputs[:HIDDEN]
    bent -= direct @ np.linalg.lstsq(direct, bent)[0]
    variances, axes = np.linalg.eigh(bent.T @ bent / len(rows))
    kept = variances >= min(LEAST_SIGNAL * np.exp(layers.log_noise2), variances[-1])
    # A unit with no input is a constant, which logs without an intercept lack.
    weights = np.column_stack([scale[:, None] * layers.weights, np.zeros(len(scale))])
    biases = np.append(layers.biases, 0) - centre @ weights
    outputs = layers.outputs[:HIDDEN] @ axes[:, kept]
    level = layers.outputs[-1] @ axes[:, kept] - (centre * scale) @ layers.outputs[HIDDEN:-1] @ axes[:, kept]
    return Network(weights, biases, np.vstack([outputs, level / np.log(2)]))


def _first_layers(inputs: Array, hints: Array, rng: np.random.Generator) -> Layers:
    d = inputs.shape[1]
    weights = rng.standard_normal((d, HIDDEN))
    weights[:, ::2] = hints @ rng.standard_normal((hints.shape[1], HIDDEN // 2))
    weights *= 1.5 / np.maximum((inputs @ weights).std(axis=0), 1e-9)
    outputs = 0.03 * rng.standard_normal((HIDDEN + d + 1, OUTPUTS + 1))
    outputs[HIDDEN:] = 0
    return Layers(*(own.astype(np.float32) for own in (weights, rng.normal(0, 1.5, HIDDEN), outputs, np.zeros(()))))


def _trained(layers: Layers, tasks: Batch, rng: np.random.Generator) -> Layers:
    order = rng.permutation(len(tasks.roots))
    at_once = max(ROWS_IN_A_BATCH // tasks.roots.shape[1], 1)
    count = min(len(order) // HELD_OUT, 4 * at_once)
    held_out, training = tasks.of(order[: count or None]), order[count:]
    means = [np.zeros_like(own) for own in layers]
    squares = [np.zeros_like(own) for own in layers]
    best, losses = layers, [np.inf]
    for step in range(1, STEPS + 1):
        gradient = loss_and_gradient(layers, tasks.of(rng.permutation(training)[:at_once]))[1]
        pace = PACE * float(np.cos(np.pi / 2 * step / STEPS)) ** 2
        means = [0.9 * mean + 0.1 * own for mean, own in zip(means, gradient, strict=True)]
        squares = [0.99 * square + 0.01 * own**2 for square, own in zip(squares, gradient, strict=True)]
        unbiased = pace * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        layers = layers._replace(weights=(1 - DECAY * pace) * layers.weights)
        layers = Layers(*(p - unbiased * m / (s**0.5 + 1e-8) for p, m, s in zip(layers, means, squares, strict=True)))
        if step % CHECK_EVERY == 0:
            progress("Training the network", step, STEPS)
            loss = loss_and_gradient(layers, held_out)[0]
            best = layers if loss < min(losses) else best
            losses.append(loss)
            if len(losses) > PATIENCE and min(losses) > min(losses[:-PATIENCE]) - LEAST_GAIN:
                break
    return best
