"""What a regulation problem takes from its plants, and what it counts as a failure."""

import itertools
import pickle
import sys
from dataclasses import replace
from functools import partial

import control
import numpy as np
import pytest

import controltune as ct
from controltune.examples import FILES
from controltune.performance.soundness import unrest
from tests.files import FAULTS, RELEASED

T = np.linspace(0, 20, 401)


def lag(gain):
    return control.ss(control.tf([gain], [16.7, 1]))


@pytest.mark.parametrize(
    ("nominal", "uncertainty", "message"),
    [
        (lag(12.8), lambda rng: lag(12.8 * rng.uniform(0.7, 1.3)), "C of the sampled plant"),
        (lag(12.8), [lag(12.8), lag(16.7)], "C of plant 2"),
        (lag(1), [lag(1) + 1], "D of plant 1"),
        (lag(1), [lag(1).sample(1)], "continuous time"),
        (lag(1).sample(1), [lag(1).sample(2)], "plant 1's is 2"),
    ],
)
def test_no_part_of_a_sampled_plant_is_dropped(nominal, uncertainty, message):
    with pytest.raises(ValueError, match=message):
        ct.TuningProblem(nominal, sample_time=1, x0=1, steps=50, uncertainty=uncertainty)


def test_a_plants_sample_time_needs_the_problem_to_have_one():
    with pytest.raises(ValueError, match="sampled every 2"):
        ct.TuningProblem(0.9, 1, x0=1, steps=50, uncertainty=[control.ss(0.8, 1, 1, 0, dt=2)])


def test_plants_with_the_models_outputs_or_time_base_are_taken():
    plants = [control.ss(0.8, 1, 2, 0, dt=None), control.ss(0.8, 1, 1, 0, dt=True)]
    problem = ct.TuningProblem(0.9, 1, 2, x0=1, steps=50, uncertainty=plants)
    assert np.all(problem.sample_plants(10)[0] == 0.8)


def test_a_response_that_ends_off_target_is_not_certified():
    problem = ct.TuningProblem.from_toml(FAULTS / "offset_last.toml")
    assert abs(problem.simulate(1, 1e-3).y[-1, 0]) > 0.04
    assert problem.performance(1, 1e-3) == np.inf
    waived = ct.TuningProblem.from_toml(FAULTS / "offset_last.toml", waive="offset")
    assert waived.performance(1, 1e-3) < 15


def test_the_examples_judge_settling_about_the_target():
    assert {ct.TuningProblem.from_toml(path).index.features.final for path in FILES.values()} == {0}


def servo(**changes):
    return ct.TuningProblem.from_toml(FILES["servo"], **changes)


def drive(controller, A, B, x0, steps, delay=0, noise=None):
    """A loop in Python, with a queue for the inputs that are on their way."""
    plant, x, u = control.ss(A, B, np.eye(4), 0).sample(0.1), [x0], [[0.0]] * (delay + 1)
    for k in range(steps):
        u.append(controller.step(x[-1] + (0 if noise is None else noise[k]), u[-1]))
        x.append(plant.A @ x[-1] + plant.B @ u[-1 - delay])
    return np.array(x)


@pytest.fixture(scope="module")
def safe():
    return ct.tune(servo(), budget=6000, seed=0)


def test_the_certified_servo_keeps_its_torque_and_survives_a_delay(safe, tmp_path):
    safe.export(tmp_path / "servo.json")
    controller, passed = ct.load_controller(tmp_path / "servo.json"), []
    for A, B in zip(*safe.problem.sample_plants(40, seed=1), strict=True):
        x, late = (drive(controller, A, B, safe.problem.x0, 100, delay) for delay in (0, 1))
        torque = np.abs(np.vstack([x, late]) @ [1280.2, 0, -64.01, 0]).max()
        passed.append(torque <= 78.54 and np.abs(late[-20:, 0]).max() < 0.02)
    assert safe.certified
    assert np.mean(passed) >= 0.9


def test_a_tuned_controller_is_passed_whole(safe, tmp_path):
    problem, plants = safe.problem, safe.problem.sample_plants(100, seed=1)
    safe.export(tmp_path / "servo.mat")
    expected = problem.performance(safe.Q, safe.R, *plants, **safe.settings)
    for design in (safe, ct.read_design(tmp_path / "servo.mat"), pickle.loads(pickle.dumps(safe))):
        assert problem.performance(design, *plants).tolist() == expected.tolist()
    assert np.isinf(expected).mean() < 0.1
    assert np.isinf(problem.performance(ct.Design(safe.Q, safe.R), *plants)).mean() > 0.3
    assert type(safe.Q) is np.ndarray


def test_tuned_weights_never_run_without_their_settings(safe, tmp_path):
    safe.export(tmp_path / "servo.json")
    straight = [(safe.Q, safe.R), ct.read_weights(tmp_path / "servo.json")]
    derived = [(2 * safe.Q, safe.R), (np.array(safe.Q), safe.R), (np.diag(safe.Q), safe.R)]
    for problem, pairs in (
        (servo(), straight + derived),
        (servo(waive="crossing"), straight),
        (servo(soft=1), straight),
    ):
        calls = [problem.simulate, problem.performance, problem.controller]
        calls += [partial(ct.fleet_test, problem), partial(ct.plot_responses, problem)]
        for call, weights in itertools.product(calls, pairs):
            with pytest.raises(TypeError, match="whole result of tune"):
                call(*weights)
    with pytest.raises(TypeError, match="leave out this controller's soft, state_horizon"):
        servo().simulate(safe.Q, safe.R, back_off=0.1)


