"""The Riccati equation (2.11), and one step of its finite-horizon recursion."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from controltune.mpc._kernel.matrices import copy, inverse_root, invert, repeats, transpose
from controltune.mpc._kernel.products import add_product, add_symmetric_product, product
from controltune.mpc._kernel.workspace import COST_TO_GO, work_matrices
from controltune.numerics.compilation import entry, merged
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# Each doubling squares the closed-loop matrix; 40 of them tell a pole at 1 - 1e-10 from one at 1.
_DOUBLINGS = 40
# What a further doubling would add to P is of the order of the square of this.
_VANISHED = 1e-8
_RESIDUAL = 1e-10


def terminal_weights(A: Floats, B: Floats, Q: Floats, R: Floats) -> Floats:
    """The stabilising solution for each of a stack of weights; NaN where there is none."""
    states, inputs = B.shape
    P, accurate = np.empty_like(Q), np.empty(len(Q), dtype=np.bool_)
    gain, work = np.empty((inputs, states + inputs)), work_matrices(states + inputs, 0)
    _solve_each(A, B, Q, R, P, accurate, gain, work, np.empty(states, np.int64))
    for k in np.flatnonzero(~accurate):
        same = k > 0 and np.array_equal(Q[k], Q[k - 1]) and np.array_equal(R[k], R[k - 1])
        P[k] = P[k - 1] if same else _solve_by_schur(A, B, Q[k], R[k])
    return P


def _solve_by_schur(A: Floats, B: Floats, Q: Floats, R: Floats) -> Floats | float:
    from scipy.linalg import solve_discrete_are

    try:
        with np.errstate(all="ignore"):
            P = solve_discrete_are(A, B, Q, R)
            closed_loop = A - B @ np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
            stable = np.abs(np.linalg.eigvals(closed_loop)).max() < 1 - 1e-12
    except ValueError:
        return np.nan
    return P if stable else np.nan


@entry
def _solve_each(
    A: Floats,
    B: Floats,
    Q: Floats,
    R: Floats,
    P: Floats,
    accurate: NDArray[np.bool_],
    gain: Floats,
    work: Floats,
    pivots: Integers,
) -> None:
    for k in range(len(Q)):
        if repeats(Q, k) and repeats(R, k):
            accurate[k] = accurate[k - 1]
            copy(P[k], P[k - 1], len(A), len(A))
            continue
        accurate[k] = _solve_by_doubling(A, B, Q[k], R[k], P[k], work, pivots)
        stepped = work[COST_TO_GO]
        copy(stepped, P[k], len(A), len(A))
        step_back(A, B, Q[k], R[k], stepped, gain, work)
        accurate[k] &= reproduces(stepped, P[k], len(A))


@merged
def reproduces(stepped: Floats, P: Floats, size: int) -> bool:
    """Whether a step of the recursion left `P` as it was, so that it solves the equation."""
    same = True
    for i in range(size):
        for j in range(size):
            same &= abs(stepped[i, j] - P[i, j]) <= _RESIDUAL * np.sqrt(P[i, i] * P[j, j])
    return same


@entry
def _solve_by_doubling(
    A: Floats, B: Floats, Q: Floats, R: Floats, P: Floats, work: Floats, pivots: Integers
) -> bool:
    """The structure-preserving doubling algorithm (Chu, Fan, Lin and Wang, 2004).

    From F = A, G = B inverse(R) B' and P = Q, with W = inverse(I + G P), it repeats
    P += F' P W F, G += F W G F' and F = F W F. F vanishes only if P is stabilising.
    """
    n, m = B.shape
    F, G, W, WF, WG, scratch = work[0], work[1], work[2], work[3], work[4], work[5]
    transposed_F = W  # which is done with by then
    copy(scratch, R, m, m)
    inverse_root(W, scratch, m)
    product(scratch, B, W, n, m, m)
    transpose(W, scratch, n, m)
    product(G, scratch, W, n, m, n)
    copy(F, A, n, n)
    copy(P, Q, n, n)
    for _ in range(_DOUBLINGS):
        product(W, G, P, n, n, n)
        for i in range(n):
            W[i, i] += 1
        invert(W, n, scratch, pivots)
        product(WF, W, F, n, n, n)
        product(WG, W, G, n, n, n)
        transpose(transposed_F, F, n, n)
        product(scratch, P, WF, n, n, n)
        add_symmetric_product(P, transposed_F, scratch, n, n)
        product(scratch, F, WF, n, n, n)
        large = 0
        for i in range(n):
            for j in range(n):
                large += not abs(scratch[i, j]) < _VANISHED
        if not large:
            return True
        product(WF, F, WG, n, n, n)
        add_symmetric_product(G, WF, transposed_F, n, n)
        F, scratch = scratch, F
    return False


@entry
def step_back(
    A: Floats,
    B: Floats,
    Q: Floats,
    R: Floats,
    P: Floats,
    gain: Floats,
    work: Floats,
) -> None:
    """Take the cost-to-go `P` back one stage, and write that stage's [K T] into `gain`."""
    n, m = B.shape
    BP, T, K, closed_loop, first, second = work[0], work[1], work[2], work[3], work[4], work[5]
    transpose(first, B, n, m)
    product(BP, first, P, m, n, n)
    copy(first, R, m, m)
    add_symmetric_product(first, BP, B, m, n)
    inverse_root(T, first, m)
    product(first, BP, A, m, n, n)
    transpose(K, T, m, m)
    product(second, K, first, m, m, n)
    product(K, T, second, m, m, n)
    for i in range(m):
        for j in range(n):
            gain[i, j] = K[i, j] = -K[i, j]
        for j in range(m):
            gain[i, n + j] = T[i, j]

    # Joseph's form, a sum of semidefinite terms, does not cancel when R is small.
    copy(closed_loop, A, n, n)
    add_product(closed_loop, B, K, n, m, n)
    product(first, P, closed_loop, n, n, n)
    copy(P, Q, n, n)
    transpose(second, closed_loop, n, n)
    add_symmetric_product(P, second, first, n, n)
    product(first, R, K, m, m, n)
    transpose(second, K, m, n)
    add_symmetric_product(P, second, first, n, m)
