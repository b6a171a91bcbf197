"""Argument checks. Each returns the value in its plain form, or names what is wrong with it."""

import datetime
import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oocopula.toolkit.conversion import as_floats
from oocopula.toolkit.results import format_number

Floats: TypeAlias = NDArray[np.float64]
Seed: TypeAlias = int | np.random.Generator | None


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A number from low to high, both included. NaN is refused. A duration is in seconds."""
    if type(value) is not float:
        if isinstance(value, datetime.timedelta | np.timedelta64):
            value = float(as_floats(value))
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}")
        value = float(value)
    if not low <= value <= high:
        span = "a number" if (low, high) == (-math.inf, math.inf) else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {span}, not {value}")
    return value


def positive(name: str, value: Any) -> float:
    """A finite number above 0."""
    value = real(name, value)
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be finite and above 0, not {value}")
    return value


def fraction(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    value = real(name, value)
    if not 0 < value < 1:
        hint = f" (for {value:g}%, give {value / 100:g})" if 1 < value < 100 else ""
        raise ValueError(f"{name} must be above 0 and below 1, not {value:g}{hint}")
    return value


def whole(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """A whole number from low to high, of any size. A float such as 1e9 counts."""
    if type(value) is not int:
        integral = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not integral and not real(name, value).is_integer():
            raise ValueError(f"{name} must be a whole number, not {value}")
        value = int(value)
    if value < low:
        raise ValueError(f"{name} must be at least {low:,}, not {format_number(value)}")
    if high is not None and value > high:
        limit = format_number(high)
        raise ValueError(f"{name} must be at most {limit}, not {format_number(value)}")
    return value


def choice(name: str, value: Any, options: tuple[Any, ...]) -> Any:
    """One of the options."""
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def array(
    name: str, value: Any, ndim: int | None = None, *, infinite: bool = False, nan: bool = False
) -> Floats:
    """A contiguous float array. Infinities and NaN are refused unless allowed by name.

    It is read by `floats`.
    """
    result = floats(name, value)
    if ndim is not None and result.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {result.shape}")
    for allowed, find, what in ((nan, np.isnan, "missing (NaN)"), (infinite, np.isinf, "infinite")):
        if not allowed and (bad := find(result)).any():
            where = ", ".join(map(str, np.argwhere(bad)[0]))
            others = f", and so are {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
            raise ValueError(f"{name}{f'[{where}]' if where else ''} is {what}{others}")
    return result


def floats(name: str, value: Any) -> Floats:
    """The one way in for a user's numbers: a contiguous float array, with NaN for what is missing.

    Durations are in seconds, and dates in seconds since 1970. NaT, NA, None, Arrow's nulls and
    masked values are missing.
    """
    try:
        return as_floats(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold numbers only: {error}") from None


def generator(seed: Any) -> np.random.Generator:
    """The random generator for a `seed` argument: an int, a Generator, or None for fresh draws."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole("seed", seed, 0))
