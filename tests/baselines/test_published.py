"""Each algorithm against a plain loop written from its description."""

from math import ceil
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

import banditmeta as bm
from banditmeta import baselines as b
from banditmeta.baselines.hierarchical import Hierarchy
from banditmeta.policies import Setting
from banditmeta.studies.parts import build_environment

D, T, N, K = 5, 8, 16, 6
PRIOR = bm.Prior(np.zeros(D), np.eye(D), 0.3)


def home(file, **changes):
    return build_environment(f"{file}.toml", Path(__file__).parents[2] / "environments", changes)


def agree(policy, plain, protocol):
    """`plain(task, arms, rows, finished)` gives scores from each task's rows so far. Returns how many had no tie."""
    rng = np.random.default_rng(0)
    W = rng.standard_normal((T, 2)) @ rng.standard_normal((2, D)) / 2
    population, rows = policy.start_population(PRIOR, Setting(D, T, N, protocol=protocol), rng=1), [[] for _ in W]
    decided = 0
    for tasks in [np.arange(T)] if protocol == "concurrent" else np.arange(T)[:, None]:
        for _ in range(N):
            arms, data = rng.standard_normal((len(tasks), K, D)), [np.reshape(own, (-1, D + 1)) for own in rows]
            choices, data = population.choose(tasks, arms, None), [(own[:, :-1], own[:, -1]) for own in data]
            for own, choice, scores in zip(arms, choices, plain(tasks, arms, data), strict=True):
                assert scores[choice] == pytest.approx(scores.max(), abs=1e-4), own
                decided += np.ptp(scores) > 0
            X = arms[np.arange(len(tasks)), choices]
            y = np.vecdot(X, W[tasks]) + 0.1 * rng.standard_normal(len(tasks))
            population.update(tasks, X, y)
            for task, x, reward in zip(tasks, X, y, strict=True):
                rows[task].append([*x, reward])
        population.finish(tasks)
    return decided


def optimistic(arms, X, y, penalty, bias, bound):
    V = penalty * np.eye(D) + X.T @ X
    radius = 0.3 * np.sqrt(np.linalg.slogdet(V)[1] - D * np.log(penalty) + 2 * np.log(20)) + np.sqrt(penalty) * bound
    w = bias + np.linalg.solve(V, X.T @ (y - X @ bias))
    return arms @ w + radius * np.sqrt([x @ np.linalg.solve(V, x) for x in arms])


def test_oful():
    def plain(tasks, arms, data):
        return [optimistic(own, *data[task], 2, np.zeros(D), 3) for task, own in zip(tasks, arms, strict=True)]

    assert agree(b.OFUL(noise=0.3, norm=3, penalty=2), plain, "concurrent") == T * N


def test_ofuls_usual_penalty_is_that_of_a_prior_with_the_given_norm():
    def plain(tasks, arms, data):
        penalty = 0.3**2 * D / 3**2
        return [optimistic(own, *data[task], penalty, np.zeros(D), 3) for task, own in zip(tasks, arms, strict=True)]

    assert agree(b.OFUL(noise=0.3, norm=3), plain, "concurrent") == T * N


def test_a_briefing_tells_the_facts_of_the_logs_in_standard_units():
    logs = bm.Gaussian(dim=8, rank=2, noise=1, mean_norm=1, past_tasks=600).sample(0).logs
    told = b.Briefing().fit(logs).briefing
    # The mean, the tasks and the noise each explain a third of the rewards' variance.
    wanted = {
        "rank": 3,
        "noise": 3**-0.5,
        "mean_std": 24**-0.5,
        "task_std": 24**-0.5,
        "norm": (2**0.5 + 2.5 / 2**0.5) / 3**0.5,
    }
    assert told["facts"] == pytest.approx(wanted, rel=0.07)
    assert told["unit"] == pytest.approx(3**0.5, rel=0.05)


def test_a_briefing_ignores_a_direction_in_which_features_do_not_vary(make_logs):
    logs = make_logs([20] * 200, 3, rank=3)
    doubled = bm.TaskLogs(logs.task, np.tile(logs.features, 2), logs.reward)
    single, double = (b.Briefing().fit(own).briefing["facts"] for own in (logs, doubled))
    assert double["task_std"] == pytest.approx(single["task_std"] / 2**0.5, rel=0.05)


def test_biased_oful():
    def plain(tasks, arms, data):
        (n,), found = tasks, [np.linalg.solve(X.T @ X + 2 * np.eye(D), y @ X) for X, y in data]
        bias, bound = (np.mean(found[:n], axis=0), 0.4 * np.sqrt(D + D / n)) if n else (np.zeros(D), 3)
        return [optimistic(arms[0], *data[n], 2, bias, bound)]

    assert agree(b.BiasedOFUL(noise=0.3, norm=3, penalty=2, task_std=0.4), plain, "lifelong") == T * N


