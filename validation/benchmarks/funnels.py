"""A funnel's probability against simulation to the same accuracy, and the time of a plan."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import oocopula as oo
from validation import funnel_reference as reference
from validation.harness import Check, Settings, duration, seconds, speedup, target
from validation.studies.funnels import random_correlations, random_vine

_RACES = 50  # that are timed, to scale up from
_CASES = [
    ((1000, 50, 5), (1, 20, 1000), 1e-4),
    ((10_000, 1000, 100, 20, 3), (1, 5, 20, 100, 1000), 1e-3),
]


def run(settings: Settings) -> Iterator[Check]:
    rng = settings.rng()
    for sizes, costs, error in _CASES:
        matrix, vine = random_correlations(rng, len(sizes)), random_vine(rng, len(sizes))
        normal = partial(rng.multivariate_normal, np.zeros(len(sizes)), matrix, method="cholesky")
        sources: list[tuple[str, oo.Funnel, Callable[[int], np.ndarray], float]] = [
            ("Gaussian", oo.Funnel.gaussian(matrix), normal, special.ndtri(0.003)),
            ("a vine", oo.Funnel(vine), partial(_vine_rows, vine, rng), 0.003),
        ]
        for name, funnel, draw, threshold in sources:
            name = f"{name}, {funnel.stages} scoring stages"
            ours = seconds(partial(funnel.success_probability, sizes, 0.003), repeats=1)
            p, races = funnel.success_probability(sizes, 0.003), _RACES * 1000 // sizes[0]
            peer = seconds(partial(reference.simulate, draw, sizes, threshold, races), repeats=1)
            # Simulation is asked only for a standard error as small as our largest error.
            yield speedup(name, ours=ours, peer=peer / races * p * (1 - p) / error**2, wanted=100)
            yield from _plans(name, funnel, costs)
        for rows in 300, 20_000:
            table = oo.Funnel.from_table(normal(rows))
            yield from _plans(f"{rows:,} rows, {table.stages} scoring stages", table, costs)


def _vine_rows(vine: Any, rng: np.random.Generator, size: int) -> np.ndarray:
    return vine.inverse_rosenblatt(rng.random((size, vine.dim)))


def _plans(name: str, funnel: oo.Funnel, costs: tuple[int, ...]) -> Iterator[Check]:
    for goal in {"budget": 20_000}, {"delta": 0.1}:
        taken = seconds(partial(funnel.plan, 0.02, costs=costs, **goal), repeats=1)  # type: ignore[arg-type]
        claim = f"{name}: a plan for a {next(iter(goal))}"
        yield target(claim, f"{duration(taken)}, target 2 s", taken < 2)
