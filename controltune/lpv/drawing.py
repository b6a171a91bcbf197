"""Surface plots of an LPV model, as in Figures 4.2 and 4.3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from controltune.identification.local_model import LocalModel
from oocopula.toolkit import checks, plots
from oocopula.toolkit.checks import Floats


class Model(Protocol):
    """What is drawn of an LPV model."""

    @property
    def bounds(self) -> Floats: ...
    @property
    def points(self) -> Floats: ...
    @property
    def local_models(self) -> Sequence[LocalModel]: ...
    def predict(self, point: Floats) -> LocalModel: ...
    def uncertainty(self, point: Floats) -> Floats: ...


def surface(
    model: Model, entry: tuple[str, int, int] | None, ax: Any, labels: Sequence[str] | None
) -> Any:
    shown = min(len(model.bounds), 2)
    grid = np.meshgrid(*(np.linspace(low, high, 41) for low, high in model.bounds[:shown]))
    points = np.tile(model.bounds.mean(axis=1), (grid[0].size, 1))
    points[:, :shown] = np.column_stack([axis.ravel() for axis in grid])
    visited = model.points.T[:shown]
    ax = plots.axes(ax, subplot_kw={"projection": "3d"} if shown == 2 else {})
    if entry is None:
        title = "sum of variances"
        _sheet(ax, grid, model.uncertainty(points))
        ax.plot(*visited, np.zeros(len(model.points)), "kx", label="experiments")
    else:
        title = "{}[{}, {}]".format(*entry)
        mean, error = _entry(model.predict(points), entry)
        _sheet(ax, grid, mean)
        _band(ax, grid, mean - 1.96 * error, mean + 1.96 * error)
        if (
            len(model.bounds) <= 2
        ):  # otherwise the experiments do not lie in the slice that is drawn
            values, errors = np.transpose([_entry(local, entry) for local in model.local_models])
            ax.errorbar(*visited, values, 2 * errors, fmt="k.", label="estimates, 2 std. errors")
    names = [*(labels or ["p1", "p2"])[:shown], title]
    ax.set(**{f"{axis}label": plots.literal(n) for axis, n in zip("xyz", names, strict=False)})
    if shown == 2:
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=5)
    ax.legend(loc="upper left", fontsize="small")
    return ax


def _entry(model: LocalModel, entry: tuple[str, int, int]) -> tuple[Floats, Floats]:
    name = checks.choice("entry's matrix", entry[0], ("A", "B"))
    values, errors = getattr(model, name), getattr(model, f"{name}_se")
    row = checks.whole("entry's row", entry[1], 0, values.shape[-2] - 1)
    column = checks.whole("entry's column", entry[2], 0, values.shape[-1] - 1)
    return values[..., row, column], errors[..., row, column]


def _sheet(ax: Any, grid: Sequence[Floats], values: Floats) -> None:
    if len(grid) == 1:
        ax.plot(grid[0], values)
    else:
        ax.plot_surface(*grid, values.reshape(grid[0].shape), cmap="viridis", alpha=0.7)


def _band(ax: Any, grid: Sequence[Floats], low: Floats, high: Floats) -> None:
    if len(grid) == 1:
        ax.fill_between(grid[0], low, high, alpha=0.25, label="95% interval")
        return
    for edge, label in ((low, "95% interval"), (high, None)):
        style = {"rcount": 9, "ccount": 9, "color": "0.4", "linewidth": 0.4, "label": label}
        ax.plot_wireframe(*grid, edge.reshape(grid[0].shape), **style)
