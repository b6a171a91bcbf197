"""How well some channels explain one output of a record. Time is in samples here.

In each stretch of the record, the output is the sum of its channels' free runs, a level, the
transients from an unknown start, and noise. The noise is white noise plus a first-order drift,
through a first-order sensor. Gains, levels and transients enter linearly, so they are integrated
out, and only dead times, poles and the noise's three parameters are searched.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from controltune.identification import kernels
from controltune.identification.channels import Channel, Form
from controltune.identification.records import Flags
from oocopula.learning.laplace import Law, find_mode
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# The noise's parameters are the logarithms of the drift's time constant and of its innovations'
# variance over the white noise's, and the inverse hyperbolic tangent of the sensor's pole.
NOISE = Form("noise", 0, 0)
# No output is taken to be known better than this share of its standard deviation.
PRECISION = 1e-4
# The prior standard deviation of each linear term, in standard deviations of the output.
_TERM_SIZE = 2.0

# A channel for each input, and then the noise.
Parts = tuple[Channel, ...]


class Stretch(NamedTuple):
    """A run of samples with no long gap. It has its own level and transients."""

    moves: Floats  # a row for each input, in units of its range
    y: Floats  # about its mean, in units of the output's standard deviation
    at: Integers  # the samples at which y is to be explained
    unsettled: Flags  # the inputs whose channels may be on the move at the start

    def regressors(self, parts: Parts) -> Floats:
        """A row for the level, for each transient, and last for each gain."""
        channels = np.array([part.row for part in parts[:-1]])
        return kernels.regressors(channels, self.moves, self.unsettled)

    def whitened(self, parts: Parts) -> tuple[Floats, Floats]:
        """See `kernels.whitened`."""
        return kernels.whitened(parts[-1].parameters, self.regressors(parts), self.y, self.at)

    def whiten(self, noise: Channel, signal: Floats) -> Floats:
        """A signal on this stretch, through the filter that makes the noise white."""
        white = np.empty(len(self.at))
        kernels.whiten(noise.parameters, signal, self.at, white)
        return white


class Solution(NamedTuple):
    """The linear terms that go with some parts."""

    # For each stretch, its white rows and the regression of the others on its own terms.
    stretches: list[tuple[Floats, Floats]]
    gains: Floats
    covariance: Floats  # of the gains, over the variance
    variance: float
    freedom: int
    log_likelihood: float  # with the linear terms integrated out

    @property
    def terms(self) -> list[Floats]:
        """For each stretch, the weights of its white rows."""
        return [
            np.concatenate([own[:, -1] - own[:, :-1] @ self.gains, self.gains])
            for _, own in self.stretches
        ]

    @property
    def errors(self) -> Floats:
        """The errors one step ahead."""
        pairs = zip(self.stretches, self.terms, strict=True)
        return np.concatenate([white[-1] - terms @ white[:-1] for (white, _), terms in pairs])


class Fit(NamedTuple):
    """The best parts of given forms, each one's covariance, and Laplace's log evidence."""

    parts: Parts
    covariances: list[Floats]
    evidence: float


@dataclass(frozen=True, eq=False)
class Output:
    """One output, the inputs that may explain it, and the longest delay to try for each."""

    stretches: list[Stretch]
    max_delays: list[float]
    # The precision of the linear terms' prior, which is conjugate and so relative to the noise's.
    ridge: float = PRECISION**2

    @property
    def samples(self) -> int:
        return sum(len(stretch.at) for stretch in self.stretches)

    @cached_property
    def longest(self) -> int:
        """The length of the longest stretch."""
        return max(len(stretch.y) for stretch in self.stretches)

    def expecting_noise(self, variance: float) -> Output:
        return replace(self, ridge=max(variance / _TERM_SIZE**2, PRECISION**2))

    def only(self, kept: list[Flags]) -> Output:
        """The same, to be explained only at those samples of each stretch that are `kept`."""
        pairs = zip(self.stretches, kept, strict=True)
        return replace(self, stretches=[s._replace(at=s.at[keep[s.at]]) for s, keep in pairs])

    def prior(self, j: int, form: Form) -> list[Law]:
        """The laws of the parameters of part j, if it has this form."""
        span = math.log(self.longest)
        if form == NOISE:
            # A short record can hide a drift in its gains, so one is expected until ruled out. It
            # is expected to wander as far in a long record as in a short one.
            return [
                Law(span / 2 + 1.5, 1.2, -1, span + 3),
                Law(4 - span, 1.5, -16, 10),
                Law(0, 0.5, -2, 3),
            ]
        longest = math.log1p(self.max_delays[j])
        laws = [
            Law(longest / 3, longest / 2.5, 0, longest),
            Law(span / 2, 2, -3, span + 2),
            Law(0.2, 0.8, -4, 3.5),
        ]
        return laws[: form.size - form.gains]

    def solve(self, parts: Parts) -> Solution:
        """Fit the linear terms: first each stretch's own, and then the gains that all share."""
        gains = sum(part.form.gains for part in parts)
        shared, sizes = np.zeros((gains + 1, gains + 1)), np.zeros(gains + 1)
        stretches, cost, count = [], 0.0, 0
        for stretch in self.stretches:
            white, spreads = stretch.whitened(parts)
            own, own_cost = kernels.take_out_own(white, spreads, self.ridge, shared, sizes)
            stretches.append((white, own))
            cost += own_cost
            count += len(stretch.at)
        cost += kernels.sweep_terms(shared, sizes, 0, gains, count, self.ridge)
        freedom = count - len(stretches)
        variance = max(shared.item(-1), 0.0) / freedom + PRECISION**2
        log_likelihood = -freedom / 2 * math.log(variance) - cost
        return Solution(
            stretches, shared[:-1, -1], shared[:-1, :-1], variance, freedom, log_likelihood
        )

    def fit(self, start: Parts, rival: float = -math.inf) -> Fit:
        """The posterior's mode near a start, or a rough one if it is far behind a `rival`."""
        ends = accumulate((len(part.parameters) for part in start), initial=0)
        places = [slice(*pair) for pair in pairwise(ends)]

        def parts_at(point: Floats) -> Parts:
            values, pairs = point.tolist(), zip(start, places, strict=True)
            return tuple(
                Channel(part.form, tuple(values[at]), part.lag_share) for part, at in pairs
            )

        mode = find_mode(
            lambda point: self.solve(parts_at(point)),
            np.concatenate([part.parameters for part in start]),
            [law for j, part in enumerate(start) for law in self.prior(j, part.form)],
            rival,
        )
        covariances = [mode.covariance[place, place] for place in places]
        return Fit(parts_at(mode.point), covariances, mode.evidence)

    def free_run_errors(self, parts: Parts) -> list[Floats]:
        """At every sample of each stretch, whether or not it was to be explained."""
        pairs = zip(self.stretches, self.solve(parts).terms, strict=True)
        return [stretch.y - terms[1:] @ stretch.regressors(parts) for stretch, terms in pairs]


def changed(parts: Parts, j: int, part: Channel) -> Parts:
    return (*parts[:j], part, *parts[j + 1 :])
