"""How the tasks of a world are related."""

import numpy as np

from banditmeta._support.checks import Array

KINDS = ("low rank", "clustered", "sparse", "unrelated", "alike")


class Tastes:
    """Weights w = mean + centre + root·ε on d standard features, with E‖w‖² = 1.

    Attributes
    ----------
    mean : (d,)
    centres : (C, d)
        A task takes one of them, with uneven `chances`. Unless tasks are clustered, there is one, at zero.
    root : (d, k)
    """

    def __init__(self, kind: str, shared_mean: bool, d: int, rng: np.random.Generator) -> None:
        few = int(rng.integers(2, min(d, 6) + 1))
        mean = rng.standard_normal(d)
        centres = np.zeros((1, d))
        root = np.eye(d)
        if kind == "low rank":  # Nearly: the directions fade, and a faint tail is left.
            root = np.hstack([rng.standard_normal((d, few)) * 0.8 ** np.arange(few), 0.1 * root])
        elif kind == "clustered":
            centres = rng.standard_normal((few, d))
            root = 0.2 * root
        elif kind == "sparse":
            matters = rng.permutation(d) < min(few, d // 2)
            mean = mean * matters
            root = root[:, matters]
        self.chances = rng.dirichlet(np.full(len(centres), 4.0))
        centres = centres - self.chances @ centres

        common = 0.99 if kind == "alike" else 0.5 * shared_mean
        scale = np.sqrt((1 - common) / (self.chances @ np.sum(centres**2, axis=1) + np.sum(root**2)))
        self.mean = np.sqrt(common) * mean / np.linalg.norm(mean)
        self.centres = scale * centres
        self.root = scale * root

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Some tasks' weights, and the points that they drift about: (count, d) each."""
        anchors = self.mean + rng.choice(self.centres, count, p=self.chances)
        return anchors + rng.standard_normal((count, self.root.shape[1])) @ self.root.T, anchors
