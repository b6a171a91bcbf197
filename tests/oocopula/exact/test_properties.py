"""Theorems 5.2 to 5.6, the limiting cases, and arguments."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oocopula as oo

taus = st.floats(0, 0.98)
# Each satisfies Assumption 5.1.
increasing = st.one_of(
    st.builds(oo.Gaussian.from_tau, taus),
    st.builds(oo.Frank.from_tau, taus),
    *(
        st.builds(family.from_tau, taus, st.sampled_from([0, 180]))
        for family in (oo.Clayton, oo.Gumbel, oo.Joe)
    ),
)
copulas = increasing | st.builds(oo.StudentT, st.floats(-0.99, 0.99), st.floats(1, 50))
alphas = st.floats(-12, -0.001).map(lambda power: 10**power)
picks = st.integers(1, 300)
extras = st.floats(0, 15).map(lambda power: int(10**power))


def no_more(first, second):
    """Whether p for the first arguments is at most p for the second, judged in both tails."""
    success, failure = (
        [function(*case[:4], pool=case[4] if len(case) > 4 else None) for case in (first, second)]
        for function in (oo.success_probability, oo.failure_probability)
    )
    return success[0] <= success[1] * (1 + 1e-7) and failure[1] <= failure[0] * (1 + 1e-7) + 1e-290


@given(extras, picks, alphas, increasing, st.floats(0, 1))
def test_the_horse_race_beats_any_wider_pool(extra, m, alpha, copula, share):
    pool = m + int(share * min(extra, 10**9))
    assert no_more((m + extra, m, alpha, copula, pool), (m + extra, m, alpha, copula))


@given(extras, extras, picks, alphas, increasing)
def test_rises_with_n(extra, more, m, alpha, copula):
    assert no_more((m + extra, m, alpha, copula), (m + extra + more, m, alpha, copula))


@given(extras, picks, alphas, alphas, copulas)
def test_rises_with_m_and_alpha(extra, m, alpha, other, copula):
    n, (low, high) = m + extra, sorted([alpha, other])
    assert no_more((n, m, alpha, copula), (n, m + 1, alpha, copula))
    assert no_more((n, m, low, copula), (n, m, high, copula))


@given(extras, picks, alphas, increasing)
def test_general_bounds_and_limit(extra, m, alpha, copula):
    p = oo.success_probability(m + extra, m, alpha, copula)
    lower, upper = oo.general_bounds(m + extra, m, alpha)
    assert lower == pytest.approx(-np.expm1(m * np.log1p(-alpha)))
    assert (
        lower * (1 - 1e-7) <= p <= min(upper, oo.limit_probability(m, alpha, copula)) * (1 + 1e-7)
    )


@given(extras, picks, alphas, st.floats(-1, 1), st.floats(-1, 1))
def test_rises_with_rho(extra, m, alpha, rho, other):
    low, high = (oo.Gaussian(value) for value in sorted([rho, other]))
    assert no_more((m + extra, m, alpha, low), (m + extra, m, alpha, high))


@given(extras, picks, alphas, copulas)
def test_limiting_forms(extra, m, alpha, copula):
    n, blind = m + extra, pytest.approx(-np.expm1(m * np.log1p(-alpha)), rel=1e-7, abs=0)
    assert oo.success_probability(m, m, alpha, copula) == blind
    assert oo.success_probability(n, m, alpha, copula, pool=n) == blind
    assert oo.success_probability(n, m, alpha, oo.Independence()) == blind
    assert oo.success_probability(n, m, 1, copula) == 1
    assert oo.success_probability(n, m, 0, copula) == 0
    perfect = pytest.approx(np.exp(n * np.log1p(-alpha)), rel=1e-7, abs=1e-290)
    assert oo.failure_probability(n, m, alpha, oo.Comonotone()) == perfect


def test_limits_in_n():
    frank = 1 - (1 - np.expm1(-0.5) / np.expm1(-5)) ** 3
    assert oo.limit_probability(3, 0.1, oo.Frank(5)) == pytest.approx(frank)
    for copula in oo.Frank(5), oo.Joe(2), oo.StudentT(0.5, 3), oo.Clayton(2, 180), oo.Gumbel(2, 90):
        far = oo.success_probability(10**50000, 3, 0.1, copula)
        assert oo.limit_probability(3, 0.1, copula) == pytest.approx(far, abs=1e-5)
    assert oo.limit_probability(1, 0.1, oo.Gumbel(1.0001)) == 1
    assert oo.success_probability(10**7, 10**5, 0.001, oo.Joe(2)) == 1


@pytest.mark.parametrize("copula", [oo.Frank(120), oo.Clayton(5000), oo.Gumbel(2000)], ids=str)
def test_extreme_dependence_does_not_overflow(copula):
    assert oo.success_probability(20, 2, 0.1, copula) == pytest.approx(1 - 0.9**20, abs=1e-3)


@pytest.mark.parametrize(
    "copula",
    [oo.Clayton(1e-13), oo.Frank(1e-13), oo.Gumbel(1), oo.Joe(1 + 1e-13), oo.Gaussian(0)],
    ids=str,
)
def test_near_independence_does_not_cancel(copula):
    assert oo.success_probability(1000, 5, 0.1, copula) == pytest.approx(1 - 0.9**5, rel=1e-9)


def test_large_selections_rise_within_the_bounds():
    m = np.array([1198, 1199, 1200, 1201])
    p = oo.success_probability(2_000_000, m, 1e-4, oo.Gaussian(0.2))
    lower, upper = oo.general_bounds(2_000_000, m, 1e-4)
    assert np.all(np.diff(p) > 0) and np.all((lower < p) & (p < upper))


def test_broadcasting_matches_single_calls():
    copula, sizes = oo.Gumbel(2), [50, 10**20, 10**500]
    table = oo.success_probability(sizes, [[1], [3]], pd.Series([0.1, 0.2, 0.01]), copula)
    assert table.shape == (2, 3)
    assert table[1, 2] == oo.success_probability(10**500, 3, 0.01, copula)
    many = oo.success_probability(np.arange(5, 3005), 5, 0.1, copula)
    assert many[[0, -1]] == pytest.approx(
        [oo.success_probability(n, 5, 0.1, copula) for n in (5, 3004.0)]
    )
    assert oo.success_probability([], 1, 0.1, copula).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 0}, "n must be at least 1"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": "10"}, "n must be a number"),
        ({"n": [10, 2]}, "m must be at most n"),
        ({"n": float("inf")}, "n must be a whole number"),
        ({"alpha": 5}, "alpha must be from 0 to 1"),
        ({"alpha": [0.1, np.nan]}, "alpha must be from 0 to 1"),
        ({"k": 4}, "k must be at most m"),
        ({"pool": 2}, "pool must be at least 3"),
        ({"pool": 11}, "pool must be at most 10"),
        ({"n": [10, 20], "m": [1, 2, 3]}, "do not broadcast"),
        ({"copula": 0.7}, "copula must be a copula"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oo.success_probability(
            **{"n": 10, "m": 3, "alpha": 0.1, "copula": oo.Gaussian(0.5)} | change
        )
