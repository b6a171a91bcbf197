"""Step tests, which start at rest and are the commonest logs there are."""

import numpy as np
import pandas as pd
import pytest

from controltune import lpv
from validation.logs import KnownChannels, step_test
from validation.studies.identification import gain_interval


def first_order(model):
    assert model.forms == [["first order"]]
    assert not model.refusal
    return model.numerator[0][0][0], model.denominator[0][0][0], model.dead_time[0, 0]


@pytest.mark.parametrize(
    ("before", "step", "gain", "lag", "dead_time"),
    [
        (1, 10, 2, 50, 5),
        (1, -10, 2, 50, 0),
        (2, 10, -2.9, 200, 20),
        (5, -10, -2.9, 10, 133),
        (20, 10, 0.7, 150, 15),
        (50, -10, 1.95, 60, 133),
    ],
)
def test_a_single_step(before, step, gain, lag, dead_time):
    plant = KnownChannels([[([gain], [lag, 1], dead_time)]])
    y, u = step_test(plant, 400, before, step, np.random.default_rng(0))
    model = lpv.identify(y=y, u=u)
    found = first_order(model)
    assert found[:2] == pytest.approx((gain, lag), rel=0.04)
    assert found[2] == pytest.approx(dead_time, abs=1.5)
    low, high = gain_interval(model)
    assert low <= gain <= high and high - low < 0.4 * abs(gain)
    assert [finding.kind for finding in model.findings] in ([], ["untested"])
    assert (model.u0[0], model.y0[0]) == pytest.approx((30 + step / 2, 20 + gain * step / 2), 0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_response_that_comes_only_in_the_held_out_samples_is_not_refused(seed):
    plant = KnownChannels([[([2], [30, 1], 40)]])
    y, u = step_test(plant, 120, 50, 10, np.random.default_rng(seed))
    model = lpv.identify(y=y, u=u)
    assert first_order(model) == pytest.approx((2, 30, 40), rel=0.15)
    assert model.caution


def test_lags_that_no_form_has_are_not_taken_for_a_transient():
    plant = KnownChannels([[([2], np.poly([-1 / 15] * 4) * 15**4, 0)]])
    y, u = step_test(plant, 300, 1, 10, np.random.default_rng(0), noise=0.02)
    assert lpv.identify(y=y, u=u).numerator[0][0][-1] == pytest.approx(2, rel=0.03)


def test_a_slow_noisy_valve_that_steps_back_at_the_end():
    rng, time = np.random.default_rng(0), np.arange(400)
    u = np.interp(time, [1, 9, 370, 378], [0, 10, 10, 0])[:, None]
    y = KnownChannels([[([2], [120, 1], 8)]]).outputs(u) + rng.normal(0, 0.1, u.shape)
    model = lpv.identify(y=y, u=u + rng.normal(0, 0.02, u.shape))
    assert first_order(model) == pytest.approx((2, 120, 8), rel=0.1)


def test_a_plant_that_is_seen_to_move_before_the_step_is_not_taken_to_be_at_rest():
    u = np.repeat([20.0, 0, 10], [200, 90, 350])[:, None]
    y = KnownChannels([[([2], [50, 1], 5)]]).outputs(u)
    y += np.random.default_rng(0).normal(0, 0.1, u.shape)
    assert first_order(lpv.identify(y=y[240:], u=u[240:])) == pytest.approx((2, 50, 5), rel=0.08)


@pytest.mark.parametrize("balance", [30, 28])
def test_a_level_is_held_still_at_its_working_point(balance):
    u = np.repeat([30.0, 35], [50, 150])[:, None]
    y = KnownChannels([[([0.02], [1, 0], 4)]]).outputs(np.r_[u[:10], u] - balance)[10:]
    model = lpv.identify(y=y + np.random.default_rng(0).normal(0, 0.03, u.shape), u=u)
    assert model.forms == [["integrator"]]
    assert model.numerator[0][0] == pytest.approx([0.02], rel=0.05)
    assert model.u0 == pytest.approx([balance], abs=0.2)


@pytest.mark.parametrize("before", [0, 10])
@pytest.mark.parametrize("order", [1, -1])
def test_the_time_may_repeat_at_the_step(tmp_path, before, order):
    time = np.r_[-before:1, 0:300]
    y = 20 - 20 * np.expm1(-np.maximum(time - 5, 0) / 50)
    y += np.random.default_rng(0).normal(0, 0.05, len(y))
    table = pd.DataFrame({"time": 2 * time, "u": 10 * (np.arange(len(y)) > before), "y": y})
    table[::order].to_csv(tmp_path / "log.csv", index=False)
    model = lpv.identify(tmp_path / "log.csv", outputs="y", inputs="u")
    assert model.sample_time == 2
    assert first_order(model) == pytest.approx((2, 100, 10), rel=0.04)


def test_a_clock_that_is_coarser_than_the_samples_is_refused(tmp_path):
    table = pd.DataFrame({"time": np.arange(300) // 2, "u": np.arange(300) % 7, "y": range(300)})
    table.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match="not evenly sampled"):
        lpv.identify(tmp_path / "log.csv", outputs="y", inputs="u")


def test_a_log_that_begins_after_its_step_is_refused_with_the_remedy():
    y = -np.expm1(-np.arange(200) / 30)
    with pytest.raises(ValueError, match=r"never moves.*add a first row"):
        lpv.identify(y=y, u=np.full(200, 10))
