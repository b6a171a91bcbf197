"""An `IdentifiedModel` from a record of measured states, by VARX least squares."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from controltune.identification import findings, records
from controltune.identification.findings import SIGNIFICANT, Finding, found
from controltune.identification.records import Flags, Record
from controltune.identification.state_model import IdentifiedModel
from oocopula.learning.regression import LinearFit, regress
from oocopula.toolkit.checks import Floats

MAX_SIGNALS = 200
# Sensor noise makes each residual oppose the last, by a standard normal score. Past the first of
# these the standard errors allow for its bias, and past the second the fit corrects it.
_SUSPECTED, _SENSOR_NOISE = 1.5, 3.5


class _Method(NamedTuple):
    offset: bool
    measurement_noise: bool


def fit(
    record: Record, offset: bool | None, measurement_noise: bool | None, hold_out: float
) -> IdentifiedModel:
    """See `identify`."""
    if record.x.shape[1] + record.u.shape[1] > MAX_SIGNALS:
        raise ValueError(
            f"x and u may have {MAX_SIGNALS} columns in all, with a row for each sample, but"
            f" their shapes are {record.x.shape} and {record.u.shape}"
        )
    tested = records.held_out(np.bincount(record.log).tolist(), hold_out)
    fitted = record.part(~tested) if tested.any() else record
    method, unasked = _Method(bool(offset), bool(measurement_noise)), []
    estimate, doubts = _regress(fitted, method)
    if offset is None and any(doubt.kind == "needs offset" for doubt in doubts):
        method, unasked = method._replace(offset=True), found("given offset")
        estimate, doubts = _regress(fitted, method)

    scores = estimate.autocorrelations(1) * np.sqrt(len(estimate.residuals))
    if measurement_noise is None and np.any(scores < -_SENSOR_NOISE):
        # Where the last sample says too little of this one, the correction fails or is useless.
        with suppress(ValueError):
            corrected = method._replace(measurement_noise=True)
            better, left = _regress(fitted, corrected)
            model = _model(record, tested, corrected, better, left + unasked + found("corrected"))
            if not model.refusal:
                return model
    if measurement_noise is None and np.any(suspected := scores < -_SUSPECTED):
        bias = suspected[:, None] * estimate.attenuation()
        estimate = estimate._replace(standard_errors=np.hypot(estimate.standard_errors, bias))
    return _model(record, tested, method, estimate, doubts + unasked)


def _regress(record: Record, method: _Method) -> tuple[LinearFit, list[Finding]]:
    """The matrix [A B], and what the residuals say against its standard errors."""
    states, signals = record.x.shape[1], np.hstack([record.x, record.u])
    follows = record.follows
    after = np.flatnonzero(follows)
    if method.measurement_noise:
        after = after[follows[after - 1]]
    regressors, width = signals[after - 1], signals.shape[1]
    if len(after) < (needed := width + method.offset * len(record.log_names) + 3):
        raise ValueError(
            f"{states} state(s) and {width - states} input(s) need at least {needed} steps from"
            f" one sample to the next, but the record has {len(after)}"
        )
    labels = records.labels("state", record.x_names) + records.labels("input", record.input_names)
    records.check_movement(labels, regressors)
    instruments = None
    if method.measurement_noise:
        instruments = np.hstack([signals[after - 2], record.u[after - 1]])
    with records.naming_collinear(labels):
        groups = record.log[after] if method.offset else None
        estimate = regress(record.x[after], regressors, groups, instruments)
    return estimate, _doubts(estimate, regressors, method)


def _doubts(estimate: LinearFit, regressors: Floats, method: _Method) -> list[Finding]:
    if not method.offset and np.any(np.abs(estimate.intercept_scores(regressors)) > SIGNIFICANT):
        return found("needs offset")
    lag = 2 if method.measurement_noise else 1
    correlations = estimate.autocorrelations(lag)
    if np.all(np.abs(correlations) < SIGNIFICANT * np.sqrt(lag / len(regressors))):
        return []
    worst = float(correlations[np.abs(correlations).argmax()])
    kind = "sensor noise" if worst < 0 and not method.measurement_noise else "not white"
    return found(kind, lag=lag, correlation=worst)


def _model(
    record: Record, tested: Flags, method: _Method, estimate: LinearFit, doubts: list[Finding]
) -> IdentifiedModel:
    errors, states = estimate.standard_errors, record.x.shape[1]
    if len(record.log_names) > 1:
        disagreements, reach = _disagreements(record, method, estimate.coefficients)
        doubts, errors = disagreements + doubts, np.hypot(errors, reach)
    offsets = np.zeros((len(record.log_names), states))
    offsets[: len(estimate.intercepts)] = estimate.intercepts
    model = IdentifiedModel(
        A=estimate.coefficients[:, :states],
        B=estimate.coefficients[:, states:],
        A_se=errors[:, :states],
        B_se=errors[:, states:],
        offset=offsets[0],
        residual_sd=estimate.residual_sd,
        samples=int(np.sum(~tested)),
        sample_time=record.sample_time,
        state_names=record.x_names,
        input_names=record.input_names,
        findings=tuple(doubts),
        caution=findings.caution(doubts),
        held_out=None,
        record=record,
        tested=tested,
        offsets=offsets,
        correlations=estimate.correlations,
    )
    if not tested.any():
        return model
    # Each test starts from the last sample that was fitted.
    return replace(model, held_out=model.error_on(record.part(tested | np.roll(tested, -1))))


def _disagreements(record: Record, method: _Method, pooled: Floats) -> tuple[list[Finding], Floats]:
    """For each state, the entry of [A B] on which fits to single logs differ most, if they do.

    With them comes each entry's distance to the furthest of those fits, or 0 where they agree.
    """
    fits = {}
    for k, name in enumerate(record.log_names):
        with suppress(ValueError):  # a log that cannot be fitted alone contradicts nothing
            alone = replace(record.part(record.log == k), log_names=(name,))
            fits[name] = _regress(replace(alone, log=alone.log - k), method)[0]
    if len(fits) < 2:
        return [], np.zeros_like(pooled)
    values = np.array([one.coefficients for one in fits.values()])
    rounding = 1e-9 * np.outer(
        record.x.std(axis=0), 1 / np.hstack([record.x, record.u]).std(axis=0)
    )
    errors = np.array([one.standard_errors for one in fits.values()]) + rounding
    scores = np.abs(values[:, None] - values) / np.hypot(errors[:, None], errors)
    worst, names, results = scores.max(axis=(0, 1)), list(fits), []
    for i, j in enumerate(worst.argmax(axis=1)):
        if worst[i, j] > SIGNIFICANT:
            pair = np.unravel_index(scores[..., i, j].argmax(), scores.shape[:2])
            results += found(
                "disagreement",
                signal=record.x_names[i],
                input=(*record.x_names, *record.input_names)[j],
                quantity="coefficient",
                logs=[names[k] for k in pair],
                values=[float(values[k, i, j]) for k in pair],
            )
    return results, np.where(worst > SIGNIFICANT, np.abs(values - pooled).max(axis=0), 0)
