import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from statsmodels.discrete.discrete_model import Probit as PeerProbit

from oocopula import learning
from oocopula.learning.gaussian_process import Expansion, correlation
from oocopula.learning.slope_bound import lowest_slope
from oocopula.learning.utilities import LinearUtility


def saturating(x):
    return 4 * (1 - np.exp(-4 * x[:, 0])) + 3 * x[:, 1] ** 3


def weakest_link(x):
    return 6 * x.min(axis=1) + 0.5 * x.sum(axis=1)


def rated(utility, count, features, seed=0, noise=0.5**0.5):
    rng = np.random.default_rng(seed)
    first, second = rng.random((2, count, features))
    data = learning.simulate_rater(utility, first, second, noise=noise, seed=rng)
    return data.preferred, data.other


def assert_monotone(learned, seed=0):
    """Small steps from points inside, on and beyond the bounds gain what was proven."""
    low, high = learned.bounds.T
    unit = np.random.default_rng(seed).uniform(-0.3, 1.3, (2000, len(low)))
    points = low + np.vstack([unit, unit.clip(0, 1)]) * (high - low)
    before = learned.utility(points)
    assert np.isfinite(before).all()
    for j in np.flatnonzero(learned.monotone):
        size = 1e-3 * (high[j] - low[j])
        gain = learned.utility(points + learned.monotone[j] * size * np.eye(len(low))[j]) - before
        assert learned.least_slopes[j] > 0
        assert gain.min() >= learned.least_slopes[j] * size * (1 - 1e-3) - 1e-10


@pytest.fixture(scope="module")
def curved():
    return learning.fit_gp(*rated(weakest_link, 1500, 2), monotone=[1, 1])


def random_expansion(seed, features, shortest=0.15):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 30)
    lengthscales = shortest * 20 ** rng.random(features)
    return Expansion(rng.random((count, features)), rng.normal(size=count), lengthscales)


def searched_lowest_slope(expansion, feature):
    """By finite differences of the function itself, from the best of many starts."""
    step = 1e-5 * np.eye(len(expansion.lengthscales))[feature]

    def slope(x):
        return (expansion(np.atleast_2d(x) + step) - expansion(np.atleast_2d(x) - step)) / 2e-5

    starts = np.random.default_rng(0).uniform(-0.2, 1.2, (3000, len(step))).clip(0, 1)
    start = starts[slope(starts).argmin()]
    return optimize.minimize(lambda x: slope(x)[0], start, bounds=[(0, 1)] * len(step)).fun


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 8), st.sampled_from([1, 30, 3000]))
def test_slope_bound_holds_wherever_the_search_stops(seed, features, cells):
    expansion, feature = random_expansion(seed, features), seed % features
    bound = lowest_slope(expansion, feature, max_cells=cells)
    assert bound <= searched_lowest_slope(expansion, feature) + 1e-7


@pytest.mark.parametrize("features", [1, 2, 3])
def test_slope_bound_is_tight(features):
    expansion = random_expansion(features, features, shortest=0.2)
    attained = searched_lowest_slope(expansion, 0)
    assert lowest_slope(expansion, 0) == pytest.approx(attained, rel=0.011)


def test_slope_bound_finds_a_dip_between_grid_points():
    spike = Expansion(np.array([[0.55, 0.35]]), np.array([1.0]), np.array([0.01, 0.01]))
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 11)] * 2), axis=-1).reshape(-1, 2)
    steepest = -np.exp(-0.5) / 0.01
    assert spike.gradient(grid)[:, 0].min() > -1e-3
    assert 1.7 * steepest < lowest_slope(spike, 0, max_cells=5000) <= steepest


def test_linear_part_is_the_probit_estimate():
    preferred, other = rated(lambda x: x @ [2.0, -1.0, 0.5], 2000, 3)
    learned = learning.fit_gp(preferred, other, monotone=[1, -1, 0], bounds=[(0, 1)] * 3)
    peer = PeerProbit(np.ones(2000), preferred - other).fit(disp=0)
    assert learned.coefficients * [1, -1, 1] == pytest.approx(peer.params, rel=5e-3)


