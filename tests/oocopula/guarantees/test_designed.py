"""Designed pilots and counts of hits."""

import json

import numpy as np
import pytest
from scipy import special, stats

import oocopula as oo
from oocopula.data.race import describe_race
from oocopula.guarantees.designs import UNKNOWN, Races

SCORES, OUTCOMES = oo.Gaussian(0.707).sample(100_000, seed=0).T
RACE = {"threshold": 0.05, "n": 1000, "m": 3, "tests": 100}


def one_by_one(good, m, k, budget):
    """The wins and losses of races whose picks are the rows of `good`, by a plain loop."""
    wins = losses = 0
    for picks in good:
        if budget < m:
            break
        for used in range(1, m + 1):
            found = picks[:used].sum()
            if found >= k or found + m - used < k:
                break
        wins, losses, budget = wins + (found >= k), losses + (found < k), budget - used
    return wins, losses


def clopper_pearson(wins, losses, error=0.05):
    return stats.beta.ppf(error, wins, losses + 1) if wins else 0.0


@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 1), (5, 2), (4, 4)])
def test_rounds_equal_a_plain_loop_and_unfinished_work_claims_no_more(m, k):
    rng = np.random.default_rng(0)
    for _ in range(20):
        races = Races(np.arange(240.0), describe_race([], threshold=0, n=6, m=m, k=k), 30)
        truth = (rng.random(240) < rng.uniform(0.3, 0.9)).astype(np.int8)
        final = clopper_pearson(*one_by_one(truth[races.picks], m, k, 30))
        verdicts = np.full(240, UNKNOWN, np.int8)
        while (wanted := races.wanted(verdicts)).size:
            verdicts[wanted] = truth[wanted]
        assert races.final_lower(races.standing(verdicts), 0.05) == pytest.approx(final)
        assert np.sum(verdicts != UNKNOWN) <= 30
        for hidden in 0.03, 0.1, 0.5:
            some = np.where(rng.random(240) < hidden, UNKNOWN, truth)
            assert races.final_lower(races.standing(some), 0.05) <= final + 1e-12


@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 1), (4, 2)])
def test_the_exact_error_of_a_budget_of_tests(m, k):
    """Every way for 14 tests to go, with picks that are good independently."""
    for share in np.linspace(0.05, 0.95, 37):
        ends = {True: np.arange(k, m + 1), False: np.arange(m - k + 1, m + 1)}
        states, truth, false = {(0, 0, 14): 1.0}, stats.binom.sf(k - 1, m, share), 0.0
        laws = {
            True: stats.nbinom.pmf(ends[True] - k, k, share),
            False: stats.nbinom.pmf(ends[False] - (m - k + 1), m - k + 1, 1 - share),
        }
        while states:
            (wins, losses, left), chance = (key := min(states)), states.pop(key)
            if left < m:
                false += chance * (wins > 0 and special.bdtrc(wins - 1, wins + losses, truth) < 0.2)
                continue
            for won in True, False:
                for cost, step in zip(ends[won], laws[won], strict=True):
                    after = wins + won, losses + (not won), left - cost
                    states[after] = states.get(after, 0) + chance * step
        assert false <= 0.2 + 1e-12


def test_a_hundred_tests_certify_ninety_percent():
    calls = []
    result = oo.run_pilot(SCORES, lambda i: calls.append(i) or OUTCOMES[i], **RACE, seed=1)
    assert result.indices.tolist() == calls and len(set(calls)) == result.tested <= 100
    assert result.probability == pytest.approx(
        clopper_pearson(result.wins, result.races - result.wins)
    )
    assert result.probability > 0.9 and result.finished and not result.more_scores
    assert json.loads(json.dumps(result.to_dict()))["races"] == result.races
    assert result.to_frame().loc[calls[0], "outcome"] == OUTCOMES[calls[0]] and result.plot().lines
    mirrored = oo.run_pilot(
        -SCORES,
        lambda i: bool(OUTCOMES[i] <= 0.05),
        n=1000,
        m=3,
        tests=100,
        higher_is_better=True,
        seed=1,
    )
    assert mirrored.probability == result.probability and "of True" in mirrored.guarantee


def test_near_certainty_goes_past_what_races_can_certify():
    result = oo.run_pilot(SCORES, OUTCOMES.item, **RACE | {"m": 40}, seed=0)
    assert result.probability > 0.999 and result.tested <= 100


