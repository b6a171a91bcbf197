"""Plants with dead times, the tracking MPC and its problem, against independent simulations."""

import json
import pickle
import re

import control
import numpy as np
import pytest
from scipy import signal

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES
from controltune.mpc.sampling import state_space
from controltune.preference import charts
from tests.files import ROOT
from validation import tracking_reference as reference

LAG = ct.Plant.from_lags(2, 10, 1.5)
COLUMN = ct.Plant.from_lags(reference.GAINS, reference.LAGS, reference.DEAD_TIMES)
WOODBERRY = FILES["woodberry"].read_text()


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
    response = quiet.simulate(tuned.Q, tuned.R, ct.Plant.from_lags(*(one[0] for one in columns)))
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
    assert np.isfinite(problem.controller(1, 5).step(0, setpoint)).all()


def test_units_do_not_matter_to_tuning():
    def tuning(y_unit, u_unit):
        plant = ct.Plant.from_lags(2 * y_unit / u_unit, 10, 1.5)
        sizes = {"setpoint": y_unit, "noise": 0.01 * y_unit, "u_max": u_unit, "y_max": 1.1 * y_unit}
        problem = task(plant, uncertainty=ct.VariedPlants(gain=0.2), steps=60, **sizes)
        return ct.tune(problem, budget=1500, seed=0).threshold / y_unit

    assert tuning(1e5, 1e-3) == pytest.approx(tuning(1, 1), rel=0.05)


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


def test_every_form_of_signal_gives_the_same_run():
    sequence = np.r_[np.zeros(10), np.ones(50), np.full(60, 0.5)]
    steps = [{"time": 60, "value": 0.5}, {"time": 9.5, "value": 1}]
    for form in ({10: 1, 60: 0.5}, steps, sequence, lambda rng: {10: 1, 60: 0.5}):
        assert task(setpoint=form).simulate(1, 1).reference[:-1, 0].tolist() == sequence.tolist()
    varied = task(setpoint=[{"time": 5, "latest": 20, "value": 1, "spread": 0.5}])
    drawn = varied.draw(2000, np.random.default_rng(0)).setpoint[:, :, 0]
    assert [drawn[:, -1].min(), drawn[:, -1].max()] == pytest.approx([0.5, 1.5], abs=0.01)
    assert np.mean(drawn[:, 10] > 0) == pytest.approx(1 / 3, abs=0.04)


def test_step_metrics_are_the_worst_over_the_events_and_a_held_output_has_a_fixed_band():
    signals = {"setpoint": {0: [1, 0], 100: [0.8, 0]}, "steps": 200}
    response = task(COLUMN, **signals).simulate(1, 20)
    t, y = response.t, response.y[:, 0]
    first = ct.step_metrics(t[:100], y[:100], final=1)
    second = ct.step_metrics(t[100:], y[100:], initial=1, final=0.8)
    for metric in ("settling_time", "overshoot", "rise_time"):
        found = task(COLUMN, **signals, index=f"{metric}_1").performance(1, 20)
        assert found == pytest.approx(max(getattr(first, metric), getattr(second, metric)))
    last_outside = np.flatnonzero(np.abs(response.y[:100, 1]) > 0.02).max()
    assert int(task(COLUMN, **signals, index="settling_time_2").performance(1, 20)) == last_outside
    travel = np.abs(np.diff(response.u[:, 1], prepend=0)).sum()
    assert task(COLUMN, **signals, index="input_travel_2").performance(1, 20) == pytest.approx(
        travel
    )


def test_varied_plants_have_the_stated_spread():
    law = ct.VariedPlants(gain=0.2, time_constant=0.1, dead_time=0.25)
    for denominator in ([10, 1], [10, 1, 0]):
        problem = task(ct.Plant.from_polynomials([2], denominator, 8), uncertainty=law)
        A, B, C, _, lag, _ = problem.sampler(2000, np.random.default_rng(0))
        lags = -1 / np.log(np.linalg.eigvals(A).min(axis=1))
        assert [lags.min(), lags.max(), lag.min(), lag.max()] == pytest.approx([9, 11, 6, 10], 1e-3)
        push = B.sum(axis=2, keepdims=True)
        if len(denominator) == 2:
            gains = C @ np.linalg.solve(1 - A, push)
        else:
            gains = C @ np.linalg.matrix_power(A, 500) @ push
        assert [gains.min(), gains.max()] == pytest.approx([1.6, 2.4], abs=0.005)