def test_ofuls_set_holds_the_weights(rng):
    tasks, W = np.arange(500), rng.standard_normal((500, D))
    W /= np.linalg.norm(W, axis=1, keepdims=True)
    population = b.OFUL(noise=1, norm=1, penalty=0.1, delta=0.2).start_population(PRIOR, Setting(D, 500, 60), rng=0)
    V, held, closest = np.tile(0.1 * np.eye(D), (500, 1, 1)), True, 0
    for _ in range(60):
        arms = rng.standard_normal((500, K, D))
        X = arms[tasks, population.choose(tasks, arms, None)]
        population.update(tasks, X, np.vecdot(X, W) + rng.standard_normal(500))
        V += X[:, :, None] * X[:, None, :]
        error = population.scorer.ridges.matrix[..., -1] - W
        share = np.sqrt(np.vecdot(error, np.matvec(V, error))) / population.scorer.radius(tasks)
        held, closest = held & (share <= 1), max(closest, share.max())
    assert held.mean() >= 0.8
    assert closest > 0.7  # The set is not vacuous.


def test_trace_norm_bandit():
    W = np.zeros((T, D))

    def plain(tasks, arms, data):
        X, y = (np.array(part) for part in zip(*data, strict=True))
        if n := y.shape[1]:
            penalty = 0.75 * 2 * 0.3 * (np.sqrt(T) + np.sqrt(D)) / (T * np.sqrt(n)) * np.sqrt(np.mean(X**2))
            step = T * n / 2 / max(np.linalg.norm(own, 2) ** 2 for own in X)
            for _ in range(1500):
                U, s, Vt = np.linalg.svd(
                    W + step * 2 / (T * n) * np.vecmat(y - np.matvec(X, W), X), full_matrices=False
                )
                W[:] = U * np.maximum(s - step * penalty, 0) @ Vt
        return np.matvec(arms, W)

    assert agree(b.TraceNormBandit(noise=0.3, tol=1e-9), plain, "concurrent") >= T * (N - 2)


def in_epochs(fit):
    W, ends = np.zeros((T, D)), [0, ceil(N**0.5)]

    def plain(tasks, arms, data):
        X, y = (np.array(part) for part in zip(*data, strict=True))
        if (n := y.shape[1]) in ends[1:]:
            W[:] = fit(X[:, ends[ends.index(n) - 1] :], y[:, ends[ends.index(n) - 1] :], W)
        return np.matvec(arms, W)

    return plain


def own_fits(X, y, B, ridge=0.0):
    return np.array(
        [np.linalg.solve((Z := own @ B).T @ Z + ridge * np.eye(2), r @ Z) for own, r in zip(X, y, strict=True)]
    )


def test_mlin_greedy():
    def fit(X, y, _):
        B = np.linalg.svd(np.vecmat(y, X)).Vh[:2].T
        for _ in range(500):
            A = own_fits(X, y, B, 0.01)
            design = [np.kron(x, a) for own, a in zip(X, A, strict=True) for x in [*own, *0.1 * np.eye(D)]]
            target = np.hstack([y, np.zeros((T, D))]).ravel()
            B = np.linalg.qr(np.linalg.lstsq(design, target)[0].reshape(D, 2)).Q
        return own_fits(X, y, B, 0.01) @ B.T

    assert agree(b.MLinGreedy(rank=2, tol=1e-12), in_epochs(fit), "concurrent") == T * (N - 4)


def test_altgd_min():
    def fit(X, y, _):
        B = np.linalg.svd(np.vecmat(np.where(y**2 > 9 * np.mean(y**2), 0, y), X)).Vh[:2].T
        for _ in range(20):
            A = own_fits(X, y, B)
            gradient = sum(np.outer(own.T @ (own @ B @ a - r), a) for own, r, a in zip(X, y, A, strict=True))
            B = np.linalg.qr(B - 0.4 / (y.shape[1] * np.linalg.norm(A @ B.T, 2) ** 2) * gradient).Q
        return own_fits(X, y, B) @ B.T

    assert agree(b.AltGDMin(rank=2, iterations=20), in_epochs(fit), "concurrent") == T * (N - 4)


