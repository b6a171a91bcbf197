"""Outcomes that are known only to lie beyond a limit, such as an assay's ">10000"."""

import re
from typing import Any, NamedTuple

import numpy as np

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

QUALIFIER = "<=|>=|<<|>>|[<>=\u2264\u2265]"
_QUALIFIED = re.compile(rf"\s*({QUALIFIER})(.+)")


class Censored(NamedTuple):
    """Numbers, of which some are bounds.

    `sides` is 1 where the truth is at least the value, -1 where it is at most the value, and 0
    where the value is exact. The value of ">10000" is the next float above 10000, so `values` can
    be ranked as they are.
    """

    values: Floats
    sides: np.ndarray

    def settled(self, threshold: float | None, sign: float) -> Floats:
        """The values, with NaN for each bound that leaves it open whether the outcome is good.

        `sign` is 1 if lower is better, and -1 if higher is. With no threshold only ranks matter:
        a bound that is worse than every exact value is infinitely bad, and any other is refused.
        """
        if not self.sides.any():
            return self.values
        signed, may_be_worse = sign * self.values, sign * self.sides > 0
        if threshold is not None:
            is_open = (self.sides != 0) & ((signed <= sign * threshold) == may_be_worse)
            return np.where(is_open, np.nan, self.values)
        worst = signed.max(where=(self.sides == 0) & np.isfinite(signed), initial=-np.inf)
        if (is_open := (self.sides != 0) & ~(may_be_worse & (signed >= worst))).any():
            first = is_open.argmax()
            raise ValueError(
                f"an outcome {'above' if self.sides[first] > 0 else 'below'} "
                f"{self.values[first]:.12g} cannot be ranked among the others; give a threshold"
            )
        return np.where(may_be_worse, sign * np.inf, self.values)


def censored(name: str, outcome: Any) -> Censored:
    """A user's outcomes, read as by `checks.floats`, where text such as ">10000" is a bound."""
    try:
        values = checks.floats(name, outcome)
    except TypeError:
        cells: Any = np.ma.array(outcome, object, copy=True)
    else:
        return Censored(values, np.zeros(values.shape, np.int8))
    qualifiers = np.full(cells.shape, "=", "U2")
    for i, cell in enumerate(cells.data.flat):
        if isinstance(cell, str) and (match := _QUALIFIED.fullmatch(cell)):
            qualifiers.flat[i], cells.data.flat[i] = match.groups()
    values = checks.floats(name, cells)
    above = np.isin(qualifiers, [">", ">>", ">=", "\u2265"])
    sides = np.where((qualifiers == "=") | np.isnan(values), 0, np.where(above, 1, -1))
    is_strict = np.isin(qualifiers, [">", ">>", "<", "<<"])
    beyond = np.nextafter(values, np.where(above, np.inf, -np.inf))
    return Censored(np.where(is_strict, beyond, values), sides.astype(np.int8))
