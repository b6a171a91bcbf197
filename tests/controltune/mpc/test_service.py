"""The tracking MPC in service: stuck valves, lost readings, restarts, limits, loads and preview."""

import json
import pickle

import numpy as np
import pytest

import controltune as ct
from controltune.mpc.sampling import state_space
from tests.controltune.mpc.loops import EVERY_FEATURE, WIDE, follow, run
from tests.files import RELEASED
from validation import tracking_reference as reference

LAG = ct.Plant.from_lags(2, 10, 1.5)
COLUMN = ct.Plant.from_lags(reference.GAINS, reference.LAGS, reference.DEAD_TIMES)
# The load is the first input.
FED = ct.Plant.from_lags([[1, 2]], [[10, 10]], [[4, 1]])


def mpc_for(plant=LAG, **options):
    return ct.TrackingMPC(plant, **{"Q": 1, "R": 1, "sample_time": 1} | options)


def test_a_stuck_valve_causes_no_wind_up():
    def peak(told):
        mpc, u = mpc_for(u_min=-40, u_max=60), np.zeros(1)

        def valve(k, y):
            nonlocal u
            command = mpc.step(y, 5, applied=u if told else None)
            u = command if k >= 60 else u
            return u

        return follow(LAG, 150, valve)[0].max()

    unhindered = run(LAG, 90, [5], u_min=-40, u_max=60).y.max()
    assert peak(told=True) == pytest.approx(unhindered)
    assert peak(told=False) > 2 * unhindered


def test_a_lost_reading_is_predicted_output_by_output():
    mpc, statuses = mpc_for(COLUMN, u_min=-0.2, u_max=0.2), []

    def deaf(k, y):
        u = mpc.step(
            np.ma.array([y[0], 9 if 5 <= k < 25 else y[1]], mask=[False, 5 <= k < 25]), [1, 0]
        )
        statuses.append(mpc.status.missing)
        return u

    u = follow(COLUMN, 40, deaf)[1]
    np.testing.assert_allclose(u, run(COLUMN, 40, [1, 0], u_min=-0.2, u_max=0.2).u, atol=1e-9)
    assert [statuses[k] for k in (4, 5, 24, 25)] == [(0, 0), (0, 1), (0, 20), (0, 0)]
    errors = [0, np.nan]
    assert run(COLUMN, 300, [1, 0], load=0.3, errors=errors, R=10).y[-1, 0] == pytest.approx(1)


def test_the_other_outputs_are_held_however_long_a_sensor_is_lost():
    """With these settings, the steady gain less one column is unstable on several plants."""
    rng, brisk = np.random.default_rng(0), {"input_drift": 300, "output_drift": 0.1}
    for _ in range(30):
        plant = ct.Plant.from_lags(*rng.uniform([-1, 3, 0], [1, 12, 2], (3, 3, 3)).T)
        y = run(plant, 600, [0, 0, 0], load=0.1, errors=[np.nan, 0, 0], **brisk).y
        assert np.abs(y[-1, 1:]).max() < 0.01


@pytest.mark.parametrize("limits", [{"u_min": -1, "u_max": 1, "slew": 0.3}, {}])
@pytest.mark.parametrize("wild", [-1e9, 1e30, 1e99])
def test_a_wild_reading_is_a_lost_one(limits, wild):
    def moves(bad):
        mpc = mpc_for(FED, measured=[True, False], **limits)

        def faulty(k, y):
            signals = [y, 0.1, None]
            if 10 <= k < 19:
                signals[k % 3] = bad
            return np.r_[0.1, mpc.step(signals[0], 1, *signals[1:])]

        return follow(FED, 40, faulty)[1]

    np.testing.assert_array_equal(moves(wild), moves(np.nan))


def test_a_real_jump_is_soon_believed():
    mpc = mpc_for(u_min=-1, u_max=1)
    assert [mpc.step(3000, 0)[0] for _ in range(5)][-1] == pytest.approx(-1)
    assert mpc.status.missing == (0,)


