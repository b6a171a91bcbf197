"""Which way is better. Inside the package, lower always is."""

from typing import Any

import numpy as np

from oocopula.toolkit.conversion import as_array, is_missing
from oocopula.toolkit.results import in_full

Direction = bool | tuple[bool, bool]


def signs(higher_is_better: Direction) -> tuple[float, float]:
    """The factors that make the proxy and the outcome lower-is-better."""
    pair = (
        higher_is_better if isinstance(higher_is_better, tuple | list) else (higher_is_better,) * 2
    )
    if len(pair) != 2 or not all(isinstance(flag, bool | np.bool_) for flag in pair):
        raise TypeError(
            "higher_is_better must be a bool, or a pair of them for the proxy and the outcome, "
            f"not {higher_is_better!r}"
        )
    return (-1.0 if pair[0] else 1.0), (-1.0 if pair[1] else 1.0)


def is_good(signed_outcome: Any, signed_threshold: float) -> Any:
    """An infinitely bad outcome, like NaN, never is."""
    return (signed_outcome <= signed_threshold) & (signed_outcome < np.inf)


def good_means(threshold: float, sign: float) -> str:
    """The definition of a good outcome, in words. The threshold is not rounded."""
    return f"{'at most' if sign > 0 else 'at least'} {in_full(threshold)}"


def is_boolean(outcome: Any) -> bool:
    """Whether an outcome, or a column of them, is True and False. Some may be missing."""
    values = as_array(outcome)
    if values.dtype.kind != "O":
        return values.dtype.kind == "b"
    flags = (isinstance(value, bool | np.bool_) for value in values.flat if not is_missing(value))
    return next(flags, False) and all(flags)


def is_zero_or_one(outcome: np.ndarray) -> bool:
    """Whether every outcome that is not missing is 0 or 1."""
    return bool(np.all((outcome == 0) | (outcome == 1) | np.isnan(outcome)))
