"""Finding the form and the dead time of each channel of one output."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from controltune.identification import kernels
from controltune.identification.channels import (
    FORMS,
    LAG,
    NO_EFFECT,
    SECOND_ORDER,
    WITH_ZERO,
    Channel,
    Form,
)
from controltune.identification.likelihood import NOISE, Fit, Output, Parts, Stretch, changed
from controltune.identification.records import Flags
from oocopula.toolkit.checks import Floats

# A form whose log evidence is within this of the best goes on to the held-out samples.
_PLAUSIBLE = 10.0
# With no held-out samples to choose, a form must beat a plain lag by this much.
_CLEAR = 3.0
# After a gain of this much, the other channels are judged again.
_REAL_GAIN = 5.0
# On the held-out samples, each further parameter must gain this much in log likelihood.
_PARSIMONY = 2.0
# Errors one step ahead hardly show a wrong gain, so the free run counts too, as this many samples.
_FREE_RUN_SAMPLES = 5


class Trial(NamedTuple):
    """A fit to the samples that are not held out, with its errors on the others."""

    errors: list[Floats]  # of the free run, at every sample of each stretch
    free_run: Floats
    one_step: Floats


def first_guess(output: Output) -> Parts:
    """A lag for each input, from a start with nearly white noise and from one with much drift."""
    fits, inputs = [], len(output.max_delays)
    for log_ratio in (-6.0, 0.0):
        parts = (*[Channel(NO_EFFECT)] * inputs, Channel(NOISE, (3.0, log_ratio, 0.0)))
        for j in [*range(inputs), *range(inputs - 1)]:
            parts = changed(parts, j, _Scan(output, parts, j).best(LAG))
        fits.append(output.fit(parts))
    return max(fits, key=_evidence).parts


def clear_delays(output: Output, parts: Parts) -> list[float]:
    """Each channel's delay, or 0 for one that may be no more than the best match to the noise."""
    whole = output.solve(parts).log_likelihood
    losses = (
        whole - output.solve(changed(parts, j, Channel(NO_EFFECT))).log_likelihood
        for j in range(len(parts) - 1)
    )
    return [p.delay if loss > _PLAUSIBLE else 0.0 for p, loss in zip(parts, losses, strict=False)]


def candidates(output: Output, parts: Parts) -> tuple[Fit, list[list[Fit]]]:
    """The fit with the most evidence and, for each input, a fit with each form in its place."""
    inputs = len(parts) - 1
    best, rivals, settled = output.fit(parts), {}, 0
    for j in itertools.islice(itertools.cycle(range(inputs)), 3 * inputs):
        rivals[j] = _each_form(output, best, j)
        winner = max(rivals[j], key=_evidence)
        settled = 1 if winner.evidence > best.evidence + _REAL_GAIN else settled + 1
        best = winner
        if settled == inputs:
            break
    return best, list(rivals.values())


def try_out(output: Output, parts: Parts, tested: list[Flags]) -> Trial:
    """Fit these forms without the `tested` samples, and predict those, or all if there are none."""
    training = output.only([~flags for flags in tested])
    parts = training.fit(parts).parts
    errors, free_run, one_step = training.free_run_errors(parts), [], []
    for stretch, error, flags in zip(output.stretches, errors, tested, strict=True):
        shown = flags[stretch.at] if training.samples < output.samples else slice(None)
        free_run.append(error[stretch.at][shown])
        one_step.append(stretch.whiten(parts[-1], error)[shown])
    return Trial(errors, np.concatenate(free_run), np.concatenate(one_step))


def choose(output: Output, best: Fit, rivals: list[list[Fit]], tested: list[Flags]) -> Fit:
    """Of each channel's plausible forms, that which best predicts the `tested` samples."""

    def held_out_loss(fit: Fit) -> float:
        trial = try_out(output, fit.parts, tested)
        one_step, free_run = (
            math.log(np.mean(errors**2) + output.ridge) / 2
            for errors in (trial.one_step, trial.free_run)
        )
        size = sum(part.form.size for part in fit.parts)
        return len(trial.one_step) * one_step + _FREE_RUN_SAMPLES * free_run + _PARSIMONY * size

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


def plainest(output: Output, best: Fit, rivals: list[list[Fit]]) -> Fit:
    """The fit with a first-order channel wherever another form is not clearly better."""
    chosen = best
    for j, fits in enumerate(rivals):
        lag = fits[FORMS.index(LAG)]
        close = lag.evidence > max(map(_evidence, fits)) - _CLEAR
        if close and best.parts[j].form not in (LAG, NO_EFFECT):
            chosen = output.fit(changed(chosen.parts, j, lag.parts[j]))
    return chosen


