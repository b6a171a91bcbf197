"""The certificates of a front, together; its cost beside `tune`; and the PID as a baseline."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import controltune as ct
from controltune.examples import FILES
from oocopula.optimisation.executors import InThisThread
from oocopula.toolkit.checks import Floats
from validation import tracking_reference as reference
from validation.harness import Check, Settings, close, note, rate, target

STEPS = 30


def run(settings: Settings) -> Iterator[Check]:
    yield from _together(settings)
    yield from _wood_berry(settings)


def _true_share(tuning: ct.Tuning, most_travel: float, plants: Floats) -> float:
    """On lags under the controller's linear law, whose states are a geometric series."""
    gain = tuning.controller().K.item()
    x = (plants[:, 0] + plants[:, 1] * gain) ** np.arange(STEPS + 1)[:, None]
    travel = np.abs(np.diff(gain * x[:-1], axis=0, prepend=0)).sum(axis=0)
    iae = np.trapezoid(np.abs(x), axis=0)
    return float(np.mean((iae <= tuning.threshold + 1e-9) & (travel <= most_travel)))


def _together(settings: Settings) -> Iterator[Check]:
    """The plants are a list, so the truth is known. An adversary picks the weakest certificate."""
    rng, runs = settings.rng(), settings.size(2, 100)
    plants = rng.normal([0.9, 0.1], [0.03, 0.015], (2000, 2))
    problem = ct.TuningProblem(
        0.9, 0.1, x0=1, steps=STEPS, index="iae", uncertainty=list(map(tuple, plants))
    )
    false, sizes = 0, []
    for _ in range(runs):
        front = ct.trade_off(problem, "input_travel", confidence=0.8, budget=4000, seed=rng)
        claims = zip(front.tunings, front.limits, strict=True)
        false += any(_true_share(one, most, plants) < 0.9 for one, most in claims if one.certified)
        sizes.append(len(front.tunings))
    yield rate("at 80% confidence, a front has a false certificate", false, runs, high=0.2)
    yield note("those fronts' sizes, from 0 up", str(np.bincount(sizes)))


def _wood_berry(settings: Settings) -> Iterator[Check]:
    rng, problem = settings.rng(), ct.TrackingProblem.from_toml(FILES["woodberry"])
    size = settings.size(300, 10_000)
    blt = partial(ct.PID, problem, [0.375, -0.075], [8.29, 23.6])
    ours = ct.fleet_test(problem, controller=blt, size=size, seed=rng)
    columns, noise = reference.draw_columns(rng, size), 0.01 * rng.normal(size=(201, size, 2))
    y = reference.run_columns(reference.pi_pair(reference.BLT), columns, noise)
    theirs, slack = np.quantile(reference.column_iae(y), 0.9), 2 / size**0.5
    yield close("Wood-Berry: BLT's 90th percentile of IAE", ours.quantile, theirs, rel=slack)
    if settings.quick:
        return

    times = [time.process_time()]
    tuned = ct.tune(problem, seed=rng, executor=InThisThread(), progress=False)
    times.append(time.process_time())
    front = ct.trade_off(problem, "input_travel", seed=rng, executor=InThisThread(), progress=False)
    one, whole = np.diff([*times, time.process_time()])
    yield target(
        "Wood-Berry: a front of five or more costs under three times one tune",
        f"{len(front.tunings)} in {whole:.0f} s of CPU against {one:.0f} s; its best IAE is"
        f" {front.tunings[0].threshold:.2f} against {tuned.threshold:.2f}",
        bool(len(front.tunings) >= 5 and whole < 3 * one),
    )
    for tuning, limit in zip(front.tunings, front.limits, strict=True):
        iae, travel = _on_columns(tuning, 1000, rng)
        claim = f"Wood-Berry: IAE within {tuning.threshold:.2f} and travel within {limit:g}"
        yield rate(claim, np.sum((iae <= tuning.threshold) & (travel <= limit)), 1000, low=0.9)


def _on_columns(tuning: ct.Tuning, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    controllers, inputs = [tuning.controller() for _ in range(size)], [np.zeros((size, 2))]

    def step(y: Floats, setpoint: Floats) -> Floats:
        inputs.append(
            np.array([c.step(row, setpoint) for c, row in zip(controllers, y, strict=True)])
        )
        return inputs[-1]

    columns, noise = reference.draw_columns(rng, size), 0.01 * rng.normal(size=(201, size, 2))
    iae = reference.column_iae(reference.run_columns(step, columns, noise))
    return iae, np.abs(np.diff(inputs[:-1], axis=0)).sum(axis=0).max(axis=1)
