"""LinUCB with one shared weight vector: decisions (choose and update) per second"""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import numpy as np
from coba.learners import LinUCBLearner
from contextualbandits.linreg import LinearRegression
from mabwiser.mab import MAB, LearningPolicy

import banditmeta as bm
from benchmarks.measure import fastest, header, require, row

ALPHA, ROUNDS, TASKS, CHECKED, RANK = 0.5, 100, 200, 20, 5

#: Plays one task: arms (rounds, K, d) and their rewards (rounds, K) in, each round's choice out.
Solo = Callable[[np.ndarray, np.ndarray], Iterator[int]]


def contextualbandits(arms: np.ndarray, rewards: np.ndarray, *, use_float: bool) -> Iterator[int]:
    model = LinearRegression(lambda_=1.0, fit_intercept=False, method="sm", use_float=use_float)
    for X, y in zip(arms, rewards, strict=True):
        yield (best := int(model.predict_ucb(X, alpha=ALPHA).argmax()))
        model.partial_fit(X[best : best + 1], y[best : best + 1])


def mabwiser(arms: np.ndarray, rewards: np.ndarray) -> Iterator[int]:
    # It keeps a model for each arm, so the shared model is its only arm, and our arms are its contexts.
    model = MAB([0], LearningPolicy.LinUCB(alpha=ALPHA, l2_lambda=1.0))
    model.fit([0], [0.0], np.zeros((1, arms.shape[2])))
    for X, y in zip(arms, rewards, strict=True):
        yield (best := int(np.argmax([scores[0] for scores in model.predict_expectations(X)])))
        model.partial_fit([0], y[best : best + 1], X[best : best + 1])


def coba(arms: np.ndarray, rewards: np.ndarray) -> Iterator[int]:
    model = LinUCBLearner(alpha=ALPHA, features=["a"])
    for X, y in zip(arms.tolist(), rewards, strict=True):
        action, probability = model.predict(None, X)[:2]
        yield (best := X.index(action))
        model.learn(None, action, y[best], probability)


def plain_numpy(arms: np.ndarray, rewards: np.ndarray) -> Iterator[int]:
    """Sherman-Morrison, with no checks and no random ties."""
    inverse, w = np.eye(arms.shape[2]), np.zeros(arms.shape[2])
    for X, y in zip(arms, rewards, strict=True):
        P = X @ inverse
        variance = np.vecdot(P, X)
        yield (best := int((X @ w + ALPHA * np.sqrt(variance)).argmax()))
        gain = P[best] / (1 + variance[best])
        w += gain * (y[best] - X[best] @ w)
        inverse -= np.outer(gain, P[best])


def one_task(arms: np.ndarray, rewards: np.ndarray, *, prior: bm.Prior) -> Iterator[int]:
    agent = bm.LinUCB(alpha=ALPHA).start(prior, rng=0)
    for X, y in zip(arms, rewards, strict=True):
        yield (best := agent.choose(X))
        agent.update(X[best], y[best])


def each_task(play: Solo, arms: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    return np.array([list(play(X, y)) for X, y in zip(arms, rewards, strict=True)]).T


def batched(prior: bm.Prior, arms: np.ndarray, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """The seconds and the choices. Each round's arms are copied first, off the clock: they reach the agent from
    the cache, as they do from an environment, and as the peers' small arrays do."""
    start = perf_counter()
    agent = bm.LinUCB(alpha=ALPHA).start_batch(prior, TASKS, rng=0)
    seconds, tasks, choices = perf_counter() - start, np.arange(TASKS), []
    for stored, y in zip(arms, rewards, strict=True):
        X = stored.copy()
        start = perf_counter()
        choices.append(best := agent.choose(X))
        agent.update(X[tasks, best], y[tasks, best])
        seconds += perf_counter() - start
    return seconds, np.array(choices)


def compare(dim: int, n_arms: int) -> None:
    rng = np.random.default_rng(0)
    B = np.linalg.qr(rng.standard_normal((dim, RANK))).Q
    arms = rng.standard_normal((ROUNDS, TASKS, n_arms, dim))
    expected = np.matvec(arms, rng.standard_normal((TASKS, RANK)) @ B.T / np.sqrt(RANK))
    rewards = expected + rng.standard_normal((ROUNDS, TASKS, 1))
    few = [np.ascontiguousarray(values[:, :CHECKED].swapaxes(0, 1)) for values in (arms, rewards)]
    full, thin = bm.Prior(np.zeros(dim), np.eye(dim), 1.0), bm.Prior(np.zeros(dim), B, 1.0)

    def regret(choices: np.ndarray) -> float:
        chosen = np.take_along_axis(expected[:, :CHECKED], choices[:, :CHECKED, None], axis=2)
        return float((expected[:, :CHECKED].max(axis=2) - chosen[..., 0]).sum() / CHECKED)

    peers: dict[str, Solo] = {
        "contextualbandits, float64": partial(contextualbandits, use_float=False),
        "contextualbandits, float32": partial(contextualbandits, use_float=True),
        "MABWiser": mabwiser,
        "coba": coba,
    }
    solos = {**peers, "plain NumPy loop": plain_numpy, "banditmeta, one task": partial(one_task, prior=full)}
    players = {name: partial(fastest, partial(each_task, play, *few), 1) for name, play in solos.items()}
    players["banditmeta, batched"] = partial(batched, full, arms, rewards)
    players[f"banditmeta, batched, rank {RANK}"] = partial(batched, thin, arms, rewards)
    # The players take turns, so that a slow spell of the machine falls on all alike.
    turns = [{name: play() for name, play in players.items()} for _ in range(12)]
    timed = {name: min((turn[name] for turn in turns), key=lambda result: result[0]) for name in players}
    speeds = {name: choices.size / seconds for name, (seconds, choices) in timed.items()}
    regrets = {name: regret(choices) for name, (_, choices) in timed.items()}

    # The thin prior is another model: the plain loop on the projected arms is its check.
    wanted = dict.fromkeys(timed, regrets["plain NumPy loop"])
    wanted[f"banditmeta, batched, rank {RANK}"] = regret(each_task(plain_numpy, few[0] @ B, few[1]))
    best_peer = max(speeds[name] for name in peers)
    for name, speed in speeds.items():
        require(abs(regrets[name] / wanted[name] - 1) < (0.02 if "32" in name else 1e-9), f"{name}'s regret differs")
        row(f"d={dim}, {n_arms} arms", name, f"{speed:,.0f}", f"{speed / best_peer:.2f}", f"{regrets[name]:.2f}")
    floor = TASKS / fastest(partial(rng.standard_normal, arms.shape[1:]), 20)[0]
    row(f"d={dim}, {n_arms} arms", "the floor: drawing the arms", f"{floor:,.0f}", f"{floor / best_peer:.2f}", "")


def main() -> None:
    header("problem", "player", "decisions/s", "× fastest peer", "regret")
    compare(20, 10)
    compare(50, 20)
