"""A tracking certificate and steady states by independent routes, and the examples' defaults."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import controltune as ct
import oocopula as oo
from controltune.examples import FILES
from oocopula.toolkit.checks import Floats
from validation import tracking_reference as reference
from validation.harness import Check, Settings, holds, note, rate, target

# The most that a default run of each example should certify.
TARGETS = {"servo": 1.75, "crane": 4.6, "airpath": 2.1}
# Outputs and inputs: square, tall and wide.
SHAPES = [(2, 2), (3, 3), (2, 1), (4, 2), (2, 3), (3, 4)]


def run(settings: Settings) -> Iterator[Check]:
    yield from _wood_berry(settings)
    yield from _steady_states(settings)
    if not settings.quick:
        yield from _defaults(settings)


def _wood_berry(settings: Settings) -> Iterator[Check]:
    rng, size = settings.rng(), settings.size(60, 2000)
    problem, start = ct.TrackingProblem.from_toml(FILES["woodberry"]), time.process_time()
    tuned = ct.tune(problem, budget=settings.size(2000, 200_000), seed=rng, progress=False)
    took = time.process_time() - start
    columns, noise = reference.draw_columns(rng, size), 0.01 * rng.normal(size=(201, size, 2))

    def iae(step: reference.Step) -> Floats:
        return reference.column_iae(reference.run_columns(step, columns, noise))

    controllers = [tuned.controller() for _ in range(size)]
    ours = iae(
        lambda y, r: np.array([c.step(one, r) for c, one in zip(controllers, y, strict=True)])
    )
    claim = f"Wood-Berry: the certified IAE of {tuned.threshold:.2f} ({took:.0f} s of CPU) holds"
    yield rate(claim, np.sum(ours <= tuned.threshold), size, low=0.9)
    best = _best_pi(settings.size(1000, 20_000), rng)
    for name, parameters in (("BLT", reference.BLT), ("the best PI that optimise finds", best)):
        mine, theirs = np.quantile([ours, iae(reference.pi_pair(parameters))], 0.9, axis=1)
        evidence = f"90th percentile of IAE {mine:.2f} against {theirs:.2f}"
        yield holds(f"Wood-Berry: it beats {name}", evidence, mine < theirs)


def _best_pi(budget: int, rng: np.random.Generator) -> dict[str, Any]:
    def simulate(parameters: dict[str, Floats], rng: np.random.Generator, draws: int) -> Floats:
        candidates = len(parameters["gain_1"])
        gains, lags, waits = (
            np.tile(s, (candidates, 1, 1)) for s in reference.draw_columns(rng, draws)
        )
        noise = np.tile(0.01 * rng.normal(size=(201, draws, 2)), (1, candidates, 1))
        step = reference.pi_pair({name: np.repeat(one, draws) for name, one in parameters.items()})
        y = reference.run_columns(step, (gains, lags, waits), noise)
        return reference.column_iae(y).reshape(candidates, draws)

    space = {"gain_1": (0.05, 1.5), "gain_2": (0.01, 0.3), "reset_1": (2, 60), "reset_2": (2, 60)}
    return oo.optimise(
        simulate, space, budget=budget, batched=True, seed=rng, progress=False
    ).parameters


def _steady_states(settings: Settings) -> Iterator[Check]:
    count = settings.size(5, 200) * len(SHAPES)
    for horizon, R in (20, 10), (20, 1), (8, 1), (8, 0.01):
        rng = settings.rng()
        errors = [
            steady_error(*SHAPES[k % len(SHAPES)], rng, horizon=horizon, R=R) for k in range(count)
        ]
        claim = f"random plants with saturated inputs, at horizon {horizon} and R = {R}"
        missed = np.count_nonzero(np.array(errors) > 3e-3)
        yield note(claim, f"{missed} of {count} end off the best rest, by up to {max(errors):.2g}")


def steady_error(
    outputs: int, inputs: int, rng: np.random.Generator, horizon: int = 20, R: float = 1
) -> float:
    """How far a random plant with zones ends from the best rest that its bounded inputs allow."""
    shape, root = (outputs, inputs), rng.normal(size=(outputs, outputs))
    gains, Q, soft = rng.normal(size=shape), root @ root.T + np.eye(outputs), rng.choice([10, 1e4])
    plant = ct.Plant.from_lags(gains, rng.uniform(3, 12, shape), rng.uniform(0, 2, shape))
    tracked = np.r_[True, rng.random(outputs - 1) < 0.6]
    setpoint = np.where(tracked, rng.normal(size=outputs), np.nan)
    load, zone = 0.3 * rng.normal(size=outputs), np.where(tracked, np.inf, 0.4)
    task: dict[str, Any] = {"sample_time": 1, "steps": 3000, "setpoint": setpoint, "load": load}
    limits = {"u_min": -0.7, "u_max": 0.7, "y_min": -zone, "y_max": zone, "soft": soft}
    problem = ct.TrackingProblem(plant, uncertainty=[plant], horizon=horizon, **task, **limits)
    y = problem.simulate(ct.Design(Q, R, {"noise": 1, "output_drift": 1, "input_drift": 0.1})).y[-1]
    best = reference.best_steady_outputs(gains, Q, setpoint, load, 0.7, 0.4, soft)
    beyond, least = (np.maximum(np.abs(each) - zone, 0) for each in (y, best))
    return float(np.where(tracked, np.abs(y - best), np.abs(beyond - least)).max())


def _defaults(settings: Settings) -> Iterator[Check]:
    for name, most in TARGETS.items():
        problem, start = ct.TuningProblem.from_toml(FILES[name]), time.process_time()
        tuned = ct.tune(problem, seed=settings.seed, progress=False)
        evidence = f"{tuned.threshold:.3f} s, in {time.process_time() - start:.0f} s of CPU"
        yield target(
            f"{name}: the defaults certify at most {most} s", evidence, tuned.threshold <= most
        )
        assert tuned.robustness is not None
        room = tuned.robustness
        yield note(
            f"{name}: its robustness",
            f"margin {room.disk_margin:.2f}; {room.sound_with_delay:.1%} sound with more delay;"
            f" {room.crossed:.1%} cross a limit",
        )
