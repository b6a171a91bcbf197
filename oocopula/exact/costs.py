"""Costs and budgets, as they are read and printed."""

from fractions import Fraction
from typing import Any

from oocopula.toolkit import checks


def amount(name: str, value: Any) -> Fraction:
    """A cost, exactly as it is written in decimal, so that a budget of 0.3 buys three at 0.1."""
    return Fraction(str(checks.real(name, checks.positive(name, value), 1e-50, 1e50)))


def money(cost: float) -> str:
    return f"{cost:,.0f}" if 1000 <= cost < 1e15 else f"{cost:.4g}"