@pytest.mark.parametrize("size", [1, 500, 5000, 20_000])
def test_too_few_scores_give_a_true_claim_and_advice(size):
    result = oo.run_pilot(SCORES[:size], OUTCOMES.item, **RACE | {"m": 10}, seed=0)
    assert result.more_scores > 20_000 and "more before starting" in " ".join(result.notes)
    assert result.probability < oo.success_probability(1000, 10, 0.05, oo.Gaussian(0.707))
    assert result.probability > 0.9 or size < 5000
    assert len(set(result.indices)) == result.tested <= 100


@pytest.mark.parametrize(
    ("size", "question"),
    [
        (1500, {"threshold": 0.15, "m": 3}),
        (1500, {"threshold": 0.4, "m": 6}),
        (100, {"threshold": 0.3, "m": 5}),
        (1500, {"alpha": 0.4, "m": 4, "k": 2}),
    ],
)
def test_coverage(size, question):
    def rule(draw):
        scores, outcomes = draw(size)
        # A seed that never changes is safe, as the scores come in random order.
        return oo.run_pilot(
            scores, outcomes.item, **question, n=25, tests=60, confidence=0.7, seed=0
        )

    result = oo.check_coverage(rule, oo.Independence(), replications=120, seed=0)
    assert not result.refuted and result.median_claim > 0.1


def test_stopping_when_it_looks_good_and_skipping_bad_tests_stays_true():
    rng, false, truth = np.random.default_rng(0), 0, 1 - 0.7**3
    for _ in range(100):
        good = rng.random(600) < 0.3
        pilot = oo.DesignedPilot(rng.random(600), n=10, m=3, tests=50, confidence=0.7, seed=rng)
        skipped, best = ~good & (rng.random(600) < 0.1), 0.0
        while (batch := (asked := pilot.ask())[~skipped[asked]]).size:
            pilot.tell(batch, good[batch])
            best = max(best, pilot.result().probability)
        false += best > truth
        assert pilot.result().tested <= 50
    assert false <= 30


def test_rounds_are_few_and_nearly_as_tight():
    rounds, losses = [], []
    for seed in range(10):
        pilot, count = oo.DesignedPilot(SCORES, **RACE, seed=seed), 0
        while (batch := pilot.ask()).size:
            assert np.array_equal(batch, pilot.ask())
            pilot.tell(batch, OUTCOMES[batch])
            count += 1
        rounds.append(count)
        whole = oo.run_pilot(SCORES, OUTCOMES.item, **RACE, seed=seed)
        losses.append(whole.probability - pilot.result().probability)
    assert np.median(rounds) <= 9 and np.median(losses) < 0.003 and max(losses) < 0.03


@pytest.mark.parametrize("stop", [KeyboardInterrupt, RuntimeError])
def test_an_interruption_loses_no_test(stop):
    calls = []

    def flaky(index):
        if len(calls) == 40:
            calls.append(-1)
            raise stop
        calls.append(index)
        return OUTCOMES[index]

    with pytest.raises(stop) as caught:
        oo.run_pilot(SCORES, flaky, **RACE, seed=3)
    partial, whole = caught.value.partial, oo.run_pilot(SCORES, OUTCOMES.item, **RACE, seed=3)
    assert partial.indices.tolist() == calls[:40] and not partial.finished
    assert partial.pilot.run(flaky).probability == whole.probability >= partial.probability
    assert len(set(calls)) == len(calls) == whole.tested + 1


