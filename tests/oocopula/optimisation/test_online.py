import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from oocopula.optimisation import online

TARGET = np.array([[4.0, 1.5, 0.0], [1.5, 2.0, -0.5], [0.0, -0.5, 0.5]])


def distance(Q):
    """The squared affine-invariant distance to the target."""
    return np.sum(np.log(linalg.eigvalsh(Q, TARGET)) ** 2)


def test_it_finds_a_matrix_a_diagonal_and_a_number():
    def cost(Q, d, r):
        return distance(Q) + np.sum(np.log(d / [10, 0.1]) ** 2) + np.log(r / 5) ** 2

    found = online.minimise(cost, {"Q": np.eye(3), "d": [1, 1], "r": 1}, experiments=900, seed=0)
    assert found.best_cost < 0.01 * found.costs[0]
    assert found.best_cost == cost(**found.best)
    assert [found.best[name].shape for name in "Qdr"] == [(3, 3), (2,), ()]


def test_the_units_of_the_cost_and_of_the_signals_do_not_matter():
    units = np.outer(*[[1e-6, 1, 1e5]] * 2)
    plain = online.minimise(distance, {"Q": np.eye(3)}, experiments=60, seed=1)
    scaled = online.minimise(
        lambda Q: 1e9 * distance(Q / units), {"Q": np.eye(3) * units}, experiments=60, seed=1
    )
    assert scaled.costs / 1e9 == pytest.approx(plain.costs, rel=1e-6)


@settings(max_examples=40)
@given(st.lists(st.floats(allow_nan=False).filter(lambda c: c > -math.inf), max_size=60))
def test_every_trial_is_positive_definite_whatever_is_told(costs):
    tuner = online.Optimiser({"Q": TARGET}, step=5, probe=5, seed=0)
    for cost in costs:
        tuner.tell(cost)
    assert np.linalg.eigvalsh(tuner.ask()["Q"])[0] > 0


def test_failed_tests_steer_it_away():
    found = online.minimise(
        lambda r: math.inf if r < 0.5 else float(r), {"r": 4.0}, experiments=200, seed=0
    )
    assert 0.5 <= found.best["r"] < 0.55
    assert np.isinf(found.costs).mean() < 0.5


def test_asking_changes_nothing_and_a_refused_cost_is_not_recorded():
    tuner = online.Optimiser({"Q": TARGET}, seed=0)
    assert np.array_equal(tuner.ask()["Q"], TARGET)
    tuner.tell(1.0)
    first = tuner.ask()["Q"]
    with pytest.raises(ValueError, match="inf for a failed test"):
        tuner.tell(math.nan)
    assert np.array_equal(tuner.ask()["Q"], first)
    assert len(tuner.progress().costs) == 1


def test_saving_after_every_experiment_gives_the_unbroken_run(tmp_path):
    path = tmp_path / "tuning.json"
    online.Optimiser({"Q": np.eye(3)}, seed=2).save(path)
    for _ in range(12):
        tuner = online.Optimiser.load(path)
        tuner.tell(distance(**tuner.ask()))
        tuner.save(path)
    unbroken = online.minimise(distance, {"Q": np.eye(3)}, experiments=12, seed=2)
    assert online.Optimiser.load(path).progress().to_dict() == unbroken.to_dict()


@pytest.mark.parametrize("Q", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [1, 0], -1, []])
def test_a_start_that_is_not_positive_definite_is_named(Q):
    with pytest.raises(ValueError, match="Q must be"):
        online.Optimiser({"Q": Q})


def test_an_interrupted_run_keeps_its_experiments():
    def cost(r):
        if len(told) == 3:
            raise KeyboardInterrupt
        told.append(float(r))
        return told[-1]

    told = []
    with pytest.raises(KeyboardInterrupt) as caught:
        online.minimise(cost, {"r": 1.0}, experiments=9, seed=0)
    assert caught.value.partial.costs.tolist() == told
    assert caught.value.partial.best["r"] == min(told)
