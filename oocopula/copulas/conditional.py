"""A copula known only through a Python function."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from oocopula.copulas.base import Copula
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.errors import Unresolved

Function = Callable[[Floats, Floats], Floats]


class Conditional(Copula):
    """Your own copula, given by the distribution of the outcome at each proxy quantile.

    Parameters
    ----------
    cdf : callable
        ``cdf(v, u)`` is P(outcome quantile <= v | proxy quantile = u), on arrays.
    survival : callable, optional
        1 - cdf. Give it if you need failure probabilities below about 1e-8.
    resolution : float, optional
        The smallest u at which the functions are right. By default it is where they stop being
        probabilities or, below 1e-5, turn abruptly flat as a clamped function does. A question that
        depends on anything finer raises `Unresolved`.

    Examples
    --------
    >>> import oocopula as oo
    >>> weak = oo.Conditional(lambda v, u: v + v * (1 - v) * (1 - 2 * u))
    >>> round(oo.success_probability(9, 1, 0.5, weak), 6)
    0.7
    """

    def __init__(
        self, cdf: Function, *, survival: Function | None = None, resolution: float | None = None
    ) -> None:
        self.cdf, self.survival = cdf, survival
        self.resolution = None if resolution is None else checks.fraction("resolution", resolution)
        self.noise = 0.0 if survival else 2e-16  # the absolute error of the values
        self._floors: dict[float, float] = {}

    def __repr__(self) -> str:
        return f"Conditional({getattr(self.cdf, '__name__', type(self.cdf).__name__)})"

    def _values(self, alpha: Floats, u: Floats) -> Floats:
        with np.errstate(all="ignore"):
            good = checks.floats("cdf", self.cdf(alpha, u))
            if self.survival is None:
                bad = 1 - good
            else:
                bad = checks.floats("survival", self.survival(alpha, u))
        if good.shape != u.shape or bad.shape != u.shape:
            raise ValueError("copula: cdf(v, u) must take arrays and return one value for each u")
        return np.array([good, bad])

    def good_and_bad(self, alpha: Floats, log_u: Floats, log_rest: Floats) -> tuple[Floats, Floats]:
        u = np.clip(np.exp(log_u), 1e-300, 1 - 2e-16)
        values = self._values(alpha, u)
        if (wrong := ~np.all(np.abs(values - 0.5) <= 0.5 + 1e-9, axis=0)).any():
            i = wrong.argmax()
            raise Unresolved(
                f"copula: cdf({alpha[i]:g}, {u[i]:g}) is {values[0, i]:g}, which is no probability"
            )
        return tuple(np.clip(values, 0, 1))

    def floor(self, alpha: float) -> float:
        """The smallest u that can be trusted at this alpha. Checks that cdf is a copula's.

        :meta private:
        """
        if alpha not in self._floors:
            self._check_margin(alpha)
            self._floors[alpha] = self.resolution or self._find_floor(alpha)
        return self._floors[alpha]

    def mean_below_floor(self, alpha: float) -> tuple[float, float]:
        """The share of good candidates under the floor, and how far that may be out.

        :meta private:
        """
        return 0.5, 0.5

    def require_resolved(self, alpha: float, pool: float, log_others: float) -> None:
        """Refuse at once a pool that lies close to the floor.

        :meta private:
        """
        if math.log(pool) - log_others < math.log(1e4 * self.floor(alpha)):
            raise self.refusal(alpha)

    def refusal(self, alpha: float) -> Unresolved:
        """The error for a question that depends on the tail below the floor.

        :meta private:
        """
        return Unresolved(
            f"{self!r} cannot resolve the tail that this question depends on: it is reliable only "
            f"for proxy quantiles above {self.floor(alpha):.2g}, and to about {self.noise:.0g}. "
            "Ask about a smaller n, or use one of oocopula's own families."
        )

    def corner(self, alpha: Floats) -> tuple[Floats, Floats]:
        floors = np.array([self.floor(value) for value in alpha])
        at, above = (self.good_and_bad(alpha, np.log(u), -u) for u in (floors, 10 * floors))
        if (moving := np.abs(at[0] - above[0]) > 1e-7).any():
            raise self.refusal(alpha[moving.argmax()])
        return at

    def _find_floor(self, alpha: float) -> float:
        u = 10.0 ** -np.arange(4, 300.1, 0.25)
        values = self._values(np.full(u.size, alpha), u)
        usable = int(np.logical_and.accumulate(np.all(abs(values - 0.5) <= 0.5, axis=0)).sum())
        changes = np.abs(np.diff(values[0, :usable]))
        last = np.flatnonzero(changes)[-1] if changes.any() else -1
        clamped = 3 <= last < usable - 2 and changes[last - 1 : last + 1].min() > 1e-13
        return float(u[last] if clamped else u[max(usable - 1, 0)])

    def _check_margin(self, alpha: float) -> None:
        x, step = np.linspace(min(-20, math.log(alpha) - 10), 20, 4001, retstep=True)
        u = special.expit(x)
        share = np.nansum(self._values(np.full(u.size, alpha), u)[0] * u * (1 - u)) * step
        if abs(share - alpha) > 0.03 * min(alpha, 1 - alpha) + 1e-8:
            raise ValueError(
                f"copula: cdf({alpha:g}, u) averages {share:.3g} over u, not {alpha:g}, so it is "
                "no copula's conditional CDF; its arguments are (outcome v, proxy u)"
            )

    def _draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        u, level = rng.random((2, size))
        v = np.zeros(size)
        for step in 0.5 ** np.arange(1, 46):
            v += step * (self._values(v + step, u)[0] < level)
        return u, v

    @cached_property
    def tau(self) -> float:
        """Kendall's correlation, to about three decimals."""
        edges = np.linspace(0, 1, 802)
        v, u = np.meshgrid(edges[1:-1], (edges[1:] + edges[:-1]) / 2)
        inner = self._values(v.ravel(), u.ravel())[0].reshape(u.shape)
        mass = np.diff(inner, axis=1, prepend=0, append=1) / len(u)
        below = mass.cumsum(0) - mass / 2
        return float(4 * np.sum(mass * (below.cumsum(1) - below / 2)) - 1)
