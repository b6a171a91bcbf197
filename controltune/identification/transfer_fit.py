"""A `TransferModel` from a record of inputs and outputs, one output at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.signal import correlate

from controltune.identification import posterior, records, structure, timeline
from controltune.identification.channels import Channel
from controltune.identification.likelihood import Output, Parts, whiten
from controltune.identification.transfer_model import PLANT_KEYS, TransferModel
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

DRAWS = 500
# Standard normal scores beyond this are taken as evidence against the model's assumptions.
_SIGNIFICANT = 4.5
# A free run within this share of an output's standard deviation leaves nothing to warn of.
_NEGLIGIBLE = 0.01
# A held-out error of this many times the fitted one is a reason for caution.
_WORSE = 4.0


class _Row(NamedTuple):
    """What is learned of one output. Each of the `plants` is its numerators, denominators and
    dead times, and the first is the model."""

    forms: list[str]
    plants: list[dict[str, Any]]
    noise: float
    predicted: Floats
    errors: tuple[float, float, float, float]
    cautions: list[str]
    refusal: str


def fit(
    record: records.Record, hold_out: float, max_dead_time: float | None, seed: checks.Seed
) -> TransferModel:
    """See `identify`."""
    line, rng = timeline.from_record(record), checks.generator(seed)
    fitted = round(len(line.u) * (1 - hold_out))
    timeline.check(line, record, fitted)
    sample_time = record.sample_time or 1.0
    longest = max(stretch.stop - stretch.start for stretch in line.stretches)
    max_delay = min(longest / 8, 100)
    if max_dead_time is not None:
        limit = longest * sample_time / 2
        max_delay = max(checks.real("max_dead_time", max_dead_time, 0, limit) / sample_time, 0.1)
    rows = [
        _fit_output(line, i, record, fitted, max_delay, rng) for i in range(len(record.state_names))
    ]
    model, *draws = (
        {key: [row.plants[k][key] for row in rows] for key in PLANT_KEYS} for k in range(1 + DRAWS)
    )
    free_run, constant, one_step, no_change = np.transpose([row.errors for row in rows])
    return TransferModel(
        numerator=model["numerator"],
        denominator=model["denominator"],
        dead_time=np.array(model["dead_time"]),
        forms=[row.forms for row in rows],
        noise=np.array([row.noise for row in rows]),
        sample_time=sample_time,
        samples=fitted,
        output_names=record.state_names,
        input_names=record.input_names,
        caution=" ".join(text for row in rows for text in row.cautions),
        refusal=" ".join(row.refusal for row in rows if row.refusal),
        held_out=records.PredictionError(
            one_step, no_change, free_run, len(line.u) - fitted, constant
        )
        if fitted < len(line.u)
        else None,
        input_range=np.array([line.u.min(axis=0), line.u.max(axis=0)]),
        draws=draws,
        measured=line.y,
        predicted=np.column_stack([row.predicted for row in rows]),
    )


def _fit_output(
    line: timeline.Timeline,
    i: int,
    record: records.Record,
    fitted: int,
    max_delay: float,
    rng: np.random.Generator,
) -> _Row:
    y, name, sample_time = line.y[:, i], record.state_names[i], record.sample_time or 1.0
    y_size, u_sizes = np.nanstd(y), line.u.std(axis=0)

    def output_at(rows: Any) -> Output:
        scaled = (y[rows] - np.nanmean(y)) / y_size
        return Output(scaled, line.u / u_sizes, rows, line.stretches, max_delay)

    def in_units(parts: Parts, gains: list[Floats]) -> dict[str, Any]:
        channels = zip(parts[:-1], gains, y_size / u_sizes, strict=True)
        return {
            "numerator": [one.numerator(gain * size, sample_time) for one, gain, size in channels],
            "denominator": [one.denominator(sample_time) for one in parts[:-1]],
            "dead_time": [round(one.dead_time, 3) * sample_time for one in parts[:-1]],
        }

    rows = np.flatnonzero(~np.isnan(y))
    guess = structure.first_guess(output_at(rows))
    rows = timeline.explained_rows(line, rows, [part.dead_time for part in guess[:-1]])
    used = int(np.searchsorted(rows, fitted))
    if fitted < len(y) and len(rows) - used < 5:
        raise ValueError(
            f"{name} has only {len(rows) - used} held-out sample(s), too few to test a model on;"
            " raise hold_out, or set it to 0"
        )
    output = output_at(rows)
    best, rivals = structure.candidates(output, guess)
    chosen = structure.choose(output, best, rivals, used)
    parts, solution = chosen.parts, output.solve(chosen.parts)
    drawn = posterior.draws(output, best, chosen, rivals, DRAWS, rng)
    # Each output's draws are then paired with the others' at random.
    drawn = [drawn[k] for k in rng.permutation(DRAWS)]

    trained = output.fit(parts, used).parts
    errors = output.errors(trained, used)
    predicted = np.full(len(y), np.nan)
    predicted[rows] = y[rows] - y_size * errors
    tested = slice(used if used < len(rows) else 1, None)
    compared = [
        errors[tested],
        output.y[tested] - output.y[tested].mean(),
        whiten(trained[-1], errors)[tested],
        np.diff(output.y, prepend=np.nan)[tested],
    ]
    refusal, untested = _against_a_constant(output, parts, errors, tested, name)
    cautions = [untested or _worse_held_out(errors, used, name), _misfit(output, parts, name)]
    for j, input_name in enumerate(record.input_names):
        effects = [_effect(one[j], gains[j], len(y) / 4) for one, gains in drawn]
        cautions.append(_doubt(parts[j], effects, max_delay, f"{input_name} on {name}"))
    return _Row(
        [part.form.name for part in parts[:-1]],
        [in_units(*plant) for plant in [(parts, output.gains(parts, solution.terms)), *drawn]],
        y_size * np.sqrt(solution.variance),
        predicted,
        tuple(y_size * np.sqrt(np.mean(values**2)) for values in compared),
        [text for text in cautions if text],
        refusal,
    )


def _against_a_constant(
    output: Output, parts: Parts, errors: Floats, tested: slice, name: str
) -> tuple[str, str]:
    """A refusal and a caution, either or both empty."""
    y, whole_errors = output.y[tested], output.errors(parts, len(output.y))
    worse = f"The model predicts {name} no better than a constant does"
    if not any(part.form.gains for part in parts):
        return f"{worse}: no input was found to move it within max_dead_time.", ""
    if whole_errors.std() >= records.NO_BETTER * output.y.std():
        return f"{worse}.", ""
    if np.sqrt(np.mean(errors[tested] ** 2)) < records.NO_BETTER * y.std():
        return "", ""
    if (y - errors[tested]).std() < whole_errors.std():
        return "", f"The inputs move {name} too little in the held-out samples to test the model."
    if errors[tested].std() >= records.NO_BETTER * y.std():
        return f"{worse}, on the held-out samples.", ""
    return "", f"In the held-out samples, {name} drifts far from the level that is predicted."


def _worse_held_out(errors: Floats, used: int, name: str) -> str:
    if used == len(errors):
        return ""
    held_out, fitted = np.sqrt(np.mean(errors[used:] ** 2)), errors[:used].std()
    if held_out < max(_WORSE * fitted, _NEGLIGIBLE):
        return ""
    return (
        f"The error in {name} is {held_out / fitted:.0f} times as large on the held-out samples as"
        " on the others, so the plant may lie outside the uncertainty. It may be nonlinear or"
        " drifting, or the record may be too short."
    )


def _misfit(output: Output, parts: Parts, name: str) -> str:
    """What the errors one step ahead say against the forms of the channels and of the noise."""
    if output.errors(parts, len(output.y)).std() < _NEGLIGIBLE:
        return ""
    errors = output.solve(parts).innovations
    count, lags = len(errors), int(output.max_delay) + 10

    def related(signal: Floats, lags: slice) -> bool:
        products = correlate(errors, signal - signal.mean())[count - 1 :][lags]
        return np.abs(products).max() > _SIGNIFICANT * errors.std() * signal.std() * np.sqrt(count)

    inputs = output.u[output.rows].T
    if any(related(u, slice(lags)) for u in (*whiten(parts[-1], inputs), *np.diff(inputs))):
        return (
            f"The errors in {name} still depend on the inputs, so the plant may lie outside the"
            " uncertainty. It may be nonlinear, or of higher order."
        )
    if related(errors, slice(1, 20)):
        return (
            f"The disturbance on {name} is not the noise and drift that the fit assumes, so the"
            " plant may lie outside the uncertainty."
        )
    return ""


def _effect(channel: Channel, gains: Floats, time: float) -> float:
    """The step response at one time."""
    return float(gains @ channel.steps(np.array([time - channel.dead_time]))[: len(gains), 0])


def _doubt(channel: Channel, effects: list[float], max_delay: float, names: str) -> str:
    if channel.dead_time > max(0.95 * max_delay, 1):
        return f"The dead time of {names} is the longest that was tried: raise max_dead_time."
    low, high = np.quantile(effects, [0.025, 0.975])
    if channel.form.gains and low < 0 < high:
        return f"The record leaves even the sign of the lasting effect of {names} in doubt."
    return ""
