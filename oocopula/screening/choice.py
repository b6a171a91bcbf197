"""Which candidates to test: before anything is learned, and after."""

import numpy as np

from oocopula.learning.gaussian_process import blocks
from oocopula.screening.library import Library
from oocopula.screening.model import Model, evenly
from oocopula.toolkit.checks import Floats

_MOST_MIXES = 16
# The model itself is evaluated at twice the number wanted, one candidate in 200, and this many.
_CONTENDERS = 700
# Its quadratic sketch is fitted at this many, and has products among this many scores.
_SKETCH_POINTS, _SKETCH_PRODUCTS = 500, 16
_RANKED_IN_FULL = 1000


def opening(
    library: Library, free: np.ndarray, count: int, probes: int, rng: np.random.Generator
) -> np.ndarray:
    """The best under random sparse mixes of the scores, and then the worst `probes` overall.

    Ranks among the best-scored alone cannot show that the scores were read the wrong way round.
    """
    shares = np.bincount(np.arange(count - probes) % _MOST_MIXES)
    mixes = rng.dirichlet(np.full(library.consensus.size, 0.2), shares.size)
    free, picks = free.copy(), []
    for mix, share in [*zip(mixes, shares, strict=True), (-library.consensus, probes)]:
        picks.append(library.lowest(library.points @ mix, free, share))
        free[picks[-1]] = False
    return np.concatenate(picks)


def most_promising(
    library: Library, model: Model | None, free: np.ndarray, count: int, deviations: float = 0.0
) -> np.ndarray:
    """The best `count` of those `free`, in order, by the model's mean less so many deviations."""
    if model is None or not free.any():
        return library.lowest(library.points @ library.consensus, free, count)
    if library.size > 2 * (enough := 2 * count + _CONTENDERS + library.size // 200):
        contenders = library.lowest(_sketch(library, model, deviations), free, enough)
    else:
        contenders = np.flatnonzero(free)
    values, among = np.zeros(library.size), np.zeros(library.size, bool)
    values[contenders] = model.optimistic(library.points[contenders], deviations)
    among[contenders] = True
    return library.lowest(values, among, count)


def ranking(library: Library, model: Model | None, free: np.ndarray) -> np.ndarray:
    """All those `free`, best first. Far down a large library, the order is that of the sketch."""
    if model is None or library.size <= 5 * _RANKED_IN_FULL:
        return most_promising(library, model, free, library.size)
    head, rest = most_promising(library, model, free, _RANKED_IN_FULL), free.copy()
    rest[head] = False
    return np.append(head, library.lowest(_sketch(library, model, 0.0), rest, library.size))


def _sketch(library: Library, model: Model, deviations: float) -> Floats:
    """A quadratic's values over the library, fitted to the model's at a sample and at the tests."""
    sample = np.vstack([evenly(library.points, _SKETCH_POINTS), model.centres])
    width = sample.shape[1]
    curved = np.argsort(model.lengthscales)[:_SKETCH_PRODUCTS]
    first, second = curved[np.array(np.triu_indices(curved.size))]
    terms = np.column_stack([sample, sample[:, first] * sample[:, second], np.ones(len(sample))])
    gram = terms.T @ terms + 1e-3 * np.eye(terms.shape[1])  # scores may be constant, or the same
    coefficients = np.linalg.solve(gram, model.optimistic(sample, deviations) @ terms)
    slopes, products = coefficients[:width], np.zeros((width, width))
    products[first, second] = coefficients[width:-1]
    return np.concatenate(
        [
            np.einsum("ij,ij->j", products @ block.T + slopes[:, None], block.T)
            for block in blocks(library.points, 16 * width)  # small enough to stay in the cache
        ]
    )
