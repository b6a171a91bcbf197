"""A tracking MPC as the plain fields of an export, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from controltune.mpc._kernel.tracking import TrackingGains
from controltune.mpc.tracking_form import TrackingForm
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import (
    as_writable,
    matrix,
    numbers,
    positive_vector,
    vector,
    weight,
)
from oocopula.toolkit.checks import Floats


def to_fields(form: TrackingForm, gains: TrackingGains) -> dict[str, Any]:
    """The first controller of the stack."""
    first = {name: stack[0] for name, stack in gains._asdict().items()}
    lower, upper, softness, _ = first.pop("limits").T
    limits = {"lower": lower, "upper": upper, "softness": softness}
    return first | {"horizon": int(first["horizon"])} | form.to_dict() | limits


def from_fields(fields: Mapping[str, Any]) -> tuple[TrackingForm, TrackingGains]:
    """Every size is checked, because the kernels check none."""
    n = len(matrix("A", fields["A"]))
    A, B = matrix("A", fields["A"], n, n), matrix("B", fields["B"], n)
    C, M = (matrix(name, fields[name], columns=n) for name in "CM")
    S = matrix("S", fields["S"], n)
    m, p, rows = B.shape[1], len(C), len(M)
    if n <= 2 * p + m or rows < m or S.shape[1] % p:
        raise ValueError("its matrices do not fit its inputs and outputs")
    names = "lower", "upper", "softness"
    columns = [vector(name, fields[name], rows, infinite=True) for name in names]
    limits = np.column_stack([*columns, np.full(rows, np.inf)])
    if "bounds" not in fields:
        fields = {**_left_unsaid(C, S, M, limits), **fields}
        S = S * fields["tracked"]

    load0 = numbers("load0", fields["load0"]).ravel()
    form = TrackingForm(
        A,
        B,
        C,
        S,
        M,
        start=vector("start", fields["start"], n),
        rest=matrix("rest", fields["rest"], n, p),
        tracked=vector("tracked", fields["tracked"], p) > 0,
        limited=vector("limited", fields["limited"], p) > 0,
        settling=checks.whole("settling", fields["settling"], 0, 10**15),
        y0=vector("y0", fields["y0"], p),
        u0=vector("u0", fields["u0"], m),
        load0=load0,
        slew=positive_vector("slew", fields["slew"], m, infinite=True),
        bounds=numbers("bounds", fields["bounds"], infinite=True).reshape(2, -1),
    )
    if (
        not len(form.limited_origin) == rows - form.spare <= rows <= n - len(load0) - 2 * p
        or form.first_output + p > n
    ):
        raise ValueError("its matrices do not fit its limits and loads")
    Q, P = (matrix(name, fields[name], n, n) for name in "QP")
    if "gates" in fields:
        gates = positive_vector("gates", fields["gates"], p + len(load0) + m)
    else:  # a tuned weight is about the inverse square of its output's size
        errors = np.diag(Q)[-m - 2 * p : -m - p]
        (gates,) = form.gates(np.maximum(errors, 1e-100)[None] ** -0.5)
    partial = np.size(fields["covariances"]) > 0
    aimed = rows if np.size(fields["steady"]) else 0
    gains = TrackingGains(
        Q,
        weight("R", fields["R"], m, definite=True),
        P,
        matrix("L", fields["L"], n, p),
        limits,
        np.array(checks.whole("horizon", fields["horizon"])),
        gates,
        positive_vector("noise", fields["noise"], p),
        numbers("covariances", fields["covariances"]).reshape(2 * partial, n, n),
        numbers("steady", fields["steady"]).reshape(aimed, n),
        numbers("effect", fields["effect"]).reshape(aimed, m),
        matrix("shift", fields["shift"], m, n),
    )
    return form, TrackingGains._make(as_writable(value[None]) for value in gains)


def _left_unsaid(C: Floats, S: Floats, M: Floats, limits: Floats) -> dict[str, Any]:
    """What a version-2 export does not hold. Its state is (dx, y - target, target, last input)."""
    (p, n), lower_and_upper = C.shape, limits[:, :2].T
    limited = (M[:, None] == C).all(axis=2).any(axis=0)
    m = len(M) - np.count_nonzero(limited)
    target = np.eye(n)[:, n - m - p : n - m]
    return {
        "start": 0,
        "rest": target - S,
        "tracked": np.diag(target.T @ S) > 1e-3,
        "limited": limited,
        "settling": 0,
        "noise": 1,
        "covariances": [],
        "y0": 0,
        "u0": 0,
        "load0": [],
        "bounds": lower_and_upper,
        "steady": [],
        "effect": [],
        "shift": np.zeros((m, n)),
    }
