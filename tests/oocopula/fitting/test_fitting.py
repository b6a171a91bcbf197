import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import pyvinecopulib as vine
from scipy import stats

import oocopula as oo
from oocopula.copulas.foreign import FAMILIES
from oocopula.fitting.likelihood import ROTATED, Likelihood
from validation.worlds import with_artefacts

U, V = oo.Gaussian(0.7).sample(2000, seed=0).T


@pytest.mark.parametrize(
    "copula", [oo.Clayton(2, 90), oo.Gumbel(2, 180), oo.Frank(6), oo.StudentT(0.5, 3)], ids=str
)
def test_the_family_and_rotation_are_recovered(copula):
    result = oo.fit(*np.exp(copula.sample(3000, seed=1).T))
    assert (
        type(result.copula) is type(copula)
        and result.copula.parameters[2:] == copula.parameters[2:]
    )
    assert result.copula.tau == pytest.approx(copula.tau, abs=0.03)
    estimate, truth = result.estimate(200, 2, 0.05), oo.success_probability(200, 2, 0.05, copula)
    for low, high in estimate.interval, estimate.if_family.interval:
        assert low < truth < high


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gaussian", [-0.7]),
        ("student", [0.6, 4.3]),
        ("clayton", [2.0, 90]),
        ("gumbel", [2.2, 180]),
        ("joe", [2.5, 270]),
        ("frank", [-3.0]),
    ],
)
def test_likelihoods_agree_with_pyvinecopulib(name, parameters):
    copula, ranks = FAMILIES[name](*parameters), oo.fit(U[:300], V[:300]).ranks
    rotation = parameters.pop() if name in ROTATED else 0
    peer = vine.Bicop(vine.BicopFamily[name], rotation, np.array([parameters]).T)
    expected = peer.loglik(np.column_stack([ranks.u, ranks.v]))
    assert Likelihood.of(copula, ranks)(copula) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "copula",
    [
        oo.Gumbel(30),
        oo.StudentT(0.7, 28),
        oo.StudentT(-0.4, 0.7),
        oo.Frank.from_tau(0.97),
        oo.Clayton(200, 270),
        oo.Joe(80, 180),
    ],
    ids=str,
)
def test_the_maximum_is_found_over_the_whole_range(copula):
    result = oo.fit(*copula.sample(20_000, seed=0).T)
    best, likelihood = result.copula, Likelihood.of(result.copula, result.ranks)
    assert type(best) is type(copula)
    assert best.parameters == pytest.approx(copula.parameters, rel=0.06)
    for name in vars(best).keys() & {"rho", "df", "theta"}:
        for factor in 0.99, 1.01:
            nearby = dataclasses.replace(best, **{name: factor * getattr(best, name)})
            assert likelihood(nearby) < result.ranking[0].log_likelihood


def test_the_likelihood_of_grades_is_that_of_their_table():
    z, x = np.floor(4 * U), np.floor(3 * V)
    table = stats.contingency.crosstab(z, x).count
    shares = [table.sum(axis=axis) / U.size for axis in (1, 0)]
    edges = np.meshgrid(*(np.append(0, share.cumsum()) for share in shares), indexing="ij")
    joint = (np.maximum(edges, 1e-30) ** -1.5).sum(axis=0) - 1
    cells = np.diff(np.diff(joint ** (-1 / 1.5), axis=0), axis=1)
    expected = np.sum(table * np.log(cells / np.outer(*shares)))
    likelihood = Likelihood("clayton", 0, oo.fit(z, x).ranks)
    assert likelihood(oo.Clayton(1.5)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("proxy", "outcome", "good"),
    [(U, V < 0.1, {}), (np.floor(5 * U), V, {"alpha": 0.1})],
    ids=["boolean outcomes", "a proxy in grades"],
)
def test_ties_do_not_weaken_the_fit(proxy, outcome, good):
    result = oo.fit(proxy, outcome, families="gaussian")
    assert result.copula.rho == pytest.approx(0.7, abs=0.04) and not result.goodness.rejected
    # Among 200 scores in five grades, the pick is a random one from the best fifth.
    truth = oo.success_probability(200, 1, 0.1, oo.Gaussian(0.7), pool=40 if good else 1)
    low, high = result.estimate(200, **good).if_family.interval
    assert low < truth < high < low + 0.25


def test_a_small_pilot_leaves_the_family_in_doubt():
    estimate = oo.fit(U[:60], V[:60]).estimate(10**6, 1, threshold=0.1)
    assert len(estimate.if_family.families) > 3 and np.ptp(estimate.interval) > 0.5
    assert "NO ESTIMATE" in str(estimate)


