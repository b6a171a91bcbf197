import json

import numpy as np
import pytest
from scipy import stats

import oocopula as oo
from oocopula.commands import main

U, V = oo.Gaussian(0.7).sample(100_000, seed=0).T
# The best 1.5% of scores are much less often good than those just behind them.
MISLEADING = np.where((U < 0.015) & (np.arange(U.size) % 8 > 0), 0.5 + V / 2, V)


def intervals(population, size, trials, **question):
    rng = np.random.default_rng(1)
    pilots = (population.columns(size, rng) for _ in range(trials))
    return np.array([oo.estimate(*pilot, **question).interval for pilot in pilots]).T


def test_one_blind_pick_gives_the_clopper_pearson_interval():
    result = oo.estimate(U[:40], V[:40] < 0.3, n=1, confidence=0.9)
    exact = stats.binomtest(int(np.sum(V[:40] < 0.3)), 40).proportion_ci(0.9)
    assert result.interval == pytest.approx(tuple(exact), abs=0.01)


@pytest.mark.parametrize("good", [{"alpha": 0.05}, {"threshold": 0.05}], ids=str)
@pytest.mark.parametrize(("n", "m", "k"), [(50, 1, 1), (200, 8, 3), (5, 5, 1), (5000, 500, 150)])
def test_a_large_pilot_finds_the_exact_value(good, n, m, k):
    truth = oo.success_probability(n, m, 0.05, oo.Gaussian(0.7), k=k)
    result = oo.estimate(U, V, n=n, m=m, k=k, confidence=0.99, **good)
    low, high = result.interval
    assert low <= truth <= high and low <= result.estimate <= high
    assert high - low < (0.1 if m < 100 else 0.5)


@pytest.mark.parametrize(
    ("proxy", "outcome", "size", "question"),
    [
        (U, MISLEADING, 300, {"n": 1000, "m": 10, "alpha": 0.05}),
        (U, MISLEADING < 0.05, 2000, {"n": 20}),
        (np.floor(4 * U), np.floor(30 * V), 1000, {"n": 50, "m": 5, "k": 2, "alpha": 0.05}),
        (U, U + V / 100, 100, {"n": 100, "alpha": 1e-4}),
        (U[:999], V[:999], 150, {"n": 4, "m": 4, "alpha": 0.2}),
    ],
    ids=[
        "misleading top",
        "boolean",
        "heavy ties",
        "no good pair seen",
        "a tie that does not show",
    ],
)
def test_the_interval_covers(proxy, outcome, size, question):
    population = oo.Population(proxy, outcome)
    truth = population.success_probability(**question)
    low, high = intervals(population, size, 30, **question)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    if size * question.get("m", 1) / question["n"] >= 100:
        assert np.median(high - low) < 0.3


def test_a_fit_that_shows_no_misfit_still_covers():
    truth = oo.Population(U, MISLEADING).success_probability(1000, 5, alpha=0.05)
    rows = np.flatnonzero(U > 0.015)[:300]  # a pilot that happens to miss the top
    fitted = oo.fit(U[rows], MISLEADING[rows])
    result = fitted.estimate(1000, 5, 0.05)
    assert not fitted.goodness.rejected
    assert result.interval[0] < truth < result.if_family.interval[0]
    assert (
        result.interval == oo.estimate(U[rows], MISLEADING[rows], n=1000, m=5, alpha=0.05).interval
    )
    assert "seen little of" in result.notes[0] and "Only if a fitted family" in str(result)


def test_beyond_the_pilot_nothing_is_known():
    result = oo.estimate(U[:500], V[:500], threshold=0.1, n=10**5000)
    assert result.interval == (0, 1) and "has not seen" in str(result)
    assert (
        np.isnan(result.estimate) and json.loads(json.dumps(result.to_dict()))["estimate"] is None
    )
    fitted = oo.fit(U[:500], V[:500], families="gaussian").estimate(10**6, threshold=0.1)
    assert np.isnan(fitted.estimate) and fitted.if_family.estimate > 0.9


