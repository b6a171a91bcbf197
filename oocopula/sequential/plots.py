"""Drawing how a sequential run's bound rose."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes
from oocopula.toolkit.results import at_least


def plot_attempts(bounds: Iterable[Floats], probability: float, confidence: float, ax: Any) -> Any:
    """Draw the pass rate certified after each test, with a curve for each attempt."""
    ax, done = axes(ax), 0
    for attempt in bounds:
        ax.plot(done + 1 + np.arange(attempt.size), attempt, color="C0")
        done += attempt.size
    ax.axhline(probability, color="0.3", linestyle="--", label="wanted")
    ax.set(xlabel="tests", ylim=(0, 1))
    ax.set_ylabel(f"pass rate certified at {at_least(confidence)} confidence")
    ax.legend(loc="lower right")
    return ax


def plot_bound(history: Floats, delta: float, ax: Any) -> Any:
    """Draw the Gaussian bound after each pair."""
    ax = axes(ax)
    ax.plot(np.arange(1, history.size + 1), history, label="bound (5.46)")
    ax.axhline(1 - delta, color="0.3", linestyle="--", label="1 - delta")
    ax.set(xlabel="pairs drawn", ylabel="lower bound on success", ylim=(0, 1))
    ax.legend(loc="lower right")
    return ax
