"""The compiled loops of a fit from outputs: simulate the channels, whiten, and regress.

Time is in samples. A channel comes as its `Channel.row`.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from controltune.identification.records import Flags
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.jit import kernel

GAINS, LAGS, INTEGRATES, DEAD_TIME, FURTHER_LAG, TIME_CONSTANT, DAMPING = range(7)
# Added to what decays, since arithmetic on subnormal numbers can be a hundred times as slow.
_TINY = 1e-100
# Products are summed over this many samples at a time, which stay in the processor's cache.
_BLOCK = 512
# A signal is taken to be at least this share of its input's range, so that its weight is bounded.
_FAINTEST = 1e-4


@kernel(fastmath={"contract", "reassoc"})
def _add_mode(
    pole: complex,
    newer: complex,
    older: complex,
    weights: tuple[complex, complex],
    u: Floats,
    out: Floats,
    wait: int,
) -> None:
    """Add a first-order mode, driven by u from `wait` samples before, to each row of `out`."""
    first, second, both = out[0, wait:], out[-1, wait:], len(out) > 1
    state, previous = 0 * pole, 0.0
    for t in range(len(first)):
        state = pole * state + (newer * u[t] + older * previous + _TINY)
        previous = u[t]
        first[t] += (weights[0] * state).real
        if both:
            second[t] += (weights[1] * state).real


@kernel
def _rates(channel: Floats) -> list[complex]:
    """The poles in continuous time, other than an integrator's."""
    rates = [complex(-1 / channel[FURTHER_LAG]) for _ in range(channel[FURTHER_LAG] > 0)]
    time, damping = channel[TIME_CONSTANT], channel[DAMPING]
    if channel[LAGS] == 1:
        rates.append(complex(-1 / time))
    elif channel[LAGS] == 2:
        # Partial fractions divide by the poles' difference, so a double pole is parted slightly.
        faster = damping + cmath.sqrt(damping**2 - 1 if damping != 1 else 1e-12)
        rates.append(-faster / time)
        rates.append(-1 / (faster * time))
    return rates


@kernel
def respond(channel: Floats, dead_time: float, u: Floats, out: Floats) -> None:
    """Add the exact response from rest, at unit gain, to an input that is held between samples.

    If `out` has a second row, that gets the response's slope.
    """
    wait, late = int(dead_time) + 1, dead_time % 1
    rates, integrates = _rates(channel), channel[INTEGRATES] > 0
    if integrates:
        _add_mode(1.0, 1 - late, late, (1.0, 0.0), u, out, wait)
    for rate in rates:
        weight = 1 + 0j  # in the lags' partial fractions
        for other in rates:
            if other != rate:
                weight *= other / (other - rate)
        level, slope = (weight / rate, weight) if integrates else (weight, weight * rate)
        # An input acts for the end of one sample and the start of the next.
        pole, partial = cmath.exp(rate), cmath.exp(rate * (1 - late))
        newer, older = 1 - partial, partial - pole
        if rate.imag == 0:
            _add_mode(pole.real, newer.real, older.real, (level.real, slope.real), u, out, wait)
        elif rate.imag > 0:  # it stands for its conjugate too
            _add_mode(pole, newer, older, (2 * level, 2 * slope), u, out, wait)


@kernel
def regressors(channels: Floats, moves: Floats, unsettled: Flags) -> Floats:
    """Rows that hold a level, the transients of each `unsettled` channel, and the responses.

    With the level, the responses to a step at the start span all that a channel can do while its
    input is held, so they serve as its transients.
    """
    transients = responses = 0
    for j in range(len(channels)):
        transients += unsettled[j] * int(channels[j, LAGS] + channels[j, INTEGRATES])
        responses += int(channels[j, GAINS])
    rows = np.zeros((1 + transients + responses, moves.shape[1]))
    rows[0].fill(1)
    transient, response = 1, 1 + transients
    for j in range(len(channels)):
        channel = channels[j]
        order, gains = int(channel[LAGS] + channel[INTEGRATES]), int(channel[GAINS])
        if gains:
            respond(channel, channel[DEAD_TIME], moves[j], rows[response : response + gains])
            response += gains
        if gains and unsettled[j]:
            respond(channel, 0.0, rows[0], rows[transient : transient + order])
            transient += order
    return rows


