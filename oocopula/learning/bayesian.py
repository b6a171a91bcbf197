"""A linear utility with a Dirichlet prior on its weights (thesis section 3.3), on PyMC."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, special

from oocopula.learning import features as checked
from oocopula.learning.comparisons import Comparisons, comparisons_to_fit
from oocopula.learning.features import Box, Monotone
from oocopula.learning.likelihood import Probit, evidence_notes, fit_linear
from oocopula.learning.utilities import BayesUtility
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.bayes import Convergence, ConvergenceWarning, import_pymc, sample_posterior
from oocopula.toolkit.checks import Floats

# A rater's sharpness is a typical difference in a feature, over sqrt(2) times the rating noise.
# Its prior is log-normal about 1, times a Gaussian tail which says that nobody is infallible.
_SHARPNESS_LOG_SD = 1.5
_SHARPEST = 20.0
# The second is for choices without contradiction, whose posterior is a cone with steep walls.
_ATTEMPTS: list[dict[str, Any]] = [
    {"draws": 1000, "tune": 400, "target_accept": 0.9},
    {"draws": 3000, "tune": 1000, "target_accept": 0.98},
]


def fit_bayes(
    preferred: Comparisons | ArrayLike,
    other: ArrayLike | None = None,
    *,
    monotone: Monotone,
    feature_names: Sequence[str] | None = None,
    concentration: ArrayLike = 1.0,
    scale: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    seed: checks.Seed = None,
) -> BayesUtility:
    """Learn how much each feature matters from pairwise comparisons, with intervals.

    This samples the posterior (3.29) of a linear utility whose weights sum to 1. A feature that is
    not monotone has a weight of either sign, and then the weights' magnitudes sum to 1. The rating
    noise is learned too, under a wide prior.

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
    concentration : float or array_like
        The parameters of the Dirichlet prior on the weights.
    scale : bool
        Whether the prior is on the features divided by their ranges, so that units do not matter,
        or on the features as given, as in the thesis.
    draws, tune : int, optional
        The kept and the tuning steps of each chain. Unless you set `draws`, a run that has not
        converged is repeated, longer and with smaller steps.
    chains : int
        The number of chains.
    seed : int or numpy.random.Generator, optional
        Fixes the random draws.

    Returns
    -------
    BayesUtility
        If the last run has not converged, it says so, and a `ConvergenceWarning` is given.
    """
    choices = comparisons_to_fit(preferred, other, feature_names)
    names = choices.feature_names
    if len(names) < 2:
        raise ValueError("fit_bayes needs two or more features; a single one has weight 1")
    signs = checked.directions(monotone, names)
    prior = vector(
        "concentration", checked.per_feature("concentration", concentration, names), len(names)
    )
    increasing = np.array(signs) != 0
    if np.any(prior <= 0) or np.any(prior[~increasing] != 1):
        raise ValueError("concentration must be above 0, and 1 where monotone is 0")
    attempts = _ATTEMPTS if draws is None else [{**_ATTEMPTS[0], "draws": draws}]
    checks.whole("draws", attempts[0]["draws"], 10)
    options: dict[str, Any] = {
        "chains": checks.whole("chains", chains, 2),
        "seed": checks.generator(seed),
    }
    if tune is not None:
        options["tune"] = checks.whole("tune", tune, 10)
    likelihood, items = Probit.with_items(choices.preferred, choices.other)
    scales = np.abs(Box.around(items, signs).spans) if scale else np.ones(len(names))
    design = likelihood.contrasts(items) * checked.orientation(signs) / scales

    model = _model(likelihood, design, increasing, prior, scales, names)
    data, convergence = _sample(model, [attempt | options for attempt in attempts])
    if not convergence.converged:
        warnings.warn(str(convergence), ConvergenceWarning, stacklevel=2)
    weights, shares = (
        data["posterior"][name].values.reshape(-1, len(names)) for name in ("weights", "shares")
    )
    # Averaging the weights themselves would make the ranking depend on the features' units.
    mean = shares.mean(axis=0) / scales
    noise = data["posterior"]["noise"].values.ravel() * np.abs(shares / scales).sum(axis=1)
    return BayesUtility(
        feature_names=names,
        monotone=signs,
        noise=float(np.median(noise) / np.abs(mean).sum()),
        notes=evidence_notes(likelihood, design, increasing, names),
        weights=mean / np.abs(mean).sum(),
        intervals=np.quantile(weights, [0.025, 0.975], axis=0).T,
        shares=shares.mean(axis=0),
        scales=scales,
        concentration=prior,
        convergence=convergence,
        posterior=data,
        problem_id=choices.problem_id,
    )


def _sample(model: Any, attempts: list[dict[str, Any]]) -> tuple[Any, Convergence]:
    """The first of the attempts that converges, or else the last."""
    import_pymc()
    import pytensor

    # Without a C++ compiler, PyMC 5 would run the model in pure Python.
    backend = {} if pytensor.config.cxx else {"mode": "NUMBA"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        for options in attempts:
            data, convergence = sample_posterior(
                model, ["weights", "shares", "noise"], compile_kwargs=backend, **options
            )
            if convergence.converged:
                break
    return data, convergence


def _model(
    likelihood: Probit,
    design: Floats,
    increasing: NDArray[np.bool_],
    concentration: Floats,
    scales: Floats,
    names: Sequence[str],
) -> Any:
    """The posterior, in coordinates where it is close to a standard normal.

    In b = shares / (sqrt(2) noise), the likelihood is an ordinary probit and so nearly Gaussian,
    whereas on the simplex it is a thin ridge that NUTS crosses in hundreds of steps. A positive
    coefficient is its standard error times a softplus, which is linear unless it is near 0. The
    Laplace approximation then removes the correlations. Only the coordinates change: with
    T = sum |b|, the prior density of b is Dirichlet(|b| / T) p(T) / T^(features - 1).
    """
    pm = import_pymc()
    import pytensor.tensor as pt

    typical_total = 1 / np.sqrt(np.mean(design**2))
    errors, centre, factor = _whitening(likelihood, design, increasing, typical_total)
    with pm.Model(coords={"feature": list(names)}) as model:
        # As data, these stay out of the compiled code, which then serves every data set.
        def data(name: str, value: Any) -> Any:
            return pm.Data(name, np.asarray(value, dtype=np.float64))

        white = pm.Flat("white", dims="feature")
        raw = data("centre", centre) + pt.dot(data("factor", factor), white)
        positive = data("positive", increasing)
        b = data("errors", errors) * (positive * pt.softplus(raw) + (1 - positive) * raw)
        total = pt.abs(b).sum()
        shares = pm.Deterministic("shares", b / total, dims="feature")
        sharpness = total / data("typical_total", typical_total)
        log_density = (
            pm.logcdf(pm.Normal.dist(), pt.dot(data("design", design), b)).sum()
            + pt.dot(data("exponents", concentration - 1), pt.log(pt.abs(shares) + 1e-300))
            - ((pt.log(sharpness) / _SHARPNESS_LOG_SD) ** 2 + (sharpness / _SHARPEST) ** 2) / 2
            - data("features", len(names)) * pt.log(total)
            - pt.dot(positive, pt.softplus(-raw))  # the Jacobian of the softplus
        )
        pm.Potential("log_density", log_density)
        unscaled = b / data("scales", scales)
        pm.Deterministic("weights", unscaled / pt.abs(unscaled).sum(), dims="feature")
        pm.Deterministic("noise", np.sqrt(0.5) / pt.abs(unscaled).sum())
    return model


def _whitening(
    likelihood: Probit, design: Floats, increasing: NDArray[np.bool_], typical_total: float
) -> tuple[Floats, Floats, Floats]:
    """Each coefficient's standard error, and the mean and Cholesky factor of what is sampled."""
    mode, covariance = fit_linear(likelihood, design, increasing)
    # Where the data say little, the prior keeps a coefficient near the size of the others.
    size = max(np.abs(mode).sum(), typical_total) / len(mode)
    covariance = linalg.inv(linalg.inv(covariance) + np.eye(len(mode)) / (2 * size) ** 2)
    errors = np.sqrt(np.diag(covariance))
    centre = mode / errors
    # Against its limit of 0, a coefficient no longer follows the others.
    link = np.where(increasing, special.expit(centre), 1.0)
    correlation = covariance * np.outer(link / errors, link / errors) + np.diag(1 - link**2)
    return errors, centre, linalg.cholesky(correlation, lower=True)