def test_map_estimate_solves_equation_3_6():
    preferred, other = rated(saturating, 12, 2)
    learned = learning.fit_gp(
        preferred, other, monotone=1, bounds=[(0, 1)] * 2, amplitude=1.5, lengthscales=0.2
    )
    items = np.vstack([preferred, other])
    prior_mean = items @ learned.coefficients
    precision = np.linalg.inv(1.5**2 * correlation(items, items, 0.2))

    def objective(f):
        deviation = f - prior_mean
        return -special.log_ndtr(f[:12] - f[12:]).sum() + deviation @ precision @ deviation / 2

    direct = optimize.minimize(objective, prior_mean, jac="3-point", tol=1e-9).x
    assert learned.unconstrained(items) == pytest.approx(direct + learned.level, abs=2e-3)


def test_blend_is_the_least_that_theorem_3_1_allows(curved):
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 201)] * 2), axis=-1).reshape(-1, 2)
    b = curved.coefficients
    g = np.minimum(0, curved.correction.gradient(grid).min(axis=0) + b)
    brute_force = np.max(b / (g - b)) + 1
    assert 0.05 < brute_force < curved.a < brute_force + 0.025
    assert_monotone(curved)


def test_likelihood_worsens_towards_the_linear_fit_as_in_theorem_3_2(curved):
    data = rated(weakest_link, 1500, 2)
    losses = [replace(curved, a=a).log_loss(*data) for a in (0, curved.a, 0.7, 1)]
    assert np.all(np.diff(losses) > 0)


def test_recovers_a_curved_utility(curved):
    fresh = rated(weakest_link, 20_000, 2, seed=1)
    best = -special.log_ndtr(weakest_link(fresh[0]) - weakest_link(fresh[1])).mean()
    assert curved.log_loss(*fresh) < best + 0.02
    assert curved.probability(*fresh).mean() > 0.7


def test_eight_features_and_three_thousand_comparisons():
    def concave(x):
        return -2 * ((1 - x) ** 2).sum(axis=1)

    learned = learning.fit_gp(*rated(concave, 3000, 8), monotone=1)
    points = np.random.default_rng(1).random((1000, 8))
    assert learned.a < 0.6
    assert stats.kendalltau(learned.utility(points), concave(points)).statistic > 0.87
    assert_monotone(learned)


def test_skewed_features():
    def logarithmic(x):
        return -np.log(x + 0.2).sum(axis=1)

    first, second = np.random.default_rng(0).lognormal(size=(2, 1000, 5))
    data = learning.simulate_rater(logarithmic, first, second, noise=0.7, seed=1)
    learned = learning.fit_gp(data.preferred, data.other, monotone=-1)
    assert stats.kendalltau(learned.utility(first), logarithmic(first)).statistic > 0.9
    assert learned.utility(learned.bounds[:, 0]) == pytest.approx(0, abs=1e-9)
    assert_monotone(learned)


def test_a_free_feature_can_have_a_best_value():
    data = rated(lambda x: 2 * x[:, 0] - 12 * (x[:, 1] - 0.4) ** 2, 600, 2)
    learned = learning.fit_gp(*data, monotone={"x1": 1})
    values = np.linspace(-5, 5, 1001)
    best = values[learned.utility(np.column_stack([0 * values, values])).argmax()]
    assert best == pytest.approx(0.4, abs=0.07)
    assert_monotone(learned)


def test_units_and_row_order_do_not_matter():
    preferred, other = rated(saturating, 200, 2)
    plain = learning.fit_gp(preferred, other, monotone=1)
    order = np.random.default_rng(0).permutation(200)

    def convert(x):
        return x * [1e6, -1e-4] + [3e7, 0]

    converted = learning.fit_gp(convert(preferred[order]), convert(other[order]), monotone=[1, -1])
    assert converted.utility(convert(other)) == pytest.approx(plain.utility(other), abs=1e-5)


