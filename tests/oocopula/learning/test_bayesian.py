import numpy as np
import pytest
from scipy import special

from oocopula import learning
from oocopula.learning.utilities import LinearUtility
from oocopula.toolkit.bayes import ConvergenceWarning

UNITS = np.array([1.0, 10.0, 0.1])


@pytest.fixture(scope="module")
def few():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 25, 3)) * UNITS
    return learning.simulate_rater(
        lambda x: x / UNITS @ [0.6, -0.3, -0.1], first, second, noise=0.15, seed=rng
    )


@pytest.fixture(scope="module")
def fitted(few):
    options = {"monotone": [1, -1, 0], "concentration": [2, 3, 1], "seed": 0}
    return learning.fit_bayes(few.preferred, few.other, **options)


def test_posterior_matches_importance_sampling_from_the_prior(few, fitted):
    rng, draws = np.random.default_rng(1), 400_000
    ranges = np.ptp(np.vstack([few.preferred, few.other]), axis=0)
    design = (few.preferred - few.other) * [1, -1, 1] / ranges
    shares = rng.dirichlet([2, 3, 1], draws)
    shares[:, 2] *= rng.choice([-1, 1], draws)
    sharpness = rng.lognormal(0, 1.5, draws)
    total = sharpness[:, None] / np.sqrt(np.mean(design**2))
    likelihood = np.exp(special.log_ndtr(total * shares @ design.T).sum(axis=1))
    likelihood *= np.exp(-((sharpness / 20) ** 2) / 2)
    weights = shares / ranges / np.abs(shares / ranges).sum(axis=1, keepdims=True)
    sampled = fitted.posterior["posterior"]
    for name, prior in (("shares", shares), ("weights", weights)):
        mean = np.average(prior, axis=0, weights=likelihood)
        sd = np.sqrt(np.average((prior - mean) ** 2, axis=0, weights=likelihood))
        assert np.all(np.abs(sampled[name].values.mean(axis=(0, 1)) - mean) < 0.1 * sd)
        assert sampled[name].values.std(axis=(0, 1)) == pytest.approx(sd, rel=0.1)
    assert fitted.convergence.converged


def test_units_do_not_change_the_predictions(few, fitted):
    options = {"monotone": [1, -1, 0], "concentration": [2, 3, 1], "chains": 2, "seed": 0}
    plain = learning.fit_bayes(few.preferred / UNITS, few.other / UNITS, **options)
    chances = plain.probability(few.preferred / UNITS, few.other / UNITS)
    assert fitted.probability(few.preferred, few.other) == pytest.approx(chances, abs=0.02)


def test_recovers_weights_of_very_different_sizes():
    weights = [0.03, 0.02, 0.01, 0.03, 0.05, 0.05, 0.41, 0.4]
    rng = np.random.default_rng(0)
    truth = LinearUtility.of_costs(dict(zip("abcdefgh", weights, strict=True)))
    first, second = rng.random((2, 1500, 8))
    data = learning.simulate_rater(truth.utility, first, second, noise=0.05, seed=rng)
    learned = learning.fit_bayes(data.preferred, data.other, monotone=-1, chains=2, seed=0)
    assert learned.weights.sum() == pytest.approx(1)
    assert learned.weights == pytest.approx(truth.weights, abs=0.025)
    assert learned.noise == pytest.approx(0.05, rel=0.15)
    assert learned.utility(first) == pytest.approx(-first @ learned.weights)
    assert learned.convergence.ess > 1000


@pytest.mark.parametrize("case", ["cycle", "no contradiction"])
def test_hard_comparisons_converge_to_positive_weights(case):
    items = np.random.default_rng(0).random((80, 3))
    items = items[np.argsort(items.sum(axis=1))]
    rows = (items[:3], items[[1, 2, 0]]) if case == "cycle" else (items[:40], items[40:])
    learned = learning.fit_bayes(*rows, monotone=-1, seed=0)
    assert np.all(learned.weights > 0) and learned.convergence.converged


def test_a_short_run_warns_and_repeats_from_its_seed(few):
    options = {"monotone": 0, "draws": 20, "tune": 20, "chains": 2, "seed": 3}
    with pytest.warns(ConvergenceWarning):
        runs = [learning.fit_bayes(few.preferred, few.other, **options) for _ in range(2)]
    assert runs[0].to_dict() == runs[1].to_dict()
    assert "did NOT converge" in str(runs[0])


def test_table_of_weights(fitted):
    frame = fitted.to_frame()
    assert tuple(frame.index) == fitted.feature_names
    assert frame["weight"].between(frame["low"], frame["high"]).all()


def test_plot_and_saved_form(fitted, tmp_path):
    assert [text.get_text() for text in fitted.plot()[0].get_legend().texts] == [
        "posterior",
        "prior",
    ]
    fitted.save(tmp_path / "utility.json")
    loaded = learning.load(tmp_path / "utility.json")
    assert loaded.to_dict() == fitted.to_dict()
    with pytest.raises(ValueError, match="not saved"):
        loaded.plot()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"concentration": 0}, "concentration"), ({"chains": 1}, "chains"), ({"monotone": 2}, "mono")],
)
def test_bad_arguments(few, options, message):
    with pytest.raises(ValueError, match=message):
        learning.fit_bayes(few.preferred, few.other, **{"monotone": 1, **options})
