"""Time-domain characteristics of a step response (Table 3.1 of the thesis)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocopula.toolkit import checks
from oocopula.toolkit.arrays import as_writable
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.frames import same_rows
from oocopula.toolkit.jit import kernel
from oocopula.toolkit.results import Result

Final = float | Literal["last"]

METRICS = ("rise_time", "settling_time", "overshoot", "undershoot", "iae", "ise", "peak_error")
# The first four describe one step, and the others the whole run.
STEP_METRICS = METRICS[:4]
SHORTEST_STRETCH = 3

# A response has settled only if it stays in the band for this share of the record. Otherwise a
# ramp or an oscillation that happens to end inside the band would be given a settling time.
_HOLD = 0.05


@dataclass(frozen=True, repr=False)
class StepMetrics(Result):
    """What `step_metrics` measures. Times are in the units of `t`.

    Attributes
    ----------
    rise_time : float
        From first covering 10% of the step to first covering 90%; inf if it never does.
    settling_time : float
        Until the error stays within the band; inf unless it stays for the last 5% of the record.
    overshoot, undershoot : float
        The furthest it goes past `final`, and back past `initial`, as proportions of the step.
    iae, ise, peak_error : float
        The absolute error's integral, its square's integral, and its maximum.
    """

    rise_time: float
    settling_time: float
    overshoot: float
    undershoot: float
    iae: float
    ise: float
    peak_error: float


def step_metrics(
    t: ArrayLike,
    y: ArrayLike,
    *,
    initial: float | None = None,
    final: Final = 0.0,
    band: float = 0.02,
) -> StepMetrics:
    """Measure a response that steps from `initial` to `final`, interpolating between samples.

    Parameters
    ----------
    t, y : array
        Increasing times, and one output at each. If `y` holds NaN or inf, every metric is inf.
    initial : float, optional
        The level before the step, by default `y[0]`. Give it if the response jumps at `t[0]`, as
        that of a system with direct feedthrough does.
    final : float or "last"
        The target. "last" is MATLAB's convention: the last sample is the final value and the band
        is a share of the peak error, so that every finite response settles.
    band : float
        The share of the step within which the error has settled. With no step it is a share of the
        peak error, and the rise time, overshoot and undershoot are 0.

    Returns
    -------
    StepMetrics

    Examples
    --------
    >>> t = np.linspace(0, 10, 1001)
    >>> round(step_metrics(t, np.exp(-t)).settling_time, 3)
    3.912
    """
    same_rows(t=t, y=y)
    times = checks.array("t", t).squeeze()
    response = checks.array("y", y, infinite=True, nan=True).squeeze()
    if times.ndim != 1 or not times.size or np.any(np.diff(times) <= 0):
        raise ValueError("t must be two or more times, in increasing order")
    if response.shape != times.shape:
        raise ValueError(
            f"y must be one output with a value at each of the {times.size} times,"
            f" not of shape {np.shape(y)}"
        )
    check_convention(final, band)
    before = response[0] if initial is None else checks.array("initial", initial, 0)
    metrics, about_last = np.empty(len(METRICS)), final == "last"
    level = 0.0 if about_last else float(final)
    signals = as_writable(times), as_writable(response)
    _measure_step(*signals, float(before), level, about_last, float(band), 0.0, metrics)
    return StepMetrics(*metrics.tolist())


def step_features(
    t: Floats, y: Floats, *, final: Final = 0.0, band: float = 0.02, hold_band: ArrayLike = 0.0
) -> Floats:
    """`step_metrics` in bulk: from (runs, samples, outputs) to (runs, outputs, `METRICS`).

    An output that has no step settles within its `hold_band`, if that is above 0.
    """
    check_convention(final, band)
    features, about_last = np.empty((y.shape[0], y.shape[2], len(METRICS))), final == "last"
    level, holds = 0.0 if about_last else float(final), np.full(y.shape[2], hold_band, float)
    _measure_runs(
        as_writable(t), as_writable(y.mT), level, about_last, float(band), holds, features
    )
    return features


def event_features(
    t: Floats,
    error: Floats,
    reference: Floats,
    events: NDArray[np.bool_],
    band: float,
    hold_band: ArrayLike,
) -> Floats:
    """`step_features` for runs whose set points and loads change at the samples in `events`.

    The rise time, settling time, overshoot and undershoot are measured from each event to the next,
    and the worst counts. A stretch of under `SHORTEST_STRETCH` samples is part of a ramp, and is
    passed over.
    """
    features = step_features(t, error)
    holds, flags = np.full(error.shape[2], hold_band, float), np.array(events, order="C")
    signals = as_writable(t), as_writable(error.mT), as_writable(reference.mT)
    _measure_stretches(*signals, flags, float(band), holds, features)
    return features


def after_loads(reference: Floats, events: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each run and sample, whether the latest event was a load's, changing no set point."""
    is_load = events & ~np.diff(reference, axis=1, prepend=reference[:, :1]).any(axis=2)
    latest_event = np.maximum.accumulate(events * np.arange(events.shape[1]), axis=1)
    return np.take_along_axis(is_load, latest_event, axis=1)


