"""Drawing what the engine study found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from controltune.performance.responses import Response
from oocopula.toolkit.plots import axes, literal


def plot_errors(records: Mapping[str, Response], ax: Any) -> Any:
    """Draw the tracking errors of the baseline and of each method's final controller."""
    for name in ("baseline", "steps", "learned"):
        if name in records:
            ax = records[name].plot_errors(ax, name)
    return ax


def plot_savings(study: Any, ax: Any) -> Any:
    """Draw the curve of each method in an `EngineStudy`."""
    ax = axes(ax)
    for name, curve in study.curves.items():
        tests, saved = np.r_[curve.tests, len(curve.costs)], np.r_[curve.saved, curve.saved[-1]]
        ax.step(tests, 100 * saved, "o-", where="post", markevery=[-1], label=name)
    ax.axhline(0, color="0.5", linewidth=0.7, zorder=0)
    ax.set(xscale="log", xlabel="engine tests", ylabel="held-out index saved (%)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend()
    return ax


def plot_study(study: Any, shown: Any, ax: Any) -> Any:
    """Draw an `EngineStudy`: tracking in the `shown` comparison, the savings and the audit."""
    panels = np.asarray(axes(ax, rows=3, columns=2, figsize=(12, 9)))
    shown.records[study.method].plot_outputs(panels[:2, 0])
    plot_errors(shown.records, panels[:2, 1])
    panels[0, 0].set_title(f"The tuned controller on {literal(shown.cycle)}", fontsize=10)
    plot_savings(study, panels[2, 0])
    if checked := study.audit or study.step_dependence:
        score = "cost on the learned simulator" if study.audit else "offline meta-cost"
        checked.plot(panels[2, 1]).set(xlabel=score, ylabel="online cost")
    else:
        panels[2, 1].set_axis_off()
    return panels
