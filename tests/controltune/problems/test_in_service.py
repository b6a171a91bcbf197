"""Measured loads, working points, preview, zones and resting values, against loops in Python."""

import json
import re

import numpy as np
import pytest
from scipy.io import loadmat

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES
from tests.controltune.problems.test_tracking import task
from tests.files import ROOT

SMALL = {"budget": 1500, "seed": 0}
VARIED = ct.VariedPlants(gain=0.1)


def lags(gains, time_constants, dead_times, step, steps):
    """First-order lags with whole dead times, under `step(k, y)`, which gives all their inputs."""
    gains, decay = np.array(gains, float), np.exp(-1 / np.array(time_constants, float))
    x, u, y = 0 * gains, np.zeros((steps + 20, gains.shape[1])), []
    for k in range(steps):
        y.append(x.sum(axis=1))
        u[k] = step(k, y[-1])
        x = decay * x + (1 - decay) * gains * u[k - np.array(dead_times), np.arange(u.shape[1])]
    return np.array([*y, x.sum(axis=1)]), u[:steps]


def test_the_feed_flow_is_fed_forward_and_its_certificate_holds_in_an_independent_loop():
    result = ct.tune(ct.TrackingProblem.from_toml(FILES["woodberry_feed"]), budget=2000, seed=0)
    rng = np.random.default_rng(0)

    def iae(told):
        mpc, (gain, lag) = result.controller(), rng.uniform(0.85, 1.15, (2, 2, 3))

        def step(k, y):
            feed = 0.3 * (k >= 100)
            return [*mpc.step(y + rng.normal(0, 0.01, 2), [1, 0], told * feed), feed]

        y, _ = lags(
            gain * [[12.8, -18.9, 3.8], [6.6, -19.4, 4.9]],
            lag * [[16.7, 21, 14.9], [10.9, 14.4, 13.2]],
            np.array([[1, 3, 8], [7, 3, 3]]) + (rng.random((2, 3)) < 0.5),
            step,
            200,
        )
        return np.trapezoid(np.abs(y - [1, 0]), axis=0).sum()

    told, untold = ([iae(flag) for _ in range(15)] for flag in (1, 0))
    assert result.certified
    assert np.median(told) < result.threshold < np.median(untold)
    assert result.robustness.input_names == ["reflux", "steam"]


def heater(y0=0.0, u0=0.0, load0=0.0, **options):
    return task(
        ct.Plant.from_lags([[1, 2]], [[6, 10]], [[3, 1]]),
        measured=[True, False],
        y0=y0,
        u0=[load0, u0],
        setpoint={5: y0 + 2, 50: y0 + 1},
        measured_load={30: load0 + 0.5},
        u_min=u0 - 1,
        u_max=u0 + 2,
        y_max=y0 + 2.5,
        steps=80,
        noise=0.01,
        uncertainty=VARIED,
        **options,
    )


@pytest.mark.parametrize(
    "index", ["iae", "overshoot", "settling_time", "input_travel", "peak_move", "load_iae"]
)
def test_a_working_point_changes_nothing_but_the_origin(index):
    plain, moved = heater(index=index), heater(80, 40, -7, index=index)
    first, second = (problem.simulate(1, 2, seed=0) for problem in (plain, moved))
    np.testing.assert_allclose(second.y, first.y + 80, atol=1e-9)
    np.testing.assert_allclose(second.u, first.u + 40, atol=1e-9)
    one, other = (ct.fleet_test(problem, 1, 2, size=20, seed=0) for problem in (plain, moved))
    assert 0 < other.mean == pytest.approx(one.mean)
    assert other.reached == pytest.approx(one.reached)
    assert other.pass_rates == one.pass_rates


def test_exports_carry_the_names_the_units_and_the_working_point(tmp_path):
    labels = {"input_names": ["air", "power"], "input_units": ["C", "%"], "output_units": "C"}
    result = ct.tune(heater(80, 40, -7, output_names="the oven", **labels), **SMALL)
    assert result.certified
    for suffix in ("json", "mat", "c"):
        result.export(tmp_path / f"oven.{suffix}")
    stored = json.loads((tmp_path / "oven.json").read_text())
    assert (stored["labels"]["input_names"], stored["labels"]["load_units"]) == (["power"], ["C"])
    assert (stored["controller"]["y0"], stored["controller"]["u0"]) == ([80], [40])
    matlab = loadmat(tmp_path / "oven.mat", simplify_cells=True)
    assert matlab["labels"]["output_names"] == "the oven"
    for suffix in ("json", "mat"):
        assert ct.load_controller(tmp_path / f"oven.{suffix}").step(80, 80, -7) == pytest.approx(40)
    assert all(word in (tmp_path / "oven.h").read_text() for word in ("oven_step", "power", "air"))


def test_a_header_is_not_overwritten_and_no_run_is_spent_first(tmp_path, capsys):
    (tmp_path / "mine.h").write_text("mine")
    assert main(["tune", "servo", "--export", str(tmp_path / "mine.c")]) == 2
    assert "mine.h exists" in capsys.readouterr().err
    assert main(["tune", "servo", "--export", str(tmp_path / "it's.c")]) == 2
    assert "leave out quotes" in capsys.readouterr().err
    assert main(["tune", "crane", "--budget", "1000", "--export", str(tmp_path / "crane.c")]) == 0
    assert "the rope's angle" in (tmp_path / "crane.h").read_text()


