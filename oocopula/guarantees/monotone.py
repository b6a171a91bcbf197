"""Assumption 5.1, that a better proxy score is never worse: the bound that it gives, and a test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.data.direction import Direction
from oocopula.data.path import Path
from oocopula.data.pilot import Missing, read_pilot
from oocopula.data.race import Race, describe_race
from oocopula.guarantees.bounds import MOST_PICKS_FOR_SUBSETS, race_lower, subsets_lower
from oocopula.guarantees.cutoffs import cutoff_bounds
from oocopula.guarantees.envelope import MAX_N, envelope_lower
from oocopula.numerics.binomial import share_lower
from oocopula.toolkit import checks
from oocopula.toolkit.results import Result, paragraphs
from oocopula.toolkit.seeds import root_seed


@dataclass(frozen=True, repr=False)
class MonotoneCheck(Result):
    """A test of "a better proxy is never worse". No contradiction is no proof.

    Attributes
    ----------
    contradicted : bool
        Whether the pilot rejects that a better proxy is never worse.
    p_value : float
        That of the test. A small one is evidence against the assumption.
    evidence : str
        The most telling reversal.
    """

    contradicted: bool
    p_value: float
    evidence: str

    @property
    def verdict(self) -> str:
        """The finding, in words."""
        verb = "contradicts" if self.contradicted else "does not contradict"
        evidence = f": {self.evidence}" if self.contradicted else ""
        return (
            f'The pilot {verb} "a better proxy is never worse" (p = {self.p_value:.2g}){evidence}.'
        )

    def __str__(self) -> str:
        return paragraphs(self.verdict)


def check_monotone(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    threshold: float | None = None,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    seed: checks.Seed = None,
) -> MonotoneCheck:
    """Test whether the chance of a good outcome ever rises as the proxy gets worse.

    Fisher's exact test compares neighbouring runs of ranks, at every scale from the top down, with
    Bonferroni's correction. Tied proxies stay together.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    threshold : float, optional
        An outcome this good or better is good. Of boolean outcomes, True is.
    confidence : float, default 0.95
        The assumption is called contradicted if the p-value is under 1 - confidence.
    higher_is_better : bool or (bool, bool), default False
        For both columns, or for the proxy and the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.
    seed : int or Generator, optional
        Chooses the row to use where a candidate fills several.

    Returns
    -------
    MonotoneCheck

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.example_pilot()
    >>> oo.check_monotone(proxy, outcome, threshold=1).contradicted
    False
    >>> oo.check_monotone(-proxy, outcome, threshold=1).contradicted
    True
    """
    race = describe_race(outcome, threshold=threshold, n=1, higher_is_better=higher_is_better)
    pilot = read_pilot(proxy, outcome, race, missing, root_seed(seed))
    path = pilot.path(race.signed_threshold)
    return monotone_check(path, checks.fraction("confidence", confidence))


def monotone_check(path: Path, confidence: float) -> MonotoneCheck:
    from scipy.stats import hypergeom

    size, passed = path.size, path.passed
    lengths = [j for j in np.unique(np.round(2 ** np.arange(1, 28, 0.5)).astype(int)) if j < size]
    # The very best ranks, where selection goes, get most of the error.
    wanted = {(0, j, 5 * j + 20): 3.0 for j in lengths}
    wanted |= {(j, 2 * j, 4 * j): 1.0 for j in lengths[2::2]}
    runs: dict[tuple[int, int, int], float] = {}
    for ranks, weight in wanted.items():
        a, b, c = np.searchsorted(passed, np.minimum(ranks, size)).tolist()
        if a < b < passed.size - 1:
            runs.setdefault((a, b, max(c, b + 1)), weight)
    if not runs:
        return MonotoneCheck(False, 1.0, "")
    corners, weights = np.array(list(runs)).T, np.array(list(runs.values()))
    (first, middle, last), goods = passed[corners], np.diff(path.good[corners], axis=0)
    p_values = hypergeom.cdf(goods[0], last - first, goods.sum(axis=0), middle - first) / weights
    i = int(p_values.argmin())
    p_value = min(1.0, float(p_values[i] * weights.sum()))
    evidence = (
        f"{goods[0, i]:,} of the {middle[i] - first[i]:,} pairs ranked {first[i] + 1:,} to "
        f"{middle[i]:,} are good, against {goods[1, i]:,} of the next {last[i] - middle[i]:,}"
    )
    return MonotoneCheck(p_value <= 1 - confidence, p_value, evidence)


def beyond_the_pilot(size: int, race: Race) -> bool:
    """Whether the race picks from a region that the pilot has hardly seen."""
    return race.m < race.n and size * race.m < 5 * race.n


def monotone_lower(path: Path, race: Race, error: float, rng: np.random.Generator) -> float:
    """The bound at confidence 1 - error. `rng` breaks ties, `beyond_the_pilot` only."""
    if race.m == race.n:
        return race_lower(path, race, error)
    if beyond_the_pilot(path.size, race):
        return _from_cutoffs(path.in_order(rng), race, error)
    if path.size < 3 * race.n or race.m > MOST_PICKS_FOR_SUBSETS:
        return envelope_lower(path, race, error, monotone=True)
    return max(
        envelope_lower(path, race, error / 2, monotone=True), subsets_lower(path, race, error / 2)
    )


def _from_cutoffs(good: np.ndarray, race: Race, error: float) -> float:
    """Under monotonicity, a bound on the good share q at a cut-off holds for all narrower ones.

    For wider ones, u q(u) never falls. The sum takes each slice of U at its worse end.
    """
    n, m = min(race.n, MAX_N), race.m
    ranks, shares = cutoff_bounds(good, n, m, 0.9 * error)
    cutoffs = np.where(
        ranks < good.size, share_lower(ranks, good.size, 0.1 * error / ranks.size), 1
    )
    levels = special.ndtr(np.linspace(-4, 6.5, 150))
    u = special.betaincinv(m + 1, float(n - m), levels)
    q = (shares * np.minimum(1, cutoffs / u[:, None])).max(axis=1)
    return float(np.diff(levels, prepend=0) @ race.success(q))