def test_no_signal_gives_a_command_outside_the_limits():
    rng, plant = np.random.default_rng(0), ct.Plant.from_polynomials([1], [2, -1], 1)
    mpc = mpc_for(plant, u_min=39.3, u_max=40.7, u0=40.1, slew=0.2, y_max=1)
    values = [np.nan, 0, 1, 40, -300, 1e6, -1e12, 1e50]
    for y, setpoint, applied in zip(*rng.choice(values, (3, 300)), strict=True):
        assert 39.3 <= mpc.step(y, np.nan_to_num(setpoint), applied=applied)[0] <= 40.7
    for _ in range(800):  # the prediction of this unstable plant overflows
        assert 39.3 <= mpc.step(np.nan, 0, applied=40.7)[0] <= 40.7
    mpc.reset()
    assert mpc.step(0, 0) == 40.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.3, [1, 0]), "y must have length 2"),
        (([1e308, 0], [1, 0]), "beyond any real signal"),
        (([0, -np.inf], [1, 0]), "beyond any real signal"),
        (([0, 0], [1, np.nan]), "tracked=False"),
        (([0, 0], [1, np.inf]), "beyond any real signal"),
        (([0, 0], np.ones((3, 2))), "setpoint must have length 2"),
        (([0, 0], [1, 0], 1), "measured_load must have length 0"),
        (([0, 0], [1, 0], None, 0.1), "applied must have length 2"),
    ],
)
def test_a_refused_step_changes_nothing(arguments, message):
    used, new = mpc_for(COLUMN), mpc_for(COLUMN)
    with pytest.raises(ValueError, match=message):
        used.step(*arguments)
    np.testing.assert_array_equal(used.step([0.1, 0], [1, 0]), new.step([0.1, 0], [1, 0]))


def test_the_working_point_only_moves_the_signals():
    options = {"back_off": 0.1, "slew": 0.3}
    about_0 = run(LAG, 60, [1], u_max=0.8, y_max=1.05, **options)
    moved = run(LAG, 60, [21], y0=20, u0=40, u_max=40.8, y_max=21.05, **options)
    np.testing.assert_allclose(moved.u - 40, about_0.u, atol=1e-9)
    np.testing.assert_allclose(moved.y - 20, about_0.y, atol=1e-9)


def test_a_restart_has_no_bump_and_leaves_the_limits_where_they_are():
    mpc = mpc_for(FED, measured=[True, False], y0=20, u0=[3, 40], u_min=0, u_max=100)
    assert mpc.step(20, 20, 3) == 40
    mpc.reset(y=110, u=85)
    assert [mpc.step(110, 110, measured_load=9)[0] for _ in range(5)] == pytest.approx([85] * 5)
    assert mpc.step(110, 500, measured_load=9) == 100
    with pytest.raises(ValueError, match="missing"):
        mpc.reset(y=np.nan)


def test_limits_can_be_tightened_and_released_while_it_runs():
    options = {"u0": 40, "u_min": 39, "u_max": 41, "slew": 0.1, "y_max": 3, "back_off": 0.1}
    mpc = mpc_for(**options)
    changes = {
        100: {"u_max": 40.2},
        200: {"y_max": 1.1, "slew": 0.01},
        300: {"u_max": np.inf},
        500: {"y_max": 9},
    }

    def operated(k, y):
        mpc.set_limits(**changes[k]) if k in changes else None
        return mpc.step(y, 1.5) - 40

    y, u = follow(LAG, 700, operated)
    assert u[[99, 100, 299], 0] == pytest.approx([0.75, 0.2, 0.2], abs=1e-6)
    assert y[[499, 699], 0] == pytest.approx([0.8, 1.5], abs=1e-3)
    assert np.abs(np.diff(u[200:, 0])).max() == pytest.approx(0.01)

    mpc.set_limits(u_max=40.5)
    mpc.reset()
    assert max(pickle.loads(pickle.dumps(mpc)).step(0, 2, applied=40.5)) == 40.5
    with pytest.raises(ValueError, match="no room"):
        mpc.set_limits(u_min=40.6)
    with pytest.raises(ValueError, match="built with a limit"):
        mpc_for().set_limits(y_max=1)


def test_a_measured_load_is_fed_forward():
    feed = (np.arange(101) >= 10)[:, None]
    told = run(FED, 100, [0], feed=feed, measured=[True, False], R=1e-6)
    blind = mpc_for(FED, measured=[True, False], R=1e-6)
    untold = follow(FED, 100, lambda k, y: np.r_[feed[k], blind.step(y, 0)])[0]
    assert np.abs(told.y).max() < 1e-4 < 0.1 < np.abs(untold).max()
    assert blind.status.missing_loads == (100,)


