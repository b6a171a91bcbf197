"""Pictures of learned utilities."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from oocopula.toolkit import plots
from oocopula.toolkit.checks import Floats


class BoundedUtility(Protocol):
    """What is drawn of a Gaussian-process utility."""

    @property
    def feature_names(self) -> Sequence[str]: ...
    @property
    def bounds(self) -> Floats: ...
    def utility(self, features: Floats) -> Floats: ...
    def unconstrained(self, features: Floats) -> Floats: ...


def _panels(names: Sequence[str], ax: Any, **options: Any) -> Any:
    """One labelled panel for each feature, four to a row."""
    columns = min(len(names), 4)
    rows = math.ceil(len(names) / columns)
    size = (max(3.0 * columns, 6.4), 0.6 + 2.8 * rows)
    panels = np.ravel(plots.axes(ax, rows, columns, figsize=size, **options))
    for panel, name in zip(panels, names, strict=False):
        panel.set_xlabel(plots.literal(name))
    for panel in panels[len(names) :]:
        panel.set_visible(False)
    return panels[: len(names)]


def profiles(utility: BoundedUtility, ax: Any) -> Any:
    panels = _panels(utility.feature_names, ax, sharey=True)
    for j, (panel, (low, high)) in enumerate(zip(panels, utility.bounds, strict=True)):
        rows = np.tile(utility.bounds.mean(axis=1), (101, 1))
        rows[:, j] = np.linspace(low, high, len(rows))
        panel.plot(rows[:, j], utility.utility(rows), label="utility")
        panel.plot(rows[:, j], utility.unconstrained(rows), ":", label="unconstrained")
    panels[0].set_ylabel("utility")
    panels[0].legend()
    return panels


def contours(
    utility: BoundedUtility, function: Callable[[Floats], Floats], first: int, second: int, ax: Any
) -> Any:
    ax = plots.axes(ax)
    low, high = utility.bounds[[first, second]].T
    x, y = np.meshgrid(*np.linspace(low, high, 101).T)
    rows = np.tile(utility.bounds.mean(axis=1), (*x.shape, 1))
    rows[..., first], rows[..., second] = x, y
    ax.clabel(ax.contour(x, y, function(rows), levels=14), fontsize=8)
    names = [plots.literal(utility.feature_names[j]) for j in (first, second)]
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def prior_and_posterior(names: Sequence[str], draws: Floats, concentration: Floats, ax: Any) -> Any:
    from scipy import stats

    panels = _panels(names, ax)
    grid, total = np.linspace(0, 1, 201)[1:-1], concentration.sum()
    for panel, shares, own in zip(panels, draws.T, concentration, strict=True):
        panel.hist(shares, bins=30, density=True, label="posterior")
        panel.plot(grid, stats.beta.pdf(grid, own, total - own), label="prior")
        panel.set_xlim(0, 1)
    panels[0].set_ylabel("density of the feature's share")
    panels[0].legend()
    return panels
