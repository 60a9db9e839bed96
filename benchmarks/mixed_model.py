"""The mixed-model fit at d=10, with 200 tasks of 20 rows"""

import warnings
from functools import partial

from statsmodels.regression.mixed_linear_model import MixedLM

import banditmeta as bm
from benchmarks.measure import fastest, header, require, row


def statsmodels(logs: bm.TaskLogs) -> float:
    with warnings.catch_warnings(action="ignore"):
        return float(MixedLM(logs.reward, logs.features, logs.task, exog_re=logs.features).fit(reml=False).llf)


def main() -> None:
    header("true covariance", "fit", "seconds", "× ours", "log-likelihood")
    for name, tail in (("rank 3", 0.0), ("rank 3 and a tail of 0.3", 0.3)):
        logs = bm.Gaussian(dim=10, tail_std=tail).sample(0).logs
        ours, prior = fastest(partial(bm.EmpiricalBayes(rank=10).fit, logs), 5)
        theirs, likelihood = fastest(partial(statsmodels, logs), 1)
        reached = prior.diagnostics["log_likelihood"]
        require(reached >= likelihood - 1e-6, "our likelihood is lower")
        row(name, "`EmpiricalBayes(rank=10)`", f"{ours:.3f}", "1", f"{reached:.4f}")
        row(name, "statsmodels `MixedLM`", f"{theirs:.3f}", f"{theirs / ours:.0f}", f"{likelihood:.4f}")
