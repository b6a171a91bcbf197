"""How far the pilot's copula falls short of its associated Gaussian one: nu of (7.5)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.copulas.gaussian import Gaussian
from oocopula.data.direction import Direction
from oocopula.data.pilot import Missing
from oocopula.exact.probability import success_probability
from oocopula.fitting.extrapolation import good_share
from oocopula.fitting.intervals import own_threshold
from oocopula.fitting.ranks import pseudo_observations
from oocopula.guarantees.subsets import subset_success
from oocopula.numerics.binomial import u_statistic_lower
from oocopula.toolkit import checks
from oocopula.toolkit.results import Result, format_number, paragraphs

_SMOOTHED = 100_000  # pairs at most, evenly spaced by proxy: the smoother's time grows faster


@dataclass(frozen=True, repr=False)
class Shortfall(Result):
    """How far the pilot's copula falls short of the Gaussian one with the same Kendall's tau.

    Attributes
    ----------
    nu : float
        The largest amount by which the Gaussian conditional CDF exceeds the pilot's.
    range : tuple of float
        The quantiles that were searched.
    at : tuple of float
        The proxy and outcome quantiles at which `nu` is reached.
    rho : float
        The Gaussian copula's correlation.
    n : int or None
        As given.
    gap : float or None
        The Gaussian p minus the pilot's own, at m = 1. None without n, or if n exceeds the pilot.
    gap_interval : tuple of float or None
        A 95% interval for the gap, from the sampling error of the pilot's own p.
    notes : tuple of str
        How repeated rows were read.
    """

    nu: float
    range: tuple[float, float]
    at: tuple[float, float]
    rho: float
    n: int | None
    gap: float | None
    gap_interval: tuple[float, float] | None
    notes: tuple[str, ...]

    def __str__(self) -> str:
        if self.gap_interval is not None:
            gap = (
                f"At n = {format_number(self.n)}, the Gaussian p exceeds the pilot's own by "
                f"{self.gap:.3f} (95% interval {self.gap_interval[0]:.3f} to "
                f"{self.gap_interval[1]:.3f})."
            )
        else:
            gap = f"The pilot is too small to show the gap at n = {format_number(self.n)}."
        return paragraphs(
            f"ESTIMATE: nu = {self.nu:.3f} from Gaussian(rho={self.rho:.3f}), over quantiles from "
            f"{self.range[0]:g} to {self.range[1]:g}. Outside that range it may be up to 1.",
            "" if self.n is None else gap,
            *self.notes,
        )


def estimate_nu(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    trim: float = 0.01,
    n: int | None = None,
    alpha: float | None = None,
    threshold: float | None = None,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    ids: ArrayLike | None = None,
    seed: checks.Seed = 0,
) -> Shortfall:
    """Estimate how far the pilot falls short of a Gaussian copula: nu, of the thesis' (7.100).

    It is the largest amount by which the Gaussian copula overstates the chance of a good outcome
    given the proxy, measured against a nonparametric copula.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    trim : float
        Quantiles from `trim` to 1 - `trim` are searched.
    n : int, optional
        Also give the gap in p itself for the best one of n, which is all that Theorem 7.1 needs
        nu to cover.
    alpha, threshold : float, optional
        With `n`: the share of outcomes that is good, or the outcome that is good enough.
    higher_is_better : bool or pair of bool
        The direction of both columns, or of the proxy and of the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, as in `certify`.
    seed : int or Generator
        Chooses among rows that seem to be copies.

    Returns
    -------
    Shortfall
        With `nu` and `gap`.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.Frank(6).sample(5000, seed=0).T
    >>> oo.estimate_nu(proxy, outcome).nu > 0.2
    True
    """
    import pyvinecopulib as vine

    trim = checks.real("trim", trim, 0.002, 0.4)  # the estimate knows nothing beyond 0.0012
    ranks = pseudo_observations(proxy, outcome, higher_is_better, missing, ids, seed)
    gaussian = Gaussian.from_tau(ranks.tau)
    gap = interval = None
    if n is not None:
        race = ranks.race(threshold=threshold, alpha=alpha, n=n)
        n, share = race.n, good_share(ranks, race)[0]
        if blocks := ranks.size // n:
            claimed = success_probability(n, 1, share, gaussian)
            seen = subset_success(ranks.pilot.path(own_threshold(ranks.pilot, race)), race)
            low, rest = (u_statistic_lower(rate, blocks, 0.025) for rate in (seen, 1 - seen))
            gap, interval = claimed - seen, (claimed - 1 + rest, claimed - low)

    controls = vine.FitControlsBicop([vine.BicopFamily.tll], nonparametric_method="quadratic")
    stride = math.ceil(ranks.size / _SMOOTHED)
    smooth = vine.Bicop.from_data(np.column_stack([ranks.u, ranks.v])[::stride], controls)
    grid = special.ndtr(np.linspace(1, -1, 81) * special.ndtri(trim))
    u, v = (axis.ravel() for axis in np.meshgrid(grid, grid))
    shortfalls = gaussian.conditional_cdf(v, u) - smooth.hfunc1(np.column_stack([u, v]))
    i = shortfalls.argmax()
    nu, at = max(0.0, float(shortfalls[i])), (float(u[i]), float(v[i]))
    return Shortfall(nu, (trim, 1 - trim), at, gaussian.rho, n, gap, interval, tuple(ranks.notes))
