import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from statsmodels.tsa.vector_ar.var_model import VAR

from controltune import lpv
from controltune.commands import main

A = np.array([[0.9, 0.1], [-0.05, 0.8]])
B = np.array([[0.5, 0.0], [0.1, 0.3]])
COLUMNS = {"states": ["level", "flow"], "inputs": ["pump", "valve"]}


def experiment(samples=600, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    u = lpv.multisine(samples, [1, 1], 0.3, seed=rng)
    drive = u @ B.T + noise * rng.normal(size=(samples, 2))
    return signal.dlsim((A, np.eye(2), np.eye(2), np.zeros((2, 2)), 1), drive)[1], u


def write_log(path, t, x, u):
    header = "Time (s),level,flow,pump,valve"
    np.savetxt(path, np.column_stack([t, x, u]), delimiter=",", header=header, comments="")
    return path


@pytest.mark.parametrize("offset", [False, True])
def test_matches_a_vector_autoregression(offset):
    x, u = experiment()
    model = lpv.identify(x, u, offset=offset)
    peer = VAR(x, exog=np.roll(u, 1, axis=0)).fit(1, trend="c" if offset else "n")
    assert np.hstack([model.B, model.A]) == pytest.approx(peer.params[offset:].T, abs=1e-12)
    assert np.hstack([model.B_se, model.A_se]) == pytest.approx(peer.stderr[offset:].T)
    assert not model.caution


def test_a_tuning_problem_draws_plants_with_the_estimates_covariance():
    x, u = experiment()
    x[:, 1] += x[:, 0]  # correlates the residuals
    problem = lpv.identify(x, u, sample_time=0.1).tuning_problem(x0=[1, 0], duration=5)
    A, B = pickle.loads(pickle.dumps(problem.sampler))(8000, np.random.default_rng(0))
    drawn = np.cov(np.concatenate([B, A], axis=2).transpose(0, 2, 1).reshape(8000, -1).T)
    peer = np.array(VAR(x, exog=np.roll(u, 1, axis=0)).fit(1, trend="n").cov_params())
    scale = np.sqrt(np.outer(np.diag(peer), np.diag(peer)))
    assert drawn / scale == pytest.approx(peer / scale, abs=0.06)
    assert problem.steps == 50


def test_exact_data_in_very_different_units():
    x, u = experiment(noise=0)
    units = np.array([1e7, 1e-6])
    model = lpv.identify(x * units, u)
    assert model.A * units / units[:, None] == pytest.approx(A, abs=1e-10)
    assert model.simulate([0, 0], u) / units == pytest.approx(x, abs=1e-9)
    assert model.prediction_error(x * units, u).free_run / units == pytest.approx([0, 0], abs=1e-9)
    assert not model.caution


def test_signals_away_from_zero_need_the_offset():
    x, u = experiment()
    assert "biased: fit with offset=True" in lpv.identify(x + 50, u + 3, offset=False).caution
    for offset in (True, None):
        assert pytest.approx(A, abs=0.01) == lpv.identify(x + 50, u + 3, offset=offset).A
    assert not lpv.identify(x, u).offset.any()


def test_sensor_noise_is_noticed_and_corrected():
    x, u = experiment(4000)
    noisy = x + np.random.default_rng(1).normal(0, 0.3, x.shape)
    biased, corrected = (lpv.identify(noisy, u, measurement_noise=m) for m in (False, True))
    assert "measurement_noise=True" in biased.caution and not corrected.caution
    assert np.max(np.abs(biased.A - A) / biased.A_se) > 10
    assert np.max(np.abs(corrected.A - A) / corrected.A_se) < 3
    with pytest.warns(UserWarning, match="not white"):
        lpv.fit([0.5], [biased], bounds=[(0, 1)])
    unasked = lpv.identify(noisy, u)
    assert np.array_equal(unasked.A, corrected.A) and "allows for that" in unasked.caution
    assert np.array_equal(lpv.identify(x, u).A, lpv.identify(x, u, measurement_noise=False).A)


@pytest.mark.parametrize(
    ("samples", "sensor_noise", "trials"), [(8, 0, 300), (200, 0.15, 300), (30_000, 0.04, 30)]
)
def test_intervals_cover_from_tiny_records_to_long_ones(samples, sensor_noise, trials):
    rng, inside = np.random.default_rng(0), []
    for _ in range(trials):
        u, load, sensor = rng.normal(size=(3, samples))
        x = signal.lfilter([0, 1], [1, -0.8], 0.5 * u + 0.3 * load) + sensor_noise * sensor
        values, errors = lpv.identify(x, u).joined()
        inside.append(np.abs(values - [0.8, 0.5]) <= 1.96 * errors)
    assert np.mean(inside, axis=0).min() >= 0.95 - 2.5 * np.sqrt(0.05 / trials)


@pytest.mark.parametrize("level", [0.0, 40.0])
@pytest.mark.parametrize("offset", [False, True])
def test_an_input_that_never_moves_is_named(level, offset):
    x, u = experiment()
    u[:-1, 1] = level  # the last input has no effect on the record
    with pytest.raises(ValueError, match=r"input 2 \(u\[:, 1\]\) never moves"):
        lpv.identify(x, u, offset=offset)


def test_signals_that_move_together_are_named():
    x, u = experiment()
    with pytest.raises(ValueError, match=r"^input 1 .* and input 2 .* fixed linear relation"):
        lpv.identify(x, u[:, [0, 0]] * [1, -3])
    with pytest.raises(ValueError, match=r"^state 2 .* and input 1 .* fixed linear relation"):
        lpv.identify(x, -0.4 * x[:, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, u: (x, u[1:]), "600 and 599"),
        (lambda x, u: (x[:5], u[:5]), "at least 7 steps"),
        (lambda x, u: (x.T, u.T), "a row for each sample"),
        (lambda x, u: (np.where(x == x[7, 1], np.nan, x), u), r"x\[7, 1\] is missing"),
    ],
)
def test_bad_records(change, message):
    with pytest.raises(ValueError, match=message):
        lpv.identify(*change(*experiment()))


