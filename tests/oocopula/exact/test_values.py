"""The exact engine against values found by other routes."""

import math

import numpy as np
import pytest
from scipy import special

import oocopula as oo
from validation.reference import brute_force, reference

# (n, m, k, alpha, copula, 1 - p), by independent quadrature good to 1e-8.
FAILURES = [
    (100, 5, 1, 0.05, oo.Gaussian(0.7071067811865476), 9.69075035710e-02),
    (100, 3, 1, 0.05, oo.Gaussian(0.7071067811865476), 1.75029195934e-01),
    (100, 1, 1, 0.05, oo.Gaussian(0.4), 7.54498739478e-01),
    (1000000000, 1, 1, 0.05, oo.Gaussian(0.4), 1.95213110674e-01),
    (1000000000000, 1, 1, 1e-07, oo.Gaussian(0.7), 6.19924015537e-01),
    (10**51, 1, 1, 0.01, oo.Gaussian(0.3), 1.02581168977e-02),
    (1000000, 1500, 20, 0.001, oo.Gaussian(0.3), 4.31136938503e-01),
    (300, 1, 1, 0.01, oo.Gaussian(0.999), 5.22278728702e-02),
    (20, 4, 2, 0.3, oo.Gaussian(-0.4), 9.13008289528e-01),
    (10, 9, 3, 0.2, oo.Frank(5), 6.83820411419e-01),
    (2000, 8, 1, 0.1, oo.Gaussian(0.9), 3.52497803282e-18),
    (75170966, 41, 3, 0.0016, oo.Gaussian(0.36), 1.37027461011e-01),
    (4175, 1, 1, 0.11, oo.Gaussian(0.79), 6.03858690508e-03),
    (216, 8, 3, 0.39, oo.Gaussian(0.79), 4.61123656024e-09),
    (69818662, 60, 1, 0.0015, oo.Gaussian(0.24), 1.25422826223e-01),
    (688, 1, 1, 0.00041, oo.Gaussian(0.55), 9.70390335704e-01),
    (250, 44, 1, 0.028, oo.Gaussian(0.55), 8.96443612715e-03),
    (2921512, 2, 2, 0.00034, oo.Gaussian(0.27), 9.99721359471e-01),
    (1191, 2, 1, 0.0044, oo.Gaussian(0.1), 9.79498045514e-01),
    (3091, 1, 1, 0.0021, oo.Gaussian(0.87), 3.48458775594e-01),
    (4052274, 33, 4, 0.063, oo.StudentT(0.26, 6.0), 7.89837213638e-11),
    (333, 37, 1, 0.0042, oo.StudentT(0.62, 2.9), 3.12389252178e-01),
    (145, 3, 2, 0.00092, oo.StudentT(0.77, 5.0), 9.94162121346e-01),
    (455, 6, 1, 0.0017, oo.StudentT(0.48, 3.1), 6.34411508933e-01),
    (8007, 2, 1, 0.0027, oo.StudentT(0.81, 6.8), 4.04372899789e-02),
    (24, 23, 1, 0.27, oo.StudentT(0.83, 6.2), 5.26604562013e-04),
    (398, 2, 2, 0.24, oo.StudentT(0.59, 3.7), 2.83080415740e-01),
    (4489, 14, 1, 0.018, oo.StudentT(0.46, 5.2), 3.57416313047e-04),
    (52, 1, 1, 0.16, oo.StudentT(0.53, 6.1), 3.61508067141e-01),
    (34978, 22, 1, 0.0045, oo.Clayton(0.35, 180), 8.74645853099e-01),
    (107, 11, 1, 0.042, oo.Clayton(1.91), 1.31306376964e-02),
    (1975, 43, 1, 0.00093, oo.Clayton(4.68, 180), 8.05932768819e-01),
    (14, 13, 1, 0.091, oo.Clayton(2.66), 2.63016093073e-01),
    (47, 2, 2, 0.0011, oo.Clayton(1.86), 9.98791536437e-01),
    (524, 4, 1, 0.0022, oo.Clayton(4.77), 3.15781769254e-01),
    (276174260, 19, 1, 0.32, oo.Clayton(1.8, 180), 1.22878124682e-09),
    (40, 1, 1, 0.0014, oo.Clayton(4.59), 9.45715276809e-01),
    (83, 53, 4, 0.028, oo.Clayton(3.25, 180), 8.04376686804e-01),
    (47, 5, 3, 0.074, oo.Gumbel(4.28), 4.98689092483e-01),
    (21, 20, 1, 0.097, oo.Gumbel(4.52), 1.17339225668e-01),
    (5583, 1, 1, 0.00039, oo.Gumbel(1.18, 180), 7.59670686607e-01),
    (5423, 2, 1, 0.018, oo.Gumbel(1.25), 8.61087091112e-01),
    (31, 16, 1, 0.0029, oo.Gumbel(4.76), 9.13909316312e-01),
    (2721, 15, 1, 0.025, oo.Gumbel(1.85), 1.13710846371e-02),
    (27, 26, 1, 0.3, oo.Gumbel(4.43, 180), 6.57164412977e-05),
    (103, 3, 1, 0.00071, oo.Gumbel(3.54), 9.41501730795e-01),
    (39, 10, 4, 0.03, oo.Gumbel(3.48, 180), 9.71273822349e-01),
    (187545250, 13, 5, 0.098, oo.Frank(6.88), 1.48139486263e-01),
    (1466, 36, 1, 0.19, oo.Frank(3.65), 1.26926355241e-11),
    (6829, 4, 1, 0.0082, oo.Frank(13.32), 6.47338920677e-01),
    (129, 4, 1, 0.00082, oo.Frank(13.42), 9.65937771332e-01),
    (3102, 4, 2, 0.0045, oo.Frank(11.02), 9.87057636296e-01),
    (44, 2, 1, 0.0033, oo.Frank(9.42), 9.54072453587e-01),
    (2483078590, 1, 1, 0.00082, oo.Frank(3.05), 9.97377947302e-01),
    (17, 16, 1, 0.0022, oo.Frank(6.48), 9.63283734022e-01),
    (3150, 13, 3, 0.0012, oo.Frank(8.98), 9.99693080528e-01),
    (2148122134, 2, 1, 0.015, oo.Joe(4.79), 8.65205135023e-01),
    (23, 2, 1, 0.095, oo.Joe(4.29), 4.88246620626e-01),
    (838, 2, 2, 0.071, oo.Joe(4.66), 9.16391375347e-01),
    (144538, 5, 1, 0.0004, oo.Joe(5.25), 9.89553769669e-01),
    (145, 9, 4, 0.055, oo.Joe(3.03), 9.67251385254e-01),
    (5733, 4, 1, 0.00085, oo.Joe(4.85), 9.83665474397e-01),
    (424, 19, 5, 0.23, oo.Joe(1.79, 180), 5.54157564055e-09),
    (9196, 1, 1, 0.0011, oo.Joe(3.96), 9.95652479766e-01),
    (1783, 2, 2, 0.22, oo.Joe(2.24), 8.18043531368e-01),
]


