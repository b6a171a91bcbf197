"""Plots of closed loops, of proxy against outcome, and of what tuning and fleets found."""

from __future__ import annotations

import textwrap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.margins import sensitivity
from controltune.performance.plots import MOST_PANELS
from controltune.performance.responses import Response
from controltune.problems.base import Problem
from controltune.problems.design import Design
from controltune.problems.limited import limited_states, with_unit
from controltune.tuning.statements import feature_in_words
from oocopula.optimisation.plots import plot_progress
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.plots import axes, literal
from oocopula.toolkit.results import at_least

_PLANTS = 40


class _Panel(NamedTuple):
    """One signal of a batch of runs, as (runs, samples), with its low and high limits."""

    title: str
    values: Floats
    limits: Floats
    target: Floats | None = None
    drawstyle: str = "default"


def plot_responses(
    problem: Problem,
    Q: Design | ArrayLike,
    R: ArrayLike | None = None,
    *,
    plants: int = _PLANTS,
    seed: Seed = None,
    ax: Any = None,
) -> Any:
    """Each output on the nominal plant and on some sampled ones, then the nominal inputs.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The plant, its uncertainty, the task and the index.
    Q, R : Design, or floats or arrays
        As the problem's `controller` takes them.
    plants : int
        How many to sample.
    seed : int, Generator or None
        Makes the random draws repeatable.
    ax : column of axes, optional
        The last gets the inputs, and the others the first outputs.

    Returns
    -------
    array of axes
    """
    controller = problem.build(problem.design(Q, R))
    sampled, nominal = _runs(problem, controller, checks.whole("plants", plants), seed)
    labels = problem.labels
    ax = axes(ax, rows=min(len(labels.output_names), MOST_PANELS) + 1, sharex=True)
    outputs = zip(ax[:-1], _outputs(problem, sampled), _outputs(problem, nominal), strict=False)
    for panel, many, one in outputs:
        _draw_signal(panel, nominal.t, many, one)
        panel.set_ylabel(literal(textwrap.fill(one.title, 14)))
    ax[0].legend()
    nominal[0].plot_inputs(ax[-1], labels.input_names)
    ax[-1].set(xlabel=literal(f"time ({labels.time_unit})"), ylabel="nominal inputs")
    return ax


def plot_signals(result: Any, baseline: Any, figure: Any) -> None:
    """Every output, limited state and input of a `Tuning` or a `Fleet`, against its limits."""
    problem = result.problem
    runs = _runs(problem, result.built, _PLANTS, 0)
    other = None if baseline is None else _runs(problem, baseline.built, _PLANTS, 0)[1]
    many, one = (_signals(problem, batch) for batch in runs)
    panels, t = _grid(figure, len(one)), runs[0].t
    for k, panel in enumerate(panels):
        _draw_signal(panel, t, many[k], one[k])
        if other is not None:
            beside = _signals(problem, other)[k]
            label = "baseline, on the nominal plant"
            behind = {"drawstyle": beside.drawstyle, "lw": 1, "zorder": 1}
            panel.plot(t, beside.values[0], "C1", label=label, **behind)
        _leave_out_runaways(panel, one[k])
        panel.set_title(literal(one[k].title), fontsize="medium")
        panel.set_xlabel(literal(f"time ({problem.labels.time_unit})"))
    _shared_legend(figure)


def _runs(problem: Problem, controller: Any, plants: int, seed: Seed) -> list[Response]:
    """A batch on sampled plants, and a batch of one on the model."""
    rng = checks.generator(seed)
    scenarios = problem.draw(plants, rng), problem.draw(1, rng, nominal=True)
    return [problem.run(controller, some) for some in scenarios]


def _outputs(problem: Problem, runs: Response) -> list[_Panel]:
    titles = map(with_unit, problem.labels.output_names, problem.labels.output_units)
    panels = list(map(_Panel, titles, np.moveaxis(runs.y, 2, 0), problem.output_limits))
    if runs.reference is not None:
        for k in np.flatnonzero(problem.tracked):
            panels[k] = panels[k]._replace(target=runs.reference[0, :, k])
    return panels


