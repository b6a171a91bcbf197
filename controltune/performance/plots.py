"""Drawing the outputs, errors and inputs of a `Response` that is one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes, literal

MOST_PANELS = 6


def plot_run(run: Any, names: Sequence[str], ax: Any) -> Any:
    """The outputs above the inputs."""
    ax = axes(ax, rows=min(len(names), MOST_PANELS) + 1, sharex=True)
    plot_outputs(run, names, ax[:-1])[-1].set_xlabel("")
    plot_inputs(run.t, run.u, (), ax[-1]).set_xlabel("time")
    return ax


def plot_outputs(run: Any, names: Sequence[str], ax: Any) -> Any:
    """Each output with its reference."""
    panels = _panels(names, "", ax)
    for k, name in enumerate(names):
        panel = panels[min(k, len(panels) - 1)]
        panel.plot(run.t, run.y[:, k], linewidth=1, label=literal(name))
        if run.reference is not None:
            wanted = run.reference[:, k]
            panel.step(run.t, wanted, "k--", where="post", linewidth=0.8, label="reference")
    if len(panels) < len(names):
        panels[-1].set_ylabel("outputs")
    panels[-1].legend()
    return panels


def plot_errors(run: Any, names: Sequence[str], label: str | None, ax: Any) -> Any:
    """Each output's error."""
    panels = _panels(names, "error in ", ax)
    for panel, error in zip(panels, run.error.T, strict=False):
        panel.plot(run.t, error, linewidth=0.7, label=label and literal(label))
    if label:
        panels[0].legend()
    return panels


def plot_inputs(t: Floats, u: Floats, names: Sequence[str], ax: Any) -> Any:
    """Every input, on one panel."""
    ax = axes(ax)
    for k, moves in enumerate(u.T):
        label = literal(names[k]) if names else f"input {k + 1}"
        ax.step(t[: len(moves)], moves, where="post", label=label)
    ax.legend()
    return ax


def _panels(names: Sequence[str], prefix: str, ax: Any) -> Any:
    panels = np.ravel(axes(ax, rows=min(len(names), MOST_PANELS), sharex=True))
    for panel, name in zip(panels, names, strict=False):
        panel.set_ylabel(prefix + literal(name))
    panels[-1].set_xlabel("time")
    return panels
