"""The MPC against DAQP on the textbook condensed problem, which shares no code with it."""

import pickle

import control
import numba
import numpy as np
import pytest
from scipy import linalg

import controltune as ct
from controltune import mpc
from controltune.mpc import loops
from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.riccati import terminal_weights
from controltune.mpc._kernel.step import solve_step
from controltune.mpc._kernel.workspace import select
from controltune.mpc.linear import make_bank
from controltune.performance.status import DOUBTFUL, INFEASIBLE, SOLVED
from validation.mpc_reference import Condensed, daqp_solver, random_case

A, B = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])
LIMITS = {"u_min": -1, "u_max": 1, "slew": 0.5, "state_constraints": ([[1, 0]], [1])}


def hard_case(kind, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 13))
    m, horizon = int(rng.integers(1, min(n, 4) + 1)), int(rng.integers(1, 21))
    case = random_case(rng, n, m, horizon, radius=1.05 if kind == "unstable" else 0.98)
    options, (M, f) = case.options, case.options["state_constraints"]
    if kind == "degenerate":
        options["state_constraints"] = np.vstack([M, 2 * M, M.sum(0)]), np.r_[f, 2 * f, f.sum()]
        options["input_constraints"] = np.vstack([np.eye(m), -np.ones(m)]), np.r_[[0.5] * m, 0]
        options |= {"u_min": 0.0, "slew": 0.25}
    if kind in ("tight", "soft"):
        options["state_constraints"] = M, np.maximum(M @ case.x0 + 0.05, 0.02)
    if kind == "soft":
        options["soft"] = 10 ** rng.uniform(0, 5)
    if kind == "terminal":
        box = np.vstack([np.eye(n), -np.eye(n)])
        options["terminal_constraints"] = box, np.full(2 * n, rng.choice([0, 0.05]))
        case.x0 *= 0.1
    if kind == "cheap":
        case.R *= 1e-8
    return case


def run(case, steps=40, **options):
    model = mpc.Model(case.A, case.B, **case.options)
    return mpc.closed_loops(model, case.Q, case.R, case.x0, steps=steps, **options)[0]


def assert_matches_daqp(case, response, P=None):
    solve, previous = daqp_solver(Condensed(case, P), primal_tol=1e-10), 0 * response.u[0]
    for x, u in zip(response.x, response.u, strict=False):
        expected = solve(x, np.nan_to_num(previous))
        if expected is None:
            assert response.status == "infeasible"
            assert np.isnan(u).all()
            return
        np.testing.assert_allclose(u, expected, rtol=0, atol=1e-7)
        previous = u


@pytest.mark.parametrize(
    "kind", ["plain", "unstable", "degenerate", "tight", "soft", "terminal", "cheap"]
)
def test_moves_and_feasibility_match_daqp(kind):
    statuses = set()
    for seed in range(25):
        case = hard_case(kind, seed)
        response = run(case)
        assert_matches_daqp(case, response)
        statuses.add(response.status)
    assert "solved" in statuses
    assert "infeasible" in statuses or kind not in ("unstable", "tight", "terminal")
    assert "infeasible" not in statuses or kind != "soft"


@pytest.mark.parametrize("seed", range(5))
def test_a_given_terminal_weight_matches_daqp(seed):
    case = hard_case("plain", seed)
    P = seed * case.Q
    assert_matches_daqp(case, run(case, P=P), P)


@pytest.mark.parametrize("seed", range(10))
def test_units_do_not_matter(seed):
    case, rng = hard_case("tight", seed), np.random.default_rng(seed)
    expected, (M, f) = run(case), case.options["state_constraints"]
    x_unit, u_unit = (10 ** rng.uniform(-5, 5, size) for size in case.B.shape)
    cost_unit = 10 ** rng.uniform(-8, 8)
    case.A, case.B = x_unit[:, None] * case.A / x_unit, x_unit[:, None] * case.B / u_unit
    case.Q, case.R = cost_unit * case.Q / x_unit**2, cost_unit * case.R / u_unit**2
    case.x0 = x_unit * case.x0
    case.options |= {name: case.options[name] * u_unit for name in ("u_min", "u_max", "slew")}
    case.options["state_constraints"] = 1e4 * M / x_unit, 1e4 * f
    scaled = run(case)
    assert scaled.status == expected.status
    np.testing.assert_allclose(scaled.u / u_unit, expected.u, rtol=0, atol=1e-7)


