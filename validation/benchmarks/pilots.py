"""The time of each guarantee and estimate from data, on the usual size and on a million scores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import oocopula as oo
from validation.harness import Check, Settings, duration, note, seconds, target


def run(settings: Settings) -> Iterator[Check]:
    for size in 2000, 10**6, *(() if settings.quick else (10**7,)):
        for name, call in _calls(size, settings.rng()).items():
            first, later = (
                seconds(call, repeats=1, warm=False),
                seconds(call, repeats=2, warm=False),
            )
            claim, times = f"{name}, {size:,} scores", f"{duration(later)}; first {duration(first)}"
            yield (
                target(claim, f"{times}, target 1 s", first < 1)
                if size <= 10**6
                else note(claim, times)
            )
    yield from _best_of_n(settings.rng())


def _best_of_n(rng: np.random.Generator) -> Iterator[Check]:
    prompts, samples = 10_000, 256
    reward, outcome = oo.Gaussian(0.707).sample(prompts * samples, rng).T.copy()
    prompt = np.arange(prompts).repeat(samples)
    curve = partial(oo.estimate, reward, outcome < 0.3, n=range(1, samples + 1), groups=prompt)
    time = seconds(curve, repeats=2, warm=False)
    claim = f"estimate, every n, {prompts:,} prompts of {samples}"
    yield target(claim, f"{duration(time)}, target 2 s", time < 2)
    best = partial(oo.best_outcome, reward, outcome, n=16, groups=prompt)
    yield note("best_outcome, the same prompts", duration(seconds(best, repeats=1, warm=False)))


def _calls(size: int, rng: np.random.Generator) -> dict[str, Callable[[], Any]]:
    scores, outcomes = oo.Gaussian(0.707).sample(size, rng).T.copy()
    n, pilot = max(50, size // 100), oo.Gaussian(0.707).sample(500, rng).T
    race: dict[str, Any] = {"n": n, "m": 5}
    certify = partial(oo.certify, scores, outcomes)
    return {
        "run_pilot": partial(oo.run_pilot, scores, outcomes.item, threshold=0.1, tests=100, **race),
        "count_hits": partial(oo.count_hits, scores, outcomes.item, threshold=0.1, m=n, tests=40),
        "certify": partial(certify, threshold=0.1, **race),
        "certify, alpha": partial(certify, alpha=0.1, **race),
        "certify, probability": partial(certify, probability=0.8, **race),
        "certify, groups": partial(certify, threshold=0.1, n=16, m=2, groups=np.arange(size) // 50),
        "estimate": partial(oo.estimate, scores, outcomes, threshold=0.1, **race),
        "certify_grid, 100 races": partial(
            oo.certify_grid,
            scores,
            outcomes,
            threshold=0.1,
            n=10 * 2 ** np.arange(10),
            m=range(1, 11),
        ),
        "shortlist": partial(oo.shortlist, pilot[0], pilot[1], scores, threshold=0.1, m=5),
    }
