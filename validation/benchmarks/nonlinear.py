"""Closed loops on a compiled nonlinear plant, against Python loops over `step`."""

from collections.abc import Iterator
from functools import partial

import controltune as ct
from controltune.examples import reactor
from validation import nonlinear_reference as reference
from validation.harness import Check, Settings, seconds, speedup

_PLANTS = 200


def run(settings: Settings) -> Iterator[Check]:
    rng, tanks = settings.rng(), reference.tank_problem()
    cases = [
        ("reactor", reactor.problem(), ct.Design(1, 0.08, {"damping": 0.6}), reactor.TARGET),
        ("quadruple tank", tanks, ct.Design(1, 0.1), tanks.model.y0 + [2, 0]),  # noqa: RUF005
    ]
    peers = [
        ("solve_ivp", partial(reference.by_scipy, rtol=1e-6)),
        ("four Runge-Kutta steps", reference.by_runge_kutta),
    ]
    for name, problem, design, setpoint in cases:
        plants = [problem.sampler.function(rng) for _ in range(_PLANTS)]
        ours = seconds(partial(problem.performance, design, plant=plants, seed=0)) / _PLANTS
        controller = problem.controller(design)
        for peer, integrate in peers:
            loop = partial(reference.closed_loop, problem, controller, plants[0], setpoint, rng)
            taken = seconds(lambda: (controller.reset(), loop(integrate)))  # type: ignore[func-returns-value]  # noqa: B023
            yield speedup(f"{name}, a loop with {peer}", ours=ours, peer=taken, wanted=30)
