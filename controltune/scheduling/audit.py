"""Checking offline scores against the real plant, on controllers that were drawn independently."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.scheduling.controller import NoController
from controltune.scheduling.offline import Candidates
from controltune.scheduling.trials import Test, run_trial
from controltune.scheduling.tuner import FIRST_TESTS, LearningTuner
from oocopula.optimisation.audit import ProxyAudit, audit_proxy
from oocopula.optimisation.dependence import RegionalDependence, regional_dependence
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats


def audit_simulator(
    tuner: LearningTuner,
    test: Test,
    *,
    threshold: float,
    n: int = 10,
    tests: int = 80,
    confidence: float = 0.95,
    seed: checks.Seed = None,
) -> ProxyAudit:
    """Measure and certify the selection that a tuner's simulator makes, by further real tests.

    The tuner's own tests cannot do this, as each depends on those before it. Here the simulator is
    held as it is, and controllers are drawn independently and uniformly from the range that the
    tuner searches. Half of the tests go to such controllers unselected, for Kendall's tau. The
    rest go to winners of races among `n` of them, through `oocopula.run_pilot`.

    The statement is about those races, not about the tuner's best controller. Some of the
    controllers tested will be poor ones.

    Parameters
    ----------
    tuner : LearningTuner
        It is not changed.
    test : callable
        As in `tune_learned`. Its calls must be independent of each other.
    threshold : float
        The cost that counts as good. Choose it before the audit.
    n : int
        The number of controllers in a race.
    tests : int
        The most calls of `test`.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    seed : int, optional
        Makes the random draws repeatable.

    Returns
    -------
    ProxyAudit
        Its proxy is the simulated cost, and its outcome the real one.
    """
    searched = tuner.designs()
    if searched is None:
        raise ValueError(f"there is no simulator until {FIRST_TESTS} tests have run to their end")
    designs = replace(searched, aims=np.full(tuner.plant.outputs, np.inf))

    def cost(point: Floats) -> float | None:
        try:
            controller = designs.controller(point)
        except NoController:
            return None
        return run_trial(controller, test, tuner.weights).cost

    claim: dict[str, Any] = {"threshold": threshold, "n": n, "confidence": confidence}
    return audit_proxy(designs.scores, cost, designs.size, tests=tests, seed=seed, **claim)


def measure_dependence(
    candidates: Candidates,
    test: Test,
    weights: ArrayLike,
    *,
    occupancy: ArrayLike = 1.0,
    by_region: bool = True,
    confidence: float = 0.95,
) -> RegionalDependence:
    """Test every candidate online, which takes a plant that is cheap to test.

    A whole controller is the i-th search of every region, and its offline score is the mean of
    their meta-costs, weighted by `occupancy`: the time that the test spends in each region.
    `by_region` also varies each occupied region alone, with the others at their offline best.

    Parameters
    ----------
    candidates : Candidates
        The result of `tune_offline`.
    test, weights
        As in `select_online`.
    occupancy : array
        The time that the test spends in each region.
    by_region : bool
        Whether to measure each occupied region alone too, which takes more tests.
    confidence : float
        The least chance, over the data, that what is claimed is true.

    Returns
    -------
    RegionalDependence
        Its proxy is the offline score. `contradicted` rejects Assumption 6.1 of the thesis.
    """
    regions, runs = candidates.scores.shape
    checks.whole("the number of runs", runs, 2)
    time = vector("occupancy", occupancy, regions)
    if np.any(time < 0) or not time.any():
        raise ValueError("occupancy must not be negative, nor 0 in every region")
    occupied, confidence = np.flatnonzero(time), checks.fraction("confidence", confidence)

    def online(choices: Any) -> Floats:
        return np.array([run_trial(candidates.controller(c), test, weights).cost for c in choices])

    whole = time[occupied] @ candidates.scores[occupied] / time.sum(), online(range(runs))
    alone = {}
    for region in occupied.tolist() if by_region else []:
        choices = np.tile(candidates.ranking()[0], (runs, 1))
        choices[:, region] = np.arange(runs)
        alone[region] = candidates.scores[region], online(choices)
    return regional_dependence(whole, alone, confidence)
