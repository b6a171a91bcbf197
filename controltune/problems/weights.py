"""Candidate weights: the thesis' random law, and the parametrisations of its section 2.1.2.5."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.model import Model
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import positive_vector
from oocopula.toolkit.checks import Floats, Seed


def random_weights(
    states: int,
    inputs: int,
    size: int,
    *,
    q_mean: float = 1.0,
    r_mean: float = 1000.0,
    seed: Seed = None,
) -> tuple[Floats, Floats]:
    """Random weights, by the thesis' law (7.94).

    Each is W D W', with W a uniformly random orthogonal matrix and D a diagonal of independent
    exponentials with the mean given.

    Parameters
    ----------
    states, inputs : int
        The orders of Q and R.
    size : int
        How many to draw.
    q_mean, r_mean : float
        The mean eigenvalue of each.
    seed : int, Generator or None
        Makes the random draws repeatable.

    Returns
    -------
    Q, R : array
        Stacks of `size` matrices.

    Examples
    --------
    >>> [stack.shape for stack in random_weights(4, 3, 10, seed=0)]
    [(10, 4, 4), (10, 3, 3)]
    """
    rng, size = checks.generator(seed), checks.whole("size", size)

    def draw(order: int, mean: float) -> Floats:
        # The signs of W's columns cancel, so the usual correction to QR is not needed.
        rotations = np.linalg.qr(rng.standard_normal((size, order, order)))[0]
        return _square(rotations * np.sqrt(rng.exponential(mean, (size, 1, order))))

    return (
        draw(checks.whole("states", states), checks.positive("q_mean", q_mean)),
        draw(checks.whole("inputs", inputs), checks.positive("r_mean", r_mean)),
    )


@dataclass(frozen=True, eq=False)
class Parametrisation(ABC):
    """A map from the unit box of `size` dimensions to positive definite Q and R.

    Scaling both weights changes no controller, so Q has unit Frobenius norm. The coordinates are
    the shape of Q, the shape of R, and last the norm of R, on a log scale over `r_range`.

    Parameters
    ----------
    states, inputs : int
        The orders of Q and R.
    r_range : (float, float)
    state_scale, input_scale : float or array
        All of the above applies to x / `state_scale` and u / `input_scale`. Give the typical size
        of each state and input, and their units no longer matter to a search.

    Examples
    --------
    >>> Q, R = Diagonal(1, 1, r_range=(1, 100))([0.5])
    >>> Q.item(), R.item()
    (1.0, 10.0)
    """

    states: int
    inputs: int
    r_range: tuple[float, float] = (1e-6, 1e4)
    state_scale: ArrayLike = 1.0
    input_scale: ArrayLike = 1.0

    def __post_init__(self) -> None:
        low, high = (checks.positive("r_range", end) for end in self.r_range)
        if low > high:
            raise ValueError(f"r_range must run from low to high, not {self.r_range}")
        for name, order in (("state_scale", self.states), ("input_scale", self.inputs)):
            scale = positive_vector(
                name, getattr(self, name), checks.whole("states and inputs", order)
            )
            object.__setattr__(self, name, scale)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self._shape_size(self.states) + self._shape_size(self.inputs) + 1

    def __call__(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """Q and R at one point, or stacks of them at rows of points."""
        rows = np.atleast_2d(checks.floats("points", points))
        if rows.shape[1:] != (self.size,) or not np.all((rows >= 0) & (rows <= 1)):
            raise ValueError(f"points must have {self.size} coordinates, each from 0 to 1")
        split, (low, high) = self._shape_size(self.states), self.r_range
        Q = self._weight(rows[:, :split], self.states, self.state_scale)
        R = self._weight(rows[:, split:-1], self.inputs, self.input_scale)
        R *= low * (high / low) ** rows[:, -1, None, None]
        return (Q, R) if np.ndim(points) == 2 else (Q[0], R[0])

    def _weight(self, points: Floats, order: int, scale: Any) -> Floats:
        shapes = _square(self._root(points, order))
        return shapes / np.linalg.norm(shapes, axis=(1, 2), keepdims=True) / np.outer(scale, scale)

    def _shape_size(self, order: int) -> int:
        return order * (order + 1) // 2 - 1

    @abstractmethod
    def _root(self, points: Floats, order: int) -> Floats:
        """A stack of invertible F, for the shapes F F'."""


class Diagonal(Parametrisation):
    """Diagonal weights, each within a factor of 10,000 of the first.

    Parameters
    ----------
    states, inputs : int
        The orders of Q and R.
    r_range : (float, float)
        The least and greatest norm of R, while Q has norm 1.
    state_scale, input_scale : float or array
        Typical sizes, to which the weights apply.
    """

    def _shape_size(self, order: int) -> int:
        return order - 1

    def _root(self, points: Floats, order: int) -> Floats:
        return _log_spaced(points)[:, :, None] * np.eye(order)


