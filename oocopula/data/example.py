"""A simulated pilot to try things on."""

import numpy as np

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

# The log of each score is that of the outcome times a slope, plus noise of its own.
_SLOPES = (1.0, 0.8, -0.7, 0.5)


def example_pilot(
    size: int = 2000, seed: checks.Seed = 0, *, scores: int | None = None
) -> tuple[Floats, Floats]:
    """Simulated scores and outcomes of random candidates, to try things on.

    Both are costs, so lower is better. Their logs are normal with correlation 0.707, and a tenth of
    the outcomes are at most 1.

    Parameters
    ----------
    size : int, default 2000
        The number of candidates.
    seed : int or Generator, default 0
        Another seed gives other candidates from the same population.
    scores : int, optional
        Makes `proxy` a table of so many scores, to screen with. The first is the usual one, the
        second and fourth are weaker, the third is higher-is-better, and any others are noise.

    Returns
    -------
    proxy, outcome : ndarray
        Each candidate's cheap score, and the result of testing it.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.example_pilot(100_000)
    >>> print((outcome <= 1).mean().round(2))
    0.1
    """
    rng, size = checks.generator(seed), checks.whole("size", size)
    log_outcome = 0.5 * (rng.standard_normal(size) + 1.2816)
    slopes = np.zeros(1 if scores is None else checks.whole("scores", scores))
    slopes[: len(_SLOPES)] = _SLOPES[: slopes.size]
    proxy = np.exp(np.outer(slopes, log_outcome) + 0.5 * rng.standard_normal((slopes.size, size)))
    return proxy[0] if scores is None else proxy.T, np.exp(log_outcome)
