"""A Gaussian process for the normal score of the outcome, given those of the cheap scores.

Its mean and its linear part are a Gaussian copula. A smooth part lets it find what that cannot
say, such as that a score's very best values mislead. Lower is better throughout.
"""

import numpy as np
from scipy import linalg, optimize

from oocopula.learning.gaussian_process import Basis, blocks, evidence
from oocopula.screening.library import NormalScale
from oocopula.toolkit.censoring import Censored
from oocopula.toolkit.checks import Floats

# The prior correlation of the outcome with the mean of the scores.
_PRIOR_CORRELATION = 0.6
# The hyperparameters and the basis come from this many tests at most; the weights from all.
_MOST_CENTRES = 300
# The normal score of a failed test. A region where tests fail is left, but chance failures
# do not outweigh the outcomes around them.
_FAILED = 0.5


def outcome_scores(signed: Censored) -> Floats:
    """Standardised normal scores of outcomes, of which two or more must differ.

    Ties get the mean over the ranks that they share, and a bound over all that it allows.
    """
    present = ~np.isnan(signed.values)
    values, sides = signed.values[present], signed.sides[present]
    ranked = np.sort(values)
    first = np.where(sides < 0, 0, np.searchsorted(ranked, values, "left"))
    end = np.where(sides > 0, values.size, np.searchsorted(ranked, values, "right"))
    scores = NormalScale(values.size).mean(first, end)
    result = np.full(present.size, _FAILED)
    result[present] = (scores - scores.mean()) / max(scores.std(), 1e-3)
    return result


class Model:
    """The posterior given `targets` at `points`. `consensus` is the direction of the prior mean.

    It is a linear model on a constant, the scores and a `Basis`, so its cost is linear in the
    number of tests. Until there are more than the basis can hold, that is the exact posterior.
    """

    def __init__(self, points: Floats, targets: Floats, consensus: Floats) -> None:
        self._prior_slopes = _PRIOR_CORRELATION * consensus
        residuals = targets - points @ self._prior_slopes
        residuals -= residuals.mean()
        some = evenly(np.argsort(targets, kind="stable"), _MOST_CENTRES)
        self.centres, self._residuals = points[some], residuals[some]
        self._noise, self._amplitude, self.lengthscales, self._slope_sds = _hyperparameters(
            self.centres, self._residuals
        )
        self._basis = Basis(self.centres, self.lengthscales, max_rank=some.size, tolerance=1e-4)

        size = 1 + consensus.size + len(self._basis.centres)
        precision, evidence_for = np.eye(size), np.zeros(size)
        for rows in blocks(np.column_stack([points, residuals]), size):
            features = self._features(rows[:, :-1]) / self._noise
            precision += features.T @ features
            evidence_for += rows[:, -1] @ features / self._noise
        # The weights' covariance is root @ root.T.
        self._root = linalg.lapack.dtrtri(linalg.cholesky(precision))[0]
        self._weights = self._root @ (evidence_for @ self._root)

    def optimistic(self, points: Floats, deviations: float) -> Floats:
        """The posterior mean less so many deviations, up to a constant."""
        values = []
        for block in blocks(points, self._weights.size):
            features = self._features(block)
            value = block @ self._prior_slopes + features @ self._weights
            if deviations:
                smooth, spread = features[:, 1 + block.shape[1] :], features @ self._root
                beyond_basis = self._amplitude**2 - np.einsum("ij,ij->i", smooth, smooth)
                variance = np.einsum("ij,ij->i", spread, spread) + beyond_basis.clip(0)
                value -= deviations * np.sqrt(variance)
            values.append(value)
        return np.concatenate(values)

    def effects(self) -> Floats:
        """The slope and the bend (rows) along each score (columns).

        They are central differences over one deviation of the score, averaged around the tests.
        """
        points, steps = evenly(self.centres, 50), np.eye(self._prior_slopes.size)
        here = self._features(points).mean(axis=0)
        above, below = (
            np.array([self._features(points + sign * step).mean(axis=0) for step in steps])
            for sign in (1, -1)
        )
        differences = np.array([(above - below) / 2, (above + below) / 2 - here])
        return np.array([self._prior_slopes, 0 * self._prior_slopes]) + differences @ self._weights

    def support(self) -> Floats:
        """For each score, the log marginal likelihood that the model loses without it.

        Its effect would not do: the kernel spreads a bend over all of the scores, even noise.
        """

        def misfit(kept: Floats) -> float:
            points = self.centres * kept
            residuals = self._residuals + (self.centres - points) @ self._prior_slopes
            rest = _beside_kernel(points * self._slope_sds, self._noise)
            centred = residuals - residuals.mean()
            return evidence(points, centred, self._amplitude, self.lengthscales, rest)[0]

        width = self._prior_slopes.size
        return np.array([misfit(kept) for kept in 1 - np.eye(width)]) - misfit(np.ones(width))

    def _features(self, points: Floats) -> Floats:
        smooth = self._amplitude * self._basis.whiten(self._basis.kernel_columns(points))
        return np.column_stack([np.ones(len(points)), points * self._slope_sds, smooth])


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def _beside_kernel(linear: Floats, noise: float) -> Floats:
    """The covariance of the constant, the linear part and the noise."""
    rest = linear @ linear.T + 1
    rest.flat[:: len(rest) + 1] += noise**2
    return rest


def _hyperparameters(points: Floats, residuals: Floats) -> tuple[float, float, Floats, Floats]:
    """The noise, amplitude, lengthscales and deviations of the slopes, at their posterior mode.

    Their logs are linear in standard normal factors: one for each of the four, and one for each
    score's relevance, which shortens its lengthscale and widens its slope together.
    """
    width = points.shape[1]
    typical = np.log([0.6, 0.6, 0.85 * np.sqrt(width + 3), 0.6 / np.sqrt(width)])
    kind = np.repeat(np.arange(4), [1, 1, width, width])
    relevance = 0.7 * (width > 1) * np.eye(width)
    loadings = np.hstack(
        [
            np.diag([0.3, 0.5, 0.5, 0.5])[kind],
            np.vstack([np.zeros((2, width)), -relevance, relevance]),
        ]
    )

    def scales(factors: Floats) -> tuple[float, float, Floats, Floats]:
        values = np.exp(typical[kind] + loadings @ factors)
        return values[0], values[1], values[2 : 2 + width], values[2 + width :]

    def objective(factors: Floats) -> tuple[float, Floats]:
        noise, amplitude, lengthscales, slope_sds = scales(factors)
        linear = points * slope_sds
        rest = _beside_kernel(linear, noise)
        value, by_smooth, by_rest = evidence(points, residuals, amplitude, lengthscales, rest)
        by_slopes = np.einsum("ij,ij->j", by_rest @ linear, linear)
        gradient = np.concatenate([[noise**2 * by_rest.trace()], by_smooth, by_slopes])
        return value + float(factors @ factors) / 2, gradient @ loadings + factors

    start = np.zeros(4 + width)
    best = optimize.minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(start - 4, start + 4),
        options={"gtol": 0.15, "maxiter": 15},
    )
    return scales(best.x)
