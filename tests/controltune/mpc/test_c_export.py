"""The C export, compiled with warnings as errors, against Python's moves."""

import os
import re
import subprocess

import numpy as np
import pytest

import controltune as ct
from controltune.examples import FILES
from controltune.mpc.c_export import c_files
from tests.controltune.mpc.loops import EVERY_FEATURE, WIDE, follow
from tests.files import RELEASED
from validation.c_controller import VARIABLE, Builder, CController, daqp_sources

SINGLE = "-DDAQP_SINGLE_PRECISION"
PRECISIONS = (), (SINGLE,)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if daqp_sources() is None:
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent(f"{VARIABLE} must name the folder of DAQP's source distribution")
    builder = Builder(tmp_path_factory.mktemp("c"))

    def compile_export(controller, inputs, flags=(), stem="oven", name="oven", **labels):
        return CController(builder.build(controller, stem, flags, **labels), name, inputs)

    return compile_export


def assert_same_moves(compiled, controller, calls, in_single=5e-3):
    """To a share of each input's range. A call is a function, its arguments and Python's answer."""
    expected = np.array([u for function, _, u in calls if function == "step"])
    for flags, tolerance in zip(PRECISIONS, (1e-6, in_single), strict=True):
        in_c, found = compiled(controller, expected.shape[1], flags), []
        for function, arguments, _ in calls:
            if function == "step":
                found.append(in_c.step(*arguments))
            else:
                in_c.call(function, *arguments)
        assert np.max(np.abs(found - expected) / np.ptp(expected, axis=0)) < tolerance
        assert in_c.fallbacks == 0
    return expected


def lose(y, rng):
    return np.where(rng.random(len(y)) < 0.15, rng.choice([np.nan, 1e30]), y)


@pytest.mark.parametrize("example", FILES)
def test_every_example_saturates_as_in_python_through_lost_readings(compiled, example):
    problem, rng, calls = ct.TuningProblem.from_toml(FILES[example]), np.random.default_rng(0), []
    weighed, _ = problem.weight_scales()
    weights, model = (weighed**-2, 0.01 * problem.input_scale**-2), problem.model
    mpc = problem.controller(*weights)
    if isinstance(mpc, ct.TrackingMPC):
        least, most = model.u_min, model.u_max
        scenario = problem.draw(1, rng, nominal=True)
        setpoints = np.pad(scenario.setpoint[0], ((0, mpc.preview), (0, 0)), "edge")

        def control(k, y):
            rows = model.y0 + 3 * (setpoints[k : k + mpc.preview + 1] - model.y0)
            load = scenario.measured_load[0, k] if model.loads else model.load0
            arguments = lose(model.y0 + y + scenario.noise[0, k], rng), rows, load
            calls.append(("step", arguments, mpc.step(*arguments)))
            inputs = np.empty(len(model.measured))
            inputs[model.measured], inputs[~model.measured] = (
                load - model.load0,
                calls[-1][2] - model.u0,
            )
            return inputs

        follow(problem.plant, min(problem.steps, 150), control, model.sample_time)
    else:
        least, most = mpc.layout.lower[: model.inputs], mpc.layout.upper[: model.inputs]
        x, u = problem.simulate(*weights).x[0], np.zeros(model.inputs)
        for k in range(min(problem.steps, 150)):  # on its own model, so that predictions are exact
            arguments, u = (lose(x, rng) if k else x, None), mpc.step(x, u)
            calls.append(("step", arguments, u))
            x = mpc.A @ x + mpc.B @ u
    moves = assert_same_moves(compiled, problem.controller(*weights), calls)
    assert np.any(np.isclose(moves, least) | np.isclose(moves, most))


