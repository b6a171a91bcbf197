"""A whole controller as one value: its weights, and the settings that go with them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result

# Stacks of weights and settings by name, with an entry for each controller.
Designs = dict[str, Floats]


@dataclass(frozen=True, repr=False, eq=False)
class Design(Result):
    """All that tuning decides about a controller. The result of `tune` is one.

    A problem's `simulate`, `performance` and `controller` take it whole, as `fleet_test` does.

    Parameters
    ----------
    Q, R : float or array
        The weights on the states (in a tracking problem, outputs) and on the inputs (or moves).
    settings : dict, optional
        Such as a `back_off` or a `horizon`. Those left out take the problem's defaults.

    Examples
    --------
    >>> import controltune as ct
    >>> problem = ct.TuningProblem.from_toml(ct.examples.FILES["servo"])
    >>> problem.simulate(Design([1, 0, 0, 0], 1e-4, {"back_off": 0.2})).status
    'solved'
    """

    Q: Any
    R: Any
    settings: dict[str, Any] = field(default_factory=dict)


def after_design(Q: Any, R: Any, *others: Any) -> tuple[Any, ...]:
    """R and the arguments after it. A `Design` fills the places of both Q and R."""
    if isinstance(Q, Design) and R is not None and others[-1] is None:
        return None, R, *others[:-1]
    return R, *others
