"""The three ways in which the study tunes a controller on the engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from controltune import scheduling
from controltune.engine.rig import Engine
from controltune.performance.responses import Response
from controltune.preference import THESIS_IAE
from controltune.scheduling import GainScheduledMPC, LearningTuner, ScheduledPlant
from controltune.scheduling.selection import OnlineSelection
from controltune.scheduling.trials import Test, Trials
from oocopula.optimisation.strategies import run_experiments
from oocopula.toolkit.checks import Floats

WEIGHTS = THESIS_IAE.weights
# The index alone would give up boost tracking for EGR tracking, so each output has this `aim`.
AIM = 0.87
RULE_EXPERIMENTS = 20


def engine_test(
    cycles: Sequence[Floats], rng: np.random.Generator, on_test: Callable[[], Any] = lambda: None
) -> Test:
    """The test that drives each of these cycles' operating points, with noise from `rng`."""

    def test(controller: GainScheduledMPC) -> list[Response]:
        on_test()
        return [Engine().drive(controller, points, seed=rng) for points in cycles]

    return test


def tune_baseline(
    plant: ScheduledPlant, test: Test, rng: np.random.Generator, experiments: int
) -> Trials:
    """Tune one diagonal weighting for the whole map, on the engine alone."""
    return scheduling.tune_uniform(plant, test, WEIGHTS, experiments=experiments, seed=rng)


def tune_by_learning(
    plant: ScheduledPlant, test: Test, rng: np.random.Generator, experiments: int, **options: Any
) -> LearningTuner:
    """Run a `LearningTuner` with these options."""
    tuner = LearningTuner(plant, WEIGHTS, **{"aim": AIM, "seed": rng, **options})
    run_experiments(tuner, test, experiments)
    return tuner


def tune_by_steps(
    offline: Sequence[GainScheduledMPC], test: Test, rng: np.random.Generator, experiments: int
) -> tuple[OnlineSelection, Trials]:
    """The thesis' online stages: test the offline controllers, apply the rules, and refine."""
    selection = scheduling.select_online(offline, test, WEIGHTS)
    trials, controller = selection.history, selection.composite()
    if rules := min(RULE_EXPERIMENTS, experiments - len(trials.costs)):
        ruled = scheduling.apply_rules(controller, test, WEIGHTS, experiments=rules)
        trials, controller = trials.then(ruled), ruled.controller
    if left := experiments - len(trials.costs):
        refined = scheduling.refine(controller, test, WEIGHTS, experiments=left, seed=rng)
        trials = trials.then(refined)
    return selection, trials