@pytest.mark.parametrize(("n", "m", "k", "alpha", "copula", "failure"), FAILURES)
def test_tabulated_failures(n, m, k, alpha, copula, failure):
    ours = oo.failure_probability(n, m, alpha, copula, k=k)
    assert abs(ours - failure) <= 1e-7 * min(failure, 1 - failure)


@pytest.mark.parametrize(
    ("n", "m", "k", "alpha", "copula"),
    [
        pytest.param(10**50000, 1, 1, 0.01, oo.Gaussian(0.01), id="1e50000"),
        pytest.param(10**50000, 100_000, 3, 1e-12, oo.Gaussian(0.006), id="1e50000, large m"),
        (10**12, 1, 1, 1e-12, oo.Gaussian(0.9999)),
        (10**13, 100_000, 12, 1e-12, oo.Gaussian(0.9999)),
        (6, 4, 1, 0.01, oo.Gaussian(-0.9999)),
        (2_000_000, 100_000, 50_000, 0.1, oo.Gaussian(0.61)),
        (10**12, 3, 1, 1e-12, oo.StudentT(0.9999, 2.5)),
        (10**100, 2, 2, 0.9, oo.StudentT(0.2, 200)),
        (50, 2, 1, 1e-12, oo.StudentT(-0.5, 0.7)),
        (20, 3, 2, 1e-6, oo.Gumbel(1.5, 180)),
        (10**40, 2, 1, 1e-12, oo.Gumbel(1 + 1e-9, 180)),
        (30, 2, 1, 1e-12, oo.Joe(3, 90)),
        (300, 5, 5, 1 - 1e-9, oo.Clayton(0.5, 270)),
        (400, 4, 1, 0.01, oo.Frank(-12)),
    ],
)
def test_extremes_against_slow_quadrature(n, m, k, alpha, copula):
    success, failure = reference(n, m, alpha, copula, k)
    function = oo.success_probability if success < failure else oo.failure_probability
    assert function(n, m, alpha, copula, k=k) == pytest.approx(
        min(success, failure), rel=1e-7, abs=0
    )


