"""Plots of signals over time, as SVG for the comparison page.

Positions are in percent, so the plots fill any window while their text keeps its size. A
Matplotlib figure has one shape, and its text would shrink with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from controltune.performance.metrics import Settling
from oocopula.toolkit.checks import Floats

Span = tuple[float, float]

_MAX_POINTS = 2000
# A curve's points cannot be given in percent, so it is drawn in a square that fills its panel.
_STRETCHED = '<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}</svg>'
# A limit is drawn if that leaves the signal at least this share of its panel's height.
_LEAST_HEIGHT = 0.5


class Signal(NamedTuple):
    """What one panel shows. Each of the `settlings` is centred on a value of the signal."""

    title: str
    times: Floats
    values: Floats
    limits: Floats  # low and high, infinite if there is none
    target: Floats | None = None
    settlings: Sequence[Settling] = ()


def common_span(signals: Sequence[Signal]) -> Span:
    """A vertical axis for signals that are to be compared, with the limits that they come near."""
    parts = [signal.values for signal in signals]
    parts += [signal.target for signal in signals if signal.target is not None]
    bands = (band for signal in signals for band in signal.settlings)
    parts += [band.centre + band.width * np.array([-1, 1]) for band in bands]
    values = np.concatenate(parts)
    low, high = np.nanmin(values), np.nanmax(values)
    height = high - low
    for limit in sorted(signals[0].limits, key=lambda limit: abs(limit - (low + high) / 2)):
        if _LEAST_HEIGHT * (max(high, limit) - min(low, limit)) <= height:
            low, high = min(low, limit), max(high, limit)
    margin = 0.06 * (high - low or 1.0)
    return low - margin, high + margin


def panel(signal: Signal, span: Span, time_unit: str) -> str:
    """A title, a legend, and the signal over a grid."""
    across, down = (signal.times[0], signal.times[-1]), span[::-1]
    marks, legend = [], []
    for tick in _ticks(across, 5):
        x = _percent(tick, across)
        marks.append(f'<line class="grid" x1="{x}%" x2="{x}%" y2="100%"/>')
    for tick in _ticks(span, 3):
        marks.append(_level("grid", y := _percent(tick, down)))
        marks.append(f'<text class="level" x="-4" y="{y}%">{tick:.4g}</text>')
    marks += [_band(settling, across, down) for settling in signal.settlings]
    if signal.target is not None:
        points = _points(signal.times, signal.target, down)
        marks.append(_STRETCHED.format(f'<path class="target" d="M {points}"/>'))
        legend.append(("target", "target"))
    if signal.settlings:
        longest = max(signal.settlings, key=lambda settling: settling.time)
        marks.append(_settling_time(longest, across, span, time_unit))
        legend.append(("band", "settled"))
    if np.isfinite(signal.limits).any():
        drawn = (limit for limit in signal.limits if span[0] <= limit <= span[1])
        marks += [_level("limit", _percent(limit, down)) for limit in drawn]
        legend.append(("limit", _limits_in_words(*signal.limits)))
    points = _points(signal.times, signal.values, down)
    marks.append(_STRETCHED.format(f'<polyline points="{points}"/>'))
    title = escape(signal.title[:1].upper() + signal.title[1:])
    keys = "".join(f'<span><i class="{kind}"></i>{words}</span>' for kind, words in legend)
    return (
        f'<div class="legend"><b>{title}</b>{keys}</div>'
        f'<div class="panel{"" if signal.target is None else " output"}">'
        f'<svg role="img" aria-label="{title}">{"".join(marks)}</svg></div>'
    )


def time_axis(times: Floats, unit: str) -> str:
    """The labels under a column of panels."""
    span = times[0], times[-1]
    labels = (f'<text x="{_percent(t, span)}%" y="12">{t:g}</text>' for t in _ticks(span, 5))
    return f'<div class="time"><svg>{"".join(labels)}</svg>Time ({escape(unit)})</div>'


def _level(kind: str, y: Floats) -> str:
    return f'<line class="{kind}" y1="{y}%" y2="{y}%" x2="100%"/>'


def _band(settling: Settling, across: Span, down: Span) -> str:
    """The band, and the instant from which the signal stays in it."""
    start, end, centre, width, time = settling
    left, right, x = _percent(np.array([start, end, start + time]), across)
    top, bottom = _percent(np.array([centre + width, centre - width]), down)
    size = f'width="{right - left:.2f}%" height="{bottom - top:.2f}%"'
    instant = f'<line class="settled" x1="{x}%" x2="{x}%" y2="100%"/>' if time else ""
    return f'<rect class="band" x="{left}%" y="{top}%" {size}/>{instant}'


def _settling_time(settling: Settling, across: Span, span: Span, unit: str) -> str:
    """A label for the instant, away from the settled signal and on the side that has room."""
    x = _percent(settling.start + settling.time, across)
    place = 'y="100%" dy="-4"' if settling.centre > np.mean(span) else 'dy="1em"'
    place += ' dx="3"' if x < 55 else ' dx="-3" text-anchor="end"'
    return f'<text class="settled" x="{x}%" {place}>{settling.time:.4g} {escape(unit)}</text>'


def _limits_in_words(low: float, high: float) -> str:
    if low == -high:
        return f"limit \u00b1{high:g}"
    if np.isfinite([low, high]).all():
        return f"limits {low:g} to {high:g}"
    return f"at most {high:g}" if np.isfinite(high) else f"at least {low:g}"


def _points(times: Floats, signal: Floats, vertical: Span) -> str:
    kept = _extremes(signal)
    across = _percent(times[kept], (times[0], times[-1]))
    down = _percent(signal[kept], vertical)
    return " ".join(f"{x},{y}" for x, y in zip(across, down, strict=True))


def _ticks(span: Span, intervals: int) -> Floats:
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(intervals, steps=[1, 2, 5, 10]).tick_values(*span))
    places = _percent(ticks, span)
    return ticks[(places >= 0) & (places <= 100)]


def _percent(values: Floats | float, span: Span) -> Floats:
    """How far the values are from the span's start towards its end."""
    start, end = span
    return np.round(100 * (np.asarray(values) - start) / (end - start), 2)


def _extremes(signal: Floats) -> list[int]:
    """The samples to draw. A long signal keeps the least and greatest of each short stretch."""
    if len(signal) <= _MAX_POINTS:
        return list(range(len(signal)))
    kept = {0, len(signal) - 1}
    for stretch in np.array_split(np.arange(len(signal)), _MAX_POINTS // 2):
        kept |= {stretch[signal[stretch].argmin()], stretch[signal[stretch].argmax()]}
    return sorted(kept)
