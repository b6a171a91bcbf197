"""Best-of-n curves: whether the band holds for every n at once, and `best_n` keeps the best."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import oocopula as oo
from validation import races
from validation.harness import Check, Settings, rate

ALPHA, KINDS = 0.2, 8
# (pairs, m, k, whether alpha is given in place of its threshold)
PAIRS: list[Any] = [
    (5000, 1, 1, False),
    (20, 1, 1, False),
    (500, 4, 2, True),
    (100_000, 1, 1, True),
]
# (groups, the fewest and the most rows in one, m, k, whether alpha is given)
GROUPS: list[Any] = [
    (100, (32, 32), 1, 1, False),
    (5, (32, 32), 1, 1, False),
    (200, (12, 40), 2, 1, False),
    (400, (32, 32), 4, 2, True),
    (3000, (32, 32), 1, 1, False),
]


def run(settings: Settings) -> Iterator[Check]:
    rng, count = settings.rng(), settings.size(3, 20)
    step = 3 if settings.quick else 1
    for world in [*races.simulated(rng), *races.public(settings)][::step]:
        results = [
            _trials(world, partial(world.pairs, size, rng), 4 ** np.arange(8), count, *question)
            for size, *question in PAIRS[: settings.size(1, len(PAIRS))]
        ]
        yield from _checks(f"{world.name}, pairs", results)
    for world in [*races.simulated(rng, KINDS), *races.public(settings, KINDS)][::step]:
        results = [
            _trials(world, partial(world.groups, size, rows, rng), 2 ** np.arange(6), count, *rest)
            for size, rows, *rest in GROUPS[: settings.size(1, len(GROUPS))]
        ]
        yield from _checks(f"{world.name}, groups", results)


def _trials(
    world: races.Tables,
    draw: Callable[[], dict[str, Any]],
    sizes: Any,
    count: int,
    m: int,
    k: int,
    by_alpha: bool,
) -> np.ndarray:
    """For each pilot: whether the band held, and whether each n left out was truly worse."""
    sizes, threshold = sizes[sizes >= m], world.quantile(ALPHA)
    truth = world.success(sizes, m, k, threshold)
    good: dict[str, Any] = {"alpha": ALPHA} if by_alpha else {"threshold": threshold}
    found = []
    for seed in range(count):
        curve: Any = oo.estimate(**draw(), **good, n=sizes, m=m, k=k, seed=seed)
        low, high = curve.interval
        held = np.all((low - 1e-5 <= truth) & (truth <= high + 1e-5))
        found.append((held, set(sizes[truth >= truth.max() - 1e-5]) <= set(curve.best_n)))
    return np.array(found)


def _checks(name: str, results: list[np.ndarray]) -> Iterator[Check]:
    held, kept = np.sum(results, axis=1).T
    count = len(results[0])
    yield rate(f"{name}: the band holds", held.sum(), count * held.size, low=0.95)
    yield rate(f"{name}: at worst (setting {held.argmin() + 1})", held.min(), count, low=0.95)
    yield rate(f"{name}: best_n keeps the best", kept.sum(), count * kept.size, low=0.95)