def test_noise_and_delay_are_those_of_a_python_loop():
    problem = servo(noise=[1e-3, 0, 1e-2, 0], delay=2, soft=1e-4, steps=30, duration=None)
    noise = problem.noise * np.random.default_rng(4).standard_normal((30, 4))
    expected = drive(
        problem.controller([1, 0, 0, 0], 1e-4), problem.A, problem.B, problem.x0, 30, 2, noise
    )
    np.testing.assert_allclose(problem.simulate([1, 0, 0, 0], 1e-4, seed=4).x, expected, atol=1e-8)


def test_a_plant_that_no_controller_holds_with_a_delay_is_not_certified_unless_waived():
    task = {"x0": 1, "steps": 40, "uncertainty": ct.GaussianPlants(0.01)}
    refused = ct.tune(ct.TuningProblem(2.5, 1, **task), budget=1000, seed=0)
    assert (refused.certified, refused.obstacle) == (False, "extra_delay")
    assert "one more sample of delay" in refused.statement
    waive = ["extra_delay", "disk_margin"]
    waived = ct.tune(ct.TuningProblem(2.5, 1, **task, waive=waive), budget=1000, seed=0)
    assert waived.certified
    assert "Waived, and so not certified: disk_margin, extra_delay" in waived.statement
    assert waived.robustness.sound_with_delay == 0


@pytest.mark.parametrize(
    ("signal", "sound"),
    [
        (np.exp(-T), True),
        (1 - T / 30, True),
        (np.exp(-T / 2) * np.cos(5 * T), True),
        (np.exp(-T) + 0.001 * np.cos(5 * T), False),
        (np.exp(-T) + 1e-6 * np.exp(T / 3) * np.cos(20 * T), False),
        (np.exp(-T / 10) * np.cos(5 * T), False),
        (T, False),
    ],
)
def test_soundness_tells_rest_from_oscillation_and_drift(signal, sound):
    y = signal[None, :, None]
    response = ct.Response(T, y, 0 * y[:, 1:], y, np.zeros(1, int))
    assert (unrest(response, len(T) // 4, np.array([0.02]))[0] <= 1) == sound


def test_integral_action_is_not_tuned_away():
    task = {"x0": 1, "steps": 100, "index": "iae", "integrate": True, "u_min": -1, "u_max": 1}
    result = ct.tune(
        ct.TuningProblem(0.9, 0.1, **task, uncertainty=ct.GaussianPlants(0.01)), budget=2000, seed=0
    )
    loaded = ct.TuningProblem(
        0.9, 0.1, **task | {"x0": 0}, disturbance=0.01, uncertainty=[(0.9, 0.1)]
    )
    error = np.abs(loaded.simulate(result).y)
    assert result.certified
    assert error[-1] < 0.02 * error.max()


def test_disturbing_a_held_output_never_pays():
    A, B = np.diag([0.9, 0.9]), [0.1, 0.02]
    task = {"x0": [1, 0], "steps": 100, "index": "settling_time_2", "uncertainty": [(A, B)]}
    problem = ct.TuningProblem(A, B, **task)
    gentle, rough = (problem.performance([1, 0], R) for R in (100, 1e-3))
    assert gentle == 0 < rough
    assert ct.TuningProblem(A, B, **task, hold_band=0.5).performance([1, 0], 1e-3) == 0


def test_varied_parameters_are_the_servos_physics():
    A, B = servo().sample_plants(5000, seed=0)
    inertia, resistance = -1280.2 / A[:, 1, 0], 20 / B[:, 3, 0]
    friction = -A[:, 1, 1] * inertia
    for values, ends in ((inertia, [20, 30]), (friction, [20, 30]), (resistance, [18, 22])):
        assert [values.min(), values.max()] == pytest.approx(ends, abs=0.02)
    np.testing.assert_allclose(A[:, 3, 3], -(0.1 + 100 / resistance) / 0.5, rtol=2e-4)


@pytest.mark.parametrize("nested", ["[" * 1000 + "]" * 1000, "{a=" * 1000 + "1" + "}" * 1000])
def test_a_file_nested_very_deep_is_refused(tmp_path, nested, request):
    (tmp_path / "deep.toml").write_text(f"[model]\nA = {nested}\n")
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)  # Python's own, which a library in another test may have raised
    with pytest.raises(ValueError, match=r"deep\.toml.*nested"):
        ct.TuningProblem.from_toml(tmp_path / "deep.toml")


def test_a_masked_entry_of_a_sampled_plant_is_missing():
    with pytest.raises(ValueError, match=r"B of the sampled plant.*missing"):
        ct.TuningProblem(
            0.9, 1, x0=1, steps=50, uncertainty=lambda rng: (0.9, np.ma.masked_array([1.0], [True]))
        )


def test_a_released_problem_keeps_the_digest_that_files_of_choices_hold():
    problem = ct.TuningProblem.from_toml(RELEASED / "0.1.0" / "crane.toml")
    assert problem.problem_id == "problem-75e28231e5"


def test_a_utility_is_tuned_only_on_the_problem_that_it_was_learned_from():
    learned = replace(ct.preference.THESIS_IAE, problem_id="problem-51652ce991")
    ct.TuningProblem.from_toml(FILES["woodberry"], index=learned).check_tunable()
    with pytest.raises(ValueError, match="another problem"):
        ct.tune(ct.TuningProblem.from_toml(FILES["woodberry"], index=learned, setpoint=[2, 0]))
