"""What the published algorithms are told: the facts that their papers take as known, true or fitted."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.logs import TaskLogs
from banditmeta.learners import Auto, EmpiricalBayes
from banditmeta.learners.features import learn_features
from banditmeta.learners.scaler import Scaler, feature_moment
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior


@dataclass(frozen=True)
class Briefing:
    """The learner of the named published methods: the true prior where it is known, and else a fit of the past logs.

    The papers assume centred rewards, and features of one scale. So a fit also tells how to make them so. Its prior's
    `briefing` has the map `forward` for the features, the rewards' `level` and `unit`, and the `facts` in those units.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> Briefing().fit(logs).briefing["facts"]["rank"]
    2
    """

    is_briefing: ClassVar = True

    @property
    def takes_truth(self) -> bool:
        return True

    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings()).changed(feedback=None)  # The papers have no choices.
        units = Scaler.standardised(logs)
        standard = logs.with_reward(units.reward).with_features(logs.features @ units.forward, None)
        found = EmpiricalBayes().fit(standard)
        # Weights may be huge along a direction in which the features hardly vary. Only their effect on rewards counts.
        values, vectors = np.linalg.eigh(feature_moment(standard))
        root = (vectors * np.sqrt(values.clip(0) / (values.mean() or 1))).T
        whole = over_profiles(found, logs.profiles)
        felt = Prior(root @ whole.mean, root @ whole.factor, found.noise, rank=found.rank)
        known = facts(felt) | {"rank": facts(found)["rank"]}
        told = {"forward": units.forward, "level": units.offset, "unit": units.reward_scale, "facts": known}
        prior = units.prior(found.factor, found.noise, mean=found.mean, rank=found.rank)
        if found.profile_effect is not None:
            effect = units.reward_scale * units.forward @ found.profile_effect
            prior = replace(prior, profile_effect=effect, profile_mean=found.profile_mean)
        return replace(prior, briefing=told)


@dataclass(frozen=True, kw_only=True)
class MixtureBriefing(Auto, Briefing):
    """For `MixTS`: the true prior where it is known. Otherwise, or with any setting changed, `Auto`'s mixture.

    Examples
    --------
    >>> MixtureBriefing(components=2).fit(bm.Gaussian(dim=4, clusters=2).sample(0).logs).diagnostics["components"]
    2
    """

    likelihood: str | None = "gaussian"
    drift: float | None = 0
    representation: str | None = "linear"

    @property
    def takes_truth(self) -> bool:
        return vars(self) == vars(MixtureBriefing())

    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """A mixed model even for implicit feedback, since `MixTS` takes no other."""
        settings = Settings(seed=self.seed)
        return self.mixed_model(settings, learn_features(logs, settings), None)


def over_profiles(prior: Prior, profiles: Array | None) -> Prior:
    """For an algorithm that reads no profiles: what they explain is one more way in which tasks differ."""
    if profiles is None or prior.profile_effect is None:
        return prior
    shifts = prior.model.summary.shifts(profiles)
    _, sizes, axes = np.linalg.svd(shifts - shifts.mean(axis=0), full_matrices=False)
    by_profile = (axes.T * sizes / np.sqrt(len(shifts)))[:, sizes > 1e-9 * sizes.max()]
    rank = min(prior.rank + by_profile.shape[1], prior.dim)
    return Prior(prior.mean + shifts.mean(axis=0), np.hstack([by_profile, prior.factor]), prior.noise, rank=rank)


def facts(prior: Prior) -> dict[str, float]:
    """`norm` bounds ‖w‖ for 19 tasks in 20. A shared mean outside the subspace adds one to the rank."""
    mean = prior.mean
    variances = np.linalg.eigvalsh(prior.covariance).clip(0)
    outside = np.linalg.norm(mean - prior.basis @ (prior.basis.T @ mean)) > 0.1 * np.sqrt(variances.sum())
    return {
        "rank": max(prior.rank + int(outside), 1),
        "noise": prior.noise,
        "norm": float(np.sqrt(mean @ mean + variances.sum()) + 2.5 * np.sqrt(variances[-1])) or prior.noise,
        "mean_std": float(np.sqrt(np.mean(mean**2))),
        "task_std": float(np.sqrt(variances.mean())),
    }


def covariance_facts(prior: Prior, profiles: Array | None, units: dict[str, Any], *, given: bool) -> dict[str, Any]:
    """In a briefing's `units`: the tasks' covariance, `given` their profiles or not, and the size of those' effect."""

    def standard(weights: Array) -> Array:
        return np.asarray(np.linalg.lstsq(units["forward"], weights)[0] / units["unit"] if units else weights)

    root = standard((prior if given else over_profiles(prior, profiles)).factor)
    effect: Array = np.zeros(1)
    if profiles is not None and prior.profile_effect is not None:
        effect = standard(prior.profile_effect * profiles.std(axis=0))
    return {"task_cov": root @ root.T, "effect_std": float(np.sqrt(np.mean(effect**2)))}
