"""Nonlinear plants, against SciPy's integrator, exact solutions and their linear twins."""

import math

import control
import numba
import numpy as np
import pytest

import controltune as ct
from controltune.examples import reactor
from validation import nonlinear_reference as reference

DESIGN = ct.Design(1, 0.08, {"damping": 0.6, "input_drift": 2.5})
LAG = {"sample_time": 1, "steps": 40, "setpoint": 1, "u_min": -3, "u_max": 3}


def first(x, parameters):
    return x[0]


def problem_of(derivative, x0=0.0, **changes):
    plant = ct.NonlinearPlant(derivative, first, x0=x0)
    return ct.TrackingProblem(plant, uncertainty=[plant], **LAG | changes)


def test_the_reactor_agrees_with_scipy_compiled_or_not():
    problem, plant = reactor.problem(noise=0), reactor.reactor(0.95, 1.05)
    run, rng = problem.simulate(DESIGN, plant=plant), np.random.default_rng(0)
    expected = reference.closed_loop(problem, problem.controller(DESIGN), plant, 355, rng)
    assert run.y == pytest.approx(expected, abs=2e-3)
    assert run.y[[0, -1], 0] == pytest.approx([340, 355], abs=0.01)
    plain = ct.NonlinearPlant(
        reactor.derivative.py_func, reactor.output.py_func, x0=plant.x0, parameters=plant.parameters
    )
    assert problem.simulate(DESIGN, plant=plain).y == pytest.approx(run.y, abs=1e-6)


def test_a_stiff_plant_from_rest_is_its_linear_twin_under_loads():
    A = np.array([[-0.2, 1, 0], [0, -1e5, 1e5], [0, 0, -0.7]])
    B, calls = np.array([[0.1, 0], [0, 0], [0, 1]]), []
    task = LAG | {"measured": [True, False], "measured_load": {9: 2}, "input_load": {20: 0.3}}
    task |= {"load": {30: 0.2}, "noise": 0.01}
    linear = ct.Plant.from_matrices(A, B, [1, 0, 0])
    curved = ct.NonlinearPlant(lambda x, u, _: calls.append(1) or A @ x + B @ u, first, x0=[0] * 3)
    twins = [ct.TrackingProblem(plant, uncertainty=[plant], **task) for plant in (linear, curved)]
    expected, found = (twin.simulate(1, 1, seed=0) for twin in twins)
    assert found.y == pytest.approx(expected.y, abs=2e-4)
    assert len(calls) < 4000  # an explicit method would need millions


@pytest.mark.parametrize(
    "derivative",
    [
        lambda x, u, _: u - x + 5 * x**3,  # escapes in finite time
        lambda x, u, _: u - x + 0 * math.log(0.5 - x[0]),
        numba.njit(lambda x, u, _: u[0] - x[0] + 0 / max(0.5 - x[0], 0.0)),
    ],
)
def test_a_run_that_blows_up_or_leaves_the_domain_has_failed(derivative):
    output = numba.njit(first) if hasattr(derivative, "py_func") else first
    plant = ct.NonlinearPlant(derivative, output, x0=0)
    problem = ct.TrackingProblem(plant, uncertainty=[plant], **LAG | {"u_min": -0.1})
    assert problem.simulate(1, 1).status == "diverged"
    assert problem.performance(1, 1) == np.inf


def test_a_mistake_in_a_function_is_raised():
    with pytest.raises(KeyError):
        problem_of(lambda x, u, _: u - x if x[0] < 0.5 else {}["gain"]).simulate(1, 1)
    with pytest.raises(TypeError, match="must return 2 value"):
        problem_of(lambda x, u, _: u, x0=[0, 0])
    with pytest.raises(ValueError, match="give u0 for each"):
        problem_of(lambda x, u, _: u[1] - x)
    with pytest.raises(TypeError, match="only the linearisation"):
        reactor.problem(uncertainty=ct.VariedPlants(gain=0.1))


@pytest.mark.parametrize("dt", [0, 1])
def test_a_python_control_system_starts_at_rest_at_the_working_point(dt):
    def draw(rng):
        def update(t, x, u, parameters):
            return dt * x + parameters["k"] * (u - np.sqrt(x))

        return control.nlsys(update, inputs=1, states=1, dt=dt, params={"k": rng.uniform(0.4, 0.5)})

    task = {"y0": 4, "u0": 2, "setpoint": 9, "u_min": 0, "u_max": 5, "steps": 80}
    problem = ct.TrackingProblem(uncertainty=draw, **LAG | task)
    run = problem.simulate(1, 1, draw(np.random.default_rng(1)))
    assert [run.y[0, 0], run.y[-1, 0], run.u[-1, 0]] == pytest.approx([4, 9, 3], abs=1e-3)


def test_the_margin_is_the_real_plants_at_its_set_point():
    # The gain at the set point, 1 + 3 u^2 at u = 1, is four times that at the start.
    cubic = numba.njit(lambda x, u, _: (u[0] + u[0] ** 3 - x[0]) / 5)
    plant = ct.NonlinearPlant(cubic, numba.njit(first), x0=0)
    problem = ct.TrackingProblem(plant, uncertainty=[plant], **LAG | {"setpoint": 2})
    there = ct.Plant.from_lags(gain=4, time_constant=5)
    margin = ct.fleet_test(problem, ct.Design(1, 3), size=2, seed=0).robustness.disk_margin
    linear = ct.TrackingProblem(there, uncertainty=[there], **LAG | {"setpoint": 2})
    same = ct.fleet_test(linear, controller=lambda: problem.controller(1, 3), size=2, seed=0)
    assert margin == pytest.approx(same.robustness.disk_margin, rel=0.02)


def test_a_python_controller_meets_the_same_plants():
    problem = reactor.problem()
    compiled = ct.fleet_test(problem, DESIGN, size=4, seed=0)
    stepped = ct.fleet_test(problem, controller=lambda: problem.controller(DESIGN), size=4, seed=0)
    assert stepped.costs == pytest.approx(compiled.costs, rel=1e-4)


def test_a_study_knows_its_plants_and_the_export_runs_them(tmp_path):
    study, options = tmp_path / "reactor.db", {"budget": 3000, "seed": 0}
    result = ct.tune(reactor.problem(), study=study, **options)
    assert result.certified
    result.export(tmp_path / "reactor.json")
    controller, rng = ct.load_controller(tmp_path / "reactor.json"), np.random.default_rng(0)
    y = reference.closed_loop(reactor.problem(), controller, reactor.reactor(), 355, rng)
    assert y[-20:] == pytest.approx(355, abs=1)
    hotter = reactor.problem(uncertainty=lambda rng: reactor.reactor(*rng.uniform(0.9, 1.2, 2)))
    with pytest.raises(ValueError, match="uncertainty"):
        ct.tune(hotter, study=study, **options)