def _signals(problem: Problem, runs: Response) -> list[_Panel]:
    panels = _outputs(problem, runs) + [_Panel(*one) for one in limited_states(problem, runs.x)]
    titles = map(with_unit, problem.labels.input_names, problem.labels.input_units)
    for k, title in enumerate(titles):
        u, slew = np.pad(runs.u[:, :, k], ((0, 0), (0, 1)), "edge"), problem.slew[k]
        panels.append(_Panel(title, u, problem.input_limits[k], None, "steps-post"))
        if np.isfinite(slew):
            moves, limits = np.diff(u, prepend=problem.previous_input[k]), slew * np.array([-1, 1])
            panels.append(_Panel(f"each move of {title}", moves, limits, None, "steps-post"))
    return panels


def _draw_signal(ax: Any, t: Floats, many: _Panel, one: _Panel) -> None:
    faint = {"color": "C0", "alpha": 0.25, "lw": 0.7, "rasterized": True}
    ax.plot(t, many.values.T, drawstyle=one.drawstyle, **faint)[0].set_label("sampled plants")
    ax.plot(t, one.values[0], color="black", drawstyle=one.drawstyle, label="nominal plant")
    if one.target is not None:
        ax.step(t, one.target, "--", where="post", color="C2", lw=1, label="set point")
    for number, limit in enumerate(one.limits[np.isfinite(one.limits)]):
        ax.axhline(limit, color="C3", lw=1, label=None if number else "limit")


def _leave_out_runaways(ax: Any, nominal: _Panel) -> None:
    """A run that goes far beyond the nominal one and the limits would flatten the rest."""
    values = np.append(nominal.values, nominal.limits)
    values, (low, high) = values[np.isfinite(values)], ax.get_ylim()
    if values.size and (span := np.ptp(values)) and high - low > 100 * span:
        ax.set_ylim(max(low, values.min() - span), min(high, values.max() + span))


def plot_sensitivity(result: Any, baseline: Any, figure: Any) -> None:
    """At each input of the model's loop, by how much feedback multiplies a load."""
    problem, labels = result.problem, result.problem.labels
    panels = _grid(figure, len(labels.input_names))
    for one, label, colour in ((result, "this controller", "black"), (baseline, "baseline", "C1")):
        if one is None:
            continue
        angles, sizes = sensitivity(problem.linear_loops(one.built))
        shown = angles >= min(angles.max(), 1 / problem.steps)
        label += " (unstable or not linear, so not shown)" * bool(np.isnan(sizes).any())
        for panel, size in zip(panels, sizes[shown].T, strict=True):
            panel.plot(angles[shown] / problem.sample_time, size, colour, label=label)
    for panel, name in zip(panels, labels.input_names, strict=True):
        panel.axhline(1, color="0.6", lw=0.8)
        panel.set_xlim(1 / problem.steps / problem.sample_time, np.pi / problem.sample_time)
        panel.set(xlabel=literal(f"frequency (rad/{labels.time_unit})"), ylim=0)
        _log_x(panel)
        panel.set_title(literal(f"|S| at {name}"), fontsize="medium")
    _shared_legend(figure)


def _log_x(ax: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _grid(figure: Any, count: int) -> list[Any]:
    rows = (count + 1) // 2
    figure.set_figheight(0.5 + 2.7 * rows)
    return [figure.add_subplot(rows, min(count, 2), k + 1) for k in range(count)]


def _shared_legend(figure: Any) -> None:
    pairs = (zip(*ax.get_legend_handles_labels(), strict=True) for ax in figure.axes)
    lines = {label: line for each in pairs for line, label in each}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=5, frameon=False)


def check_baseline(problem: Problem, baseline: Any) -> None:
    """Refuse one that is no fleet, or was tested on something else."""
    if baseline is None:
        return
    if not hasattr(baseline, "reach"):
        raise TypeError(f"baseline must be a result of fleet_test, not {type(baseline).__name__}")
    tested = baseline.problem
    if (tested.problem_id, tested.index_name) != (problem.problem_id, problem.index_name):
        raise ValueError("the baseline was tested on another problem, or by another index")


