"""The best outcome among the picks: its intervals' coverage, and its exact values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import oocopula as oo
from validation import races, worlds
from validation.harness import Check, Settings, holds, note, rate

KINDS, LEVELS = 8, (0.1, 0.5, 0.9)
# (pairs, n, m). In the third the pilot has only just seen the region selected.
PAIRS = [(2000, 20, 3), (15, 1, 1), (300, 40, 1), (1000, 100, 20), (300, 3000, 5), (100_000, 5, 1)]
# (groups, the fewest and the most rows in one, n, m)
GROUPS = [
    (100, (16, 16), 8, 1),
    (8, (50, 50), 8, 2),
    (200, (12, 40), 16, 1),
    (3000, (8, 8), 4, 2),
]


def run(settings: Settings) -> Iterator[Check]:
    rng, step = settings.rng(), 3 if settings.quick else 1
    for world in [*races.simulated(rng), *races.public(settings)][::step]:
        results = [
            _trials(world, partial(world.pairs, size, rng), n, m, settings)
            for size, n, m in PAIRS[: settings.size(1, len(PAIRS))]
        ]
        yield from _checks(f"{world.name}, pairs", results)
    for world in [*races.simulated(rng, KINDS), *races.public(settings, KINDS)][::step]:
        results = [
            _trials(world, partial(world.groups, size, rows, rng), n, m, settings)
            for size, rows, n, m in GROUPS[: settings.size(1, len(GROUPS))]
        ]
        yield from _checks(f"{world.name}, groups", results)
    yield from _exact(settings)


def _trials(
    world: races.Tables, draw: Callable[[], dict[str, Any]], n: int, m: int, settings: Settings
) -> np.ndarray:
    """For each pilot: whether the mean's interval and each quantile's held, and if it was open."""
    best = world.best_outcomes(n, m, settings.size(10**5, 2 * 10**6 // m), settings.rng())
    truth = np.append(best.mean(), np.quantile(best, LEVELS, method="inverted_cdf"))
    found = []
    for seed in range(settings.size(2, 15)):
        table = oo.best_outcome(**draw(), n=n, m=m, quantiles=LEVELS, seed=seed).to_frame()
        low, high = table["low"].to_numpy(), table["high"].to_numpy()
        found.append([*((low <= truth) & (truth <= high)), np.isinf(high[0] - low[0])])
    return np.array(found)


def _checks(name: str, results: list[np.ndarray]) -> Iterator[Check]:
    totals, count = np.sum(results, axis=1), len(results[0])
    mean, quantiles, trials = totals[:, 0], totals[:, 1:-1], count * len(totals)
    yield rate(f"{name}: the mean's interval covers", mean.sum(), trials, low=0.95)
    yield rate(f"{name}: at worst (setting {mean.argmin() + 1})", mean.min(), count, low=0.9)
    yield rate(f"{name}: the quantiles' cover", quantiles.sum(), trials * len(LEVELS), low=0.95)
    yield note(f"{name}: the mean's had an open end, by setting", str(totals[:, -1].tolist()))


def _exact(settings: Settings) -> Iterator[Check]:
    """Against races in which every candidate is drawn."""
    count, n, m, margin = settings.size(5000, 200_000), 30, 3, stats.lognorm(0.8)
    for copula in worlds.families()[: settings.size(1, 6)]:
        u, v = copula.sample(count * n, settings.rng()).T.reshape(2, count, n)
        best = margin.ppf(np.take_along_axis(v, np.argsort(u)[:, :m], axis=1).min(axis=1))
        exact = oo.best_outcome(copula, margin, n=n, m=m, quantiles=0.9)
        errors = (exact.estimate - best.mean()) / stats.sem(best)
        evidence = f"{exact.estimate:.5f}, {errors:+.1f} standard errors from simulation"
        yield holds(f"{copula}: the exact mean", evidence, abs(errors) < 4)
        below = np.sum(best <= exact.quantiles[0])
        yield rate(f"{copula}: the exact 90% quantile", below, count, low=0.9, high=0.9)
