"""The limited states of a problem, as a plot shows them."""

from __future__ import annotations

import numpy as np

from controltune.problems.base import Problem
from oocopula.toolkit.checks import Floats


def limited_states(problem: Problem, x: Floats) -> list[tuple[str, Floats, Floats]]:
    """The title, values and bounds of each state, or sum of states, that has a limit.

    Rows of M that are parallel count as one.
    """
    limits: dict[tuple[float, ...], Floats] = {}
    for row, most in zip(*problem.state_limits, strict=True):
        if not row.any():
            continue
        first, *others = row[row != 0]
        factor = np.sign(first) if others else first
        bounds = limits.setdefault(tuple(row / factor), np.array([-np.inf, np.inf]))
        if factor > 0:
            bounds[1] = min(bounds[1], most / factor)
        else:
            bounds[0] = max(bounds[0], most / factor)
    return [
        (_sum_of_states(problem, row), x[..., : len(row)] @ row, bounds)
        for row, bounds in limits.items()
    ]


def _sum_of_states(problem: Problem, row: tuple[float, ...]) -> str:
    first, *others = used = np.flatnonzero(row)
    if not others:
        return with_unit(problem.labels.state_names[first], problem.labels.state_units[first])
    return "Limited sum: " + " ".join(f"{row[k]:+g} x{k + 1}" for k in used).removeprefix("+")


def with_unit(name: str, unit: str) -> str:
    """A signal's title."""
    return f"{name} ({unit})" if unit else name