@kernel
def _filter(noise: tuple[float, ...]) -> tuple[float, float, float, float]:
    """The poles of the drift and of the sensor, the zero that Kalman's filter has between them,
    and the variance of the first drift beyond what that filter would leave, over the errors'."""
    log_time, log_ratio, sensor = noise
    drift, ratio = math.exp(-math.exp(-log_time)), math.exp(log_ratio)
    half = (ratio + 1 + drift**2) / (2 * drift)
    zero = 1 / (half + math.sqrt(half**2 - 1))
    unknown = (ratio / (1 - drift**2) + 1) * zero / drift - 1
    return drift, math.tanh(sensor), zero, max(unknown, 0.0)


@kernel(fastmath={"contract"})
def whiten(noise: tuple[float, ...], signal: Floats, at: Integers, out: Floats) -> float:
    """Put some samples of a signal through the filter that makes this noise white.

    It returns their sum of squares about their mean.
    """
    drift, sensor, zero, _ = _filter(noise)
    white = last = before = total = squares = 0.0
    for t in range(len(at)):
        now = signal[np.uint64(at[t])]  # an unsigned index needs no test for wrapping round
        white = zero * white + (now - (drift + sensor) * last + drift * sensor * before + _TINY)
        out[t], last, before = white, now, last
        total, squares = total + now, squares + now * now
    return max(squares - total**2 / len(at), 0.0)


@kernel
def whitened(
    noise: tuple[float, ...], rows: Floats, y: Floats, at: Integers
) -> tuple[Floats, Floats]:
    """White rows for the drift's first value, for `rows` and for y, and each one's `whiten` sum.

    The first is scaled so that its weight's variance is that of the errors.
    """
    white, spreads = np.empty((len(rows) + 2, len(at))), np.zeros(len(rows) + 2)
    _, _, zero, unknown = _filter(noise)
    fading = math.sqrt(unknown)
    for t in range(len(at)):
        white[0, t], fading = fading, zero * fading + _TINY
    for k in range(len(rows)):
        spreads[k + 1] = whiten(noise, rows[k], at, white[k + 1])
    whiten(noise, y, at, white[-1])
    return white, spreads


@kernel(fastmath={"contract", "reassoc"})
def _products(rows: Floats) -> Floats:
    """rows @ rows.T, which for so few rows is faster than a call to BLAS."""
    result = np.zeros((len(rows), len(rows)))
    for start in range(0, rows.shape[1], _BLOCK):
        for i in range(len(rows)):
            for j in range(i + 1):
                left, right = rows[i, start : start + _BLOCK], rows[j, start : start + _BLOCK]
                total = result[i, j]
                for t in range(len(left)):
                    total += left[t] * right[t]
                result[i, j] = result[j, i] = total
    return result


@kernel
def _sweep(matrix: Floats, k: int, precision: float) -> float:
    """Regress the other variables of a matrix of products on variable k, in place.

    `precision` is that of its weight's prior, over the errors'. After several sweeps their block
    holds the weights' covariance, the rest of their rows the weights, and the other block the
    products of what is left. It returns the log of the pivot.
    """
    pivot = max(matrix[k, k], 0.0) + precision
    matrix[k, k] = 1.0
    for j in range(len(matrix)):
        matrix[k, j] /= pivot
    for i in range(len(matrix)):
        if i != k:
            factor, matrix[i, k] = matrix[i, k], 0.0
            for j in range(len(matrix)):
                matrix[i, j] -= factor * matrix[k, j]
    return math.log(pivot)


@kernel
def sweep_terms(
    matrix: Floats, spreads: Floats, first: int, stop: int, count: int, ridge: float
) -> float:
    """Sweep variables whose weights have priors in inverse proportion to their size.

    It returns what they cost in log likelihood, by Occam's factor.
    """
    cost = 0.0
    for k in range(first, stop):
        precision = ridge * (spreads[k] / count + _FAINTEST**2)
        cost += (_sweep(matrix, k, precision) - math.log(precision)) / 2
    return cost


@kernel
def take_out_own(
    white: Floats, spreads: Floats, ridge: float, shared: Floats, sizes: Floats
) -> tuple[Floats, float]:
    """Regress a stretch's responses and output on the terms that are its own.

    The products of what is left are added to `shared`, and their `spreads` to `sizes`. It returns
    the weights, and the terms' cost.
    """
    products, own = _products(white), len(white) - len(shared)
    # The drift's first value has a standard prior, and the level a flat one.
    cost = (_sweep(products, 0, 1.0) + _sweep(products, 1, 0.0)) / 2
    cost += sweep_terms(products, spreads, 2, own, white.shape[1], ridge)
    for i in range(len(shared)):
        sizes[i] += spreads[own + i]
        for j in range(len(shared)):
            shared[i, j] += products[own + i, own + j]
    return products[:own, own:], cost
