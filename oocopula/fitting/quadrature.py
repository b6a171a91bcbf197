"""p in a population that is given as cells, by quadrature over the race's cut-off.

The cut-off is the proxy quantile of the best candidate that is not picked. Given it, the picks are
independent draws from the candidates that beat it.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from oocopula.data.race import Race
from oocopula.toolkit.checks import Floats

_TAIL = 1e-7  # of the cut-off's distribution, that is left out at each end


class Rule(NamedTuple):
    """Rising cut-offs, and a sparse matrix of their weights with a row for each n."""

    cutoffs: Floats
    weights: Any


@lru_cache(maxsize=16)
def cutoff_rule(sizes: tuple[int, ...], m: int, fineness: int) -> Rule:
    """The trapezoid rule in log odds, with at least `fineness` steps to a standard deviation.

    The steps are powers of two, so that different n share their cut-offs.
    """
    nodes, weights = zip(*(_trapezoid(n, m, fineness) for n in sizes), strict=True)
    shared, columns = np.unique(np.concatenate(nodes), return_inverse=True)
    rows = np.repeat(np.arange(len(sizes)), list(map(len, nodes)))
    return Rule(special.expit(shared), sparse.csr_array((np.concatenate(weights), (rows, columns))))


def _trapezoid(n: int, m: int, fineness: int) -> tuple[Floats, Floats]:
    if n == m:
        return np.array([np.inf]), np.ones(1)
    # The odds are the ratio of two gamma variables with these shapes.
    a, b = shapes = np.array([m + 1.0, float(min(n - m, 10**40))])
    least, most = special.gammaincinv(shapes, _TAIL), special.gammainccinv(shapes, _TAIL)
    step = 2.0 ** math.floor(math.log2(math.sqrt(1 / a + 1 / b) / fineness))
    first, last = np.log([least[0] / most[1], most[0] / least[1]]) // step
    nodes = step * np.arange(first, last + 1)
    weights = special.softmax(a * special.log_expit(nodes) + b * special.log_expit(-nodes))
    matter = weights > _TAIL * weights.max()
    return nodes[matter], weights[matter] / weights[matter].sum()


def success(weights: Floats, good: Floats, rule: Rule, race: Race) -> Floats:
    """p from the `weights` of cells, best first, and the `good` part of each.

    Their axes are population, cell and, for `good`, threshold. The result has a row for each n and
    threshold, and a column for each population.
    """
    passed = weights.cumsum(axis=1)
    reached = rule.cutoffs * passed[:, -1:]
    cell = np.array(list(map(np.ndarray.searchsorted, passed, reached)))
    cell += weights.shape[1] * np.arange(len(cell))[:, None]  # in the flattened arrays

    def at_cell(values: Floats) -> Floats:
        return values.reshape(weights.size, -1).take(cell.T, axis=0)

    reached = reached.T[:, :, None]
    within = (reached - at_cell(passed - weights)) / at_cell(weights)
    shares = (at_cell(good.cumsum(axis=1) - good) + within * at_cell(good)) / reached
    wins = race.success(shares.clip(0, 1)).swapaxes(1, 2)
    return (rule.weights @ wins.reshape(len(wins), -1)).reshape(-1, len(weights)).clip(0, 1)
