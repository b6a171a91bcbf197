"""A law as a weighted population, whose members crowd where a funnel selects.

Few of a law's own draws would survive. So the points are quasi-random draws from several clouds,
about the good and the bad survivors of each stage, with importance weights. The clouds are found
by the cross-entropy method, which closes in on the survivors step by step.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from oocopula.funnels.laws import Law
from oocopula.funnels.nesting import Ranking, Sizes, Weighted, selecting
from oocopula.numerics.lattice import lattice
from oocopula.toolkit.checks import Floats

_KINDS = True, False  # whether members are good
_SCOUTS = 512  # points in each step of closing in
_STEP = 2.0  # by at most this, the log of the share that survives falls in a step
_WIDTH = 0.85  # a cloud's logistic scale, for each standard deviation of what it covers


class Cloud(NamedTuple):
    """Independent logistic variables, whose tails keep the weights bounded, mixed and shifted."""

    centre: Floats
    factor: Floats

    @classmethod
    def wide(cls, law: Law) -> "Cloud":
        """About all candidates."""
        return cls(np.zeros(law.dimensions), _WIDTH * np.eye(law.dimensions))

    @classmethod
    def about(cls, points: Floats, weights: Floats) -> "Cloud":
        weights = weights / weights.sum()
        centre = points @ weights
        offsets = points - centre[:, None]
        # The fewer points hold the weight, the less their own spread is trusted.
        spread = (offsets * weights) @ offsets.T + (weights @ weights) * np.eye(centre.size)
        return cls(centre, _WIDTH * np.linalg.cholesky(spread))

    def density(self, points: Floats) -> Floats:
        decay = np.exp(-np.abs(np.linalg.inv(self.factor) @ (points - self.centre[:, None])))
        return np.prod(decay / (1 + decay) ** 2, axis=0) / np.prod(self.factor.diagonal())


# For the good candidates and for the bad, a cloud about the survivors of each stage.
Clouds = dict[bool, list[Cloud]]


def clouds_for(law: Law, sizes: Sizes, alpha: float) -> Clouds:
    """Clouds about the survivors of each stage that selects."""
    latest = dict.fromkeys(_KINDS, Cloud.wide(law))
    clouds: Clouds = {good: [] for good in _KINDS}
    cutoffs = np.full((law.stages, 1), np.inf)
    for stage in selecting(sizes):
        depth = math.log((sizes[stage] + 1) / (sizes[stage + 1] + 1))
        steps = math.ceil(depth / _STEP)
        for _ in range(steps):
            drawn = [_draw(law, alpha, good, [latest[good]], _SCOUTS) for good in _KINDS]
            _, scores, weights = map(np.hstack, zip(*drawn, strict=True))
            order = np.argsort(scores[stage])
            passed = (weights * (scores <= cutoffs).all(axis=0))[order].cumsum()
            last = np.searchsorted(passed, passed[-1] * math.exp(-depth / steps))
            cutoffs[stage] = scores[stage, order[last]]
            for good, (points, scores, weights) in zip(_KINDS, drawn, strict=True):
                if (weights := weights * (scores <= cutoffs).all(axis=0)).any():
                    latest[good] = Cloud.about(points, weights)
        for good in _KINDS:
            clouds[good].append(latest[good])
    return clouds


def weighted(law: Law, clouds: Clouds, alpha: float, size: int, seed: int = 0) -> Weighted:
    """A population of `size` points from each cloud."""
    drawn = [_draw(law, alpha, good, clouds[good], size, seed) for good in _KINDS]
    _, scores, weights = map(np.hstack, zip(*drawn, strict=True))
    bad = weights * np.repeat([not good for good in _KINDS], weights.size // 2)
    return Weighted(Ranking.of(scores), weights[None], bad[None])


def _draw(
    law: Law, alpha: float, good: bool, clouds: list[Cloud], size: int, seed: int = 0
) -> tuple[Floats, Floats, Floats]:
    """`size` points from each cloud, their members' scores, and the shares that those hold."""
    standard = _logistic(law.dimensions, size, seed)
    points = np.hstack([cloud.centre[:, None] + cloud.factor @ standard for cloud in clouds])
    density = size * sum(cloud.density(points) for cloud in clouds)
    normal = np.exp(-0.5 * np.sum(points**2, axis=0)) / (2 * math.pi) ** (law.dimensions / 2)
    scores, parts = law.members(points, alpha, good)
    return points, scores, parts * normal / density


@lru_cache(maxsize=16)
def _logistic(dimensions: int, size: int, seed: int) -> Floats:
    return special.logit(lattice(dimensions, size, seed))