@pytest.mark.parametrize("kind", ["tight", "soft", "terminal", "degenerate"])
def test_daqp_as_authority_gives_the_same_answers(kind):
    for seed in range(15):
        case = hard_case(kind, seed)
        controller = ct.LinearMPC(case.A, case.B, case.Q, case.R, **case.options)
        memory, move = select(make_bank([controller]), 0), np.full(len(case.R), np.nan)
        memory.parameters[:] = np.r_[case.x0, np.zeros(len(case.R))]
        expected = run(case, steps=2).u[0]
        assert ask_daqp(memory, move) == (INFEASIBLE if np.isnan(expected[0]) else SOLVED)
        np.testing.assert_allclose(move, expected, rtol=0, atol=1e-7)


def test_a_loop_goes_on_through_doubtful_steps(monkeypatch):
    """A saturated pole at 1.5 makes the kernel's own variables too ill-conditioned to trust."""
    asked = []
    monkeypatch.setattr(loops, "ask_daqp", lambda *a: asked.append(1) or ask_daqp(*a))
    model = mpc.Model([[1.5]], [[1.0]], horizon=40, u_min=-1, u_max=1)
    one, x0 = np.ones((1, 1)), [[1.0], [2.5], [1.0]]
    responses = mpc.closed_loops(model, one, one, x0, steps=12)
    assert asked
    np.testing.assert_allclose(responses.u[1], -1, atol=1e-7)
    assert [responses[k].status for k in range(3)] == ["solved", "diverged", "solved"]
    np.testing.assert_array_equal(responses.x[0], responses.x[2])


