"""Gaussian processes (thesis appendix A), for inputs scaled to about the unit box.

In weight space (`Basis`), any likelihood can be attached, and the cost is linear in the data.
In function space (`Regression`), the noise is Gaussian and known.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from oocopula.toolkit.checks import Floats

Kernel = Literal["matern", "squared-exponential"]

# Kernel matrices are built this many entries at a time, so that memory stays flat.
_BLOCK_ENTRIES = 1_000_000


def correlation(
    first: Floats,
    second: Floats,
    lengthscales: Floats | float = 1.0,
    kernel: Kernel = "squared-exponential",
) -> Floats:
    """The kernel at unit amplitude, between each row of `first` and each row of `second`."""
    return _profile(cdist(first / lengthscales, second / lengthscales, "sqeuclidean"), kernel)


def _profile(squared_distance: Floats, kernel: Kernel) -> Floats:
    """The kernel (3.11), or the Matern 5/2 kernel, against squared distance in lengthscales."""
    if kernel == "squared-exponential":
        return np.exp(-0.5 * squared_distance)
    distance = np.sqrt(5 * squared_distance)
    return (1 + distance + 5 / 3 * squared_distance) * np.exp(-distance)


def _decay_rate(squared_distance: Floats, kernel: Kernel) -> Floats | float:
    """Minus twice the derivative of the logarithm of `_profile`."""
    if kernel == "squared-exponential":
        return 1.0
    linear = 1 + np.sqrt(5 * squared_distance)
    return 5 * linear / (3 * linear + 5 * squared_distance)


def blocks(rows: Floats, width: int) -> list[Floats]:
    """Split rows so that each part, paired with `width` other points, is a small matrix."""
    return np.array_split(rows, 1 + len(rows) * width // _BLOCK_ENTRIES)


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function h(x) = sum_i coefficients[i] k(x, centres[i]), as in (3.7).

    :meta private:
    """

    centres: Floats
    coefficients: Floats
    lengthscales: Floats

    def __call__(self, points: Floats) -> Floats:
        return np.concatenate(
            [
                correlation(block, self.centres, self.lengthscales) @ self.coefficients
                for block in blocks(points, len(self.centres))
            ]
        )

    def gradient(self, points: Floats) -> Floats:
        """The partial derivatives of h, one row per point."""
        terms = correlation(points, self.centres, self.lengthscales) * self.coefficients
        return (terms @ self.centres - terms.sum(axis=1)[:, None] * points) / self.lengthscales**2

    def scaled(self, factor: float) -> Expansion:
        return Expansion(self.centres, factor * self.coefficients, self.lengthscales)


class Basis:
    """Functions whose combinations, with standard normal weights, have the kernel's law.

    A pivoted Cholesky factorisation picks centres among `points` until no point has more than
    `tolerance` of its variance unexplained, or there are `max_rank` of them. That replaces the
    jitter which an inverse of the whole Gram matrix would need.
    """

    def __init__(
        self, points: Floats, lengthscales: Floats, *, max_rank: int, tolerance: float = 1e-6
    ) -> None:
        gram = correlation(points, points, lengthscales)
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=tolerance, lower=True)
        rank = min(rank, max_rank)
        self.centres = points[pivots[:rank] - 1]
        self.lengthscales = lengthscales
        self._whitener = linalg.lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0].T

    def kernel_columns(self, points: Floats) -> Floats:
        return correlation(points, self.centres, self.lengthscales)

    def whiten(self, columns: Floats) -> Floats:
        """Turn kernel columns, or linear combinations of their rows, into basis values."""
        return columns @ self._whitener

    def expansion(self, weights: Floats) -> Expansion:
        return Expansion(self.centres, self._whitener @ weights, self.lengthscales)


