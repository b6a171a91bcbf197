"""Joint laws of the scores and the outcome, as maps from independent standard normal variables."""

from collections import Counter
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from oocopula.toolkit.checks import Floats

_CLAMP = 1e-10  # pyvinecopulib moves smaller quantiles up to this
_KNOTS = special.ndtri(_CLAMP) * np.linspace(1, -1, 81)


class Law(Protocol):
    stages: int
    dimensions: int  # of a point
    most_scored: int  # the largest first size whose tail it resolves

    def members(self, points: Floats, alpha: float, good: bool) -> tuple[Floats, Floats]:
        """The good candidates at these points, or the bad ones. A column is a point.

        Returns their scores, with a row for each stage, and the part of each point's weight that
        they hold. Both are smooth in the point, because no point decides who is good.
        """


class GaussianLaw:
    """A Gaussian copula. The outcome is integrated out."""

    most_scored = 10**15

    def __init__(self, correlations: Floats) -> None:
        self.stages = self.dimensions = len(correlations) - 1
        # The nudge admits a perfect correlation.
        self._factor = np.linalg.cholesky(correlations + 1e-12 * np.eye(self.stages + 1))

    def members(self, points: Floats, alpha: float, good: bool) -> tuple[Floats, Floats]:
        means = self._factor[:, :-1] @ points
        margin = (special.ndtri(alpha) - means[-1]) / self._factor[-1, -1]
        return means[:-1], special.ndtr(margin if good else -margin)


class _Edge:
    """The copula of a `pair` of variables, `given` some others."""

    def __init__(self, pair: tuple[int, int], given: frozenset[int], copula: Any) -> None:
        self.pair, self.given, self._copula = pair, given, copula
        self._splines: dict[int, Floats] = {}

    def partner(self, variable: int) -> int:
        return self.pair[self.pair[0] == variable]

    def level(self, variable: int, own: Floats, partners: Floats) -> Floats:
        """The distribution function of one variable of the pair, given the other."""
        return self._call("hfunc", variable, own, partners)

    def quantile(self, variable: int, level: Floats, partners: Floats) -> Floats:
        """The inverse of `level`, from a spline: for most families pyvinecopulib bisects."""
        if variable not in self._splines:
            grid = special.ndtr(np.meshgrid(_KNOTS, _KNOTS, indexing="ij"))
            values = self._call("hinv", variable, *grid.reshape(2, -1)).reshape(grid.shape[1:])
            self._splines[variable] = ndimage.spline_filter(_normal_scores(values))
        places = (_normal_scores([level, partners]) - _KNOTS[0]) / (_KNOTS[1] - _KNOTS[0])
        spline = self._splines[variable]
        return special.ndtr(ndimage.map_coordinates(spline, places, mode="mirror", prefilter=False))

    def _call(self, function: str, variable: int, own: Floats, partners: Floats) -> Floats:
        if variable == self.pair[0]:
            return getattr(self._copula, function + "2")(np.array([own, partners]).T)
        return getattr(self._copula, function + "1")(np.array([partners, own]).T)


def _normal_scores(quantiles: ArrayLike) -> Floats:
    return special.ndtri(np.clip(quantiles, _CLAMP, 1 - _CLAMP))


# The quantiles of variables, each given a set of others.
_Quantiles = dict[tuple[int, frozenset[int]], Floats]


class VineLaw:
    """A pyvinecopulib vine, drawn in the order nearest to that of the stages.

    The vine's own order may put the outcome first and the first score last, which makes the
    cut-offs harder to integrate over. Where the outcome can come last it is integrated out.
    """

    most_scored = 10**7  # a thousandth of the best one's share then lies beyond the clamp

    def __init__(self, vine: Any) -> None:
        self.stages = vine.dim - 1
        matrix = np.asarray(vine.matrix, int) - 1
        edges = [
            _Edge(
                (int(matrix[self.stages - column, column]), int(matrix[tree, column])),
                frozenset(matrix[:tree, column].tolist()),
                vine.get_pair_copula(tree, column),
            )
            for tree in range(min(vine.trunc_lvl, self.stages))
            for column in range(self.stages - tree)
        ]
        self._edges = {(v, e.given | {e.partner(v)}): e for e in edges for v in e.pair}
        self._chains = _chains(edges, vine.dim)
        self.dimensions = self.stages if list(self._chains)[-1] == self.stages else vine.dim

    def members(self, points: Floats, alpha: float, good: bool) -> tuple[Floats, Floats]:
        levels, known = list(special.ndtr(points)), _Quantiles()
        for variable, chain in self._chains.items():
            if variable < self.stages:
                self._draw(variable, chain, levels.pop(0), known)
                continue
            chance = np.full(points.shape[1], alpha)
            for edge in chain:
                partners = self._quantile(edge.partner(variable), edge.given, known)
                chance = edge.level(variable, chance, partners)
            start, parts = (0.0, chance) if good else (chance, 1 - chance)
            if levels:
                self._draw(variable, chain, start + parts * levels.pop(0), known)
        return np.array([known[stage, frozenset()] for stage in range(self.stages)]), parts

    def _draw(self, variable: int, chain: list[_Edge], level: Floats, known: _Quantiles) -> None:
        """From a variable's quantile given all earlier ones, down the trees to its own."""
        for edge in reversed(chain):
            known[variable, edge.given | {edge.partner(variable)}] = level
            partners = self._quantile(edge.partner(variable), edge.given, known)
            level = edge.quantile(variable, level, partners)
        known[variable, frozenset()] = level

    def _quantile(self, variable: int, given: frozenset[int], known: _Quantiles) -> Floats:
        if (variable, given) not in known:
            edge = self._edges[variable, given]
            own = self._quantile(variable, edge.given, known)
            partners = self._quantile(edge.partner(variable), edge.given, known)
            known[variable, given] = edge.level(variable, own, partners)
        return known[variable, given]


def _chains(edges: list[_Edge], size: int) -> dict[int, list[_Edge]]:
    """The variables in an order of drawing, each with its edges to earlier ones, by tree.

    A variable can be drawn last if no edge is given it, and it has at most one edge in each tree.
    A vine always has two such variables, so the first score can always come first.
    """

    def can_be_last(variable: int) -> bool:
        trees = Counter(len(edge.given) for edge in edges if variable in edge.pair)
        return max(trees.values(), default=0) <= 1 and not any(variable in e.given for e in edges)

    chains: dict[int, list[_Edge]] = {}
    while len(chains) < size:
        last = max(filter(can_be_last, set(range(size)) - set(chains)))
        chains[last] = [edge for edge in edges if last in edge.pair]
        edges = [edge for edge in edges if last not in edge.pair]
    return dict(reversed(chains.items()))
