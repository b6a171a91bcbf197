"""Controllers known only by their `step`, and the PID, against loops written apart."""

import json
from concurrent.futures import ThreadPoolExecutor

import control
import numpy as np
import pytest

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES
from validation import tracking_reference as reference

LAG = ct.Plant.from_lags(gain=2, time_constant=10, dead_time=2)


def lag(**changes):
    task = {"sample_time": 1, "setpoint": 1, "steps": 80, "u_min": -1, "u_max": 1, "noise": 0.01}
    return ct.TrackingProblem(LAG, uncertainty=ct.VariedPlants(gain=0.2), **task | changes)


def fleet(problem, controller, size=30, **options):
    return ct.fleet_test(problem, controller=controller, size=size, seed=0, **options)


class PI:
    def __init__(self, gain=0.6, reset=10.0):
        self.gain, self.reset, self.total, self.calls = gain, reset, 0.0, 0

    def step(self, y, setpoint):
        error = float(setpoint[0] - y[0])
        self.total, self.calls = self.total + error, self.calls + 1
        return self.finish(self.gain * (error + self.total / self.reset), y[0])

    def finish(self, u, y):
        return u


def pi_that(finish):
    return type("Changed", (PI,), {"finish": finish})


def assert_same(one, other):
    np.testing.assert_allclose(one.indices, other.indices, rtol=1e-6)
    assert one.pass_rates == other.pass_rates and one.failures == other.failures
    assert one.reached == pytest.approx(other.reached, rel=1e-4, abs=1e-7)


def test_an_mpc_gives_the_same_through_its_step():
    problem = ct.TrackingProblem(
        ct.Plant.from_lags(gain=[[1.5, 2]], time_constant=[[6, 10]], dead_time=[[3, 1.5]]),
        measured=[True, False],
        measured_load={0: 5, 40: 5.4},
        u0=[5, 40],
        y0=80,
        setpoint={0: 80, 10: 81},
        input_load={55: 0.1},
        preview=4,
        sample_time=1,
        steps=80,
        u_min=39,
        u_max=41,
        slew=0.3,
        y_max=81.8,
        noise=0.01,
        uncertainty=ct.VariedPlants(gain=0.2, dead_time=0.3, bias=0.02),
    )
    stepped = fleet(problem, lambda: problem.controller(1, 3))
    assert_same(stepped, ct.fleet_test(problem, 1, 3, size=30, seed=0))
    assert stepped.passed and not stepped.notes


def test_a_regulator_gives_the_same_through_its_step():
    problem = ct.TuningProblem(
        [[0.9, 0.2], [0, 0.8]],
        [0, 0.5],
        x0=[1, 0],
        steps=40,
        delay=2,
        noise=0.01,
        disturbance=[0, 0.01],
        previous_input=0.1,
        u_min=-0.2,
        u_max=0.2,
        index="iae",
        limits={"input_travel": 5},
        uncertainty=ct.GaussianPlants(0.02),
    )

    class Regulator:
        def __init__(self):
            self.mpc = problem.controller(1, 4)

        def step(self, y, setpoint):
            return self.mpc.step(y - setpoint)

    assert_same(fleet(problem, Regulator), ct.fleet_test(problem, 1, 4, size=30, seed=0))


def test_the_pid_is_the_textbooks_and_runs_alike_on_any_executor():
    problem = lag()
    with ThreadPoolExecutor(2) as executor:
        ours = fleet(problem, lambda: ct.PID(problem, 0.6, 10), executor=executor)
    assert_same(ours, fleet(problem, PI))


def test_a_pids_margin_is_that_of_its_transfer_function():
    problem, z = lag(), control.tf("z")
    pid = 1.2 * (1 + z / (z - 1) / 8 + 0.9 * (z - 1) / ((1 + 0.09) * z - 0.09))
    plant = control.c2d(control.tf(2, [10, 1]), 1) / z**2
    sensitivity = 1 / (1 + (pid * plant)(np.exp(1j * np.linspace(1e-3, np.pi, 4000))))
    found = fleet(problem, lambda: ct.PID(problem, 1.2, 8, 0.9), size=1).robustness.disk_margin
    assert found == pytest.approx(1 / np.abs(sensitivity - 0.5).max(), rel=1e-3)


def test_the_pid_does_not_wind_up():
    pid = ct.PID(lag(), 0.6, 10)
    assert [pid.step(0, 5) for _ in range(500)][-1] == 1
    assert pid.step(5.1, 5) < 1


def test_the_pid_starts_at_the_working_point_and_reads_its_pairs():
    column = ct.TrackingProblem.from_toml(FILES["woodberry"], u0=[0.1, 0.2])
    assert ct.PID(column, [0.1, 0.2], pairs=[2, 1]).step([0, 0], [1, 0]) == pytest.approx(
        [0.1, 0.4]
    )
    with pytest.raises(ValueError, match="pairs must name an output"):
        ct.PID(column, 1, pairs=[0, 1])


