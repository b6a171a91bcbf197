"""Problems, their files, `tune`, the fleet test and the commands, on the crane's sizes."""

import json

import control
import numpy as np
import pytest

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES

CRANE = FILES["crane"].read_text()
SMALL = {"budget": 4000, "seed": 0}


def crane(tmp_path, *edits):
    text = CRANE
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "problem.toml").write_text(text)
    return ct.TuningProblem.from_toml(tmp_path / "problem.toml")


def lags(**options):
    """Four first-order lags in a chain."""
    A, B = 0.8 * np.eye(4) + 0.2 * np.eye(4, k=1), np.eye(4)[:, 3:] / 5
    defaults = {"x0": [1, 0, 0, 0], "steps": 60, "uncertainty": ct.GaussianPlants(relative=0.02)}
    return ct.TuningProblem(A, B, [1, 0, 0, 0], **(defaults | options))


@pytest.fixture(scope="module")
def tuned():
    return ct.tune(ct.TuningProblem.from_toml(FILES["crane"]), **SMALL)


def test_the_tightest_threshold_holds_on_a_fleet_and_the_words_round_up(tuned):
    fleet = ct.fleet_test(tuned.problem, tuned, size=3000, threshold=tuned.threshold)
    assert tuned.certified
    assert fleet.passed / 3000 > 0.87
    assert fleet.passed == np.sum(fleet.costs <= tuned.threshold)
    printed = float(tuned.statement.split("at most ")[1].split()[0])
    assert tuned.threshold <= printed < 1.001 * tuned.threshold


def test_the_tuned_controller_reproduces_the_simulation_on_an_independent_plant(tuned):
    problem, controller = tuned.problem, tuned.controller()
    A, B = (stack[0] for stack in problem.sample_plants(1, seed=3))
    plant, x, u = control.ss(A, B, np.eye(4), 0).sample(0.1), problem.x0, [0]
    for _ in range(problem.steps):
        u = controller.step(x, u)
        x = plant.A @ x + plant.B @ u
    np.testing.assert_allclose(x, problem.simulate(tuned, A, B).x[-1], atol=1e-8)


def test_an_easy_threshold_is_certified_and_an_impossible_one_is_not():
    easy, impossible = (ct.tune(lags(), threshold=limit, **SMALL) for limit in (40, 1))
    assert (easy.certified, easy.exit_status) == (True, 0)
    assert easy.tests < 100
    assert (impossible.certified, impossible.exit_status) == (False, 1)
    assert str(impossible).startswith("NOT certified")
    assert "within reach" in str(impossible)


def test_plants_that_certify_are_never_used_to_choose():
    drawn = []

    def sampler(rng):
        drawn.append(1 + 0.1 * rng.normal())
        return nominal.A, drawn[-1] * nominal.B

    nominal = lags()
    problem = lags(uncertainty=sampler)
    drawn.clear()
    result = ct.tune(problem, **SMALL)
    ct.fleet_test(problem, result, size=500, seed=0)
    assert len(set(drawn)) == len(drawn) > result.tests


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("infeasible", {"state_constraints": ([1, 0, 0, 0], 0.1), "waive": "crossing"}),
        ("diverged", {"uncertainty": [(1.3 * np.eye(4), np.zeros((4, 1)))], "index": "overshoot"}),
        ("unsettled", {"disturbance": [0, 0, 0, 0.5], "u_min": -0.1}),
    ],
)
def test_failures_are_counted_reported_and_never_certified(kind, options):
    result = ct.tune(lags(**options), **SMALL)
    assert not result.certified
    assert result.failures[kind] == result.tests > 0
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["threshold"] == "inf"


@pytest.mark.parametrize("parametrisation", ["diagonal", "givens"])
def test_a_users_index_is_minimised_under_any_parametrisation(parametrisation):
    def effort(response):
        return np.sum(response.y**2) + 0.01 * np.sum(response.u**2)

    problem = lags(index=effort, uncertainty=[(lags().A, lags().B)])
    best = problem.performance([1, 0, 0, 0], 0.01)  # the LQR for this very cost
    result = ct.tune(problem, parametrisation=parametrisation, **SMALL)
    assert best - 1e-6 <= result.threshold < 1.05 * best
    assert "list of 1" in result.statement