class Settling(NamedTuple):
    """From `start` to `end`, an error is within `width` of `centre` after `time` has passed."""

    start: float
    end: float
    centre: float
    width: float
    time: float


def step_settling(
    t: Floats, error: Floats, initial: float, final: Final, band: float, hold_band: float
) -> Settling:
    """The band and the settling time that `step_features` finds for one signal."""
    metrics, about_last = np.empty(len(METRICS)), final == "last"
    centre = float(error[-1] if about_last else final)
    signals = as_writable(t), as_writable(error)
    width = _measure_step(*signals, initial, centre, about_last, band, hold_band, metrics)
    return Settling(t[0], t[-1], centre, width, metrics[METRICS.index("settling_time")])


def event_settlings(
    t: Floats,
    error: Floats,
    reference: Floats,
    events: NDArray[np.bool_],
    band: float,
    hold_band: float,
) -> list[Settling]:
    """`step_settling` for each stretch of one signal, of which `event_features` takes the worst."""
    edges = pairwise([0, *np.flatnonzero(events), len(t)])
    stretches = [slice(start, end) for start, end in edges if end - start >= SHORTEST_STRETCH]
    steps = np.diff([reference[stretch.start] for stretch in stretches], prepend=0.0)
    return [
        step_settling(t[stretch], error[stretch], -step, 0.0, band, hold_band)
        for stretch, step in zip(stretches, steps, strict=True)
    ]


def sample_widths(t: Floats) -> Floats:
    """The time that each sample stands for in the trapezoid rule, which integrates errors."""
    intervals = np.diff(t)
    return (np.r_[0.0, intervals] + np.r_[intervals, 0.0]) / 2


def check_convention(final: Final, band: float) -> None:
    if isinstance(final, str):
        if final != "last":
            raise ValueError(f'final must be a number or "last", not {final!r}')
    else:
        checks.array("final", checks.real("final", final))
    checks.fraction("band", band)


@kernel
def _measure_step(
    t: Floats,
    y: Floats,
    initial: float,
    final: float,
    about_last: bool,
    band: float,
    hold_band: float,
    metrics: Floats,
) -> float:
    """The jitted `step_metrics`: writes the `METRICS` of one signal into `metrics`, unchecked.

    Returns the error within which the signal counts as settled.
    """
    if about_last:
        final = y[len(y) - 1]
    iae, ise = _integrate_error(t, y, final)
    if not np.isfinite(ise):
        for i in range(len(metrics)):
            metrics[i] = np.inf
        return np.nan
    highest, lowest = _extremes(y)
    peak_error = max(highest - final, final - lowest)
    step = final - initial
    has_step = abs(step) > 1e-12 * peak_error

    rise_time = overshoot = undershoot = 0.0
    if has_step:
        rise_time = _time_to_cover(t, y, initial, step, 0.9)
        if rise_time < np.inf:
            rise_time -= _time_to_cover(t, y, initial, step, 0.1)
        ahead, behind = (highest, lowest) if step > 0 else (lowest, highest)
        overshoot = max(0.0, (ahead - final) / step)
        undershoot = max(0.0, (initial - behind) / step)

    width = band * (abs(step) if has_step and not about_last else max(peak_error, abs(step)))
    if hold_band > 0 and not (has_step or about_last):
        width = hold_band
    settling_time = _time_to_stay(t, y, final, width)
    if not about_last and settling_time > (1 - _HOLD) * (t[len(t) - 1] - t[0]):
        settling_time = np.inf

    measured = rise_time, settling_time, overshoot, undershoot, iae, ise, peak_error
    for i, value in enumerate(measured):
        metrics[i] = value
    return width


