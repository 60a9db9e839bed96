"""A small transformer that is trained on past tasks, and then chooses in context. It needs PyTorch.

Run it with `python in_context.py`. The learner returns the network, and its policy takes that in place of a prior.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import banditmeta as bm


class Network(nn.Module):
    """From a task's rows, its weights as they seem before each row and after the last: (tasks, rows + 1, d)."""

    def __init__(self, dim: int, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * dim + 1, width)
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(width, dim)

    def forward(self, X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        rows = torch.cat([X, X * y[..., None], y[..., None]], dim=-1)
        tokens = self.embed(nn.functional.pad(rows, (0, 0, 1, 0)))  # A blank row comes first.
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        return self.head(self.encoder(tokens, mask, is_causal=True))


@dataclass(frozen=True)
class Pretrain:
    """Learns to predict each reward from its task's earlier rows."""

    steps: int = 1000
    rows: int = 20

    def fit(self, logs: bm.TaskLogs) -> Network:
        rng = np.random.default_rng(0)
        torch.manual_seed(0)
        network = Network(logs.dim)
        optimiser = torch.optim.AdamW(network.parameters(), 2e-3)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.steps)
        for _ in range(self.steps):
            tasks = rng.integers(logs.n_tasks, size=(32, 1))
            order = rng.permutation(max(logs.counts.max(), self.rows))[: self.rows]
            rows = logs.starts[tasks] + order % logs.counts[tasks]
            X, y = (torch.tensor(values[rows], dtype=torch.float32) for values in (logs.features, logs.reward))
            loss = ((network(X, y)[:, :-1] * X).sum(dim=-1) - y).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        return network.requires_grad_(False)


class InContext:
    def start(self, network: Network, rng: np.random.Generator | None = None) -> "Agent":
        return Agent(network)


class Agent:
    """Its only memory is its rows. The network never changes."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.rows = torch.zeros(1, 0, network.head.out_features + 1)

    @property
    def weights(self) -> np.ndarray:
        return self.network(self.rows[..., :-1], self.rows[..., -1])[0, -1].numpy()

    def choose(self, arms: np.ndarray) -> int:
        return int(np.argmax(arms @ self.weights))

    def update(self, features: np.ndarray, reward: float) -> None:
        self.rows = torch.cat([self.rows, torch.tensor([[[*features, reward]]], dtype=torch.float32)], dim=1)


if __name__ == "__main__":
    tasks = bm.Gaussian(dim=10, rank=2, past_tasks=2000, past_rounds=20, new_tasks=100, rounds=20)
    methods = ["random", "no-transfer", "empirical-bayes", bm.Method("in-context", Pretrain(), InContext())]
    print(bm.compare(tasks, methods, repeats=3).summary()[["method", "regret", "ci_low", "ci_high"]])
