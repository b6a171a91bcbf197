"""Measured loads and the working point, from a log to the problem that is tuned."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import controltune as ct
from controltune import lpv
from controltune.commands import main
from validation.logs import KnownChannels

PLANT = KnownChannels([[([12], [8, 1], 1), ([4], [15, 1], 6)]])
Y, U = PLANT.log(300, np.random.default_rng(0), noise=0.02)
TABLE = pd.DataFrame({"level": Y[:, 0], "valve": U[:, 0], "feed": U[:, 1] + 5})


@pytest.fixture(scope="module")
def model():
    return lpv.identify(y=TABLE[["level"]], u=TABLE[["valve", "feed"]], measured="feed")


def test_a_load_is_one_more_column_and_the_working_point_is_a_steady_state(model):
    assert model.measured == (False, True)
    assert np.ravel(model.numerator) == pytest.approx([12, 4], rel=0.03)
    assert model.u0 == pytest.approx(TABLE[["valve", "feed"]].mean())
    assert model.y0 == pytest.approx([50 + (model.u0 - [2, 7]) @ [12, 4]], abs=0.02)
    assert "feed (measured) -> level" in str(model)


def test_the_problem_is_in_deviations_or_in_the_plants_units(model):
    task = {"duration": 60, "noise": 0, "horizon": 15}
    y0, (valve, feed) = model.y0[0], model.u0
    deviations = model.tracking_problem(setpoint=1, measured_load={30: 0.1}, u_max=0.2, **task)
    units = model.tracking_problem(
        setpoint=y0 + 1,
        measured_load={30: feed + 0.1},
        u_max=valve + 0.2,
        y0=model.y0,
        u0=model.u0,
        **task,
    )
    first, second = (problem.simulate(1, 1) for problem in (deviations, units))
    assert second.y - y0 == pytest.approx(first.y, abs=1e-6)
    assert second.u - valve == pytest.approx(first.u, abs=1e-6)
    assert first.u[-1] == pytest.approx([(1 - 0.4) / 12], rel=0.15)


def test_the_command_writes_a_problem_with_both(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("a.csv", index=False)
    command = "identify a.csv --outputs level --inputs valve --measured feed --problem a.toml"
    assert main([*command.split(), "--save", "a.json"]) == 0
    assert lpv.load("a.json").measured == (False, True)
    written = tomllib.loads((tmp_path / "a.toml").read_text())
    assert written["model"]["measured"] == [False, True]
    assert written["model"]["u0"] == pytest.approx(model.u0, abs=1e-3)
    response = ct.TrackingProblem.from_toml("a.toml").simulate(1, 1, seed=0)
    assert response.y[0] == pytest.approx(model.y0, abs=0.01)
    assert response.y[-1] == pytest.approx(written["task"]["setpoint"], abs=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_a_load_too_slow_to_tell_from_an_integrator_leaves_a_plant_that_can_be_held(seed):
    slow = KnownChannels([[([12], [8, 1], 1), ([60], [600, 1], 2)]])
    y, u = slow.log(200, np.random.default_rng(seed), hold=20)
    model = lpv.identify(y=y, u=u, measured=[False, True])
    assert model.denominator[0][1][-1] == 1
    assert u.min() <= model.u0.min() and model.u0.max() <= u.max()


@pytest.mark.parametrize(
    ("measured", "message"),
    [
        ("steam", "names 'steam'"),
        ([True], "for each of"),
        ([1], "True or"),
        ([True] * 2, "none to"),
    ],
)
def test_bad_loads_are_named(measured, message):
    with pytest.raises(ValueError, match=message):
        lpv.identify(y=Y, u=U, measured=measured)
