"""Choices of an electricity supplier, beside xlogit and a mixed logit of full covariance (needs BANDITMETA_DATA)"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import qmc

import banditmeta as bm
from benchmarks.measure import fastest, header, row

FEATURES = ["price", "contract_years", "local", "well_known", "time_of_day", "seasonal"]
KNOWN, FOLDS = 8, 4
#: As a user would run it, with its default number of draws.
XLOGIT = f"""
import sys, numpy, pandas, xlogit
rows = pandas.read_csv(sys.argv[1])
slate = rows.groupby(["customer", "question"]).ngroup()
model = xlogit.MixedLogit()
model.fit(rows[{FEATURES}], rows["chosen"], {FEATURES}, rows.groupby(slate).cumcount(), slate,
          dict.fromkeys({FEATURES}, "n"), panels=rows["customer"], verbose=0)
numpy.save(sys.argv[2], model.coeff_)
"""


def _customers(rows: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each one's arms (questions, 4, 6), and the positions that they took."""
    return [
        (own[FEATURES].to_numpy(float).reshape(-1, 4, len(FEATURES)), own["chosen"].to_numpy().reshape(-1, 4).argmax(1))
        for _, own in rows.groupby("customer")
    ]


def _normals(count: int) -> np.ndarray:
    return qmc.MultivariateNormalQMC(np.zeros(len(FEATURES)), seed=0).random(count)


def _full_covariance(rows: pd.DataFrame, start: np.ndarray) -> np.ndarray:
    """[mean, root] (6, 7), by maximum simulated likelihood."""
    customers, draws = _customers(rows), np.column_stack([np.ones(2048), _normals(2048)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, total, slopes = point.reshape(start.shape) @ draws.T, 0.0, np.zeros((len(FEATURES), len(draws)))
        for X, taken in customers:
            logs = log_softmax(X @ weights, axis=1)
            joint = logs[np.arange(len(X)), taken].sum(axis=0)
            scores = X[np.arange(len(X)), taken].sum(axis=0)[:, None] - np.tensordot(X, np.exp(logs), [(0, 1)] * 2)
            total, slopes = total - logsumexp(joint), slopes - scores * softmax(joint)
        return total, (slopes @ draws).ravel()

    return minimize(loss, start.ravel(), jac=True, method="BFGS", options={"gtol": 0.05}).x.reshape(start.shape)


def _of_population(population: np.ndarray, rows: pd.DataFrame) -> list[tuple[float, float]]:
    """The log-likelihood of each choice after the first few, without those and given them, by importance sampling."""
    weights, found = population[:, :1] + population[:, 1:] @ _normals(2**15).T, []
    for X, taken in _customers(rows):
        logs = log_softmax(X @ weights, axis=1)[np.arange(len(X)), taken]
        chances = np.exp(logs[KNOWN:])
        found += zip(np.log(chances.mean(axis=1)), np.log(chances @ softmax(logs[:KNOWN].sum(axis=0))), strict=True)
    return found


def _of_prior(prior: bm.Prior, rows: pd.DataFrame) -> list[tuple[float, float]]:
    found = []
    for _, own in rows.groupby("customer"):
        slates = [(arms[FEATURES], int(arms["chosen"].argmax())) for _, arms in own.groupby("question")]
        agents = bm.BayesGreedy().start(prior), bm.BayesGreedy().start(prior)
        for arms, taken in slates[:KNOWN]:
            agents[1].update_choice(arms, taken)
        found += [np.log([agent.predict(arms)[taken] for agent in agents]) for arms, taken in slates[KNOWN:]]
    return found


def _seconds(*arguments: object) -> float:
    return fastest(lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True), 1)[
        0
    ]


def main() -> None:
    rows = pd.read_csv(Path(os.environ["BANDITMETA_DATA"], "electricity.csv"))
    names = ["`banditmeta fit`", "xlogit, independent weights", "full covariance"]
    scores: list[list[tuple[float, float]]] = [[], [], []]
    seconds = np.zeros((FOLDS, 3))
    with TemporaryDirectory() as folder:
        past, prior, coefficients = (Path(folder, name) for name in ("past.csv", "prior.json", "xlogit.npy"))
        for fold in range(FOLDS):
            is_held = rows["customer"] % FOLDS == fold
            rows[~is_held].to_csv(past, index=False)
            flags = "--task=customer", "--reward=chosen", "--slate=question", f"--out={prior}"
            seconds[fold, :2] = (
                _seconds("-m", "banditmeta", "fit", past, *flags),
                _seconds("-c", XLOGIT, past, coefficients),
            )
            mean, deviations = np.load(coefficients).reshape(2, -1)
            independent = np.column_stack([mean, np.diag(deviations)])
            seconds[fold, 2], full = fastest(lambda: _full_covariance(rows[~is_held], independent), 1)  # noqa: B023
            scores[0] += _of_prior(bm.Prior.load(prior), rows[is_held])
            scores[1] += _of_population(independent, rows[is_held])
            scores[2] += _of_population(full, rows[is_held])
    header("model", "none known", f"{KNOWN} known", "seconds")
    for name, own, time in zip(names, scores, np.median(seconds, axis=0), strict=True):
        row(name, *(f"{value:.3f}" for value in np.mean(own, axis=0)), f"{time:.1f}")
