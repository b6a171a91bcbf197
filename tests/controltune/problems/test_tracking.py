"""What a tracking problem takes, draws and measures."""

import re

import control
import numpy as np
import pytest

import controltune as ct
from controltune.examples import FILES
from controltune.preference import charts
from validation import tracking_reference as reference

LAG = ct.Plant.from_lags(2, 10, 1.5)
COLUMN = ct.Plant.from_lags(reference.GAINS, reference.LAGS, reference.DEAD_TIMES)
WOODBERRY = FILES["woodberry"].read_text()


def task(plant=LAG, **options):
    usual = {"sample_time": 1, "setpoint": 1, "steps": 120, "uncertainty": [plant]}
    return ct.TrackingProblem(plant, **usual | options)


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
        (lambda: task(uncertainty=ct.VariedPlants(extra_dead_time=1e5)), "longer than the dead"),
        (lambda: task(uncertainty=[LAG, ct.Plant.from_lags(2, 10, 120)]), "longer than the dead"),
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


def test_a_plant_that_hardly_answers_within_the_run_is_not_sound():
    late = ct.Plant.from_lags(2, 10, 110)
    for problem in (
        task(uncertainty=[late], u_min=-1, u_max=1),
        ct.TuningProblem(0.5, 1, x0=1, steps=60, delay=200, uncertainty=[(0.5, 1)]),
    ):
        fleet = ct.fleet_test(problem, 1, 1, size=40, seed=0)
        assert (fleet.passed, fleet.robustness.sound, fleet.limit) == (0, 0, np.inf)
