"""One run of CMA-ES over the weights of a parametrisation, on an objective of your own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from controltune.problems.weights import Parametrisation
from oocopula.optimisation.evolution import Evolution, minimise
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class Search(Result):
    """The best candidate that a search saw.

    Attributes
    ----------
    Q, R : array
        Its weights.
    cost : float
        Its value of the objective.
    point : array
        Its place in the unit box.
    centres : array
        The mean of the search after each generation. Under a noisy objective, the last of them is
        a better pick than the luckiest candidate.
    evaluations : int
        The number of candidates that were tried.
    """

    Q: Floats
    R: Floats
    cost: float
    point: Floats
    centres: Floats
    evaluations: int


def cma_search(
    objective: Callable[[Floats, Floats], ArrayLike],
    parametrisation: Parametrisation,
    *,
    generations: int = 50,
    population: int = 24,
    start: ArrayLike | None = None,
    spread: float = 0.25,
    seed: Seed = None,
) -> Search:
    """One run of CMA-ES over the weights of a parametrisation.

    Parameters
    ----------
    objective : callable
        `objective(Q, R)` takes a generation's stacks of weights and returns their costs, with inf
        for a failure.
    parametrisation : Parametrisation
        How a point of the unit box gives Q and R, such as `Cholesky`.
    generations, population : int
        The most generations to run, and the number of candidates in each.
    start : array, optional
        The point of the unit box to begin at. By default, a random one.
    spread : float
        The first step size.
    seed : int, Generator or None
        Makes the random draws repeatable.

    Returns
    -------
    Search

    Examples
    --------
    >>> import controltune as ct
    >>> found = cma_search(lambda Q, R: abs(R[:, 0, 0] - 3), ct.Diagonal(1, 1), seed=0)
    >>> round(found.R.item(), 3)
    3.0
    """
    rng, size = checks.generator(seed), parametrisation.size
    generations = checks.whole("generations", generations)
    population = checks.whole("population", population, 4)
    centre = rng.uniform(0.2, 0.8, size) if start is None else vector("start", start, size)
    evolution = Evolution(centre, checks.positive("spread", spread), population, rng)

    def costs(points: Floats) -> Floats:
        return vector("costs", objective(*parametrisation(points)), population, infinite=True)

    point, cost, centres = minimise(costs, evolution, generations)
    return Search(*parametrisation(point), cost, point, centres, len(centres) * population)