@pytest.mark.parametrize("states", [1, 3, 7, 15, 31, 70])
def test_each_width_of_product_gives_scipys_riccati_solution(states, monkeypatch):
    case = random_case(np.random.default_rng(states), states, 2, 1)
    expected = linalg.solve_discrete_are(case.A, case.B, case.Q, case.R)
    monkeypatch.delattr(linalg, "solve_discrete_are")  # on which the kernel would fall back
    P = terminal_weights(case.A, case.B, case.Q[None], case.R[None])[0]
    np.testing.assert_allclose(P, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("integrators", [False, True])
@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize("delay", [0, 1, 3])
def test_a_long_loop_takes_the_steps_that_its_controller_would(delay, noise, integrators):
    """Laws are followed ahead and then checked, and here the limits bind again and again."""
    case, steps = random_case(np.random.default_rng(delay), 5, 2, 6, radius=0.995), 400
    options = case.options | {"soft": 10.0, "u_min": -0.1, "integrate": integrators}
    task = {"x0": 3 * case.x0, "steps": steps, "noise": noise, "delay": delay, "disturbance": 0.002}
    problem = ct.TuningProblem(
        case.A, case.B, np.eye(1, 5), **task, **options, uncertainty=ct.GaussianPlants(0.01)
    )
    errors = noise * np.random.default_rng(0).standard_normal((steps, 5))
    response, controller = problem.simulate(1, 30, seed=0), problem.controller(1, 30)
    x, sums, u = problem.x0, np.zeros(int(integrators)), [np.zeros(2)] * (delay + 1)
    for error in errors:
        u.append(controller.step(np.r_[x + error, sums], u[-1]))
        sums = sums - (x + error)[0]
        x = case.A @ x + case.B @ u[-1 - delay] + 0.002
    np.testing.assert_allclose(response.u, u[delay + 1 :], rtol=0, atol=1e-7)
    np.testing.assert_allclose(response.x[-1], np.r_[x, sums], rtol=0, atol=1e-6)
    assert response.u.min() == -0.1


def test_without_constraints_it_is_the_lqr():
    controller = ct.LinearMPC(A, B, [2, 0], 0.3)
    K, P, _ = control.dlqr(A, B, np.diag([2, 0]), 0.3)
    np.testing.assert_allclose(controller.P, P)
    np.testing.assert_allclose(controller.K, -K)
    np.testing.assert_allclose(controller.step([1, 2]), -K @ [1, 2])


def test_an_unstable_mode_that_q_ignores_is_still_stabilised():
    unstable, Q = np.diag([1.2, 0.5]), np.diag([0.0, 1.0])
    expected = linalg.solve_discrete_are(unstable, np.ones((2, 1)), Q, 1)
    np.testing.assert_allclose(ct.LinearMPC(unstable, [1, 1], Q, 1).P, expected)


def test_infeasible_steps_leave_no_trace():
    used, new = (ct.LinearMPC(A, B, 1, 0.1, **LIMITS) for _ in range(2))
    for _ in range(5):
        used.step([-3, 0], [0.8])
    for _ in range(3):
        with pytest.raises(ct.Infeasible):
            used.step([0.9, 3], [0])
    with pytest.raises(ValueError, match="finite"):
        used.step(np.array([np.nan, 0]), [0])
    assert used.step([0.5, 0.7], [0]) == new.step([0.5, 0.7], [0])
    assert pickle.loads(pickle.dumps(used)).step([0.2, 0], [0]) == new.step([0.2, 0], [0])


def test_systems_are_accepted_and_sampled():
    continuous = control.ss([[0, 1], [0, 0]], [[0], [1]], [[1, 0]], 0)
    expected = ct.LinearMPC(A, B, 1, 0.1).K
    np.testing.assert_allclose(ct.LinearMPC(continuous, 1, 0.1, sample_time=0.1).K, expected)
    np.testing.assert_allclose(ct.LinearMPC(continuous.sample(0.1), Q=1, R=0.1).K, expected)
    with pytest.raises(ValueError, match="sample_time must be given"):
        ct.LinearMPC(continuous, 1, 0.1)
    with pytest.raises(ValueError, match=r"the system's is 0\.1"):
        ct.LinearMPC(continuous.sample(0.1), 1, 0.1, sample_time=0.2)


@pytest.mark.parametrize(("integrate", "offset"), [(False, True), (True, False)])
def test_an_integrator_removes_the_offset_of_a_disturbance(integrate, offset):
    model = mpc.Model(A, B, [1, 0], integrate=integrate, u_min=-1, u_max=1)
    task = {"steps": 400, "disturbance": [0, 0.02]}
    response = mpc.closed_loops(model, np.eye(model.states), np.eye(1), [0, 0], **task)[0]
    assert response.status == "solved"
    assert (abs(response.y[-1, 0]) > 1e-8) == offset


@numba.njit
def scheduled(layout, bank, regions, states, bounds, moves):
    statuses, previous = np.empty(len(regions), np.int64), np.zeros(1)
    for k, j in enumerate(regions):
        u_min, u_max, f = bounds[k, :1], bounds[k, 1:2], bounds[k, 2:]
        controller = select(bank, j)
        statuses[k] = solve_step(layout, controller, states[k], previous, u_min, u_max, f, moves[k])
    return statuses


def test_a_jitted_loop_can_switch_controllers_and_change_bounds():
    rng, weights = np.random.default_rng(0), [0.01, 1.0]
    controllers = [ct.LinearMPC(A, B, 1, R, **LIMITS) for R in weights]
    regions, moves = rng.integers(2, size=120), np.full((120, 1), np.nan)
    states = rng.normal(0, 0.6, (12, 2)).repeat(10, axis=0) + rng.normal(0, 0.01, (120, 2))
    bounds = rng.uniform([-1, 0.1, 0.3], [-0.1, 1, 1], (8, 3)).repeat(15, axis=0)
    bounds[45:60, :2] = -np.inf, np.inf
    bank = make_bank(controllers)
    statuses = scheduled(controllers[0].layout, bank, regions, states, bounds, moves)
    assert set(statuses) - {DOUBTFUL} == {SOLVED, INFEASIBLE}
    for j, x, (low, high, f), status, move in zip(
        regions, states, bounds, statuses, moves, strict=True
    ):
        limits = LIMITS | {"u_min": low, "u_max": high, "state_constraints": ([[1, 0]], [f])}
        fresh = ct.LinearMPC(A, B, 1, weights[j], **limits)
        if status == SOLVED:
            np.testing.assert_allclose(move, fresh.step(x, [0]), atol=1e-9)
        elif status == INFEASIBLE:
            with pytest.raises(ct.Infeasible):
                fresh.step(x, [0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": [[1, 2, 3], [4, 5, 6]]}, "A must be square"),
        ({"A": [[1, np.nan], [0, 1]]}, "NaN"),
        ({"B": [[0, 1]]}, "B must be a matrix with 2 rows"),
        ({"Q": [[1, 1], [0, 1]]}, "Q must be symmetric"),
        ({"Q": [1, -1]}, "Q must be positive semidefinite"),
        ({"R": 0}, "R must be positive definite"),
        ({"A": np.diag([2.0, 0.5]), "B": [0, 1]}, "no stabilising solution"),
        ({"u_min": 1, "u_max": -1}, "no input between"),
        ({"slew": -1}, "slew must not be negative"),
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 10**9}, "the limits are"),
        ({"state_constraints": ([[1, 0]], [1, 2])}, "bound of state_constraints"),
        ({"integrate": True}, "no more outputs than inputs"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        ct.LinearMPC(**({"A": A, "B": B, "Q": 1, "R": 1} | changes))


def test_slew_limits_need_the_previous_input():
    with pytest.raises(TypeError, match="previous_input"):
        ct.LinearMPC(A, B, 1, 1, slew=0.1).step([1, 0])


def test_other_libraries_can_still_compile_functions_without_a_module():
    import numba

    import controltune.numerics.compilation  # noqa: F401

    generated = {}
    exec("def three(): return 3", generated)
    assert numba.njit(generated["three"])() == 3


def test_an_unspecified_time_base_is_never_guessed():
    from scipy import signal

    unspecified = control.ss(0.9, 1, 1, 0, dt=None)
    assert mpc.Model(unspecified, continuous=False, sample_time=0.1).A == 0.9
    for system, stated in ((unspecified, True), (signal.StateSpace(0.9, 1, 1, 0), None)):
        model = mpc.Model(system, continuous=stated, sample_time=0.1)
        assert model.A[0, 0] == pytest.approx(np.exp(0.09))
    with pytest.raises(ValueError, match="dt=None"):
        mpc.Model(unspecified, sample_time=0.1)
    with pytest.raises(ValueError, match="must be in continuous time"):
        mpc.Model(control.ss(0.9, 1, 1, 0, dt=0.1), continuous=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"slew": 0.3}, {"horizon": 40}, {"state_constraints": ([1, 0, 0, 0], 1), "soft": 1e3}],
)
def test_limits_on_the_inputs_alone_are_always_feasible(options):
    rng, options = np.random.default_rng(0), {"horizon": 20, "u_min": -1, "u_max": 1} | options
    for _ in range(40):
        poles = np.linspace(1.2, 1.8, 4) + rng.uniform(-0.05, 0.05, 4)
        controller = ct.LinearMPC(np.diag(poles), rng.uniform(0.3, 2, 4), 1, 1, **options)
        for size in (1e-2, 1, 1e3):
            move = controller.step(size * rng.normal(size=4), [0])
            assert abs(move[0]) <= options.get("slew", 1) + 1e-6


def test_an_input_that_cannot_slew_into_its_bounds_is_infeasible():
    with pytest.raises(ct.Infeasible):
        ct.LinearMPC(A, B, 1, 1, u_min=-1, u_max=1, slew=0.1).step([1, 0], [2])
