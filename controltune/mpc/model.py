"""Everything that defines an MPC but its weights."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc._kernel.layout import Polytope, make_layout
from controltune.mpc._kernel.riccati import terminal_weights
from controltune.mpc.systems import is_system, system_matrices, time_domain
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, weight
from oocopula.toolkit.checks import Floats


class Model:
    """A prediction model x+ = A x + B u, y = C x, with its horizon and constraints.

    Parameters
    ----------
    A, B : array
        Or, as `A`, a python-control or SciPy state space, which also gives B, C and the time base.
    C : array, optional
        The outputs; by default, the states.
    sample_time : float, optional
        The time between one move and the next.
    continuous : bool, optional
        Whether A and B give dx/dt, to be sampled by a zero-order hold. By default they do not.
    horizon : int
        The number of samples over which the limits apply.
    u_min, u_max, slew : float or array, optional
        Bounds on u and on its change in one step, for each input or for all.
    input_constraints : (E, h), optional
        E u <= h.
    state_constraints, terminal_constraints : (M, f), optional
        M x <= f at each predicted step, and at the last one only.
    soft : float or array, optional
        Let state and terminal constraints be broken, at this cost per squared violation. With one
        cost for each state constraint, inf keeps one hard, and the terminal ones stay hard.
    state_horizon : int, optional
        Apply the state constraints only to this many predicted steps.
    integrate : bool
        Append the states e+ = e - C x of (2.9). Q and P then weigh the state (x, e).

    Attributes
    ----------
    nominal : (A, B)
        As given.
    A, B, C : array
        What the controller predicts with: in discrete time, and with any integrators.
    constraints : dict
        The horizon and the constraints, as given.

    Examples
    --------
    >>> Model(-1, 1, continuous=True, sample_time=0.1).A.round(4)
    array([[0.9048]])
    """

    def __init__(
        self,
        A: Any,
        B: ArrayLike | None = None,
        C: ArrayLike | None = None,
        *,
        sample_time: float | None = None,
        continuous: bool | None = None,
        horizon: int = 10,
        u_min: ArrayLike | None = None,
        u_max: ArrayLike | None = None,
        slew: ArrayLike | None = None,
        input_constraints: Polytope | None = None,
        state_constraints: Polytope | None = None,
        terminal_constraints: Polytope | None = None,
        soft: ArrayLike | None = None,
        state_horizon: int | None = None,
        integrate: bool = False,
    ) -> None:
        if sample_time is not None:
            sample_time = checks.positive("sample_time", sample_time)
        checks.choice("continuous", continuous, (True, False, None))
        self.system_C: Floats | None = None
        if is_system(A):
            if B is not None:
                raise TypeError("B must be left out when A is a system, which holds its own")
            continuous, sample_time = time_domain("the system", A, continuous, sample_time)
            A, B, outputs = system_matrices("the system", A)
            self.system_C = outputs
            C = outputs if C is None else C
        elif B is None:
            raise TypeError("B is missing; give A and B, or one state-space system")
        A = matrix("A", A)
        states = len(A)
        if A.shape != (states, states) or not A.size:
            raise ValueError(f"A must be square, not of shape {A.shape}")
        B = matrix("B", B, rows=states)
        if not B.any():
            raise ValueError("B is zero, so there is nothing to control the plant with")
        C = np.eye(states) if C is None else matrix("C", C, columns=states)
        continuous = bool(continuous)
        if continuous and sample_time is None:
            raise ValueError("the model is in continuous time, so sample_time must be given")

        self.nominal, self.continuous, self.sample_time = (A, B), continuous, sample_time
        self.plant_states, self.inputs = B.shape
        self.integrators = len(C) if checks.choice("integrate", integrate, (True, False)) else 0
        if self.integrators > self.inputs:
            raise ValueError(
                f"integrate needs no more outputs than inputs, but there are {len(C)} outputs and"
                f" {self.inputs} inputs; give a C with the outputs to hold at zero"
            )
        self.states = states + self.integrators
        self.constraints: dict[str, Any] = copy.deepcopy(
            {
                "horizon": horizon,
                "u_min": u_min,
                "u_max": u_max,
                "slew": slew,
                "input_constraints": input_constraints,
                "state_constraints": state_constraints,
                "terminal_constraints": terminal_constraints,
                "soft": soft,
                "state_horizon": state_horizon,
            }
        )
        self.layout = make_layout(
            states, self.inputs, **self.constraints, integrators=self.integrators
        )
        self.C = np.pad(C, ((0, 0), (0, self.integrators)))
        self.A, self.B = self.realise(A, B)

    @property
    def state_limits(self) -> tuple[Floats, Floats, Floats]:
        """M over the plant's states, f, and each row's cost of violation (inf if it is hard)."""
        layout = self.layout
        rows = slice(layout.stage_rows - len(layout.M), layout.stage_rows)
        with np.errstate(divide="ignore"):
            return layout.M[:, : self.plant_states], layout.upper[rows], 1 / layout.softness[rows]

    def arguments(self) -> dict[str, Any]:
        """The arguments that make this model, with A and B in discrete time.

        :meta private:
        """
        n = self.plant_states
        return {
            "A": self.A[:n, :n],
            "B": self.B[:n],
            "C": self.C[:, :n],
            "sample_time": self.sample_time,
            "integrate": self.integrators > 0,
            **self.constraints,
        }

    def realise(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """A plant given like `nominal`, or a stack of them, sampled and with its integrators.

        :meta private:
        """
        n = self.plant_states
        if self.continuous:
            from scipy.linalg import expm

            size = n + self.inputs
            rates = np.zeros((*np.broadcast_shapes(A.shape[:-2], B.shape[:-2]), size, size))
            rates[..., :n, :n], rates[..., :n, n:] = A, B
            held = expm(rates * self.sample_time)
            A, B = held[..., :n, :n].copy(), held[..., :n, n:].copy()
        if not self.integrators:
            return A, B
        full_A = np.zeros((*A.shape[:-2], self.states, self.states))
        full_B = np.zeros((*B.shape[:-2], self.states, self.inputs))
        full_A[..., :n, :n], full_B[..., :n, :] = A, B
        full_A[..., n:, :] = np.eye(self.states)[n:] - self.C
        return full_A, full_B

    def weights(
        self, Q: ArrayLike, R: ArrayLike, P: ArrayLike | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Q, R and P as checked matrices. By default P solves the Riccati equation (2.11).

        :meta private:
        """
        name = "Q (over the states, then the integrators)" if self.integrators else "Q"
        Q = weight(name, Q, self.states, definite=False)
        R = weight("R", R, self.inputs, definite=True)
        if P is not None:
            return Q, R, weight("P", P, self.states, definite=False)
        P = terminal_weights(self.A, self.B, Q[None], R[None])[0]
        if np.isnan(P).any():
            raise ValueError(
                "the Riccati equation has no stabilising solution: B cannot stabilise A, or Q"
                " ignores a mode on the unit circle; change them, or give a terminal weight P"
            )
        return Q, R, P

    def to_dict(self) -> dict[str, Any]:
        """What identifies the model in a study.

        :meta private:
        """
        layout = self.layout
        rows = layout.horizon * layout.stage_rows + len(layout.M_terminal)
        return {
            "A": self.A,
            "B": self.B,
            "C": self.C,
            "sample_time": self.sample_time,
            "horizon": layout.horizon,
            "constraints": [layout.E, layout.M, layout.M_terminal],
            "bounds": [layout.lower[:rows], layout.upper[:rows], layout.softness[:rows]],
        }
