"""The families beside pyvinecopulib's, and copulas from elsewhere."""

import itertools
import pickle

import numpy as np
import pytest
import pyvinecopulib as vine
from scipy import special, stats
from statsmodels.distributions.copula import api as sm

import oocopula as oo


def bicop(name, *parameters, rotation=0):
    family = vine.BicopFamily[name]
    return vine.Bicop(family=family, rotation=rotation, parameters=np.array([parameters], float).T)


FAMILIES = [
    ("gaussian", [-0.6], 0),
    ("student", [0.5, 3.7], 0),
    ("frank", [-4], 0),
    ("frank", [0.05], 0),
]
FAMILIES += itertools.product(("clayton", "gumbel", "joe"), [[2]], (0, 90, 180, 270))


@pytest.mark.parametrize(("name", "parameters", "rotation"), FAMILIES)
def test_families_agree_with_pyvinecopulib(name, parameters, rotation):
    peer = bicop(name, *parameters, rotation=rotation)
    ours = oo.as_copula(peer)
    u, v = np.random.default_rng(0).uniform(0.001, 0.999, (2, 200))
    assert ours.conditional_cdf(v, u) == pytest.approx(peer.hfunc1(np.c_[u, v]), abs=1e-9)
    if np.isfinite(peer.tau):  # theirs is NaN for Joe at theta = 2
        assert ours.tau == pytest.approx(peer.tau, abs=1e-6)
    assert ours.with_tau(ours.tau).parameters == pytest.approx(ours.parameters)
    draws = ours.sample(4000, seed=1)
    assert stats.kendalltau(*draws.T).statistic == pytest.approx(ours.tau, abs=0.04)
    assert stats.kstest(peer.hfunc1(draws), "uniform").pvalue > 1e-4
    assert pickle.loads(pickle.dumps(ours)) == ours


@pytest.mark.parametrize("family", [oo.Clayton, oo.Gumbel, oo.Joe, oo.Frank, oo.Gaussian])
@pytest.mark.parametrize("tau", [0, 1e-9, -0.3, 0.9995])
def test_sampling_and_tau_at_the_extremes(family, tau):
    copula = family.from_tau(tau)
    assert copula.tau == pytest.approx(tau, abs=1e-12)
    assert stats.kstest(copula.sample(2000, seed=0)[:, 1], "uniform").pvalue > 1e-4


