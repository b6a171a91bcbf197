"""Monotone Gaussian-process utilities, from comparisons or from numeric ratings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from oocopula.learning import features as checked
from oocopula.learning.bends import bend, choose_bends, least_slope
from oocopula.learning.blend import fit_blend
from oocopula.learning.comparisons import Comparisons, comparisons_to_fit
from oocopula.learning.features import Box, Monotone
from oocopula.learning.likelihood import Gaussian, Likelihood, Probit, evidence_notes
from oocopula.learning.utilities import GPUtility
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import positive_vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.frames import same_rows
from oocopula.toolkit.threads import one_blas_thread


def fit_gp(
    preferred: Comparisons | ArrayLike,
    other: ArrayLike | None = None,
    *,
    monotone: Monotone,
    feature_names: Sequence[str] | None = None,
    bounds: ArrayLike | None = None,
    amplitude: float | None = None,
    lengthscales: ArrayLike | None = None,
) -> GPUtility:
    """Learn a smooth utility from pairwise comparisons, with a proof that it is monotone.

    Parameters
    ----------
    preferred, other : array_like or data frame
        The features of the two sides, a row for each comparison. Row i of `preferred` was chosen
        over row i of `other`. In their place, give one `Comparisons`: the utility then keeps its
        `feature_names` and its `problem_id`.
    monotone : int, sequence or mapping
        For each feature, +1 if more is better, -1 if less is, and 0 if the data should decide.
    feature_names : sequence of str, optional
        By default, the names of the columns, or x1, x2 and so on.
    bounds : array_like, optional
        (low, high) for each feature, within which the utility may be nonlinear. By default, the
        range of the data.
    amplitude, lengthscales : optional
        The kernel's size, and its lengthscales in the features' units. If you give them, the
        basis is the features themselves. By default both are chosen by the evidence.

    Returns
    -------
    GPUtility
        It is 0 where every feature is at the better end of its bounds.

    Notes
    -----
    This is Algorithm 3.1. A linear probit (3.9) on the basis (3.8) is the prior mean of a Gaussian
    process with the kernel (3.11), whose MAP estimate (3.6) is blended back towards that mean just
    enough to be strictly monotone (Theorem 3.1).

    Examples
    --------
    >>> slow, fast = [[3.0, 0.1], [2.0, 0.3]], [[2.0, 0.1], [2.0, 0.0]]
    >>> learned = fit_gp(fast, slow, monotone=[-1, -1])
    >>> learned.utility([1.0, 0.1]) > learned.utility([1.5, 0.1])
    True
    """
    choices = comparisons_to_fit(preferred, other, feature_names)
    names = choices.feature_names
    likelihood, items = Probit.with_items(choices.preferred, choices.other)
    box = Box.around(
        items, checked.directions(monotone, names), checked.per_feature("bounds", bounds, names)
    )
    lengthscales = checked.per_feature("lengthscales", lengthscales, names)
    utility = _fit(likelihood, items, names, box, _kernel(amplitude, lengthscales, box))
    return replace(utility, problem_id=choices.problem_id)


def fit_ratings(
    features: ArrayLike,
    ratings: ArrayLike,
    *,
    monotone: Monotone,
    feature_names: Sequence[str] | None = None,
    bounds: ArrayLike | None = None,
    higher_is_better: bool = True,
) -> GPUtility:
    """Learn a smooth, monotone utility from a numeric rating of each item.

    This is `fit_gp` with Gaussian noise on the ratings in place of the probit (section 2.1.2.4).

    Parameters
    ----------
    features : array_like or data frame
        The features, with a row for each item.
    ratings : array_like
        The rating of each item.
    monotone : int, sequence or mapping
        For each feature, +1 if more is better, -1 if less is, and 0 if the data should decide.
    feature_names : sequence of str, optional
        By default, the names of the columns, or x1, x2 and so on.
    bounds : array_like, optional
        (low, high) for each feature, within which the utility may be nonlinear. By default, the
        range of the data.
    higher_is_better : bool
        Whether a higher rating is a better one.

    Returns
    -------
    GPUtility
        It is in the ratings' units, negated if lower is better.

    Examples
    --------
    >>> delay = np.linspace(0, 0.5, 20)
    >>> learned = fit_ratings(delay, 10 * np.exp(-4 * delay), monotone=-1)
    >>> round(learned.utility(0.25), 1)
    3.7
    """
    rows, names = checked.named_rows("features", features, feature_names)
    columns = features if isinstance(features, Mapping) else {"features": features}
    for column in columns.values():
        same_rows(features=column, ratings=ratings)
    scores = checks.array("ratings", ratings).ravel() * (1 if higher_is_better else -1)
    if len(scores) != len(rows):
        raise ValueError(f"there are {len(rows)} rows of features but {len(scores)} ratings")
    if len(rows) < len(names) + 3:
        raise ValueError(f"{len(names)} feature(s) need {len(names) + 3} ratings, not {len(rows)}")
    if not np.ptp(scores):
        raise ValueError("the ratings are all the same, so they show no preference")
    order = np.lexsort((scores, *rows.T))
    rows, scores, spread = rows[order], scores[order], float(scores.std())
    box = Box.around(
        rows, checked.directions(monotone, names), checked.per_feature("bounds", bounds, names)
    )
    standard = _fit(Gaussian((scores - scores.mean()) / spread), rows, names, box, None)
    residuals = scores - spread * standard.utility(rows)
    return replace(
        standard,
        noise=max(float(residuals.std(ddof=len(names) + 1)), 1e-9 * spread),
        level=float(residuals.mean()) + spread * standard.level,
        coefficients=spread * standard.coefficients,
        least_slopes=spread * standard.least_slopes,
        amplitude=spread * standard.amplitude,
        correction=standard.correction.scaled(spread),
    )


def _kernel(
    amplitude: float | None, lengthscales: ArrayLike | None, box: Box
) -> tuple[float, Floats] | None:
    if amplitude is None and lengthscales is None:
        return None
    if amplitude is None or lengthscales is None:
        raise TypeError("give both amplitude and lengthscales, or neither")
    lengths = positive_vector("lengthscales", lengthscales, len(box.bounds))
    return checks.positive("amplitude", amplitude), lengths / np.abs(box.spans)


@one_blas_thread
def _fit(
    likelihood: Likelihood,
    items: Floats,
    names: tuple[str, ...],
    box: Box,
    kernel: tuple[float, Floats] | None,
) -> GPUtility:
    scaled, increasing = box.scale(items), np.array(box.monotone) != 0
    bends = np.zeros(len(names)) if kernel else choose_bends(likelihood, scaled, increasing)
    blend = fit_blend(likelihood, bend(scaled, bends), increasing, kernel)
    slopes = np.minimum(blend.least_slopes, blend.coefficients) * least_slope(bends)
    at_best = blend.coefficients.sum() + (1 - blend.a) * blend.correction(np.ones((1, len(names))))
    return GPUtility(
        feature_names=names,
        monotone=box.monotone,
        noise=float(np.sqrt(0.5)),
        notes=evidence_notes(likelihood, likelihood.contrasts(scaled), increasing, names),
        bounds=box.bounds,
        bends=bends,
        level=-float(at_best[0]),
        coefficients=blend.coefficients,
        a=blend.a,
        least_slopes=slopes / np.abs(box.spans),
        amplitude=blend.amplitude,
        correction=blend.correction,
    )
