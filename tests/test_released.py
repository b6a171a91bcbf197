"""What users stored with the first release opens whole.

The two studies are opened in the tests of studies, and the comparisons in those of the page.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg

import controltune as ct
from controltune.commands import main
from tests.files import RELEASED

FIRST = RELEASED / "0.1.0"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIRST, tmp_path / "released"))


def stored(name):
    return json.loads((FIRST / name).read_text())


def assert_holds(found, expected):
    """Every stored value is found. A later version may add fields."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"version"}:
            assert_holds(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12)
    else:
        assert found == expected


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("lpv_model.json", ct.lpv.load),
        ("lpv_campaign.json", ct.lpv.load),
        ("online_record.json", ct.online.Optimiser.load),
        ("scheduled_controller.json", ct.scheduling.GainScheduledMPC.load),
        ("utility_bayes.json", ct.preference.load),
        ("utility_gp.json", ct.preference.load),
    ],
)
def test_nothing_is_lost_by_loading_and_saving(name, load):
    load(name).save(name)
    assert_holds(json.loads(Path(name).read_text()), stored(name))


def test_the_lpv_model_predicts_by_its_stored_kernel():
    saved, point = stored("lpv_model.json"), [1500, 0.3]
    entry, spans = saved["entries"][0], np.ptp(saved["bounds"], axis=1)
    scaled = np.vstack([saved["points"], point]) / spans / entry["lengthscales"]
    r = np.sqrt(5) * np.linalg.norm(scaled[:, None] - scaled, axis=-1)
    prior = entry["amplitude"] ** 2 * (1 + r + r**2 / 3) * np.exp(-r) + entry["level_sd"] ** 2
    values, errors = (np.array([m[k][0][0] for m in saved["local_models"]]) for k in ("A", "A_se"))
    weights = np.linalg.solve(prior[:-1, :-1] + np.diag(errors**2), prior[-1, :-1])
    local = ct.lpv.load("lpv_model.json").predict(point)
    assert local.A[0, 0] == pytest.approx(entry["level"] + weights @ (values - entry["level"]))
    assert local.A_se[0, 0] ** 2 == pytest.approx(prior[-1, -1] - weights @ prior[-1, :-1], 1e-4)


def test_the_campaign_goes_on():
    saved = stored("lpv_campaign.json")
    learner = ct.lpv.ActiveLearner(saved["bounds"], path="lpv_campaign.json")
    point = learner.ask()
    learner.tell(point, learner.model.predict(point))
    assert ct.lpv.load("lpv_campaign.json").points.tolist() == [*saved["points"], point.tolist()]


def test_the_online_record_goes_on():
    saved, tuner = stored("online_record.json"), ct.online.Optimiser.load("online_record.json")
    assert tuner.ask()["Q"] == pytest.approx(linalg.expm(-0.2 * np.array(saved["direction"]["Q"])))
    assert main(["online", "online_record.json", "--cost", "2.5"]) == 0
    progress = ct.online.Optimiser.load("online_record.json").progress()
    assert progress.costs.tolist() == [3.2, np.inf, 2.5]
    assert progress.best["Q"] == pytest.approx(tuner.ask()["Q"])


def test_the_utilities_score_by_their_stored_fields():
    linear = ct.preference.load("utility_bayes.json")
    assert linear.utility(-np.eye(3)) == pytest.approx(stored("utility_bayes.json")["weights"])

    saved = stored("utility_gp.json")
    (low, high), bends, correction = (
        np.transpose(saved["bounds"]),
        saved["bends"],
        saved["correction"],
    )
    z = np.log1p(np.expm1(bends) * 0.75) / bends
    distances = np.sum(((z - correction["centres"]) / correction["lengthscales"]) ** 2, axis=1)
    smooth = np.exp(-distances / 2) @ correction["coefficients"]
    expected = saved["level"] + z @ saved["coefficients"] + (1 - saved["a"]) * smooth
    learned = ct.preference.load("utility_gp.json")
    assert learned.utility(0.75 * low + 0.25 * high) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["weights.json", "weights.mat"])
def test_exported_weights_start_an_online_tuning(name):
    assert main(["online", "new.json", "--start", name]) == 0
    start = ct.online.Optimiser.load("new.json").ask()
    for key in "QR":
        assert np.ravel(start[key]) == pytest.approx(np.ravel(stored("weights.json")[key]), abs=0)


def test_the_problem_file_gives_the_stored_performance():
    problem, saved = ct.TuningProblem.from_toml("crane.toml"), stored("weights.json")
    nominal = problem.performance(saved["Q"], saved["R"], problem.A, problem.B)
    assert nominal == pytest.approx(saved["nominal"], rel=0.05)
