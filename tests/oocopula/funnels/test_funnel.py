"""Funnels against simulation, quadrature, the race of one stage, and an exhaustive search."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import pyvinecopulib as pv
from scipy import stats

import oocopula as oo
from oocopula.commands import main
from validation import funnel_reference as reference
from validation.studies.funnels import random_vine, vine_draws

MATRIX = np.array([[1, 0.5, 0.5], [0.5, 1, 0.8], [0.5, 0.8, 1]])
GAUSSIAN = oo.Funnel.gaussian(MATRIX)
COSTS = 1, 20, 1000


def normal_rows(size, seed=0):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(3), MATRIX, size)


def pair(name, parameter, rotation=0):
    family = getattr(pv.BicopFamily, name)
    return pv.Bicop(family=family, rotation=rotation, parameters=np.full((1, 1), parameter, float))


def d_vine(order, trees):
    return pv.Vinecop.from_structure(
        structure=pv.DVineStructure(order, len(trees)), pair_copulas=trees
    )


@pytest.mark.parametrize(("sizes", "k"), [((1000, 50, 5), 1), ((10**7, 10**4, 20), 18)])
def test_two_stages_agree_with_quadrature(sizes, k):
    expected = reference.gaussian_two_stages(MATRIX, sizes, 0.003, k)
    assert GAUSSIAN.success_probability(sizes, 0.003, k) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("order", [[1, 2, 3], [2, 1, 3], [1, 3, 2], [3, 2, 1]])
def test_every_structure_of_one_copula_gives_one_answer(order):
    (a, b, c), r = np.array(order) - 1, MATRIX
    partial = (r[a, c] - r[a, b] * r[b, c]) / np.sqrt((1 - r[a, b] ** 2) * (1 - r[b, c] ** 2))
    trees = [[pair("gaussian", r[a, b]), pair("gaussian", r[b, c])], [pair("gaussian", partial)]]
    found = oo.Funnel(d_vine(order, trees)).success_probability((500, 40, 4), 0.01)
    assert found == pytest.approx(GAUSSIAN.success_probability((500, 40, 4), 0.01), abs=1e-4)


@pytest.mark.parametrize(
    "vine",
    [
        d_vine([2, 4, 1, 3], [[pair("clayton", 3, 90), pair("joe", 2, 270), pair("frank", 4)]]),
        d_vine([1, 3, 2], [[pair("clayton", 2, 90), pair("gumbel", 3)], [pair("joe", 3, 270)]]),
        random_vine(np.random.default_rng(1), 4),
    ],
)
def test_a_vine_agrees_with_races_among_its_own_draws(vine):
    rng, pool = np.random.default_rng(0), vine_draws(vine, 2**14)
    sizes = (16, 8, 4, 2)[-vine.dim :]
    wins = reference.simulate(lambda size: rng.choice(pool, size), sizes, 0.15, 40_000)
    assert oo.Funnel(vine).success_probability(sizes, 0.15) == pytest.approx(wins / 4e4, abs=0.01)


def test_one_stage_that_selects_is_the_plain_race():
    for sizes, rho in ((300, 4, 4), 0.5), ((300, 300, 4), 0.8), ((4, 4, 4), 0):
        expected = oo.success_probability(sizes[0], 4, 0.05, oo.Gaussian(rho), k=2)
        assert GAUSSIAN.success_probability(sizes, 0.05, 2) == pytest.approx(expected, abs=1e-4)
    for order, rotation in ([1, 2], 90), ([2, 1], 270):
        funnel = oo.Funnel(d_vine(order, [[pair("clayton", 1, 90)]]))
        expected = oo.success_probability(9, 2, 0.3, oo.Clayton(1, rotation))
        assert funnel.success_probability((9, 2), 0.3) == pytest.approx(expected, rel=1e-12)
    rows = normal_rows(200)[:, 1:].round(1)
    expected = oo.Population(*rows.T).success_probability(50, 3, alpha=0.1)
    assert oo.Funnel.from_table(rows).success_probability((50, 3), 0.1) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_tiny_tied_table_agrees_with_every_race_counted():
    rows = np.array([[0, 1, 1], [0, 0, 1], [1, 0, 0], [2, 0, 1]])
    wins = 0
    for race in itertools.product(rows.tolist(), repeat=5):
        kept = np.array(sorted(race, key=lambda row: row[0])[:3])
        wins += np.mean(kept[kept[:, 1] == kept[:, 1].min(), 2] == 0)
    found = oo.Funnel.from_table(rows).success_probability((5, 3, 1), threshold=0)
    assert found == pytest.approx(wins / 4**5, abs=1e-4)


def test_directions_and_booleans_in_a_frame():
    rows = normal_rows(300)
    expected = oo.Funnel.from_table(rows).success_probability((40, 9, 2), threshold=-1)
    frame = pd.DataFrame({"$a$": -rows[:, 0], "b": rows[:, 1], "hit": rows[:, 2] <= -1})
    funnel = oo.Funnel.from_table(frame, higher_is_better=[True, False, False])
    assert funnel.success_probability((40, 9, 2)) == expected
    ones = oo.Funnel.from_table(frame.astype(float), higher_is_better=[True, False, False])
    assert ones.success_probability((40, 9, 2)) == expected
    frame["hit"] = [">0" if outcome > 0 else outcome for outcome in rows[:, 2]]
    bounded = oo.Funnel.from_table(frame, higher_is_better=[True, False, False])
    assert bounded.success_probability((40, 9, 2), threshold=-1) == expected
    assert funnel.plan(costs=COSTS, budget=3000).plot().get_yticklabels()[0].get_text() == r"\$a\$"


def test_plans_are_as_good_as_an_exhaustive_search():
    best = GAUSSIAN.plan(0.01, costs=COSTS, budget=5000)
    rivals = [(5000 - 20 * n - 1000 * m, n, m) for m in (2, 3, 4) for n in (15, 25, 40, 45)]
    assert best.probability > max(GAUSSIAN.success_probability(s, 0.01) for s in rivals) - 1e-3
    assert best.cost == np.dot(best.sizes, COSTS) <= 5000
    alone = oo.plan(0.01, oo.Gaussian(0.5), score_cost=1, test_cost=1000, budget=5000)
    assert best.skipping.sizes == (alone.n, alone.m, alone.m)
    assert best.stages_pay

    cheapest = GAUSSIAN.plan(0.01, costs=COSTS, delta=1 - best.probability)
    assert GAUSSIAN.success_probability(cheapest.sizes, 0.01) >= best.probability
    assert cheapest.cost == pytest.approx(5000, rel=0.01)


@pytest.mark.parametrize(
    ("between", "first", "second", "rival"),
    [(-0.36, -0.61, 0.6, (87, 87, 8)), (0.5, -0.5, -0.5, (17, 17, 17))],
)
def test_a_score_that_does_harm_selects_nobody(between, first, second, rival):
    funnel = oo.Funnel.gaussian([[1, between, first], [between, 1, second], [first, second, 1]])
    best = funnel.plan(0.01, costs=(1, 40, 300), budget=6000)
    assert best.sizes[0] == best.sizes[1] and best.cost <= 6000
    assert best.probability >= funnel.success_probability(rival, 0.01) - 1e-4


def test_a_useless_stage_does_not_pay():
    best = oo.Funnel.gaussian([[1, 0, 0.7], [0, 1, 0], [0.7, 0, 1]]).plan(
        0.01, costs=(1, 100, 200), delta=0.05
    )
    assert (best.stages_pay, best.skipping.skipped) == (False, (1,))
    assert best.skipping.cost == pytest.approx(2974, rel=0.01)


def test_a_plan_from_data_keeps_away_from_misleading_top_scores():
    rows = normal_rows(40_000)
    rows[rows[:, 0] < -1.9, 2] = 5
    truth = oo.Funnel.from_table(rows)
    plan = oo.Funnel.from_table(rows[:1500]).plan(0.05, costs=COSTS, budget=6000)
    delivered = truth.success_probability(plan.sizes, 0.05)
    trusting = GAUSSIAN.plan(0.05, costs=COSTS, budget=6000)
    assert plan.interval[0] < delivered < plan.interval[1]
    assert delivered > truth.success_probability(trusting.sizes, 0.05) + 0.1


def test_copies_of_a_row_count_once():
    rows, ids = normal_rows(200), np.arange(2000) // 10
    expected = oo.Funnel.from_table(rows).plan(0.1, costs=COSTS, budget=3000)
    for given in ids, None:
        plan = oo.Funnel.from_table(rows[ids], ids=given).plan(0.1, costs=COSTS, budget=3000)
        assert plan.sizes == expected.sizes
        assert plan.interval == pytest.approx(expected.interval, abs=0.03)


def test_rows_that_support_no_scoring_give_blind_testing():
    plan = oo.Funnel.from_table(normal_rows(100)).plan(0.01, costs=COSTS, delta=0.1)
    assert (plan.sizes[-1], plan.skipped) == (stats.geom.ppf(0.9, 0.01), (0, 1))
    with pytest.raises(oo.Unreachable):
        oo.Funnel.from_table(normal_rows(100)).plan(threshold=-9, costs=COSTS, delta=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GAUSSIAN.success_probability((100, 5), 0.1), "must hold 3 numbers"),
        (lambda: GAUSSIAN.success_probability((100, 5, 6), 0.1), "must not rise"),
        (lambda: GAUSSIAN.success_probability((100, 5, 2), 0.1, 3), "k must be at most m"),
        (lambda: GAUSSIAN.success_probability((10**16, 5, 2), 0.1), "at most 1e"),
        (lambda: GAUSSIAN.plan(0.1, costs=COSTS, budget=1000), "at least 1,021"),
        (lambda: oo.Funnel.gaussian(2 * MATRIX), "ones on its diagonal"),
        (lambda: oo.Funnel.gaussian(1.9 * np.eye(3) - 0.9), "semidefinite"),
        (lambda: oo.Funnel.from_table({"a": [1, None], "b": [1, 2]}), r"a\[1\] is missing"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_matrix_is_sent_to_its_own_constructor():
    with pytest.raises(TypeError, match=r"Funnel\.gaussian"):
        oo.Funnel(MATRIX)


def test_the_command_plans_from_correlations_and_from_rows(tmp_path, capsys):
    goal = "--alpha 0.05 --score-cost 1 20 --test-cost 1000 --budget 4000 --json"
    assert main(f"plan --correlations 0.5 0.5 0.8 {goal}".split()) == 0
    expected = GAUSSIAN.plan(0.05, costs=COSTS, budget=4000)
    assert json.loads(capsys.readouterr().out) == expected.to_dict()

    rows, path = normal_rows(300).round(3), tmp_path / "rows.csv"
    pd.DataFrame(rows * [1, -1, 1], columns=["a", "b", "outcome"]).to_csv(path)
    expected = oo.Funnel.from_table(rows).plan(0.05, costs=COSTS, budget=4000)
    command = ["plan", str(path), *f"--proxy a b {goal}".split()]
    assert main([*command, "--higher", "B"]) == 0
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    pd.DataFrame(rows * [1, 1, -1], columns=["a", "b", "outcome"]).to_csv(path)
    assert main([*command, "--outcome-higher-is-better"]) == 0
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
