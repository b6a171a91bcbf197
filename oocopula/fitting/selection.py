"""Fitting every family, and ranking them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.copulas.base import Family
from oocopula.copulas.foreign import FAMILIES
from oocopula.copulas.student import StudentT
from oocopula.data.direction import Direction
from oocopula.data.pilot import Missing
from oocopula.fitting import likelihood
from oocopula.fitting.estimates import Estimate, estimate_race
from oocopula.fitting.extrapolation import family_estimate, family_name
from oocopula.fitting.goodness import Goodness, goodness_of_fit
from oocopula.fitting.plots import plot_corner
from oocopula.fitting.ranks import Ranks, pseudo_observations
from oocopula.toolkit import checks
from oocopula.toolkit.results import HIDDEN, Result, Tabular, paragraphs, text_table

_PLAUSIBLE = 10  # in AIC behind the best


@dataclass(frozen=True, repr=False)
class Ranked(Result):
    """One family's best member.

    Attributes
    ----------
    copula : Family
        The member with the largest likelihood.
    tau : float
        Its Kendall correlation.
    log_likelihood, aic : float
        Its log pseudo-likelihood, and Akaike's criterion, of which less is better.
    weight : float
        Its Akaike weight. The weights of a ranking add up to 1.
    """

    copula: Family
    tau: float
    log_likelihood: float
    aic: float
    weight: float


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result, Tabular):
    """Copulas fitted to a pilot. Its table is the ranking, with a row for each family and rotation.

    Attributes
    ----------
    copula : Family
        The best fit, by Akaike's criterion (AIC).
    ranking : tuple of Ranked
        The best member of every family and rotation, best first.
    goodness : Goodness
        Tests of whether the best fit describes the pilot.
    tau : float
        The pilot's Kendall correlation, in which a tied pair counts as about 0.
    pairs : int
        The size of the pilot.
    notes : tuple of str
        What looks wrong with the pilot, or limits the fit.
    """

    copula: Family
    ranking: tuple[Ranked, ...]
    goodness: Goodness
    tau: float
    pairs: int
    notes: tuple[str, ...]
    ranks: Ranks = field(metadata=HIDDEN)
    seed: checks.Seed = field(metadata=HIDDEN)

    _index = "family"

    def __str__(self) -> str:
        rows = [
            (r.copula, f"{r.tau:.3f}", f"{r.aic - self.ranking[0].aic:.1f}", f"{r.weight:.3f}")
            for r in self.ranking
        ]
        return paragraphs(
            f"Best fit to {self.pairs:,} pairs: {self.copula}. What it gives are estimates.",
            str(self.goodness),
            text_table(
                ["in the top 10% of outcomes", "observed", "fitted"],
                [
                    (f"of the {j} best-scored", seen, f"{mean:.1f}")
                    for j, seen, mean in self.corner()
                ],
            ),
            text_table(["copula", "tau", "AIC behind", "weight"], rows),
            *self.notes,
        )

    def estimate(
        self,
        n: int,
        m: int = 1,
        alpha: float | None = None,
        *,
        threshold: float | None = None,
        k: int = 1,
        confidence: float = 0.95,
    ) -> Estimate:
        """Estimate the chance that at least k of the m best-scored of n candidates are good.

        The interval is that of `oocopula.estimate`, and assumes no family. The estimate is the
        best copula's, unless the pilot rejects that copula or the interval excludes its value.
        Where the pilot gives no estimate it is NaN, and only `if_family` has one.

        Parameters
        ----------
        n, m, k : int
            The numbers of candidates scored, of best-scored ones tested, and of good ones needed.
        alpha : float, optional
            The best share alpha of all outcomes is good.
        threshold : float, optional
            In place of `alpha`: an outcome this good or better is good. Boolean outcomes need
            neither.
        confidence : float
            The nominal coverage of the intervals, at most 0.999.

        Returns
        -------
        Estimate
            With `estimate` and `interval`, and in `if_family` what holds if the family is right.
        """
        ranks = self.ranks
        race = ranks.race(threshold=threshold, alpha=alpha, n=n, m=m, k=k)
        result = estimate_race(ranks.pilot, race, confidence, self.seed)
        plausible = [r.copula for r in self.ranking if r.aic <= self.ranking[0].aic + _PLAUSIBLE]
        family = family_estimate(plausible, ranks, race, confidence, self.goodness.rejected)
        low, high = result.interval
        if low <= family.estimate <= high and not (family.rejected or np.isnan(result.estimate)):
            result = dataclasses.replace(result, estimate=family.estimate)
        return dataclasses.replace(result, if_family=family)

    def _columns(self) -> dict[Any, Any]:
        columns = {name: [vars(r)[name] for r in self.ranking] for name in vars(self.ranking[0])}
        return {"family": [family_name(ranked.copula) for ranked in self.ranking], **columns}

    def corner(self, alpha: float = 0.1) -> list[tuple[int, int, float]]:
        """Compare the best-scored pairs' outcomes with what the fit expects of them.

        Parameters
        ----------
        alpha : float
            The share of outcomes that is counted as good.

        Returns
        -------
        list of tuple
            Rows (j, observed, fitted): how many of the j best-scored pairs are good.
        """
        fitted = self.ranks.expected_good(self.copula, alpha)
        observed = np.cumsum(self.ranks.v <= alpha)
        return [
            (j, int(observed[j - 1]), fitted[j - 1]) for j in (5, 20, 80, 320) if j < self.pairs
        ]

    def plot(self, ax: Any = None, *, alpha: float = 0.1) -> Any:
        """Observed and fitted shares of good outcomes among the best-scored pairs.

        Parameters
        ----------
        ax : pair of Axes, optional
            One for `alpha`, and one for the share that tells most against the fit.
        alpha : float
            The share of outcomes that is counted as good.

        Returns
        -------
        pair of Axes
        """
        return plot_corner(ax, self, self._columns()["family"], alpha)


def fit(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    families: Sequence[str] = tuple(FAMILIES),
    higher_is_better: Direction = False,
    missing: Missing = "error",
    ids: ArrayLike | None = None,
    seed: checks.Seed = 0,
) -> Fit:
    """Fit families of copulas to a pilot, rank them, and test the best.

    Each family and rotation is fitted to the ranks by maximum likelihood, over all of its
    parameters. A tied value counts as lying anywhere in the range of ranks that its tie spans.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    families : sequence of str
        Any of "gaussian", "student", "clayton", "gumbel", "frank" and "joe".
    higher_is_better : bool or pair of bool
        The direction of both columns, or of the proxy and of the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, as in `certify`.
    seed : int or Generator
        Drives the bootstrap in `Fit.estimate`, and chooses among rows that seem to be copies.

    Returns
    -------
    Fit
        With the best `copula`, the `ranking` of all, and the method `estimate`.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.Clayton(3).sample(5000, seed=0).T
    >>> best = oo.fit(proxy, outcome).copula
    >>> type(best).__name__, round(best.theta)
    ('Clayton', 3)
    """
    names = [families] if isinstance(families, str) else list(families)
    for name in names or [None]:  # type: ignore[list-item]
        checks.choice("families", name, tuple(FAMILIES))
    ranks = pseudo_observations(proxy, outcome, higher_is_better, missing, ids, seed)
    rotations = (0, 180) if ranks.tau >= 0 else (90, 270)
    maxima = [
        likelihood.Likelihood(name, rotation, ranks).maximum()
        for name in names
        for rotation in (rotations if name in likelihood.ROTATED else rotations[:1])
    ]
    aics = np.array([2 + 2 * isinstance(copula, StudentT) - 2 * value for copula, value in maxima])
    weights = np.exp((aics.min() - aics) / 2)
    ranking = tuple(
        Ranked(maxima[i][0], maxima[i][0].tau, maxima[i][1], aics[i], weights[i] / weights.sum())
        for i in np.argsort(aics)
    )
    notes = ranks.notes
    if ranks.tau < -2 * ranks.tau_error:
        notes.append("The dependence is negative: check higher_is_better (--higher-is-better).")
    if np.any(ranks.wide_proxy_ties.width > 0.05):
        notes.append(
            "Ties hold much of the proxy. The copula describes the finer score behind it, and so "
            "overstates what this proxy can do; the fit's estimate allows for the ties."
        )
    best = ranking[0].copula
    return Fit(
        best,
        ranking,
        goodness_of_fit(best, ranks),
        ranks.tau,
        ranks.size,
        tuple(notes),
        ranks,
        seed,
    )
