"""Identification from inputs and outputs, against plants that SciPy simulates."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import controltune as ct
from controltune import lpv
from controltune.commands import main
from controltune.identification import kernels
from controltune.identification.channels import FORMS, Channel
from tests.files import RELEASED
from validation.logs import FOURTH_ORDER, LAG, MIXED, SLOW_TAIL, WOOD_BERRY, KnownChannels
from validation.studies.identification import covered, gain_interval


def log(plant=LAG, samples=300, **options):
    return plant.log(samples, np.random.default_rng(0), **options)


def drifting_fits(plant, count):
    rng = np.random.default_rng(0)
    logs = (plant.log(400, rng, drift=0.2) for _ in range(count))
    return [lpv.identify(y=y, u=u, seed=0) for y, u in logs]


@pytest.fixture(scope="module")
def column():
    y, u = log(WOOD_BERRY, 500)
    y[40:43] = np.nan
    outputs = pd.DataFrame(y, columns=['top "$x$"', "bottom"])
    return lpv.identify(y=outputs, u=pd.DataFrame(u, columns=["reflux", "steam"]), sample_time=60)


def check_lag(model, sample_time=1):
    assert model.forms == [["first order"]]
    assert model.numerator[0][0] == pytest.approx([12], rel=0.05)
    assert model.denominator[0][0] == pytest.approx([8 * sample_time, 1], rel=0.08)
    assert model.dead_time[0, 0] == pytest.approx(2.4 * sample_time, abs=0.3 * sample_time)


@pytest.mark.parametrize("form", FORMS[1:], ids=lambda form: form.name)
@pytest.mark.parametrize("log_damping", [-1.0, 0.0, 1.0])
@pytest.mark.parametrize(("lag_share", "dead_time"), [(0.0, 2.3), (0.01, 2.3), (15 / 23, 0.8)])
def test_each_form_responds_as_its_polynomials_do(form, log_damping, lag_share, dead_time):
    channel = Channel(form, (np.log(3.3), 1.2, log_damping)[: 1 + form.lags], lag_share)
    gains, u = np.array([1.5, -4.0])[: form.gains], np.random.default_rng(0).normal(size=(60, 1))
    *polynomials, rounded, _ = channel.transfer(gains, 1)
    assert rounded == dead_time
    known = KnownChannels([[(*polynomials, dead_time)]])
    responses = kernels.regressors(np.array([channel.row]), u.T.copy(), np.zeros(1, bool))[1:]
    assert gains @ responses == pytest.approx(known.outputs(u)[:, 0], abs=1e-7)


def test_wood_berry_is_recovered_in_the_units_of_its_sample_time(column):
    assert column.forms == [["first order"] * 2] * 2
    assert np.ravel(column.numerator) == pytest.approx([12.8, -18.9, 6.6, -19.4], rel=0.04)
    assert np.ravel(column.denominator)[::2] / 60 == pytest.approx([16.7, 21, 10.9, 14.4], rel=0.06)
    assert column.dead_time.ravel() / 60 == pytest.approx([1, 3, 7, 3], abs=0.4)
    assert column.noise == pytest.approx(0.1, rel=0.1)
    assert column.held_out.free_run == pytest.approx(0.1, rel=0.2)
    assert not column.caution
    assert not column.refusal


def test_orders_and_fractional_dead_times_are_found_through_drift():
    y, u = log(MIXED, 600, drift=0.05)
    model = lpv.identify(y=y, u=u, sample_time=1)
    assert [[form.partition(",")[0] for form in row] for row in model.forms] == [
        ["integrator", "second order"],
        ["second order with a zero", "no effect"],
    ]
    assert model.dead_time.ravel() == pytest.approx([2.5, 4.3, 1.6, 0], abs=0.9)
    assert covered(model, MIXED) >= 0.7
    time, responses = (
        np.arange(30.0),
        model.step_responses(np.arange(30.0) + model.draws[0]["dead_time"][0][0]),
    )
    system = (model.draws[0]["numerator"][0][0], model.draws[0]["denominator"][0][0])
    assert responses[0, :, 0, 0] == pytest.approx(signal.step(system, T=time)[1], abs=1e-8)


def test_the_uncertainty_of_a_short_log_has_several_orders_and_dead_times():
    y, u = log(samples=70, noise=0.2)
    draws = lpv.identify(y=y, u=u).draws
    assert len({len(draw["denominator"][0][0]) for draw in draws}) > 1
    assert np.ptp([draw["dead_time"] for draw in draws]) > 1


def test_the_uncertainty_holds_a_plant_of_higher_order_than_any_form():
    models = drifting_fits(FOURTH_ORDER, 6)
    assert np.mean([covered(model, FOURTH_ORDER) for model in models]) >= 0.9
    assert np.subtract(*np.quantile(models[0].step_responses(10), [0.975, 0.025])) < 3
    assert max(len(draw["denominator"][0][0]) for draw in models[0].draws) == 4


def test_the_gains_interval_allows_for_a_slow_tail_that_passes_for_drift():
    intervals = np.array([gain_interval(model) for model in drifting_fits(SLOW_TAIL, 20)])
    assert np.sum((intervals[:, 0] < 12) & (intervals[:, 1] > 12)) >= 16


def test_a_log_without_noise_in_any_units():
    y, u = log(noise=0)
    model = lpv.identify(y=1e6 * y, u=1e6 * u, sample_time=1e-3)
    check_lag(model, 1e-3)
    assert model.numerator[0][0] == pytest.approx([12], rel=1e-4)
    assert not model.caution


@pytest.mark.parametrize("plant", [LAG, SLOW_TAIL, FOURTH_ORDER])
def test_the_gain_stays_in_its_interval_on_a_long_log(plant):
    y, u = log(plant, 12_000)
    low, high = gain_interval(lpv.identify(y=y, u=u))
    assert low < plant.channels[0][0][0][-1] < high < low + 1.5


def test_intervals_cover_on_the_shortest_logs():
    rng, shares = np.random.default_rng(0), []
    for _ in range(8):
        y, u = LAG.log(40, rng, hold=3)
        shares.append(covered(lpv.identify(y=y, u=u), LAG))
    assert np.mean(shares) >= 0.9


@pytest.mark.parametrize("seed", range(3))
def test_an_estimate_lies_within_its_own_intervals(seed):
    # A flexible arm: a lag and two resonances, which no form comes near.
    poles = np.convolve(np.convolve([4, 1], [9, 0.6, 1]), [1.5, 0.3, 1])
    arm = KnownChannels([[([30, 1, 8], poles, 1)]])
    y, u = arm.log(800, np.random.default_rng(seed), noise=0.01, hold=3)
    model = lpv.identify(y=y, u=u)
    low, high = gain_interval(model)
    assert low <= model.numerator[0][0][-1] <= high
    low, high = np.quantile([draw["dead_time"] for draw in model.draws], [0.025, 0.975])
    assert low <= model.dead_time[0, 0] <= high
    assert model.caution


def test_gaps_blanks_and_a_new_level_in_a_log_that_runs_newest_first(tmp_path):
    y, u = log(samples=600, noise=0.05)
    y[300:] += 5
    table = pd.DataFrame({"Time (min)": np.arange(600), "valve": u[:, 0], "level": y[:, 0]})
    table.loc[[50, 51, 400], "level"] = table.loc[90, "valve"] = np.nan
    table.drop(index=[20, 120, 121, *range(250, 300)])[::-1].to_csv(tmp_path / "a.csv", index=False)
    model = lpv.identify(tmp_path / "a.csv", outputs="level", inputs="valve")
    check_lag(model, 60)
    assert model.held_out.free_run[0] < 0.08


def test_a_long_dead_time_is_found_unless_ruled_out():
    y, u = log(KnownChannels([[([12], [8, 1], 45)]]))
    short = lpv.identify(y=y, u=u, max_dead_time=37)
    assert short.caution or short.refusal
    assert lpv.identify(y=y, u=u).dead_time[0, 0] == pytest.approx(45, abs=0.3)


Y, U = log(WOOD_BERRY, 200)


@pytest.mark.parametrize(
    ("y", "u", "message"),
    [
        (Y, U * [1, 0], r"input 2 \(u\[:, 1\]\) never moves"),
        (Y * [0, 1], U, r"output 1 .* never moves"),
        (Y, np.c_[U[:, 0], 3 * U[:, 0] + 1e-4 * Y[:, 0]], "input 1 .* and input 2 .* told apart"),
        (Y, np.c_[U[:, 0], np.arange(200) > 180], "never moves.*smaller hold_out"),
        (Y[:40], U[:40], "too short.*at least 38"),
        (Y[:5], U[:5], "too short"),
        (Y.T, U.T, "a row for each"),
        (Y[1:], U, "one row for each sample"),
        (Y, U * [1, np.nan], "too short.*every input"),
    ],
)
def test_bad_records_are_refused_by_cause(y, u, message):
    with pytest.raises(ValueError, match=message):
        lpv.identify(y=y, u=u)


def under_feedback(setpoint):
    """A lag with gain 2 and two samples of dead time, with a drifting load, under PI control."""
    rng, x, load, integral = np.random.default_rng(0), 0.0, 0.0, 0.0
    y, u = np.zeros((2, len(setpoint)))
    for t, wanted in enumerate(setpoint):
        load = 0.95 * load + rng.normal(0, 0.03)
        y[t] = x + load + rng.normal(0, 0.03)
        integral += 0.08 * (wanted - y[t])
        u[t] = 0.6 * (wanted - y[t]) + integral
        x = 0.9 * x + 0.2 * u[t - 2]
    return {"y": y.round(3), "u": u.round(3)}


def test_a_log_under_feedback_needs_a_moving_set_point():
    with pytest.raises(ValueError, match="follows the outputs"):
        lpv.identify(**under_feedback(np.zeros(500)))
    model = lpv.identify(**under_feedback(np.arange(500) // 50 % 2))
    assert model.numerator[0][0] == pytest.approx([2], rel=0.15)
    assert model.dead_time[0, 0] == pytest.approx(2, abs=0.5)


def test_feedthrough_is_named():
    rng = np.random.default_rng(0)
    u = rng.normal(size=400)
    y = signal.lfilter([0.001, -0.001], [1, -0.0067], u)
    with pytest.raises(ValueError, match="the plant has feedthrough"):
        lpv.identify(y=y, u=u)
    noisy = y + rng.normal(0, 1e-4, 400)
    assert "feedthrough" in lpv.identify(y=noisy, u=u).caution
    assert not lpv.identify(y=noisy[:-1], u=u[1:]).refusal


@pytest.mark.parametrize("highest", [0.01, 0.05, 0.2, 0.45])
def test_a_smooth_input_without_noise_is_not_taken_for_feedback(highest):
    u = lpv.multisine(400, [1, 1], band=(0.002, highest), seed=0)
    model = lpv.identify(y=WOOD_BERRY.outputs(u)[:, 0], u=u)
    assert np.ravel(model.numerator) == pytest.approx([12.8, -18.9], rel=0.01)


def test_states_and_outputs_are_not_mixed():
    for arguments in ({"x": Y, "y": Y, "u": U}, {"y": Y}, {"x": Y, "u": U, "max_dead_time": 3}):
        with pytest.raises(TypeError):
            lpv.identify(**arguments)


@pytest.mark.parametrize("hold_out", [0, 0.25])
def test_a_model_of_noise_is_refused(hold_out, tmp_path):
    noise, u = np.random.default_rng(1).normal(size=200), U[:, 0]
    outputs, states = (lpv.identify(u=u, hold_out=hold_out, **{key: noise}) for key in "yx")
    for make in (
        lambda: outputs.tracking_problem(setpoint=1, duration=50),
        lambda: outputs.write_problem(tmp_path / "a.toml"),
        lambda: states.tuning_problem(x0=[1], steps=50),
    ):
        with pytest.raises(ValueError, match="no better than a constant"):
            make()
    assert "cannot be tuned on" in " ".join(str(states).split())


def test_an_unstable_plant_logged_under_feedback_is_not_refused():
    rng, x, u = np.random.default_rng(0), np.zeros(400), np.zeros(400)
    for t in range(399):
        u[t] = -0.6 * x[t] + rng.normal()
        x[t + 1] = 1.2 * x[t] + u[t] + rng.normal(0, 0.1)
    assert not lpv.identify(x, u, hold_out=0.3).refusal


def test_a_nonlinear_plant_gets_a_caution():
    u = np.repeat(np.r_[np.tile([0, 0.1], 8), np.tile([0.1, 0.3], 3)], 15)[:, None]
    y = LAG.outputs(10 * u**2) + np.random.default_rng(0).normal(0, 0.02, u.shape)
    assert lpv.identify(y=y, u=u).caution


def test_cautions_reach_the_problem_and_its_file(column, tmp_path):
    doubted = replace(column, caution="It is doubted.")
    with pytest.warns(UserWarning, match="doubted"):
        problem = doubted.tracking_problem(setpoint=[1, 0], steps=100, cautions="And worn.")
    assert problem.cautions == ("It is doubted.", "And worn.")
    doubted.write_problem(tmp_path / "a.toml")
    read = ct.TrackingProblem.from_toml(tmp_path / "a.toml")
    assert read.cautions == ("It is doubted.",)
    assert read.labels == problem.labels
    np.testing.assert_equal(read.sampler.to_dict(), problem.sampler.to_dict())
    with pytest.raises(FileExistsError):
        doubted.write_problem(tmp_path / "a.toml")


def test_the_caution_of_a_model_of_states_reaches_the_certificate_and_the_export(tmp_path):
    y, u = log(KnownChannels([[([12], [8, 1], 0)]]), 1000)
    model = lpv.identify(y, u, offset=True)
    with pytest.warns(UserWarning, match="not white"):
        problem = model.tuning_problem(x0=[1], steps=40)
    tuned = ct.tune(problem, budget=2000, seed=0)
    tuned.export(tmp_path / "a.json")
    assert model.caution in tuned.statement
    assert model.caution in (tmp_path / "a.json").read_text()


def test_a_saved_model_is_the_same_model(column, tmp_path):
    column.save(path := tmp_path / "a.json")
    loaded = lpv.load(path)
    assert (loaded.to_dict(), loaded.draws, str(loaded)) == (
        column.to_dict(),
        column.draws,
        str(column),
    )
    np.testing.assert_equal(loaded.logged, column.logged)
    assert loaded.to_frame()["input"].tolist() == ["reflux", "steam"] * 2
    assert loaded.plot()[0].get_ylabel() == r'top "\$x\$"'
    saved = json.loads(path.read_text())
    for change, message in (({"version": 3}, "later release"), ({"draws": []}, "damaged")):
        path.write_text(json.dumps(saved | change))
        with pytest.raises(ValueError, match=message):
            lpv.load(path)


def test_a_model_saved_by_0_2_0_opens_whole(tmp_path):
    path = RELEASED / "0.2.0" / "transfer_model.json"
    model, old = lpv.load(path), json.loads(path.read_text())
    model.save(tmp_path / "again.json")
    new = json.loads((tmp_path / "again.json").read_text())
    assert new["logged"] == old.pop("measured")
    assert {key: new[key] for key in old} == old | {"version": 2}
    assert np.flatnonzero(model.tested).tolist() == list(range(225, 300))
    assert "2 / (9.51 s + 1)" in str(model)
    assert len(model.plot()) == 1
    assert model.tracking_problem(setpoint=1, duration=50).sample_time == 1


def test_importing_loads_nothing_heavy():
    heavy = {"numba", "statsmodels", "matplotlib", "pandas", "scipy.stats"}
    code = f"import sys, controltune.lpv; sys.exit(len({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_command_saves_a_model_and_a_problem(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.hstack(log()), delimiter=",", header="level,valve", comments="")
    command = "identify a.csv --inputs valve --sample-time 2 --save a.json --problem a.toml"
    assert main([*command.split(), "--states", "level"]) == 2
    assert main([*command.split(), "--outputs", "level", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    check_lag(lpv.load("a.json"), 2)
    model = tomllib.loads((tmp_path / "a.toml").read_text())["model"]
    assert model["denominator"] == printed["denominator"]


def test_a_model_over_operating_points_keeps_the_cautions_of_its_experiments(tmp_path):
    local = lpv.LocalModel([[0.5]], [[1]], [[0.01]], [[0.01]])
    with pytest.warns(UserWarning, match="doubted"):
        model = lpv.fit(
            [[0], [1]], [local, replace(local, caution="It is doubted.")], bounds=[(0, 1)]
        )
    model.save(tmp_path / "a.json")
    with pytest.warns(UserWarning, match="doubted"):
        problem = lpv.load(tmp_path / "a.json").predict([0.5]).tuning_problem(x0=[1], steps=20)
    assert problem.cautions == ("In 1 local model(s): It is doubted.",)
