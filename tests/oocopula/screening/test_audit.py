"""The audit's interval, by exact enumeration and against testers who try to break it."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
from scipy import stats

import oocopula as oo
from oocopula.screening.audit import remaining_hits

SCORES, OUTCOMES = oo.example_pilot(600, scores=3)


def audited(size, audit, **options):
    """A screen of tied scores whose audit drew the first candidates, and has been told nothing."""
    screen = oo.Screen(np.zeros(size), tests=audit, audit=audit, seed=0, **options)
    screen.resume(range(audit), range(size))
    return screen


@cache
def interval(states, sampled, confidence):
    """Each state is g for good, b for bad, f for failed, or u for untested."""
    states = np.array(states)
    return remaining_hits(states != "u", states == "g", states == "b", sampled, confidence)


@pytest.mark.parametrize(("size", "sampled", "confidence"), [(5, 3, 0.3), (6, 3, 0.5), (5, 2, 0.1)])
def test_no_way_of_losing_or_adding_tests_breaks_the_interval(size, sampled, confidence):
    # The tester knows every outcome and the sample, and chooses for each candidate whether it is
    # tested, fails or is left. A sample counts against us if any choice gives a false interval.
    def can_break(truth):
        for states in itertools.product(*[(state, "f", "u") for state in truth]):
            least, most = interval(states, sampled, confidence)
            left = sum(pair == ("g", "u") for pair in zip(truth, states, strict=True))
            if not least <= left <= most:
                return True
        return False

    chances = []
    for hits in range(size + 1):
        chance = 0.0
        for found in range(max(0, hits - size + sampled), min(hits, sampled) + 1):
            truth = ("g" * found).ljust(sampled, "b") + ("g" * (hits - found))
            law = stats.hypergeom.pmf(found, size, hits, sampled)
            chance += law * can_break(truth.ljust(size, "b"))
        chances.append(chance)
    assert 0 < max(chances) <= 1 - confidence + 1e-12


def test_the_interval_is_that_of_counting_samples():
    size, sampled = 30, 8

    def ways(hits, finds):
        return sum(math.comb(hits, x) * math.comb(size - hits, sampled - x) for x in finds)

    for found in range(sampled + 1):
        allowed = [
            hits - found
            for hits in range(size + 1)
            if min(ways(hits, range(found + 1)), ways(hits, range(found, sampled + 1)))
            > 0.025 * math.comb(size, sampled)
        ]
        screen = audited(size, sampled)
        assert screen.result().remaining == (0, size) and not screen.result().guarantee
        screen.tell(np.arange(sampled), np.arange(sampled) < found)
        assert screen.result().remaining == (min(allowed), max(allowed))


def test_the_sample_is_uniform_over_the_pool_whatever_the_ranking():
    counts = np.zeros((6, 6))
    for seed in range(600):
        first, second = sorted(oo.Screen(np.arange(9), tests=2, audit=2, pool=6, seed=seed).ask())
        counts[first, second] += 1
    assert stats.chisquare(counts[np.triu_indices(6, 1)]).pvalue > 1e-3


def test_a_later_screen_with_the_same_seed_samples_other_places():
    places = []
    for earlier in {}, {0: 1.0}:
        result = oo.screen(
            np.arange(500), float, tests=20, audit=20, threshold=5, earlier=earlier, seed=0
        )
        places.append(set(result.tested[result.audited] - len(earlier)))
    assert len(places[0] & places[1]) < 10


@pytest.mark.parametrize("good", [np.arange(60) < 12, np.arange(60) >= 25, np.arange(60) % 2 == 0])
def test_coverage_with_a_ranking_that_helps_misleads_or_says_nothing(good):
    true = 0
    for seed in range(40):
        result = oo.screen(
            np.arange(60) // 7, good.item, tests=16, audit=12, pool=40, confidence=0.8, seed=seed
        )
        true += result.remaining[0] <= good[result.next].sum() <= result.remaining[1]
    assert stats.binom.cdf(true, 40, 0.8) > 1e-3


def test_each_round_narrows_the_interval_on_the_pool():
    screen = oo.Screen(SCORES, tests=40, batch=7, threshold=1.2, audit=30, seed=1)
    intervals, sizes = [], []
    while (batch := screen.ask()).size:
        screen.tell(batch, OUTCOMES[batch])
        sizes.append(batch.size)
        if (result := screen.result()).remaining:
            intervals.append(np.isin(result.hits, screen.drawn).sum() + np.array(result.remaining))
            assert set(result.next) == set(screen.drawn) - set(result.tested)
    least, most = np.transpose(intervals)
    assert sizes == [7] * 5 + [5] and len(intervals) == 5
    assert (np.diff(least) >= 0).all() and (np.diff(most) <= 0).all()
    assert least[-1] <= np.sum(OUTCOMES[screen.drawn] <= 1.2) <= most[-1]


@pytest.mark.parametrize("higher", [False, True])
def test_a_bound_counts_only_where_it_decides(higher):
    def remaining(outcome):
        screen = audited(50, 5, threshold=0, higher_is_better=higher)
        screen.tell(range(5), [outcome] * 5)
        return screen.result().remaining

    better, worse, good, bad = (">", "<", 1, -1) if higher else ("<", ">", -1, 1)
    assert remaining(f"{better}0") == remaining(good) != remaining(bad) == remaining(f"{worse}0")
    for undecided in f"{better}{bad}", f"{worse}{good}", f"{worse}=0", np.nan:
        assert remaining(undecided) == (0, 45)


def test_another_process_goes_on_from_the_record_alone():
    settings = {"tests": 40, "batch": 12, "threshold": 1.2, "audit": 20}
    first, asked = oo.Screen(SCORES, **settings, seed=0), []
    for _ in range(2):
        asked += (batch := first.ask()).tolist()
        first.tell(batch, OUTCOMES[batch])
    # Other scores and another seed stand for a machine on which nothing repeats.
    second = oo.Screen(SCORES[::-1], **settings, seed=1)
    with pytest.raises(ValueError, match="without the pool"):
        second.resume(asked)
    with pytest.raises(ValueError, match="in the order"):
        second.resume(asked, np.sort(first.drawn))
    second.resume(asked, first.drawn.tolist())
    second.tell(asked, OUTCOMES[asked])
    while (batch := first.ask()).size:
        assert second.ask().tolist() == batch.tolist()
        for screen in first, second:
            screen.tell(batch, OUTCOMES[batch])
    assert second.result().guarantee == first.result().guarantee != ""
