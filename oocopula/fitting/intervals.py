"""From a pilot to the bootstrap's draws, and from those to estimates, intervals and the best n."""

import numpy as np

from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.fitting.bootstrap import Draws, pair_draws
from oocopula.fitting.groups import group_draws, pair_weights
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

MAX_CONFIDENCE = 0.999
MOST_UNKNOWN = (
    0.25  # of p that may rest on what the pilot has not seen, for an estimate to be given
)
_WIDEST = 0.99  # and an interval beside which one is
_IN_EACH_TAIL = 50  # draws
_FOR_ONE, _FOR_SEVERAL = 2000, 8000  # draws at least, for one n and for several
_MOST_NUMBERS = 2 * 10**7  # draws times sizes
_RIVALS = 32  # sizes that each n is compared with


def checked_confidence(confidence: float) -> float:
    return checks.real("confidence", checks.fraction("confidence", confidence), 0, MAX_CONFIDENCE)


def own_threshold(pilot: Pilot, race: Race) -> float:
    """The signed threshold. For `alpha` the pilot sets it, and its groups count alike."""
    if race.alpha is None:
        return race.signed_threshold
    if pilot.untested:
        raise ValueError("only the best-scored have an outcome, so give a threshold, not alpha")
    weights = pair_weights(pilot) if np.ptp(np.diff(pilot.starts)) else None
    return float(np.quantile(pilot.outcome, race.alpha, method="inverted_cdf", weights=weights))


def success_draws(
    pilot: Pilot,
    race: Race,
    sizes: tuple[int, ...],
    thresholds: Floats,
    confidence: float,
    seed: checks.Seed,
) -> Draws:
    """Enough draws of p for this confidence, at each n and each signed threshold."""
    least = _FOR_ONE if len(sizes) == 1 else _FOR_SEVERAL
    count = max(least, round(2 * _IN_EACH_TAIL / (1 - confidence)))
    checks.whole("the number of values of n", len(sizes), 1, _MOST_NUMBERS // count)
    pilot.check_groups_hold(max(sizes))
    draws = group_draws if pilot.groups else pair_draws
    return draws(pilot, race, sizes, thresholds, count, checks.generator(seed))


def summary(draws: Draws, confidence: float) -> tuple[Floats, Floats, Floats]:
    """For each n: the estimate, or NaN if the data give none, and limits that hold together."""
    tail = (1 - confidence) / 2
    # Outward to four decimals, which is finer than the draws' own noise.
    low = np.floor(np.round(1e4 * _lower_band(draws.low, tail), 6)) / 1e4
    high = np.ceil(np.round(-1e4 * _lower_band(-draws.high, tail), 6)) / 1e4
    has_none = (draws.unknown > MOST_UNKNOWN) | (high - low > _WIDEST)
    return np.where(has_none, np.nan, draws.observed.clip(low, high)), low, high


def _lower_band(draws: Floats, tail: float) -> Floats:
    """A limit for each row, at one rank, such that a share `tail` of draws falls below any."""
    order = np.argsort(draws, axis=1)[:, : round(tail * draws.shape[1]) + 1]
    least_ranks = np.sort(np.unique(order.T, return_index=True)[1] // len(draws))
    rank = max(least_ranks[order.shape[1] - 1] - 1, 0)
    return draws[np.arange(len(draws)), order[:, rank]]


def shown_worse(draws: Draws, sizes: tuple[int, ...], confidence: float) -> np.ndarray:
    """Whether each n is shown to be worse than another, by comparisons that all hold together.

    A rival's lead is its pessimistic draw less the other's optimistic one. The two share their
    weights, so most of their error cancels. A lead counts if it is more standard deviations above
    0 than the worst of all leads falls short of its own mean in most draws.
    """
    by_size = np.argsort(sizes)
    even_in_log = np.searchsorted(np.sort(sizes), np.geomspace(min(sizes), max(sizes), _RIVALS))
    rivals = by_size if len(sizes) <= _RIVALS else by_size[even_in_log.clip(0, len(sizes) - 1)]
    low, high = draws.low[np.unique(rivals), :_FOR_ONE], draws.high[:, :_FOR_ONE]
    leads = low.mean(axis=1)[:, None] - high.mean(axis=1)
    low, high = (side - side.mean(axis=1, keepdims=True) for side in (low, high))
    spreads, worst = np.empty(leads.shape), np.zeros(low.shape[1])
    for rival, spread in zip(low, spreads, strict=True):
        shortfalls = high - rival
        spread[:] = np.sqrt(np.vecdot(shortfalls, shortfalls) / rival.size) + 1e-9
        worst = np.maximum(worst, (shortfalls / spread[:, None]).max(axis=0))
    return np.any(leads > np.quantile(worst, confidence) * spreads, axis=0)