@dataclass(frozen=True, eq=False)
class Regression:
    """The posterior (4.6) of one function, from values with known standard errors.

    The prior has the constant mean `level`, and the covariance
    `amplitude^2 * correlation + level_sd^2`, whose last term says that the level is uncertain.

    :meta private:
    """

    points: Floats
    values: Floats
    standard_errors: Floats
    kernel: Kernel
    lengthscales: Floats
    amplitude: float
    level: float
    level_sd: float

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance at each point."""
        residuals = self._whitener @ (self.values - self.level)
        means, variances = [], []
        for block in blocks(points, len(self.points)):
            explained = self._explained(block)
            means.append(self.level + residuals @ explained)
            variances.append(self._remaining_variance(explained))
        return np.concatenate(means), np.concatenate(variances)

    def variance_reduction(self, points: Floats, new_points: Floats, new_errors: Floats) -> Floats:
        """Lemma 4.1: the fall in variance at each point (rows) from each new value (columns)."""
        explained = self._explained(new_points)
        covariance = self._prior(points, new_points) - self._explained(points).T @ explained
        noise = _noise(new_errors, self._prior_variance)
        return covariance**2 / (self._remaining_variance(explained) + noise)

    @property
    def _prior_variance(self) -> float:
        return self.amplitude**2 + self.level_sd**2

    def _prior(self, first: Floats, second: Floats) -> Floats:
        shape = correlation(first, second, self.lengthscales, self.kernel)
        return self.amplitude**2 * shape + self.level_sd**2

    @cached_property
    def _whitener(self) -> Floats:
        """The inverse of the Cholesky factor of (4.7)."""
        noise = np.diag(_noise(self.standard_errors, self._prior_variance))
        factor = linalg.cholesky(self._prior(self.points, self.points) + noise, lower=True)
        return linalg.lapack.dtrtri(factor, lower=True)[0]

    def _explained(self, points: Floats) -> Floats:
        return self._whitener @ self._prior(self.points, points)

    def _remaining_variance(self, explained: Floats) -> Floats:
        return np.maximum(self._prior_variance - np.einsum("ij,ij->j", explained, explained), 0)


def _noise(standard_errors: Floats, prior_variance: float) -> Floats:
    """(4.10), with a floor that lets exact values at repeated points be factorised."""
    return np.maximum(standard_errors**2, 1e-12 * prior_variance)


def evidence(
    points: Floats,
    residuals: Floats,
    amplitude: float,
    lengthscales: Floats,
    rest: Floats,
    kernel: Kernel = "squared-exponential",
) -> tuple[float, Floats, Floats]:
    """Minus the log marginal likelihood, when the covariance is the kernel's plus `rest`.

    With it come its gradient in the logs of the amplitude and the lengthscales, and a matrix S
    such that a small symmetric change D in `rest` adds sum(S * D) / 2.
    """
    scaled = (points - points[0]) / lengthscales
    squared_distance = cdist(scaled, scaled, "sqeuclidean")
    signal = amplitude**2 * _profile(squared_distance, kernel)
    factor = linalg.cholesky(signal + rest, lower=True, overwrite_a=True, check_finite=False)
    solved = linalg.lapack.dpotrs(factor, residuals, lower=True)[0]
    # S is the inverse less solved solved'. It meets only symmetric matrices, so the lower triangle
    # that LAPACK returns can stand for the inverse, counted twice.
    sensitivity = 2 * linalg.lapack.dpotri(factor, lower=True)[0]
    sensitivity.flat[:: len(points) + 1] /= 2
    sensitivity -= np.outer(solved, solved)
    weighted = sensitivity * signal
    rates = weighted * _decay_rate(squared_distance, kernel)
    # Half the sum of rates[i, j] (scaled[i] - scaled[j])^2, with the square expanded.
    margins = (rates.sum(axis=0) + rates.sum(axis=1)) / 2
    by_lengthscale = margins @ scaled**2 - np.einsum("ij,ij->j", rates @ scaled, scaled)
    value = residuals @ solved / 2 + np.log(factor.diagonal()).sum()
    return value, np.append(weighted.sum(), by_lengthscale), sensitivity


def fit_regression(
    points: Floats,
    values: Floats,
    standard_errors: Floats,
    *,
    kernel: Kernel,
    lengthscales: Floats | None = None,
    amplitude: float | None = None,
) -> Regression:
    """Choose the hyperparameters that are not given, at the mode of their posterior.

    Their priors are log-normal: lengthscales about half the box, and an amplitude about the
    spread of the values. Plain maximum likelihood on a few points gives overconfident fits.
    """
    count, size = points.shape
    level = float(values.mean())
    # One or two values show little spread, so until there are more, their size stands in for it.
    spread = np.sqrt(values.var() + np.mean(standard_errors**2) + (level / count**3) ** 2)
    spread = max(float(spread), 1e-100)
    residuals, errors, level_sd = (values - level) / spread, standard_errors / spread, 5.0
    prior_mean = np.log(np.r_[1.0, np.full(size, 0.5)])
    prior_sd = np.r_[1.0, np.full(size, 0.7)]

    def objective(logs: Floats) -> tuple[float, Floats]:
        scales = np.exp(logs)
        rest = np.diag(_noise(errors, scales[0] ** 2 + level_sd**2)) + level_sd**2
        value, gradient, _ = evidence(points, residuals, scales[0], scales[1:], rest, kernel)
        scores = (logs - prior_mean) / prior_sd
        return value + scores @ scores / 2, gradient + scores / prior_sd

    lowest, highest = prior_mean - 4, prior_mean + 4
    if amplitude is not None:
        lowest[0] = highest[0] = np.log(amplitude / spread)
    if lengthscales is not None:
        lowest[1:] = highest[1:] = np.log(lengthscales)
    best = optimize.minimize(
        objective,
        prior_mean.clip(lowest, highest),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lowest, highest),
        options={"gtol": 0.02},
    )
    scales = np.exp(best.x)
    return Regression(
        points,
        values,
        standard_errors,
        kernel,
        scales[1:],
        float(scales[0] * spread),
        level,
        level_sd * spread,
    )