def test_artefacts_are_made_plain():
    assert not oo.fit(U, V).goodness.rejected
    result = oo.fit(U, with_artefacts(U, V))
    estimate = result.estimate(2000, 1, 0.1)
    assert "WRONG in the corner" in str(result)
    assert estimate.interval[0] <= estimate.observed < 0.01 and np.isnan(estimate.estimate)
    assert estimate.if_family.rejected and estimate.if_family.estimate > 0.4
    assert result.plot()[0].lines[0].get_ydata()[0] == 0


def test_ties_and_row_order():
    z, x = np.round(U, 1), np.where(V > 0.95, np.inf, np.round(V, 1))
    first, second = oo.fit(z, x), oo.fit(-z[::-1], x[::-1], higher_is_better=(True, False))
    assert json.dumps(first.to_dict()) == json.dumps(second.to_dict())
    assert "Ties" in first.notes[0] and "higher_is_better" in oo.fit(-U, V).notes[0]


@pytest.mark.parametrize(
    ("proxy", "outcome", "message"),
    [
        (U, U**2, "same or the opposite order"),
        (U, 0 * U, "outcome is constant"),
        (U[:3], V[:3], "needs 10"),
    ],
)
def test_pilots_that_cannot_be_fitted(proxy, outcome, message):
    with pytest.raises(ValueError, match=message):
        oo.fit(proxy, outcome)


def test_nu_and_the_gap_in_p():
    frank, question = oo.Frank.from_tau(0.5), {"n": 200, "alpha": 0.1}
    gaussian, grid = oo.Gaussian.from_tau(0.5), np.linspace(0.01, 0.99, 200)
    nu = np.max(
        gaussian.conditional_cdf(grid, grid[:, None]) - frank.conditional_cdf(grid, grid[:, None])
    )
    gap = np.diff([oo.success_probability(200, 1, 0.1, copula) for copula in (frank, gaussian)])[0]
    result = oo.estimate_nu(*frank.sample(30_000, seed=0).T, **question)
    assert result.nu == pytest.approx(nu, abs=0.08) and result.range == (0.01, 0.99)
    assert 0 < result.gap_interval[0] < gap < result.gap_interval[1]
    assert oo.estimate_nu(*gaussian.sample(30_000, seed=0).T, **question).nu < 0.06
    assert oo.estimate_nu(U, V, n=10**6, alpha=0.1).gap is None


def test_bayesian_fit():
    result = oo.fit_bayes(
        U, V, family="gaussian", n=100, threshold=0.1, delta=0.2, draws=500, seed=0
    )
    draws = {name: result.posterior["posterior"][name].values.ravel() for name in result.summary}
    assert result.convergence.converged and len(result.plot()) == 5
    # The large-sample standard deviation of tau under a Gaussian copula.
    deviation = np.sqrt(4 * (1 / 9 - 4 / np.pi**2 * np.arcsin(0.35) ** 2) / 2000)
    assert draws["tau"].std() == pytest.approx(deviation, rel=0.2)
    truths = {
        "tau": oo.Gaussian(0.7).tau,
        "p": oo.success_probability(100, 1, 0.1, oo.Gaussian(0.7)),
        "p_if_family": oo.success_probability(100, 1, 0.1, oo.Gaussian(0.7)),
        "log10_n": oo.sample_size(0.1, oo.Gaussian(0.7), delta=0.2).log10_n,
    }
    for name, truth in truths.items():
        assert abs(draws[name].mean() - truth) < 3 * draws[name].std()
    assert result.summary["p"][::2] == result.estimate.interval
    assert draws["p"].std() > 2 * draws["p_if_family"].std()
    assert result.at_sample_size.n == pytest.approx(10 ** result.summary["log10_n"][1])


def test_a_short_bayesian_run_is_flagged():
    with pytest.warns(UserWarning, match="did NOT converge"):
        result = oo.fit_bayes(*oo.StudentT(0.5, 4).sample(1000, 0).T, draws=40, tune=100, seed=0)
    assert 2 < result.summary["df"][1] < 8


def test_pymc_needs_no_writable_home():
    hidden = "XDG_CACHE_HOME", "PYTENSOR_FLAGS"
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    code = "from oocopula.toolkit.bayes import import_pymc; import_pymc(); import arviz"
    run = subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": os.devnull})
    assert run.returncode == 0


@pytest.mark.parametrize("tau", [0.99, -0.995])
def test_very_strong_dependence_is_no_misfit(tau):
    pilots = [oo.Gaussian.from_tau(tau).sample(200, seed).T for seed in range(6)]
    assert sum(oo.fit(*pilot, families="gaussian").goodness.rejected for pilot in pilots) <= 1


def test_a_misfit_shows_under_very_strong_dependence():
    pilot = oo.Clayton.from_tau(0.97).sample(2000, seed=0).T
    assert oo.fit(*pilot, families="frank").goodness.p_value < 0.001


def test_a_fit_is_not_a_copula():
    with pytest.raises(TypeError, match=r"not a Fit; pass its \.copula$"):
        oo.as_copula(oo.fit(*oo.example_pilot(100), families="gaussian"))
