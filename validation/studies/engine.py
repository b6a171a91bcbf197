"""The engine and its controller against independent routes, and the study of chapter 6."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from controltune import engine, scheduling
from controltune.engine.methods import WEIGHTS, engine_test, tune_by_learning
from controltune.engine.report import HELD_OUT, TUNING, EngineStudy
from controltune.engine.study import assign_roles, compare
from controltune.scheduling.refinement import uniform_start
from controltune.scheduling.trials import Test, run_trial
from controltune.scheduling.tuner import FIRST_TESTS, NEAR_SEARCH, POPULATION, WIDE_SEARCH
from oocopula.optimisation.evolution import Evolution, minimise
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.seeds import own_generator
from validation.engine_reference import reference_drive, reference_run, valve_steps
from validation.harness import Check, Settings, holds, note, skipped, target

WLTC_FILE = "wltc_class3b.csv"
SEEDS = 5
STEP_RUNS = 50
TARGETS = {
    "saved by learned after 12 tests": (0, 1),
    "saved by learned after 40 tests": (0.15, 1),
    "boost error as a share of the baseline's": (0, 1),
    "EGR error as a share of the baseline's": (0, 1),
    "tau of the learned simulator": (0.5, 1),
}
PARTS: dict[str, dict[str, Any]] = {
    "lags": {"aim": None, "feed_forward": False, "bands": False},
    "feed-forward": {"aim": None, "bands": False},
    "bands": {"aim": None},
}


def run(settings: Settings) -> Iterator[Check]:
    plant = engine.calibrate(engine.Engine(), seed=settings.seed)
    yield from integrator(settings, plant)
    yield from controller(settings, plant)
    if settings.quick:
        return
    if path := settings.data(WLTC_FILE):
        yield from study(settings, engine.read_cycle(path))
    else:
        yield skipped(WLTC_FILE)


def integrator(settings: Settings, plant: scheduling.ScheduledPlant) -> Iterator[Check]:
    worst = 0.0
    for seed, (speed, fuel) in enumerate(plant.grid.points[:: settings.size(5, 1)], settings.seed):
        inputs = valve_steps((speed, fuel), settings.size(60, 200), seed)
        expected = reference_run(inputs)[:, :4]
        error = np.abs(engine.Engine(noise=0).run(inputs).x - expected).max(axis=0)
        worst = max(worst, (error / np.ptp(expected, axis=0)).max())
    claim = "the engine follows SciPy's Radau to 2% of each signal's swing"
    yield holds(claim, f"worst {worst:.2%}", worst < 0.02)

    mpc = uniform_start(plant)
    usual, fine = (
        rig.drive(mpc, engine.eudc(), seed=0).iae
        for rig in (engine.Engine(), engine.Engine(tolerance=1e-6))
    )
    change = np.abs(usual / fine - 1).max()
    claim = "a tolerance 1,000 times finer changes the IAE by under 2%"
    yield holds(claim, f"{change:.2%}", change < 0.02)


def controller(settings: Settings, plant: scheduling.ScheduledPlant) -> Iterator[Check]:
    points = engine.operating_points(engine.udc3() if settings.quick else engine.eudc())
    mpc = scheduling.GainScheduledMPC(plant, [0.1, 0.01, 0.01, 0.1], 1, [0.02, 0.03])
    record = engine.Engine(noise=0).drive(mpc, points)
    gap = np.abs(record.u - reference_drive(mpc, points, np.zeros_like(record.x))).max()
    claim = "a closed loop matches a Python loop over DAQP to 1e-4 % of valve travel"
    yield holds(claim, f"largest gap {gap:.1e} over {len(points):,} steps", gap < 1e-4)


def study(settings: Settings, wltc: engine.DriveCycle) -> Iterator[Check]:
    """The default study on five seeds, beside the thesis' method and with parts taken away."""
    found = [figures(wltc, seed) for seed in range(settings.seed, settings.seed + SEEDS)]
    for name in found[0]:
        values = [row[name] for row in found]
        median = float(np.median(values))
        evidence = f"median {median:.3f} of " + ", ".join(f"{value:.3f}" for value in values)
        if name in TARGETS:
            low, high = TARGETS[name]
            yield target(name, f"{evidence}; target {low:g} to {high:g}", low < median <= high)
        else:
            yield note(name, evidence)