def test_an_answer_that_underflows_at_every_first_node():
    """q is alpha / U to high accuracy, and P(Binomial(m, q) >= k) is about 1e-128."""
    n, m, k, alpha = 25_700, 25_590, 1717, 0.0358
    ours = oo.success_probability(n, m, alpha, oo.Gaussian(0.99995), k=k)
    assert ours == pytest.approx(special.betainc(k, n - k + 1, alpha), rel=1e-7, abs=0)


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize("copula", [oo.Frank(4), oo.Clayton(1, 180), oo.Joe(2)], ids=str)
def test_the_thesis_own_integral(m, copula):
    """(5.9), by Gauss-Legendre on the ordered simplex."""
    n, alpha = 12, 0.2
    nodes, weights = np.polynomial.legendre.leggauss(40)
    nodes, weights = (nodes + 1) / 2, weights / 2
    z, mass = nodes, weights * (1 - nodes) ** (n - m)
    failing = 1 - copula.conditional_cdf(alpha, z)
    for _ in range(m - 1):
        mass, z = np.multiply.outer(mass * z, weights), np.multiply.outer(z, nodes)
        failing = failing[..., None] * (1 - copula.conditional_cdf(alpha, z))
    expected = math.perm(n, m) * np.sum(mass * (1 - failing))
    assert oo.success_probability(n, m, alpha, copula) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "copula",
    [
        oo.Gaussian(-0.4),
        oo.StudentT(0.6, 3),
        oo.Clayton(2, 270),
        oo.Gumbel(2, 180),
        oo.Frank(-3),
        oo.Joe(2),
    ],
    ids=str,
)
def test_brute_force(copula):
    n, m, alpha, trials = 12, 4, 0.25, 40_000
    outcomes = brute_force(n, copula, trials, np.random.default_rng(0))
    near = {"abs": 2.2 / trials**0.5}
    counts = np.bincount((outcomes[:, :m] <= alpha).sum(axis=1), minlength=m + 1) / trials
    assert oo.good_picks_distribution(n, m, alpha, copula) == pytest.approx(counts, **near)
    pooled = np.mean(outcomes[:, :7] <= alpha)
    assert oo.success_probability(n, 1, alpha, copula, pool=7) == pytest.approx(pooled, **near)
    simulated = oo.simulate(n, m, alpha, copula, k=2, replications=trials, seed=1)
    assert simulated.probability == pytest.approx(counts[2:].sum(), abs=3.2 / trials**0.5)
    for g, k in (3, 1), (5, 3), (11, 4):
        aligned = np.mean((outcomes.argsort(axis=1)[:, :g] < m).sum(axis=1) >= k)
        assert oo.alignment_probability(n, m, g, copula, k=k) == pytest.approx(aligned, **near)


@pytest.mark.parametrize("copula", [oo.Gumbel(3), oo.Gaussian(0.999), oo.Clayton(2, 90)], ids=str)
def test_alignment_of_two_is_the_chance_of_concordance(copula):
    assert oo.alignment_probability(2, 1, 1, copula) == pytest.approx(
        (1 + copula.tau) / 2, abs=1e-7
    )


def test_alignment_is_symmetric_for_an_exchangeable_copula():
    one, other = oo.alignment_probability(5000, [7, 60], [60, 7], oo.Frank(9), k=2)
    assert one == pytest.approx(other, abs=2e-7)


def test_blind_pick():
    expected = 1 - math.comb(95, 7) / math.comb(100, 7)
    assert oo.blind_pick_probability(100, 7, 5) == pytest.approx(expected)
    assert oo.alignment_probability(100, 7, 5, oo.Gaussian(1e-9)) == pytest.approx(
        expected, abs=1e-7
    )
    assert oo.alignment_probability(100, 7, 5, oo.Comonotone(), k=[5, 6]).tolist() == [1, 0]


def test_taylor_russell():
    ratio = oo.success_probability(10**10, 1, 0.5, oo.Gaussian(0.35), pool=2 * 10**9)
    assert ratio == pytest.approx(0.696552, abs=1e-6)


def test_simulation_is_seeded_and_needs_no_small_n():
    question = 10**400, 3, 0.01, oo.Gaussian(0.05)
    result = oo.simulate(*question, replications=50_000, confidence=0.999, seed=2)
    assert result.interval[0] < oo.success_probability(*question) < result.interval[1]
    assert result == oo.simulate(*question, replications=50_000, confidence=0.999, seed=2)