@pytest.mark.parametrize("good", [{"alpha": 0.35}, {"threshold": 0.35}], ids=str)
@pytest.mark.parametrize(("size", "trials"), [(3, 20), (40, 20), (20_000, 20), (10**6, 2)])
def test_the_interval_covers_at_every_size(good, size, trials):
    copula, rng = oo.Gaussian(0.95), np.random.default_rng(0)
    truth = oo.success_probability(5, 1, 0.35, copula)
    pilots = (copula.sample(size, rng).T for _ in range(trials))
    low, high = np.array([oo.estimate(*p, n=5, confidence=0.97, **good).interval for p in pilots]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.85
    assert np.median(high - low) < 4 / size**0.5


@pytest.mark.parametrize(("n", "m", "k"), [(2, 1, 1), (5, 1, 1), (12, 4, 2), (300, 100, 90)])
def test_cells_leave_no_bias_where_the_outcome_is_a_step(n, m, k):
    u = (np.arange(400_000) + 0.5) / 400_000
    truth = stats.binom.sf(k - 1, n, 0.3)
    result = oo.estimate(u, u < 0.3, n=n, m=m, k=k)
    assert result.estimate == pytest.approx(truth, abs=2e-5)
    assert np.mean(result.interval) == pytest.approx(truth, abs=0.1 * np.ptp(result.interval))


@pytest.mark.parametrize("size", [10, 300, 200_000])
def test_a_fit_covers_at_every_size(size):
    copula = oo.Gaussian(0.95)
    truth = oo.success_probability(5, 1, 0.35, copula)
    fitted = oo.fit(*copula.sample(size, seed=1).T, families="gaussian")
    result = fitted.estimate(5, 1, 0.35, confidence=0.99)
    for low, high in result.interval, result.if_family.interval:
        assert low <= truth <= high < low + 4 / size**0.5


@pytest.mark.parametrize("good", [{"alpha": 0.1}, {"threshold": 2}], ids=str)
def test_row_order_and_direction_do_not_matter(good):
    z, x = np.round(U[:999], 1), np.where(V[:999] > 0.9, np.inf, np.floor(20 * V[:999]))
    first = oo.estimate(z, x, n=30, m=2, **good)
    second = oo.estimate(-z[::-1], x[::-1], n=30, m=2, higher_is_better=(True, False), **good)
    assert first.interval == second.interval and first.estimate == second.estimate


def test_infinite_outcomes_are_never_good():
    outcome = np.where(V[:1000] < 0.1, V[:1000], np.inf)
    assert oo.estimate(U[:1000], outcome, n=1, alpha=0.5).interval[1] < 0.15
    assert oo.estimate(U[:100], np.full(100, np.inf), n=1, alpha=0.5).interval[0] == 0


def test_odd_pilots_are_named():
    assert "outcomes run from" in oo.estimate(U[:100], V[:100], n=5, threshold=12).notes[0]
    assert "higher_is_better" in oo.estimate(-U[:500], V[:500], n=5, alpha=0.2).notes[0]
    assert "tie at the threshold" in oo.estimate(U[:500], V[:500].round(), n=5, alpha=0.1).notes[0]
    constant = oo.estimate(np.zeros(3), [1, 2, 3], n=2, threshold=1)
    assert constant.observed == pytest.approx(1 / 3) and np.ptp(constant.interval) > 0.8


def test_repeated_rows_add_no_certainty():
    z, x, question = U[:300], V[:300], {"n": 10, "threshold": 0.2}
    expected = oo.estimate(z, x, **question).interval
    assert oo.estimate(z.repeat(10), x.repeat(10), **question).interval == expected
    assert oo.fit(z.repeat(10), x.repeat(10)).estimate(**question).interval == expected
    rows = np.r_[:300, :50]
    assert oo.estimate(z[rows], x[rows], ids=rows, **question).interval == expected


def test_a_pilot_in_which_only_the_top_was_tested():
    z, x = U[:5000], np.where(U[:5000] < 0.05, V[:5000], np.nan)
    for n, widest in (10, 1), (200, 0.4):
        low, high = oo.estimate(z, x, n=n, threshold=0.1).interval
        assert low < oo.success_probability(n, 1, 0.1, oo.Gaussian(0.7)) < high < low + widest
    with pytest.raises(ValueError, match="give a threshold"):
        oo.estimate(z, x, n=10, alpha=0.1)
    with pytest.raises(ValueError, match="needs every outcome"):
        oo.fit(z, x)


def test_the_command(capsys):
    assert main(["estimate", "--n", "50", "--m", "3", "--k", "2", "--alpha", "0.1", "--json"]) == 0
    expected = oo.estimate(*oo.example_pilot(), n=50, m=3, k=2, alpha=0.1).estimate
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(expected, abs=0.01)
