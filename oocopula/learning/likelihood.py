"""What people told us, as a loss on a utility, and the estimates that minimise it.

Both kinds of data depend on the utility only through contrasts, so its level never matters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from oocopula.toolkit.checks import Floats

# An effect is the change in a contrast from one typical difference in one feature.
# The least effect of a monotone feature: c in Remark 3.5.
_LEAST_EFFECT = 1e-3
# Effects have a multivariate t prior, of unit scale and these degrees of freedom. It keeps (3.9)
# finite when no choice contradicts another, and modest on few choices, yet lets a rater be sharp.
_PRIOR_FREEDOM = 4
# Ratings are never trusted to less than this share of their spread.
_LEAST_RATING_NOISE = 0.01


class Likelihood(Protocol):
    def contrasts(self, values: Floats) -> Floats:
        """Map values at the items (first axis) to one value per observation, linearly."""

    def loss(self, contrasts: Floats) -> float:
        """The negative log likelihood."""

    def derivatives(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient, and a positive diagonal that stands for its Hessian."""


@dataclass(frozen=True, eq=False)
class Probit:
    """Assumption 3.3 with sigma = 1/sqrt(2): P(preferred over other) = Phi(difference)."""

    preferred: NDArray[np.intp]
    other: NDArray[np.intp]

    @classmethod
    def with_items(cls, preferred: Floats, other: Floats) -> tuple[Probit, Floats]:
        """The likelihood, and the distinct items to which it refers, in a canonical order."""
        items, index = np.unique(np.concatenate([preferred, other]), axis=0, return_inverse=True)
        first, second = index.reshape(2, -1)
        order = np.lexsort((second, first))
        return cls(first[order], second[order]), items

    def contrasts(self, values: Floats) -> Floats:
        return values[self.preferred] - values[self.other]

    def loss(self, contrasts: Floats) -> float:
        return -float(special.log_ndtr(contrasts).sum())

    def derivatives(self, contrasts: Floats) -> tuple[Floats, Floats]:
        mills = np.sqrt(2 / np.pi) / special.erfcx(-contrasts / np.sqrt(2))
        return -mills, np.clip(mills * (mills + contrasts), 0, 1)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Standardised ratings with Gaussian noise, whose variance is profiled out."""

    ratings: Floats

    def contrasts(self, values: Floats) -> Floats:
        return values - values.mean(axis=0)

    def loss(self, contrasts: Floats) -> float:
        return len(contrasts) / 2 * float(np.log(self._variance(contrasts)))

    def derivatives(self, contrasts: Floats) -> tuple[Floats, Floats]:
        precision = np.full(len(contrasts), 1 / self._variance(contrasts))
        return (contrasts - self.ratings) * precision, precision

    def _variance(self, contrasts: Floats) -> float:
        return float(np.mean((contrasts - self.ratings) ** 2)) + _LEAST_RATING_NOISE**2


def typical_sizes(design: Floats) -> Floats:
    """Each column's root mean square, or 1 for a column of zeros."""
    sizes = np.sqrt(np.mean(design**2, axis=0))
    return np.where(sizes > 0, sizes, 1.0)


def fit_linear(
    likelihood: Likelihood, design: Floats, increasing: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Solve (3.9): the coefficients, positive where `increasing`, and their Laplace covariance."""
    sizes = typical_sizes(design)
    design = design / sizes

    exponent = _PRIOR_FREEDOM + len(sizes)

    def shrinkage(effects: Floats) -> float:
        return exponent / (_PRIOR_FREEDOM + float(effects @ effects))

    def objective(effects: Floats) -> tuple[float, Floats]:
        contrasts, pull = design @ effects, shrinkage(effects)
        gradient = likelihood.derivatives(contrasts)[0] @ design + pull * effects
        return likelihood.loss(contrasts) - exponent / 2 * np.log(pull), gradient

    effects = optimize.minimize(
        objective,
        np.where(increasing, _LEAST_EFFECT, 0.0),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.where(increasing, _LEAST_EFFECT, -np.inf), np.inf),
        options={"ftol": 1e-13, "gtol": 1e-7},
    ).x
    curvature = likelihood.derivatives(design @ effects)[1]
    precision = (design.T * curvature) @ design + shrinkage(effects) * np.eye(len(sizes))
    return effects / sizes, linalg.inv(precision) / np.outer(sizes, sizes)


def fit_map(
    likelihood: Likelihood, design: Floats, prior_mean: Floats, start: Floats
) -> tuple[Floats, float]:
    """Solve (3.6) for standard normal basis weights, by Newton's method with backtracking.

    `start` guesses the contrasts at the solution. Returns the weights, and half the log
    determinant of the Hessian: the price of complexity in the Laplace evidence.
    """

    def objective(weights: Floats) -> float:
        return likelihood.loss(prior_mean + design @ weights) + float(weights @ weights) / 2

    weights, contrasts = np.zeros(design.shape[1]), start
    value = objective(weights)
    for iteration in range(100):
        gradient, curvature = likelihood.derivatives(contrasts)
        weighted = design * np.sqrt(curvature)[:, None]
        hessian = weighted.T @ weighted + np.eye(len(weights))
        factor = linalg.cho_factor(hessian, overwrite_a=True, check_finite=False)
        target = (curvature * (contrasts - prior_mean) - gradient) @ design
        step = linalg.cho_solve(factor, target, check_finite=False) - weights
        for _ in range(30):
            if (improved := objective(weights + step)) <= value:
                break
            step /= 2
        weights, previous = weights + step, contrasts
        value, contrasts = improved, prior_mean + design @ weights
        if iteration and curvature @ (contrasts - previous) ** 2 < 1e-2:
            break
    return weights, float(np.log(np.diag(factor[0])).sum())


def evidence_notes(
    likelihood: Likelihood, design: Floats, increasing: NDArray[np.bool_], names: Sequence[str]
) -> tuple[str, ...]:
    """Name each feature that never varies, or whose data oppose its declared direction."""
    coefficients, covariance = fit_linear(likelihood, design, np.zeros_like(increasing))
    opposed = increasing & (coefficients < -3 * np.sqrt(np.diag(covariance)))
    constant = np.abs(design).max(axis=0) < 1e-12
    return (
        *(
            f"{name} never differs between the items judged, so its weight is not learned."
            for name in np.array(names)[constant]
        ),
        *(
            f"The data favour the opposite direction for {name}; check its sign in monotone."
            for name in np.array(names)[opposed]
        ),
    )
