"""Finding the form and the dead time of each channel of one output."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import fft

from controltune.identification.channels import (
    FORMS,
    LAG,
    NO_EFFECT,
    SECOND_ORDER,
    WITH_ZERO,
    Channel,
    Form,
)
from controltune.identification.likelihood import NOISE, Fit, Output, Parts, whiten

# A form whose log evidence is within this of the best goes on to the held-out samples.
_PLAUSIBLE = 10.0
# After a gain of this much, the other channels are judged again.
_REAL_GAIN = 5.0
# On the held-out samples, each further parameter must gain this much in log likelihood.
_PARSIMONY = 2.0
# Errors one step ahead hardly show a wrong gain, so the free run counts too, as this many samples.
_FREE_RUN_SAMPLES = 5


def first_guess(output: Output) -> Parts:
    """A lag for each input, from a start with nearly white noise and from one with much drift."""
    fits, inputs = [], output.u.shape[1]
    for log_ratio in (-6.0, 0.0):
        parts = (*[Channel(NO_EFFECT)] * inputs, Channel(NOISE, (3.0, log_ratio, 0.0)))
        for j in [*range(inputs), *range(inputs - 1)]:
            parts = changed(parts, j, _scan(output, parts, j, LAG))
        fits.append(output.fit(parts))
    return max(fits, key=_evidence).parts


def candidates(output: Output, parts: Parts) -> tuple[Fit, list[list[Fit]]]:
    """The fit with the most evidence and, for each input, a fit with each form in its place."""
    inputs = len(parts) - 1
    output.expect_noise(output.solve(parts).variance)
    best, rivals, settled = output.fit(parts), {}, 0
    for j in itertools.islice(itertools.cycle(range(inputs)), 3 * inputs):
        rivals[j] = _each_form(output, best, j)
        winner = max(rivals[j], key=_evidence)
        settled = 1 if winner.evidence > best.evidence + _REAL_GAIN else settled + 1
        best = winner
        if settled == inputs:
            break
    return best, list(rivals.values())


def choose(output: Output, best: Fit, rivals: list[list[Fit]], used: int) -> Fit:
    """Of each channel's plausible forms, that which best predicts the samples after `used`."""

    def held_out_loss(fit: Fit) -> float:
        parts = output.fit(fit.parts, used).parts
        errors = output.errors(parts, used)
        one_step, free_run = (
            math.log(np.mean(values[used:] ** 2) + output.ridge) / 2
            for values in (whiten(parts[-1], errors), errors)
        )
        size = sum(part.form.size for part in parts)
        return (len(errors) - used) * one_step + _FREE_RUN_SAMPLES * free_run + _PARSIMONY * size

    if used == len(output.y):
        return best
    chosen, least_loss = best, held_out_loss(best)
    for j, fits in enumerate(rivals):
        before, enough = chosen, max(map(_evidence, fits)) - _PLAUSIBLE
        for fit in fits:
            if fit.evidence >= enough and fit.parts[j].form != before.parts[j].form:
                if before is not best:
                    fit = output.fit(changed(before.parts, j, fit.parts[j]))
                if (loss := held_out_loss(fit)) < least_loss:
                    chosen, least_loss = fit, loss
    return chosen


def changed(parts: Parts, j: int, part: Channel) -> Parts:
    return (*parts[:j], part, *parts[j + 1 :])


def _evidence(fit: Fit) -> float:
    return fit.evidence


def _each_form(output: Output, best: Fit, j: int) -> list[Fit]:
    fits: dict[Form, Fit] = {}
    for form in FORMS:
        tried = [best] if form == best.parts[j].form else []
        if form == NO_EFFECT:
            starts = [Channel(form)]
        elif form == WITH_ZERO:
            # Without the zero, an inverse response looks like dead time.
            dead_time, *shape = fits[SECOND_ORDER].parts[j].parameters
            starts = [Channel(form, (share * dead_time, *shape)) for share in (1, 0.4)]
        else:
            starts = [_scan(output, best.parts, j, form)]
        tried += [output.fit(changed(best.parts, j, start)) for start in starts]
        fits[form] = max(tried, key=_evidence)
    return list(fits.values())


def _scan(output: Output, parts: Parts, j: int, form: Form) -> Channel:
    """The channel of this form, on a grid of poles and at every whole dead time, that explains
    most of what the other channels leave. The likelihood has many local maxima in the dead time."""
    others = whiten(parts[-1], output.regressors(changed(parts, j, Channel(NO_EFFECT))))
    basis = np.linalg.qr(others[:-1].T)[0].T
    delays = int(output.max_delay) + 1
    length = fft.next_fast_len(len(output.u) + delays, real=True)
    spread = np.zeros((len(basis) + 2, length))
    unexplained = others[-1] - (basis @ others[-1]) @ basis
    spread[:, output.rows] = np.vstack([np.ones_like(unexplained), unexplained, basis])
    spectra = fft.rfft(spread)

    log_times = np.arange(0, math.log(len(output.u) / 2), 0.6).tolist()
    shapes = itertools.product(*[log_times, [-1.6, -0.2, 0.7]][: form.lags])
    scored = []
    for shape in shapes:
        response = whiten(parts[-1], output.response(j, Channel(form, (0.0, *shape)))[0])
        energy = fft.irfft(spectra[0] * fft.rfft(response**2, length).conj(), length)[:delays]
        products = fft.irfft(spectra[1:] * fft.rfft(response, length).conj(), length)[:, :delays]
        own = np.maximum(energy - np.sum(products[1:] ** 2, axis=0), 1e-6 * energy.max() + 1e-300)
        explained = products[0] ** 2 / own
        scored.append((explained.max(), (float(explained.argmax()), *shape)))
    return Channel(form, max(scored)[1])