class Cholesky(Parametrisation):
    """L L' for a lower triangular L: a unit triangle times a positive diagonal.

    Parameters
    ----------
    states, inputs : int
        The orders of Q and R.
    r_range : (float, float)
        The least and greatest norm of R, while Q has norm 1.
    state_scale, input_scale : float or array
        Typical sizes, to which the weights apply.
    """

    @property
    def diagonal_coordinates(self) -> list[int]:
        """Those of `Diagonal`, which gives the same weights when all the others are 0.5."""
        split = self._shape_size(self.states)
        return [*range(self.states - 1), *range(split, split + self.inputs - 1), self.size - 1]

    def _root(self, points: Floats, order: int) -> Floats:
        triangles = np.tile(np.eye(order), (len(points), 1, 1))
        # Wider triangles grow ill-conditioned exponentially fast, so their entries are smaller.
        reach = 6 / max(1, order - 1) ** 0.5
        triangles[:, *np.tril_indices(order, -1)] = reach * (2 * points[:, order - 1 :] - 1)
        # With the diagonal on the right, Q can weigh one combination of states and little else.
        return triangles * _log_spaced(points[:, : order - 1])[:, None, :]


class Givens(Parametrisation):
    """W D W', with W a product of Givens rotations and D in hyperspherical coordinates.

    Parameters
    ----------
    states, inputs : int
        The orders of Q and R.
    r_range : (float, float)
        The least and greatest norm of R, while Q has norm 1.
    state_scale, input_scale : float or array
        Typical sizes, to which the weights apply.
    """

    def _root(self, points: Floats, order: int) -> Floats:
        eigenvalues = np.ones((len(points), order))
        for k, angle in enumerate(np.pi / 2 * points[:, : order - 1].T):
            eigenvalues[:, k] *= np.cos(angle)
            eigenvalues[:, k + 1 :] *= np.sin(angle)[:, None]
        # The faces of the box would otherwise be singular.
        roots = np.sqrt(np.maximum(eigenvalues, 1e-8))[:, :, None] * np.eye(order)
        angles = np.pi * (points[:, order - 1 :, None] - 0.5)
        planes = itertools.combinations(range(order), 2)
        for (i, j), angle in zip(planes, angles.transpose(1, 0, 2), strict=True):
            cos, sin, first, second = np.cos(angle), np.sin(angle), roots[:, i], roots[:, j]
            roots[:, i], roots[:, j] = cos * first - sin * second, sin * first + cos * second
        return roots


PARAMETRISATIONS: dict[str, type[Parametrisation]] = {
    "cholesky": Cholesky,
    "diagonal": Diagonal,
    "givens": Givens,
}


def typical_sizes(model: Model, x0: Floats, disturbance: Floats) -> tuple[Floats, Floats]:
    """A size for each state and input, in its own units, from the task and the input bounds.

    Parameters
    ----------
    model : Model
    x0, disturbance : array

    Returns
    -------
    states, inputs : array
    """
    m = model.inputs
    x, push = (np.pad(v, (0, model.integrators)) for v in (x0, disturbance))
    free, reach, impulse = np.abs(x), np.zeros_like(model.B), model.B
    for _ in range(max(min(model.layout.horizon, 10), model.states)):
        x = model.A @ x + push
        free, reach, impulse = (
            np.maximum(free, np.abs(x)),
            reach + np.abs(impulse),
            model.A @ impulse,
        )

    # An input's size is its bound, or what would move the states that far, whichever is less.
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = np.where((free[:, None] > 0) & (reach > 0), free[:, None] / reach, 0).max(axis=0)
    bounds = np.abs([model.layout.lower[:m], model.layout.upper[:m]]).max(axis=0)
    inputs = np.minimum(np.where(bounds > 0, bounds, np.inf), np.where(needed > 0, needed, np.inf))
    inputs[np.isinf(inputs)] = 1.0
    states = np.maximum(free, reach @ inputs)
    return np.where(states > 0, states, 1.0), inputs


def _log_spaced(points: Floats) -> Floats:
    """A 1, then each coordinate spread from 1/100 to 100."""
    return np.hstack([np.ones((len(points), 1)), 100 ** (2 * points - 1)])


def _square(roots: Floats) -> Floats:
    squares = roots @ roots.transpose(0, 2, 1)
    return (squares + squares.transpose(0, 2, 1)) / 2
