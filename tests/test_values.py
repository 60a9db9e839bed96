import pickle
import subprocess
import sys

import numpy as np
import pytest

import banditmeta as bm


def test_tasks_keep_their_order_of_appearance_and_their_rows_order():
    logs = bm.TaskLogs(["b", "a", "b", 7, "7", "a"], np.arange(6.0)[:, None], np.arange(6) * 10)
    assert logs.task_ids.tolist() == ["b", "a", 7, "7"]
    assert [y.tolist() for _, y in logs.by_task()] == [[0, 20], [10, 50], [30], [40]]
    assert logs.features[:, 0].tolist() == [0, 2, 1, 5, 3, 4]
    assert bm.TaskLogs([9, 2, 9, 5], np.ones((4, 1)), np.ones(4)).task.tolist() == [9, 9, 2, 5]
    assert logs.select([1, 3]).reward.tolist() == [10, 50, 40]


@pytest.mark.parametrize(
    ("task", "features", "reward", "message"),
    [
        ([0, 1], [[1.0], [np.nan]], [0, 0], r"features\[1, 0\] is nan"),
        ([0, 1], [[1], [2]], [0, np.inf], r"reward\[1\] is inf"),
        ([0, 1], [1, 2], [0, 0], r"features must have shape \(n, d\)"),
        ([0, 1], [[1], [2]], [0], r"reward must have shape \(2\)"),
        ([0], [[1], [2]], [0, 0], "task must have shape"),
        ([], np.zeros((0, 3)), [], "no rows"),
        ([0], np.zeros((1, 0)), [0], "no columns"),
        ([0, np.nan], [[1], [2]], [0, 0], r"task\[1\]"),
        (["a", None], [[1], [2]], [0, 0], r"task\[1\]"),
        ([0, 1], [["1"], ["2"]], [0, 0], "real numbers"),
        ([0, 1], [[1j], [2]], [0, 0], "real numbers"),
        ([0, 1], [[1], [2, 3]], [0, 0], "rectangular"),
        ([0, 1], [[1], [2]], np.ma.array([1.0, 2.0], mask=[0, 1]), "masked"),
    ],
)
def test_bad_logs_name_the_fault(task, features, reward, message):
    with pytest.raises(ValueError, match=message):
        bm.TaskLogs(task, features, reward)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factor": np.ones((3, 1))}, "factor must have shape"),
        ({"mean": [0, np.nan]}, r"mean\[1\]"),
        ({"noise": -1}, "noise"),
        ({"noise": 0}, "noise"),
        ({"rank": 3}, "rank 3 is above"),
        ({"feature_scale": [1, 0]}, "positive"),
        ({"schema": bm.Schema((bm.Column("a"),))}, "schema describes 1"),
    ],
)
def test_bad_priors_name_the_fault(changes, message):
    with pytest.raises(ValueError, match=message):
        bm.Prior(**{"mean": [0, 0], "factor": np.eye(2), "noise": 1, **changes})


@pytest.mark.parametrize("copy", [lambda value: value, lambda value: pickle.loads(pickle.dumps(value))])
def test_values_are_immutable_and_detached_from_their_input(copy):
    X = np.eye(2)
    logs, prior = copy(bm.TaskLogs([0, 1], X, [1, 2])), copy(bm.Prior([0, 0], X, 1))
    X[0, 0] = 5
    for array in (logs.features, prior.factor):
        assert array[0, 0] == 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    with pytest.raises(AttributeError):
        prior.noise = 2


def test_basis_covariance_and_subspace_error_by_hand():
    prior = bm.Prior([0, 0, 0], [[3, 0], [4, 0], [0, 1]], 1, rank=1)
    assert np.abs(prior.basis[:, 0]) == pytest.approx([0.6, 0.8, 0])
    assert prior.covariance.tolist() == [[9, 12, 0], [12, 16, 0], [0, 0, 1]]
    assert prior.subspace_error(bm.Prior([0, 0, 0], [[1], [0], [0]], 1)) == pytest.approx(0.8)


def test_import_is_light_and_every_public_name_exists():
    code = (
        "import sys, banditmeta as bm, banditmeta.cli\n"
        "assert 'numpy' not in sys.modules\n"
        "[getattr(bm, name) for name in bm.__all__]\n"
        "print([name for name in ('matplotlib', 'cvxpy', 'dask', 'distributed') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
