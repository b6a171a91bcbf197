"""How a fit to one output does on the held-out samples, and what its errors say against it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import fft

from controltune.identification import structure
from controltune.identification.findings import NO_BETTER, SIGNIFICANT, Finding, found
from controltune.identification.output_fit import OutputFit, Row
from controltune.identification.timeline import Timeline
from controltune.identification.transfer import Transfer, either_sign
from oocopula.toolkit.checks import Floats

# A free run within this share of an output's standard deviation leaves nothing to warn of.
_NEGLIGIBLE = 0.01
# A held-out error of this many times the fitted one is a reason for caution.
_WORSE = 4.0
# A free run that moves by less than this share of the output's standard deviation has settled.
_SETTLED = 0.1
_FEWEST_TESTED = 5


class Diagnosis(NamedTuple):
    """The free run, root mean square errors on the held-out samples, and the findings."""

    predicted: Floats
    one_step: float
    no_change: float
    free_run: float
    constant: float
    findings: list[Finding]


def diagnose(line: Timeline, i: int, fit: OutputFit, draws: list[Row]) -> Diagnosis:
    """Test the fit to output i."""
    output, name = fit.output, fit.name
    trial = structure.try_out(output, fit.parts, fit.tested)
    if len(trial.free_run) < _FEWEST_TESTED:
        raise ValueError(
            f"{name} has only {len(trial.free_run)} held-out sample(s), too few to test a model on;"
            " raise hold_out, or set it to 0"
        )
    predicted, tested, changes, moved, trained = np.full(len(line.y), np.nan), [], [], [], []
    for place, stretch, errors in zip(fit.places, output.stretches, trial.errors, strict=True):
        at = stretch.at
        predicted[place][at] = line.y[place, i][at] - fit.size * errors[at]
        held = line.tested[place][at]
        shown = held | ~line.tested.any()
        if shown.any():
            tested.append(_centred(stretch.y[at][shown]))
            moved.append(_centred((stretch.y - errors)[at][shown]))
        changes.append(np.diff(stretch.y[at])[shown[1:]])
        trained.append(errors[at][~held])
    y, run = np.concatenate(tested), np.concatenate(moved)
    pairs = zip(output.stretches, output.free_run_errors(fit.parts), strict=True)
    error = float(np.concatenate([_centred(errors[s.at]) for s, errors in pairs]).std())

    findings = _against_a_constant(fit, error, y, run, trial.free_run)
    if not findings and line.tested.any():
        ratio = _rms(trial.free_run) / (np.concatenate(trained).std() + 1e-300)
        if ratio >= _WORSE and _rms(trial.free_run) >= _NEGLIGIBLE:
            findings += found("worse held out", signal=name, ratio=ratio)
    if error >= _NEGLIGIBLE:
        findings += _misfit(fit, line.input_names)
    for j, input_name in enumerate(line.input_names):
        findings += _doubt(fit, j, [row[j] for row in draws], input_name, line.sample_time)
    compared = trial.one_step, np.concatenate(changes), trial.free_run, y
    one_step, no_change, free_run, constant = (fit.size * _rms(values) for values in compared)
    return Diagnosis(predicted, one_step, no_change, free_run, constant, findings)


def _against_a_constant(
    fit: OutputFit, error: float, y: Floats, run: Floats, errors: Floats
) -> list[Finding]:
    """`error` is the size of the free run's over the whole record. The rest are held-out samples:
    the output and the free run, each about its mean, and the free run's errors."""
    if not any(part.form.gains for part in fit.parts):
        return found("no input", signal=fit.name)
    spread = np.concatenate([_centred(s.y[s.at]) for s in fit.output.stretches]).std()
    if error >= NO_BETTER * spread:
        return found("no better", signal=fit.name)
    if _rms(errors) < NO_BETTER * y.std():
        return []
    if run.std() < max(error, _SETTLED * spread):
        return found("untested", signal=fit.name)
    if (y - run).std() < NO_BETTER * y.std():
        return found("drift", signal=fit.name)
    # Most of a step's response may come in the held-out samples, which no fit could then foresee.
    return [] if fit.stepped else found("no better held out", signal=fit.name)


def _misfit(fit: OutputFit, input_names: tuple[str, ...]) -> list[Finding]:
    """What the errors one step ahead say against the forms of the channels and of the noise."""
    errors, stretches, noise = fit.solution.errors, fit.output.stretches, fit.parts[-1]
    for j, name in enumerate(input_names):
        lags = int(fit.parts[j].delay) + min(int(fit.output.max_delays[j]), 100) + 10
        white = [s.whiten(noise, s.moves[j]) for s in stretches]
        changes = [np.diff(s.moves[j], prepend=s.moves[j, 0])[s.at] for s in stretches]
        scores = np.maximum(*(_scores(errors, np.concatenate(u))[:lags] for u in (white, changes)))
        if scores.max() > SIGNIFICANT:
            kind = "misfit" if scores.argmax() else "feedthrough"
            return found(kind, signal=fit.name, input=name)
    if _scores(errors, errors)[1:20].max() > SIGNIFICANT:
        return found("disturbance", signal=fit.name)
    return []


def _scores(errors: Floats, signal: Floats) -> Floats:
    """The size of the errors' correlation with a signal at each lag, as a standard normal score."""
    length = fft.next_fast_len(2 * len(errors), real=True)
    later, earlier = fft.rfft([errors, _centred(signal)], length)
    products = fft.irfft(later * earlier.conj(), length)[: len(errors)]
    return np.abs(products) / (errors.std() * signal.std() * np.sqrt(len(errors)) + 1e-300)


def _doubt(
    fit: OutputFit, j: int, drawn: list[Transfer], input_name: str, sample_time: float
) -> list[Finding]:
    if fit.parts[j].delay > max(0.95 * fit.output.max_delays[j], 1):
        return found("longest dead time", signal=fit.name, input=input_name)
    # A gain's sign may hang on what comes long after the record, so a step response decides.
    late = np.array([fit.output.samples * sample_time / 4])
    if (
        fit.parts[j].form.gains
        and either_sign([one.gain for one in drawn])
        and either_sign([one.step(late + one.dead_time)[0] for one in drawn])
    ):
        return found("sign", signal=fit.name, input=input_name)
    return []


def _centred(values: Floats) -> Floats:
    return values - values.mean()


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
