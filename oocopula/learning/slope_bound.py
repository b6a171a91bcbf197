"""A proven lower bound on a kernel expansion's slope over the unit box: the infimum in (3.15).

Measure x in lengthscales. By Bochner's theorem, h(x) = E[H(w) exp(i w.x)] for standard normal
w, where E|H|^2 is the squared kernel norm of h. Write g for dh/dx_j. Since exp(it) is within
|t|^3 / 6 of its quadratic Taylor polynomial, Cauchy-Schwarz gives

    |g(c + v) - quadratic Taylor polynomial of g at c| <= |h| sqrt(E[w_j^2 (w.v)^6]) / 6
                                                        = |h| sqrt(15 |v|^6 + 90 v_j^2 |v|^4) / 6,

and, in the same way, |g| <= |h| everywhere. The first bounds g on a cell. Branch and bound
halves the cells with the lowest bounds. The cells always cover the box, so stopping early costs
tightness and never validity.
"""

from __future__ import annotations

import numpy as np

from oocopula.learning.gaussian_process import Expansion, blocks, correlation
from oocopula.toolkit.checks import Floats

_RELATIVE_GAP = 0.01
_CELLS_PER_ROUND = 2048
# Rounding in a sum of kernel terms is far below this share of the sum of their magnitudes.
_ROUNDING = 1e-12


def lowest_slope(
    expansion: Expansion, feature: int, *, enough: float = np.inf, max_cells: int = 60_000
) -> float:
    """A number that the slope along `feature` does not go below anywhere in the unit box.

    The search ends once the bound reaches `enough`, is within 1% of a slope that is attained,
    or has examined `max_cells` cells.
    """
    lengthscale = expansion.lengthscales[feature]
    slope = _Slope(expansion, feature)
    middles = 0.5 / expansion.lengthscales[None, :]
    radii = middles.copy()
    values, bounds = slope.on_cells(middles, radii)
    attained, examined = values.min(), 1
    while examined < max_cells:
        goal = min(enough * lengthscale, attained - _RELATIVE_GAP * abs(attained))
        lowest = np.argsort(bounds)[:_CELLS_PER_ROUND]
        chosen = lowest[bounds[lowest] < goal]
        if not len(chosen):
            break
        new_middles, new_radii = _halve(middles[chosen], radii[chosen])
        values, new_bounds = slope.on_cells(new_middles, new_radii)
        new_bounds = np.maximum(new_bounds, np.tile(bounds[chosen], 2))
        middles = np.concatenate([np.delete(middles, chosen, axis=0), new_middles])
        radii = np.concatenate([np.delete(radii, chosen, axis=0), new_radii])
        bounds = np.concatenate([np.delete(bounds, chosen), new_bounds])
        attained, examined = min(attained, values.min()), examined + len(values)
    return float(bounds.min() / lengthscale)


def _halve(middles: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Cut each cell across its longest side."""
    shift = np.eye(radii.shape[1])[radii.argmax(axis=1)] * radii / 2
    return np.concatenate([middles - shift, middles + shift]), np.tile(radii - shift, (2, 1))


class _Slope:
    """One partial derivative of an expansion, in coordinates where the lengthscales are 1."""

    def __init__(self, expansion: Expansion, feature: int) -> None:
        self.feature = feature
        self.centres = expansion.centres / expansion.lengthscales
        self.coefficients = coefficients = expansion.coefficients
        self.products = np.einsum("ik,il->ikl", self.centres, self.centres).reshape(
            len(coefficients), -1
        )
        magnitude = np.abs(coefficients).sum()
        squared_norm = coefficients @ correlation(self.centres, self.centres) @ coefficients
        self.norm = np.sqrt(squared_norm + len(coefficients) * np.finfo(float).eps * magnitude**2)
        self.rounding = _ROUNDING * magnitude * (1 + np.sum(expansion.lengthscales**-2.0)) ** 2

    def on_cells(self, middles: Floats, radii: Floats) -> tuple[Floats, Floats]:
        """The slope at each cell's middle, and a lower bound on it over the cell."""
        parts = [self._taylor(block) for block in blocks(middles, 4 * len(self.centres))]
        value, gradient, hessian = (np.concatenate(part) for part in zip(*parts, strict=True))
        curvature = np.einsum("ckk->ck", hessian)
        # Each coordinate's own parabola is minimised exactly; cross terms take their worst sign.
        pull = np.abs(gradient)
        step = np.divide(pull, curvature, out=radii.copy(), where=curvature * radii > pull)
        own_terms = np.sum(curvature * step**2 / 2 - pull * step, axis=1)
        all_terms = np.einsum("ck,ck->c", np.einsum("ckl,cl->ck", np.abs(hessian), radii), radii)
        cross_terms = (all_terms - np.sum(np.abs(curvature) * radii**2, axis=1)) / 2
        reach = np.sum(radii**2, axis=1)
        remainder = self.norm * reach * np.sqrt(15 * reach + 90 * radii[:, self.feature] ** 2) / 6
        bound = np.maximum(value + own_terms - cross_terms - remainder, -self.norm)
        return value, bound - self.rounding

    def _taylor(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The slope's value, gradient and Hessian, from moments of d = centre - point.

        With t = coefficient * kernel and j the feature, they are the sums of t d_j, of
        t (d_j d - e_j), and of t (d_j (d d' - I) - d e_j' - e_j d').
        """
        j, size = self.feature, points.shape[1]
        terms = correlation(points, self.centres) * self.coefficients
        total = terms.sum(axis=1)
        first_moment = terms @ self.centres - total[:, None] * points
        terms *= self.centres[:, j] - points[:, j, None]
        value = first_moment[:, j]
        raw_moment = terms @ self.centres
        gradient = raw_moment - value[:, None] * points
        hessian = (terms @ self.products).reshape(-1, size, size)
        hessian -= raw_moment[:, :, None] * points[:, None, :]
        hessian -= points[:, :, None] * gradient[:, None, :]
        hessian -= value[:, None, None] * np.eye(size)
        hessian[:, j, :] -= first_moment
        hessian[:, :, j] -= first_moment
        gradient[:, j] -= total
        return value, gradient, hessian