def test_limits_are_certified_together_and_an_impossible_one_is_named():
    options = {"uncertainty": ct.VariedPlants(gain=0.2, dead_time=0.3), "noise": 0.01, "steps": 80}
    limits = {"overshoot": 0.05, "input_travel": 2}
    result = ct.tune(task(limits=limits, cautions="Few data.", **options), budget=2000, seed=0)
    assert result.certified
    assert list(result.pass_rates) == [*limits, "extra_delay", "offset"]
    assert "overshoot of output 1 is at most 0.05 (5% of the step)" in result.statement
    assert result.statement.endswith("Caution: Few data.")
    fleet = ct.fleet_test(
        result.problem, result.Q, result.R, size=400, threshold=result.threshold, seed=0
    )
    assert fleet.passed > 340
    hopeless = ct.tune(task(limits={"rise_time": 1}, u_max=1, **options), budget=1000, seed=0)
    assert (hopeless.certified, hopeless.obstacle) == (False, "rise_time")
    assert "rise time of output 1 is at most 1 s" in hopeless.statement


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"u_max": 0.2}, ["output 1 ends 0.6 from its set point"]),
        ({"y_min": 0.5}, ["starts at 0, where output 1 is outside its limits"]),
    ],
)
def test_a_task_that_cannot_be_done_is_noted(options, expected):
    notes = ct.fleet_test(task(**options), 1, 1, size=10, seed=0).notes
    assert all(words in note for words, note in zip(expected, notes, strict=True))


def test_a_waiver_is_not_advised_for_a_loop_that_is_unsound_anyway(tmp_path):
    either_sign = [LAG, ct.Plant.from_lags(-2, 10, 1.5)]
    result = ct.tune(task(uncertainty=either_sign, steps=60), budget=1000, seed=0)
    assert result.obstacle == "extra_delay"
    assert result.robustness.sound == pytest.approx(0.5, abs=0.1)
    assert "waive =" not in " ".join(str(result).split())
    result.export(tmp_path / "unsound.json")
    with pytest.warns(UserWarning, match="NOT certified"):
        ct.load_controller(tmp_path / "unsound.json")


def test_chatter_is_pointed_out():
    problem = task(noise=0.1, u_min=-1, u_max=1)
    brisk, calm = (ct.fleet_test(problem, 1, R, size=10, seed=0) for R in (1e-4, 1e4))
    assert "input_travel_1" in str(brisk)
    assert "input_travel_1" not in str(calm)


def test_margins_and_noise_gain_match_python_control():
    problem = task(ct.Plant.from_lags(2, 10, 2))
    room, mpc = ct.fleet_test(problem, 1, 2, size=10).robustness, problem.controller(1, 2)
    impulse = np.array([mpc.step(float(k == 0), 0)[0] for k in range(400)])
    z = np.exp(1j * np.linspace(1e-4, np.pi, 20_000))
    controller = -np.polyval(np.diff(impulse, prepend=0)[::-1], 1 / z) / (1 - 1 / z)
    sensitivity = 1 / (1 + controller * control.tf([2], [10, 1]).sample(1)(z) / z**2)
    assert room.disk_margin == pytest.approx(1 / np.abs(sensitivity - 0.5).max(), rel=1e-3)
    power = np.mean(np.abs(controller * sensitivity) ** 2)
    assert room.noise_gain[0] == pytest.approx(np.sqrt(power), rel=1e-3)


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
    ours = tuned.problem.performance(*ct.read_weights(path), seed=0)
    assert ours == tuned.problem.performance(tuned.Q, tuned.R, seed=0)


def test_the_listing_in_the_docs_reproduces_the_moves(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "deployment.md").read_text()
    (listing,) = (
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "import daqp" in code
    )
    problem = task(uncertainty=ct.VariedPlants(gain=0.2), u_max=0.8, slew=0.2, y_max=1.05, steps=60)
    result = ct.tune(problem, budget=1000, seed=0)
    monkeypatch.chdir(tmp_path)
    result.export("controller.json")
    exec(listing, names := {})
    ours, theirs = result.controller(), names["Tracker"]("controller.json")
    for k, y in enumerate(np.linspace(0, 1.3, 60)):
        assert theirs.step([y], [k > 3]) == pytest.approx(ours.step(y, k > 3), abs=1e-6)


def test_a_bad_reading_changes_nothing():
    used, new = (ct.TrackingMPC(LAG, 1, 1, sample_time=1) for _ in range(2))
    for y, setpoint in ((np.nan, 1), (0, np.nan), ([1, 2], 1)):
        with pytest.raises(ValueError, match=r"y|setpoint"):
            used.step(y, setpoint)
    assert used.step(0.1, 1) == new.step(0.1, 1)


