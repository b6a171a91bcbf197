"""The posterior mode of a model with Gaussian errors, and Laplace's approximation around it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from oocopula.toolkit.checks import Floats

_NUDGE = 1e-6
_MOST_STEPS = 30
_MOST_DAMPING = 1e4
# In log posterior: a gain too small to pursue, and a lead that settles which model is the better.
_NEGLIGIBLE = 0.02
_DECISIVE = 50.0
_LOG_ROOT_TAU = math.log(math.tau) / 2


class Law(NamedTuple):
    """A parameter's prior: Gaussian, within bounds."""

    mean: float
    sd: float
    low: float
    high: float


class Evaluation(Protocol):
    """What a model makes of its data at one value of its parameters."""

    @property
    def errors(self) -> Floats: ...
    @property
    def variance(self) -> float: ...
    @property
    def log_likelihood(self) -> float: ...


class Mode(NamedTuple):
    """The most probable parameters, their covariance, and the model's log evidence."""

    point: Floats
    covariance: Floats
    evidence: float


def log_prior(laws: Sequence[Law], parameters: Sequence[float]) -> float:
    """The log density of independent laws, which takes no account of the mass out of bounds."""
    total = 0.0
    for value, (mean, sd, low, high) in zip(parameters, laws, strict=True):
        if not low <= value <= high:
            return -math.inf
        total -= ((value - mean) / sd) ** 2 / 2 + math.log(sd) + _LOG_ROOT_TAU
    return total


def find_mode(
    evaluate: Callable[[Floats], Evaluation],
    start: Floats,
    laws: Sequence[Law],
    rival: float = -math.inf,
) -> Mode:
    """Climb from `start` by Levenberg-Marquardt steps that stay within the bounds.

    The errors give the curvature, as in least squares, but the slope is that of the likelihood
    itself, which may have other terms. The climb ends early once it is too slow to come near the
    log evidence of a `rival` model.
    """
    mean, sd, low, high = np.array(laws, float).T
    point, damping = start.clip(low, high), 1e-3
    here = evaluate(point)
    height = here.log_likelihood + log_prior(laws, point.tolist())
    for steps_left in reversed(range(_MOST_STEPS)):
        slope, precision = _derivatives(evaluate, point, here)
        slope, precision = slope - (point - mean) / sd**2, precision + np.diag(sd**-2)
        free = np.where(slope < 0, point > low, point < high)
        slope, curvature = slope[free], precision[np.ix_(free, free)]
        gain = 0.0
        if slope @ np.linalg.solve(curvature, slope) / 2 < _NEGLIGIBLE:
            break
        while gain <= 0 and damping < _MOST_DAMPING:
            trial = point.copy()
            trial[free] += np.linalg.solve(curvature + damping * np.diag(np.diag(curvature)), slope)
            there = evaluate(trial := trial.clip(low, high))
            gain = there.log_likelihood + log_prior(laws, trial.tolist()) - height
            damping *= 0.1 if gain > 0 else 10
        if gain > 0:
            point, here, height = trial, there, height + gain
        if gain < _NEGLIGIBLE or height + steps_left * gain < rival - _DECISIVE:
            break
    # No direction is less certain than the prior makes it, whatever rounding has done.
    information, directions = np.linalg.eigh(precision * np.outer(sd, sd))
    root = sd[:, None] * directions / np.sqrt(information.clip(1))
    log_volume = np.linalg.slogdet(root)[1] + len(point) * _LOG_ROOT_TAU
    return Mode(point, root @ root.T, height + log_volume)


def _derivatives(
    evaluate: Callable[[Floats], Evaluation], point: Floats, here: Evaluation
) -> tuple[Floats, Floats]:
    """The log likelihood's gradient, and Gauss and Newton's estimate of minus its Hessian."""
    errors = here.errors
    jacobian, rises = np.empty((len(point), len(errors))), np.empty(len(point))
    for k, nudged in enumerate(point + _NUDGE * np.eye(len(point))):
        there = evaluate(nudged)
        jacobian[k], rises[k] = there.errors - errors, there.log_likelihood - here.log_likelihood
    curvature = jacobian @ jacobian.T / (_NUDGE**2 * here.variance)
    # A forward difference is the slope half a nudge further on.
    return rises / _NUDGE + _NUDGE / 2 * curvature.diagonal(), curvature
