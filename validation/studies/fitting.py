"""Estimates: how often their intervals cover, how wide they are, and when a fit is rejected."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import oocopula as oo
from validation import worlds
from validation.harness import Check, Settings, rate, skipped, target

ALPHA, WIDEST, SEEN = 0.05, 0.3, 100
# (pairs, n, m, k). The first four put few pairs in the region selected, and the rest 100.
RACES = [
    (300, 100_000, 10, 1),
    (300, 1000, 10, 1),
    (300, 20, 1, 1),
    (2000, 500, 5, 2),
    (2000, 20, 1, 1),
    (20_000, 200, 1, 1),
    (1000, 30, 3, 1),
    (10_000, 1000, 10, 1),
]


class Trials(NamedTuple):
    """What the intervals did in one setting."""

    setting: str
    covered: int
    width: float  # the median
    spread: float  # the range of the middle 90% of the estimates
    seen: bool  # whether N m / n is at least SEEN


def run(settings: Settings) -> Iterator[Check]:
    rng = settings.rng()
    u, v = oo.Gaussian(0.7).sample(100_000, rng).T
    misleading = np.where((u < 0.015) & (rng.random(u.size) < 0.85), 1.0, v)
    yield from _intervals("a misleading top", u, misleading, settings)
    for name in worlds.PUBLIC_DATA:
        if (columns := worlds.public_columns(settings, name)) is None:
            yield skipped(name)
        else:
            yield from _intervals(name.removesuffix(".csv"), *columns, settings)
    yield from _families(settings)
    yield from _every_size(settings)


def _intervals(name: str, proxy: Any, outcome: Any, settings: Settings) -> Iterator[Check]:
    count, rng = settings.size(4, 25), settings.rng()
    population = oo.Population(proxy, outcome)
    # Ten grades, the best of which holds 2% of the candidates.
    grades = np.searchsorted(np.quantile(proxy, np.linspace(0.02, 0.9, 9)), proxy)
    kinds = {
        "alpha": (population, {"alpha": ALPHA}),
        "0/1 outcomes": (oo.Population(proxy, outcome <= population.threshold(ALPHA)), {}),
        "ten grades": (oo.Population(grades, outcome), {"threshold": population.threshold(ALPHA)}),
    }
    rows = []
    for kind, (source, good) in kinds.items():
        for size, n, m, k in RACES[1::3] if settings.quick else RACES:
            question: dict[str, Any] = {"n": n, "m": m, "k": k, **good}
            truth = source.success_probability(**question)
            results: list[Any] = [
                oo.estimate(*source.columns(size, rng), **question, seed=rng) for _ in range(count)
            ]
            low, high = np.array([result.interval for result in results]).T
            middle = np.quantile([result.observed for result in results], [0.05, 0.95])
            rows.append(
                Trials(
                    f"{kind}, {size:,} pairs, best {m} of {n:,}",
                    int(np.sum((low - 1e-5 <= truth) & (truth <= high + 1e-5))),
                    float(np.median(high - low)),
                    float(np.ptp(middle)),
                    size * m >= SEEN * n,
                )
            )

    covered, worst = sum(row.covered for row in rows), min(rows, key=lambda row: row.covered)
    yield rate(f"{name}: the 95% interval covers", covered, count * len(rows), low=0.95)
    yield rate(f"{name}: at worst ({worst.setting})", worst.covered, count, low=0.9)
    seen = sorted((row for row in rows if row.seen), key=lambda row: -row.width)
    for row in [row for row in seen if row.width >= WIDEST] or seen[:1]:
        evidence = f"{row.width:.2f}; 90% of the estimates themselves span {row.spread:.2f}"
        yield target(f"{name}: width under {WIDEST} ({row.setting})", evidence, row.width < WIDEST)


def _families(settings: Settings) -> Iterator[Check]:
    trials, rng = settings.size(10, 200), settings.rng()
    for copula in worlds.families(0.4):
        truth = oo.success_probability(1000, 3, ALPHA, copula)
        fits = [oo.fit(*copula.sample(400, rng).T) for _ in range(trials)]
        estimates: list[Any] = [fit.estimate(1000, 3, ALPHA) for fit in fits]
        for name, intervals in {
            "the interval": [each.interval for each in estimates],
            "the interval if the family is right": [each.if_family.interval for each in estimates],
        }.items():
            covered = sum(low - 1e-9 <= truth <= high + 1e-9 for low, high in intervals)
            yield rate(f"{copula}: {name} covers", covered, trials, low=0.95)
        for test in ("p_value", "corner_p_value"):
            alarms = sum(getattr(fit.goodness, test) < 0.05 for fit in fits)
            yield rate(f"{copula}: {test} rejects a true family", alarms, trials, high=0.05)

    pilots = (oo.Gaussian(0.8).sample(2000, rng).T for _ in range(trials))
    fits = [oo.fit(u, worlds.with_artefacts(u, v)) for u, v in pilots]
    caught = sum(fit.goodness.corner_p_value < 0.05 for fit in fits)
    yield rate("artefacts are found in the corner", caught, trials, low=0.9)


def _every_size(settings: Settings) -> Iterator[Check]:
    """A strong proxy and a small n make the intervals narrow, so that any bias shows."""
    copula, rng = oo.Gaussian(0.95), settings.rng()
    truth = oo.success_probability(5, 1, 0.35, copula)
    for size in [10, 20_000] if settings.quick else [10, 100, 2000, 20_000, 500_000]:
        trials, covered = settings.size(5, min(100, 10**7 // size)), Counter[str]()
        for _ in range(trials):
            u, v = copula.sample(size, rng).T
            results: dict[str, Any] = {
                "alpha": oo.estimate(u, v, alpha=0.35, n=5),
                "a threshold": oo.estimate(u, v, threshold=0.35, n=5),
                "a fit": oo.fit(u, v, families="gaussian").estimate(5, 1, 0.35).if_family,
            }
            for name, result in results.items():
                covered[name] += result.interval[0] <= truth <= result.interval[1]
        for name, count in covered.items():
            yield rate(f"{size:,} pairs, {name}: the interval covers", count, trials, low=0.95)