def test_gaussian_plants_have_the_deviations_given():
    problem = lags(uncertainty=ct.GaussianPlants(A_sd=0.03, relative=0.05))
    A, B = problem.sample_plants(20_000, seed=0)
    np.testing.assert_allclose(A.std(axis=0), np.hypot(0.03, 0.05 * problem.A), rtol=0.03)
    np.testing.assert_allclose(B.std(axis=0), 0.05 * problem.B, rtol=0.03)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lags(x0=0), "nothing would move"),
        (lambda: lags(duration=3), "either steps or duration"),
        (lambda: lags(uncertainty=ct.GaussianPlants()), "uncertainty is zero"),
        (lambda: lags(uncertainty=[(np.eye(3), np.ones(3))]), "A of plant 1"),
        (
            lambda: lags(uncertainty=lambda _: (np.eye(4), np.random.default_rng().random(4))),
            "all its",
        ),
        (lambda: ct.tune(lags(x0=[0, 1, 0, 0], index="overshoot")), "always 0"),
        (lambda: ct.tune(lags(), probability=90), "give 0.9"),
        (lambda: ct.tune(lags(), probability=0.999999), "budget is too small"),
        (lambda: ct.tune(lags(), threshold=9, probability=0.995, budget=1000), "too small"),
        (lambda: ct.tune(lags(), method="copula"), "threshold must be given"),
    ],
)
def test_bad_problems_and_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_file_may_differ_in_case_encoding_and_line_ends(tmp_path):
    text = CRANE.replace("[model]", "[Model]").replace("x0 =", "X0\xa0=").replace("\n", "\r\n")
    expected = repr(crane(tmp_path).to_dict())
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "saved.toml").write_bytes(text.encode(encoding))
        assert repr(ct.TuningProblem.from_toml(tmp_path / "saved.toml").to_dict()) == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("u_max", "umax"), r"did you mean u_max in \[constraints\]"),
        (("duration", "horizon"), r"did you mean horizon in \[controller\]"),
        (("f = [0.15, 0.15]", ""), "both M and f"),
        (("x0 = [-2, 0, 0, 0]", ""), r"x0 is missing from \[task\]"),
        (("x0 = [-2, 0, 0, 0]", "x0 = [-2 0 0 0]"), "not valid TOML.*line"),
        (("continuous = true", 'continuous = "no"'), "continuous must be"),
        (('"settling_time"', '"settling_time_2"'), "has 1 output"),
    ],
)
def test_mistakes_in_a_file_are_named(tmp_path, edit, message):
    with pytest.raises(ValueError, match=rf"problem\.toml.*{message}"):
        crane(tmp_path, edit)


def test_a_file_can_list_plants_and_name_a_utility(tmp_path):
    ct.preference.THESIS_STEP.save(tmp_path / "taste.json")
    uncertainty = CRANE[CRANE.index("[uncertainty]") : CRANE.index("[performance]")]
    problem = crane(
        tmp_path,
        (uncertainty, "[[uncertainty.plants]]\nB = [0, 0.011, 0, -0.005]\n"),
        ('index = "settling_time"', 'utility = "taste.json"'),
        ("C = [[1, 0, 2, 0]]", "C = [[1, 0, 2, 0], [1, 0, 0, 0]]"),
        ("output_names", "# output_names"),
        ("output_units", "# output_units"),
    )
    assert problem.sample_plants(2)[1][:, 1, 0].tolist() == [0.011, 0.011]
    response = problem.simulate(1, 1e-4)
    metrics = [list(ct.step_metrics(response.t, y).to_dict().values())[:4] for y in response.y.T]
    expected = -ct.preference.THESIS_STEP.utility(np.reshape(metrics, (1, 8)))[0]
    assert problem.performance(1, 1e-4) == pytest.approx(expected)


def test_plots_show_the_data_and_keep_names_as_text(tuned):
    assert tuned.plot_certificate().lines[0].get_ydata()[-1] == tuned.threshold
    assert len(tuned.plot().axes) == 4
    panels = ct.plot_responses(lags(output_names=[r"$\broken$"]), 1, 1, plants=5)
    panels[0].figure.canvas.draw()
    assert len(panels[0].lines) == 6
    assert len(lags().simulate(1, 1).plot()[1].lines) == 1


def test_the_commands_tune_export_and_test_a_fleet(tuned, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["example", "crane"]) == 0
    (tmp_path / "mine.toml").write_text(capsys.readouterr().out)
    tune = ["tune", "mine.toml", "--budget", "4e3", "--seed", "0", "--export", "w.mat", "--json"]
    assert main(tune) == 0
    assert json.loads(capsys.readouterr().out) == tuned.to_dict()
    assert main(tune) == 2
    assert "w.mat exists" in capsys.readouterr().err
    fleet = ["fleet", "mine.toml", "--weights", "w.mat", "--size", "100", "--plot", "fleet.png"]
    assert main(fleet) == 0
    assert "of 100 plants" in capsys.readouterr().out
    assert (tmp_path / "fleet.png").stat().st_size
