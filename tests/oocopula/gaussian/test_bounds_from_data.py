"""The pieces of the assumption-free bounds, each against a direct route."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import oocopula as oo
from oocopula.data.path import ranked_path, trace
from oocopula.data.race import describe_race
from oocopula.guarantees import cells, curves
from oocopula.guarantees.bands import band, crossing_probability, spaced_ranks
from oocopula.guarantees.bounds import quantile_rank, race_lower
from oocopula.guarantees.envelope import envelope_lower
from oocopula.guarantees.subsets import subset_success
from oocopula.numerics.binomial import excess_over, mean_lower, share_interval, u_statistic_lower
from validation.tiny import exact_error


def race(n, m, k=1):
    return describe_race([], threshold=0, n=n, m=m, k=k)


@pytest.mark.parametrize("proxy", [range(7), [0, 0, 0, 1, 2, 2, 2], [5] * 7])
@pytest.mark.parametrize(("n", "m", "k"), [(1, 1, 1), (4, 1, 1), (5, 3, 1), (5, 3, 2), (6, 6, 3)])
def test_subset_rate_against_enumeration(proxy, n, m, k):
    good, proxy = np.array([0, 1, 0, 0, 1, 1, 0], bool), np.array(proxy)
    wins = [
        good[sorted(subset, key=proxy.__getitem__)[:m]].sum() >= k
        for subset in itertools.permutations(range(7), n)
    ]
    assert subset_success(trace(proxy, good), race(n, m, k)) == pytest.approx(np.mean(wins))


def test_the_mean_excess_against_a_sum():
    counts = np.arange(13)
    for level, share in itertools.product([-2.5, 0, 0.3, 4, 7.7, 11.5, 12, 40], [0, 0.3, 1]):
        expected = np.maximum(counts - level, 0) @ stats.binom.pmf(counts, 12, share)
        assert excess_over(level, 12, share) == pytest.approx(expected, abs=1e-12)
    assert excess_over(np.array([-1.5, 0.5]), 0, 0.3).tolist() == [1.5, 0]


@pytest.mark.parametrize("values", [(0, 1), (0, 0.5), (0.6, 0.7), (0.2, 1)])
def test_the_bound_on_a_mean_has_its_exact_error(values):
    bounds = np.array([mean_lower(np.repeat(values, [30 - j, j]) + 0.0, 0.2) for j in range(31)])
    for share in np.linspace(0, 1, 101):
        false = bounds > values[0] + share * (values[1] - values[0])
        assert stats.binom.pmf(np.arange(31), 30, share) @ false <= 0.2
    assert bounds[15] > 0.5 * np.mean(values)


def test_the_quantile_rank_against_scipy():
    interval = stats.quantile_test(np.arange(1, 501), p=0.05, alternative="greater")
    assert quantile_rank(500, 0.05, 0.02) == interval.confidence_interval(0.98).low


@pytest.mark.parametrize("blocks", [1, 2, 7, 40, 1000])
def test_u_statistic_bound_is_valid_and_no_looser_than_kl(blocks):
    counts = np.unique(np.linspace(0, blocks, 41).astype(int))
    for count in counts[1:]:
        rate, bound = count / blocks, u_statistic_lower(count / blocks, blocks, 0.05)
        assert stats.binom.sf(count - 1, blocks, bound) <= 0.05 + 1e-9

        def excess(p, rate=rate):
            divergence = special.rel_entr(rate, p) + special.rel_entr(1 - rate, 1 - p)
            return blocks * divergence + np.log(0.05)

        assert bound >= optimize.brentq(excess, 1e-300, rate - 1e-12) - 1e-6
    assert u_statistic_lower(0, blocks, 0.05) == 0


@pytest.mark.parametrize("upper", [False, True])
def test_bands_spend_their_error_and_no_more(upper):
    ranks, limits = band(150, ranks := spaced_ranks(1, 91), ranks**-0.5, 0.1, upper=upper)
    order = np.sort(np.random.default_rng(0).random((40_000, 150)))[:, ranks - 1]
    crossed = np.mean((order > limits if upper else order < limits).any(axis=1))
    exact = crossing_probability(150, ranks, limits, upper)
    assert 0.09 < exact <= 0.1 and crossed == pytest.approx(exact, abs=0.006)


@pytest.mark.parametrize(("n", "m", "k"), [(30, 3, 1), (30, 5, 3), (4, 4, 2), (10**6, 10**5, 1)])
def test_the_probability_on_a_curve_is_just_below_its_populations(n, m, k):
    runs = np.array([(20, 0), (0, 40), (30, 30), (150, 30), (700, 0)])  # bad and good in 1,000
    outcome = np.concatenate([np.repeat([1, 0], run) for run in runs])
    population = oo.Population(np.repeat(range(5), runs.sum(axis=1)), outcome)
    truth = population.success_probability(n, m, k=k, threshold=0)
    b, g = np.vstack([[0, 0], runs.cumsum(axis=0) / 1000]).T
    assert truth - 0.002 < curves.success_on_curve(b, g, n, m, k) <= truth + 1e-5


@pytest.mark.parametrize(("n", "m", "k"), [(20, 3, 1), (40, 8, 3)])
def test_each_cell_charges_at_least_its_penaltys_mean(n, m, k):
    """The inequality behind the cells' proof, by direct summation at random y."""
    size, error, j = 120, 0.1, m - k + 1
    table, rng = cells._table(size, n, j, k, error), np.random.default_rng(0)
    counts = np.arange(size + 1)
    for cell in rng.integers(table.weights.size, size=25):
        b = stats.beta.isf(table.weights[cell:].sum(), j, n - j + 1)
        y = stats.beta.ppf(rng.random(), k, n - j - k + 1)
        i = np.searchsorted(table.y, y) - 1
        allowed = np.interp(counts, table.knots[cell], table.allowed[cell, i])
        assert np.all(np.diff(allowed, 2) < 1e-9) and np.all(np.diff(allowed) > -1e-9)
        law = stats.binom.pmf(counts, size, b)[:, None] * stats.binom.pmf(
            counts, size - counts[:, None], y
        )
        mean = table.slopes[cell, i] * np.sum(law * np.maximum(counts - allowed[:, None], 0))
        spare = error * (1 - cells._BAND)
        assert table.bases[cell, i] <= stats.binom.sf(k - 1, n - j, y) - mean / spare + 1e-9


