"""A task for each pair of classes: one image of each is on offer, and that of the higher class pays 1.

Yang, Hu, Lee and Du (2021) and Lin, Moothedath and Vaswani (2024) play MNIST's digits so. Departures: the default
images are Debian's dataset-fashion-mnist, and `data` may name a folder of MNIST's own files. The features
are a constant and the leading principal components, not all 784 pixels, since most methods keep d² numbers for a task.
"""

import gzip
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import ClassVar

import numpy as np

import banditmeta as bm


@dataclass(frozen=True)
class ImagePairs:
    """A fifth of the images give the components and the past logs, of the same pairs. The others are played."""

    data: str = "/usr/share/datasets/fashion-mnist"
    dim: int = 50
    past_rounds: int = 100
    rounds: int = 200

    knows_truth: ClassVar = False
    protocol: ClassVar = "concurrent"

    def _read(self, name: str, header: int) -> np.ndarray:
        path = Path(self.data, f"t10k-{name}-ubyte.gz")
        if not path.is_file():
            raise ValueError(f"there is no {path}; install Debian's dataset-fashion-mnist, or set data")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    @cached_property
    def dataset(self) -> tuple[np.ndarray, np.ndarray]:
        labels = self._read("labels-idx1", 8)
        return self._read("images-idx3", 16).reshape(len(labels), -1), labels

    def sample(self, rng: np.random.Generator) -> "World":
        return World(self, rng)


class World:
    true_prior = None

    def __init__(self, settings: ImagePairs, rng: np.random.Generator) -> None:
        pixels, self.labels = settings.dataset
        self.rounds = settings.rounds
        self.is_past = rng.random(len(pixels)) < 0.2
        centred = pixels - pixels[self.is_past].mean(axis=0)
        axes = np.linalg.eigh(np.cov(centred[self.is_past].T)).eigenvectors[:, ::-1][:, : settings.dim - 1]
        components = centred @ axes
        self.features = np.column_stack([np.ones(len(pixels)), components / components[self.is_past].std()])
        images, pays = self.offers(self.is_past, settings.past_rounds, rng)
        task = np.repeat(np.arange(len(images)), settings.past_rounds)
        self.logs = bm.TaskLogs(task, self.features[images[..., 0].ravel()], pays[..., 0].ravel())

    def offers(self, among: np.ndarray, rounds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each task's two images in each round, in random order, and what they pay: (tasks, rounds, 2) each."""
        classes = [np.flatnonzero(among & (self.labels == own)) for own in np.unique(self.labels)]
        images = np.array([[rng.choice(own, rounds) for own in pair] for pair in combinations(classes, 2)]).mT
        images = rng.permuted(images, axis=2)
        labels = self.labels[images]
        return images, 1.0 * (labels == labels.max(axis=2, keepdims=True))

    def episode(self, rng: np.random.Generator) -> "Episode":
        return Episode(self.features, *self.offers(~self.is_past, self.rounds, rng))


class Episode:
    shared_offers = True

    def __init__(self, features: np.ndarray, images: np.ndarray, pays: np.ndarray) -> None:
        self.features = features
        self.images = images
        self.pays = pays
        self.round = -1

    def subset(self, tasks: np.ndarray) -> "Episode":
        return Episode(self.features, self.images[tasks], self.pays[tasks])

    def offer(self) -> tuple[np.ndarray, None]:
        self.round += 1
        return self.features[self.images[:, self.round]], None

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards = self.pays[np.arange(len(choices)), self.round, choices]
        return rewards, 1 - rewards
