"""A front whose truth is known: two normal quantities, about (1 + x, 1 / (0.1 + x))."""

import numpy as np
import pytest
from scipy import stats

from oocopula.optimisation.executors import InThisThread
from oocopula.optimisation.front import POINTS, trace_front, two_limits
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.runs import open_run
from oocopula.optimisation.spaces import Box

SPREAD = 0.05


def means(points):
    """The second coordinate only does harm away from 0.3."""
    return 1 + points[:, :1] + (points[:, 1:] - 0.3) ** 2, 1 / (0.1 + points[:, :1])


def simulate(points, draws):
    errors = SPREAD * draws.generator().standard_normal((2, draws.size))
    cost, wear = means(points)
    return {"cost": cost + errors[0], "wear": wear + errors[1], "same": 0 * (cost + errors[0])}


def front(goal, against="wear", budget=6000, seed=0):
    with open_run(simulate, budget=budget, seed=seed, executor=InThisThread()) as run:
        points = trace_front(run.evaluate, Box(2), goal, against, budget)
    assert run.evaluate.simulations <= budget
    return points


def true_share(point):
    verdict = point.solution.verdict
    cost, wear = np.ravel(means(verdict.point[None]))
    return stats.norm.cdf([verdict.threshold - cost, point.limit - wear], scale=SPREAD).prod()


def test_the_points_lie_along_the_true_front():
    points = front(Goal("cost"))
    x, waste = np.transpose([point.solution.verdict.point for point in points])
    assert len(points) == POINTS and np.all(np.diff(x) > 0.01)
    assert x[0] < 0.03 and x[-1] > 0.8 and np.all((waste - 0.3) ** 2 < 0.05)


def test_the_certificates_hold_together():
    """At a confidence of 50% for each alone, nearly every front would have a false one."""
    fronts = [front(Goal("cost", confidence=0.5), budget=1500, seed=seed) for seed in range(6)]
    assert sum(min(map(true_share, points)) < 0.9 for points in fronts) <= 3


@pytest.mark.parametrize("sign", [1, -1])
def test_two_limits_spend_their_error_and_no_more(sign):
    """The second quantity rises or falls with the first, which is uniform and fails below 0.02."""
    rng, goal, false = np.random.default_rng(0), Goal("cost", confidence=0.7), 0
    for costs in rng.random((400, 200)):
        most, limit = two_limits(np.where(costs < 0.02, np.inf, costs), sign * costs, goal)
        false += (min(most, limit) - 0.02 if sign > 0 else most + limit) < 0.9
    assert 0.18 < false / 400 < 0.36


def test_the_goals_own_limit_is_kept():
    points = front(Goal("cost", {"wear": 3.0}), budget=3000)
    assert len(points) >= 5 and all(point.limit <= 3 for point in points)


def test_without_a_conflict_there_is_one_point():
    (point,) = front(Goal("cost"), "same", budget=3000)
    assert point.solution.verdict.certified and point.limit == 0


def test_a_limit_out_of_reach_certifies_nothing():
    (point,) = front(Goal("cost", {"same": -1.0}), budget=3000)
    assert not point.solution.verdict.certified


def test_a_budget_that_is_too_small_is_refused():
    with pytest.raises(ValueError, match="at least 2,538"):
        front(Goal("cost"), budget=2000)
