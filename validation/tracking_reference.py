"""Plants and loops for tracking, written apart from controltune: the references for its claims."""

from collections.abc import Callable
from typing import Any

import daqp
import numpy as np
from scipy import linalg, optimize

from oocopula.toolkit.checks import Floats
from validation.mpc_reference import Case, Condensed, daqp_solver

# From the outputs measured now and their set points, to the input for the next sample.
Step = Callable[[Floats, Floats], Floats]

# The column of Wood and Berry (1973), in minutes, and Luyben's BLT tuning of two PI loops for it.
GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
LAGS = np.array([[16.7, 21], [10.9, 14.4]])
DEAD_TIMES = np.array([[1.0, 3], [7, 3]])
BLT = {"gain_1": 0.375, "gain_2": 0.075, "reset_1": 8.29, "reset_2": 23.6}


def draw_columns(rng: np.random.Generator, size: int) -> tuple[Floats, Floats, Floats]:
    """The gains, time constants and dead times of the `woodberry` example's plants."""
    shape = (size, 2, 2)
    gains, lags = (nominal * rng.uniform(0.85, 1.15, shape) for nominal in (GAINS, LAGS))
    return gains, lags, DEAD_TIMES + rng.random(shape)


def run_columns(step: Step, columns: tuple[Floats, Floats, Floats], noise: Floats) -> Floats:
    """The outputs (201, columns, 2) in the example's task, by each lag's closed-form solution."""
    gains, lags, dead_times = columns
    whole, late = dead_times.astype(int), dead_times % 1
    decay, since_switch = np.exp(-1 / lags), np.exp(-(1 - late) / lags)
    column, source = np.arange(len(gains))[:, None, None], np.arange(2)
    # The inputs before the start are read from the end of `u`, which is still 0.
    x, u, y = np.zeros(gains.shape), np.zeros((220, len(gains), 2)), np.zeros((201, len(gains), 2))
    for k in range(201):
        y[k] = x.sum(axis=2) + (0.3 if k >= 100 else 0.0)
        u[k] = step(y[k] + noise[k], np.array([1.0, 0.0]))
        newer, older = u[k - whole, column, source], u[k - whole - 1, column, source]
        x = decay * x + gains * ((1 - since_switch) * newer + (since_switch - decay) * older)
    return y


def column_iae(y: Floats) -> Floats:
    """Each column's IAE, summed over its two outputs."""
    return np.trapezoid(np.abs(y - [1.0, 0.0]), axis=0).sum(axis=1)


def pi_pair(parameters: dict[str, Any]) -> Step:
    """Two PI loops in velocity form, which does not wind up at the limits of 0.5."""
    gains = np.stack([parameters["gain_1"], -parameters["gain_2"]], axis=-1)
    resets = np.stack([parameters["reset_1"], parameters["reset_2"]], axis=-1)
    u = last_error = np.zeros(2)

    def step(y: Floats, setpoint: Floats) -> Floats:
        nonlocal u, last_error
        error = setpoint - y
        u = np.clip(u + gains * (error - last_error + error / resets), -0.5, 0.5)
        last_error = error
        return u

    return step


def python_mpc(
    plant: tuple[Floats, Floats, Floats], Q: Floats, R: Floats, horizon: int, bound: float
) -> Callable[[], Step]:
    """A NumPy Kalman filter and DAQP for a sampled plant, with `TrackingMPC`'s default filter.

    It minimises the same cost over the moves, and keeps each input within `bound` of 0. Each
    call of the result starts a new run.
    """
    A, B, C = plant
    (n, m), p = B.shape, len(C)
    F, G = np.block([[A, np.zeros((n, p))], [C @ A, np.eye(p)]]), np.vstack([B, C @ B])
    H = np.eye(n + p)[n:]
    spread = linalg.solve_discrete_are(F.T, H.T, 0.01 * G @ G.T + H.T @ H, np.eye(p))
    L = spread @ H.T @ np.linalg.inv(H @ spread @ H.T + np.eye(p))
    qp = Condensed(Case(F, G, H.T @ Q @ H, R, np.zeros(n + p), {"horizon": horizon}))
    # The inputs are the last one plus the sums of the moves. They are the only bounded rows.
    qp.G, qp.simple_bounds = np.kron(np.tri(horizon), np.eye(m)), 0
    qp.S = np.hstack([np.zeros((horizon * m, n + p)), np.tile(np.eye(m), (horizon, 1))])
    qp.lower, qp.upper = np.full(horizon * m, -bound), np.full(horizon * m, bound)
    solve = daqp_solver(qp, primal_tol=1e-10)

    def start() -> Step:
        estimate, u = np.zeros(n + p), np.zeros(m)

        def step(y: Floats, setpoint: Floats) -> Floats:
            nonlocal estimate, u
            estimate = estimate + L @ (y - estimate[n:])
            move = solve(estimate - setpoint @ H, u)
            assert move is not None
            estimate, u = F @ estimate + G @ move, u + move
            return u

        return step

    return start


def best_steady_outputs(
    gains: Floats,
    Q: Floats,
    setpoint: Floats,
    offset: Floats,
    bound: float,
    zone: float,
    soft: float,
) -> Floats:
    """The outputs y = gains u + offset with the least cost, for inputs within `bound` of 0.

    The cost is e'Qe over the outputs with a set point, plus `soft` times the square of how far
    each of the others is beyond `zone`. Each of those is matched to a free point within the zone.
    """
    tracked, inputs = ~np.isnan(setpoint), gains.shape[1]
    root, zones = linalg.cholesky(Q[tracked][:, tracked]), int(np.sum(~tracked))
    rows = np.block(
        [
            [root @ gains[tracked], np.zeros((len(root), zones))],
            [np.sqrt(soft) * gains[~tracked], -np.sqrt(soft) * np.eye(zones)],
        ]
    )
    wanted = np.r_[root @ (setpoint - offset)[tracked], -np.sqrt(soft) * offset[~tracked]]
    limits = np.r_[np.full(inputs, bound), np.full(zones, zone)]
    solution = optimize.lsq_linear(rows, wanted, (-limits, limits), "bvls", 1e-14, max_iter=1000).x
    return gains @ solution[:inputs] + offset


def exported_mpc(fields: dict[str, Any]) -> Step:
    """The controller of a version-2 export, from its matrices and DAQP."""
    A, B, C, L, S = (np.array(fields[name]) for name in "ABCLS")
    free, forced, lower, upper = (
        np.array(fields["program"][name], float) for name in ("free", "forced", "lower", "upper")
    )
    (states, inputs), size, scale = B.shape, forced.shape[1], np.linalg.norm(forced, axis=1)
    state, last = np.zeros(states), np.zeros(len(C))

    def step(y: Floats, setpoint: Floats) -> Floats:
        nonlocal state, last
        state, last = state + L @ (y - C @ state) + S @ (setpoint - last), setpoint
        offset = free[:, :states] @ state
        bounds = np.clip([(upper - offset) / scale, (lower - offset) / scale], -1e30, 1e30)
        rows = forced / scale[:, None]
        v = daqp.solve(np.eye(size), np.zeros(size), rows, *bounds, primal_tol=1e-10)[0]
        state = A @ state + B @ (offset + forced @ v)[:inputs]
        return state[-inputs:]

    return step
