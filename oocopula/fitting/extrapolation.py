"""What a fitted family says about p, also beyond the pilot's best scores."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import special

from oocopula.copulas.base import Family
from oocopula.copulas.student import MAX_DF, MIN_DF, StudentT
from oocopula.data.direction import is_good
from oocopula.data.race import Race
from oocopula.exact.probability import success_probability
from oocopula.fitting.estimates import FamilyEstimate
from oocopula.fitting.intervals import own_threshold
from oocopula.fitting.likelihood import Likelihood
from oocopula.fitting.quadrature import cutoff_rule, success
from oocopula.fitting.ranks import Ranks
from oocopula.numerics.binomial import share_interval

_GRID = special.expit(np.linspace(-25, 12, 741))


def family_estimate(
    plausible: Sequence[Family], ranks: Ranks, race: Race, confidence: float, rejected: bool
) -> FamilyEstimate:
    """The first copula gives the estimate. Each is then moved by its sampling error."""
    share, count = good_share(ranks, race)
    ends = [share] if count is None else share_interval(count, ranks.size, confidence)
    reach = special.ndtri((1 + confidence) / 2)
    values = [fitted_success(plausible[0], ranks, race, share)]
    for copula in plausible:
        shift = reach * Likelihood.of(copula, ranks).tau_error(copula)
        values += [
            fitted_success(nearest_member(member, tau), ranks, race, end)
            for member in _with_likely_df(copula, ranks, reach)
            for tau in (copula.tau - shift, copula.tau + shift)
            for end in ends
        ]
    names = tuple(map(family_name, plausible))
    return FamilyEstimate(values[0], (min(values), max(values)), names, rejected)


def good_share(ranks: Ranks, race: Race) -> tuple[float, int | None]:
    """The share that is good and, unless alpha settles it, the count that it is estimated from."""
    if race.alpha is not None and ranks.outcome_spans(np.array([race.alpha])).width[0] == 0:
        return race.alpha, None
    count = int(is_good(ranks.pilot.outcome, own_threshold(ranks.pilot, race)).sum())
    return count / ranks.size, count


def fitted_success(copula: Family, ranks: Ranks, race: Race, share: float) -> float:
    """p under a fitted copula, with the proxy tied as it is in the pilot.

    Picks within a tie are made at random, so a proxy in grades does worse than its copula.
    """
    rule, ties = cutoff_rule((race.n,), race.m, 16), ranks.wide_proxy_ties
    if not np.any(ties.low < rule.cutoffs[-1]):
        return success_probability(race.n, race.m, share, copula, k=race.k)
    edges = np.unique(np.concatenate([[0, 1], _GRID, *ties]))
    middles = (edges[1:] + edges[:-1]) / 2
    # The pieces that lie in one tie make one cell.
    tie = np.searchsorted(ties.low, middles) - 1
    starts = np.where((tie >= 0) & (middles < ties.high[tie]), ties.low[tie], edges[:-1])
    cell, widths = np.unique(starts, return_inverse=True)[1], np.diff(edges)
    good = widths * copula.conditional_cdf(share, middles)
    weights, good = (np.array([np.bincount(cell, mass)], float) for mass in (widths, good))
    return success(weights, good[:, :, None], rule, race).item()


def inverse_df_error(copula: StudentT, ranks: Ranks) -> float:
    """About the standard error of the fitted 1 / df."""
    return 1.4 * (1 + 1 / copula.df) / ranks.size**0.5


def tau_range(copula: Family) -> tuple[float, float]:
    """The values of tau that this family and rotation can take."""
    rotation = getattr(copula, "rotation", None)
    return (0.0 if rotation in (0, 180) else -0.99999), (0.0 if rotation in (90, 270) else 0.99999)


def family_name(copula: Family) -> str:
    """Such as "Frank", or "Clayton 180"."""
    name, rotation = type(copula).__name__, getattr(copula, "rotation", 0)
    return f"{name} {rotation}" if rotation else name


def nearest_member(copula: Family, tau: float) -> Family:
    """The member of this family and rotation whose tau is nearest to the one given."""
    return copula.with_tau(float(np.clip(tau, *tau_range(copula))))


def _with_likely_df(copula: Family, ranks: Ranks, reach: float) -> list[Family]:
    if not isinstance(copula, StudentT):
        return [copula]
    inverses = 1 / copula.df + reach * inverse_df_error(copula, ranks) * np.array([-1, 0, 1])
    dfs = np.clip(1 / np.maximum(inverses, 1 / MAX_DF), MIN_DF, MAX_DF)
    return [dataclasses.replace(copula, df=df) for df in dfs]
