"""A network of one hidden layer, trained by the tasks' marginal likelihood (Harrison, Sharma and Pavone 2018).

For a task's rows it gives features F and a mean m. What a linear fit left of the rewards is then taken to be

    r = m + Fα + noise        α ~ N(0, I)        so  r ~ N(m, K)  for  K = FFᵀ + σ²I

With a = K⁻¹(r − m), the log-likelihood has the gradient a in m, and (aaᵀ − K⁻¹)F in F. Adam climbs it on batches of
tasks, and the step at which some held-out tasks were likeliest is kept.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.progress import progress
from banditmeta._support.solves import woodbury
from banditmeta.data.splits import task_folds
from banditmeta.learners.settings import Settings
from banditmeta.model.basis import Network
from banditmeta.model.likelihoods.bernoulli import softplus

ROWS_IN_A_BATCH = 1000
#: At most one task in this many is held out. They are scored every this many steps, until this many bring no gain.
HELD_OUT, CHECK_EVERY, PATIENCE = 7, 25, 10
#: In log-likelihood for each row, less than this is no gain.
LEAST_GAIN = 0.003
#: A combination of outputs is dropped if it explains less than this share of the noise.
LEAST_SIGNAL = 0.01


class TaskRows(NamedTuple):
    """Some tasks' rows: standardised `inputs` (T, n, d), residuals (T, n), and the roots of their weights (T, n).

    Padding has the weight 0.
    """

    inputs: Array
    residuals: Array
    roots: Array

    def of(self, tasks: Indices) -> "TaskRows":
        return TaskRows(self.inputs[tasks], self.residuals[tasks], self.roots[tasks])


class Layers(NamedTuple):
    """[F m] = [softplus(x·weights + biases), x, 1]·outputs. The direct paths spare the units the linear part."""

    weights: Array
    biases: Array
    outputs: Array
    log_noise2: Array

    def feed(self, inputs: Array) -> Array:
        """What the outputs are linear in."""
        return np.column_stack([softplus(inputs @ self.weights + self.biases), inputs, np.ones_like(inputs[:, 0])])


def loss_and_gradient(layers: Layers, batch: TaskRows) -> tuple[float, Layers]:
    """The negative log-likelihood of a row, but for a constant. Its gradient in F and m comes from `woodbury`."""
    T, n, d = batch.inputs.shape
    k = layers.outputs.shape[1] - 1
    noise2 = np.exp(layers.log_noise2)
    count = np.count_nonzero(batch.roots)
    inputs = batch.inputs.reshape(T * n, d)
    hidden = len(layers.biases)
    feed = layers.feed(inputs)
    out = (feed @ layers.outputs).reshape(T, n, k + 1) * batch.roots[..., None]
    terms = np.dstack([batch.residuals * batch.roots - out[..., k], out[..., :k]]).astype(float)
    diagonal = np.empty((T, n))
    loss = woodbury(terms, np.full((T, n), 1 / float(noise2)), np.empty((T, k)), diagonal) + count * layers.log_noise2
    a = terms[..., 0]

    by_out = (np.dstack([terms[..., 1:], -a]) * batch.roots[..., None] / count).astype(out.dtype)
    by_out = by_out.reshape(T * n, k + 1)
    by_sums = by_out @ layers.outputs[:hidden].T * (1 - np.exp(-feed[:, :hidden]))  # Softplus's slope.
    by_noise = noise2 * float(np.sum(diagonal, where=batch.roots != 0))
    gradient = Layers(inputs.T @ by_sums, by_sums.sum(axis=0), feed.T @ by_out, by_noise / (2 * count))
    return float(loss / (2 * count)), gradient


def train_network(X: Array, residuals: Array, roots: Array, directions: Array, settings: Settings) -> Network:
    """From tasks' features X (T, n, d) and the rest of a `TaskRows`. Half of the units start along `directions`."""
    rng = np.random.default_rng(settings.seed)
    hidden = settings.hidden_units
    rows = X[roots > 0]
    centre = rows.mean(axis=0)
    scale = np.divide(1, rows.std(axis=0), out=np.zeros_like(centre), where=np.ptp(rows, axis=0) > 0)
    size = np.sqrt(np.mean((residuals * roots)[roots > 0] ** 2)) or 1.0
    roots = roots / np.sqrt(np.mean(roots[roots > 0] ** 2))
    tasks = TaskRows(*(part.astype(np.float32) for part in ((X - centre) * scale, residuals / size, roots)))
    inputs = (rows - centre) * scale
    first = _first_layers(inputs, directions * rows.std(axis=0)[:, None], settings, rng)
    layers = _trained(first, tasks, settings, rng)

    units, direct = np.hsplit(layers.feed(inputs), [hidden])
    nonlinear = units @ layers.outputs[:hidden]
    nonlinear -= direct @ np.linalg.lstsq(direct, nonlinear)[0]
    variances, axes = np.linalg.eigh(nonlinear.T @ nonlinear / len(rows))
    kept = variances >= min(LEAST_SIGNAL * np.exp(layers.log_noise2), variances[-1])
    # A unit with no input is a constant, which logs without an intercept lack.
    weights = np.column_stack([scale[:, None] * layers.weights, np.zeros(len(scale))])
    biases = np.append(layers.biases, 0) - centre @ weights
    outputs = layers.outputs[:hidden] @ axes[:, kept]
    constant = layers.outputs[-1] @ axes[:, kept] - (centre * scale) @ layers.outputs[hidden:-1] @ axes[:, kept]
    return Network(weights, biases, np.vstack([outputs, constant / np.log(2)]))


