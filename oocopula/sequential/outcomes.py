"""Which outcomes of a test pass, where their kind is known only once the first has come."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from oocopula.data.direction import Direction, good_means, is_boolean, is_good, signs
from oocopula.data.race import outcome_direction
from oocopula.toolkit import checks


class Criterion:
    """A threshold on numbers or, for True and False, that True is good.

    Parameters
    ----------
    threshold : float or None
    higher_is_better : bool, or a pair for the proxy and the outcome

    Attributes
    ----------
    threshold : float or None
    sign : float
        The factor that makes outcomes lower-is-better.
    """

    def __init__(self, threshold: float | None, higher_is_better: Direction) -> None:
        if isinstance(threshold, bool | np.bool_):
            threshold = float(threshold)
        self.threshold = None if threshold is None else checks.real("threshold", threshold)
        self.sign, self._direction = signs(higher_is_better)[1], higher_is_better
        self._boolean: bool | None = None

    def read(self, outcome: Any) -> float:
        """One outcome as a number. The first that is not NaN says what kind they all are."""
        value = as_number("test", outcome)
        if not math.isnan(value):
            self.expect(is_boolean(outcome))
        return value

    def expect(self, boolean: bool) -> None:
        """Note whether the outcomes are True and False, or numbers."""
        if self._boolean is None and boolean:
            self.sign = signs(outcome_direction(True, self._direction, self.threshold))[1]
            self.threshold = 0.0 if self.sign > 0 else 1.0
        elif self.threshold is None:
            raise ValueError("threshold must be given, unless the outcomes are True and False")
        elif self._boolean not in (None, boolean):
            raise TypeError("the outcomes mix numbers with True or False; a failed run is NaN")
        self._boolean = boolean

    def passed(self, outcomes: Any) -> Any:
        """Whether each outcome, as `read` gave it, is good."""
        return is_good(self.sign * outcomes, self.sign * (self.threshold or 0.0))

    @property
    def words(self) -> str:
        """The definition of a good outcome."""
        if self._boolean or self.threshold is None:
            return str(self.threshold != 0)
        return good_means(self.threshold, self.sign)


def as_number(name: str, value: Any) -> float:
    """What the user's function `name` returned, which must be one number. A missing one is NaN."""
    if isinstance(value, float):
        return float(value)
    with suppress(TypeError):
        # None is far more often a forgotten `return` than a failed run.
        if value is not None and (numbers := checks.floats(name, value)).size == 1:
            return numbers.item()
    raise TypeError(f"{name} must return a number, not {value!r}")
