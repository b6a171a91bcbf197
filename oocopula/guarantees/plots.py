"""The pictures of certificates, shortlists and checks of coverage."""

from typing import Any

import numpy as np

from oocopula.data.direction import is_good
from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes

_BOUND_AXES = {
    "xlabel": "candidates scored, n",
    "ylabel": "certified probability",
    "ylim": (-0.02, 1.02),
}


def plot_pilot(
    ax: Any, pilot: Pilot, race: Race, threshold: float, cutoff: float | None, label: str
) -> Any:
    """The pairs in their own units, with the threshold and a proxy cut-off."""
    ax = axes(ax)
    shown = np.r_[: min(pilot.size, 5000), 5000 : pilot.size : max(1, pilot.size // 5000)]
    z, x = race.signs[0] * pilot.proxy[shown], race.signs[1] * pilot.outcome[shown]
    good = is_good(pilot.outcome[shown], race.signs[1] * threshold)
    ax.plot(z[~good], x[~good], ".", color="0.65", markersize=3, label="not good")
    ax.plot(z[good], x[good], ".", color="C0", markersize=3, label="good")
    ax.axhline(threshold, color="C0", linewidth=1)
    if cutoff is not None:
        ax.axvline(cutoff, color="C1", linestyle="--", label=label)
    ax.set(xlabel="proxy", ylabel="outcome")
    ax.legend()
    return ax


def plot_certificate(ax: Any, certificate: Any, sizes: list[int], bounds: list[float]) -> Any:
    """The pilot, and beside it the bounds at these sizes."""
    left, right = ax = axes(ax, columns=2)
    pilot, race = certificate.pilot, certificate.race
    edge = race.signs[0] * pilot.proxy[min(pilot.size - 1, pilot.size * race.m // race.n)]
    cutoff = None if pilot.groups else edge
    plot_pilot(left, pilot, race, certificate.threshold, cutoff, "edge of the region selected")
    label = "each n by itself" if pilot.groups else "assuming nothing, for every n at once"
    right.semilogx(sizes, bounds, label=label)
    right.plot(min(race.n, sizes[-1]), certificate.probability, "o", label="this certificate")
    right.set(**_BOUND_AXES)
    # The curve does not allow for a threshold that the same pilot chose.
    right.legend(title="the curve is a guide only" if certificate.threshold_is_chosen else None)
    return ax


def plot_grid(ax: Any, n: tuple[int, ...], m: tuple[int, ...], bounds: Floats) -> Any:
    ax = axes(ax)
    for picks, column in zip(m, bounds.T, strict=True):
        ax.semilogx(n, column, ".-", label=f"m = {picks:,}")
    ax.set(**_BOUND_AXES)
    ax.legend()
    return ax


def plot_claims(ax: Any, excess: Floats) -> Any:
    ax = axes(ax)
    ax.hist(excess, bins=40)
    ax.axvline(0, color="C3")
    ax.set(xlabel="claim minus truth (false above 0)", ylabel="replications")
    return ax
