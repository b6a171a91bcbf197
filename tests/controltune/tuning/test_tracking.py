"""Tuning a tracking problem."""

import json

import control
import numpy as np
import pytest

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES
from tests.controltune.problems.test_tracking import LAG, task


@pytest.fixture(scope="module")
def tuned():
    return ct.tune(ct.TrackingProblem.from_toml(FILES["woodberry"]), budget=2000, seed=0)


def test_units_do_not_matter_to_tuning():
    def tuning(y_unit, u_unit):
        plant = ct.Plant.from_lags(2 * y_unit / u_unit, 10, 1.5)
        sizes = {"setpoint": y_unit, "noise": 0.01 * y_unit, "u_max": u_unit, "y_max": 1.1 * y_unit}
        problem = task(plant, uncertainty=ct.VariedPlants(gain=0.2), steps=60, **sizes)
        return ct.tune(problem, budget=1500, seed=0).threshold / y_unit

    assert tuning(1e5, 1e-3) == pytest.approx(tuning(1, 1), rel=0.05)


def test_limits_are_certified_together_and_an_impossible_one_is_named():
    options = {"uncertainty": ct.VariedPlants(gain=0.2, dead_time=0.3), "noise": 0.01, "steps": 80}
    limits = {"overshoot": 0.05, "input_travel": 2}
    result = ct.tune(task(limits=limits, cautions="Few data.", **options), budget=2000, seed=0)
    assert result.certified
    assert list(result.pass_rates) == [*limits, "extra_delay", "offset", "disk_margin"]
    assert "overshoot of output 1 is at most 0.05 (5% of the step)" in result.statement
    assert result.statement.endswith("Caution: Few data.")
    fleet = ct.fleet_test(result.problem, result, size=400, threshold=result.threshold, seed=0)
    assert fleet.passed > 340
    hopeless = ct.tune(task(limits={"rise_time": 1}, u_max=1, **options), budget=1000, seed=0)
    assert (hopeless.certified, hopeless.obstacle) == (False, "rise_time")
    assert "rise time of output 1 is at most 1 s" in hopeless.statement


def test_a_waiver_is_not_advised_for_a_loop_that_is_unsound_anyway(tmp_path):
    either_sign = [LAG, ct.Plant.from_lags(-2, 10, 1.5)]
    result = ct.tune(task(uncertainty=either_sign, steps=60), budget=1000, seed=0)
    assert result.obstacle == "extra_delay"
    assert result.robustness.sound == pytest.approx(0.5, abs=0.1)
    assert "waive =" not in " ".join(str(result).split())
    result.export(tmp_path / "unsound.json")
    with pytest.warns(UserWarning, match="NOT certified"):
        ct.load_controller(tmp_path / "unsound.json")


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


def test_a_study_resumes_with_its_settings_and_refuses_another_task(tmp_path):
    settings = {"budget": 1000, "seed": 0, "study": tmp_path / "run.db"}
    first, again = (ct.tune(task(noise=0.01), **settings) for _ in range(2))
    assert (again.to_dict(), str(again)) == (first.to_dict(), str(first))
    assert again.controller().step(0, 1) == first.controller().step(0, 1)
    with pytest.raises(ValueError, match=r"problem\.load"):
        ct.tune(task(noise=0.01, load={50: 1}), **settings)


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
