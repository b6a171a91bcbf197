"""The conditions that make `tune` safe by default, against loops stepped in Python."""

import numpy as np
import pytest

import controltune as ct
from controltune.examples import FILES
from controltune.performance.margins import margins_and_noise
from controltune.tuning.designs import Searched
from tests.controltune.problems.test_tracking import task

SMALL = {"budget": 1500, "seed": 0}
NOISY = {"uncertainty": ct.VariedPlants(gain=0.1), "noise": 0.1, "u_min": -1, "u_max": 1}


def drive(mpc, setpoint, noise, delay=1):
    """The plant 2 / (10 s + 1), whose input arrives `delay` samples late."""
    y, u, decay = [0.0], [0.0] * delay, np.exp(-0.1)
    for error in noise:
        u.append(mpc.step(y[-1] + error, setpoint).item())
        y.append(decay * y[-1] + 2 * (1 - decay) * u[-1 - delay])
    return np.array(y), np.array(u[delay:])


def lag(**options):
    return task(ct.Plant.from_lags(2, 10, 1), **{"steps": 80} | options)


def test_noise_moves_an_input_by_no_more_than_its_share_of_the_range():
    noise = 0.1 * np.random.default_rng(0).standard_normal(4000)

    def share(**options):
        result = ct.tune(lag(**NOISY, **options), **SMALL)
        assert result.certified
        return drive(result.controller(), 0, noise)[1].std() / 2, result

    (usual, result), (calm, _) = share(), share(limits={"input_noise": 0.01})
    assert usual == pytest.approx(result.reached["input_noise"], rel=0.06)
    assert result.reached["input_noise"] <= 0.02
    assert calm < 0.0106 < usual


def test_noise_is_judged_only_for_inputs_with_a_range():
    for options in ({"noise": 0.1, "u_max": 1}, {"u_min": -1, "u_max": 1}):
        assert "input_noise" not in ct.fleet_test(lag(**options), 1, 1, size=1).conditions


def test_the_disk_margin_is_set_by_name_and_one_out_of_reach_says_how_near_it_came():
    firm = ct.tune(lag(min_disk_margin=1.2), **SMALL)
    assert firm.certified
    assert firm.robustness.disk_margin == firm.reached["disk_margin"] >= 1.2
    assert "disk margin of at least 1.2" in firm.statement

    # With u = -k x, the poles 2 - k g are stable only for g from 1 / k to 3 / k.
    unstable = {"x0": 1, "steps": 40, "uncertainty": [(2, 1)], "waive": "extra_delay"}
    result = ct.tune(ct.TuningProblem(2, 1, **unstable, min_disk_margin=0.6), **SMALL)
    best = 2 * (3**0.5 - 1) / (3**0.5 + 1)
    assert (result.certified, result.obstacle) == (False, "disk_margin")
    assert result.reached["disk_margin"] == pytest.approx(best, abs=0.01)
    assert f"at least 0.6: it came to {result.reached['disk_margin']:.4g}." in result.statement


@pytest.mark.parametrize("noise", [0, 0.02])
def test_hard_limits_are_judged_with_the_extra_delay_and_the_noise(noise):
    problem, brisk = lag(y_max=1.1, noise=noise), ct.Design(1, 0.2, {"input_drift": 0})
    fleet = ct.fleet_test(problem, brisk, size=200, seed=0)
    errors = noise * np.random.default_rng(0).standard_normal((60 if noise else 1, 80))
    peaks = [drive(problem.controller(brisk), 1, one, delay=2)[0].max() for one in errors]
    over = np.quantile(peaks, 0.9) / 1.1 - 1
    assert fleet.reached["delayed_crossing"] == pytest.approx(over, abs=0.01 if noise else 1e-9)
    assert fleet.pass_rates["crossing"] > 0.9 > fleet.pass_rates["delayed_crossing"]

    def passed(**options):
        eased = lag(y_max=1.1, noise=noise, min_disk_margin=0, **options)
        return ct.fleet_test(eased, brisk, size=50, seed=0).passed

    assert passed() < 25 < passed(limits={"delayed_crossing": over + 0.1})
    assert passed(waive="delayed_crossing") > 40
    assert passed(waive="extra_delay") > 40


def test_the_thesis_problem_has_no_conditions():
    assert ct.fleet_test(ct.airpath.problem(), 1, 1000, size=1).conditions == {}


@pytest.mark.parametrize("name", ["airpath", "woodberry"])
def test_the_search_estimates_margins_as_they_are_measured(name):
    problem = ct.TuningProblem.from_toml(FILES[name])
    family = Searched(problem, "cholesky")
    points = np.random.default_rng(0).uniform(0.3, 0.7, (6, family.box.size))

    def measure(points):
        loops = problem.linear_loops(problem.build(family.designs(points)))
        margins, gains = margins_and_noise(loops, problem.steps)
        return np.column_stack([margins, np.linalg.norm(gains, axis=2)])

    in_full = np.vstack([measure(point[None]) for point in points])
    np.testing.assert_allclose(measure(points), in_full, rtol=0.01)