def test_noise_level():
    assert oo.Gaussian.from_noise(1).rho == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: oo.Gaussian(1.2), "rho"),
        (lambda: oo.Gumbel(0.5), "theta"),
        (lambda: oo.StudentT(0.5, 0), "df"),
        (lambda: oo.Joe(2, 45), "rotation"),
        (lambda: oo.Clayton.from_tau(0.5, 90), "wrong sign"),
        (lambda: oo.as_copula(sm.GaussianCopula(k_dim=3)), "2 dimensions"),
        (lambda: oo.as_copula(sm.FrankCopula()), "without its parameter"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_statsmodels_copulas():
    assert oo.as_copula(sm.StudentTCopula(0.5, 4)) == oo.StudentT(0.5, 4)
    assert oo.as_copula(sm.GaussianCopula(0.5)) == oo.Gaussian(0.5)
    assert oo.as_copula(sm.ClaytonCopula(2)) == oo.Clayton(2)
    assert oo.as_copula(sm.IndependenceCopula()) == oo.Independence()
    logistic = sm.ExtremeValueCopula(sm.depfunc_ev.AsymLogistic(), args=(1, 1, 0.5))
    expected = oo.failure_probability(1000, 2, 0.05, oo.Gumbel(2))
    assert oo.failure_probability(1000, 2, 0.05, logistic) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("corr", [[[0.25, 0.2], [0.2, 0.25]], np.eye(3), [[1, 0.9], [0.1, 1]]])
def test_a_matrix_that_is_no_correlation_is_refused(corr):
    for copula in sm.GaussianCopula(np.array(corr)), sm.StudentTCopula(np.array(corr), 4):
        with pytest.raises(ValueError, match="ones on its diagonal"):
            oo.as_copula(copula)


@pytest.mark.parametrize(("theta", "expected"), [(-0.5, 5.99000702e-4), (-0.3, 0.06937245)])
def test_negative_clayton(theta, expected):
    general = sm.ArchimedeanCopula(sm.transforms.TransfClayton(), args=(theta,))
    for copula in sm.ClaytonCopula(theta), general:
        assert oo.success_probability(20, 5, 0.1, copula) == pytest.approx(expected, rel=1e-7)


def test_a_family_we_lack_is_exact_until_it_is_refused():
    bb1 = bicop("bb1", 1.5, 1)  # which is Clayton
    expected = oo.failure_probability([100, 3000], 1, 0.01, oo.Clayton(1.5))
    assert oo.failure_probability([100, 3000], 1, 0.01, bb1) == pytest.approx(expected, rel=1e-7)
    for ask in (
        lambda: oo.success_probability(10**12, 1, 0.05, bb1),
        lambda: oo.success_probability(10, 1, 1e-12, bb1),
        lambda: oo.simulate(10**12, 1, 0.05, bb1, replications=10),
    ):
        with pytest.raises(oo.Unresolved, match="cannot resolve"):
            ask()


def test_the_nonparametric_copula_is_refused_past_its_grid():
    controls = vine.FitControlsBicop([vine.BicopFamily.tll])
    smooth = vine.Bicop.from_data(oo.Gaussian(0.7).sample(3000, seed=0), controls)
    expected = oo.success_probability(30, 3, 0.1, oo.Gaussian(0.7))
    assert oo.success_probability(30, 3, 0.1, smooth) == pytest.approx(expected, abs=0.05)
    with pytest.raises(oo.Unresolved, match="quantile"):
        oo.success_probability(10_000, 1, 0.1, smooth)


def margin(v, u):
    return (special.ndtri(v) - 0.7 * special.ndtri(u)) / 0.51**0.5


def gaussian_cdf(v, u):
    return special.ndtr(margin(v, u))


def test_a_users_own_function():
    sizes, gaussian = [10, 10**4, 10**9], oo.Gaussian(0.7)
    expected = oo.failure_probability(sizes, 3, 0.05, gaussian)
    assert oo.failure_probability(sizes, 3, 0.05, gaussian_cdf) == pytest.approx(
        expected, rel=1e-7, abs=0
    )
    assert (
        oo.sample_size(0.05, gaussian_cdf, delta=0.1).n
        == oo.sample_size(0.05, gaussian, delta=0.1).n
    )
    own = oo.Conditional(gaussian_cdf)
    assert own.tau == pytest.approx(gaussian.tau, abs=2e-3)
    assert oo.kendall_tau(*own.sample(3000, seed=0).T) == pytest.approx(gaussian.tau, abs=0.04)


def test_tiny_failures_need_the_survival_function():
    with pytest.raises(oo.Unresolved):
        oo.failure_probability(10**40, 1, 0.05, gaussian_cdf)
    both = oo.Conditional(gaussian_cdf, survival=lambda v, u: special.ndtr(-margin(v, u)))
    expected = oo.failure_probability(10**40, 1, 0.05, oo.Gaussian(0.7))
    assert oo.failure_probability(10**40, 1, 0.05, both) == pytest.approx(expected, rel=1e-7, abs=0)


def test_a_clamped_function_is_refused():
    with pytest.raises(oo.Unresolved):
        oo.success_probability(10**12, 1, 1e-7, lambda v, u: gaussian_cdf(v, np.maximum(u, 1e-10)))


def test_a_function_with_steps():
    def checkerboard(v, u):
        return np.clip(np.where(u < 0.3, v / 0.3, (v - 0.3) / 0.7), 0, 1)

    expected = (1 - 0.7**8) * 0.1 / 0.3
    assert oo.success_probability(8, 1, 0.1, checkerboard) == pytest.approx(expected, rel=1e-7)


def test_swapped_arguments_are_caught():
    with pytest.raises(ValueError, match="no copula's conditional CDF"):
        oo.success_probability(100, 1, 0.05, lambda u, v: gaussian_cdf(v, u))