def test_log_with_a_gap_and_an_offset(tmp_path):
    x, u = experiment(noise=0)
    kept = np.r_[:200, 230:600]
    log = write_log(tmp_path / "log.csv", 0.5 * kept, x[kept] + 20, u[kept] + 50)
    model = lpv.identify(log, **COLUMNS, hold_out=0.25)
    assert np.hstack([model.A, model.B]) == pytest.approx(np.hstack([A, B]), abs=1e-10)
    assert model.sample_time == 0.5
    assert model.held_out.samples == 142 and model.held_out.free_run.max() < 1e-8
    assert len(model.plot()) == 2


def test_log_errors_name_the_cause(tmp_path):
    x, u = experiment()
    t, path = np.arange(600.0), tmp_path / "log.csv"
    with pytest.raises(ValueError, match="row 4: time must rise"):
        lpv.identify(write_log(path, np.r_[0, 2, 1, t[3:]], x, u), **COLUMNS)
    with pytest.raises(ValueError, match="not evenly sampled"):
        lpv.identify(write_log(path, t**3, x, u), **COLUMNS)
    with pytest.raises(ValueError, match=r"input 2 \(valve\) never moves"):
        lpv.identify(write_log(path, t, x, u * [1, 0]), **COLUMNS)
    with pytest.raises(TypeError, match="name its columns"):
        lpv.identify(path)


def test_command(tmp_path, capsys):
    log = write_log(tmp_path / "log.csv", np.arange(600), *experiment())
    command = ["identify", str(log), "--states", "level", "flow", "--inputs", "pump", "valve"]
    assert main([*command, "--json", "--hold-out", "0.3"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert np.array(result["B"]) == pytest.approx(B, abs=0.02)
    assert result["held_out"]["one_step"] == pytest.approx([0.05, 0.05], rel=0.2)
    assert main([*command, "heater"]) == 2
    assert "no column 'heater'" in capsys.readouterr().err


@given(
    st.integers(16, 500),
    st.lists(st.tuples(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3)), min_size=1, max_size=4),
    st.integers(0, 100),
)
def test_multisine_meets_its_limits_and_is_orthogonal(samples, limits, seed):
    amplitude, slew = np.transpose(limits)
    u = lpv.multisine(samples, amplitude, slew, seed=seed)
    moves = np.diff(np.vstack([0 * u[:1], u, u, 0 * u[:1]]), axis=0)
    load = np.maximum(np.abs(u).max(axis=0) / amplitude, np.abs(moves).max(axis=0) / slew)
    assert np.all((load <= 1) & (load > 0.999))
    scaled = u / np.linalg.norm(u, axis=0)
    assert scaled.T @ scaled == pytest.approx(np.eye(len(limits)), abs=1e-9)


def test_multisine_band_and_crest_factor():
    u = lpv.multisine(1000, 1, band=(0.05, 0.2), seed=0)[:, 0]
    assert np.flatnonzero(np.abs(np.fft.rfft(u)) > 1e-9).tolist() == list(range(50, 201))
    assert 1 / u.std() < 2.1  # random phases give about 3.2
    with pytest.raises(ValueError, match="no frequency for input 2"):
        lpv.multisine(100, [1, 1], band=(0.1, 0.105))