def test_bad_input_is_named():
    pilot = oo.DesignedPilot(SCORES, **RACE)
    pilot.tell([1, 2], [0.5, np.nan])
    assert "no number count as not good: 1 of" in " ".join(pilot.result().notes)
    for indices, outcomes, message in [
        (1, 0.5, "two outcomes"),
        ([3, 4], [0.5], "2 candidates but 1"),
        (-1, 0.5, "positions from 0"),
        (5, True, "all numbers"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            pilot.tell(indices, outcomes)
    with pytest.raises(TypeError, match="returned None"):
        oo.run_pilot(SCORES, lambda i: None, **RACE)
    with pytest.raises(TypeError, match="give threshold"):
        oo.run_pilot(SCORES, OUTCOMES.item, n=10, tests=10)
    assert oo.run_pilot(SCORES, lambda i: 1, n=10, tests=10).wins == 10
    with pytest.raises(ValueError, match="at least 164 tests"):
        oo.run_pilot(SCORES, OUTCOMES.item, alpha=0.05, n=10, tests=100)


def test_the_count_of_hits_is_exact():
    bounds = []
    for found in range(11):
        answers = iter(np.arange(10) < found)
        bounds.append(
            oo.count_hits(np.arange(99), lambda _, a=answers: next(a), m=40, tests=10).hits
        )
    for hits in range(41):
        law = stats.hypergeom.pmf(np.arange(11), 40, hits, 10)
        assert law @ (np.array(bounds) > hits) <= 0.05
        assert law @ (np.array(bounds) >= hits) > 0.05 or hits not in bounds  # and no looser


def test_hits_among_the_best_scored():
    best = np.argsort(SCORES)[:200]
    whole = oo.count_hits(SCORES, OUTCOMES.item, threshold=0.05, m=200, tests=500)
    assert whole.hits == whole.found == np.sum(OUTCOMES[best] <= 0.05) and whole.tested == 200
    some = oo.count_hits(SCORES, OUTCOMES.item, threshold=0.05, m=200, tests=50, seed=0)
    assert set(some.to_frame().index) < set(best) and some.found < some.hits <= whole.hits
    answers = iter(OUTCOMES[some.indices[:20]])
    with pytest.raises(StopIteration) as caught:
        oo.count_hits(SCORES, lambda _: next(answers), threshold=0.05, m=200, tests=50, seed=0)
    assert caught.value.partial.tested == 20 and caught.value.partial.hits < some.hits


def test_a_budget_that_ends_before_the_first_loss_still_certifies():
    # Every race is won at the same cost, and for some costs the budget ends inside one.
    scores, results = np.random.default_rng(0).random(5000), []
    plan = oo.DesignedPilot(scores, n=50, m=40, tests=100, seed=0)
    races, order = plan._design.races, plan._order
    for cost in range(5, 30):
        good = np.zeros(5000, bool)
        good[order[races.picks[:, cost - 1]]] = True
        results.append(oo.run_pilot(scores, good.item, n=50, m=40, tests=100, seed=0))
    assert any(result.tested == 100 for result in results)
    assert all(result.probability > 0.2 for result in results)


@pytest.mark.parametrize("m", [100, 150, 400])
def test_rounds_use_the_budget_when_the_picks_outnumber_it(m):
    result = oo.DesignedPilot(SCORES, **RACE | {"m": m}, seed=0).run(OUTCOMES.item)
    assert 75 <= result.tested <= 100 and result.probability > 0.92


@pytest.mark.parametrize("ids", [None, np.arange(20_000) // 10])
def test_a_candidate_in_ten_rows_is_tested_once(ids):
    scores, outcomes = np.repeat(SCORES[:2000], 10), np.repeat(OUTCOMES[:2000], 10)
    result = oo.run_pilot(scores, outcomes.item, **RACE | {"n": 200}, ids=ids, seed=0)
    assert len(set(result.indices // 10)) == result.tested and result.races <= 10
    assert "ne row of each is used" in " ".join(result.notes)
    distinct = oo.run_pilot(scores, outcomes.item, **RACE | {"n": 200}, ids=range(20_000), seed=0)
    assert distinct.races > 30


def test_true_and_false_may_come_with_failed_tests():
    pilot = oo.DesignedPilot(SCORES[:100], n=10, tests=10)
    pilot.tell([0, 1], [True, np.nan])
    pilot.tell([2, 3], np.array([0, np.nan]))
    assert pilot.result().tested == 4 and pilot.result().race.boolean


@pytest.mark.parametrize("goal", [{"threshold": 1.0}, {"alpha": 0.2}])
def test_bounds_never_certify_more_than_the_numbers_behind_them(goal):
    scores, outcomes = oo.example_pilot(5000)

    def pilot(test):
        return oo.run_pilot(scores, test, **goal, n=10, tests=200, seed=0)

    exact = pilot(outcomes.item)
    assert exact.hits.size >= exact.wins and (np.diff(outcomes[exact.hits]) >= 0).all()
    assert outcomes[exact.hits].max() <= goal.get("threshold", np.quantile(outcomes, 0.2))
    capped = pilot(lambda i: ">2" if outcomes[i] > 2 else outcomes[i])
    assert capped.probability == exact.probability > 0.2
    assert pilot(lambda i: "<2" if outcomes[i] < 2 else outcomes[i]).probability == 0
