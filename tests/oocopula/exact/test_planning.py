import json

import numpy as np
import pytest
from scipy import stats

import oocopula as oo
from oocopula.commands import main


def misleading(v, u):
    """A Clayton copula, but for the best 2% of scores, which take the place of the worst."""
    return oo.Clayton(2).conditional_cdf(v, (u - 0.02) % 1)


COPULAS = [
    oo.Gaussian(0.7),
    oo.Frank(5),
    oo.Gaussian(-0.3),
    oo.Comonotone(),
    oo.StudentT(0.6, 1.5),  # p rises with n, and then falls
    oo.StudentT(-0.2, 1),
]


def every_race(alpha, copula, k, score_cost, test_cost, most):
    n, m = np.mgrid[1 : int(most / score_cost) + 1, k : int(most / test_cost) + 1]
    cost = n * score_cost + m * test_cost
    allowed = (m <= n) & (cost <= most)
    return cost[allowed], oo.failure_probability(n[allowed], m[allowed], alpha, copula, k=k)


@pytest.mark.parametrize("copula", COPULAS, ids=str)
@pytest.mark.parametrize(("alpha", "k", "test_cost"), [(0.2, 1, 8), (0.4, 3, 3.5), (0.1, 2, 0.5)])
def test_plans_match_brute_force(copula, alpha, k, test_cost):
    costs = {"score_cost": 1, "test_cost": test_cost, "k": k}
    cheapest = oo.plan(alpha, copula, delta=0.1, **costs)
    cost, failure = every_race(alpha, copula, k, 1, test_cost, 1.3 * cheapest.cost)
    assert cheapest.cost == cost[failure <= 0.1].min() == cheapest.n + cheapest.m * test_cost
    assert cheapest.probability >= 0.9
    for budget in np.linspace(k * (1 + test_cost), 1.3 * cheapest.cost, 7):
        best = oo.plan(alpha, copula, budget=budget, **costs)
        assert best.cost <= budget
        assert best.failure == pytest.approx(failure[cost <= budget].min(), rel=1e-9)


def test_a_budget_is_left_unspent_where_more_scores_would_harm():
    best = oo.plan(0.1, misleading, score_cost=0.01, test_cost=10, budget=29)
    failures = oo.failure_probability(np.arange(2, 120), 2, 0.1, misleading)
    assert (best.n, best.m) == (2 + failures.argmin(), 2) and best.cost < 21


def test_costs_are_taken_as_written():
    best = oo.plan(0.1, oo.Gaussian(0.5), score_cost=0.1, test_cost=0.2, budget=0.3)
    assert (best.n, best.m, best.cost) == (1, 1, 0.3)


def test_blind_testing_is_shown_beside_the_plan():
    result = oo.plan(0.01, oo.Gaussian(0.1), score_cost=1, test_cost=1, delta=0.05, k=2)
    assert (
        stats.binom.cdf(1, result.blind.m, 0.01)
        <= 0.05
        < stats.binom.cdf(1, result.blind.m - 1, 0.01)
    )
    assert result.blind.cost < result.cost and "scoring does not pay" in str(result)
    assert result.pilot.uses_to_repay is None and "not worth buying" in str(result)


@pytest.mark.parametrize(("k", "goal"), [(1, {"delta": 0.1}), (3, {"budget": 250})])
def test_the_pilot_costs_what_simulated_ones_do(k, goal):
    copula = oo.Gaussian(0.7)
    pilot = oo.plan(0.1, copula, score_cost=1, test_cost=20, k=k, **goal).pilot
    u, v = copula.sample(20_000 * pilot.n, seed=0).T.reshape(2, -1, pilot.n)
    good = np.take_along_axis(v, u.argsort(axis=1)[:, : pilot.m], axis=1) <= 0.1
    settled = (good.cumsum(axis=1) >= k) | ((~good).cumsum(axis=1) > pilot.m - k)
    assert pilot.tests == pytest.approx(pilot.races * np.mean(settled.argmax(axis=1) + 1), rel=0.02)
    wins = round(pilot.races * np.mean(good.sum(axis=1) >= k))
    bound = stats.binomtest(wins, pilot.races, alternative="greater").proportion_ci().low
    assert bound == pytest.approx(pilot.probability, abs=0.02)
    assert pilot.cost == pilot.races * pilot.n + 20 * pilot.tests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either delta"),
        ({"delta": 0.1, "budget": 100}, "either delta"),
        ({"budget": 5}, "at least 11"),
        ({"delta": 0.1, "score_cost": 0}, "score_cost must be"),
        ({"delta": 0.1, "alpha": 1e-14}, "too small"),
    ],
)
def test_bad_arguments_are_named(options, message):
    given = {"alpha": 0.1, "copula": oo.Gaussian(0.5), "score_cost": 1, "test_cost": 10}
    with pytest.raises((TypeError, ValueError), match=message):
        oo.plan(**given | options)


def test_the_command(capsys):
    line = "plan --alpha 0.01 --rho 0.7 --score-cost 1 --test-cost 200 --delta 0.05 --json"
    assert main(line.split()) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["n"] == oo.sample_size(0.01, oo.Gaussian(0.7), delta=0.05, m=answer["m"]).n
