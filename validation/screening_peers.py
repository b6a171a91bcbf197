"""The usual ways to screen with a model, built on scikit-learn. Each returns what it tested."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import stats

from oocopula.toolkit.checks import Floats


def greedy_forest(
    scores: Floats, outcomes: Floats, tests: int, batch: int, rng: np.random.Generator
) -> np.ndarray:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(random_state=int(rng.integers(2**31)))

    def predict(tested: np.ndarray) -> Floats:
        return forest.fit(scores[tested], outcomes[tested]).predict(scores)

    return _rounds(predict, len(scores), tests, batch, rng)


def gaussian_process(
    scores: Floats, outcomes: Floats, tests: int, batch: int, rng: np.random.Generator
) -> np.ndarray:
    """A Matern kernel with a lengthscale for each score, and a bound of two deviations."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    points = stats.zscore(scores)
    shape = kernels.Matern(np.ones(points.shape[1]), (1e-2, 1e3), nu=2.5)
    kernel = kernels.ConstantKernel() * shape + kernels.WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True)

    def bound(tested: np.ndarray) -> Floats:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process.fit(points[tested], outcomes[tested])
        blocks = np.array_split(points, 1 + len(points) // 10_000)
        mean, deviation = np.hstack([process.predict(block, return_std=True) for block in blocks])
        noise = process.kernel_.k2.noise_level * outcomes[tested].var()
        return mean - 2 * np.sqrt(np.maximum(deviation**2 - noise, 0))

    return _rounds(bound, len(scores), tests, batch, rng)


def _rounds(
    values: Callable[[np.ndarray], Floats],
    size: int,
    tests: int,
    batch: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """A random batch, and then batches of the lowest values given what has been tested."""
    tested = rng.choice(size, batch, replace=False)
    while tested.size < tests:
        keys = values(tested)
        keys[tested] = np.inf
        tested = np.append(tested, np.argpartition(keys, batch)[:batch])
    return tested
