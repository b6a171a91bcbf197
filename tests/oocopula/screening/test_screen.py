"""What a screen finds, from the scores and outcomes that users bring."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import oocopula as oo

SCORES, OUTCOMES = oo.example_pilot(3000, scores=5)
THRESHOLD = 0.75
GOOD = OUTCOMES <= THRESHOLD
TOP = GOOD[np.argsort(SCORES[:, 0])[:100]].sum()


def run(scores=SCORES, test=OUTCOMES.item, **options):
    return oo.screen(scores, test, **{"tests": 100, "seed": 0} | options)


def found(*arguments, **options):
    return GOOD[run(*arguments, **options).tested].sum()


def test_several_scores_beat_the_best_and_are_told_apart():
    result = run(pd.DataFrame(SCORES, columns=list("abcde")))
    assert GOOD[result.tested].sum() >= 1.25 * TOP
    a, b, c, _, noise = result.scores
    assert [use.name for use in result.scores] == list("abcde")
    assert a.earning and b.earning and c.earning and not noise.earning
    assert c.higher_is_better and not a.higher_is_better and a.weight > 3 * noise.weight
    assert result.best == result.tested[OUTCOMES[result.tested].argmin()]
    assert sorted([*result.tested, *result.ranking]) == list(range(3000))
    assert OUTCOMES[result.ranking[:50]].mean() < np.quantile(OUTCOMES, 0.15)
    assert result.hits is None and result.remaining is None and not result.next.size


@pytest.mark.parametrize(("sign", "share"), [(1, 0.95), (-1, 0.85)])
def test_one_score_does_as_well_as_its_top_either_way_round(sign, share):
    result = run(sign * SCORES[:, 0])
    assert GOOD[result.tested].sum() >= share * TOP
    assert result.scores[0].higher_is_better == (sign < 0)


def test_only_ranks_matter():
    scores = np.log(SCORES) ** 3 * [1, -1, 1, 1, 1]
    scores[scores[:, 0].argmin(), 0] = -np.inf
    flags = [False, True, False, False, False]
    other = run(scores, lambda i: -(OUTCOMES[i] ** 9), tests=30, higher_is_better=(flags, True))
    assert other.tested.tolist() == run(tests=30).tested.tolist()


def test_every_container_gives_the_same_screen():
    scores = np.where(np.random.default_rng(0).random((300, 2)) < 0.1, np.nan, SCORES[:300, :2])
    columns = {"a": scores[:, 0], "b": scores[:, 1]}
    tables = [
        scores.tolist(),
        np.ma.array(np.nan_to_num(scores), mask=np.isnan(scores)),
        columns,
        pd.DataFrame(columns, index=np.arange(300)[::-1]).astype("Float64"),
        pl.DataFrame(columns, nan_to_null=True),
    ]
    expected = run(scores, tests=20).tested.tolist()
    assert all(run(table, tests=20).tested.tolist() == expected for table in tables)


def test_noise_does_not_earn_its_place_where_the_best_scores_mislead():
    rng, earned = np.random.default_rng(0), 0
    for seed in range(10):
        quality = rng.normal(size=(2000, 1))
        scores = np.hstack([quality + 0.4 * rng.normal(size=(2000, 8)), rng.normal(size=(2000, 3))])
        outcomes = (quality[:, 0] + 1) ** 2 + 0.1 * rng.normal(size=2000)
        result = run(scores, outcomes.item, batch=20, seed=seed)
        earned += sum(use.earning for use in result.scores[-3:])
    assert earned <= 7  # of 30


def test_tied_missing_and_empty_scores():
    gaps = np.where(np.random.default_rng(0).random(SCORES.shape) < 0.2, np.nan, SCORES)
    useless = np.tile([1.0, np.nan], (3000, 1))
    result = run(np.column_stack([np.log(gaps).round(0), useless]))
    assert GOOD[result.tested].sum() >= 0.75 * TOP
    assert [(use.weight, use.earning) for use in result.scores[-2:]] == [(0, False)] * 2


def test_the_order_of_the_rows_is_not_a_score():
    assert 1000 < run(np.ones(3000), float, tests=40).tested.mean() < 2000


@pytest.mark.parametrize(
    "test",
    [
        GOOD.item,
        lambda i: OUTCOMES[i] if OUTCOMES[i] < 0.8 else ">0.8",
        lambda i: OUTCOMES[i] if OUTCOMES[i] > 0.6 else "<0.6",
        lambda i: OUTCOMES[i] if i % 10 else np.nan,
    ],
)
def test_coarse_outcomes_still_beat_the_best_score(test):
    assert found(test=test) > TOP


def test_a_region_where_tests_fail_is_left():
    fails = SCORES[:, 3] < np.quantile(SCORES[:, 3], 0.1)
    result = run(test=lambda i: np.nan if fails[i] else OUTCOMES[i])
    assert fails[result.tested].sum() < 0.7 * fails[run().tested].sum()


def test_earlier_results_teach_and_cost_nothing():
    earlier = dict(enumerate(OUTCOMES[:700]))
    result = run(tests=10, earlier=earlier)
    ideal = 700 + np.argsort(np.log(SCORES[700:]) @ [1, 0.8, -0.7, 0.5, 0])
    assert result.tested.size == 710 and np.isin(result.tested[700:], ideal[:15]).sum() >= 9


def test_a_large_library_is_searched_as_well_as_a_small_one():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((100_000, 4))
    outcomes = (scores[:, 0] + 0.5) ** 2 + scores[:, 1] + 0.2 * rng.standard_normal(100_000)
    result = run(scores, outcomes.item, batch=20)
    assert np.mean(outcomes[result.tested[40:]] < np.quantile(outcomes, 0.005)) > 0.7
    assert np.unique(result.ranking).size == 99_900 and result.scores[0].earning


@pytest.mark.parametrize("size", [1, 2, 7, 26, 30])
@pytest.mark.parametrize("batch", [1, 8, 100])
def test_a_library_within_the_budget_is_tested_whole(size, batch):
    result = run(SCORES[:size], tests=30, batch=batch, threshold=1.5)
    assert sorted(result.tested) == list(range(size)) and not result.ranking.size
    assert set(result.hits) == set(np.flatnonzero(OUTCOMES[:size] <= 1.5))


@pytest.mark.parametrize("size", [1, 30, 90])
def test_a_library_that_is_tested_whole_has_no_hits_left(size):
    result = run(SCORES[:size], threshold=THRESHOLD)
    assert (result.remaining, result.hits.size) == ((0, 0), GOOD[:size].sum())


def test_ones_and_zeros_are_numbers_unless_the_threshold_is_true():
    with pytest.warns(UserWarning, match="threshold=True if 1"):
        assert GOOD[run(test=(1 - GOOD).item).tested].sum() > 10
    result = run(test=(1 * GOOD).item, threshold=True)
    assert not result.notes
    assert result.hits.tolist() == run(test=GOOD.item, threshold=True).hits.tolist()


def test_tests_without_outcomes_are_asked_again_and_stall_nothing():
    screen = oo.Screen(SCORES, tests=25, seed=0)
    first = screen.ask()
    assert screen.ask().tolist() == first.tolist()
    screen.tell(first[2:], OUTCOMES[first[2:]])
    second = pickle.loads(pickle.dumps(screen)).ask()
    assert second.size == 10 and set(first) & set(second) == set(first[:2])


def test_an_interrupted_screen_loses_nothing():
    answers = iter([0.5, ">0.6", np.nan, "<=0.2"])
    with pytest.raises(StopIteration) as caught:
        run(test=lambda _: next(answers), threshold=THRESHOLD)
    partial = caught.value.partial
    assert (
        partial.hits.tolist() == partial.tested[[0, 3]].tolist() and partial.best == partial.hits[1]
    )
    later = run(tests=5, threshold=THRESHOLD, earlier=partial.told)
    assert later.to_frame()[:4].equals(partial.to_frame())


def test_the_result_in_words_a_table_and_a_plot():
    result = run(threshold=THRESHOLD)
    names = pd.Series([f"C{i}" for i in range(3000)], np.arange(3000)[::-1])
    text = " ".join(result.describe(names).split())
    assert f"{result.hits.size} hits have an outcome of at most 0.75: C{result.best}," in text
    assert result.guarantee in text and "from {} to {} of the 180".format(*result.remaining) in text
    assert json.loads(json.dumps(result.to_dict()))["scores"][0]["earning"] is True
    frame = result.to_frame()
    assert frame["audit"].tolist() == [False] * 80 + [True] * 20
    assert frame["hit"].tolist() == GOOD[result.tested].tolist()
    assert result.plot().lines[0].get_ydata()[-1] == result.hits.size
    plain = run(tests=20)
    assert plain.plot().lines[1].get_ydata()[-1] == OUTCOMES[plain.best]
    assert "Check the threshold" in " ".join(run(tests=20, threshold=-1).notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": SCORES.T}, "columns of scores must be at most 200"),
        ({"scores": []}, "a row for each candidate"),
        ({"scores": [np.nan] * 3}, "every score is missing"),
        ({"scores": {"name": ["a", "b"], "score": [1, 2]}}, "name must hold numbers"),
        ({"higher_is_better": ([True] * 4, False)}, "4 directions for 5 scores"),
        ({"higher_is_better": [True] * 5}, "one for each score"),
        ({"higher_is_better": [False, True]}, "one for each score"),
        ({"audit": 101}, "audit must be at most 100"),
        ({"audit": 20, "pool": 19}, "pool must be at least 20"),
        ({"audit": 20}, "give as threshold"),
        ({"threshold": True}, "give as threshold"),
        ({"earlier": pd.Series([1.0])}, "dict from positions"),
        ({"earlier": {3000: 1.0}}, "positions from 0 to 2,999"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(**options)