def figures(wltc: engine.DriveCycle, seed: int) -> dict[str, float]:
    learned = engine.run_study(wltc=wltc, seed=seed, progress=False)
    steps = engine.run_study(
        wltc=wltc, method="steps", runs=STEP_RUNS, experiments=400, seed=seed, progress=False
    )
    assert learned.audit is not None and steps.step_dependence is not None
    found = {
        f"saved by {name} after {tests} tests": curve.after(tests)
        for name, curve in (learned.curves | steps.curves).items()
        for tests in (6, 12, 40, 400)
        if tests <= len(curve.costs)
    }
    held_out = [c.improvement("learned") for c in learned.comparisons if c.role == HELD_OUT]
    return found | {
        "saved by learned on its worst held-out cycle": min(held_out),
        "boost error as a share of the baseline's": learned.iae_shares[0],
        "EGR error as a share of the baseline's": learned.iae_shares[1],
        "tau of the learned simulator": learned.audit.dependence.tau,
        "tau of the step meta-cost": steps.step_dependence.whole.tau,
        "certified chance that a race's winner saves 7%": learned.audit.probability,
        "share of unselected controllers that save 7%": learned.audit.blind,
        **ablation(learned, wltc, seed),
    }


def ablation(found: EngineStudy, wltc: engine.DriveCycle, seed: int) -> dict[str, float]:
    """Add the method's parts one at a time, with 12 tests each. The aim then completes it."""
    plant, roles = found.controller.plant, assign_roles(wltc)
    tuning = [engine.operating_points(cycle) for cycle, role in roles if role == TUNING]
    controllers = {}
    for name in ("weights", *PARTS):
        rng = own_generator(seed, "learned")
        test = engine_test(tuning, rng)
        if name in PARTS:
            tuner = tune_by_learning(plant, test, rng, 12, **PARTS[name])
        else:
            tuner = tune_weights_alone(plant, test, rng, 12)
        controllers[name] = tuner.result().controller
    controllers["baseline"] = found.best["baseline"].controller
    held_out = [
        compare(controllers, cycle, role, seed) for cycle, role in roles if role == HELD_OUT
    ]
    iae = {name: np.sum([c.iae[name] for c in held_out], axis=0) for name in controllers}
    figures = {}
    for name in ("weights", *PARTS):
        figures[f"with {name}: saved"] = 1 - iae[name] @ WEIGHTS / (iae["baseline"] @ WEIGHTS)
        shares = iae[name] / iae["baseline"]
        figures[f"with {name}: boost error"], figures[f"with {name}: EGR error"] = shares
    return figures


def tune_weights_alone(
    plant: scheduling.ScheduledPlant, test: Test, rng: np.random.Generator, experiments: int
) -> scheduling.LearningTuner:
    """Score the baseline's own kind of controller on the learned simulator, and test the best."""
    tuner, point = scheduling.LearningTuner(plant, WEIGHTS, seed=rng), np.full(8, 0.5)

    def controller(point: Floats) -> scheduling.GainScheduledMPC:
        Q, R, Q_e = np.split(10 ** (6 * point - 4), [4, 6])
        return scheduling.GainScheduledMPC(plant, Q, R, Q_e)

    def scores(points: Floats) -> Floats:
        assert designs is not None
        return np.array([run_trial(controller(p), designs.simulator, WEIGHTS).cost for p in points])

    for number in range(experiments):
        if (designs := tuner.designs()) is None:
            tuner.tell(test(tuner.ask()))
            continue
        spread, generations = WIDE_SEARCH if number == FIRST_TESTS else NEAR_SEARCH
        evolution = Evolution(point, spread, POPULATION, rng, balanced=True)
        point = minimise(scores, evolution, generations).point
        tuner.tell(test(controller(point)), controller(point))
    return tuner
