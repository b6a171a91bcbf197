"""certify and shortlist, as users meet them."""

import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import oocopula as oo
from validation.studies.guarantees import false_bound
from validation.worlds import with_artefacts

U, V = oo.Gaussian(0.707).sample(2000, seed=0).T
SCORES = np.random.default_rng(1).random(1000)
RACE = {"threshold": 0.2, "n": 50, "m": 3}


@pytest.mark.parametrize(
    ("size", "n", "m"), [(400, 10, 1), (400, 40, 4), (400, 800, 60), (60, 3, 3)]
)
@pytest.mark.parametrize("assume", ["nothing", "monotone"])
def test_coverage_where_the_proxy_is_useless(size, n, m, assume, recwarn):
    question = {"threshold": 0.05, "n": n, "m": m, "confidence": 0.7}
    result = oo.check_coverage(
        lambda draw: oo.certify(*draw(size), **question, assume=assume),
        oo.Independence(),
        **question,
        replications=150,
        seed=0,
    )
    assert not result.refuted and result.median_claim > 0


def test_a_false_bound_is_refuted():
    result = oo.check_coverage(
        false_bound, oo.Gaussian(0.7), threshold=0.1, n=50, replications=100, seed=0
    )
    assert result.refuted and "REFUTED" in str(result) and result.plot().patches


def test_a_stopping_rule_is_judged_at_its_own_n():
    copula = oo.Gaussian(0.5)
    result = oo.check_coverage(lambda draw: (0.3, 7), copula, threshold=0.1, replications=20)
    assert result.median_truth == oo.success_probability(7, 1, 0.1, copula)


def test_tightness():
    pilots = [oo.Gaussian(0.707).sample(2000, seed).T for seed in range(25)]
    assert np.median([oo.certify(*p, **RACE).probability for p in pilots]) > 0.875
    assert (
        np.median([oo.certify(*p, threshold=0.05, n=2000, m=40).probability for p in pilots]) > 0.96
    )


def test_the_default_is_not_fooled_by_artefacts_and_assumptions_warn():
    outcome, question = with_artefacts(U, V, 0.01), {"threshold": 0.2, "n": 2000, "m": 2}
    assert oo.certify(U, outcome, **question).probability < 0.01
    for assumption in {"assume": "monotone"}, {"assume": "gaussian", "nu": 0.1}:
        with pytest.warns(oo.AssumptionWarning, match="contradicts"):
            assert "Do not rely" in str(oo.certify(U, outcome, **question, **assumption)).replace(
                "\n ", ""
            )


def test_monotone_reaches_beyond_the_pilot():
    result = oo.certify(U, V, threshold=0.2, n=10**500, m=3, assume="monotone")
    assert result.probability > 0.9 and "never worse" in result.assumption


def test_a_small_pilot_says_what_it_supports():
    result = oo.certify(U[:300], V[:300], threshold=0.2, n=5000, m=5)
    options = {option["change"]: option for option in result.alternatives}
    assert result.probability == 0 and options.keys() == {"design", "n", "m", "shortlist", "pairs"}
    smaller = oo.certify(U[:300], V[:300], threshold=0.2, n=options["n"]["value"], m=5)
    assert smaller.probability == options["n"]["probability"] > 0.5
    assert "more pairs" in result.notes[0] and "104 tests and 500,000 scores" in result.notes[0]
    assert not options["shortlist"]["proven"] and "estimate" in result.notes[-1]


def test_row_order_and_direction_change_nothing():
    z, x, order = np.round(U, 1), np.round(V, 1), np.random.default_rng(2).permutation(U.size)
    expected = oo.certify(z, x, **RACE).probability
    assert oo.certify(list(z[order]), pd.Series(x[order]), **RACE).probability == expected
    assert oo.certify(-z, x, **RACE, higher_is_better=(True, False)).probability == expected
    assert (
        oo.certify(-z, -x, **RACE | {"threshold": -0.2}, higher_is_better=True).probability
        == expected
    )
    scores = np.round(SCORES, 1)
    first = oo.shortlist(z, x, scores, threshold=0.2, m=5, seed=0)
    second = oo.shortlist(z[order], x[order], scores[::-1], threshold=0.2, m=5, seed=0)
    assert first.probability == second.probability
    assert sorted(scores[first.indices]) == sorted(scores[::-1][second.indices])