A, B, C = [1.0, 0.0], [0.0, 1.0], [0.5, 0.4]
HARD = {
    "repeated items": ([A] * 30 + [B] * 10 + [C], [B] * 30 + [A] * 10 + [C]),
    "a cycle": ([A, B, C], [B, C, A]),
    "no contradiction": rated(lambda x: -x.sum(axis=1), 300, 2, noise=0),
    "all against the declared direction": rated(lambda x: x.sum(axis=1), 100, 2, noise=0),
    "two comparisons": ([A, C], [B, B]),
    "a constant feature": ([[1, 7], [2, 7]], [[3, 7], [4, 7]]),
    "an outlier": ([A, B, C, C], [B, [1e9, 0], A, B]),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_comparisons_give_finite_monotone_utilities(case):
    assert_monotone(learning.fit_gp(*HARD[case], monotone=-1))


def test_notes_name_features_that_the_data_do_not_support():
    wrong = learning.fit_gp(*rated(lambda x: x @ [3, -3], 200, 2), monotone=-1)
    assert len(wrong.notes) == 1 and "opposite direction for x1" in str(wrong)
    assert "x2 never differs" in str(learning.fit_gp(*HARD["a constant feature"], monotone=-1))


def test_shapes_names_and_infinite_features():
    frames = [pd.DataFrame(x, columns=["speed", "cost"]) for x in rated(saturating, 60, 2)]
    learned = learning.fit_gp(frames[0], frames[1][["cost", "speed"]], monotone=1)
    plain = learning.fit_gp(frames[0].values, frames[1].values, monotone=1)
    assert learned.feature_names == ("speed", "cost")
    assert learned.utility({"cost": 0.2, "speed": 0.7}) == plain.utility([0.7, 0.2])
    assert learned.utility(np.zeros((3, 4, 2))).shape == (3, 4)
    assert learned.utility([[-np.inf, 0], [-np.inf, np.inf]]).tolist() == [-np.inf] * 2
    with pytest.raises(ValueError, match="lack cost"):
        learned.utility(frames[0][["speed"]])
    with pytest.raises(ValueError, match="2 columns"):
        learned.utility([1, 2, 3])


@pytest.mark.parametrize(
    ("preferred", "other", "options", "message"),
    [
        ([A], [A, B], {}, "same shape"),
        ([], [], {}, "one or more rows"),
        ([A], [A], {}, "the same in every"),
        ([[np.nan, 1]], [B], {}, r"preferred\[0, 0\] is missing"),
        ([A], [[0, np.inf]], {}, r"other\[0, 1\] is infinite"),
        ([A, C], [B, B], {"monotone": [1, 2]}, "monotone must be"),
        ([A, C], [B, B], {"monotone": [1, 1, 1]}, "monotone must have length 2"),
        ([A, C], [B, B], {"monotone": {"y": 1}}, "the features are"),
        ([A, C], [B, B], {"feature_names": ["a", "a"]}, "different names"),
        ([A, C], [B, B], {"bounds": [(0, 0.5), (0, 1)]}, "hold all the data"),
        (np.ones((2, 31)), np.zeros((2, 31)), {}, "up to 30 features"),
    ],
)
def test_bad_comparisons_are_named(preferred, other, options, message):
    with pytest.raises(ValueError, match=message):
        learning.fit_gp(preferred, other, **{"monotone": 1, **options})


@pytest.mark.parametrize("fit", [learning.fit_gp, learning.fit_bayes])
@pytest.mark.parametrize("choices", [["A"], ["same"] * 3, ["same", "B", "skip"]])
def test_one_answer_or_only_ties_is_refused(fit, choices):
    first, second = np.random.default_rng(0).random((2, len(choices), 2))
    data = learning.Comparisons.from_choices(first, second, choices, ["a", "b"])
    for arguments in ([data], [data.preferred, data.other]):
        with pytest.raises(ValueError, match="at least 2 answers that prefer one side"):
            fit(*arguments, monotone=-1)


def test_a_utility_keeps_the_names_and_the_problem_of_its_comparisons(tmp_path):
    sides = rated(saturating, 30, 2)
    data = learning.Comparisons(*sides, ("a", "b"), problem_id="rig")
    learning.fit_gp(data, monotone=1).save(tmp_path / "utility.json")
    loaded, plain = learning.load(tmp_path / "utility.json"), learning.fit_gp(*sides, monotone=1)
    assert (loaded.feature_names, loaded.problem_id, plain.problem_id) == (("a", "b"), "rig", "")
    assert loaded.utility(sides[0]) == pytest.approx(plain.utility(sides[0]))


def test_ratings_give_a_monotone_index_in_their_own_units():
    rng = np.random.default_rng(0)
    features, fresh = rng.random((2, 240, 2))
    ratings = 20 + 10 * saturating(features) + rng.normal(0, 2, 240)
    learned = learning.fit_ratings(features, ratings, monotone=1)
    assert np.sqrt(np.mean((learned.utility(fresh) - 20 - 10 * saturating(fresh)) ** 2)) < 2
    assert learned.noise == pytest.approx(2, rel=0.3)
    assert_monotone(learned)
    costs = learning.fit_ratings(features, -ratings, monotone=1, higher_is_better=False)
    assert costs.utility(fresh) == pytest.approx(learned.utility(fresh))
    with pytest.raises(ValueError, match="all the same"):
        learning.fit_ratings(features, np.ones(240), monotone=1)


def test_saved_utilities_come_back_the_same(curved, tmp_path):
    free = learning.fit_gp(*rated(saturating, 50, 2), monotone=[1, 0])
    for utility in (curved, free, LinearUtility.of_costs({"a": 1, "b": 2})):
        utility.save(tmp_path / "utility.json")
        loaded = learning.load(tmp_path / "utility.json")
        points = np.random.default_rng(0).normal(size=(50, 2))
        assert loaded.utility(points) == pytest.approx(utility.utility(points), abs=1e-9)
        assert loaded.to_dict() == utility.to_dict()
    assert [path.name for path in tmp_path.iterdir()] == ["utility.json"]


VERSION_1 = """{"format": "controltune utility", "version": 1, "feature_names": ["iae_1", "iae_2"],
"monotone": [-1, 0], "noise": 0.5, "notes": [], %s}"""
LINEAR = '"kind": "linear", "weights": [0.75, -0.25]'


def test_a_version_1_linear_utility_opens(tmp_path):
    (path := tmp_path / "utility.json").write_text(VERSION_1 % LINEAR)
    loaded = learning.load(path)
    assert loaded.utility([1, 2]) == pytest.approx(-1.25)
    assert "iae_2" in str(loaded)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("choice,x_A", "not JSON"),
        ("[1]", "not a saved controltune utility"),
        ('{"format": "controltune LPV model"}', "but a controltune LPV model"),
        ((VERSION_1 % LINEAR).replace('n": 1', 'n": 3'), "later release"),
        (VERSION_1 % '"kind": "linear"', "lacks 'weights'"),
        (VERSION_1 % '"kind": "linear", "weights": [1]', "weights must have length 2"),
    ],
)
def test_other_files_are_refused(text, message, tmp_path):
    (path := tmp_path / "utility.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        learning.load(path)


def test_saving_never_replaces_another_kind_of_file(tmp_path):
    (path := tmp_path / "choices.csv").write_text("choice\nA\n")
    with pytest.raises(FileExistsError, match="not overwritten"):
        LinearUtility.of_costs({"a": 1, "b": 2}).save(path)
    assert path.read_text() == "choice\nA\n"


def test_plots_and_json(curved):
    assert [panel.get_xlabel() for panel in curved.plot()] == ["x1", "x2"]
    assert curved.plot_contours(("x2", 0)).get_xlabel() == "x2"
    assert json.loads(json.dumps(curved.to_dict(), allow_nan=False))["kind"] == "gp"
