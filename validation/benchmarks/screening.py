"""The time and memory of a screen, and its speed beside scikit-learn's Gaussian process."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import oocopula as oo
from validation import screening_peers
from validation.harness import Check, Settings, duration, note, seconds, speedup, target

SCORES = 10
# (candidates, tests, batch)
JOBS = [(3000, 100, 10), (100_000, 100, 10), (20_000, 480, 96)]
once = partial(seconds, repeats=1, warm=False)


def run(settings: Settings) -> Iterator[Check]:
    yield from _million()
    yield _memory()
    for size, tests, batch in JOBS[: settings.size(1, len(JOBS))]:
        scores, outcomes = map(np.log, oo.example_pilot(size, scores=SCORES))
        ours = partial(oo.screen, scores, outcomes.item, tests=tests, batch=batch, seed=0)
        peer = partial(screening_peers.gaussian_process, scores, outcomes, tests, batch)
        yield speedup(
            f"{tests} tests of {size:,} in batches of {batch}, against scikit-learn",
            ours=seconds(ours, repeats=2),
            peer=seconds(partial(peer, settings.rng()), repeats=1, warm=size < 10_000),
            wanted=10,
        )


def _million() -> Iterator[Check]:
    scores, outcomes = oo.example_pilot(10**6, scores=SCORES)
    start = partial(oo.Screen, tests=5000, batch=96, threshold=0.4, seed=0)
    gaps = np.where(np.random.default_rng(0).random(scores.shape) < 0.1, np.nan, scores)
    times = {
        "the first round, with ranking the scores": once(lambda: start(scores).ask()),
        "the same with a tenth of them missing": once(lambda: start(gaps).ask()),
    }
    screen = start(scores)

    def one_round() -> None:
        batch = screen.ask()
        screen.tell(batch, outcomes[batch])

    rounds = [once(one_round) for _ in range(-(-screen.tests // screen.batch))]
    times |= {"the slowest later round": max(rounds[1:]), "the result": once(screen.result)}
    for name, time in times.items():
        yield target(f"a million candidates, {name}", f"{duration(time)}, target 2 s", time < 2)
    yield note("a million candidates, 5,000 tests in batches of 96", duration(sum(rounds)))


def _memory() -> Check:
    peaks = []
    for size in 250_000, 10**6:
        scores, outcomes = oo.example_pilot(size, scores=SCORES)
        tracemalloc.start()
        oo.screen(scores, outcomes.item, tests=60, batch=20, threshold=0.4, seed=0)
        peaks.append(tracemalloc.get_traced_memory()[1] / size)
        tracemalloc.stop()
    evidence = f"{peaks[0]:.0f} at 250,000 and {peaks[1]:.0f} at a million"
    return target("peak bytes for each candidate", evidence, peaks[1] < 1.1 * peaks[0])
