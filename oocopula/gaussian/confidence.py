"""Lower confidence bounds on alpha, and on tau and rho (section 7.2 of the thesis)."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from oocopula.copulas.gaussian import rho_from_tau, tau_from_rho
from oocopula.data.direction import Direction
from oocopula.data.kendall import tau_a
from oocopula.data.pilot import Missing, pairs
from oocopula.data.race import describe_race, outcome_direction
from oocopula.numerics.binomial import share_lower, u_statistic_lower
from oocopula.toolkit import checks
from oocopula.toolkit.conversion import as_array
from oocopula.toolkit.results import Result, at_least, paragraphs

Bounds = Literal["tight", "thesis"]


def alpha_width(size: Any, error: float) -> Any:
    """How far the observed good share may exceed alpha, by Hoeffding's inequality (7.21)."""
    return np.sqrt(-math.log(error) / (2 * size))


def rho_width(size: Any, error: float) -> Any:
    """How far the estimate of rho may exceed rho (7.25); infinite for a single pair."""
    with np.errstate(divide="ignore"):
        return math.pi * np.sqrt(np.divide(-math.log(error), 2 * (size // 2)))


def rho_estimate(tau: Any) -> Any:
    """The correlation of the Gaussian copula with this tau, or 0 if it is negative (7.12)."""
    return np.sin(math.pi / 2 * np.fmax(tau, 0))


@dataclass(frozen=True, repr=False)
class AlphaBound(Result):
    """A lower confidence bound on alpha, the share of candidates that is good.

    Attributes
    ----------
    alpha : float
        The share in the sample.
    alpha_lower : float
        The bound.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    bounds : str
        Which inequality gave it.
    """

    alpha: float
    alpha_lower: float
    confidence: float
    bounds: str

    def __str__(self) -> str:
        return (
            f"{self.alpha:.4f} of the outcomes are good. With {at_least(self.confidence)} "
            f"confidence, alpha is at least {_floor(self.alpha_lower)}."
        )


@dataclass(frozen=True, repr=False)
class KendallBound(Result):
    """Confidence bounds on Kendall's tau. Each is one-sided, and holds by itself.

    Attributes
    ----------
    tau, tau_lower, tau_upper : float
        Kendall's tau-a in the sample, and its bounds.
    rho, rho_lower : float
        The correlation of the Gaussian copula with that tau, sin(pi tau / 2), and its bound.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    bounds : str
        Which inequality gave them.
    """

    tau: float
    tau_lower: float
    tau_upper: float
    rho: float
    rho_lower: float
    confidence: float
    bounds: str

    def __str__(self) -> str:
        return paragraphs(
            f"Kendall's tau is {self.tau:.4f}, as in a Gaussian copula with rho = {self.rho:.4f}.",
            f"With {at_least(self.confidence)} confidence, tau is at least "
            f"{_floor(self.tau_lower)} and rho at least {_floor(self.rho_lower)}. Assumes only "
            "independent pairs.",
            "The dependence is negative: check higher_is_better." if self.tau < 0 else "",
        )


def _floor(value: float) -> str:
    return f"{math.floor(value * 1e4) / 1e4:.4f}"


def alpha_bound(
    outcome: ArrayLike,
    *,
    threshold: float | None = None,
    confidence: float = 0.95,
    bounds: Bounds = "tight",
    higher_is_better: Direction = False,
    missing: Missing = "error",
) -> AlphaBound:
    """Bound from below the share of candidates that is good.

    Parameters
    ----------
    outcome : array_like
        The real results of a random sample of candidates.
    threshold : float, optional
        An outcome this good or better is good. Of boolean outcomes, True is.
    confidence : float, default 0.95
        The least chance, over the data, that what is claimed is true.
    bounds : {"tight", "thesis"}
        Clopper and Pearson's exact bound, or Hoeffding's as in the thesis' (7.23).
    higher_is_better : bool, default False
        Whether a higher outcome is the better one.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.

    Returns
    -------
    AlphaBound

    Examples
    --------
    >>> import oocopula as oo
    >>> round(oo.alpha_bound(range(100), threshold=19).alpha_lower, 3)
    0.137
    """
    race = describe_race(outcome, threshold=threshold, n=1, higher_is_better=higher_is_better)
    no_proxy = np.zeros(as_array(outcome).shape)
    _, x = pairs(no_proxy, outcome, race.higher_is_better, missing, race.threshold)
    confidence, good = checks.fraction("confidence", confidence), int(race.is_good(x).sum())
    return AlphaBound(
        good / x.size, alpha_lower(good, x.size, 1 - confidence, bounds), confidence, bounds
    )


def alpha_lower(good: int, size: int, error: float, bounds: Bounds) -> float:
    if checks.choice("bounds", bounds, ("tight", "thesis")) == "thesis":
        return max(0.0, float(good / size - alpha_width(size, error)))
    return float(share_lower(good, size, error))


def kendall_bound(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    confidence: float = 0.95,
    bounds: Bounds = "tight",
    higher_is_better: Direction = False,
    missing: Missing = "error",
) -> KendallBound:
    """Kendall's tau-a and the matching rho, with bounds that hold at every sample size.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    confidence : float, default 0.95
        The least chance, over the data, that what is claimed is true.
    bounds : {"tight", "thesis"}
        The default bounds tau at least as tightly as Hoeffding's KL inequality, and maps it
        through the sine. "thesis" is (7.27), without its assumption that tau is positive.
    higher_is_better : bool or (bool, bool), default False
        For both columns, or for the proxy and the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.

    Returns
    -------
    KendallBound

    Examples
    --------
    >>> import oocopula as oo
    >>> bound = oo.kendall_bound(*oo.example_pilot())
    >>> round(bound.tau, 2), round(bound.tau_lower, 2)
    (0.49, 0.43)
    """
    z, x = pairs(proxy, outcome, outcome_direction(outcome, higher_is_better), missing)
    confidence, tau = checks.fraction("confidence", confidence), tau_a(z, x)
    low, high = (sign * tau_lower(sign * tau, z.size, 1 - confidence, bounds) for sign in (1, -1))
    return KendallBound(tau, low, high, rho_from_tau(tau), rho_from_tau(low), confidence, bounds)


def tau_lower(tau: float, size: int, error: float, bounds: Bounds) -> float:
    if checks.choice("bounds", bounds, ("tight", "thesis")) == "thesis":
        return tau_from_rho(max(-1.0, rho_from_tau(tau) - float(rho_width(size, error))))
    return 2 * u_statistic_lower((1 + tau) / 2, size // 2, error) - 1
