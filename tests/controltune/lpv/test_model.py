import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from controltune import lpv
from oocopula.learning.gaussian_process import fit_regression

BOUNDS = np.array([(800.0, 2000.0), (0.0, 0.5)])
KERNELS = ["matern", "squared-exponential"]


def place(unit):
    return BOUNDS[:, 0] + np.asarray(unit) * (BOUNDS[:, 1] - BOUNDS[:, 0])


def truth(point):
    a, b = (point - BOUNDS[:, 0]) / (BOUNDS[:, 1] - BOUNDS[:, 0])
    return np.array([[0.7 + 0.15 * np.sin(4 * a + b), 0.1, 1 + a * b], [0.0, 0.5 * b, np.exp(-a)]])


def measured(point, rng, error=0.005):
    errors = error * rng.uniform(0.5, 2, (2, 3))
    return lpv.LocalModel.from_joined(rng.normal(truth(point), errors), errors)


def fitted(count=12, seed=0, **options):
    rng = np.random.default_rng(seed)
    points = place(rng.random((count, 2)))
    return lpv.fit(points, [measured(p, rng) for p in points], bounds=BOUNDS, **options)


GRID = place(np.stack(np.meshgrid(*[np.linspace(0, 1, 21)] * 2), axis=-1).reshape(-1, 2))


def gram(kernel, lengthscales, first, second):
    r = np.linalg.norm((first[:, None] - second) / lengthscales, axis=-1)
    if kernel == "matern":
        return (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)
    return np.exp(-(r**2) / 2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_posterior_is_equation_4_6(kernel):
    model = fitted(kernel=kernel, lengthscales=[500, 0.3], amplitudes=0.2)
    values, errors = np.transpose([(m.B[1, 0], m.B_se[1, 0]) for m in model.local_models])
    constant = model.entries[-1].level_sd ** 2

    def prior(first, second):
        return 0.2**2 * gram(kernel, [500, 0.3], first, second) + constant

    across = prior(GRID, model.points)
    gain = across @ np.linalg.inv(prior(model.points, model.points) + np.diag(errors**2))
    predicted = model.predict(GRID)
    assert predicted.B[:, 1, 0] == pytest.approx(values.mean() + gain @ (values - values.mean()))
    variance = 0.2**2 + constant - np.sum(gain * across, axis=1)
    assert predicted.B_se[:, 1, 0] ** 2 == pytest.approx(variance, rel=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_hyperparameters_are_at_the_posterior_mode(kernel):
    rng = np.random.default_rng(0)
    points, errors = rng.random((25, 2)), np.full(25, 0.02)
    values = rng.normal(np.sin(5 * points[:, 0]) + points[:, 1], errors)
    fit = fit_regression(points, values, errors, kernel=kernel)
    centre = np.log([fit.level_sd / 5, 0.5, 0.5])

    def log_posterior(logs):
        signal = np.exp(2 * logs[0]) * gram(kernel, np.exp(logs[1:]), points, points)
        covariance = signal + fit.level_sd**2 + np.diag(errors**2)
        evidence = stats.multivariate_normal.logpdf(values - fit.level, cov=covariance)
        return evidence + stats.norm.logpdf(logs, centre, [1, 0.7, 0.7]).sum()

    best = np.log([fit.amplitude, *fit.lengthscales])
    steps = 0.05 * np.vstack([np.eye(3), -np.eye(3)])
    assert log_posterior(best) > max(log_posterior(best + step) for step in steps)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(KERNELS), st.floats(1e-3, 0.3))
def test_lemma_4_1_and_theorem_4_1(seed, kernel, error):
    before, rng = fitted(8, seed, kernel=kernel), np.random.default_rng(seed + 1)
    unit = rng.random((1, 2))
    local = measured(point := place(unit[0]), rng, error)
    after = before.add(point, local)
    errors, probes = local.joined()[1], rng.random((30, 2))
    for old, new, se in zip(before.entries, after.entries, errors.ravel(), strict=True):
        fall = old.predict(probes)[1] - new.predict(probes)[1]
        lemma = old.variance_reduction(probes, unit, np.array([se]))[:, 0]
        assert lemma == pytest.approx(fall, rel=1e-5, abs=1e-12)
    assert np.all(after.predict(point).joined()[1] <= errors * (1 + 1e-6))
    refitted = lpv.fit(after.points, after.local_models, bounds=BOUNDS, kernel=kernel)
    assert refitted.uncertainty(point) <= np.sum(errors**2)


def test_intervals_cover_a_known_plant():
    expected = np.array([truth(point) for point in GRID])
    inside = []
    for seed in range(12):
        values, errors = fitted(16, seed).predict(GRID).joined()
        inside.append(np.abs(values - expected) < 1.96 * errors)
    assert 0.93 < np.mean(inside) < 0.995


def test_volume_is_the_integral_of_the_criterion():
    model = fitted()
    first, second = (np.linspace(*ends, 41) for ends in BOUNDS)
    points = np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)
    values = model.uncertainty(points).reshape(41, 41)
    integral = integrate.simpson(integrate.simpson(values, x=second), x=first)
    assert model.uncertainty_volume() == pytest.approx(integral, rel=0.01)
    local = model.predict(GRID[7])
    assert model.uncertainty(GRID[7]) == pytest.approx(
        (local.A_se**2).sum() + (local.B_se**2).sum()
    )


