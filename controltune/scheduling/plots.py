"""Drawing the tests of several controllers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from controltune.scheduling.trials import Trial
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes, literal


def plot_trials(
    trials: Sequence[Trial], weights: Floats, cycle: int, others: Mapping[str, Trial], ax: Any
) -> Any:
    """Draw two outputs' IAE on one cycle, numbering the trials, over contours of the cost."""
    if len(weights) != 2:
        raise ValueError("this plot is for two outputs")
    ax, iae = axes(ax), np.array([trial.iae[cycle] for trial in trials])
    ax.plot(*iae.T, "o", markersize=4, label="tuned offline")
    for rank, place in enumerate(iae, 1):
        ax.annotate(rank, place, xytext=(3, 3), textcoords="offset points", fontsize=8)
    for name, trial in others.items():
        ax.plot(*trial.iae[cycle], "*", markersize=12, label=literal(name))
    across, up = np.meshgrid(np.linspace(*ax.get_xlim()), np.linspace(*ax.get_ylim()))
    cost = weights[0] * across + weights[1] * up
    ax.clabel(ax.contour(across, up, cost, colors="0.7", linewidths=0.7, zorder=0), fontsize=7)
    first, second = map(literal, trials[0].controller.plant.output_names)
    ax.set(xlabel=f"IAE of {first}", ylabel=f"IAE of {second}")
    ax.legend(fontsize=8)
    return ax
