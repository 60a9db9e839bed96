"""Variance-based information-directed sampling (Russo and Van Roy 2018).

Let μ_a be an arm's expected reward, and a* the best arm. Over draws from the posterior, an arm has

    regret Δ_a = E max μ − E μ_a        information v_a = Var E[μ_a | a*]

The policy plays the mix of arms with the least (E Δ)²/E v. Two arms are always enough for that.
"""

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.compiled import compiled
from banditmeta.inference.arms import Arms
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.policies.slates import Rankings
from banditmeta.policies.thompson import NUMBERS_AT_ONCE, SLATE_DRAWS, thompson_rankings


def information_rankings(belief: Posterior | Mixture, arms: Arms, available: Mask | None = None) -> Rankings:
    """Two for each task. Each has one of the two arms first, and then the others by their expected rewards."""
    M, K = arms.features.shape[:2]
    available = np.ones((M, K), dtype=bool) if available is None else available
    scores, chances = np.empty((M, 2, K)), np.empty((M, 2))
    for tasks in np.array_split(np.arange(M), min(1 + M * K * SLATE_DRAWS // NUMBERS_AT_ONCE, M)):
        draws = thompson_rankings(belief.subset(tasks), arms[tasks], 1.0)
        rewards = np.ascontiguousarray(belief.likelihood.mean(draws.scores), dtype=float)
        regret, information = _regret_and_information(rewards, np.ascontiguousarray(draws.chances), available[tasks])
        pairs, chances[tasks] = _best_pairs(regret, information)
        is_first = np.arange(K) == pairs[..., None]
        scores[tasks] = np.where(is_first, 1.0, -regret[:, None])
    return Rankings(scores, chances)


@compiled
def _regret_and_information(rewards: Array, chances: Array, available: Mask) -> tuple[Array, Array]:
    """(M, K) each, from draws (M, R, K) with their chances (M, R). An arm that is not available has endless regret."""
    M, R, K = rewards.shape
    regret, information = np.full((M, K), np.inf), np.zeros((M, K))
    for task in range(M):
        offered = np.flatnonzero(available[task])
        # For each arm that is best in some draw: the chance of that, and the sums of those draws.
        places, n_best = np.full(K, -1), 0
        mass, sums = np.zeros(min(R, K)), np.zeros((min(R, K), K))
        highest = 0.0
        for draw in range(R):
            best = offered[0]
            for arm in offered:
                if rewards[task, draw, arm] > rewards[task, draw, best]:
                    best = arm
            if places[best] < 0:
                places[best], n_best = n_best, n_best + 1
            chance = chances[task, draw]
            highest += chance * rewards[task, draw, best]
            mass[places[best]] += chance
            for arm in offered:
                sums[places[best], arm] += chance * rewards[task, draw, arm]
        for arm in offered:
            mean = sums[:n_best, arm].sum()
            regret[task, arm] = max(highest - mean, 0)
            for place in np.flatnonzero(mass):
                information[task, arm] += mass[place] * (sums[place, arm] / mass[place] - mean) ** 2
    return regret, information


@compiled
def _best_pairs(regret: Array, information: Array) -> tuple[Indices, Array]:
    """Each task's two arms, and their chances, (M, 2) each. Where nothing is left to learn, it is the least regret.

    Only an arm that tells more than all with less regret can be one. For such arms i and j, where j has more of both,
    the ratio is least if j has the chance Δ_i/(Δ_j − Δ_i) − 2·v_i/(v_j − v_i).
    """
    pairs, chances = np.empty((len(regret), 2), np.int64), np.zeros((len(regret), 2))
    for task in range(len(regret)):
        delta, v = regret[task], information[task]
        order = np.argsort(delta, kind="mergesort")
        front = [order[0]]
        for arm in order:
            if v[arm] > v[front[-1]]:
                front.append(arm)
        pairs[task], chances[task, 0], least = order[0], 1, np.inf
        for at, i in enumerate(front):
            for j in front[at + 1 :]:
                q = delta[i] / (delta[j] - delta[i]) - 2 * v[i] / (v[j] - v[i]) if delta[j] > delta[i] else 1.0
                q = min(max(q, 0.0), 1.0)
                told = v[i] + q * (v[j] - v[i])
                ratio = (delta[i] + q * (delta[j] - delta[i])) ** 2 / told if told else 0.0
                if ratio < least:
                    least = ratio
                    pairs[task, 0], pairs[task, 1], chances[task, 0], chances[task, 1] = i, j, 1 - q, q
    return pairs, chances