def test_luybens_tuning_of_the_column_agrees_with_a_separate_simulation(capsys):
    command = "fleet woodberry --pid 0.375,8.29 --pid -0.075,23.6 --size 500 --seed 0 --json"
    assert main(command.split()) == 0
    printed, rng = json.loads(capsys.readouterr().out), np.random.default_rng(0)
    columns, noise = reference.draw_columns(rng, 2000), 0.01 * rng.normal(size=(201, 2000, 2))
    iae = reference.column_iae(
        reference.run_columns(reference.pi_pair(reference.BLT), columns, noise)
    )
    assert printed["mean"] == pytest.approx(iae.mean(), abs=3.5 * iae.std() / 500**0.5)
    assert printed["quantile"] == pytest.approx(np.quantile(iae, 0.9), rel=0.06)


@pytest.mark.parametrize(
    "options, message",
    [
        ("", "give the controller"),
        ("--pid 1,2", "once for each of the problem's 2"),
        ("--pid 1,2,3,4 --pid 1", "up to 3"),
        ("--pid 1;2 --pid 1", "joined by commas"),
        ("--pid 1,0 --pid 1", "reset_time"),
    ],
)
def test_a_bad_pid_is_refused(options, message, capsys):
    assert main(["fleet", "woodberry", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_inputs_beyond_their_limits_are_clipped():
    result = fleet(lag(u_max=0.55, slew=0.1, limits={"peak_input": 1}), PI)
    assert result.reached["peak_input"] == 0.55 and "clipped" in result.statement
    assert result.robustness.peak_move == pytest.approx(0.1)


def test_a_constraint_that_joins_inputs_fails_the_run():
    problem = ct.TuningProblem(
        0.9, 0.1, x0=1, steps=60, input_constraints=(-1, 2), uncertainty=ct.GaussianPlants(0.01)
    )
    assert fleet(problem, lambda: ct.PID(problem, 1.9)).passed == 30
    assert fleet(problem, lambda: ct.PID(problem, 2.1)).failures["infeasible"] == 30


@pytest.mark.parametrize("bad", [np.nan, np.inf, np.ma.masked, KeyError("no entry")])
def test_a_run_fails_where_the_controller_gives_no_input(bad):
    def finish(self, u, y):
        if self.calls != 12 or y < 0.75:
            return u
        if isinstance(bad, Exception):
            raise bad
        return bad

    result, whole = fleet(lag(), pi_that(finish)), fleet(lag(), PI)
    failed = np.isinf(result.indices)
    assert 0 < failed.sum() == result.failures["infeasible"] < 30
    assert result.indices[~failed] == pytest.approx(whole.indices[~failed])
    assert ("no entry" in result.statement) == isinstance(bad, Exception)


def test_a_loop_that_runs_away_has_diverged():
    result = fleet(lag(u_min=None, u_max=None), lambda: PI(gain=30))
    assert result.failures["diverged"] == 30 and result.robustness.disk_margin == 0


def test_conditions_that_need_a_linear_law_are_said_not_to_be_judged():
    result = fleet(lag(), pi_that(lambda self, u, y: round(u, 2)))
    assert result.unjudged == ["offset", "disk_margin", "input_noise"]
    assert list(result.conditions) == ["extra_delay"]
    assert "Not judged" in str(result) and "disk margin" not in str(result)


def test_a_loop_that_rests_on_a_limit_is_not_taken_for_a_robust_one():
    column = ct.TrackingProblem.from_toml(FILES["woodberry"], u_max=[0.5, 0.01])
    result = fleet(column, lambda: ct.PID(column, [0.375, -0.075], [8.29, 23.6]), size=1)
    assert "disk_margin" in result.unjudged


def test_a_missed_condition_leaves_the_index_to_compare():
    result = fleet(lag(min_disk_margin=1.9), PI)
    assert result.passed == 0 and "NOT certified" in result.statement
    assert np.isinf(result.costs).all() and result.quantile == np.sort(result.indices)[27]


SHARED = PI()


@pytest.mark.parametrize(
    "controller, error, message",
    [
        (PI(), TypeError, "must make a new controller"),
        (object, TypeError, "something with step"),
        (lambda: SHARED, ValueError, "share no state"),
        (pi_that(lambda self, u, y: [u, u]), ValueError, r"must return 1 input"),
        (pi_that(lambda self, u, y: None), ValueError, r"must return 1 input"),
        (pi_that(lambda self, u, y: self.typo), ValueError, "first step raised AttributeError"),
        (None, TypeError, "either a design"),
    ],
)
def test_a_controller_that_cannot_be_judged_is_refused(controller, error, message):
    with pytest.raises(error, match=message):
        fleet(lag(), controller)