def test_club():
    edges, sizes = np.ones((T, T), dtype=bool), set()

    def plain(tasks, arms, data):
        n, own = len(data[0][1]), [np.linalg.solve(X.T @ X + np.eye(D), y @ X) for X, y in data]
        for i, j in np.ndindex(T, T):
            edges[i, j] &= np.linalg.norm(own[i] - own[j]) <= 0.6 * 2 * np.sqrt((1 + np.log(1 + n)) / (1 + n))
        count, labels = connected_components(edges)
        sizes.add(count)
        for task in tasks:
            X, y = (np.concatenate([data[j][part] for j in np.flatnonzero(labels == labels[task])]) for part in (0, 1))
            inverse = np.linalg.inv(X.T @ X + np.eye(D))
            widths = np.sqrt([x @ inverse @ x * np.log(n * T + 1) for x in arms[task]])
            yield arms[task] @ inverse @ (y @ X) + 0.3 * widths

    assert agree(b.CLUB(alpha=0.3, alpha2=0.6), plain, "concurrent") == T * (N - 1)
    assert len(sizes) > 2


@pytest.mark.parametrize(("p", "task_rank"), [(0, None), (2, None), (2, 1), (0, D)])
def test_the_hierarchy_is_the_conditional_of_one_joint_gaussian(p, task_rank, rng):
    """Two past tasks and three that play in any order. The unknowns are m and the five tasks' deviations from it."""
    profiles = rng.standard_normal((5, p))
    X, y, task = (
        rng.standard_normal((30, D)),
        rng.standard_normal(30),
        np.append([3] * 7 + [4] * 3, rng.integers(3, size=20)),
    )
    logs = bm.TaskLogs(task[:10], X[:10], y[:10], profiles=profiles[3:] if p else None)
    setting = Setting(D, 3, 9, logs, profiles[:3] if p else None)
    factor = rng.standard_normal((D, task_rank or 0))
    told = {"task_cov": factor @ factor.T, "effect_std": 0.9} if task_rank else {}
    hierarchy = Hierarchy(b.MTTS(1.5, 0.4, 0.7, **told), setting, by_profile=True)
    for row in range(10, 30):
        hierarchy.update(task[[row]], X[[row]], y[[row]])

    traits = np.column_stack([np.ones(5), (profiles - profiles[:3].mean(axis=0)) / profiles[:3].std(axis=0)])
    to_weights, q = np.kron(np.hstack([traits, np.eye(5)]), np.eye(D)).reshape(5, D, -1), D * (1 + p)
    shared = np.diag(np.repeat([1.5**2, *[0.9**2 if told else 0.4**2 / (p or 1)] * p], D))
    prior = block_diag(shared, *[told.get("task_cov", 0.4**2 * np.eye(D))] * 5)
    design = np.vecmat(X, to_weights[task])
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + 0.7**2 * np.eye(30))
    mean, covariance = gain @ y, prior - gain @ design @ prior

    m, root = hierarchy.shared()
    assert m == pytest.approx(mean[:q])
    assert np.linalg.inv(root @ root.T) == pytest.approx(covariance[:q, :q])

    def weights(z):
        shared = m + np.linalg.solve(root.T, z[:q])
        return hierarchy.given(np.arange(3), traits[:3] @ shared.reshape(-1, D), z[q:].reshape(3, D)).ravel()

    wanted, centre = to_weights[:3].reshape(3 * D, -1), weights(np.zeros(q + 3 * D))
    spread = np.array([weights(z) - centre for z in np.eye(q + 3 * D)])
    assert centre == pytest.approx(wanted @ mean)
    assert spread.T @ spread == pytest.approx(wanted @ covariance @ wanted.T)


def test_ada_ts_and_hier_ts_draw_alike_and_meta_ts_keeps_its_draw(rng):
    X, y, task, draws = rng.standard_normal((4, D)), rng.standard_normal(4), np.array([1]), {}
    for policy in (b.AdaTS(), b.HierTS(), b.MetaTS()):
        scorer = policy.start_population(PRIOR, Setting(D, 2, 4, protocol="lifelong"), rng=0).scorer
        for x, reward in zip(X, y, strict=True):
            scorer.update(task - 1, x[None], reward[None])
        draws[type(policy)] = np.vstack([scorer.scores(task, np.eye(D)[None]) for _ in range(1500)])
    V = np.linalg.inv(np.eye(D) + X.T @ np.linalg.inv(0.01 * X @ X.T + 0.25 * np.eye(4)) @ X)
    for kind, wanted in ((b.AdaTS, V), (b.HierTS, V), (b.MetaTS, 0 * V)):
        assert np.cov(draws[kind].T) == pytest.approx(wanted + 0.01 * np.eye(D), abs=0.1 * wanted.max() + 0.002)


@pytest.mark.parametrize(
    ("file", "protocol", "changes", "methods"),
    [
        ("shared-mean", "lifelong", {"new_tasks": 8}, "biased-oful meta-ts ada-ts hier-ts"),
        ("low-rank", "concurrent", {}, "trace-norm-bandit mlin-greedy altgd-min"),
        ("four-clusters", "concurrent", {"new_tasks": 40}, "club"),
        ("four-clusters", "transfer", {"new_tasks": 40}, "mix-ts meta-ts biased-oful"),
        ("profiles", "concurrent", {"new_tasks": 40}, "mtts"),
    ],
)
def test_each_beats_oful_at_home(file, protocol, changes, methods, regrets):
    found = regrets(home(file, **changes), ["oful", *methods.split()], protocol=protocol, repeats=2)
    assert found.drop("oful").max() < found["oful"]
    assert found.get("trace-norm-bandit", 0) <= 10.8