@kernel
def _measure_runs(
    t: Floats,
    y: Floats,
    final: float,
    about_last: bool,
    band: float,
    hold_band: Floats,
    features: Floats,
) -> None:
    for run in range(len(y)):
        for i, signal in enumerate(y[run]):
            _measure_step(
                t, signal, signal[0], final, about_last, band, hold_band[i], features[run, i]
            )


@kernel
def _measure_stretches(
    t: Floats,
    error: Floats,
    reference: Floats,
    events: NDArray[np.bool_],
    band: float,
    hold_band: Floats,
    features: Floats,
) -> None:
    """Replace the `STEP_METRICS` of each run that finished by the worst over its stretches."""
    stretch = np.empty(features.shape[2])
    for run in range(len(error)):
        for i in range(error.shape[1]):
            worst = features[run, i, : len(STEP_METRICS)]
            if features[run, i, -1] == np.inf:
                continue
            start, level, measured = 0, 0.0, False
            for end in range(1, len(t) + 1):
                if end < len(t) and not events[run, end]:
                    continue
                if end - start >= SHORTEST_STRETCH:
                    initial, level = level - reference[run, i, start], reference[run, i, start]
                    signal = error[run, i, start:end]
                    _measure_step(
                        t[start:end], signal, initial, 0.0, False, band, hold_band[i], stretch
                    )
                    for j in range(len(worst)):
                        worst[j] = max(worst[j], stretch[j]) if measured else stretch[j]
                    measured = True
                start = end
            if not measured:
                worst[:] = np.inf


@kernel(fastmath={"reassoc", "contract"})
def _integrate_error(t: Floats, y: Floats, final: float) -> tuple[float, float]:
    absolute = squared = 0.0
    for k in range(len(y) - 1):
        before, after, interval = y[k] - final, y[k + 1] - final, t[k + 1] - t[k]
        absolute += interval * (abs(before) + abs(after))
        squared += interval * (before * before + after * after)
    return absolute / 2, squared / 2


@kernel(fastmath=True)
def _extremes(y: Floats) -> tuple[float, float]:
    highest = lowest = y[0]
    for k in range(len(y)):
        highest = y[k] if y[k] > highest else highest
        lowest = y[k] if y[k] < lowest else lowest
    return highest, lowest


@kernel
def _time_to_cover(t: Floats, y: Floats, initial: float, step: float, share: float) -> float:
    level = share * step
    for k in range(len(y)):
        excess = y[k] - initial - level
        if excess >= 0 if step > 0 else excess <= 0:
            if k == 0:
                return 0.0
            return t[k] - t[0] - (t[k] - t[k - 1]) * excess / (y[k] - y[k - 1])
    return np.inf


@kernel
def _time_to_stay(t: Floats, y: Floats, final: float, width: float) -> float:
    last = len(y) - 1
    for k in range(last, -1, -1):
        error = y[k] - final
        if abs(error) > width:
            if k == last:
                return np.inf
            beyond = error - np.copysign(width, error)
            return t[k] - t[0] + (t[k + 1] - t[k]) * beyond / (y[k] - y[k + 1])
    return 0.0