def plot_front(front: Any, baseline: Any, ax: Any) -> Any:
    """A `TradeOff`'s certified limits, and what a baseline reached."""
    first, thresholds = front.tunings[0], [tuning.threshold for tuning in front.tunings]
    check_baseline(first.problem, baseline)
    ax, share = axes(ax), at_least(first.probability)
    label = f"certified on {share} of plants" if first.certified else "nothing is certified"
    ax.plot(front.limits, thresholds, "o:", label=label)
    for number, place in enumerate(zip(front.limits, thresholds, strict=True), 1):
        ax.annotate(str(number), place, xytext=(5, 5), textcoords="offset points")
    drawn = list(front.limits)
    if baseline is not None:
        label = f"baseline, as measured on {share}"
        label += "" if np.isfinite(baseline.limit) else "; NOT certified"
        if np.isfinite(reach := baseline.reach(front.feature)) and np.isfinite(baseline.quantile):
            ax.plot(reach, baseline.quantile, "C1s", label=label)
            drawn.append(reach)
        elif np.isfinite(baseline.quantile):
            ax.axhline(baseline.quantile, color="C1", label=f"{label}; index only")
        else:
            ax.plot([], [], "C1s", label="baseline: too many runs failed to place it")
    if 0 < 10 * min(drawn) < max(drawn):
        _log_x(ax)
    ax.set_xlabel(literal(feature_in_words(first.problem, front.feature)))
    ax.set_ylabel(literal(with_unit(first.index, first.unit)))
    ax.margins(0.08)
    ax.legend()
    return ax


def plot_pairs(
    proxy: ArrayLike, outcome: ArrayLike, *, threshold: float | None = None, ax: Any = None
) -> Any:
    """Controllers' index on the nominal plant against their index on a sampled plant.

    Parameters
    ----------
    proxy, outcome : array
        As `TuningProblem.sample_pairs` gives them.
    threshold : float, optional
        Drawn as a line.
    ax : axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    axes
    """
    proxy = checks.array("proxy", proxy, 1, infinite=True)
    outcome = checks.array("outcome", outcome, 1, infinite=True)
    ax, shown = axes(ax), np.isfinite(proxy) & np.isfinite(outcome)
    label = "candidates" if shown.all() else f"candidates ({np.sum(~shown):,} failures not shown)"
    size = 18 if len(proxy) < 300 else 5
    ax.scatter(proxy[shown], outcome[shown], s=size, alpha=0.6, linewidths=0, label=label)
    if threshold is not None and np.isfinite(threshold):
        ax.axhline(threshold, color="0.3", linestyle="--", label="threshold")
    ax.set(xlabel="on the nominal plant", ylabel="on a sampled plant")
    ax.legend()
    return ax


def plot_tuning(tuning: Any) -> Any:
    """A `Tuning`'s three plots, side by side in a new figure."""
    figure = axes(columns=3)[0].figure
    figure.clear()
    left, middle, right = figure.subfigures(1, 3)
    signals = min(len(tuning.problem.labels.output_names), 4) + 1
    tuning.plot_responses(left.subplots(signals, sharex=True))
    plot_candidates(tuning, middle.subplots())
    plot_certificate(tuning, right.subplots())
    return figure


def plot_candidates(tuning: Any, ax: Any) -> Any:
    """The pairs that a `Tuning` saw."""
    pairs = tuning.plotted["proxy"], tuning.plotted["outcome"]
    ax = plot_pairs(*pairs, threshold=tuning.threshold, ax=ax)
    if tuning.method == "validate":
        ax.set_ylabel(f"met on {at_least(tuning.probability)} of sampled plants")
    ax.set_title(literal(tuning.index), fontsize="medium")
    return ax


def plot_certificate(tuning: Any, ax: Any) -> Any:
    """What a `Tuning`'s tests certified as they went on."""
    ax = plot_progress(tuning.plotted, tuning.probability, tuning.confidence, ax)
    ax.set_xlabel("tests on fresh plants")
    if np.isinf(tuning.threshold):
        ax.text(0.5, 0.5, "no threshold is certified", ha="center", transform=ax.transAxes)
        ax.set_yticks([])
    return ax


def plot_fleet(fleet: Any, ax: Any) -> Any:
    """A histogram of a `Fleet`'s indices."""
    ax, finite, passed = axes(ax), np.isfinite(fleet.indices), np.isfinite(fleet.costs)
    failed = np.sum(~finite)
    groups = {f"tests ({failed:,} failures not shown)" if failed else "tests": fleet.costs[passed]}
    if np.any(finite & ~passed):
        groups["tests that missed a requirement"] = fleet.indices[finite & ~passed]
    ax.hist(list(groups.values()), bins=60, stacked=True, label=list(groups))
    if fleet.threshold is not None:
        ax.axvline(fleet.threshold, color="0.3", linestyle="--", label="threshold")
    unit = f", in {fleet.unit}" if fleet.unit else ""
    ax.set(xlabel=literal(fleet.index + unit), ylabel="plants")
    ax.legend()
    return ax