def test_awkward_pilots_give_true_weak_answers():
    reversed_ = oo.certify(-U, V, **RACE)
    assert reversed_.probability < 0.01 and "higher_is_better" in reversed_.notes[0]
    constant = oo.certify(np.zeros(2000), V, **RACE)
    assert constant.probability < 1 - 0.8**3 and "constant" in constant.notes[0]
    assert 0.9 < oo.certify(V, V, **RACE).probability < 1
    for size in (1, 3):
        assert 0 <= oo.certify(U[:size], V[:size], threshold=1, n=2).probability < 0.3
        assert oo.shortlist(U[:size], V[:size], SCORES, threshold=1, m=1).probability < 0.4


def test_infinite_and_missing_outcomes():
    lost = V < 0.05
    expected = oo.certify(U, np.where(lost, 9, V), **RACE).probability
    assert oo.certify(U, np.where(lost, np.inf, V), **RACE).probability == expected
    for outcome in (
        np.where(lost, np.nan, V),
        np.ma.array(V, mask=lost),
        pd.Series(V, dtype="Float64").mask(lost),
    ):
        with pytest.raises(ValueError, match=r"outcome\[\d+\] is missing"):
            oo.certify(U, outcome, **RACE)
        assert oo.certify(U, outcome, **RACE, missing="fail").probability == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": V[:5]}, "2,000 values but outcome has 5"),
        ({"proxy": pd.Series(U), "outcome": pd.Series(V).sort_values()}, "different indexes"),
        ({"confidence": 95}, "give 0.95"),
        ({"assume": "gaussian"}, "needs nu"),
        ({"nu": 0.1}, "only with"),
        ({"assume": "magic"}, "assume must be one of"),
        ({"threshold": np.nan}, "threshold must be a number"),
        ({"higher_is_better": "yes"}, "higher_is_better must be a bool"),
        ({"m": 51}, "m must be at most n"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oo.certify(**{"proxy": U, "outcome": V} | RACE | change)


def test_results_are_frozen_and_show_themselves():
    for result in oo.certify(U, V, **RACE), oo.shortlist(U, V, SCORES, threshold=0.2, m=3):
        assert json.loads(json.dumps(result.to_dict()))["probability"] == result.probability
        assert "95% confidence" in result._repr_html_() and "Assumes" in repr(result)
        assert np.ravel(result.plot())[0].get_xlabel() == "proxy"
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.probability = 1


def test_shortlist_keeps_its_confidence():
    copula, rng, false = oo.Frank(2), np.random.default_rng(0), 0
    for _ in range(300):
        result = oo.shortlist(
            *copula.sample(200, rng).T,
            rng.random(500),
            threshold=0.2,
            m=4,
            confidence=0.8,
            seed=rng,
        )
        share = copula.conditional_cdf(0.2, np.linspace(0, min(1, result.cutoff), 200)).mean()
        false += result.probability > 1 - (1 - share) ** 4
    assert 0 < false < 0.2 * 300


def test_shortlist_picks_at_random_under_a_cutoff_that_ignores_their_scores():
    lists = [
        oo.shortlist(U, V, np.random.default_rng(s).random(1000), threshold=0.2, m=5, seed=s)
        for s in range(60)
    ]
    assert len({result.cutoff for result in lists}) == 1
    scores = [np.random.default_rng(s).random(1000)[r.indices] for s, r in enumerate(lists)]
    assert np.max(scores) < lists[0].cutoff and np.mean(scores) / lists[0].cutoff == pytest.approx(
        0.5, abs=0.07
    )


def test_shortlist_counts_only_candidates_under_the_cutoff():
    result = oo.shortlist(U, V, [*np.linspace(0.25, 1, 48), 1e-3, 2e-3], threshold=0.2, m=3)
    assert len(set(result.indices)) == 3 and {48, 49} <= set(result.indices)
    assert result.probability == pytest.approx(1 - (1 - result.share) ** 2)


def test_shortest_list_for_a_wanted_probability():
    result = oo.shortlist(U, V, SCORES, threshold=0.05, probability=0.99)
    assert result.probability >= 0.99 > 1 - (1 - result.share) ** (result.m - 1)
    with pytest.raises(oo.Unreachable, match="more pairs"):
        oo.shortlist(U, V, SCORES[:3], threshold=0.05, probability=0.99)
    with pytest.raises(oo.Unreachable):
        oo.shortlist(U, V, SCORES, threshold=-1, probability=0.5)


def test_ties_need_no_seed():
    z, x = np.floor(5 * U), np.floor(10 * V)
    results = [oo.certify(z, x, threshold=1, n=50, m=3, seed=seed) for seed in (0, 1, None)]
    assert len({result.probability for result in results}) == 1 and results[2].seed is None
    truth = oo.Population(z, x).success_probability(50, 3, threshold=1)
    assert truth - 0.12 < results[0].probability < truth


def test_a_shortlist_draws_its_seed_and_reports_it():
    first = oo.shortlist(U, V, SCORES, threshold=0.2, m=5, top=3)
    again = oo.shortlist(U, V, SCORES, threshold=0.2, m=5, seed=first.seed)
    assert np.array_equal(first.indices, again.indices) and str(first.seed) in first.guarantee
    assert first.seed != oo.shortlist(U, V, SCORES, threshold=0.2, m=5).seed
    others = [i for i in np.argsort(SCORES) if i not in first.indices]
    assert first.top.tolist() == others[:3] and "hit rate" in first.guarantee


def test_a_shortlist_keeps_its_confidence_on_a_constant_proxy():
    rng = np.random.default_rng(0)
    lists = [
        oo.shortlist(np.zeros(150), rng.random(150) < 0.34, np.zeros(1000), m=5, seed=rng)
        for _ in range(300)
    ]
    assert np.mean([result.share > 0.34 for result in lists]) < 0.08
    assert np.median([result.share for result in lists]) > 0.15


def test_at_least_k_good():
    truth = oo.success_probability(100, 10, 0.2, oo.Gaussian(0.707), k=5)
    assert truth - 0.25 < oo.certify(U, V, threshold=0.2, n=100, m=10, k=5).probability < truth
    picks = oo.shortlist(U, V, SCORES, threshold=0.2, k=3, probability=0.95, seed=0)
    assert stats.binom.sf(2, picks.m, picks.share) == pytest.approx(picks.probability)
    assert stats.binom.sf(2, picks.m - 1, picks.share) < 0.95 <= picks.probability


@pytest.mark.parametrize("question", [{"alpha": 0.2}, {"probability": 0.4}, {"alpha": 0.3, "k": 2}])
def test_coverage_where_the_pilot_sets_the_threshold(question):
    population = oo.Population(np.round(U, 2), np.round(V, 2))
    result = oo.check_coverage(
        lambda draw: oo.certify(*draw(300), **question, n=10, m=2, confidence=0.7),
        population,
        replications=60,
        seed=0,
    )
    assert result.coverage > 0.7 and result.median_claim > 0.5 * result.median_truth
    assert result.confidence == 0.7


def test_the_threshold_for_a_probability_is_the_strictest():
    found = oo.certify(U, -V, probability=0.9, n=50, m=3, higher_is_better=(False, True)).threshold
    bounds = [
        oo.certify(U, V, **RACE | {"threshold": t}).probability for t in (-found, -found - 2e-6)
    ]
    assert bounds[0] >= 0.9 > bounds[1]
    with pytest.raises(oo.Unreachable, match="at any threshold"):
        oo.certify(U[:50], V[:50], probability=0.9, n=500)
    assert "at least 4,198 pairs" in oo.certify(U, V, alpha=0.001, n=5).notes[-1]


def campaigns(rng, count):
    """Groups of 10 to 40 in which the small ones are harder. In a fifth, nothing is good."""
    sizes = rng.integers(10, 41, count)
    share = np.where(rng.random(count) < 0.2, 0, sizes / 60)
    group = np.repeat(np.arange(count), sizes)
    return rng.random(group.size), rng.random(group.size) < share[group], group


def test_groups():
    rng, truth = np.random.default_rng(0), 0.8 * np.mean(1 - (1 - np.arange(10, 41) / 60) ** 3)
    bounds = []
    for _ in range(60):
        z, x, group = campaigns(rng, 60)
        bounds.append(oo.certify(z, x, n=10, m=3, groups=group).probability)
    assert np.mean(np.array(bounds) > truth) < 0.1 and np.median(bounds) > truth - 0.17
    order, names = rng.permutation(z.size), np.array([f"prompt {i}" for i in group])
    shuffled = oo.certify(z[order], x[order], n=10, m=3, groups=list(names[order]))
    assert shuffled.probability == pytest.approx(bounds[-1]) and shuffled.groups == 60
    assert "count as lost" in oo.certify(z, x, n=20, groups=group).notes[-1]
    assert shuffled.plot()[1].lines
    with pytest.raises(ValueError, match="largest group"):
        oo.certify(z, x, n=41, groups=group)


def test_groups_with_alpha_or_a_probability():
    group, copula = np.arange(2000) // 5, oo.Gaussian(0.707)
    truth = oo.success_probability(5, 2, 0.3, copula)
    assert truth - 0.2 < oo.certify(U, V, alpha=0.3, n=5, m=2, groups=group).probability < truth
    found = oo.certify(U, V, probability=0.8, n=5, m=2, groups=group).threshold
    assert 0.8 < oo.success_probability(5, 2, found, copula) < 0.9


def test_a_grid_holds_all_at_once():
    copula, rng, false = oo.Frank(3), np.random.default_rng(0), 0
    n, m = np.array([4, 20, 100, 1000]), np.array([1, 4, 30])
    truth = oo.success_probability(np.maximum(n[:, None], m), m, 0.2, copula)
    for _ in range(40):
        grid = oo.certify_grid(*copula.sample(500, rng).T, threshold=0.2, n=n, m=m, confidence=0.6)
        false += np.any(grid.probability > truth)
    assert false <= 16 and grid.probability[1, 1] > 0.6 and np.isnan(grid.probability[0, 2])
    assert grid.to_frame().loc[20, 4] == grid.probability[1, 1] and len(grid.plot().lines) == 3


def test_only_the_top_tested_is_an_ordinary_input():
    partly = oo.certify(U, np.where(U < 0.1, V, np.nan), threshold=0.2, n=200, m=5)
    assert partly.probability == pytest.approx(
        oo.certify(U, V, threshold=0.2, n=200, m=5).probability, abs=0.01
    )
    assert "best-scored of 2,000 have an outcome" in partly.notes[0]
    with pytest.raises(ValueError, match="whole range of scores"):
        oo.certify(U, np.where(U < 0.1, V, np.nan), alpha=0.2, n=200)


def test_true_is_good():
    expected, good = oo.certify(U, V, **RACE).probability, V <= 0.2
    for outcome in good, list(good), pd.Series(good, dtype="boolean"), pl.Series(good):
        for threshold in None, 1, True:
            assert oo.certify(U, outcome, threshold=threshold, n=50, m=3).probability == expected
    assert oo.certify(-U, good, n=50, m=3, higher_is_better=True).probability == expected
    failed = oo.certify(U, ~good, threshold=0, n=50, m=3)
    assert failed.probability == expected and "outcome of False" in failed.guarantee
    assert oo.alpha_bound(good).alpha == good.mean()
    assert oo.Population(U, good).success_probability(1) == pytest.approx(good.mean(), abs=1e-5)


def test_a_threshold_that_divides_nothing_shows_the_range():
    for threshold in 12, -1:
        note = oo.certify(U, np.round(V, 1), threshold=threshold, n=5).notes[0]
        assert "run from 0 to 1" in note


def test_claims_are_rounded_outward():
    result = oo.certify(U, V, threshold=0.123456789012345, n=5, confidence=0.9999999)
    assert "99.9999% confidence" in result.guarantee and "0.123456789012345" in result.guarantee


def test_a_candidate_in_ten_rows_counts_once():
    once = oo.certify(U[:200], V[:200], **RACE).probability
    z, x = np.tile(U[:200], 10), np.tile(V[:200], 10)
    result = oo.certify(z, x, **RACE)
    assert result.probability == once and result.pairs == 200 and "10 rows" in result.notes[0]
    assert oo.certify(z, x + 1e-9 * V, **RACE).probability == once
    assert oo.certify(z, x, **RACE, ids=np.arange(2000)).pairs == 2000
    uneven = np.repeat(np.arange(200), np.arange(200) % 17 + 1)
    assert oo.certify(U[uneven], V[uneven], **RACE, ids=uneven).probability == once
    assert "give ids" in oo.certify(U[uneven], V[uneven], **RACE).notes[0]
    rng = np.random.default_rng(0)
    for values in 10, 100, 1000:
        assert oo.certify(rng.integers(values, size=2000), V, **RACE).pairs == 2000


def test_a_shortlist_leaves_out_the_pilots_own():
    both = np.append(U[:300], SCORES)
    result = oo.shortlist(U[:300], V[:300], both, threshold=0.2, m=20, seed=0)
    alone = oo.shortlist(U[:300], V[:300], SCORES, threshold=0.2, m=20, seed=0)
    assert np.array_equal(result.indices, alone.indices + 300) and "300 cand" in result.notes[0]
    with pytest.raises(ValueError, match="not the pilot's own, 0"):
        oo.shortlist(U, V, U, threshold=0.2, m=5)
    with pytest.raises(ValueError, match="tied scores hide"):
        oo.shortlist(U[:300].round(3), V[:300], both.round(3), threshold=0.2, m=20, seed=0)


@pytest.mark.parametrize("scores", [SCORES**20, 0.5 + SCORES / 2, np.append(SCORES, -SCORES[:60])])
def test_a_shortlist_claims_nothing_for_another_population(scores):
    result = oo.shortlist(U, V, scores, threshold=0.2, m=5)
    assert result.probability == 0 and "not from one population" in result.guarantee
    assert set(result.indices) == set(np.argsort(scores)[:5])
    with pytest.raises(oo.Unreachable, match="not from one population"):
        oo.shortlist(U, V, scores, threshold=0.2, probability=0.5)


def test_an_assumed_bound_shows_what_holds_without_it():
    question = {"threshold": 0.2, "n": 10_000, "m": 2}
    free = oo.certify(U, V, **question).probability
    for assumption in {"assume": "monotone"}, {"assume": "gaussian", "nu": 0}:
        result = oo.certify(U, V, **question, **assumption)
        assert result.assuming_nothing == free < result.probability
        assert "Without the assumption" in result.assumption
    assert "same Kendall's tau" in result.assumption
    with pytest.raises(ValueError, match="without ties"):
        oo.certify(np.floor(10 * U), V, **question, **assumption)


def test_coverage_is_judged_on_the_certificates_own_question():
    def rule(draw):
        return oo.certify(*draw(500), threshold=0.2, n=20, m=5, k=2)

    copula, options = oo.Gaussian(0.7), {"replications": 20, "seed": 0}
    result = oo.check_coverage(rule, copula, threshold=0.2, n=20, **options)
    assert result.median_truth == oo.success_probability(20, 5, 0.2, copula, k=2)
    assert not result.refuted and result.to_frame().shape == (20, 2)
    with pytest.raises(ValueError, match="m = 5, not 1"):
        oo.check_coverage(rule, copula, m=1, **options)
    with pytest.raises(TypeError, match="shortlist"):
        oo.check_coverage(lambda d: oo.shortlist(*d(50), SCORES, threshold=0.2, m=2), copula, n=5)


def test_a_list_of_true_and_false_with_a_gap_is_still_boolean():
    flags = [np.nan, *(V[1:] < 0.05).tolist()]
    expected = oo.certify(U, np.append(False, V[1:] < 0.05), n=50, m=3).probability
    for given in {}, {"threshold": 1}:
        assert oo.certify(U, flags, **given, n=50, m=3, missing="fail").probability == expected


def test_a_threshold_keeps_the_digits_that_tell_outcomes_apart():
    plain, shifted = (
        oo.certify(U, outcome, probability=0.9, n=50, m=3) for outcome in (V, V / 1000 - 1234.5678)
    )
    assert shifted.alpha == plain.alpha < 0.5


def test_a_shortlist_as_a_table():
    picks = oo.shortlist(U, V, SCORES, threshold=0.2, m=3, top=2, seed=0)
    table = picks.to_frame()
    assert table.index[table["listed_as"] == "pick"].tolist() == picks.indices.tolist()
    assert table.index[table["listed_as"] == "top"].tolist() == picks.top.tolist()


@pytest.mark.parametrize(("n", "m", "alpha"), [(5, 2, 0.2), (5, 4, 0.1), (10, 9, 0.05)])
def test_a_race_that_tests_most_of_its_candidates_is_bounded_closely(n, m, alpha):
    truth = oo.success_probability(n, m, alpha, oo.Gaussian(0.707))
    assert (
        truth - 0.25 < oo.certify(U[:500], V[:500], threshold=alpha, n=n, m=m).probability < truth
    )


def test_a_shortlist_sends_one_library_to_screen():
    with pytest.raises(ValueError, match="use screen"):
        oo.shortlist(U, V, U, threshold=0.2, m=5)