def test_with_preview_the_moves_are_the_best_for_the_whole_path():
    steps, (A, B, C) = 80, state_space(LAG, 1)
    path = np.clip((np.arange(steps + 1) - 15) / 10, 0, 1)
    to_step = np.cumsum([(C @ np.linalg.matrix_power(A, k) @ B).item() for k in range(steps)])
    forced = np.tril(to_step[np.subtract.outer(np.arange(steps), np.arange(steps))])
    best = np.linalg.solve(forced.T @ forced + np.eye(steps), forced.T @ path[1:])
    response = run(LAG, steps, path[:, None], preview=30)
    np.testing.assert_allclose(response.u[:40, 0], np.cumsum(best)[:40], atol=1e-6)


def test_the_compiled_loop_and_the_export_are_the_controller_with_every_feature():
    plant, options, rng, steps = WIDE, EVERY_FEATURE, np.random.default_rng(0), 120
    setpoint = np.array([20, 30, np.nan]) + rng.normal(size=(7, 3)).repeat(20, axis=0)[: steps + 1]
    feed = 2 + 0.3 * np.sin(np.arange(steps + 1) / 9)[:, None]
    errors = np.where(
        rng.random((steps + 1, 3)) < 0.2, np.nan, 0.01 * rng.normal(size=(steps + 1, 3))
    )
    held = np.full((steps + 1, 3), np.nan)
    held[30:50, 1] = 3.5
    compiled = run(plant, steps, setpoint, feed=feed, errors=errors, held=held, **options)
    mpc, u = ct.TrackingMPC.from_dict(mpc_for(plant, **options).to_dict()), None

    def stepped(k, y):
        nonlocal u
        command = mpc.step(y + options["y0"] + errors[k], setpoint[k:], feed[k], u)
        u = np.where(np.isnan(held[k]), command, held[k])
        return np.insert(u, 1, feed[k]) - options["u0"]

    y = follow(plant, steps, stepped)[0]
    np.testing.assert_allclose(y + options["y0"], compiled.y[:-1], atol=1e-8)


def test_an_export_of_the_last_release_gives_the_moves_that_its_matrices_define():
    path = RELEASED / "0.2.0" / "heater.json"
    fields = json.loads(path.read_text())["controller"]
    mpc, defined = ct.load_controller(path), reference.exported_mpc(fields)
    heater, moves = ct.Plant.from_lags(2.3, 20, 3), []

    def both(k, y):
        setpoint = np.array([[5.0, 7.0, -90.0][k // 40]])
        moves.append([mpc.step(y, setpoint), defined(y, setpoint)])
        return moves[-1][0]

    follow(heater, 120, both)
    assert np.min(moves) == pytest.approx(-40)
    np.testing.assert_allclose(*np.swapaxes(moves, 0, 1), atol=1e-6)
    mpc.reset(y=3, u=10)
    assert mpc.step(3, 3) == pytest.approx(10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measured": True}, "none is left"),
        ({"measured": [0, 2]}, "True or False"),
        ({"tracked": False}, "nothing to control"),
        ({"u0": 5, "u_max": 4}, "must allow"),
        ({"preview": 199}, "limit is 200"),
        ({"u_target": [1, 2, 3]}, "u_target must have length 2"),
        ({"u_target": 1, "return_time": 0}, "return_time"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mpc_for(FED, **options)


@pytest.mark.parametrize("valve", [[1, 0], [3, 1, 0]])
@pytest.mark.parametrize("dead_time", [0, [[1.5, 4]]])
@pytest.mark.parametrize("setpoint", [0, np.nan])
def test_a_level_balances_a_measured_inflow(valve, dead_time, setpoint):
    tank = ct.Plant.from_polynomials([[[-0.1], [0.05]]], [[valve, [1, 0]]], dead_time)
    options = {"measured": [False, True], "tracked": setpoint == 0, "y_min": -1, "y_max": 1}
    response = run(tank, 400, [setpoint], feed=1, R=10, **options)
    assert response.u[-1, 0] == pytest.approx(0.5, abs=1e-4)
    assert np.abs(response.y).max() < 1.01


def test_a_measured_load_that_no_input_can_counter_is_named():
    plant = ct.Plant.from_polynomials([[[2], [1]]], [[[10, 1], [1, 0]]])
    with pytest.raises(ValueError, match="measured load that is input 2"):
        mpc_for(plant, measured=[False, True])
