"""A library's scores, as normal scores on which lower is expected to be better."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from oocopula.data.direction import signs
from oocopula.data.path import run_ends
from oocopula.toolkit import checks, frames
from oocopula.toolkit.checks import Floats

MAX_SCORES = 200
MAX_CELLS = 5 * 10**8
# Above rounding error, and below the gap between two neighbouring normal scores.
_TIE_BREAK = 1e-9


class Library:
    """`points` has a row for each candidate. `signs` are the factors that turned the scores."""

    def __init__(
        self, scores: Any, higher_is_better: bool | Sequence[bool], rng: np.random.Generator
    ) -> None:
        self.names, table = _read(scores)
        self.size, width = table.shape
        self.signs = _signs(higher_is_better, width)
        self.points = np.zeros(table.shape, order="F")
        missing, whole = np.isnan(table, order="F"), NormalScale(self.size)
        for j, absent in enumerate(missing.T):
            scale = NormalScale(self.size - absent.sum()) if absent.any() else whole
            if not absent.all():
                self.points[:, j][~absent] = scale.scores(self.signs[j] * table[:, j][~absent])
        if missing.any():
            _fill(self.points, missing)
        spread = self.points.sum(axis=1).std()
        # The slopes that give the mean of the scores a variance of 1, unless they cancel out.
        self.consensus = np.full(width, 1 / max(spread, 1.0))
        self._tie_breaks = _TIE_BREAK * rng.random(self.size)

    def lowest(self, values: Floats, free: np.ndarray, count: int) -> np.ndarray:
        """The `count` candidates of those `free` with the lowest values, in order.

        Ties are drawn, because the order of a file's rows is not a score.
        """
        keys = np.where(free, values + self._tie_breaks, np.inf)
        count = min(count, int(np.count_nonzero(free)))
        chosen = np.argpartition(keys, count - 1)[:count]
        return chosen[np.argsort(keys[chosen])]


class NormalScale:
    """The standard normal quantiles of `size` ranks."""

    def __init__(self, size: int) -> None:
        self._totals = np.append(0, special.ndtri((np.arange(size) + 0.5) / size).cumsum())

    def mean(self, first: np.ndarray, end: np.ndarray) -> Floats:
        """The mean quantile of the ranks from `first` up to, but not including, `end`."""
        return (self._totals[end] - self._totals[first]) / (end - first)

    def scores(self, values: Floats) -> Floats:
        """The quantile of each value's rank. Equal values share the mean of theirs."""
        order, result = np.argsort(values), np.empty(values.size)
        ends = run_ends(values[order])
        result[order] = np.repeat(self.mean(ends[:-1], ends[1:]), np.diff(ends))
        return result


def _fill(points: Floats, missing: np.ndarray) -> None:
    """Move each missing score from 0 to about its mean given the candidate's other scores."""
    present = (~missing).astype(np.float32)
    variances, axes = np.linalg.eigh(points.T @ points / np.maximum(present.T @ present, 1))
    # Covariances from different pairs need not fit together, and scores may repeat each other.
    precision = axes / (variances.clip(0) + 0.1) @ axes.T
    for j in np.tile(np.flatnonzero(missing.any(axis=0)), 3):  # three sweeps of Gauss-Seidel
        points[:, j] -= missing[:, j] * (points @ precision[j]) / precision[j, j]


def _read(scores: Any) -> tuple[list[str], Floats]:
    named = frames.by_name("scores", scores, frames.column_labels(scores), infinite=True, nan=True)
    table = checks.floats("scores", named)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(
            "scores must be one column or a table, with a row for each candidate, but has shape "
            f"{table.shape}"
        )
    table = table.reshape(len(table), -1)
    width = checks.whole("the number of columns of scores", table.shape[1], 1, MAX_SCORES)
    checks.whole("the number of candidates times that of scores", table.size, 1, MAX_CELLS)
    if np.isnan(table).all():
        raise ValueError("every score is missing")
    return frames.column_names(scores) or [f"score {j}" for j in range(width)], table


def _signs(higher_is_better: bool | Sequence[bool], width: int) -> Floats:
    flags: Any = higher_is_better if np.ndim(higher_is_better) else [higher_is_better] * width
    if len(flags) != width:
        raise ValueError(f"higher_is_better has {len(flags)} directions for {width} scores")
    return np.array([signs(flag)[0] for flag in flags])
