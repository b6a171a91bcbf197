"""Drawing the optimiser's results."""

from __future__ import annotations

from typing import Any

import numpy as np

from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes, literal
from oocopula.toolkit.results import at_least


def plot_progress(progress: Record, probability: float, confidence: float, ax: Any = None) -> Any:
    """Draw a `Verdict`'s progress, on `ax` or on new axes, and return the axes."""
    ax, level = axes(ax), f"at {at_least(confidence)} confidence"
    if "pass_rate" in progress:
        ax.plot(progress["tests"], progress["pass_rate"], marker=".")
        ax.axhline(probability, color="0.3", linestyle="--", label="wanted")
        ax.set(ylabel=f"pass rate certified {level}", ylim=(0, 1))
        ax.legend(loc="lower right")
    else:
        ax.plot(progress["tests"], progress["threshold"], marker=".")
        ax.set(ylabel=f"threshold certified {level}", xscale="log")
        ax.set_xlim(progress["tests"][0] / 1.2, 1.2 * progress["tests"][-1])
        ticks = np.geomspace(progress["tests"][0], progress["tests"][-1], 4).round()
        ax.set_xticks(ticks, [f"{tests:,.0f}" for tests in ticks])
        ax.set_xticks([], minor=True)
    ax.set_xlabel("tests on fresh draws")
    return ax


def plot_history(costs: Floats, lowest: Floats, label: str, ax: Any) -> Any:
    """Draw each experiment's cost, and the lowest so far."""
    ax, experiments = axes(ax), np.arange(1, len(costs) + 1)
    (line,) = ax.plot(experiments, lowest, label=literal(label))
    ax.plot(experiments, costs, ".", markersize=3, alpha=0.4, color=line.get_color())
    ax.set(xlabel="experiment", ylabel="cost")
    ax.legend()
    return ax


def plot_pairs(
    proxy: Floats, outcome: Floats, tau: float, ax: Any, threshold: float | None = None
) -> Any:
    """Draw real outcomes against their proxies, with a line at any threshold."""
    ax = axes(ax)
    ax.plot(proxy, outcome, ".")
    if threshold is not None:
        ax.axhline(threshold, color="0.5", linestyle=":")
    ax.set(xlabel="proxy", ylabel="outcome")
    ax.set_title(f"Kendall's tau = {tau:.2f}", fontsize=10)
    return ax
