"""Plants with dead times, the tracking MPC and its problem, against independent simulations."""

import pickle

import control
import numpy as np
import pytest
from scipy import signal

import controltune as ct
from controltune.examples import FILES
from controltune.mpc.sampling import state_space
from validation import tracking_reference as reference

LAG = ct.Plant.from_lags(2, 10, 1.5)
COLUMN = ct.Plant.from_lags(reference.GAINS, reference.LAGS, reference.DEAD_TIMES)


def task(plant=LAG, **options):
    usual = {"sample_time": 1, "setpoint": 1, "steps": 120, "uncertainty": [plant]}
    return ct.TrackingProblem(plant, **usual | options)


def step_response(plant, sample_time, steps):
    A, B, C = state_space(plant, sample_time)
    states = [0 * B]
    for _ in range(steps):
        states.append(A @ states[-1] + B)
    return C @ np.array(states)


@pytest.fixture(scope="module")
def tuned():
    return ct.tune(ct.TrackingProblem.from_toml(FILES["woodberry"]), budget=2000, seed=0)


@pytest.mark.parametrize("dead_time", [0.5, 0.2, 1.35])
@pytest.mark.parametrize(
    "polynomials",
    [([2], [3, 1]), ([-1, 1], [2, 1, 4, 1]), ([1, 2], [3, 1]), ([1], [5, 1, 0]), ([3], [1])],
)
def test_dead_times_are_sampled_exactly_from_every_kind_of_system(polynomials, dead_time):
    system, t = control.tf(*polynomials), 0.05 * np.arange(201)
    fine = control.step_response(system, t).outputs
    expected = np.r_[np.zeros(round(dead_time / 0.05)), fine][:201:10]
    for form in (
        system,
        control.ss(system),
        signal.lti(*polynomials),
        signal.lti(*polynomials).to_zpk(),
    ):
        found = step_response(ct.Plant(form, dead_time), 0.5, 20)
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-9)


def test_a_state_space_may_have_a_dead_time_for_each_channel():
    system, waits = (
        control.ss([[-1, 1], [0, 0]], np.eye(2), [[1, 0], [1, 2]], 0),
        [[0, 2], [1.5, 1]],
    )
    fine = control.step_response(system, 0.5 * np.arange(21)).outputs
    found = step_response(ct.Plant(system, waits), 1, 10)
    for i, j in np.ndindex(2, 2):
        expected = np.r_[np.zeros(round(2 * waits[i][j])), fine[i, j]][:21:2]
        np.testing.assert_allclose(found[:, i, j], expected, atol=1e-9)


def test_moves_match_daqp_with_a_numpy_filter():
    rng, Q, R = np.random.default_rng(0), np.diag([1, 2.0]), np.diag([3, 5.0])
    columns, noise = reference.draw_columns(rng, 1), 0.01 * rng.normal(size=(201, 1, 2))
    ours = ct.TrackingMPC(COLUMN, Q, R, sample_time=1, u_min=-0.2, u_max=0.2, horizon=10).step
    theirs = reference.python_mpc(state_space(COLUMN, 1), Q, R, 10, 0.2)()
    moves = []

    def both(y, setpoint):
        moves.append([ours(y[0], setpoint), theirs(y[0], setpoint)])
        return moves[-1][0]

    reference.run_columns(both, columns, noise)
    assert np.max(moves) == pytest.approx(0.2)
    np.testing.assert_allclose(*np.swapaxes(moves, 0, 1), atol=1e-7)


def test_the_compiled_loop_is_the_controller_on_an_independent_plant(tuned):
    columns = reference.draw_columns(np.random.default_rng(1), 1)
    quiet = ct.TrackingProblem.from_toml(FILES["woodberry"], noise=0)
    response = quiet.simulate(tuned, ct.Plant.from_lags(*(one[0] for one in columns)))
    y = reference.run_columns(tuned.controller().step, columns, np.zeros((201, 1, 2)))
    np.testing.assert_allclose(response.y, y[:, 0], atol=1e-8)
    assert response.iae.sum() == pytest.approx(reference.column_iae(y)[0])


