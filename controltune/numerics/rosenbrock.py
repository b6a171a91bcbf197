"""The integrator of all nonlinear plants: Shampine and Reichelt's adaptive Rosenbrock pair (1997).

It is stable however stiff the plant is, and of second order for any approximation of the Jacobian.
A third-order companion estimates each step's error.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np

from oocopula.toolkit.jit import kernel

GAMMA = 1 / (2 + sqrt(2))
VECTORS = 15

Kernel = Callable[..., Any]


def rosenbrock_step(plus: Kernel, solve: Kernel, middle_rates: Kernel, end_rates: Kernel) -> Kernel:
    """The kernel of one step, for vectors that are held in any way.

    `plus(system, x, factor, y)` is x + factor y. `solve(system, step, right)` is the k for which
    (I - GAMMA step J) k = right. The other two, as `rates(system, x, step)`, give dx/dt at the
    step's middle and at its end. Together they make `VECTORS` vectors in a step.
    """

    @kernel(forceinline=True, fastmath={"contract"})
    def attempt(system: Any, x: Any, rates: Any, step: float) -> tuple[Any, Any, Any]:
        """The state after the step, its rates there, and its error times 6 / step."""
        first = solve(system, step, rates)
        middle = middle_rates(system, plus(system, x, step / 2, first), step)
        surprise = plus(system, middle, -1.0, first)
        second = plus(system, first, 1.0, solve(system, step, surprise))
        moved = plus(system, x, step, second)
        end = end_rates(system, moved, step)
        right = plus(system, end, -(6 + sqrt(2)), plus(system, second, -1.0, middle))
        third = solve(system, step, plus(system, right, -2.0, plus(system, first, -1.0, rates)))
        return moved, end, plus(system, plus(system, first, -2.0, second), 1.0, third)

    return attempt


@kernel(forceinline=True)
def even_step(left: float, wanted: float) -> float:
    """The longest step, of at most `wanted`, that divides the time `left`."""
    return left / np.ceil(left / wanted - 1e-9)


@kernel(forceinline=True)
def growth(error: float) -> float:
    """The next step as a multiple of the last, from its error as a multiple of the tolerance."""
    if not error < 91:  # or NaN
        return 0.2
    return 2.0 if error < 0.09 else min(0.9 / np.cbrt(error), 2.0)
