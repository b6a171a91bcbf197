"""Two responses as the comparison page shows them: plots on the same scales, and their features."""

from __future__ import annotations

import numpy as np

from controltune.performance.indices import INPUT_METRICS, split_feature
from controltune.performance.responses import Response
from controltune.preference import svg
from controltune.preference.gallery import Gallery
from controltune.preference.interview import Pair
from controltune.preference.page import Display
from controltune.preference.svg import Signal
from controltune.problems.base import Problem
from controltune.problems.limited import limited_states, with_unit

_WORDS = {
    "iae": "Integral of absolute error",
    "ise": "Integral of squared error",
    "load_iae": "After loads, integral of error",
}


def display(gallery: Gallery, pair: Pair) -> Display:
    """Draw two responses of a gallery, and put their features into words.

    Parameters
    ----------
    gallery : Gallery
        The responses.
    pair : tuple of int
        Those to show as A and B.

    Returns
    -------
    Display
    """
    problem, responses = gallery.problem, [gallery[index] for index in pair]
    sides = [
        [*_outputs(gallery, run), *_limited_states(problem, run), *_inputs(problem, run)]
        for run in responses
    ]
    spans = [svg.common_span(signals) for signals in zip(*sides, strict=True)]
    unit = problem.labels.time_unit
    plots = [
        "".join(svg.panel(signal, span, unit) for signal, span in zip(side, spans, strict=True))
        + svg.time_axis(responses[0].t, unit)
        for side in sides
    ]
    rows = []
    for name, values in zip(gallery.feature_names, gallery.features[list(pair)].T, strict=True):
        first, second = (_feature_value(problem, name, value) for value in values)
        rows.append((first, _feature_label(problem, name), second))
    return Display(plots[0], plots[1], rows)


def _outputs(gallery: Gallery, response: Response) -> list[Signal]:
    """Each output, with its band if its settling time is among the features."""
    problem, measure, t = gallery.problem, gallery.measure, response.t
    reference = np.zeros_like(response.y) if response.reference is None else response.reference
    targets = reference + (0.0 if isinstance(measure.final, str) else measure.final)
    signals = []
    for k, limits in enumerate(problem.output_limits):
        title = with_unit(problem.labels.output_names[k], problem.labels.output_units[k])
        signal = Signal(title, t, response.y[:, k], limits)
        if problem.tracked[k]:
            signal = signal._replace(target=targets[:, k])
        if {"settling_time", f"settling_time_{k + 1}"} & set(measure.names):
            settlings = [
                one._replace(centre=one.centre + reference[t.searchsorted(one.start), k])
                for one in measure.settlings(response, k)
            ]
            signal = signal._replace(settlings=settlings)
        signals.append(signal)
    return signals


def _limited_states(problem: Problem, response: Response) -> list[Signal]:
    limited = limited_states(problem, response.x)
    return [Signal(title, response.t, values, bounds) for title, values, bounds in limited]


def _inputs(problem: Problem, response: Response) -> list[Signal]:
    # Each move is held until the next sample.
    times, moves = response.t.repeat(2)[1:-1], response.u.repeat(2, axis=0)
    titles = map(with_unit, problem.labels.input_names, problem.labels.input_units)
    return [
        Signal(title, times, values[: len(times)], limits)
        for title, values, limits in zip(titles, moves.T, problem.input_limits, strict=True)
    ]


def _feature_label(problem: Problem, name: str) -> str:
    metric, signal = split_feature(name)
    words = _WORDS.get(metric, metric.replace("_", " ").capitalize())
    of_input = metric in INPUT_METRICS
    kind, names = (
        ("input", problem.labels.input_names)
        if of_input
        else ("output", problem.labels.output_names)
    )
    if len(names) == 1:
        return words
    return f"{words} of {f'the worst {kind}' if signal is None else names[signal]}"


def _feature_value(problem: Problem, name: str, value: float) -> str:
    (metric, signal), time = split_feature(name), problem.labels.time_unit
    if metric in ("overshoot", "undershoot"):
        return f"{value:.2%}"
    if metric in ("rise_time", "settling_time"):
        return f"{value:g} {time}"
    all_units = (
        problem.labels.input_units if metric in INPUT_METRICS else problem.labels.output_units
    )
    units = set(all_units) if signal is None else {all_units[signal]}
    unit = units.pop() if len(units) == 1 else ""
    if not unit:
        return f"{value:g}"
    forms = {"iae": f"{unit}\u00b7{time}", "ise": f"({unit})\u00b2\u00b7{time}"}
    return f"{value:g} {forms.get(metric.removeprefix('load_'), unit)}"
