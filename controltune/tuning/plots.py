"""Plots of closed loops, of proxy against outcome, and of what tuning and fleets found."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.plots import MOST_PANELS
from controltune.problems.base import Problem
from controltune.problems.design import Design
from oocopula.optimisation.plots import plot_progress
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Seed
from oocopula.toolkit.plots import axes, literal
from oocopula.toolkit.results import at_least


def plot_responses(
    problem: Problem,
    Q: Design | ArrayLike,
    R: ArrayLike | None = None,
    *,
    plants: int = 40,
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
    controller, rng = problem.build(problem.design(Q, R)), checks.generator(seed)
    sampled = problem.run(controller, problem.draw(checks.whole("plants", plants), rng)).y
    nominal = problem.run(controller, problem.draw(1, rng, nominal=True))[0]
    labels = problem.labels
    ax = axes(ax, rows=min(len(labels.output_names), MOST_PANELS) + 1, sharex=True)
    for output, (panel, name) in enumerate(zip(ax[:-1], labels.output_names, strict=False)):
        lines = panel.plot(nominal.t, sampled[:, :, output].T, color="C0", alpha=0.25, lw=0.7)
        lines[0].set_label("sampled plants")
        panel.plot(nominal.t, nominal.y[:, output], color="black", label="nominal plant")
        if nominal.reference is not None and nominal.error[:, output].any():
            wanted = nominal.reference[:, output]
            panel.step(nominal.t, wanted, "--", where="post", color="C3", lw=0.8, label="set point")
        panel.set_ylabel(literal(textwrap.fill(name, 14)))
    ax[0].legend()
    nominal.plot_inputs(ax[-1], labels.input_names)
    ax[-1].set(xlabel=literal(f"time ({labels.time_unit})"), ylabel="nominal inputs")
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
    """A histogram of a `Fleet`'s costs."""
    ax, finite = axes(ax), fleet.costs[np.isfinite(fleet.costs)]
    failed = fleet.size - len(finite)
    ax.hist(finite, bins=60, label=f"tests ({failed:,} failures not shown)" if failed else "tests")
    if fleet.threshold is not None:
        ax.axvline(fleet.threshold, color="0.3", linestyle="--", label="threshold")
    unit = f", in {fleet.unit}" if fleet.unit else ""
    ax.set(xlabel=literal(fleet.index + unit), ylabel="plants")
    ax.legend()
    return ax
