"""best_outcome, from pairs, from groups and from a copula."""

import itertools
import json

import numpy as np
import pytest
from scipy import stats

import oocopula as oo

PROXY, OUTCOME = oo.example_pilot(2000)
# The population behind example_pilot.
COPULA, MARGIN = oo.Gaussian.from_noise(1), stats.lognorm(0.5, scale=np.exp(0.6408))


@pytest.mark.parametrize(("n", "m"), [(1, 1), (10**12, 2)])
def test_a_perfect_proxy_gives_the_least_of_n(n, m):
    result = oo.best_outcome(oo.Comonotone(), stats.expon(), n=n, m=m)
    assert result.estimate == pytest.approx(1 / n, rel=1e-5) and np.ptp(result.interval) == 0
    assert result.quantiles == pytest.approx(stats.expon(scale=1 / n).ppf([0.1, 0.5, 0.9]))


def test_one_gaussian_pick_gains_rho_times_the_expected_maximum():
    result = oo.best_outcome(oo.Gaussian(0.6), stats.norm(10, 2), n=3, higher_is_better=True)
    assert result.estimate == pytest.approx(10 + 2 * 0.6 * 1.5 / np.pi**0.5, abs=1e-5)
    assert np.all(np.diff(result.quantiles) > 0) and "Exactly" in str(result)


@pytest.mark.parametrize("margin", [stats.randint(1, 7), [6, 2, 3, 4, 5, 1]], ids=["law", "sample"])
def test_a_discrete_margin(margin):
    result = oo.best_outcome(oo.Independence(), margin, n=9, m=2, higher_is_better=True)
    assert result.estimate == pytest.approx(161 / 36, abs=1e-5)  # the better of two dice
    assert result.quantiles.tolist() == [2, 5, 6]


def test_a_mean_that_does_not_exist_is_not_given():
    result = oo.best_outcome(oo.Frank(3), stats.cauchy(), n=10)
    assert np.isnan(result.estimate) and np.isfinite(result.quantiles).all()
    assert "does not exist" in result.notes[0]
    with pytest.raises(ValueError, match="n is too large"):
        oo.best_outcome(oo.Comonotone(), stats.norm(), n=10**400)


@pytest.mark.parametrize(("n", "m", "groups"), [(10, 1, None), (40, 5, None), (8, 3, 10)])
def test_a_large_pilot_finds_the_exact_values(n, m, groups):
    proxy, outcome = oo.example_pilot(100_000)
    labels = groups and np.arange(proxy.size) // groups
    found = oo.best_outcome(proxy, outcome, n=n, m=m, groups=labels, confidence=0.97).to_frame()
    exact = oo.best_outcome(COPULA, MARGIN, n=n, m=m).to_frame()["estimate"]
    assert exact.between(found["low"], found["high"]).all()
    assert (found["high"] - found["low"]).max() < 0.06


