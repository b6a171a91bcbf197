"""How well some channels explain one output of a record. Time is in samples here.

The output is the sum of its channels' free runs, a level, the transient from an unknown start, and
noise. The noise is white noise plus a first-order drift, through a first-order sensor. Gains,
levels and transients enter linearly, so they are integrated out, and only dead times, poles and the
noise's three parameters are searched.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import least_squares
from scipy.signal import lfilter

from controltune.identification.channels import Channel, Form
from controltune.numerics.arrays import Integers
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


class Prior(NamedTuple):
    """Independent Gaussian laws for a form's parameters, within bounds."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats

    def log_density(self, parameters: Sequence[float]) -> float:
        laws = zip(parameters, self.mean.tolist(), self.sd.tolist(), strict=True)
        return -sum(
            ((value - mean) / sd) ** 2 / 2 + math.log(sd * math.sqrt(2 * math.pi))
            for value, mean, sd in laws
        )


class Solution(NamedTuple):
    """The linear terms that go with some parts: the transients, the levels, and last the gains."""

    terms: Floats
    root: Floats  # the Cholesky factor of the terms' precision, in units of the noise's
    innovations: Floats  # the errors one step ahead, on the samples fitted
    variance: float
    log_prior: float
    log_likelihood: float  # with the linear terms integrated out


class Fit(NamedTuple):
    """The best parts of given forms, each one's covariance, and Laplace's log evidence."""

    parts: Parts
    covariances: list[Floats]
    evidence: float


def whiten(noise: Channel, signals: Floats) -> Floats:
    """Rows of signals, through the filter that makes this noise white."""
    log_time, log_ratio, sensor = noise.parameters
    drift, sensor = math.exp(-math.exp(-log_time)), math.tanh(sensor)
    half = (math.exp(log_ratio) + 1 + drift**2) / (2 * drift)
    zero = 1 / (half + math.sqrt(half**2 - 1))
    return lfilter([1, -drift - sensor, drift * sensor], [1, -zero], signals)