def test_next_points_beat_a_grid_search():
    model = fitted()
    assert model.uncertainty(model.next_point()) >= 0.999 * model.uncertainty(GRID).max()
    typical = lpv.LocalModel.from_joined(np.zeros((2, 3)), np.full((2, 3), 0.006))

    def volume_after(point):
        return model.add(point, typical).uncertainty_volume()

    best = min(map(volume_after, GRID[::8]))
    assert volume_after(model.next_point("volume")) < 1.02 * best
    assert volume_after(model.next_point("volume", candidates=GRID[::8])) < 1.02 * best


def test_learner_resumes_and_reduces_the_error(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "plant.json"
    learner = lpv.ActiveLearner(BOUNDS, path=path)
    for _ in range(16):
        point = learner.ask()
        assert lpv.ActiveLearner(BOUNDS, path=path).ask() == pytest.approx(point)
        learner.tell(point, measured(point, rng))
    expected = np.array([truth(point) for point in GRID])

    def error(model):
        return np.sqrt(np.mean((model.predict(GRID).joined()[0] - expected) ** 2))

    assert error(learner.model) < 0.7 * np.mean([error(fitted(16, seed)) for seed in range(5)])
    with pytest.raises(ValueError, match="outside the bounds"):
        learner.tell([0, 0], measured(point, rng))
    assert len(learner) == len(lpv.load(path).points) == 16
    with pytest.raises(ValueError, match="other bounds"):
        lpv.ActiveLearner(2 * BOUNDS, path=path)


def test_learner_keeps_to_its_candidates():
    rng, learner = np.random.default_rng(0), lpv.ActiveLearner(BOUNDS, candidates=GRID, initial=2)
    for _ in range(4):
        point = learner.ask()
        assert point.tolist() in GRID.tolist()
        learner.tell(point, measured(point, rng))


def test_exact_repeated_and_single_experiments():
    exact = lpv.LocalModel([[0.5]], [[0.0]], [[0.0]], [[0.0]])
    model = lpv.fit([0.2, 0.2, 0.9], [exact] * 3, bounds=(0, 1))
    assert pytest.approx(0.5) == model.predict(0.2).A and model.predict(0.2).B == 0
    assert 0 <= model.next_point("volume")[0] <= 1
    assert lpv.fit([0.1], [exact], bounds=(0, 1)).predict(1).A_se > 0.1


def test_bad_experiments_are_named():
    local = measured(GRID[0], np.random.default_rng(0))
    other = lpv.LocalModel([[0.5]], [[1]], [[0.1]], [[-0.1]])
    for points, models, bounds, message in [
        (GRID[:2], [local], BOUNDS, "2 points but 1"),
        (GRID[:1], [local], BOUNDS.T, "low < high"),
        ([[1, 2, 3]], [local], BOUNDS, "2 coordinate"),
        (GRID[:1], [other], BOUNDS, "negative standard error"),
        (GRID[:2], [local, ([[1]],) * 4], BOUNDS, "differ in"),
    ]:
        with pytest.raises(ValueError, match=message):
            lpv.fit(points, models, bounds=bounds)
    with pytest.raises(TypeError, match="must have A, B, A_se and B_se"):
        lpv.fit(GRID[:1], [(local.A, local.B)], bounds=BOUNDS)


def test_saved_model_comes_back_the_same(tmp_path):
    model = fitted()
    model.save(tmp_path / "plant.json")
    loaded = lpv.load(tmp_path / "plant.json")
    assert loaded.predict(GRID[5]).to_dict() == model.predict(GRID[5]).to_dict()
    assert "12 experiment(s)" in str(loaded)


def test_two_learners_on_one_file_lose_no_experiment(tmp_path):
    first, second = (lpv.ActiveLearner([(0, 1)], path=tmp_path / "plant.json") for _ in range(2))
    for point, learner in (0.1, first), (0.5, second), (0.9, first):
        learner.tell(point, lpv.LocalModel([[point]], [[1]], [[0.01]], [[0.01]]))
    assert lpv.load(tmp_path / "plant.json").points.ravel().tolist() == [0.1, 0.5, 0.9]


def test_a_prediction_becomes_a_tuning_problem():
    local = fitted().predict([1500, 0.2])
    problem = local.tuning_problem(x0=[1, 0], steps=50)
    A, B = problem.sample_plants(5000, seed=0)
    assert np.array_equal(problem.A, local.A) and np.array_equal(problem.B, local.B)
    assert A.std(axis=0) == pytest.approx(local.A_se, rel=0.05)
    assert B.std(axis=0) == pytest.approx(local.B_se, rel=0.05)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_plots(size):
    rng = np.random.default_rng(0)
    models = [measured(point, rng) for point in GRID[:4]]
    model = lpv.fit(rng.random((4, size)), models, bounds=[(0, 1)] * size)
    assert model.plot(labels=["$peed$", "fuel"]).get_xlabel() == r"\$peed\$"
    ax = model.plot(("B", 1, 0))
    assert (ax.get_ylabel() if size == 1 else ax.get_zlabel()) == "B[1, 0]"
    ax.figure.canvas.draw()
