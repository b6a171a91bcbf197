"""Where the tracking MPC settles, against a separate small optimisation."""

import numpy as np
import pytest

import controltune as ct
from tests.controltune.mpc.loops import run
from validation.studies.tracking import SHAPES, steady_error

TALL = ct.Plant.from_lags([[2], [3]], [[10], [15]])


@pytest.mark.parametrize("shape", SHAPES)
def test_random_plants_settle_at_the_least_cost_within_their_limits(shape):
    rng = np.random.default_rng(shape)
    assert max(steady_error(*shape, rng) for _ in range(25)) < 2e-3


@pytest.mark.parametrize("Q", [[1, 1], [100, 1], [1, 100]])
def test_the_weights_decide_where_a_tall_plant_settles(Q):
    least_squares = 2 * Q[0] / (4 * Q[0] + 9 * Q[1])
    assert run(TALL, 400, [1, 0], Q=Q).u[-1, 0] == pytest.approx(least_squares, rel=1e-6)


def test_a_zone_costs_nothing_inside_its_limits():
    gains, limits = np.array([[1, 0.5], [0.8, 0.5]]), {"u_min": -2, "u_max": 2}
    zone = {"y_min": [-np.inf, -5], "y_max": [np.inf, 5], "tracked": [True, False]}
    both = run(ct.Plant.from_lags(gains, 10, 1), 200, [1, np.nan], damping=2, **limits, **zone)
    alone = run(ct.Plant.from_lags(gains[:1], 10, 1), 200, [1], damping=2, **limits)
    np.testing.assert_allclose(both.u, alone.u, atol=1e-8)
    assert both.y[-1, 0] == pytest.approx(1)


def test_with_only_zones_the_input_moves_no_more_than_it_must():
    zone = {"y_min": -1, "y_max": 1, "tracked": False, "horizon": 30}
    inside, outside = (
        run(ct.Plant.from_lags(2, 10), 400, [np.nan], input_load=d, **zone) for d in (0.2, 1)
    )
    assert not inside.u.any()
    assert outside.y[-1, 0] == pytest.approx(1, abs=0.01)


def test_an_averaging_level_takes_up_a_change_of_flow_gently():
    tank = ct.Plant.from_polynomials([0.05], [1, 0])
    zone = {"y_min": -1, "y_max": 1, "tracked": False}
    tight, averaging = (
        run(tank, 600, [setpoint], input_load=0.5, R=100, input_drift=10, **options)
        for setpoint, options in ((0, {}), (np.nan, zone))
    )
    assert averaging.u[-1, 0] == pytest.approx(-0.5, abs=1e-3)
    assert 0.5 < averaging.y.max() < 1.01
    assert np.abs(np.diff(averaging.u[:, 0])).max() < np.abs(np.diff(tight.u[:, 0])).max() / 1.5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"u_target": [0.2, np.nan]}, [0.2, 0.4]),
        ({"u_target": [0.2, np.nan], "u_max": [1, 0.3]}, [0.4, 0.3]),
        ({"u_target": [0, 0]}, [0.2, 0.4]),
        ({"u_target": [5.2, np.nan], "u0": [5, 1]}, [5.2, 1.4]),
    ],
    ids=["spare", "needed", "both", "working point"],
)
def test_spare_inputs_rest_where_they_are_asked_to_and_cause_no_offset(options, expected):
    response = run(ct.Plant.from_lags([[1, 2]], [[2, 20]], 1), 600, [1], **options)
    assert response.u[-1] == pytest.approx(expected, abs=1e-3)
    assert response.y[-1, 0] == pytest.approx(1, abs=2e-4)


def test_units_do_not_change_the_steady_state():
    y_units, u_units = np.array([1e5, 1e-3, 1]), np.array([1e-4, 1e3])
    gains = np.array([[1, 0.4], [0.3, -1], [0.5, 0.8]])

    def settled(y, u):
        plant = ct.Plant.from_lags(gains * y[:, None] / u, 8, 1)
        sizes = {"noise": y, "output_drift": y, "input_drift": 0.1 * u, "u_max": 0.5 * u}
        return run(plant, 400, y * [1, -1, 0.3], Q=y**-2, R=u**-2, **sizes).u[-1] / u

    assert settled(y_units, u_units) == pytest.approx(settled(np.ones(3), np.ones(2)), abs=1e-6)


def test_a_very_slow_mode_does_not_spoil_the_step_that_is_asked_for():
    """The AFTI-16 (Kapasouris, Athans and Stein, 1988), whose speed settles in minutes."""
    A = [
        [-0.0151, -60.5651, 0, -32.174],
        [-0.0001, -1.3411, 0.9929, 0],
        [0.00018, 43.2541, -0.86939, 0],
        [0, 0, 1, 0],
    ]
    B = [[-2.516, -13.136], [-0.1689, -0.2514], [-17.251, -1.5766], [0, 0]]
    plant = ct.Plant.from_matrices(0.05 * np.array(A), 0.05 * np.array(B), np.eye(4)[[1, 3]])
    zone = {"y_min": [-0.5, -np.inf], "y_max": [0.5, np.inf], "tracked": [False, True], "soft": 1e6}
    y = run(plant, 200, [np.nan, 10], Q=100, R=0.01, u_min=-25, u_max=25, **zone).y
    assert np.abs(y[:, 0]).max() < 0.51
    np.testing.assert_allclose(y[50:, 1], 10, atol=0.01)
