"""BLAS keeps to one thread inside our own work, and the user's setting comes back."""

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

import oocopula as oo
from oocopula.optimisation import Runner
from oocopula.toolkit.threads import one_blas_thread


def threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        yield


def test_the_last_block_to_end_restores_the_setting():
    with pytest.raises(KeyError), one_blas_thread:
        with Runner() as runner:
            (record,) = runner.map("stage", lambda: {"threads": threads()}, [()])
        assert (record["threads"], threads()) == (1, 1)
        raise KeyError
    assert threads() == 2


def test_a_users_own_tests_and_simulator_keep_their_threads():
    scores, outcomes = oo.example_pilot(200, scores=2)
    seen = set()
    oo.screen(scores, lambda i: seen.add(threads()) or outcomes[i], tests=20, seed=0)
    oo.optimise(lambda p, rng: seen.add(threads()) or p["x"], {"x": (0, 1)}, budget=100, seed=0)
    assert seen == {2}