@pytest.mark.parametrize("policy", [policy for policy in b.BASELINES.values() if not issubclass(policy, b.GLMUCB)])
def test_conforms(policy):
    assert bm.testing.check_policy(policy(), prior=PRIOR) is None


def test_those_that_apply_run_and_the_others_are_named(tiny):
    results = bm.compare(tiny, ["published"], protocol="concurrent", repeats=1)
    told = results.summary().set_index("method")["told"]
    assert (told["mlin-greedy"], told["club"], len(told)) == ("true rank", "", 8)
    assert (told["mtts"], told["mix-ts"]) == ("true mean_std, task_cov, noise, effect_std", "true prior")
    assert "left out of the concurrent protocol: meta-ts, ada-ts" in " ".join(results.notes)
    with pytest.raises(ValueError, match="meta-ts cannot play the concurrent protocol: each task starts"):
        bm.compare(tiny, ["meta-ts"], protocol="concurrent")
    with pytest.raises(bm.StudyError, match="set rank"):
        bm.compare(tiny, [bm.Method("mine", None, b.AltGDMin())], protocol="concurrent", repeats=1)


def test_on_real_data_facts_come_from_the_past(make_logs):
    summary = bm.compare(bm.Table(make_logs([30] * 40, 4)), ["oful", "random"], repeats=1).summary()
    assert summary["told"].tolist() == ["fitted noise, norm", ""]
    assert summary["regret"][0] < 0.7 * summary["regret"][1]


def test_those_that_read_no_profiles_are_told_what_profiles_explain_as_spread(rng):
    effect, profiles = rng.standard_normal((D, 2)), rng.standard_normal((50, 2)) * [1, 10]
    prior = bm.Prior(np.zeros(D), 0.1 * np.eye(D), 1, profile_effect=effect)
    setting = Setting(D, 50, 5, profiles=profiles)
    hier, mtts = (kind(None, None, None).told(prior, setting, {}) for kind in (b.HierTS, b.MTTS))
    assert hier.task_cov == pytest.approx(0.01 * np.eye(D) + np.cov((profiles @ effect.T).T, ddof=0))
    assert mtts.task_cov == pytest.approx(0.01 * np.eye(D))
    assert mtts.effect_std == pytest.approx(np.sqrt(np.mean((effect * profiles.std(axis=0)) ** 2)))


def test_a_fitted_covariance_is_told_in_the_units_of_play():
    world = bm.Gaussian(dim=3, rank=1, feature_cov=[1, 100, 0.01], profile_dim=1, past_tasks=600).sample(0)
    prior = b.Briefing().fit(world.logs)
    population = b.HierTS(None, None, None).start_population(prior, Setting(3, 600, 5, profiles=world.logs.profiles))
    weights = np.linalg.solve(population.forward, world.past_weights.T) / population.unit
    assert population.scorer.hierarchy.policy.task_cov == pytest.approx(
        np.cov(weights), abs=0.1 * np.cov(weights).max()
    )


def test_the_pooled_bias_is_one_ridge_fit_of_all_rows(make_logs):
    logs = make_logs([2, 9, 5], D)
    policy = b.BiasedOFUL(noise=1, norm=1, task_std=1, penalty=2.0, bias="pooled")
    X, y = logs.features, logs.reward
    scorer = policy.start_population(PRIOR, Setting(D, 1, 5, logs, protocol="transfer")).scorer
    assert scorer.bias == pytest.approx(np.linalg.solve(X.T @ X + 2 * np.eye(D), y @ X))


def test_epochs_may_be_counted_and_may_reuse_rows():
    assert b.MLinGreedy(batches=3).epochs(256) == {16: 0, 64: 16}
    assert b.AltGDMin(batches=3, reuse=True).epochs(256) == {16: 0, 64: 0}


def test_mix_ts_with_a_setting_of_its_learner_is_fitted_and_its_agent_saves(tiny, tmp_path):
    study = bm.Study(tiny, ["mix-ts"], repeats=1, sweep={"learner.components": [1]})
    assert bm.run(study, progress=False).summary()["told"].item() == "fitted prior"
    b.MixTS(scale=0.5).start(PRIOR).save(tmp_path / "agent.json")
    assert bm.load_agent(tmp_path / "agent.json").policy == bm.LinTS(scale=0.5)
