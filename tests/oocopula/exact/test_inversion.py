import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oocopula as oo


@pytest.mark.parametrize(
    ("rho", "m", "n"),
    [(0.6, 5, 186_966), (0.6, 20, 2788), (0.9, 1, 10_780), (0.9, 5, 860), (0.9, 20, 495)],
)
def test_smallest_n(rho, m, n):
    assert oo.sample_size(0.01, oo.Gaussian(rho), delta=0.01, m=m).n == n


def test_a_size_too_long_for_python_to_print():
    result = oo.sample_size(0.01, oo.Gaussian(0.01), delta=0.01)
    assert isinstance(result.n, int) and 3.832 < result.n / 10**47007 < 3.833
    assert oo.failure_probability(result.n, 1, 0.01, oo.Gaussian(0.01)) <= 0.01 * (1 + 1e-12)
    assert "3.833e47007" in str(result) and "e47007" in f"{result.n} {result.n!s}"
    assert json.loads(json.dumps(result.to_dict()))["n"].endswith("e47007")
    assert result.plot().lines


@settings(max_examples=40)
@given(
    st.floats(-0.9, 0.9),
    st.floats(1, 8),
    st.floats(0.3, 0.95),
    st.floats(0.01, 0.5),
    st.integers(1, 3),
)
def test_student_against_trying_every_n(rho, df, alpha, delta, m):
    """Here p may rise and then fall."""
    copula, sizes = oo.StudentT(rho, df), np.arange(m, 200)
    failures = oo.failure_probability(sizes, m, alpha, copula)
    try:
        n = oo.sample_size(alpha, copula, delta=delta, m=m).n
    except oo.Unreachable as error:
        assert failures.min() > delta and 1 - failures.min() - 1e-7 <= error.limit < 1 - delta
    else:
        assert n == next(iter(sizes[failures <= delta * (1 + 1e-13)]), max(n, 200))


def test_a_target_met_only_at_the_peak():
    copula = oo.StudentT(0.6, 4)
    failures = oo.failure_probability(np.arange(1, 500), 1, 0.8, copula)
    assert 5 < failures.argmin() < 400
    assert oo.sample_size(0.8, copula, delta=failures.min()).n == failures.argmin() + 1


def test_unreachable_gives_the_limit_and_the_m():
    with pytest.raises(oo.Unreachable, match="m = 10 would reach it") as caught:
        oo.sample_size(0.1, oo.Frank(5), delta=0.01)
    assert caught.value.limit == pytest.approx(np.expm1(-0.5) / np.expm1(-5))
    assert oo.sample_size(0.1, oo.Frank(5), delta=0.01, m=10).probability >= 0.99
    assert oo.limit_probability(9, 0.1, oo.Frank(5)) < 0.99


def test_negative_dependence_is_best_with_no_selection():
    assert oo.sample_size(0.5, oo.Gaussian(-0.5), delta=0.2, m=3).n == 3
    with pytest.raises(oo.Unreachable) as caught:
        oo.sample_size(0.5, oo.Gaussian(-0.5), delta=0.2)
    assert (caught.value.limit, caught.value.m) == (0.5, 3)


def test_a_target_met_exactly():
    assert oo.sample_size(0.5, oo.Comonotone(), delta=0.25).n == 2
    assert oo.selection_size(100, 0.9, oo.Independence(), delta=0.01) == 2


def test_the_other_inversions_are_the_least():
    copula = oo.Clayton(1)
    m = oo.selection_size(1000, 0.01, copula, delta=0.05, k=2)
    before, at = oo.failure_probability(1000, [m - 1, m], 0.01, copula, k=2)
    assert at <= 0.05 < before
    alpha = oo.least_alpha(1000, 5, copula, delta=0.05)
    assert oo.failure_probability(1000, 5, alpha, copula) == pytest.approx(0.05, rel=1e-8)
    for family in oo.Gaussian, oo.Gumbel(2, 180), oo.StudentT(0, 5):
        weakest = oo.least_dependence(1000, 5, 0.05, family, delta=0.05)
        assert oo.failure_probability(1000, 5, 0.05, weakest) == pytest.approx(0.05, rel=1e-8)
    with pytest.raises(oo.Unreachable, match="raise n or alpha"):
        oo.selection_size(10, 0.01, copula, delta=0.05)
    with pytest.raises(oo.Unreachable, match="raise n or alpha"):
        oo.least_dependence(10, 5, 0.01, delta=0.05)