class Output:
    """One output, in units of its standard deviation, and the inputs that may explain it.

    `y` was measured at the `rows` of `u`. Each slice in `stretches` has its own level and start.
    """

    def __init__(
        self, y: Floats, u: Floats, rows: Integers, stretches: Sequence[slice], max_delay: float
    ) -> None:
        self.y, self.u, self.rows, self.stretches, self.max_delay = y, u, rows, stretches, max_delay
        self.levels = np.array([(s.start <= rows) & (rows < s.stop) for s in stretches], float)
        self._ages = rows - np.array([s.start for s in stretches]) @ self.levels
        # From an unknown start, moves about the mean leave the smallest transient.
        self._moves = [(u[s] - u[s].mean(axis=0)).T for s in stretches]
        self.ridge = PRECISION**2
        # A search or a sampler changes one part at a time.
        self._regressors = lru_cache(4 * u.shape[1])(self._channel_regressors)
        self.prior = lru_cache(self._prior)

    def expect_noise(self, variance: float) -> None:
        """Set the linear terms' prior, which is conjugate and so is relative to the noise."""
        self.ridge = max(variance / _TERM_SIZE**2, PRECISION**2)

    def _prior(self, form: Form) -> Prior:
        span = math.log(len(self.u))
        if form == NOISE:
            # A short record can hide a drift in its gains, so one is expected until ruled out.
            laws = [(span / 2 + 1.5, 1.2, -1, span + 3), (-0.5, 1.5, -14, 10), (0, 0.5, -2, 3)]
        else:
            dead_time = (0, self.max_delay / 2, 0, self.max_delay)
            laws = [dead_time, (span / 2, 2, -3, span + 2), (0.2, 0.8, -4, 3.5)]
            laws = laws[: form.size - form.gains]
        return Prior(*np.array(laws, float).reshape(-1, 4).T)

    def response(self, j: int, channel: Channel) -> Floats:
        """The channel's response to input j, from rest at the start of each stretch."""
        return np.concatenate([channel.response(moves[j]) for moves in self._moves], axis=1)

    def _channel_regressors(self, j: int, channel: Channel) -> tuple[Floats, Floats, Floats]:
        """Rows of transients and of responses, each of unit size, and the responses' own sizes."""
        if not channel.form.gains:
            return self.levels[:0], self.levels[:0], np.empty(0)
        responses = self.response(j, channel).take(self.rows, axis=1)
        responses -= responses.sum(axis=1, keepdims=True) / len(self.rows)
        sizes = _sizes(responses)
        return self._transients(channel), responses / sizes[:, None], sizes

    def _transients(self, channel: Channel) -> Floats:
        # The last is that of a step which was still on its way at the start.
        waiting = channel.steps(self._ages - channel.dead_time)[:1]
        transients = np.concatenate([channel.steps(self._ages), waiting])
        transients /= _sizes(transients)[:, None]
        return (transients[:, None] * self.levels).reshape(-1, len(self.y))

    def regressors(self, parts: Parts) -> Floats:
        """A row for each linear term, and then the output."""
        transients, responses, _ = zip(*map(self._regressors, *_numbered(parts)), strict=True)
        return np.concatenate([*transients, self.levels, *responses, self.y[None]])

    def gains(self, parts: Parts, terms: Floats) -> list[Floats]:
        """The weights of each channel's responses, from the linear terms."""
        sizes = [sizes for *_, sizes in map(self._regressors, *_numbered(parts))]
        ends = np.cumsum([len(one) for one in sizes])
        return np.split(terms[len(terms) - ends[-1] :] / np.concatenate(sizes), ends[:-1])

    def solve(self, parts: Parts, used: int | None = None) -> Solution:
        """Fit the linear terms to the first `used` samples, or to all."""
        rows = self.regressors(parts)
        white = whiten(parts[-1], rows[:, :used])
        products = white @ white.T
        products.flat[:: len(products) + 1] += self.ridge
        root, _ = lapack.dpotrf(products[:-1, :-1], lower=True)
        terms, _ = lapack.dpotrs(root, products[:-1, -1], lower=True)
        innovations = white[-1] - terms @ white[:-1]
        count = len(innovations)
        variance = (innovations @ innovations + self.ridge * terms @ terms) / count + PRECISION**2
        cost_of_terms = np.log(np.abs(root.diagonal()) / math.sqrt(self.ridge)).sum()
        log_prior = sum(self.prior(part.form).log_density(part.parameters) for part in parts)
        log_likelihood = -count / 2 * math.log(variance) - cost_of_terms
        return Solution(terms, root, innovations, variance, log_prior, log_likelihood)

    def fit(self, start: Parts, used: int | None = None) -> Fit:
        """The posterior's mode near a start, on the first `used` samples or on all."""
        priors = [self.prior(part.form) for part in start]
        mean, sd, low, high = map(np.concatenate, zip(*priors, strict=True))
        ends = np.cumsum([len(prior.mean) for prior in priors])
        places = [slice(end - len(p.mean), end) for end, p in zip(ends, priors, strict=True)]
        first = self.solve(start, used)

        def parts_at(point: Floats) -> Parts:
            values = point.tolist()
            return tuple(
                Channel(part.form, tuple(values[place]))
                for part, place in zip(start, places, strict=True)
            )

        def residuals(point: Floats) -> Floats:
            errors = self.solve(parts_at(point), used).innovations / math.sqrt(first.variance)
            return np.concatenate([errors, (point - mean) / sd])

        point = np.concatenate([part.parameters for part in start]).clip(low + 0.01, high - 0.01)
        count = len(first.innovations)
        found = least_squares(
            residuals, point, bounds=(low, high), ftol=0.05 / count, x_scale="jac", max_nfev=25
        )
        parts = parts_at(found.x)
        solution = self.solve(parts, used)
        slopes = found.jac[:count] * math.sqrt(first.variance / solution.variance)
        covariance = np.linalg.inv(slopes.T @ slopes + np.diag(sd**-2))
        log_posterior = solution.log_prior + solution.log_likelihood
        evidence = log_posterior + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        return Fit(parts, [covariance[place, place] for place in places], evidence)

    def errors(self, parts: Parts, used: int) -> Floats:
        """The free run's error at every sample, with terms fitted to the first `used`."""
        rows = self.regressors(parts)
        errors = self.y - self.solve(parts, used).terms @ rows[:-1]
        # A stretch that begins later needs its own level and start.
        later = rows[:-1][~rows[:-1, :used].any(axis=1)]
        return errors - np.linalg.lstsq(later.T, errors)[0] @ later


def _numbered(parts: Parts) -> tuple[range, Parts]:
    return range(len(parts) - 1), parts[:-1]


def _sizes(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1]) + 1e-12
