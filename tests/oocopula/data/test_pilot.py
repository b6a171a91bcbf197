"""How every function reads a pilot: repeated rows, missing values and bounds."""

import numpy as np
import pyarrow as pa
import pytest

import oocopula as oo

U, V = oo.Gaussian(0.5).sample(600, seed=0).T
SCORES = np.random.default_rng(1).random(2000)
RACE = {"threshold": 0.2, "n": 10}
# Each gives the numbers that a user would act on.
ANSWERS = {
    "certify": lambda z, x, **more: oo.certify(z, x, **RACE, **more).probability,
    "grid": lambda z, x, **more: oo.certify_grid(z, x, **RACE, **more).probability.item(),
    "shortlist": lambda z, x, **more: (
        oo.shortlist(z, x, SCORES, threshold=0.2, m=3, seed=0, **more).share
    ),
    "estimate": lambda z, x, **more: oo.estimate(z, x, **RACE, **more).interval,
    "fit": lambda z, x, **more: oo.fit(z, x, families="frank", **more).copula,
    "best_outcome": lambda z, x, **more: oo.best_outcome(z, x, n=2, **more).interval,
}
each_answer = pytest.mark.parametrize("answer", ANSWERS.values(), ids=ANSWERS)


def failures_tested_again():
    rows = np.append(np.arange(U.size), np.flatnonzero(V > 0.2))
    return U[rows], np.append(V, np.random.default_rng(0).random(rows.size - U.size)), rows


@each_answer
def test_a_second_test_of_each_failure_changes_nothing(answer):
    proxy, outcome, ids = failures_tested_again()
    assert answer(proxy, outcome, ids=ids) == answer(U, V)
    adjacent = np.argsort(ids, kind="stable")
    assert answer(proxy[adjacent], outcome[adjacent]) == answer(U, V)


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_that_are_sorted_by_outcome_are_refused(sign):
    proxy, outcome, ids = failures_tested_again()
    order = np.argsort(sign * outcome)
    with pytest.raises(ValueError, match="sorted by outcome"):
        oo.certify(proxy[order], outcome[order], **RACE, ids=ids[order])


def test_a_designed_pilot_takes_each_candidates_first_score():
    scores, ids = np.append(SCORES, SCORES[:500] - 1), np.r_[:2000, :500]
    result = oo.run_pilot(scores, lambda i: 0.0, threshold=1, n=10, tests=30, ids=ids, seed=0)
    assert max(result.indices) < 2000 and "distinct candidates" in " ".join(result.notes)


def test_ids_name_the_population_and_show_the_other_reading():
    """One bad item with the best score comes up in three draws of ten."""
    common = np.arange(U.size) % 10 < 3
    proxy, outcome = np.where(common, 0, U), np.where(common, 1, U / 2 + V / 100)
    given = {"proxy": proxy, "outcome": outcome, "ids": np.where(common, -1, np.arange(U.size))}
    certificate = oo.certify(**given, **RACE)
    assert certificate.probability > 0.7 and "distinct candidate" in certificate.guarantee
    assert certificate.by_row == oo.certify(proxy, outcome, **RACE).probability < 0.03
    assert "no candidate comes up twice" in certificate.assumption
    for result in (
        certificate,
        oo.certify_grid(**given, **RACE),
        oo.shortlist(**given, candidates=SCORES, threshold=0.2, m=3),
        oo.estimate(**given, **RACE),
        oo.estimate(**given, threshold=0.2, n=[2, 10]),
        oo.best_outcome(**given, n=10),
        oo.fit(**given, families="frank"),
        oo.estimate_nu(**given),
    ):
        text = " ".join(str(result).split())
        assert "distinct candidates" in text and text.count("If each row is a draw of its own") == 2


def without(values, absent):
    """The column in each container that hides a value under what is missing."""
    return np.ma.array(values, mask=absent), pa.array(values, mask=absent).dictionary_encode()


@each_answer
def test_hidden_outcomes_are_missing(answer):
    absent, outcome = V < 0.1, V.round(1)
    for column in without(outcome, absent):
        with pytest.raises(ValueError, match=r"outcome\[\d+\] is missing"):
            answer(U, column)
        assert answer(U, column, missing="fail") == answer(U, np.where(absent, np.inf, outcome))


def test_hidden_flags_labels_and_scores_are_missing():
    absent, flags = V < 0.1, V < 0.3
    for column in without(flags, absent):
        assert oo.alpha_bound(column, missing="fail").alpha == np.mean(flags & ~absent)
    for column in without(np.arange(U.size) // 20, absent):
        for name in "ids", "groups":
            with pytest.raises(ValueError, match=rf"{name}\[\d+\] is missing"):
                oo.estimate(U, V, **RACE, **{name: column})
    for column in without(U, absent):
        for read in oo.kendall_tau, oo.kendall_bound, oo.Population, oo.RunningKendall().update:
            with pytest.raises(ValueError, match=r"proxy\[\d+\] is missing"):
                read(column, V)
    for column in without(np.array([10, 20]), np.array([False, True])):
        with pytest.raises((TypeError, ValueError), match="n must be"):
            oo.gaussian.lower_bound(column, 0.1, 0.9)


def test_an_outcome_may_be_a_bound():
    beyond = [">0.2" if x > 0.2 else x for x in V]
    for name in "certify", "grid", "shortlist", "estimate":
        assert ANSWERS[name](U, beyond) == ANSWERS[name](U, V)
    assert oo.alpha_bound(beyond, threshold=0.2).alpha == np.mean(V <= 0.2)
    assert oo.certify(U, beyond, probability=0.5, n=20, m=5).threshold < 0.2
    with pytest.raises(ValueError, match="is missing"):
        oo.certify(U, beyond, threshold=0.3, n=10)
