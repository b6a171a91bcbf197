"""Certificates about nonlinear plants, against simulations that share only the controller."""

from collections.abc import Iterator

import numpy as np

import controltune as ct
from controltune.examples import reactor
from validation import nonlinear_reference as reference
from validation.harness import Check, Settings, holds, note, rate


def run(settings: Settings) -> Iterator[Check]:
    cases = [
        ("reactor", reactor.problem(), np.array([reactor.TARGET]), reactor.TARGET + 0.2 * 15),
        ("quadruple tank", reference.tank_problem(), reference.LEVELS + np.array([2, 0]), np.inf),
    ]
    rng, plants = settings.rng(), settings.size(10, 1000)
    for name, problem, setpoint, highest in cases[: settings.size(1, 2)]:
        result = ct.tune(problem, budget=settings.size(6000, 100_000), seed=settings.seed)
        yield holds(f"{name} is certified", f"IAE {result.threshold:.4g}", result.certified)
        passes, peak = 0, 0.0
        for _ in range(plants):
            plant = problem.sampler.function(rng)
            y = reference.closed_loop(problem, result.controller(), plant, setpoint, rng)
            iae = np.trapezoid(np.abs(y - setpoint), dx=problem.sample_time, axis=0).max()
            passes += iae <= result.threshold and y.max() <= highest
            peak = max(peak, (y - setpoint).max())
        yield rate(f"{name}: its IAE and limits hold", passes, plants, low=result.probability)
        yield note(f"{name}: the most by which an output passed its set point", f"{peak:.3g}")