@pytest.mark.parametrize("m", [1, 2])
def test_groups_are_raced_over_all_their_subsets(m):
    rng = np.random.default_rng(0)
    proxy, outcome = rng.integers(3, size=(6, 5)), rng.integers(8, size=(6, 5))
    best = [
        x[sorted(order, key=z.__getitem__)[:m]].min()
        for z, x in zip(proxy, outcome, strict=True)
        for order in itertools.permutations(range(5), 3)
    ]
    result = oo.best_outcome(proxy.ravel(), outcome.ravel(), n=3, m=m, groups=np.arange(30) // 5)
    assert result.estimate == pytest.approx(np.mean(best))
    assert (
        result.quantiles.tolist()
        == np.quantile(best, result.levels, method="inverted_cdf").tolist()
    )


def test_one_blind_pick_gives_the_classical_interval_of_a_median():
    result = oo.best_outcome(PROXY[:25], OUTCOME[:25], n=1, quantiles=0.5)
    classical = stats.quantile_test(OUTCOME[:25]).confidence_interval()
    assert np.ravel(result.quantile_intervals).tolist() == list(classical)
    assert result.estimate == pytest.approx(OUTCOME[:25].mean())


@pytest.mark.parametrize("size", [8, 60])
def test_the_mean_is_covered_under_a_heavy_tail(size):
    rng, margin = np.random.default_rng(0), stats.lognorm(1.2)
    results = [oo.best_outcome(np.zeros(size), margin.rvs(size, rng), n=1) for _ in range(40)]
    assert sum(r.interval[0] <= margin.mean() <= r.interval[1] for r in results) >= 35


def test_beyond_the_pilot_it_says_so():
    result = oo.best_outcome(PROXY, OUTCOME, n=10**6, m=3)
    assert np.isnan([result.estimate, *result.quantiles]).all()
    assert result.interval == (-np.inf, np.inf) and "has not seen the region" in result.notes[0]
    assert json.dumps(result.to_dict()) and result.plot().get_xlabel()
    many_picks = oo.best_outcome(PROXY[:200], OUTCOME[:200], n=50, m=50)
    assert many_picks.interval[0] == -np.inf < many_picks.estimate < many_picks.interval[1] < 1
    assert "beyond any in the pilot" in many_picks.notes[0]


def test_units_and_direction():
    plain = oo.best_outcome(PROXY, OUTCOME, n=10)
    turned = oo.best_outcome(PROXY, 5 - 2 * OUTCOME, n=10, higher_is_better=(False, True))
    assert turned.interval == pytest.approx(5 - 2 * np.array(plain.interval)[::-1])
    assert turned.quantiles == pytest.approx(5 - 2 * plain.quantiles[::-1])
    assert turned.plot().lines[1].get_xdata()[0] == turned.estimate


def test_the_mean_of_true_and_false_is_the_success_probability():
    chance = oo.estimate(PROXY, OUTCOME <= 1, n=20, m=2)
    result = oo.best_outcome(PROXY, OUTCOME <= 1, n=20, m=2)
    assert [result.estimate, *result.interval] == pytest.approx(
        [chance.estimate, *chance.interval], abs=0.01
    )
    assert oo.best_outcome(PROXY, OUTCOME < 0, n=10**6).interval == (0, 1)


def test_failures_make_the_mean_infinite_only_if_they_are_picked():
    at_random = np.where(np.arange(2000) % 20, OUTCOME, np.nan)
    result = oo.best_outcome(PROXY, at_random, n=10, missing="fail")
    assert result.estimate == np.inf and np.isfinite(result.quantiles).all()
    assert "infinite" in result.notes[-1]
    worst_scored = np.where(PROXY > 3, np.nan, OUTCOME)
    expected = oo.best_outcome(PROXY, OUTCOME, n=20).estimate
    for missing in "fail", "error":
        found = oo.best_outcome(PROXY, worst_scored, n=20, missing=missing).estimate
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_constant_outcome_sets_no_limit():
    result = oo.best_outcome(PROXY[:50], np.full(50, 3.0), n=2)
    assert result.estimate == pytest.approx(3) and result.interval == (-np.inf, np.inf)


def test_untested_picks_leave_the_mean_without_an_estimate():
    result = oo.best_outcome(PROXY, np.where(PROXY < 1.6, OUTCOME, np.nan), n=3)
    assert np.isnan(result.estimate) and np.isnan(result.quantiles).tolist() == [False, False, True]
    assert result.interval[0] < oo.best_outcome(COPULA, MARGIN, n=3).estimate < result.interval[1]


def test_a_copula_that_stops_short_of_the_far_tails():
    import pyvinecopulib as vine

    # With its second parameter at 1, BB1 is Clayton's copula.
    foreign = vine.Bicop(vine.BicopFamily.bb1, parameters=np.array([[2.0], [1.0]]))
    found, own = (oo.best_outcome(c, [1, 2, 4, 8], n=3) for c in (foreign, oo.Clayton(2)))
    assert found.estimate == pytest.approx(own.estimate, abs=1e-5)


@pytest.mark.parametrize("m", [1, 2])
def test_a_gap_in_the_outcomes_leaves_no_bias(m):
    """The best 8% of scores are artefacts, far worse than the rest, which the proxy ranks."""
    u = (np.arange(50_000) + 0.5) / 50_000
    result = oo.best_outcome(u, np.where(u < 0.08, 10, u), n=5, m=m, confidence=0.5)
    # With j < m artefacts among the five, the best pick is the least of the other 5 - j.
    artefacts = stats.binom(5, 0.08)
    clean = sum(artefacts.pmf(j) * (0.08 + 0.92 / (6 - j)) for j in range(m))
    assert result.estimate == pytest.approx(clean + 10 * artefacts.sf(m - 1), abs=2e-3)


def test_a_bound_is_finite_and_leaves_the_worse_end_open():
    told = [">1.5" if x > 1.5 else x for x in OUTCOME]
    result, whole = (oo.best_outcome(PROXY, x, n=10) for x in (told, OUTCOME))
    assert np.isnan(result.estimate) and "only as a bound" in result.notes[0]
    assert 0.9 < result.interval[0] < whole.interval[0] and result.interval[1] == np.inf
    assert result.quantiles[:2] == pytest.approx(whole.quantiles[:2], abs=0.01)
    assert np.isnan(result.quantiles[2]) and result.quantile_intervals[1][2] == np.inf
    assert result.quantile_intervals[0][2] == pytest.approx(1.5)
    with pytest.raises(ValueError, match="worse than every exact"):
        oo.best_outcome([1, 2], ["<1", 2], n=1)
