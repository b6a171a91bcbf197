"""The thesis' Gaussian bound, approximation and confidence bounds."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import oocopula as oo
from validation.studies.exact import table_cells_reproduced

LL2 = math.log(math.log(2))


def moments(n, omega):
    c1, c2 = 0.5 - omega / math.pi, 1 / math.tan(omega) / (math.pi - 2 * omega)
    return -math.sqrt(math.log(n * c1) / c2), -LL2 / (2 * c2 * (math.log(n * c1) - LL2))


def test_table_5_1():
    assert table_cells_reproduced() == 15


sizes = st.integers(1, 40) | st.floats(1, 400).map(lambda power: 2 ** int(power**2))


@given(sizes, st.floats(1e-9, 1), st.floats(0, 1), st.none() | st.floats(0.01, 1.57))
def test_the_bound_never_exceeds_the_truth(n, alpha, rho, omega):
    exact = oo.success_probability(n, 1, alpha, oo.Gaussian(rho))
    assert oo.gaussian.lower_bound(n, alpha, rho, omega=omega) <= exact * (1 + 1e-7)


@given(st.integers(2, 60), st.floats(0.01, 1.56))
def test_a_certificate_means_dominance(n, omega):
    if oo.gaussian.is_certified(n, omega):
        (mu, variance), z = moments(n, omega), np.linspace(-8, 30, 5000)
        assert np.all(n * special.log_ndtr(-z) <= special.log_ndtr((mu - z) / variance**0.5))


def test_remark_5_1_is_not_enough():
    truth = oo.success_probability(4, 1, 0.5, oo.Gaussian(0.999))
    assert 0 < oo.gaussian.lower_bound(4, 0.5, 0.999) < truth == pytest.approx(0.937, abs=1e-3)
    assert not oo.gaussian.is_certified(3, 0.3)


@pytest.mark.parametrize(
    ("n", "alpha", "rho"), [(100, 0.05, 0.4), (8, 0.5, 0.9), (10**9, 1e-9, 0.1), (30, 0.001, 0.9)]
)
def test_the_optimum_over_omega(n, alpha, rho):
    on_grid = oo.gaussian.lower_bound(n, alpha, rho, omega=np.linspace(0.001, 1.57, 4000))
    assert (
        on_grid.max() * (1 - 1e-6) <= oo.gaussian.lower_bound(n, alpha, rho) <= on_grid.max() * 1.05
    )


def test_one_omega_as_printed():
    mu, variance = moments(100, 1.0)
    expected = special.ndtr((special.ndtri(0.05) - 0.4 * mu) / math.sqrt(0.84 + 0.16 * variance))
    assert oo.gaussian.lower_bound(100, 0.05, 0.4, omega=1.0) == pytest.approx(expected)


def test_sample_size_is_the_printed_quartics_greatest_root():
    a, z, rho, sizes = special.ndtri(0.01), special.ndtri(0.95), 0.6, []
    for omega in np.linspace(1, 1.5, 500):
        c1, c2 = 0.5 - omega / math.pi, 1 / math.tan(omega) / (math.pi - 2 * omega)
        shared, cross = 2 * c2 * (a**2 - z**2 + rho**2 * z**2), 4 * a * rho * c2**0.5
        quartic = [
            -2 * rho**2 / LL2,
            -cross / LL2,
            2 * rho**2 - shared / LL2,
            cross,
            shared - (rho * z) ** 2,
        ]
        sizes.append(math.exp(max(np.roots(quartic).real) ** 2) / c1)
    assert oo.gaussian.bound_sample_size(0.01, rho, delta=0.05).n == pytest.approx(
        min(sizes), rel=1e-4
    )


@given(st.floats(0.01, 1), st.floats(0.5, 1), st.floats(0.01, 0.9))
def test_sample_size_suffices(alpha, rho, delta):
    n = oo.gaussian.bound_sample_size(alpha, rho, delta=delta).n
    assert oo.gaussian.lower_bound(n, alpha, rho) >= 1 - delta - 1e-12
    assert oo.gaussian.least_alpha(n, rho, delta=delta) <= alpha + 1e-9


@pytest.mark.parametrize(
    ("n", "m", "rho"), [(100, 1, 0.7), (100, 3, 0.707), (30, 8, 0.4), (100, 2, 0.999)]
)
def test_approximation_against_scipys_normal_cdf(n, m, rho):
    p = np.arange(n - m, n) / n
    mean = special.ndtri(p)
    density = stats.norm.pdf(mean)
    covariance = (
        np.minimum.outer(p, p) * (1 - np.maximum.outer(p, p)) / (n * np.outer(density, density))
    )
    law = stats.multivariate_normal(
        rho * mean, rho**2 * covariance + (1 - rho**2) * np.eye(m), seed=0
    )
    expected = 1 - law.cdf(np.full(m, special.ndtri(0.95)))
    assert oo.gaussian.approximation(n, m, 0.05, rho) == pytest.approx(expected, abs=5e-5)


def test_approximation_at_the_edges():
    assert oo.gaussian.approximation(50, 5, 0.1, 0) == pytest.approx(1 - 0.9**5)
    assert np.all(oo.gaussian.approximation([20, 10**5000], 20, 0.1, 0.5) > 0.8)


U, V = oo.Gaussian(0.7).sample(1501, seed=0).T


def test_the_published_confidence_bounds_and_tighter_defaults():
    published = oo.kendall_bound(U, V, bounds="thesis")
    assert published.rho_lower == pytest.approx(
        published.rho - math.pi * math.sqrt(math.log(20) / 1500)
    )
    assert published.rho_lower < oo.kendall_bound(U, V).rho_lower < 0.7
    share = oo.alpha_bound(V, threshold=0.2, bounds="thesis")
    assert share.alpha_lower == pytest.approx(share.alpha - math.sqrt(math.log(20) / 3002))
    expected = stats.binomtest(np.sum(V <= 0.2), 1501, alternative="greater").proportion_ci().low
    assert (
        share.alpha_lower < oo.alpha_bound(V, threshold=0.2).alpha_lower == pytest.approx(expected)
    )


def test_dependence_bound_on_degenerate_pilots():
    assert 0.99 < oo.kendall_bound(U, U).rho_lower < 1
    assert oo.kendall_bound(U[:3], U[:3]).rho_lower < 0
    assert oo.kendall_bound(U, 0 * U).tau == 0
    assert oo.kendall_bound(U, V).tau_upper == -oo.kendall_bound(U, -V).tau_lower
    assert "higher_is_better" in str(oo.kendall_bound(-U, V))


def test_theorem_7_1():
    question = {"threshold": 0.2, "n": 1501, "assume": "gaussian", "nu": 0.1, "confidence": 0.9}
    alpha = oo.alpha_bound(V, threshold=0.2, bounds="thesis").alpha_lower
    expected = oo.gaussian.lower_bound(
        1501, alpha, oo.kendall_bound(U, V, bounds="thesis").rho_lower
    )
    assert oo.certify(U, V, **question, bounds="thesis").probability == pytest.approx(
        expected - 0.1
    )
    truth = oo.success_probability(1501, 1, 0.2, oo.Gaussian(0.7))
    assert expected - 0.1 < oo.certify(U, V, **question).probability < truth - 0.1