@pytest.mark.parametrize(
    ("model", "plant", "setpoint"),
    [
        (LAG, ct.Plant(control.tf([2.4], [20, 12, 1]), 0.7, bias=0.2), [1]),
        (
            ct.Plant(control.tf([0.1], [3, 1, 0]), 1),
            ct.Plant(control.tf([0.12], [3, 1, 0]), 1.3),
            [1],
        ),
        (ct.Plant(control.tf([1], [20, -1])), ct.Plant(control.tf([1.1], [20, -1]), 0.3), [1]),
        (
            ct.Plant.from_lags([[1, 2]], [[5, 9]]),
            ct.Plant.from_lags([[1.2, 1.7]], [[6, 8]], 1),
            [1],
        ),
        (ct.Plant.from_lags([[1], [2]], 8), ct.Plant.from_lags([[1.2], [1.5]], 9), [1, np.nan]),
        (*[ct.Plant(control.tf([[[1]], [[2, 1]]], [[[20, -1]], [[20, -1]]]))] * 2, [1, np.nan]),
        (ct.Plant(control.tf([0.2], [1, -0.9], 1), 2), control.tf([0.25], [1, -0.88, 0], 1), [1]),
    ],
    ids=["other order", "integrating", "unstable", "wide", "tall", "shared pole", "discrete"],
)
def test_there_is_no_offset_under_loads_and_a_wrong_model(model, plant, setpoint):
    problem = task(model, setpoint=setpoint, steps=900, load={50: 0.3}, input_load={90: -0.2})
    response = problem.simulate(1, 5, plant)
    assert response.status == "solved"
    assert response.y[-1, 0] == pytest.approx(1, abs=1e-4)
    assert np.isfinite(problem.controller(1, 5).step(np.zeros(len(setpoint)), setpoint)).all()


def test_limits_on_inputs_and_moves_hold_and_a_crossed_output_limit_fails():
    problem, stronger = task(u_max=0.8, slew=0.1, y_max=1.02), ct.Plant.from_lags(3, 10, 3)
    response = problem.simulate(1, 0.01)
    assert (response.status, response.u.max()) == ("solved", pytest.approx(0.8))
    assert np.abs(np.diff(response.u[:, 0], prepend=0)).max() == pytest.approx(0.1)
    assert problem.simulate(1, 0.01, stronger).status == "crossed"
    assert np.isinf(problem.performance(1, 0.01, [LAG, stronger])).tolist() == [False, True]
    assert np.isfinite(
        task(u_max=0.8, slew=0.1, y_max=1.02, soft=10).performance(1, 0.01, stronger)
    )


@pytest.mark.parametrize("name", ["column.json", "column.mat"])
def test_an_export_is_the_whole_controller(tuned, tmp_path, name):
    tuned.export(path := tmp_path / name)
    used = tuned.controller()
    used.step([0.3, 0.1], [1, 0])
    copy, loaded = pickle.loads(pickle.dumps(used)), ct.load_controller(path)
    loaded.step([0.3, 0.1], [1, 0])
    for y in np.random.default_rng(0).normal(size=(20, 2)):
        expected = pytest.approx(used.step(y, [1, 0]), abs=1e-9)
        assert loaded.step(y, [1, 0]) == expected
        assert copy.step(y, [1, 0]) == expected


def test_a_scipy_transfer_function_may_have_several_outputs():
    numerators, denominator = [[0, 2], [3, 1]], [10, 7, 1]
    found = step_response(ct.Plant(signal.TransferFunction(numerators, denominator)), 1, 10)
    for output, numerator in enumerate(numerators):
        expected = control.step_response(control.tf(numerator, denominator), np.arange(11.0))
        np.testing.assert_allclose(found[:, output, 0], expected.outputs, atol=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ct.Plant.from_polynomials([1], np.ones(3000)), "limit is 1,000"),
        (lambda: ct.Plant.from_polynomials([[[1]] * 30] * 30, np.ones(900)), "limit is 1,000"),
        (lambda: ct.Plant.from_polynomials(np.ma.masked_equal([1, 2], 2), [1, 1]), "missing"),
        (lambda: ct.TrackingMPC(ct.Plant.from_lags(1, 1, 1e30), 1, 1, sample_time=1), "slowly"),
    ],
)
def test_plants_that_are_too_large_or_incomplete_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_channels_that_share_an_integrator_keep_one_copy_of_it():
    flows = np.array([[-0.1, 0, 0.1], [0.1, -0.1, 0]])
    tanks = ct.Plant.from_polynomials(flows[..., None], [1, 0], dead_time=1)
    poles = np.linalg.eigvals(state_space(tanks, 1)[0])
    assert np.count_nonzero(np.abs(poles - 1) < 1e-6) == 2
    np.testing.assert_allclose(step_response(tanks, 1, 11)[-1], 10 * flows, atol=1e-9)
