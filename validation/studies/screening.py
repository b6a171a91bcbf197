"""The hits that a screen finds beside its peers', and the coverage of its audit."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

import oocopula as oo
from validation import libraries, screening_peers
from validation.harness import Check, Settings, note, rate, skipped, target

TESTS, BATCH = 100, 10
# How many times each peer's hits a screen should find.
TARGETS = {"typical score": 3.0, "best score": 1.3, "forest": 1.5, "Gaussian process": 1.4}
_MODELS = screening_peers.greedy_forest, screening_peers.gaussian_process


def run(settings: Settings) -> Iterator[Check]:
    yield from _against_peers("simulated", libraries.SIMULATED, settings)
    for half, names in ("development", libraries.DEVELOPMENT), ("held out", libraries.HELD_OUT):
        found = {name: libraries.real(settings, name) for name in names}
        yield from (skipped(f"{name}.csv") for name, draw in found.items() if draw is None)
        draws = {name: draw for name, draw in found.items() if draw}
        yield from _against_peers(half, draws, settings)
        if not settings.quick:
            yield from (_audit(name, draw, settings) for name, draw in draws.items())
    for name in "a misleading top", "pass or fail":
        yield _audit(name, libraries.SIMULATED[name], settings)


def _against_peers(
    group: str, draws: dict[str, libraries.Draw], settings: Settings
) -> Iterator[Check]:
    several, gains = [], []
    for name, draw in draws.items():
        rng = settings.rng()
        samples = [draw(rng) for _ in range(settings.size(2, 10))]
        ours, *peers = _mean_hits(samples, rng, with_models=not settings.quick)
        figures = ", ".join(
            f"{peer} {hits:.1f}" for peer, hits in zip(TARGETS, peers, strict=False)
        )
        yield note(f"{group}, {name}", f"{ours:.1f} hits; {figures}")
        several.append(samples[0].scores.shape[1] > 1)
        gains.append(ours / np.maximum(peers, 0.1))
    for peer, ratios in zip(TARGETS, np.transpose(gains), strict=False):
        gain = stats.gmean(ratios)
        evidence = f"{gain:.2f}x ({stats.gmean(ratios[several]):.2f}x with several scores)"
        wanted = TARGETS[peer]
        yield target(f"{group}, against {peer}", f"{evidence}, target {wanted}x", gain >= wanted)


def _mean_hits(
    samples: list[libraries.Library], rng: np.random.Generator, *, with_models: bool
) -> list[float]:
    """Ours, and then the peers' in the order of TARGETS."""
    ours, tops, models = [], [], []
    for scores, outcomes, good in samples:
        result = oo.screen(scores, outcomes.item, tests=TESTS, batch=BATCH, seed=rng)
        ours.append(good[result.tested].sum())
        tops.append(good[np.argsort(scores, axis=0, kind="stable")[:TESTS]].sum(axis=0))
    for model in _MODELS if with_models else ():
        hits = [good[model(x, y, TESTS, BATCH, rng)].sum() for x, y, good in samples]
        models.append(np.mean(hits))
    top = np.mean(tops, axis=0)
    return [np.mean(ours), top.mean(), top.max(), *models]


def _audit(name: str, draw: libraries.Draw, settings: Settings) -> Check:
    """A tester who loses some good results, tests what was not asked, and looks every round."""
    rng, trials, true, widths = settings.rng(), settings.size(15, 100), 0, []
    scores, outcomes, _ = (column[:500] for column in draw(rng))
    threshold = np.quantile(outcomes, 0.2, method="lower") if np.unique(outcomes).size > 2 else 0.0
    good = outcomes <= threshold
    for _ in range(trials):
        screen = oo.Screen(scores, tests=60, batch=20, threshold=threshold, audit=40, seed=rng)
        told = np.where(good & (rng.random(good.size) < 0.05), np.nan, outcomes)
        results = []
        while (batch := screen.ask()).size:
            screen.tell(batch, told[batch])
            results.append(screen.result())
        extra = results[-1].next[good[results[-1].next]][:3]
        screen.tell(extra, outcomes[extra])
        claims = [(r.remaining, r.next) for r in [*results, screen.result()] if r.remaining]
        true += all(least <= good[rest].sum() <= most for (least, most), rest in claims)
        widths.append(np.ptp(claims[-1][0]) / claims[-1][1].size)
    check = rate(f"{name}, audit read every round", true, trials, low=0.95)
    width = f"; median width {np.median(widths):.0%} of those it speaks of"
    return Check(check.claim, check.evidence + width, check.verdict)