def test_preview_is_tuned_and_lowers_the_certified_error():
    options = {"setpoint": {20: 1}, "steps": 80, "uncertainty": VARIED, "u_min": -1, "u_max": 1}
    plant = ct.Plant.from_lags(2, 10, 2)
    blind, seeing = (ct.tune(task(plant, preview=n, **options), **SMALL) for n in (0, 8))
    assert seeing.certified
    assert seeing.threshold < 0.6 * blind.threshold
    mpc, wanted = seeing.controller(), (np.arange(100) >= 20)[:, None] * 1.0
    y, _ = lags([[2]], [[10]], [[2]], lambda k, y: mpc.step(y, wanted[k : k + 9]), 80)
    np.testing.assert_allclose(seeing.problem.simulate(seeing).y, y, atol=1e-8)


def test_an_output_with_only_limits_is_left_where_the_set_point_puts_it():
    gains = [[1, 0.5], [0.8, 0.5]]
    limits = {"u_min": -2, "u_max": 2, "y_min": [-np.inf, -5], "y_max": [np.inf, 5]}
    plant = ct.Plant.from_lags(gains, 10, 1)
    result = ct.tune(task(plant, setpoint=[1, np.nan], uncertainty=VARIED, **limits), **SMALL)
    mpc = result.controller()
    y, u = lags(gains, 10, [[1, 1], [1, 1]], lambda _, y: mpc.step(y, [1, np.nan]), 120)
    assert result.certified
    assert y[-1, 0] == pytest.approx(1, abs=1e-3)
    assert 0.5 < y[-1, 1] < 5
    assert np.abs(u[-1]).max() < 1.9


def test_the_surge_tank_of_the_docs_is_certified_and_uses_its_zone(tmp_path):
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "problems.md").read_text(), re.S)
    (tmp_path / "tank.toml").write_text(text)
    result = ct.tune(ct.TuningProblem.from_toml(tmp_path / "tank.toml"), **SMALL)
    mpc, levels, outflows = result.controller(), [50.0], [40.0]
    for inflow in [40] * 10 + [46] * 190:
        outflows.append(mpc.step(levels[-1], np.nan, inflow).item())
        levels.append(levels[-1] + 0.1 * (inflow - outflows[-1]))
    assert result.certified
    assert 55 < max(levels) <= 60
    assert outflows[-1] == pytest.approx(46, abs=0.01)
    # A steady ramp that just fills the tank moves by 0.1 * 6^2 / (2 * 10) in a sample.
    assert 0.17 < np.diff(outflows).max() <= result.threshold < 0.5


def test_a_zone_that_runs_away_is_not_sound():
    tank = ct.Plant.from_polynomials([0.1], [1, 0])
    options = {"y_max": 1, "soft": 1, "u_min": -1, "u_max": 1, "setpoint": None}
    for inflow, sound in ((0.5, 1), (1.5, 0)):
        fleet = ct.fleet_test(task(tank, input_load=inflow, **options), 1, 1, size=5, seed=0)
        assert fleet.robustness.sound == sound


def test_a_spare_input_returns_to_its_resting_value():
    gains, times = [[1, 2]], [[3, 12]]
    options = {"uncertainty": VARIED, "u_min": -2, "u_max": 2, "u_target": [0.2, np.nan]}
    result = ct.tune(task(ct.Plant.from_lags(gains, times, 1), **options), **SMALL)
    mpc = result.controller()
    y, u = lags(gains, times, [[1, 1]], lambda _, y: mpc.step(y, 1), 120)
    assert (result.certified, result.notes) == (True, [])
    assert [*y[-1], *u[-1]] == pytest.approx([1, 0.2, 0.4], abs=0.01)
    (note,) = ct.fleet_test(task(u_target=0.2), 1, 1, size=1).notes
    assert "input 1 ends 0.3 from its resting value" in note


def test_a_design_that_leaves_a_spare_input_away_from_rest_is_not_certified():
    plant = ct.Plant.from_lags([[1, 2]], [[3, 12]], 1)
    frozen = ct.Design(1, [0.1, 1e5])
    plain, resting = (
        ct.fleet_test(task(plant, **options), frozen, size=1).pass_rates["offset"]
        for options in ({}, {"u_target": [0, np.nan]})
    )
    assert (plain, resting) == (1, 0)


def test_a_file_takes_the_same_keys_and_a_study_knows_them(tmp_path):
    text = (
        FILES["woodberry_feed"].read_text().replace("[constraints]", "y0 = [0.1, 0]\n[constraints]")
    )
    (tmp_path / "mine.toml").write_text(text + "[controller]\npreview = 3\nu_target = [nan, 0.1]\n")
    given = {"y0": [0.1, 0], "preview": 3, "u_target": [np.nan, 0.1]}

    def identity(**changes):
        return repr(ct.TrackingProblem.from_toml(FILES["woodberry_feed"], **changes).to_dict())

    assert repr(ct.TrackingProblem.from_toml(tmp_path / "mine.toml").to_dict()) == identity(**given)
    changes = [{}, {"u0": 0.1}, {"measured_load": 1}, *({k: v} for k, v in given.items())]
    assert len({identity(**change) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: task(measured_load=1), "needs measured"),
        (lambda: task(setpoint=None, load=1), "nothing to control"),
        (lambda: task(y0=1), "nothing would move"),
        (lambda: heater(input_names=["power"]), "2 label"),
        (lambda: heater(index="input_travel_2"), "has 1 input"),
        (lambda: ct.tune(task(setpoint=None, y_max=1, load=2, index="iae")), "no set point"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_tanks_in_series_are_sized_by_what_reaches_them():
    gains = np.array([[-0.1, 0, 0.1], [0.1, -0.1, 0]])
    tanks = ct.Plant.from_polynomials(gains[..., None], [1, 0], dead_time=1)
    limits = {"u_min": -2, "u_max": 2, "y_min": -1, "y_max": 1, "setpoint": None}
    problem = task(tanks, measured=[False, False, True], measured_load={10: 0.5}, **limits)
    assert ct.tune(problem, budget=1000, seed=0).certified
