"""Whether a fitted copula describes the pilot: overall, and in the corner that selection uses.

Both tests read each outcome's quantile given its proxy, which the right copula makes uniform and
independent of the proxy. Ranks and fitted parameters make the tests conservative, except under very
strong dependence, where the overall test is calibrated by simulation.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from oocopula.copulas.base import Family
from oocopula.fitting.extrapolation import nearest_member
from oocopula.fitting.likelihood import Likelihood
from oocopula.fitting.ranks import Ranks, levels, ranked
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result

LEVEL = 0.05
# Rounding to ranks inflates Pearson's statistic while N (1 - tau)^2 is below about this.
_COARSE = 50
_SIMULATED = 30


@dataclass(frozen=True, repr=False)
class Goodness(Result):
    """Two tests of a fitted copula.

    Attributes
    ----------
    p_value, corner_p_value : float
        Of the test over all pairs, and of the test among the best-scored.
    best, alpha, observed, expected
        The comparison that tells most against the fit: `observed` of the `best` best-scored pairs
        are in the top share `alpha` of outcomes, where the fit expects `expected`.
    rejected : bool
        Whether either p-value is below 0.05.
    """

    p_value: float
    corner_p_value: float
    best: int
    alpha: float
    observed: int
    expected: float

    @property
    def rejected(self) -> bool:
        return min(self.p_value, self.corner_p_value) < LEVEL

    def __str__(self) -> str:
        if self.corner_p_value < LEVEL:
            return (
                "The fitted copula is WRONG in the corner that selection uses "
                f"(p = {self.corner_p_value:.2g}): of the {self.best:,} best-scored pairs, it "
                f"expects {self.expected:,.1f} in the top {self.alpha:.0%} of outcomes, and there "
                f"are {self.observed:,}. Do not rely on this copula."
            )
        if self.rejected:
            return (
                f"The fitted copula does NOT describe the pilot (p = {self.p_value:.2g}), though "
                f"no misfit shows among the best-scored pairs (p = {self.corner_p_value:.2g})."
            )
        return (
            f"No misfit shows overall (p = {self.p_value:.2g}) or among the best-scored pairs "
            f"(p = {self.corner_p_value:.2g}). Beyond the pilot's best scores the fit is untested."
        )


def goodness_of_fit(copula: Family, ranks: Ranks) -> Goodness:
    """Test a copula against the ranks that it was fitted to."""
    size, given = ranks.size, _given_proxy(copula, ranks)
    overall, scores = _overall_p_value(copula, ranks, given), special.ndtri(given)

    # The corner: the mean normal score of the best 4, 8, 16, ... pairs, and their counts.
    groups = 2 ** np.arange(2, max(3, int(np.log2(size / 4)) + 1))
    means = 2 * special.ndtr(-np.abs(scores.cumsum()[groups - 1]) / np.sqrt(groups))
    tallies: list[tuple[float, int, float, int, float]] = []
    for alpha in (0.05, 0.1, 0.25, 0.5):
        expected = ranks.expected_good(copula, alpha, groups[-1])[groups - 1]
        observed = np.cumsum(ranks.v <= alpha)[groups - 1]
        below = special.bdtr(observed, groups, expected / groups)
        above = special.bdtrc(observed - 1, groups, expected / groups)
        tails = 2 * np.minimum(below, above)
        tallies += zip(tails, groups, [alpha] * groups.size, observed, expected, strict=True)
    tail, best, alpha, count, mean = min(tallies)
    corner = min(1.0, 2 * min(means.min() * groups.size, tail * len(tallies)))
    return Goodness(overall, float(corner), int(best), alpha, int(count), float(mean))


def _given_proxy(copula: Family, ranks: Ranks) -> Floats:
    """Each outcome's quantile given its proxy."""
    return ranks.fitted_cdf(copula, ranks.v).clip(0.5 / ranks.size, 1 - 0.5 / ranks.size)


def _overall_p_value(copula: Family, ranks: Ranks, given: Floats) -> float:
    """That of Pearson's statistic, on equally likely cells."""
    side = int(np.clip((ranks.size / 10) ** 0.4, 2, 16))

    def pearson(given: Floats) -> float:
        counts = np.histogram2d(ranks.u, given, side, [[0, 1], [0, 1]])[0]
        return float(counts.var() * counts.size / counts.mean())

    observed = pearson(given)
    p_value = float(special.chdtrc(side * (side - 1), observed))
    if p_value >= LEVEL or ranks.size * ranks.smoothness**2 > _COARSE:
        return p_value
    # Rounding also weakens the fitted dependence, but not the sample's own tau.
    source = nearest_member(copula, max(copula.tau, ranks.tau, key=abs))
    rng = np.random.default_rng(0)
    simulated = np.array([pearson(_simulated(source, ranks, rng)) for _ in range(_SIMULATED)])
    # The gamma distribution with the mean and variance of the simulated statistics.
    scale = simulated.var(ddof=1) / simulated.mean() + 1e-12
    return max(p_value, float(special.gammaincc(simulated.mean() / scale, observed / scale)))


def _simulated(copula: Family, ranks: Ranks, rng: np.random.Generator) -> Floats:
    """`_given_proxy` for a new fit, to the pilot's own values and ties paired by the copula."""
    u, v = copula.sample(ranks.size, rng).T
    outcome = np.sort(ranks.pilot.outcome)[np.argsort(np.argsort(v[np.argsort(u)]))]
    pilot = replace(ranks.pilot, outcome=outcome)
    new = ranked(
        pilot, levels(pilot.proxy), levels(outcome), ranks.higher_is_better, ranks.outcome_type
    )
    return _given_proxy(Likelihood.of(copula, new).maximum()[0], new)
