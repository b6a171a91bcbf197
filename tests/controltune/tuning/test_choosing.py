"""The front of an index against a feature, and the page for a design review."""

import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import controltune as ct
from controltune.commands import main

NAME = "<script>alert(1)</script> $a_$ & b"
PLANTS = [(a, b) for a in np.linspace(0.86, 0.94, 10) for b in np.linspace(0.08, 0.12, 10)]
TOML = """
model = { A = [[0.9]], B = [[0.1]] }
task = { x0 = [1], steps = 40 }
uncertainty = { A_sd = 0.01, B_sd = 0.01 }
performance = { index = "iae" }
"""


def lag(**changes):
    task = {"x0": 1, "steps": 40, "index": "iae", "output_names": NAME, "input_names": NAME}
    return ct.TuningProblem(0.9, 0.1, uncertainty=PLANTS, **task | changes)


@pytest.fixture(scope="module")
def front():
    return ct.trade_off(lag(), "input_travel", budget=4000, seed=0)


def pictures(page):
    """The texts in each."""
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    return [" ".join(ElementTree.fromstring(base64.b64decode(one)).itertext()) for one in found]


def test_each_certificate_is_true_in_a_separate_simulation(front):
    table = front.to_frame()
    assert len(table) >= 5 and front.tunings[0].simulations <= 4000
    assert np.all(np.diff(table.threshold) > 0) and np.all(np.diff(table.limit) < 0)
    a, b = np.transpose(PLANTS)
    for tuning, limit in zip(front.tunings, front.limits, strict=True):
        gain = tuning.controller().K.item()
        x = (a + b * gain) ** np.arange(41)[:, None]
        travel = np.abs(np.diff(gain * x[:-1], axis=0, prepend=0)).sum(axis=0)
        met = (np.trapezoid(np.abs(x), axis=0) <= tuning.threshold + 1e-9) & (travel <= limit)
        assert tuning.certified and met.mean() >= 0.9
        assert f"is at most {limit:g}" in tuning.statement


def test_the_margin_rises_along_its_front_even_if_it_was_waived():
    front = ct.trade_off(lag(waive="disk_margin"), "disk_margin", budget=3000, seed=0)
    margins = [tuning.robustness.disk_margin for tuning in front.tunings]
    assert len(margins) >= 5 and np.all(np.diff(front.limits) > 0)
    assert np.all(margins >= front.limits) and "Waived" not in str(front)


def test_a_front_that_cannot_be_certified_says_why():
    front = ct.trade_off(lag(limits={"ise": 1e-3}), "input_travel", budget=3000, seed=0)
    assert front.exit_status == 1 and "NOT certified" in str(front) and "ISE" in str(front)
    assert front.plot().get_legend().texts[0].get_text() == "nothing is certified"


@pytest.mark.parametrize(
    "feature, message",
    [("iae", "the index itself"), ("crossing", "unknown feature"), ("peak_move_2", "1 input")],
)
def test_a_feature_that_cannot_be_traded_is_refused(feature, message):
    with pytest.raises(ValueError, match=message):
        ct.trade_off(lag(), feature)


def test_a_baseline_is_drawn_where_it_performs(front, tmp_path):
    problem = lag()
    baseline = ct.fleet_test(problem, controller=lambda: ct.PID(problem, 3), size=500, seed=0)
    # A proportional loop moves to -3 and comes back.
    (travel, index), *_ = front.plot(baseline=baseline).lines[-1].get_xydata()
    assert travel == pytest.approx(6, rel=1e-3) and index == baseline.quantile
    two = replace(front, tunings=front.tunings[:2], limits=front.limits[:2])
    two.report(tmp_path / "a.html", baseline=baseline)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert len(pictures(page)) == 5 and "baseline, as measured" in pictures(page)[0]
    assert "Certified together" in page and "&lt;PID: gain [3.0]" in page
    with pytest.raises(ValueError, match="another problem"):
        front.plot(baseline=ct.fleet_test(lag(x0=2), 1, 1, size=10))


def test_a_report_stands_alone_and_shows_every_limited_signal(tmp_path):
    problem = lag(slew=2, state_constraints=(-1, 0.3), soft=10, cautions=NAME, state_names="level")
    baseline = ct.fleet_test(problem, controller=lambda: ct.PID(problem, 3), size=50, seed=0)
    ct.tune(problem, budget=1000, seed=0).report(tmp_path / "a.html", baseline=baseline)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "://" not in page
    assert "Certified: with 95%" in page and "may cross its soft limits" in page
    signals, sensitivity = pictures(page)
    assert all(text in signals for text in (f"each move of {NAME}", "level", "limit", "baseline"))
    assert f"|S| at {NAME}" in sensitivity


def test_a_report_replaces_only_a_report(front, tmp_path):
    path = tmp_path / "mine.html"
    path.write_text("<p>Mine")
    with pytest.raises(FileExistsError, match="not a report"):
        front.report(path)
    assert path.read_text() == "<p>Mine"
    assert main(["tune", "servo", "--report", str(tmp_path / "a.pdf")]) == 2


def test_the_command_exports_every_controller(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lag.toml").write_text(TOML)
    options = "--budget 3000 --seed 0 --pid 3 --export a.json --plot a.svg --json"
    assert main(["trade-off", "lag.toml", *options.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    count = len(printed["tunings"])
    assert count >= 5 and printed["baseline"]["passed"] == 10_000
    assert ct.read_design(f"a-{count}.json").R.tolist() == printed["tunings"][-1]["R"]
    assert "baseline, as measured" in (tmp_path / "a.svg").read_text("utf-8")
    assert main(["fleet", "lag.toml", "--weights", "a-1.json", "--size=50", "--report=a.html"]) == 0
    assert len(pictures((tmp_path / "a.html").read_text("utf-8"))) == 2
