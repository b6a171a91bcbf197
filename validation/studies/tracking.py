"""Tracking certificates in independent simulations, and the defaults on the example problems."""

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


def run(settings: Settings) -> Iterator[Check]:
    yield from _wood_berry(settings)
    yield from _quadruple_tank(settings)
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


def _quadruple_tank(settings: Settings) -> Iterator[Check]:
    """The linear plants are taken anywhere between the start and the end of the step."""
    rng, size, steps, nominal = settings.rng(), settings.size(30, 1000), 100, reference.Tanks()

    def linear(tanks: reference.Tanks, rise: float) -> ct.Plant:
        return ct.Plant.from_matrices(*tanks.linearised(tanks.levels + np.array([rise, 0, 0, 0])))

    problem = ct.TrackingProblem(
        linear(nominal, 1.0),
        sample_time=3,
        setpoint=[2, 0],
        steps=steps,
        uncertainty=lambda rng: linear(reference.Tanks(rng), rng.uniform(0, 2)),
        # A plant's pumps rest up to 1.5 V from the nominal 3 V, and must stay within 0 to 10.
        u_min=-1.5,
        u_max=5.5,
        noise=0.02,
        index={"iae_1": 1, "iae_2": 1},
    )
    tuned = ct.tune(problem, budget=settings.size(2000, 200_000), seed=rng, progress=False)
    iae, offsets = np.empty(size), np.empty(size)
    for k in range(size):
        y = reference.Tanks(rng).run(
            tuned.controller().step, 0.02 * rng.normal(size=(steps, 2)), steps
        )
        iae[k] = np.trapezoid(np.abs(y - [2, 0]), dx=3, axis=0).sum()
        offsets[k] = np.abs(y[-20:].mean(axis=0) - [2, 0]).max()
    # The certificate is about the linear plants, so on the nonlinear ones it is a target.
    high = np.quantile(iae, 0.9)
    yield target(
        "quadruple tank: the nonlinear plants' 90th percentile of IAE is within 5% of the claim",
        f"{high:.2f} against {tuned.threshold:.2f}; {np.mean(iae <= tuned.threshold):.1%} meet it",
        bool(high <= 1.05 * tuned.threshold),
    )
    yield holds(
        "quadruple tank: no offset", f"at most {offsets.max():.3f} cm", offsets.max() < 0.04
    )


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
