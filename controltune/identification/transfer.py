"""One transfer function with a dead time, and the few numbers by which two are compared."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oocopula.toolkit.checks import Floats


class Transfer(NamedTuple):
    """Polynomials in s, from the highest power down. The denominator ends in 1, or in 1 and 0."""

    numerator: list[float]
    denominator: list[float]
    dead_time: float
    form: str = ""

    @property
    def integrates(self) -> bool:
        return self.denominator[-1] == 0

    @property
    def gain(self) -> float:
        """Where the step response ends."""
        top = self.numerator[-1]
        return math.copysign(math.inf, top) if self.integrates else top

    @property
    def slope(self) -> float:
        """An integrator's gain, or that of the integrator which a slow lag looks like."""
        return self.numerator[-1] / self.denominator[-2] if len(self.denominator) > 1 else 0.0

    @property
    def response_time(self) -> float:
        """The dead time and the lags together: how late a ramp comes through, but for any zero."""
        lags = self.denominator[:-1] if self.integrates else self.denominator
        return self.dead_time + (lags[-2] if len(lags) > 1 else 0.0)

    def step(self, time: Floats) -> Floats:
        """The step response, by partial fractions. The poles are distinct."""
        time = np.maximum(time - self.dead_time, 0)
        poles = np.roots(self.denominator[:-1] if self.integrates else self.denominator)
        slopes = np.polyval(np.polyder(self.denominator), poles)
        residues = np.polyval(self.numerator, poles) / slopes
        ramp = self.slope if self.integrates else 0.0
        return ramp * time + (np.expm1(np.outer(time, poles)) @ (residues / poles)).real

    def __str__(self) -> str:
        if not any(self.numerator):
            return "0"
        return f"{_polynomial(self.numerator)} / {_polynomial(self.denominator)}"


def _polynomial(coefficients: list[float]) -> str:
    powers = [" s^3", " s^2", " s", ""][-len(coefficients) :]
    terms = [f"{c:.3g}{power}" for c, power in zip(coefficients, powers, strict=True) if c]
    text = " + ".join("s" if term == "1 s" else term for term in terms).replace("+ -", "- ")
    return f"({text})" if len(terms) > 1 else text


def interval(values: list[float], tail: float = 0.025) -> tuple[float, float]:
    """The middle of some draws, which may be infinite, without a `tail` at each end."""
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    return float(low), float(high)


def either_sign(values: list[float]) -> bool:
    """Whether the middle 95% of some draws has both signs."""
    low, high = interval(values)
    return low < 0 < high