def with_slow_tails(output: Output, best: Fit, rivals: list[list[Fit]]) -> tuple[Fit, list[Fit]]:
    """For each input, a fit with a slow tail and a further lag, and the best of these and `best`.

    Such a mode is far from the others, which take the tail for drift.
    """
    tails = []
    for j, fits in enumerate(rivals):
        delay, log_time = fits[FORMS.index(LAG)].parts[j].parameters
        # Its slower pole is eight times as slow as the other.
        start = Channel(WITH_ZERO, (delay, log_time + 0.7, 0.5), lag_share=0.45)
        tails.append(output.fit(changed(best.parts, j, start), best.evidence))
        best = max(best, tails[-1], key=_evidence)
    return best, tails


def _evidence(fit: Fit) -> float:
    return fit.evidence


def _each_form(output: Output, best: Fit, j: int) -> list[Fit]:
    fits: dict[Form, Fit] = {}
    scan = _Scan(output, best.parts, j)
    for form in FORMS:
        if form == NO_EFFECT:
            starts = [Channel(form)]
        elif form == WITH_ZERO:
            # Without the zero, an inverse response looks like dead time.
            plain = fits[SECOND_ORDER].parts[j]
            delays = (math.log1p(share * plain.delay) for share in (1, 0.4))
            starts = [Channel(form, (delay, *plain.parameters[1:])) for delay in delays]
        else:
            starts = [scan.best(form)]
        tried = [best] if form == best.parts[j].form else []
        tried += [output.fit(changed(best.parts, j, start), best.evidence) for start in starts]
        fits[form] = max(tried, key=_evidence)
    return list(fits.values())


class _Scan:
    """A search for channel j on a grid of poles and at every whole dead time, in what the other
    channels leave unexplained. The likelihood has many local maxima in the dead time."""

    def __init__(self, output: Output, parts: Parts, j: int) -> None:
        self._stretches, self._noise, self._j = output.stretches, parts[-1], j
        self._delays = int(output.max_delays[j]) + 1
        self._log_times = np.arange(0, math.log(output.longest), 0.8).tolist()
        others = changed(parts, j, Channel(NO_EFFECT))
        self._spectra = [self._transforms(stretch, others) for stretch in output.stretches]

    def best(self, form: Form) -> Channel:
        scored = []
        for shape in itertools.product(*[self._log_times, [-1.6, -0.2, 0.7]][: form.lags]):
            explained = self._explained(Channel(form, (0.0, *shape)))
            scored.append((explained.max(), (math.log1p(explained.argmax()), *shape)))
        return Channel(form, max(scored)[1])

    def _length(self, stretch: Stretch) -> int:
        return int(fft.next_fast_len(len(stretch.y) + self._delays, real=True))

    def _transforms(self, stretch: Stretch, others: Parts) -> Floats:
        """Those of 1 at each sample, of what is unexplained, and of a basis for the regressors."""
        white, _ = stretch.whitened(others)
        basis = linalg.orth(white[1:-1].T, 1e-9).T
        unexplained = white[-1] - (basis @ white[-1]) @ basis
        spread = np.zeros((len(basis) + 2, self._length(stretch)))
        spread[:, stretch.at] = np.vstack([np.ones_like(unexplained), unexplained, basis])
        return fft.rfft(spread)

    def _explained(self, channel: Channel) -> Floats:
        """The sum of squares that the channel would explain, at each dead time."""
        match, energy, own = np.zeros((3, self._delays))
        for stretch, spectra in zip(self._stretches, self._spectra, strict=True):
            samples, length = len(stretch.y), self._length(stretch)
            response, white = np.zeros((1, samples)), np.empty(samples)
            kernels.respond(np.array(channel.row), 0.0, stretch.moves[self._j], response)
            kernels.whiten(self._noise.parameters, response[0], np.arange(samples), white)
            squares, values = fft.rfft([white**2, white], length).conj()
            products = spectra * values
            products[0] = spectra[0] * squares
            sums = fft.irfft(products, length)[:, : self._delays]
            match, energy = match + sums[1], energy + sums[0]
            own += sums[0] - np.sum(sums[2:] ** 2, axis=0)
        return match**2 / np.maximum(own, 1e-6 * energy.max() + 1e-300)