def test_a_study_resumes_with_its_settings_and_refuses_another_task(tmp_path):
    settings = {"budget": 1000, "seed": 0, "study": tmp_path / "run.db"}
    first, again = (ct.tune(task(noise=0.01), **settings) for _ in range(2))
    assert (again.to_dict(), str(again)) == (first.to_dict(), str(first))
    assert again.controller().step(0, 1) == first.controller().step(0, 1)
    with pytest.raises(ValueError, match=r"problem\.load"):
        ct.tune(task(noise=0.01, load={50: 1}), **settings)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ct.Plant(control.tf([1, 0], [1])), "more zeros than poles"),
        (lambda: ct.Plant(control.tf([1], [1, 1]), -1), "must not be negative"),
        (lambda: ct.Plant(control.ss(0.9, 1, 1, 0, dt=None)), "dt=None"),
        (lambda: task(ct.Plant(control.tf([1], [1, -0.9], 2))), "a plant's is 2"),
        (lambda: task(ct.Plant(control.tf([1], [1, -0.9], 1), 0.5)), "whole number of samples"),
        (lambda: task(control.tf([1, 0], [1, -0.9], 1)), "direct feedthrough"),
        (lambda: task(ct.Plant.from_lags(1, 1, 500), steps=2000), "limit is 200"),
        (lambda: task(uncertainty=[COLUMN]), "2 output"),
        (lambda: task(uncertainty=ct.VariedPlants(gain=15)), "give 0.15"),
        (lambda: task(setpoint=0), "nothing would move"),
        (lambda: task(setpoint=np.ones(7)), "each of the 120 samples"),
        (lambda: task(load={500: 1}), "time of a step of load"),
        (lambda: task(load=lambda _: np.random.default_rng().random()), "all its randomness"),
        (lambda: task(u_min=1), "deviations"),
        (lambda: task(limits={"overshot": 1}), "unknown feature"),
        (lambda: task(waive="delay"), "extra_delay"),
        (lambda: ct.tune(task(COLUMN, setpoint=[1, 0], limits={"overshoot_2": 1})), "always 0"),
        (lambda: ct.tune(task(COLUMN, setpoint=[1, np.nan], index="iae_2")), "no set point"),
    ],
)
def test_bad_problems_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_file_may_list_plants_of_another_form_and_its_mistakes_are_named(tmp_path):
    def read(old, new):
        assert old in WOODBERRY
        (tmp_path / "mine.toml").write_text(WOODBERRY.replace(old, new))
        return ct.TuningProblem.from_toml(tmp_path / "mine.toml")

    shares = "[uncertainty]\ngain = 0.15\ntime_constant = 0.15\nextra_dead_time = 1"
    listed = "[[uncertainty.plants]]\nnumerator = [[[1], [2]], [[3], [4]]]\ndenominator = [1, 2, 1]"
    assert read(shares, listed).sampler(1, np.random.default_rng(0)).A.shape == (1, 8, 8)
    for edit, message in [
        (("setpoint", "set_point"), r"did you mean setpoint in \[task\]"),
        (("time_constant = [[16.7, 21], [10.9, 14.4]]", ""), "gain and time_constant"),
        (("time = 100", "at = 100"), "needs a time and a value"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(*edit)


def test_the_commands_tune_and_test_a_tracking_problem(tuned, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tuned.export("mpc.json")
    fleet = [
        "fleet",
        "woodberry",
        "--weights",
        "mpc.json",
        "--size",
        "200",
        "--seed",
        "0",
        "--json",
    ]
    assert main([*fleet, "--threshold", str(tuned.threshold)]) == 0
    assert json.loads(capsys.readouterr().out)["passed"] > 170
    assert len(tuned.plot().axes) == 5


def test_responses_of_a_tracking_problem_can_be_compared():
    problem = task(setpoint={0: 1, 30: 2}, steps=60, input_names=["valve"], input_units="%")
    gallery = ct.preference.Gallery(problem, ["iae", "input_travel"])
    response = gallery[3]
    travel = np.abs(np.diff(response.u[:, 0], prepend=0)).sum()
    assert gallery.features[3] == pytest.approx([response.iae[0], travel], rel=1e-3)
    *plots, rows = charts.display(gallery, (3, 4))
    assert rows[1][:2] == (f"{gallery.features[3, 1]:g} %", "Input travel")
    for plot in plots:
        target = re.search(r'class="target" d="M (.*?)"', plot)[1]
        assert len({point.split(",")[1] for point in target.split()}) == 2