@pytest.mark.parametrize(("size", "n", "m", "k"), [(60, 30, 4, 1), (90, 6, 1, 1), (90, 20, 6, 2)])
def test_turning_a_pair_good_never_lowers_a_bound(size, n, m, k):
    rng = np.random.default_rng(1)
    ends, good = np.unique([0, size, *rng.integers(size, size=size // 2)]), np.zeros(size, bool)
    bounds = []
    for i in rng.permutation(size):
        good[i] = True
        path = ranked_path(good, ends)
        bounds.append(
            [
                race_lower(path, race(n, m, k), 0.1),
                *(
                    envelope_lower(path, race(n, m, k), 0.1, monotone=flag)
                    for flag in (True, False)
                ),
            ]
        )
    assert np.diff(bounds, axis=0).min() > -1e-7 and min(bounds[-1]) > 0.5


@pytest.mark.parametrize(
    ("size", "grades", "n", "m", "k", "confidence"),
    [
        (144, 1, 72, 1, 1, 0.95),
        (144, 1, 72, 5, 1, 0.95),
        (14, 2, 8, 4, 1, 0.6),
        (14, 2, 4, 3, 2, 0.6),
    ],
)
def test_the_exact_error_on_tiny_tied_populations(size, grades, n, m, k, confidence):
    error = exact_error(size, grades, n=n, m=m, k=k, confidence=confidence, populations=150)
    assert 0 < error <= 1 - confidence


def test_population_truth_against_resampling():
    rng = np.random.default_rng(0)
    proxy, outcome = np.floor(oo.Gaussian(0.6).sample(200, rng).T * [[7], [20]])
    population = oo.Population(-proxy, outcome, higher_is_better=(True, False))
    z, x = population.sample(20 * 30_000, rng).reshape(-1, 20, 2).transpose(2, 0, 1)
    picks = np.take_along_axis(x, np.argsort(-z, kind="stable")[:, :2], axis=1)
    expected = np.mean(picks.min(axis=1) <= 1)
    assert population.success_probability(20, 2, threshold=1) == pytest.approx(expected, abs=0.012)


def test_the_interval_matches_scipy():
    assert share_interval(3, 20, 0.9) == pytest.approx(
        tuple(stats.binomtest(3, 20).proportion_ci(0.9))
    )


def test_subset_rate_with_many_picks_among_ties_against_resampling():
    rng = np.random.default_rng(0)
    proxy, good = rng.integers(12, size=600), rng.random(600) < 0.3
    subsets = np.argsort(rng.random((4000, 600)), axis=1)[:, :150]
    best = np.argsort(proxy[subsets], axis=1, kind="stable")[:, :40]
    wins = good[np.take_along_axis(subsets, best, axis=1)].sum(axis=1) >= 12
    rate = subset_success(trace(proxy, good), race(150, 40, 12))
    assert rate == pytest.approx(wins.mean(), abs=0.025)
