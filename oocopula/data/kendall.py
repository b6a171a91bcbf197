"""Kendall's tau-a (7.13): tied pairs count 0, and stay in the denominator."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.pilot import pairs
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.frames import same_rows
from oocopula.toolkit.jit import kernel

_SIGNS = np.sign(np.arange(16) - np.arange(16)[:, None]).astype(np.int32)
_DIRECT = 2**19  # pairs that are quicker compared one by one than sorted
_THREADED = 50_000  # pairs from which the two columns are sorted side by side


def kendall_tau(proxy: ArrayLike, outcome: ArrayLike) -> float:
    """Measure how well the proxy ranks the outcome, by Kendall's tau-a, in O(N log N) time.

    It is the concordant minus the discordant pairs, over all N (N - 1) / 2 pairs. SciPy's
    `kendalltau` is tau-b, which differs where there are ties.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate. Infinities are allowed.

    Returns
    -------
    float
        From -1 for opposite rankings to 1 for the same.

    Examples
    --------
    >>> kendall_tau([1, 2, 3, 4], [10, 30, 20, 30])
    0.5
    """
    return tau_a(*pairs(proxy, outcome, False))


def tau_a(z: Floats, x: Floats) -> float:
    if z.size < 2:
        raise ValueError("Kendall's tau needs at least 2 pairs")
    _, groups, ranks = _arranged(z, x)
    total = _balance_below(groups, ranks, np.ones(z.size, np.int8)).sum(dtype=np.int64)
    return int(total) / (z.size * (z.size - 1) // 2)


def concordances(z: Floats, x: Floats, counted: np.ndarray | None = None) -> np.ndarray:
    """For each pair, its concordant minus discordant partners among those `counted`."""
    order, groups, ranks = _arranged(z, x)
    weights = np.ones(z.size, np.int8) if counted is None else counted[order].astype(np.int8)
    above = _balance_below(*(a[::-1].copy() for a in (groups, ranks, weights)))[::-1]
    result = np.empty(z.size, np.int64)
    result[order] = _balance_below(groups, ranks, weights) - above
    return result


class RunningKendall:
    """Kendall's tau-a of a sample that grows, by single pairs or by batches.

    Attributes
    ----------
    size : int
        The number of pairs so far.
    tau : float
        Tau-a so far.

    Examples
    --------
    >>> running = RunningKendall()
    >>> running.update([1, 2, 3, 4], [10, 30, 20, 30]).round(2)
    array([ nan, 1.  , 0.33, 0.5 ])
    """

    def __init__(self) -> None:
        self.size, self._total = 0, 0
        self._pairs = np.empty((2, 64))

    @property
    def tau(self) -> float:
        """Tau-a so far; NaN until there are two pairs."""
        return self._total / (self.size * (self.size - 1) // 2) if self.size > 1 else np.nan

    def update(self, proxy: ArrayLike, outcome: ArrayLike) -> Floats:
        """Add pairs.

        Parameters
        ----------
        proxy, outcome : float or array_like
            The cheap score and the real result of each new candidate.

        Returns
        -------
        ndarray
            Tau-a after each of them.
        """
        same_rows(proxy=proxy, outcome=outcome)
        z, x = checks.floats("proxy", proxy), checks.floats("outcome", outcome)
        batch = pairs(np.atleast_1d(z), np.atleast_1d(x), False)
        start, stop = self.size, self.size + batch[0].size
        if stop > self._pairs.shape[1]:
            self._pairs = np.hstack([self._pairs, np.empty((2, stop))])
        self._pairs[:, start:stop] = batch
        totals = (
            self._total
            + _with_earlier(self._pairs[0, :stop], self._pairs[1, :stop], start).cumsum()
        )
        self.size, self._total = stop, int(totals[-1])
        sizes = np.arange(start + 1, stop + 1)
        return totals / np.where(sizes > 1, sizes * (sizes - 1) // 2, np.nan)


def _with_earlier(z: Floats, x: Floats, start: int) -> np.ndarray:
    """The concordance of each pair from `start` on with all before it, by halving."""
    if (z.size - start) * z.size <= _DIRECT + 300 * z.size:
        return _compare_directly(z, x, start)
    if start == 0:
        half = z.size // 2
        return np.append(_with_earlier(z[:half], x[:half], 0), _with_earlier(z, x, half))
    across = concordances(z, x, np.arange(z.size) < start)[start:]
    return across + _with_earlier(z[start:], x[start:], 0)


def _arranged(z: Floats, x: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of z, and in that order the dense ranks of z and of x."""
    if z.size < _THREADED:
        order, x_order = np.argsort(z), np.argsort(x)
    else:
        with ThreadPoolExecutor(2) as pool:
            order, x_order = pool.map(np.argsort, (z, x))
    ranks = np.empty(x.size, np.int32)
    ranks[x_order] = _dense_ranks(x, x_order)
    return order, _dense_ranks(z, order), ranks[order]


@kernel
def _dense_ranks(values: Floats, order: np.ndarray) -> np.ndarray:
    ranks, rank, previous = np.empty(order.size, np.int32), 0, values[order[0]]
    for i in range(order.size):
        value = values[order[i]]
        rank += value != previous
        ranks[i], previous = rank, value
    return ranks


@kernel
def _balance_below(groups: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each pair, the weight with a lower rank minus that with a higher, in earlier groups.

    Ranks are read as base-16 digits. `tree` has a row for each prefix, which holds for each next
    digit the balance of the ranks entered that first differ there. A row is one vector addition.
    """
    levels, top = 1, 0
    for rank in ranks:
        top = rank if rank > top else top
    while top >> 4 * levels:
        levels += 1
    tree = np.zeros(top + top // 15 + 17 * levels, np.int32)
    balance, entered = np.empty(ranks.size, np.int32), 0
    for i in range(ranks.size):
        while groups[entered] != groups[i]:
            rank, start, weight = ranks[entered], 0, np.int32(weights[entered])
            for level in range(levels):
                row, digit = np.uint64(start + (rank & -16)), np.uint64(rank & 15)
                for other in range(np.uint64(16)):
                    tree[row + other] += weight * _SIGNS[digit, other]
                rank, start = rank >> 4, start + (top >> 4 * level | 15) + 1
            entered += 1
        rank, start, total = ranks[i], 0, 0
        for level in range(levels):
            total += tree[np.uint64(start + rank)]
            rank, start = rank >> 4, start + (top >> 4 * level | 15) + 1
        balance[i] = total
    return balance


@kernel
def _compare_directly(z: Floats, x: Floats, start: int) -> np.ndarray:
    totals = np.empty(z.size - start, np.int64)
    for i in range(start, z.size):
        total, z_new, x_new = 0, z[i], x[i]
        for j in range(i):
            z_below, z_above, x_below, x_above = (
                z[j] < z_new,
                z[j] > z_new,
                x[j] < x_new,
                x[j] > x_new,
            )
            total += (z_below & x_below) | (z_above & x_above)
            total -= (z_below & x_above) | (z_above & x_below)
        totals[i - start] = total
    return totals
