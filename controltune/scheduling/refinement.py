"""Improving a controller by experiments on the real plant (thesis section 6.4)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
from numpy.typing import ArrayLike

from controltune.scheduling.controller import GainScheduledMPC
from controltune.scheduling.plant import ScheduledPlant
from controltune.scheduling.trials import Steps, Test, Trial, Trials, run_steps
from oocopula.optimisation.online import Optimiser, Weights
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

# An optimiser can only grow a weight that is not 0, so this share of the diagonal's mean is added.
_FLOOR = 1e-4


def apply_rules(
    controller: GainScheduledMPC, test: Test, weights: ArrayLike, *, experiments: int = 20
) -> Trials:
    """The manual procedure of section 6.4, with trial in place of an engineer's eye.

    Each experiment applies one rule everywhere: a stronger integrator for one output, or more
    damping. The change is kept in the regions where it lowered the cost by 1% or more. It ends
    early once a round of all the rules has changed nothing.

    Parameters
    ----------
    controller : GainScheduledMPC
        Where to start.
    test, weights
        As in `select_online`.
    experiments : int
        The most calls of `test`.

    Returns
    -------
    Trials
    """
    return run_steps(_rules(controller, checks.whole("experiments", experiments)), test, weights)


def _rules(controller: GainScheduledMPC, experiments: int) -> Steps:
    rules: list[Callable[[GainScheduledMPC], GainScheduledMPC]] = [GainScheduledMPC.damp]
    rules += [
        partial(GainScheduledMPC.strengthen_integrator, outputs=output)
        for output in range(controller.plant.outputs)
    ]
    regional, unchanged = (yield controller).regional_costs, 0
    if experiments == 1:
        return
    for rule in islice(cycle(rules), experiments - 2):
        trial = yield rule(controller)
        improved = trial.regional_costs < 0.99 * regional
        controller = controller.adopt(trial.controller, np.flatnonzero(improved))
        regional = np.where(improved, trial.regional_costs, regional)
        unchanged = 0 if improved.any() else unchanged + 1
        if unchanged == len(rules):
            break
    yield controller


def refine(
    controller: GainScheduledMPC,
    test: Test,
    weights: ArrayLike,
    *,
    experiments: int = 200,
    seed: checks.Seed = None,
    **settings: float,
) -> Trials:
    """Tune every region's Q, R and Q_e at once, each with its own `online.Optimiser`.

    The cost is a sum over regions, so one experiment gives each optimiser a reading. A region
    that the test never enters keeps its weights. The last experiment tests the final iterates.

    Parameters
    ----------
    controller : GainScheduledMPC
        Where to start.
    test, weights
        As in `select_online`.
    experiments : int
        The most calls of `test`.
    seed : int, optional
        Makes the random draws repeatable.
    **settings
        Those of `online.Optimiser`.

    Returns
    -------
    Trials
    """
    rng, left = checks.generator(seed), checks.whole("experiments", experiments) - 1

    def steps() -> Steps:
        first = yield controller
        visited = np.flatnonzero(first.regional_costs > 0).tolist()
        tuners = [Optimiser(_local_weights(controller, j), seed=rng, **settings) for j in visited]
        assemble = partial(_with_local_weights, controller, visited)
        if tuners:
            yield from _descent(tuners, assemble, lambda t: t.regional_costs[visited], first, left)

    return run_steps(steps(), test, weights)


def tune_uniform(
    plant: ScheduledPlant,
    test: Test,
    weights: ArrayLike,
    *,
    experiments: int = 200,
    seed: checks.Seed = None,
) -> Trials:
    """The usual baseline: one diagonal weighting for the whole map, tuned on the real plant.

    It starts from Bryson's rule, and has so few parameters that it can take long steps.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    test, weights
        As in `select_online`.
    experiments : int
        The most calls of `test`.
    seed : int, optional
        Makes the random draws repeatable.

    Returns
    -------
    Trials
    """
    start, left = uniform_start(plant), checks.whole("experiments", experiments) - 1
    diagonals = {"Q": start.Q[0].diagonal(), "R": start.R[0].diagonal(), "Q_e": start.Q_e[0]}
    tuner = Optimiser(diagonals, step=0.4, probe=0.3, seed=seed)

    def steps() -> Steps:
        first = yield start
        yield from _descent(
            [tuner], lambda parts: start.with_weights(**parts[0]), lambda t: [t.cost], first, left
        )

    return run_steps(steps(), test, weights)


def _descent(
    tuners: list[Optimiser],
    assemble: Callable[[list[Weights]], GainScheduledMPC],
    costs: Callable[[Trial], Sequence[float] | Floats],
    trial: Trial,
    experiments: int,
) -> Steps:
    """Go on from the `trial` of the tuners' starts. The last experiment tests their iterates."""
    for left in range(experiments, 0, -1):
        for tuner, cost in zip(tuners, costs(trial), strict=True):
            tuner.tell(cost)
        trial = yield assemble([t.ask() if left > 1 else t.progress().current for t in tuners])


def uniform_start(plant: ScheduledPlant) -> GainScheduledMPC:
    """Bryson's rule: weight 1 on each scaled output and input, and 0.1 on the other states."""
    return GainScheduledMPC(plant, np.where(plant.C.any(axis=0), 1.0, 0.1), 1.0)


def _local_weights(controller: GainScheduledMPC, region: int) -> Weights:
    Q = controller.Q[region]
    Q = Q + _FLOOR * (Q.diagonal().mean() or 1.0) * np.eye(len(Q))
    return {"Q": Q, "R": controller.R[region], "Q_e": controller.Q_e[region]}


def _with_local_weights(
    controller: GainScheduledMPC, regions: list[int], parts: list[Weights]
) -> GainScheduledMPC:
    stacks = {name: getattr(controller, name).copy() for name in ("Q", "R", "Q_e")}
    for name, stack in stacks.items():
        stack[regions] = [part[name] for part in parts]
    return controller.with_weights(**stacks)