def test_every_feature_works_as_in_python(compiled):
    mpc, twin = (ct.TrackingMPC(WIDE, 1, 1, sample_time=1, **EVERY_FEATURE) for _ in range(2))
    y0, u0, rng = np.array(EVERY_FEATURE["y0"]), EVERY_FEATURE["u0"], np.random.default_rng(1)
    setpoints = y0 + np.array([1, 1, np.nan]) * rng.normal(size=(9, 3)).repeat(20, axis=0)
    calls, u = [], None

    def control(k, y):
        nonlocal u
        if k == 60:
            limits = {"u_max": [1.1, np.inf, 4.2], "y_min": [-np.inf, -np.inf, 39.9]}
            mpc.set_limits(**limits)
            calls.append(("set_limits", (None, limits["u_max"], limits["y_min"], None), None))
        if k == 110:
            mpc.reset(y0 + y, u)
            calls.append(("restart", (y0 + y, u), None))
        load = np.array([2 + 0.3 * np.sin(k / 9)])
        arguments = lose(y0 + y, rng), setpoints[k : k + 4], lose(load, rng), u
        calls.append(("step", arguments, mpc.step(*arguments)))
        u = np.where([False, 30 < k < 50, False], 3.5, calls[-1][2])
        return np.insert(u, 1, load) - u0

    follow(WIDE, 160, control)
    # With every input saturated and the zone out of reach, the target is ill-conditioned.
    assert_same_moves(compiled, twin, calls, in_single=0.05)


def test_an_export_of_the_last_release_becomes_c(compiled):
    mpc, twin = (ct.load_controller(RELEASED / "0.2.0" / "heater.json") for _ in range(2))
    calls = [("step", (y, 5), mpc.step(y, 5)) for y in np.linspace(0, 7, 40)]
    assert_same_moves(compiled, twin, calls)


@pytest.mark.parametrize("flags", [(), (SINGLE,), ("-DOVEN_MAX_ITERATIONS=1",)])
def test_no_signal_and_no_fallback_gives_a_command_outside_the_limits(compiled, flags):
    plant, rng = ct.Plant.from_polynomials([1], [2, -1], 1), np.random.default_rng(0)
    mpc = ct.TrackingMPC(plant, 1, 1, sample_time=1, u_min=39.3, u_max=40.7, u0=40.1, y_max=1)
    in_c, values = compiled(mpc, 1, flags), [np.nan, 0, 1, 40, -300, 1e6, -1e17, 1e308, np.inf]
    signals = [(y, r, None, u) for y, r, u in rng.choice(values, (300, 3))]
    for arguments in signals + [(np.nan, 0, None, 40.7)] * 300:
        assert 39.3 <= in_c.step(*arguments)[0] <= 40.7
    assert in_c.fallbacks > 0
    assert in_c.call("set_limits", 40.6, 40.5, None, None) == 1
    assert in_c.call("set_limits", np.nan, None, None, None) == 1
    in_c.call("reset", 0.5, 39.5)
    assert in_c.step(0.5, 0.5) == pytest.approx(39.5)


def test_a_regulator_with_no_feasible_move_falls_back(compiled):
    mpc = ct.LinearMPC(1, 1, 1, 1, u_min=-1, u_max=1, state_constraints=(1, 1))
    in_c = compiled(mpc, 1)
    assert (in_c.step(5, None), in_c.fallbacks) == (-1, 1)
    assert (in_c.step(0.5, None), in_c.fallbacks) == (pytest.approx(mpc.step(0.5)), 1)


def test_names_stay_text_and_the_stated_memory_is_right(compiled, tmp_path):
    mpc = ct.TrackingMPC(WIDE, 1, 1, sample_time=1, **EVERY_FEATURE)
    labels = {"notes": "*/ int x; /*/ ??/\n#error $name \\", "output_units": ["°C", "*/", "\u202e"]}
    assert compiled(mpc, 3, stem="2 four-é", name="mpc_2_four__", **labels).fallbacks == 0
    with pytest.raises(ValueError, match="quotes"):
        c_files(mpc, 'a"b')

    (tmp_path / "oven.h").write_text(header := c_files(mpc, "oven")[".h"])
    stated = map(int, re.findall(r"about (\d+) bytes", re.sub(r"\n \*", "", header)))
    for flags, size in zip(PRECISIONS, stated, strict=True):
        check = f'#include "oven.h"\nchar fits[(sizeof(oven_controller) - {size}) <= 16 ? 1 : -1];'
        (tmp_path / "size.c").write_text(check)
        subprocess.run(["cc", *flags, "-fsyntax-only", "size.c"], cwd=tmp_path, check=True)
