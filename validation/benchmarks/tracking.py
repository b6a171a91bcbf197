"""Tracking loops with a filter, noise and dead time, against a Python loop over DAQP and NumPy."""

import time
from collections.abc import Callable, Iterator

import numpy as np

import controltune as ct
from controltune.examples import FILES
from validation.harness import Check, Settings, speedup
from validation.tracking_reference import python_mpc

HORIZON = 10
# A search runs each controller on about this many plants, so set-up is shared as much.
PLANTS = 10


def two_lags() -> ct.TrackingProblem:
    lags = ct.Plant.from_polynomials([2], np.polymul([10, 1], [3, 1]), dead_time=2)
    return ct.TrackingProblem(
        lags,
        sample_time=1,
        setpoint=1,
        load={100: 0.3},
        duration=200,
        u_min=-1,
        u_max=1,
        noise=0.01,
        uncertainty=ct.VariedPlants(gain=0.15, time_constant=0.15, extra_dead_time=1),
    )


def run(settings: Settings) -> Iterator[Check]:
    column = ct.TrackingProblem.from_toml(FILES["woodberry"])
    for name, problem, wanted in (("4 states", two_lags(), 60), ("Wood-Berry", column, 30)):
        for plants, goal in ((PLANTS, wanted), (1, None)):
            ours, peer = _times(problem, plants, settings.size(1, 3), settings.rng())
            claim = f"{name}, {plants} plant(s) for each controller, against DAQP and NumPy"
            yield speedup(claim, ours=ours, peer=peer, wanted=goal)


def cpu_seconds(work: Callable[[], object]) -> float:
    work()
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _times(
    problem: ct.TrackingProblem, plants: int, controllers: int, rng: np.random.Generator
) -> tuple[float, float]:
    """CPU seconds for a loop, with set-up. Ours also measures the index."""
    scenarios, model = problem.draw(plants, rng), problem.model
    Q, moves = np.eye(model.outputs), np.geomspace(3, 30, 40)[:, None, None] * np.eye(model.inputs)
    unit_filter = {"noise": 1, "output_drift": 1, "input_drift": 0.1}
    one = problem.design(1, 1, horizon=HORIZON, **unit_filter)
    designs = {name: stack.repeat(len(moves), axis=0) for name, stack in one.items()} | {"R": moves}

    def ours() -> None:
        problem.index(problem.run(problem.build(designs), scenarios))

    def peer() -> None:
        for R in moves[rng.choice(len(moves), controllers)]:
            start = python_mpc(model.plant_matrices, Q, R, HORIZON, model.u_max[0])
            for k, (A, B, C, source, lag, _) in enumerate(zip(*scenarios.plants, strict=True)):
                step, x, u = start(), np.zeros(len(A)), np.zeros((problem.steps + 20, model.inputs))
                offsets, setpoint = scenarios.load[k] + scenarios.noise[k], scenarios.setpoint[k]
                for t in range(problem.steps):
                    u[t] = step(C @ x + offsets[t], setpoint[t])
                    x = A @ x + B @ u[t - lag, source]

    return cpu_seconds(ours) / len(moves) / plants, cpu_seconds(peer) / controllers / plants
