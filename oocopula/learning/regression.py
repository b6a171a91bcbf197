"""Least squares for several series with the same regressors, which may be measured with error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from oocopula.toolkit.checks import Floats

# Scaled regressors that are this close to a linear relation cannot be told apart.
_COLLINEAR = 1e-9
# Below this many degrees of freedom, 1.96 standard errors cover under 94.5%.
_FEW = 60


class Collinear(ValueError):
    """The columns that are `involved` obey a linear relation."""

    def __init__(self, involved: NDArray[np.bool_]) -> None:
        super().__init__(f"columns {np.flatnonzero(involved).tolist()} obey a linear relation")
        self.involved = involved


class LinearFit(NamedTuple):
    """targets = intercept + regressors @ coefficients.T + residuals."""

    coefficients: Floats
    standard_errors: Floats
    # The coefficients' errors are correlated between targets, and between regressors.
    correlations: tuple[Floats, Floats]
    intercepts: Floats  # a row for each group
    residual_sd: Floats
    residuals: Floats  # 0 for a target that is fitted exactly, where they would be only rounding
    inverse_products: Floats  # of the regressors

    def autocorrelations(self, lag: int) -> Floats:
        """Each column of residuals against itself, `lag` rows later."""
        products = np.einsum("ij,ij->j", self.residuals[lag:], self.residuals[:-lag])
        return products / (len(self.residuals) * rms(self.residuals) ** 2 + 1e-300)

    def attenuation(self) -> Floats:
        """The coefficients' bias, if the first regressors are the targets of the row before, and
        noise in reading those is what links each residual to the next."""
        lagged = self.residuals[1:].T @ self.residuals[:-1]
        return lagged @ self.inverse_products[: len(lagged)]

    def intercept_scores(self, regressors: Floats) -> Floats:
        """For a fit with no intercept, standard normal scores of the need for one."""
        scaled = regressors / rms(regressors)
        constant = 1 - scaled @ np.linalg.lstsq(scaled, np.ones(len(scaled)))[0]
        return constant @ self.residuals / (np.linalg.norm(constant) * rms(self.residuals) + 1e-300)


def regress(
    targets: Floats,
    regressors: Floats,
    groups: NDArray[np.int64] | None = None,
    instruments: Floats | None = None,
) -> LinearFit:
    """Fit each column of `targets`, with an intercept for each of the `groups` if there are any.

    With `instruments` it is two-stage least squares, and each residual may depend on the one before
    it, as it does when a series is regressed on its own noisy past. With few degrees of freedom the
    standard errors are widened, so that 1.96 of them make Student's 95% interval.
    """
    (count, width), raw = regressors.shape, (targets, regressors)
    targets, regressors = centred(targets, groups), centred(regressors, groups)
    scales = rms(regressors) + 1e-150
    regressors = explained = regressors / scales
    if instruments is not None:
        instruments = centred(instruments, groups)
        instruments = instruments / (rms(instruments) + 1e-150)
        explained = instruments @ np.linalg.lstsq(instruments, regressors)[0]
    triangle = np.asarray(np.linalg.qr(np.hstack([explained, targets]), mode="r"))[:width]
    check_independence(triangle[:, :width], _COLLINEAR)
    inverse = np.linalg.inv(triangle[:, :width])
    coefficients, covariance = inverse @ triangle[:, width:], inverse @ inverse.T
    residuals = targets - regressors @ coefficients
    freedom = count - width - (0 if groups is None else groups.max() + 1)
    residual_sd = rms(residuals) * np.sqrt(count / freedom)
    if instruments is None:
        errors = np.outer(residual_sd, np.sqrt(covariance.diagonal()))
    else:
        errors = _sandwich_errors(covariance @ explained.T, residuals)
    if freedom < _FEW:
        errors *= special.stdtrit(freedom, 0.975) / special.ndtri(0.975)
    coefficients = coefficients.T / scales
    return LinearFit(
        coefficients,
        errors / scales,
        (_correlation(residuals.T @ residuals), _correlation(covariance)),
        _means(raw[0], groups) - _means(raw[1], groups) @ coefficients.T,
        residual_sd,
        residuals * (residual_sd > 1e-9 * rms(targets)),
        covariance / np.outer(scales, scales),
    )


def check_independence(columns: Floats, tolerance: float) -> None:
    """Raise `Collinear` if columns of like size are within `tolerance` of a linear relation."""
    _, singular_values, directions = np.linalg.svd(np.linalg.qr(columns, mode="r"))
    if singular_values[-1] <= tolerance * singular_values[0]:
        raise Collinear(np.abs(directions[-1]) > max(1e-4, 5 * tolerance))


def rms(columns: Floats) -> Floats:
    """The root mean square of each column."""
    return np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))


def _means(columns: Floats, groups: NDArray[np.int64] | None) -> Floats:
    if groups is None:
        return np.zeros((1, columns.shape[1]))
    sums = np.column_stack([np.bincount(groups, column) for column in columns.T])
    return sums / np.bincount(groups).clip(1)[:, None]


def centred(columns: Floats, groups: NDArray[np.int64] | None) -> Floats:
    """Without the mean of each group of rows, if there are groups."""
    return columns if groups is None else columns - _means(columns, groups)[groups]


def _correlation(covariance: Floats) -> Floats:
    deviations = np.sqrt(np.diag(covariance)) + 1e-150
    return covariance / np.outer(deviations, deviations)


def _sandwich_errors(influence: Floats, residuals: Floats) -> Floats:
    """Standard errors, given that each residual is linked to the next only."""
    count, width = len(residuals), len(influence)
    variance = np.sum(residuals**2, axis=0) / (count - width)
    lagged = np.sum(residuals[1:] * residuals[:-1], axis=0) / (count - width)
    lagged = np.clip(lagged, -variance / 2, variance / 2)
    own, adjacent = np.sum(influence**2, axis=1), np.sum(influence[:, 1:] * influence[:, :-1], 1)
    # For slow signals the two terms nearly cancel, so the error in `lagged` is allowed for.
    allowance = np.outer(variance, np.abs(adjacent)) * np.sqrt(2 / count)
    return np.sqrt(np.outer(variance, own) + 2 * np.outer(lagged, adjacent) + allowance)
