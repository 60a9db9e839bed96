import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import banditmeta as bm
from banditmeta._support.threads import in_threads, one_blas_thread


def threads():
    return {library["num_threads"] for library in threadpool_info()}


def test_the_limit_lasts_until_its_last_holder_leaves():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        before = threads()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)  # As when two threads fit at once, and the first ends first.
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_a_fault_in_a_batch_is_raised_and_lifts_the_limit():
    with threadpool_limits(2):
        before = threads()
        with pytest.raises(ZeroDivisionError):
            in_threads(lambda n: 1 / n, [1, 0, 2])
        assert threads() == before


def test_a_fit_is_the_same_on_any_number_of_threads():
    logs, factors = bm.Gaussian(past_tasks=300, past_rounds=60).sample(0).logs, []
    for count in (1, 2):
        with threadpool_limits(count):
            factors.append(bm.EmpiricalBayes().fit(logs).factor)
    assert np.array_equal(*factors)


@pytest.mark.parametrize(("variable", "allowed"), [("", 6), ("2", 2)])
def test_a_blas_that_cannot_be_found_leaves_the_kernels_their_threads(monkeypatch, variable, allowed):
    monkeypatch.setattr("threadpoolctl.ThreadpoolController.info", lambda _: [])
    monkeypatch.setattr("os.cpu_count", lambda: 6)
    monkeypatch.setattr("banditmeta._support.threads._holders", 0)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", variable)
    with one_blas_thread() as found:
        assert found == allowed
