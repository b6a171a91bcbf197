"""One model predictive controller, stepped from Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import ArrayLike

from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.condense import prepare
from controltune.mpc._kernel.layout import Layout
from controltune.mpc._kernel.step import move_by_law, search
from controltune.mpc._kernel.workspace import Workspace, allocate, describe_program, for_law, select
from controltune.mpc.model import Model
from controltune.mpc.systems import is_system
from controltune.performance.status import DIVERGED, DOUBTFUL, INFEASIBLE
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats


class Infeasible(ValueError):
    """No sequence of inputs meets the constraints from this state."""


class LinearMPC:
    """The regulator (2.6): at each step, minimise over the horizon N

        x[N]' P x[N] + the sum over i < N of (x[i]' Q x[i] + u[i]' R u[i])

    subject to x[i+1] = A x[i] + B u[i] and the constraints, and apply u[0].

    Call it as `LinearMPC(A, B, Q, R, ...)` or `LinearMPC(system, Q, R, ...)`. A controller keeps a
    warm start, so give each thread its own.

    Parameters
    ----------
    A, B : array
        The model, or as `A` a python-control or SciPy state space.
    Q, R : float or array
        The weights: a matrix, its diagonal, or one number.
    P : array, optional
        The terminal weight, by default the solution of the Riccati equation.
    **options
        Those of `controltune.mpc.Model`, such as `horizon`, `u_min`, `u_max`, `slew`,
        `state_constraints` and `integrate`.

    Attributes
    ----------
    A, B, Q, R, P : array
        The sampled model and the weights, as full matrices.

    Examples
    --------
    >>> mpc = LinearMPC([[1, 0.1], [0, 1]], [[0], [0.1]], Q=1, R=0.1, u_min=-1, u_max=1)
    >>> mpc.step([5, 0])
    array([-1.])
    """

    Q: Floats
    R: Floats
    P: Floats

    def __init__(
        self,
        A: Any,
        B: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        *,
        P: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        if (is_system(A) or isinstance(A, Model)) and B is not None:
            if Q is None:
                B, Q = None, B
            elif R is None:
                B, Q, R = None, B, Q
        if Q is None or R is None:
            raise TypeError("Q and R must both be given")
        shares_model = isinstance(A, Model) and B is None and not options
        self.model: Model = A if shares_model else Model(A, B, **options)
        self.A, self.B, self.layout = self.model.A, self.model.B, self.model.layout
        self.Q, self.R, self.P = self.model.weights(Q, R, P)
        self._workspace = allocate(self.layout)
        self.prepare(self._workspace)

    @cached_property
    def _kernels(self) -> tuple[Any, Any]:
        vector = np.empty(0)
        by_law = bound(move_by_law, [for_law(self._workspace)], vector, vector, vector)
        return by_law, bound(search, [self._workspace], vector)

    def prepare(self, workspace: Workspace) -> None:
        """Make `workspace` a fresh copy of this controller's.

        :meta private:
        """
        if not prepare(self.layout, workspace, self.A, self.B, self.Q, self.R, self.P):
            raise ValueError("the predictions overflow; rescale the model or shorten the horizon")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.model, self.Q, self.R, self.P)

    def __repr__(self) -> str:
        states, inputs = self.B.shape
        return f"<LinearMPC: {states} states, {inputs} inputs, horizon {self.layout.horizon}>"

    @property
    def K(self) -> Floats:
        """The feedback u = K x that applies while no constraint is active."""
        return self._workspace.gains[0, :, : self.model.states].copy()

    def step(self, x: ArrayLike, previous_input: ArrayLike | None = None) -> Floats:
        """The move at state `x`, which ends with the integrators if there are any.

        Parameters
        ----------
        x : array
            The state measured now.
        previous_input : array, optional
            Needed only under slew limits.

        Returns
        -------
        array of shape (inputs,)

        Raises
        ------
        Infeasible
            If no move meets the constraints.
        """
        states, inputs = self.B.shape
        if previous_input is None:
            if self.layout.slew_rows:
                raise TypeError("previous_input must be given, as the controller has slew limits")
            previous_input = np.zeros(inputs)
        elif isinstance(previous_input, int | float):
            previous_input = np.full(inputs, previous_input)
        name = "x (the states, then the integrators)" if self.model.integrators else "x"
        state = as_vector(name, x, states)
        previous = as_vector("previous_input", previous_input, inputs)
        move, (by_law, by_search) = np.empty(inputs), self._kernels
        if by_law(state, previous, move):
            return move
        status = by_search(move)
        if status == DOUBTFUL:
            status = ask_daqp(self._workspace, move)
        if status == INFEASIBLE:
            raise Infeasible(f"no inputs meet the constraints from x = {state}")
        if status == DIVERGED:
            raise ValueError(f"x and previous_input must be finite, not {state} and {previous}")
        return move

    def to_dict(self) -> dict[str, Any]:
        """The whole controller, as an export holds it.

        Returns
        -------
        dict
        """
        weights = {"Q": self.Q, "R": self.R, "P": self.P}
        program = describe_program(self._workspace)
        return {"kind": "regulator", **self.model.arguments(), **weights, "program": program}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> LinearMPC:
        """The controller that `to_dict` describes.

        :meta private:
        """
        return cls(**{name: fields[name] for name in fields.keys() - {"kind", "program"}})


def make_bank(controllers: Sequence[LinearMPC]) -> Workspace:
    """Fresh copies of controllers, for a kernel to `select` from.

    They may differ in their models, weights and bounds, but not in their sizes.
    """
    if len({_sizes(mpc.layout) for mpc in controllers}) != 1:
        raise ValueError("controllers must be one or more, with the same sizes and constraint rows")
    bank = allocate(controllers[0].layout, len(controllers))
    for j, mpc in enumerate(controllers):
        mpc.prepare(select.py_func(bank, j))  # type: ignore[attr-defined]
    return bank


def _sizes(layout: Layout) -> tuple[Any, ...]:
    shapes = layout.E.shape, layout.M.shape, layout.M_terminal.shape
    return layout.horizon, layout.slew_rows, layout.softness.any(), *shapes


def _rebuild(model: Model, Q: Floats, R: Floats, P: Floats) -> LinearMPC:
    return LinearMPC(model, Q, R, P=P)


def bound(kernel: Any, memory: Sequence[Any], *like: Any) -> Any:
    """A kernel that starts with `memory`, for further arguments `like` these.

    Its machine code is looked up once, as that is slower than running it.
    """
    return partial(kernel.compile(tuple(map(typeof, (*memory, *like)))), *memory)


def as_vector(name: str, value: Any, size: int) -> Floats:
    """One value for each of `size` signals, of which any may be missing or infinite."""
    values = checks.floats(name, value)
    if values.shape != (size,):
        if values.size != size or values.squeeze().ndim > 1:
            raise ValueError(f"{name} must have length {size}, not shape {values.shape}")
        return values.reshape(size)
    return values
