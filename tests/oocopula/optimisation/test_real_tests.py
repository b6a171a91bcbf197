"""The loop over real tests, its history, and checks of a proxy against such tests."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oocopula.optimisation.audit import audit_proxy
from oocopula.optimisation.dependence import proxy_dependence, regional_dependence
from oocopula.optimisation.strategies import Procedure, run_experiments

COSTS = st.lists(st.sampled_from([1.0, 2.0, 3.0, math.inf]), min_size=1, max_size=8)


def history_of(costs):
    return run_experiments(Procedure((cost for cost in costs), float), float)


def test_the_loop_tells_each_outcome_and_counts_earlier_experiments():
    def halving():
        candidate = 16
        while candidate > 1:
            candidate = yield candidate

    strategy = Procedure(halving(), float)
    assert run_experiments(strategy, lambda x: x / 2, 2).costs.tolist() == [8, 4]
    assert run_experiments(strategy, lambda x: x / 2, 3).costs.tolist() == [8, 4, 2]
    assert run_experiments(strategy, lambda x: x / 2, 99).costs.tolist() == [8, 4, 2, 1]


@settings(max_examples=40, derandomize=True)
@given(COSTS, COSTS)
def test_two_histories_join_into_that_of_one_run(first, second):
    costs = first + second
    leaders = {k + 1: c for k, c in enumerate(costs) if not k or c < min(costs[:k])}
    for history in (history_of(costs), history_of(first).then(history_of(second))):
        assert (history.costs.tolist(), history.leaders) == (costs, leaders)
        assert history.best == history.best_cost == min(costs)


def test_a_history_is_tabulated_and_drawn_with_its_lowest_cost():
    history = history_of([3, 2, 4])
    assert history.to_frame().loc[3].to_dict() == {"cost": 4, "lowest": 2}
    assert history.plot().lines[0].get_ydata().tolist() == [3, 2, 2]
    assert str(history) == "3 experiment(s) took the cost from 3 to 2."


@pytest.mark.parametrize(("slope", "contradicted"), [(1, False), (0, False), (-1, True)])
def test_a_proxy_is_contradicted_where_a_better_score_is_worse(slope, contradicted):
    proxy, noise = np.random.default_rng(0).normal(size=(2, 400))
    pairs = proxy, slope * proxy + noise
    found = regional_dependence((proxy, proxy + noise), {7: pairs}, 0.9)
    (alone,) = found.regions
    assert found.contradicted == alone.contradicted == contradicted
    assert alone.tau_interval[0] < slope / 2 < alone.tau_interval[1]
    assert alone.tau_interval == pytest.approx(proxy_dependence(*pairs, 0.95).tau_interval)
    assert found.to_frame()["region"].tolist() == ["all", 7]


def test_an_audit_counts_a_point_that_is_no_candidate_as_failed_but_not_as_tested():
    def test(point):
        if point[1] < 0.3:
            return None
        tested.append(point)
        return point[0]

    tested, claim = [], {"threshold": 0.5, "n": 4, "confidence": 0.95}
    audit = audit_proxy(lambda points: points[:, 0], test, 2, tests=200, seed=0, **claim)
    assert 0.5 < audit.probability < 0.7 * (1 - 0.5**4)
    assert audit.blind == pytest.approx(0.35, abs=0.1) and audit.tests == len(tested) < 200
