"""Few-shot risk theory and optimal eigen-weighting (Sun, Narang, Gulluk, Oymak and Fazel 2021).

Arrays in, arrays out. `task_cov` is Σ_T, `feature_cov` is Σ_F, `noise` is σ, and `shots` is the number m of
samples of the new task. A representation is a (d, R) matrix Λ. The two covariances need not commute.
"""

from banditmeta.learners.eigen_weighting import optimal_representation, optimal_theta
from banditmeta.learners.weighting.covariances import (
    Reduction,
    alignment,
    canonical_covariance,
    effective_rank,
    reduction,
)
from banditmeta.learners.weighting.interpolator import interpolate
from banditmeta.learners.weighting.theory import risk

__all__ = [
    "Reduction", "alignment", "canonical_covariance", "effective_rank", "interpolate", "optimal_representation",
    "optimal_theta", "reduction", "risk",
]  # fmt: skip
