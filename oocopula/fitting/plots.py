"""The pictures of estimates and fits."""

from typing import Any

import numpy as np

from oocopula.numerics.binomial import share_interval
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.plots import axes
from oocopula.toolkit.results import at_least


def plot_curve(
    ax: Any,
    confidence: float,
    n: tuple[int, ...],
    estimate: Floats,
    low: Floats,
    high: Floats,
    best: np.ndarray,
) -> Any:
    ax, order = axes(ax), np.argsort(n)
    sizes, estimate, low, high, best = (np.array(c)[order] for c in (n, estimate, low, high, best))
    label = f"{at_least(confidence)} band, for every n at once"
    ax.fill_between(sizes, low, high, alpha=0.2, linewidth=0, label=label)
    ax.semilogx(sizes, estimate, ".-", label="estimate")
    ax.plot(sizes[best], estimate[best], "o", color="C1", label="not shown to be worse")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.tick_params("x", which="minor", labelbottom=False)
    ax.set(xlabel="candidates scored, n", ylabel="success probability, p")
    ax.legend()
    return ax


def plot_outcome(
    ax: Any, result: Any, levels: Floats, quantiles: Floats, low: Floats, high: Floats
) -> Any:
    """An open end runs to the edge of the picture."""
    ax = axes(ax)
    shown = np.concatenate([quantiles, low, high, result.interval])
    shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else np.zeros(1)
    edges = np.array([shown.min(), shown.max()]) + np.array([-0.05, 0.05]) * (np.ptp(shown) or 1)
    ax.plot(quantiles, levels, label="distribution function")
    if result.confidence:
        label = f"{at_least(result.confidence)} interval of each quantile"
        ends = low.clip(*edges), high.clip(*edges)
        ax.fill_betweenx(levels, *ends, alpha=0.2, linewidth=0, label=label)
        ax.axvspan(*np.clip(result.interval, *edges), color="C1", alpha=0.2, linewidth=0)
    if np.isfinite(result.estimate):
        ax.axvline(result.estimate, color="C1", label="mean")
    ax.set(xlabel="best outcome among the picks", ylabel="chance of at most this")
    ax.set(xlim=edges, ylim=(0, 1))
    ax.legend()
    return ax


def plot_corner(ax: Any, fit: Any, names: list[str], alpha: float) -> Any:
    ax, best = axes(ax, columns=2), np.unique(np.geomspace(1, fit.pairs, 120).astype(int))
    telling = fit.goodness.alpha if fit.goodness.alpha != alpha else alpha / 2
    for each, share in zip(ax, (alpha, telling), strict=True):
        good = np.cumsum(fit.ranks.v <= share)[best - 1]
        band = np.array([share_interval(*tally, 0.95) for tally in zip(good, best, strict=True)])
        each.fill_between(best, *band.T, color="0.88", label="95% interval at each point")
        each.semilogx(best, good / best, color="k", label="observed")
        for ranked, name, style in zip(fit.ranking, names, ("-", "--", ":"), strict=False):
            fitted = fit.ranks.expected_good(ranked.copula, share)[best - 1] / best
            each.plot(best, fitted, style, label=name)
        each.set(xlabel="best-scored pairs counted", ylim=(0, 1.02))
        each.set_ylabel(f"share in the top {100 * share:g}% of outcomes")
    ax[0].legend()
    return ax


def plot_posterior(ax: Any, posterior: Any, names: list[str]) -> Any:
    ax = np.ravel(axes(ax, rows=len(names)))
    for each, name in zip(ax, names, strict=True):
        draws = posterior[name].values.ravel()
        each.hist(draws[np.isfinite(draws)], bins=40)
        each.set(xlabel=name, ylabel="draws")
    return ax
