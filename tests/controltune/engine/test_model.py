"""The engine against check values, and against a stiff integrator on the published equations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controltune import engine
from validation.engine_reference import reference_run, valve_steps

QUIET = engine.Engine(noise=0)


# From an independent integration without actuators, at 1500 rpm, 110 mg and 80% EGR.
@pytest.mark.parametrize(
    ("vgt", "expected"),
    [
        (75, [149.59, 153.65, 0.24447, 0.0538, 6260, 729.9]),
        (65, [155.13, 160.66, 0.24863, 0.0705, 6454, 720.7]),
        (30, [184.99, 212.41, 0.23454, 0.2587, 7152, 690.8]),
        (25, [188.78, 225.18, 0.22027, 0.3172, 7168, 692.7]),
    ],
)
def test_steady_states_meet_the_check_values(vgt, expected):
    run = QUIET.run([[1500, 110, 80, vgt]])
    found = [*run.x[0], run.turbo_speed[0], run.exhaust_temperature[0]]
    assert np.all(np.abs(np.subtract(found, expected)) <= [0.01, 0.01, 1e-5, 1e-4, 1, 0.1])


def test_the_flow_first_moves_the_wrong_way_and_its_gain_changes_sign():
    def flow(before, after):
        return QUIET.run([[1500, 110, 80, before]] + [[1500, 110, 80, after]] * 400).x[:, 2]

    opened, closed = flow(75, 65), flow(30, 25)
    assert opened.min() == pytest.approx(0.2396, abs=3e-4)
    assert closed.min() == pytest.approx(0.2175, abs=3e-4)
    assert opened[-1] > opened[0] and closed[-1] < closed[0]


@pytest.mark.parametrize("point", [(800, 30), (1700, 120)])
def test_transients_agree_with_a_stiff_integrator(point):
    inputs = valve_steps(point, samples=60, seed=1)
    expected = reference_run(inputs)
    swing = np.ptp(expected, axis=0)
    for tolerance, allowed in ((QUIET.tolerance, 0.015), (1e-6, 0.004)):
        run = engine.Engine(noise=0, tolerance=tolerance).run(inputs)
        found = np.column_stack([run.x, run.turbo_speed, run.oxygen_ratio, run.torque])
        assert np.all(np.abs(found - expected).max(axis=0) <= allowed * swing)


def test_a_valve_does_nothing_during_its_dead_time():
    egr = QUIET.run([[1300, 60, 20, 40]] + [[1300, 60, 40, 40]] * 4).x[:, 3]
    assert egr[2] == pytest.approx(egr[0], abs=1e-7)  # 0.05 s after the command; the delay is 0.065
    assert egr[3] > egr[0] + 0.01


def test_noise_has_the_stated_size_and_follows_the_seed():
    inputs = np.tile([1300, 60, 20, 40], (4000, 1))
    run = engine.Engine().run(inputs, seed=3)
    assert run.x.std(axis=0) == pytest.approx([0.05, 0.1, 0.0003, 0.001], rel=0.06)
    assert np.array_equal(run.x, engine.Engine().run(inputs, seed=3).x)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_wild_inputs_give_physical_signals(seed):
    levels = np.random.default_rng(seed).uniform([0, -50, -20, 0], [2500, 300, 120, 120], (30, 4))
    run = QUIET.run(np.repeat(levels, 10, axis=0))
    assert np.all(run.x[:, :3] > 0) and np.all(run.x[:, :2] < 2000)
    assert np.all((run.x[:, 3] >= 0) & (run.x[:, 3] <= 1))
    assert np.all(run.turbo_speed > 0) and np.all(run.oxygen_ratio >= 0)


@pytest.mark.parametrize("inputs", [[[1500, 110, 80]], [[1500, np.nan, 80, 50]], np.empty((0, 4))])
def test_bad_inputs_are_named(inputs):
    with pytest.raises(ValueError, match="inputs"):
        QUIET.run(inputs)
