"""Checking n, m, k, pool and alpha, singly or broadcast."""

import math
from typing import Any

import numpy as np

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.conversion import as_array, is_missing
from oocopula.toolkit.results import format_number

MAX_PICKS = 10**12  # of m and of pool
MAX_NEEDED = 10**6  # of k or of m - k, whichever is smaller
SCALARS = (int, float, np.integer, np.floating)


def picks(m: Any, k: Any) -> tuple[int, int]:
    m, k = checks.whole("m", m, 1, MAX_PICKS), checks.whole("k", k)
    if k > m:
        raise ValueError(f"k must be at most m, but k = {format_number(k)} and m = {m:,}")
    if MAX_NEEDED < k < m - MAX_NEEDED:
        raise ValueError(f"k or m - k must be at most {MAX_NEEDED:,}")
    return m, k


def delta(value: Any) -> float:
    """A failure probability that is allowed."""
    return checks.real("delta", checks.fraction("delta", value), 1e-250, 1)


def sizes(n: Any, m: Any, k: Any = 1, pool: Any = None) -> tuple[int, int, int, float]:
    """m, k, the pool, and the log of the number of candidates outside the pool."""
    n, (m, k) = checks.whole("n", n), picks(m, k)
    if m > n:
        raise ValueError(f"m must be at most n, but m = {m:,} and n = {n:,}")
    pool = m if pool is None else checks.whole("pool", pool, m, n)
    if pool == n:
        return m, k, m, -math.inf
    if pool > MAX_PICKS:
        raise ValueError(f"pool must be n, or at most {MAX_PICKS:,}")
    return m, k, pool, math.log(n - pool)


def question(n: Any, m: Any, alpha: Any, k: Any, pool: Any) -> tuple[int, int, int, float, float]:
    return *sizes(n, m, k, pool), checks.real("alpha", alpha, 0, 1)


def plain_question(n: Any, m: Any, alpha: Any, k: Any, pool: Any) -> tuple[Any, ...] | None:
    """`question` for the usual arguments, at a third of its cost. None for any others."""
    plain = type(n) is type(m) is type(k) is int and type(alpha) is float and pool is None
    if plain and 1 <= k <= m < n and m <= MAX_NEEDED and 0.0 <= alpha <= 1.0:
        return m, k, m, math.log(n - m), alpha
    return None


def questions(n: Any, m: Any, alpha: Any, k: Any, pool: Any) -> tuple[Floats, tuple[int, ...]]:
    """One row of `question` for each element of the broadcast arguments, and their shape."""
    given = {"n": n, "m": m, "alpha": alpha, "k": k, "pool": m if pool is None else pool}
    arrays, shape = broadcast(given)
    if all(array.dtype.kind in "iuf" for array in arrays):
        n, m, alpha, k, pool = (array.astype(float) for array in arrays)
        counts = np.array([n, m, k, pool])
        ordered = (k >= 1) & (k <= m) & (m <= pool) & (pool <= n) & (n < np.inf)
        small = (k <= MAX_NEEDED) & (pool <= MAX_PICKS) & (alpha >= 0) & (alpha <= 1)
        if np.all(ordered & small & (counts == np.floor(counts))):
            with np.errstate(divide="ignore"):
                return np.column_stack([m, k, pool, np.log(n - pool), alpha]), shape
    # Ints too large for a float, or a fault that the single check will name.
    rows = [question(*values) for values in zip(*arrays, strict=True)]
    return np.array(rows, float).reshape(-1, 5), shape


def broadcast(given: dict[str, Any]) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """The named arguments as flat arrays of one length, and their common shape."""
    arrays = [_exact_numbers(name, value) for name, value in given.items()]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in zip(given, arrays, strict=True))
        raise ValueError(f"the shapes do not broadcast: {shapes}") from None
    return [np.broadcast_to(array, shape).ravel() for array in arrays], shape


def _exact_numbers(name: str, value: Any) -> np.ndarray:
    """An array that keeps its ints, which may be too large for a float, and has nothing missing."""
    values = np.asarray(value) if isinstance(value, list | tuple) else as_array(value)
    if values.dtype.kind == "O" and any(map(is_missing, values.flat)):
        raise ValueError(f"{name} has a missing value")
    return values
