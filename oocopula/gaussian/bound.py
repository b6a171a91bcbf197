"""The analytic lower bound of Theorem 5.7, and its inversions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.exact import arguments
from oocopula.gaussian import dominance
from oocopula.numerics import search
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.conversion import as_array
from oocopula.toolkit.errors import Unreachable
from oocopula.toolkit.results import PrintableInt, Result, format_number


def lower_bound(
    n: ArrayLike, alpha: ArrayLike, rho: ArrayLike, *, omega: ArrayLike | None = None
) -> Any:
    """A closed-form lower bound on the success probability under a Gaussian copula.

    It holds for every number of picks m. It is (5.44) of the thesis, or (5.46) without `omega`.
    `oocopula.success_probability` gives the exact value.

    Parameters
    ----------
    n : int or array_like
        The number of candidates scored. It may be any int.
    alpha : float or array_like
        The share of all candidates that is good.
    rho : float or array_like
        The Gaussian copula's correlation, from 0 to 1.
    omega : float or array_like, optional
        The bound's free angle, between 0 and pi / 2. By default the best one is found.

    Returns
    -------
    float or ndarray
        With the broadcast shape of the arguments. It is 0 where `is_certified` is false, as it
        is for every omega when n is below 4.

    Examples
    --------
    >>> import oocopula as oo
    >>> round(float(oo.gaussian.lower_bound(16_744, 0.01, 0.9)), 4)
    0.99
    """
    threshold, rho = special.ndtri(_within("alpha", alpha, 0, 1)), _within("rho", rho, 0, 1)
    gap = 0.0 if omega is None else math.pi / 2 - _within("omega", omega, 1e-9, math.pi / 2 - 1e-9)
    rows, shape = _rows(n=_log_sizes(n), alpha=threshold, rho=rho, omega=gap)
    margins = dominance.best_over_omega(dominance.margin) if omega is None else dominance.margins_at
    return special.ndtr(margins(rows)).reshape(shape)[()]


def is_certified(n: ArrayLike, omega: ArrayLike) -> Any:
    """Whether `lower_bound` is proven at this n and omega.

    The check is Algorithm B.1 of the thesis, with (B.108) corrected.

    Parameters
    ----------
    n : int or array_like
        The number of candidates scored. It may be any int.
    omega : float or array_like
        The bound's free angle, between 0 and pi / 2.

    Returns
    -------
    bool or ndarray
        With the broadcast shape of the arguments.

    Examples
    --------
    >>> import oocopula as oo
    >>> print(oo.gaussian.is_certified([3, 1000], 1.0))
    [False  True]
    """
    return lower_bound(n, 1.0, 1.0, omega=omega) > 0


def least_alpha(n: ArrayLike, rho: ArrayLike, *, delta: ArrayLike) -> Any:
    """The smallest good share for which `lower_bound` reaches 1 - delta.

    It is the best of the thesis' (C.18) over omega.

    Parameters
    ----------
    n : int or array_like
        The number of candidates scored. It may be any int.
    rho : float or array_like
        The Gaussian copula's correlation, from 0 to 1.
    delta : float or array_like
        The failure probability allowed.

    Returns
    -------
    float or ndarray
        With the broadcast shape of the arguments.

    Examples
    --------
    >>> import oocopula as oo
    >>> print(oo.gaussian.least_alpha(16_744, 0.9, delta=0.01).round(3))
    0.01
    """
    rows, shape = _rows(n=_log_sizes(n), _=0.0, rho=_within("rho", rho, 0, 1), delta=_wanted(delta))
    return special.ndtr(-dominance.best_over_omega(dominance.lenience)(rows)).reshape(shape)[()]


@dataclass(frozen=True, repr=False, eq=False)
class BoundSampleSize(Result):
    """An n at which the closed-form bound reaches 1 - delta, for every m.

    Attributes
    ----------
    n : int or ndarray of int
        The number of candidates to score. It can have thousands of digits.
    log10_n : float or ndarray
        Its logarithm to base 10.
    """

    n: Any
    log10_n: Any

    def __str__(self) -> str:
        sizes = ", ".join(map(format_number, np.ravel(np.array(self.n, object))))
        return f"By the analytic bound, n = {sizes} suffices for every m."


def bound_sample_size(alpha: ArrayLike, rho: ArrayLike, *, delta: ArrayLike) -> BoundSampleSize:
    """How many candidates to score so that `lower_bound` reaches 1 - delta.

    This gives Table 5.1 of the thesis. `oocopula.sample_size` gives the exact n, which is smaller.

    Parameters
    ----------
    alpha : float or array_like
        The share of all candidates that is good.
    rho : float or array_like
        The Gaussian copula's correlation, from 1e-6 to 1.
    delta : float or array_like
        The failure probability allowed.

    Returns
    -------
    BoundSampleSize
        With the broadcast shape of the arguments.

    Examples
    --------
    >>> import oocopula as oo
    >>> oo.gaussian.bound_sample_size(0.01, 0.9, delta=0.01)
    By the analytic bound, n = 16,744 suffices for every m.
    """
    given = {"alpha": _within("alpha", alpha, 1e-300, 1), "rho": _within("rho", rho, 1e-6, 1)}
    rows, shape = _rows(_=math.inf, **given, delta=_wanted(delta))
    rows[:, 1] = special.ndtri(rows[:, 1])
    sizes = np.empty(len(rows), object)
    for i, value in enumerate(dominance.best_over_omega(dominance.economy)(rows)):
        if search.MAX_LOG < -value < math.inf:
            raise Unreachable(
                f"the bound needs n above 1e1000000, about 1e{-value / math.log(10):.0f}"
            )
        sizes[i] = search.int_from_log(-value * (1 + 1e-14)) if -value < math.inf else 1000
        if sizes[i] <= 1000:  # rounding up can carry a smaller n past its certificate
            sizes[i] = _least_small(rows[i], sizes[i])
        sizes[i] = PrintableInt(sizes[i])
    logs = np.array([math.log10(size) for size in sizes])
    return BoundSampleSize(sizes.reshape(shape)[()], logs.reshape(shape)[()])


def _least_small(row: Floats, enough: int) -> int:
    def suffices(n: int) -> bool:
        trial = np.array([[math.log(n), *row[1:]]])
        return dominance.best_over_omega(dominance.margin)(trial)[0] >= row[3]

    if suffices(enough) and not suffices(enough - 1):
        return enough
    return search.least(suffices, 2, 10**9) or enough


def _within(name: str, value: Any, low: float, high: float) -> Any:
    if isinstance(value, arguments.SCALARS):
        return checks.real(name, value, low, high)
    values = checks.array(name, value)
    for extreme in (values.min(initial=low), values.max(initial=high)):
        checks.real(name, extreme, low, high)
    return values


def _wanted(delta: Any) -> Any:
    return -special.ndtri(_within("delta", delta, 1e-250, 1 - 1e-12))


def _log_sizes(n: Any) -> Any:
    if isinstance(n, arguments.SCALARS):
        return math.log(checks.whole("n", n))
    sizes = as_array(n)
    if sizes.dtype.kind in "iu" and np.all(sizes >= 1):
        return np.log(sizes)
    return np.reshape([_log_sizes(checks.whole("n", size)) for size in sizes.flat], sizes.shape)


def _rows(**columns: Any) -> tuple[Floats, tuple[int, ...]]:
    if all(isinstance(column, float) for column in columns.values()):
        return np.array([list(columns.values())]), ()
    arrays, shape = arguments.broadcast(columns)
    return np.column_stack(arrays), shape
