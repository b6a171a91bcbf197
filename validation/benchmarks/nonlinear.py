"""Closed loops on a compiled nonlinear plant, against Python loops over `step`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import controltune as ct
from controltune.examples import reactor
from validation import nonlinear_reference as reference
from validation.harness import Check, Settings, seconds, speedup

_PLANTS = 200


def run(settings: Settings) -> Iterator[Check]:
    rng, tanks = settings.rng(), reference.tank_problem()
    cases = [
        ("reactor", reactor.problem(), ct.Design(1, 0.08, {"damping": 0.6}), reactor.TARGET),
        ("quadruple tank", tanks, ct.Design(1, 0.1), np.add(reference.LEVELS, [2, 0])),
    ]
    peers = [
        ("solve_ivp", partial(reference.by_scipy, rtol=1e-6)),
        ("four Runge-Kutta steps", reference.by_runge_kutta),
    ]
    for name, problem, design, setpoint in cases:
        plants = [problem.sampler.function(rng) for _ in range(_PLANTS)]
        ours = seconds(partial(problem.performance, design, plant=plants, seed=0)) / _PLANTS
        for peer, integrate in peers:
            loop = partial(_python_loop, problem, design, plants[0], setpoint, rng, integrate)
            yield speedup(f"{name}, a loop with {peer}", ours=ours, peer=seconds(loop), wanted=30)


def _python_loop(problem: ct.TrackingProblem, design: ct.Design, *others: Any) -> None:
    reference.closed_loop(problem, problem.controller(design), *others)
