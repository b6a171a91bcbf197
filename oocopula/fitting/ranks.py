"""Pseudo-observations: the ranks of a pilot, and the range of ranks that each tie spans."""

import dataclasses
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.copulas.base import Copula
from oocopula.data.direction import Direction, is_boolean
from oocopula.data.kendall import concordances, tau_a
from oocopula.data.pilot import Missing, Pilot, read_pilot
from oocopula.data.race import Race, describe_race, outcome_direction
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.seeds import root_seed

MIN_PAIRS, MAX_PAIRS = 10, 5_000_000
_PLASTIC = 1.324717957244746  # the real root of x^3 = x + 1


class Spans(NamedTuple):
    """The quantiles from `low` to `high` that values may have. A point has the two equal."""

    low: Floats
    high: Floats

    def take(self, which: np.ndarray | slice) -> "Spans":
        return Spans(self.low[which], self.high[which])

    @property
    def width(self) -> Floats:
        return self.high - self.low

    @property
    def middle(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def relative_width(self) -> Floats:
        """The width over the distance to 0 or 1, which is the scale on which copulas change."""
        return self.width / np.minimum(self.middle, 1 - self.middle)

    def nodes(self, smoothness: float) -> tuple[np.ndarray, Floats, Floats]:
        """A Gauss rule for the mean over each span: every node's span, position and weight."""
        relative = self.relative_width / smoothness
        sizes = np.select([relative == 0, relative < 0.4, relative < 1.5], [1, 2, 4], 16)
        rules = []
        for size in (1, 2, 4, 16):
            which, (offsets, weights) = np.flatnonzero(sizes == size), _gauss_rule(size)
            positions = self.low[which, None] + self.width[which, None] * offsets
            rules.append((which.repeat(size), positions.ravel(), np.tile(weights, which.size)))
        span, position, weight = map(np.concatenate, zip(*rules, strict=True))
        return span, position, weight


@dataclass(frozen=True, eq=False)
class Ranks:
    """A pilot's pairs, best proxy first.

    Attributes
    ----------
    pilot : Pilot
        The values, signed so that lower is better.
    higher_is_better, outcome_type
        The direction as it was given, and bool or float.
    u, v : ndarray
        Their quantiles, rank / (N + 1). Each tie is spread evenly over the ranks that it spans.
    u_spans, v_spans : Spans
        The quantiles that the tie at each rank spans, each in its own column's order.
    tau, tau_error : float
        Kendall's correlation of `u` and `v`, and its standard error.
    smoothness : float
        About how far, relative to its distance from 0 or 1, u must move for v's law to change.
    """

    pilot: Pilot
    higher_is_better: Direction
    outcome_type: type
    u: Floats
    v: Floats
    u_spans: Spans
    v_spans: Spans
    tau: float
    tau_error: float
    smoothness: float

    @property
    def size(self) -> int:
        return self.u.size

    @property
    def notes(self) -> list[str]:
        """How the rows were read, and the dependence by the other reading if that differs."""
        pilot, notes = self.pilot, self.pilot.notes
        if pilot.all_rows:
            tau, by_row = (tau_a(each.proxy, each.outcome) for each in (pilot, pilot.all_rows))
            if abs(by_row - tau) > self.tau_error:
                notes.append(
                    f"If each row is a draw of its own, Kendall's tau is {by_row:.3f}, not "
                    f"{tau:.3f}."
                )
        return notes

    def race(self, **question: Any) -> Race:
        """The race that these arguments of `describe_race` describe, for this pilot."""
        kind: np.ndarray = np.empty(0, self.outcome_type)
        race = describe_race(kind, higher_is_better=self.higher_is_better, **question)
        if race.boolean and not race.higher_is_better[1]:
            raise ValueError("a fit takes True for good; for the reverse, fit ~outcome")
        return race

    @cached_property
    def wide_proxy_ties(self) -> Spans:
        """The span of each tie in the proxy that is not treated as a point, best first."""
        tied = self.u_spans.take(self.u_spans.width > 0)
        return tied.take(np.unique(tied.low, return_index=True)[1])

    def outcome_spans(self, v: Floats) -> Spans:
        """The spans of the outcomes at these quantiles."""
        rank = np.rint(v * (self.size + 1)).astype(int).clip(1, self.size)
        return self.v_spans.take(rank - 1)

    def expected_good(self, copula: Copula, alpha: float, count: int | None = None) -> Floats:
        """How many of the best 1, 2, ... pairs the copula expects in the best share alpha."""
        return self.fitted_cdf(copula, checks.fraction("alpha", alpha), count).cumsum()

    def fitted_cdf(self, copula: Copula, v: ArrayLike, count: int | None = None) -> Floats:
        """For the best `count` pairs, the chance that the spread outcome quantile is at most v.

        It is the copula's conditional CDF, averaged over a tied proxy's span and made linear
        across a tied outcome's.
        """
        u_spans = self.u_spans.take(slice(count))
        v = np.broadcast_to(v, u_spans.low.shape)
        v_spans = self.outcome_spans(v)
        tied = v_spans.width > 0

        def mean_cdf(v: Floats, u_spans: Spans) -> Floats:
            result = np.empty(v.size)
            point = u_spans.width == 0
            result[point] = copula.conditional_cdf(v[point], u_spans.low[point])
            if not point.all():
                v, u_spans = coarsened(v[~point]), u_spans.take(~point)
                first, copies = distinct(u_spans.low, v)
                span, u, weight = u_spans.take(first).nodes(self.smoothness)
                cdf = copula.conditional_cdf(v[first][span], u)
                result[~point] = np.bincount(span, weight * cdf)[copies]
            return result

        result = mean_cdf(np.where(tied, v_spans.low, v), u_spans)
        if tied.any():
            low, high = v_spans.take(tied)
            across = np.clip((v[tied] - low) / (high - low), 0, 1)
            result[tied] += across * (mean_cdf(high, u_spans.take(tied)) - result[tied])
        return result


def pseudo_observations(
    proxy: ArrayLike,
    outcome: ArrayLike,
    higher_is_better: Direction,
    missing: Missing,
    ids: ArrayLike | None,
    seed: checks.Seed,
) -> Ranks:
    """Check and rank a pilot. The result does not depend on the order of its rows."""
    any_race = Race(1, 1, 1, None, None, outcome_direction(outcome, higher_is_better))
    pilot = read_pilot(proxy, outcome, any_race, missing, root_seed(seed), ids)
    if pilot.untested:
        raise ValueError(
            f"a fit needs every outcome, but the {pilot.untested:,} worst-scored have none; use "
            'estimate or certify, or missing="fail" if they were tested and failed'
        )
    z, x, size = pilot.proxy, pilot.outcome, pilot.size
    if not MIN_PAIRS <= size <= MAX_PAIRS:
        raise ValueError(f"a fit needs {MIN_PAIRS} to {MAX_PAIRS:,} pairs, not {size:,}")
    z_level, x_level = levels(z), levels(x)
    for name, level in ("proxy", z_level), ("outcome", x_level):
        if level.max() == 0:
            raise ValueError(f"{name} is constant, so there is no dependence to fit")
    if np.array_equal(z_level, x_level) or np.array_equal(z_level, x_level.max() - x_level):
        raise ValueError(
            "proxy and outcome rank the candidates in exactly the same or the opposite order, so "
            "there is nothing to fit; are they the same column?"
        )
    return ranked(pilot, z_level, x_level, higher_is_better, bool if is_boolean(outcome) else float)


def ranked(
    pilot: Pilot,
    z_level: np.ndarray,
    x_level: np.ndarray,
    higher_is_better: Direction,
    outcome_type: type,
) -> Ranks:
    """The ranks of a checked pilot, given the `levels` of its proxy and of its outcome."""
    size = pilot.size
    # An even sequence in the square spreads each tie, much as an average over random orders would.
    order, steps = np.argsort(z_level * size + x_level), np.arange(size)
    by_proxy = np.argsort(z_level[order] + steps / _PLASTIC % 1)
    order = order[by_proxy]
    u, v = (steps + 1) / (size + 1), np.empty(size)
    v[np.argsort(x_level[order] + by_proxy / _PLASTIC**2 % 1)] = u

    each = concordances(u, v) / (size - 1)
    tau = float(each.mean())
    tau_error = float(np.sqrt(4 * each.var() / size + 2 * (1 - tau**2) / size**2))
    z_counts, x_counts = np.bincount(z_level), np.bincount(x_level)
    untied = [1 - counts @ (counts - 1) / (size * (size - 1)) for counts in (z_counts, x_counts)]
    smoothness = max(1e-3, 1 - abs(tau) / np.sqrt(np.prod(untied)))  # 1 - |tau-b|
    spans = _spans(z_counts, smoothness), _spans(x_counts, smoothness)
    return Ranks(
        dataclasses.replace(pilot, outcome=pilot.outcome[order]),
        higher_is_better,
        outcome_type,
        u,
        v,
        *spans,
        tau,
        tau_error,
        smoothness,
    )


def coarsened(quantiles: Floats) -> Floats:
    """Quantiles rounded to a fine grid of log odds, so that a large pilot has few distinct ones."""
    return special.expit(np.round(special.logit(quantiles) * 500) / 500)


def distinct(*columns: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The index of one of each distinct row, and for every row which of those it repeats."""
    order = np.lexsort(columns)
    new = np.append(True, np.diff(np.array(columns)[:, order]).any(axis=0))
    copies = np.empty(order.size, int)
    copies[order] = new.cumsum() - 1
    return order[new], copies


def levels(column: Floats) -> np.ndarray:
    """Each value's place among the different values, from 0."""
    return np.unique(column, return_inverse=True)[1]


def _spans(counts: np.ndarray, smoothness: float) -> Spans:
    """The span at each rank. A tie too narrow to matter is a point at its average rank."""
    size, stops = counts.sum(), counts.cumsum()
    exact = Spans((stops - counts) / size, stops / size)
    wide = (counts > 1) & (exact.relative_width > 0.15 * smoothness)
    average = (stops - (counts - 1) / 2) / (size + 1)
    return Spans(*(np.where(wide, end, average).repeat(counts) for end in exact))


@cache
def _gauss_rule(size: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2