def _first_layers(inputs: Array, directions: Array, settings: Settings, rng: np.random.Generator) -> Layers:
    hidden = settings.hidden_units
    d = inputs.shape[1]
    weights = rng.standard_normal((d, hidden))
    weights[:, ::2] = directions @ rng.standard_normal((directions.shape[1], hidden // 2))
    weights *= 1.5 / np.maximum((inputs @ weights).std(axis=0), 1e-9)
    outputs = 0.03 * rng.standard_normal((hidden + d + 1, settings.network_outputs + 1))
    outputs[hidden:] = 0
    return Layers(*(part.astype(np.float32) for part in (weights, rng.normal(0, 1.5, hidden), outputs, np.zeros(()))))


def _trained(layers: Layers, tasks: TaskRows, settings: Settings, rng: np.random.Generator) -> Layers:
    """Adam, with early stopping. A single task is its own held-out set."""
    steps = settings.network_steps
    at_once = max(ROWS_IN_A_BATCH // tasks.roots.shape[1], 1)
    every = np.arange(len(tasks.roots))
    folds = task_folds(len(every), settings.seed, folds=max(HELD_OUT, len(every) // (4 * at_once)), enough=1)
    held_out = tasks.of(every[folds[0]] if folds else every)
    training = every[~folds[0]] if folds else every
    means = list(map(np.zeros_like, layers))
    squares = list(map(np.zeros_like, layers))
    best, losses = layers, [np.inf]
    for step in range(1, steps + 1):
        gradient = loss_and_gradient(layers, tasks.of(rng.permutation(training)[:at_once]))[1]
        rate = settings.learning_rate * float(np.cos(np.pi / 2 * step / steps)) ** 2
        means = [0.9 * mean + 0.1 * g for mean, g in zip(means, gradient, strict=True)]
        squares = [0.99 * square + 0.01 * g**2 for square, g in zip(squares, gradient, strict=True)]
        unbiased = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        layers = layers._replace(weights=(1 - settings.weight_decay * rate) * layers.weights)
        layers = Layers(*(p - unbiased * m / (s**0.5 + 1e-8) for p, m, s in zip(layers, means, squares, strict=True)))
        if step % CHECK_EVERY == 0:
            progress("Training the network", step, steps)
            loss = loss_and_gradient(layers, held_out)[0]
            best = layers if loss < min(losses) else best
            losses.append(loss)
            if len(losses) > PATIENCE and min(losses) > min(losses[:-PATIENCE]) - LEAST_GAIN:
                break
    return best
