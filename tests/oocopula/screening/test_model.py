"""The screen's model against textbook formulas."""

import numpy as np
import pytest
from scipy import optimize, stats

from oocopula.learning.gaussian_process import correlation, evidence
from oocopula.screening.model import outcome_scores
from oocopula.toolkit.censoring import censored


@pytest.mark.parametrize("kernel", ["matern", "squared-exponential"])
def test_the_evidence_and_its_gradient(kernel):
    rng = np.random.default_rng(0)
    points, residuals, line = rng.normal(size=(12, 2)), rng.normal(size=12), rng.normal(size=12)

    def rest(weight):
        return 0.3 * np.eye(12) + weight * np.outer(line, line)

    def direct(x):
        signal = np.exp(2 * x[0]) * correlation(points, points, np.exp(x[1:3]), kernel)
        return -stats.multivariate_normal(cov=signal + rest(x[3])).logpdf(residuals)

    x = np.array([0.2, -0.3, 0.5, 0.7])
    value, gradient, by_rest = evidence(
        points, residuals, np.exp(x[0]), np.exp(x[1:3]), rest(x[3]), kernel
    )
    assert value + 6 * np.log(2 * np.pi) == pytest.approx(direct(x))
    expected = optimize.approx_fprime(x, direct)
    assert [*gradient, line @ by_rest @ line / 2] == pytest.approx(expected, rel=1e-4)


def test_ties_and_bounds_share_the_ranks_that_they_could_have():
    quantiles = stats.norm.ppf((np.arange(5) + 0.5) / 5)
    tied, beyond = quantiles[:2].mean(), quantiles[2:].mean()
    expected = stats.zscore([tied, quantiles[4], beyond, tied, quantiles[3]])
    assert outcome_scores(censored("outcome", [1, 9, ">2", 1, 3])) == pytest.approx(expected)
