"""Our batches of closed loops, against a C loop over the export of the same controller.

C is compiled for its sizes and this processor, and is not charged for that. Ours is charged for
its set-up and its checks. Both record the states and the inputs, which must agree.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import controltune as ct
from controltune.examples import FILES
from controltune.mpc.sampling import SampledPlants
from controltune.mpc.tracking_loops import tracking_loops
from oocopula.toolkit.checks import Floats
from validation.benchmarks.tracking import cpu_seconds, two_lags
from validation.c_controller import VARIABLE, Builder, daqp_sources, pointer
from validation.harness import Check, Settings, holds, speedup
from validation.mpc_reference import random_case

PLANTS = 100
WANTED = 3
FLAGS = "-O3", "-march=native"


def run(settings: Settings) -> Iterator[Check]:
    if daqp_sources() is None:
        yield Check("a C loop over the export", f"{VARIABLE} is not set", "skip")
        return
    rng = settings.rng()
    with tempfile.TemporaryDirectory() as folder:
        builder = Builder(Path(folder))
        column = ct.TrackingProblem.from_toml(FILES["woodberry"])
        for name, problem, horizon in [
            ("tracking, 4 states, horizon 10", two_lags(), 10),
            ("tracking, Wood-Berry, horizon 10", column, 10),
            ("tracking, Wood-Berry, horizon 30", column, 30),
        ]:
            yield from _tracking(builder, name, problem, horizon, rng)

        airpath = ct.airpath.problem()
        Q, R = (stack[0] for stack in airpath.sample_weights(1, rng))
        yield from _regulator(builder, "air path", airpath.controller(Q, R), airpath.x0, rng)
        for sizes in [] if settings.quick else [(2, 1, 5), (6, 2, 15), (12, 4, 30), (40, 4, 10)]:
            case = random_case(rng, *sizes)
            mpc = ct.LinearMPC(case.A, case.B, case.Q, case.R, **case.options, soft=1e4)
            name = "{} states, {} inputs, horizon {}".format(*sizes)
            yield from _regulator(builder, name, mpc, case.x0, rng)


def _tracking(
    builder: Builder, name: str, problem: ct.TrackingProblem, horizon: int, rng: np.random.Generator
) -> Iterator[Check]:
    settings = {"horizon": horizon, "noise": 1, "output_drift": 1, "input_drift": 0.1}
    design, scenarios = problem.design(1, 10, **settings), problem.draw(PLANTS, rng)

    def ours() -> Floats:
        gains = problem.build(design)
        return tracking_loops(problem.model, gains, scenarios, problem.output_scale).u

    mpc, offsets = problem.controller(1, 10, **settings), scenarios.load + scenarios.noise
    signals = offsets[:, :-1], scenarios.setpoint[:, :-1]
    yield from _compare(name, ours, _in_c(builder, mpc, scenarios.plants, 0.0, *signals))


def _regulator(
    builder: Builder, name: str, mpc: ct.LinearMPC, x0: Floats, rng: np.random.Generator
) -> Iterator[Check]:
    (n, m), steps = mpc.B.shape, 600
    B = mpc.B * rng.uniform(0.98, 1.02, (PLANTS, n, m))
    shared = mpc.A, np.eye(n), np.arange(m), np.zeros(m)
    A, C, source, lag = (np.broadcast_to(each, (PLANTS, *each.shape)) for each in shared)
    plants, nothing = SampledPlants(A, B, C, source, lag, 0 * lag), np.zeros((PLANTS, steps, n))

    def ours() -> Floats:
        return ct.mpc.closed_loops(mpc.model, mpc.Q, mpc.R, x0, steps=steps, B=B).u

    yield from _compare(name, ours, _in_c(builder, mpc, plants, x0, nothing, nothing))


def _in_c(
    builder: Builder, mpc: Any, plants: SampledPlants, x0: Any, offsets: Floats, setpoints: Floats
) -> Callable[[], Floats]:
    (runs, order, taps), steps = plants.B.shape, offsets.shape[1]
    loop = Path(__file__).parents[1] / "closed_loops.c"
    sizes = f"-DORDER={order}", f"-DTAPS={taps}"
    library = builder.build(mpc, "mpc", FLAGS, extra=[*sizes, loop])
    x, u = np.zeros((runs, steps + 1, order)), np.empty((runs, steps, plants.bias.shape[1]))
    x[:, 0] = x0
    arrays = [pointer(array) for array in (*plants[:5], offsets, setpoints, x, u)]

    def loops() -> Floats:
        library.closed_loops(runs, steps, *arrays)
        return u

    return loops


def _compare(name: str, ours: Callable[[], Floats], peer: Callable[[], Floats]) -> Iterator[Check]:
    difference = np.abs(ours() - peer()).max()
    yield holds(f"{name}: the same moves in C", f"to {difference:.1g}", difference < 1e-6)
    times = {"ours": cpu_seconds(ours) / PLANTS, "peer": cpu_seconds(peer) / PLANTS}
    yield speedup(f"{name}, against a C loop", **times, wanted=WANTED)
