"""Posterior modes, and chains between models, against linear models whose answers are exact."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special, stats

from oocopula.learning.jumps import Proposals
from oocopula.learning.laplace import Law, find_mode

TIME = np.linspace(-1, 1, 12)
DATA = 1 + 0.7 * TIME + np.random.default_rng(0).normal(size=12)
WIDE = Law(0, 2, -50, 50)


def design(terms):
    return np.vander(TIME, terms, increasing=True)


def polynomial(point):
    errors = DATA - design(len(point)) @ point
    log_likelihood = -(errors @ errors + len(errors) * np.log(2 * np.pi)) / 2
    return SimpleNamespace(errors=errors, variance=1.0, log_likelihood=log_likelihood)


def evidence(terms):
    covariance = np.eye(12) + 4 * design(terms) @ design(terms).T
    return stats.multivariate_normal.logpdf(DATA, cov=covariance)


def test_the_approximation_is_exact_for_a_linear_model():
    mode, X = find_mode(polynomial, np.full(2, 9.0), [WIDE] * 2), design(2)
    covariance = np.linalg.inv(X.T @ X + np.eye(2) / 4)
    assert mode.point == pytest.approx(covariance @ X.T @ DATA, abs=0.02)
    assert mode.covariance == pytest.approx(covariance, abs=1e-6)
    assert mode.evidence == pytest.approx(evidence(2), abs=0.02)


def test_the_mode_stays_within_the_bounds():
    mode = find_mode(polynomial, np.array([9.0, -9, 3]), [Law(0, 2, 2, 50), WIDE, WIDE])
    peer = optimize.lsq_linear(
        np.vstack([design(3), np.eye(3) / 2]), np.r_[DATA, 0, 0, 0], ([2, -50, -50], 50)
    )
    assert mode.point == pytest.approx(peer.x, abs=0.05)


def test_a_chain_visits_each_model_in_proportion_to_its_evidence():
    priors = {terms: [WIDE] * terms for terms in (1, 2, 3)}
    modes = [(k, find_mode(polynomial, np.zeros(k), laws)) for k, laws in priors.items()]
    # A second, misplaced mode must not bias the chain.
    modes.append((2, modes[1][1]._replace(point=np.array([0.5, 0.0]))))
    proposals, rng = Proposals(modes, priors, 1.0), np.random.default_rng(0)
    model, point, visits = 1, (0.0,), []
    for k in range(6000):
        if k % 2:
            other, values, log_ratio = proposals.jump(model, point, rng)
        else:
            other, (values, log_ratio) = model, proposals.step(model, point, rng)
        log_ratio += polynomial(values).log_likelihood - polynomial(point).log_likelihood
        if log_ratio > -rng.exponential():
            model, point = other, values
        visits.append(model)
    exact = special.softmax([evidence(terms) for terms in priors])
    assert np.bincount(visits)[1:] / len(visits) == pytest.approx(exact, abs=0.04)
