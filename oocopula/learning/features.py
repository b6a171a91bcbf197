"""Checking rows of features, and mapping them to a box in which more is better."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.toolkit import checks, frames
from oocopula.toolkit.arrays import matrix, vector
from oocopula.toolkit.checks import Floats

MAX_FEATURES = 30
MAX_OBSERVATIONS = 100_000

Monotone = int | Sequence[int] | Mapping[str, int] | ArrayLike


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j + 1}" for j in range(count))


def feature_names(table: Any, names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """The names given, or a data frame's own, or x1, x2 and so on."""
    if names is None:
        names = frames.column_names(table) or default_names(count)
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(set(names)) != count or len(names) != count:
        raise ValueError(f"feature_names must be {count} different names, not {list(names)}")
    return names


def by_name(name: str, table: Any, names: Sequence[str]) -> Any:
    """A data frame's or mapping's columns in the order of `names`; anything else as it is.

    Features that never had names are matched by position.
    """
    unnamed = tuple(names) == default_names(len(names))
    if unnamed and not isinstance(table, Mapping) and not _has_any(table, names):
        return table
    return frames.by_name(name, table, names, infinite=True)


def per_feature(name: str, values: Any, names: Sequence[str]) -> Any:
    """A setting with a value, or a row, for each feature, put in order if it is labelled."""
    is_frame = frames.row_labels(values) is not None and frames.column_labels(values) is not None
    if is_frame and not _has_any(values, names):
        values = values.T
    ordered = by_name(name, values, names)
    return np.transpose(ordered) if is_frame or ordered is not values else values


def _has_any(table: Any, names: Sequence[str]) -> bool:
    return not set(names).isdisjoint(frames.column_names(table) or ())


def named_rows(
    name: str, table: Any, names: Sequence[str] | None
) -> tuple[Floats, tuple[str, ...]]:
    """Training rows, and their features' names. `names` pick a frame's columns, or rename all."""
    names = (names,) if isinstance(names, str) else names
    wanted = names if names is not None and _has_any(table, names) else frames.column_labels(table)
    rows = observed_rows(name, frames.by_name(name, table, wanted))
    return rows, feature_names(table, names, rows.shape[1])


def observed_rows(name: str, table: Any) -> Floats:
    """Finite training rows. A flat list is one feature."""
    rows = checks.array(name, table)
    if rows.ndim not in (1, 2) or not rows.size:
        raise ValueError(f"{name} must hold one or more rows of features, not shape {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    if len(rows) > MAX_OBSERVATIONS or rows.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"{name} may have up to {MAX_OBSERVATIONS:,} rows of up to {MAX_FEATURES} features,"
            f" not shape {rows.shape}"
        )
    return rows


def compared_rows(
    preferred: Any, other: Any, names: Sequence[str] | None
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The two sides of the comparisons, with their columns in one order, and the columns' names."""
    winners, names = named_rows("preferred", preferred, names)
    labels = frames.column_labels(preferred)
    if labels is None or _has_any(preferred, names):
        losers = observed_rows("other", by_name("other", other, names))
    else:
        losers = observed_rows("other", frames.by_name("other", other, labels))
    if winners.shape != losers.shape:
        raise ValueError(
            "preferred and other must have the same shape, a row for each comparison, not"
            f" {winners.shape} and {losers.shape}"
        )
    if not _labels_are_items(preferred, other, np.vstack([winners, losers])):
        frames.same_rows(preferred=preferred, other=other)
    if np.array_equal(winners, losers):
        raise ValueError("preferred and other are the same in every comparison")
    return winners, losers, names


def _labels_are_items(preferred: Any, other: Any, rows: Floats) -> bool:
    """Whether each index label always has the same features, as in `items.loc[winners]`.

    Such labels name the items, not the comparisons, so the two sides rightly differ in them.
    """
    first, second = frames.row_labels(preferred), frames.row_labels(other)
    if first is None or second is None:
        return False
    codes = first.append(second).factorize()[0]
    return len(np.unique(np.column_stack([codes, rows]), axis=0)) == len(np.unique(codes))


def directions(monotone: Monotone, names: Sequence[str]) -> tuple[int, ...]:
    """+1, -1 or 0 for each feature, from one value, a list, or a mapping from names."""
    if isinstance(monotone, Mapping):
        if unknown := set(monotone) - set(names):
            raise ValueError(f"monotone names {sorted(unknown)}; the features are {list(names)}")
        monotone = [monotone.get(name, 0) for name in names]
    signs = vector("monotone", per_feature("monotone", monotone, names), len(names))
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            "monotone must be +1 (more is better), -1 (less is better) or 0 (either) for each"
            f" feature, not {signs.tolist()}"
        )
    return tuple(int(sign) for sign in signs)


def orientation(monotone: Sequence[int]) -> Floats:
    return np.where(np.asarray(monotone) < 0, -1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Box:
    """An affine map of the features to [0, 1], reversed for those of which less is better."""

    bounds: Floats
    monotone: tuple[int, ...]

    @classmethod
    def around(
        cls, rows: Floats, monotone: tuple[int, ...], bounds: ArrayLike | None = None
    ) -> Box:
        low, high = rows.min(axis=0), rows.max(axis=0)
        if bounds is None:
            high = np.where(high > low, high, low + np.maximum(np.abs(low), 1))
            return cls(np.column_stack([low, high]), monotone)
        given = matrix("bounds", np.atleast_2d(bounds), len(monotone), 2)
        if np.any((given[:, 0] > low) | (given[:, 1] < high) | (given[:, 0] >= given[:, 1])):
            raise ValueError("bounds must be (low, high) for each feature, and hold all the data")
        return cls(given, monotone)

    @property
    def spans(self) -> Floats:
        """How far each feature moves as its scaled value goes from 0 to 1."""
        return orientation(self.monotone) * (self.bounds[:, 1] - self.bounds[:, 0])

    def scale(self, rows: Floats) -> Floats:
        spans = self.spans
        return (rows - np.where(spans > 0, self.bounds[:, 0], self.bounds[:, 1])) / spans
