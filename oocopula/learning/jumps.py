"""Proposals for a Metropolis-Hastings chain that moves between models with different parameters."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np
from scipy.special import softmax

from oocopula.learning.laplace import Law, Mode, log_prior

Model = TypeVar("Model", bound=Hashable)
Parameters = tuple[float, ...]

_FROM_PRIOR = 0.15
_FREEDOM = 4


class _Student:
    """A law with heavy tails around a mode."""

    def __init__(self, mode: Mode, power: float) -> None:
        self.centre, self.root = mode.point, np.linalg.cholesky(mode.covariance / power)
        self._inverse, self._exponent = np.linalg.inv(self.root), (_FREEDOM + len(self.root)) / 2
        volume = (_FREEDOM * math.pi) ** (len(self.root) / 2) * float(self.root.diagonal().prod())
        self._peak = math.gamma(self._exponent) / math.gamma(_FREEDOM / 2) / volume

    def draw(self, rng: np.random.Generator) -> Parameters:
        scores = rng.normal(0, math.sqrt(_FREEDOM / rng.chisquare(_FREEDOM)), len(self.centre))
        return tuple((self.centre + self.root.dot(scores)).tolist())

    def density(self, parameters: Parameters) -> float:
        scores = self._inverse.dot(parameters - self.centre)
        return float(self._peak * (1 + float(scores.dot(scores)) / _FREEDOM) ** -self._exponent)


class Proposals(Generic[Model]):
    """New parameters for one of several models, given their priors and one or more modes of each.

    They suit a posterior whose likelihood is raised to `power`. Each comes with the log of its
    ratio of priors, times Hastings' ratio, so that only the likelihood is left to compare.
    """

    def __init__(
        self,
        modes: Sequence[tuple[Model, Mode]],
        priors: Mapping[Model, Sequence[Law]],
        power: float,
    ) -> None:
        self._priors = priors
        self._laws = [(model, _Student(mode, power)) for model, mode in modes]
        # Flatter than the posterior, in case Laplace's evidence is unfair to a mode.
        shares = softmax([mode.evidence * power / 2 for _, mode in modes])
        self._cuts = np.cumsum(shares)[:-1].tolist()
        self._mixtures: dict[Model, list[tuple[float, _Student]]] = {model: [] for model in priors}
        for k in np.argsort(-shares):
            model, law = self._laws[k]
            self._mixtures[model].append((float(shares[k]), law))

    def step(
        self, model: Model, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[Parameters, float]:
        """Parameters of the same model, nearby."""
        (_, best), prior = self._mixtures[model][0], self._priors[model]
        move = best.root.dot(rng.normal(0, rng.lognormal(0, 0.7), len(parameters)))
        nearby = tuple((parameters + move).tolist())
        return nearby, log_prior(prior, nearby) - log_prior(prior, parameters)

    def jump(
        self, model: Model, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[Model, Parameters, float]:
        """Any model, with parameters from around one of its modes or from its prior."""
        other, law = self._laws[bisect(self._cuts, rng.random())]
        if rng.random() < _FROM_PRIOR:
            values = tuple(rng.normal(prior.mean, prior.sd) for prior in self._priors[other])
        else:
            values = law.draw(rng)
        return other, values, self._log_weight(other, values) - self._log_weight(model, parameters)

    def _log_weight(self, model: Model, parameters: Parameters) -> float:
        """The prior's density over that of `jump`."""
        prior = log_prior(self._priors[model], parameters)
        from_prior, density = _FROM_PRIOR * math.exp(prior), 1e-300
        for share, law in self._mixtures[model]:
            density += share * (from_prior + (1 - _FROM_PRIOR) * law.density(parameters))
        return prior - math.log(density)
