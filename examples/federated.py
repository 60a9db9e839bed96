"""A federated method that counts its messages. Run it to draw regret against those."""

from dataclasses import dataclass

import numpy as np

import banditmeta as bm


@dataclass(frozen=True)
class Federated:
    """Each task is a client, which sends its new rows' sums to a server after every `period` rounds."""

    period: int = 10

    def start_population(self, prior, setting, rng=None) -> "Clients":
        return Clients(self.period, setting.n_tasks, setting.dim)


class Clients:
    """Each plays greedily on a ridge fit of what the server last told it, and of its own rows since."""

    def __init__(self, period: int, n_tasks: int, dim: int) -> None:
        self.period = period
        self.server = np.eye(dim, dim + 1)  # Sums of x·[x, y], which begin as the ridge.
        self.told = np.tile(self.server, (n_tasks, 1, 1))
        self.unsent = np.zeros_like(self.told)
        self.rounds = np.zeros(n_tasks, dtype=int)
        self.counters = {"messages": 0}

    def choose(self, tasks, arms, available):
        sums = self.told[tasks] + self.unsent[tasks]
        scores = (arms @ np.linalg.solve(sums[..., :-1], sums[..., -1:]))[..., 0]
        return np.where(True if available is None else available, scores, -np.inf).argmax(axis=1)

    def update(self, tasks, features, rewards):
        self.unsent[tasks] += features[:, :, None] * np.column_stack([features, rewards])[:, None, :]
        self.rounds[tasks] += 1
        due = tasks[self.rounds[tasks] % self.period == 0]
        self.server += self.unsent[due].sum(axis=0)
        self.told[due], self.unsent[due] = self.server, 0
        self.counters["messages"] += 2 * len(due)  # One up, and one down.


def study_of(periods: list[int], repeats: int) -> bm.Study:
    alike = bm.Gaussian(dim=20, rank=0, mean_norm=1, new_tasks=20, rounds=100, protocol="concurrent")
    method = bm.Method("federated", None, Federated())
    return bm.Study(alike, [method], repeats=repeats, sweep={"policy.period": periods})


def draw(summary, axes) -> None:
    axes.errorbar(summary["messages"], summary["regret"], summary["ci_high"] - summary["regret"], marker="o")
    axes.set(xscale="log", xlabel="Messages per task", ylabel="Regret per task", ylim=(0, None))


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    draw(bm.run(study_of([1, 2, 5, 10, 20, 50, 100], repeats=10)).summary(), plt.gca())
    plt.show()
