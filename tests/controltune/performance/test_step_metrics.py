import control
import numpy as np
import pytest

import controltune as ct

T = np.linspace(0, 30, 30001)


@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [([1], [1, 1]), ([4], [1, 0.8, 4]), ([-2, 1], [1, 2, 1]), ([-3, -6], [1, 2, 3, 3])],
)
def test_metrics_match_python_control(numerator, denominator):
    system = control.tf(numerator, denominator)
    peer = control.step_info(system, T)
    y = control.step_response(system, T).outputs
    ours = ct.step_metrics(T, y, final=system.dcgain())
    # python-control rounds to a sample, and gives percentages.
    assert ours.rise_time == pytest.approx(peer["RiseTime"], abs=1e-3)
    assert ours.settling_time == pytest.approx(peer["SettlingTime"], abs=1e-3)
    assert 100 * ours.overshoot == pytest.approx(peer["Overshoot"], abs=1e-6)
    assert 100 * ours.undershoot == pytest.approx(peer["Undershoot"], abs=1e-6)


def test_a_decay_has_its_closed_forms_wherever_time_starts():
    ours = ct.step_metrics(T + 7, 3 * np.exp(-T))
    expected = [np.log(9), np.log(50), 0, 0, 3, 4.5, 3]
    assert list(ours.to_dict().values()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("final", [0.0, "last"])
def test_a_mirrored_response_has_the_same_metrics(final):
    y = np.exp(-T / 2) * (np.cos(3 * T) + np.sin(3 * T))
    assert ct.step_metrics(T, y, final=final) == ct.step_metrics(T, -y, final=final)


@pytest.mark.parametrize(
    "y", [1 + T, 1 - T / 30, np.cos(T), np.cos(T * 10.5 * np.pi / 30), 1 + np.cos(T * np.pi / 6)]
)
def test_ramps_and_oscillations_never_settle_even_if_they_end_at_zero(y):
    assert ct.step_metrics(T, y).settling_time == np.inf


def test_matlab_convention_uses_the_last_sample_and_the_peak_error():
    ours = ct.step_metrics([0, 1, 2, 3], [2, 11, 2, 1], final="last")
    assert ours.settling_time == pytest.approx(2.8)


def test_a_rise_within_one_sample_is_interpolated():
    assert ct.step_metrics([0, 1, 2, 3], [1, 0, 0, 0]).rise_time == pytest.approx(0.8)


def test_a_response_with_no_step_settles_about_its_peak():
    ours = ct.step_metrics([0, 1, 2, 3], [0, 5, 0, 0])
    assert (ours.settling_time, ours.overshoot, ours.peak_error) == pytest.approx((1.98, 0, 5))
    assert ct.step_metrics(T, 0 * T).settling_time == 0


def test_a_broken_response_fails_every_metric():
    assert set(ct.step_metrics([0, 1, 2], [1, np.nan, 0]).to_dict().values()) == {"inf"}


@pytest.mark.parametrize(
    ("t", "y", "options", "message"),
    [
        ([0, 1, 1], [1, 0, 0], {}, "increasing"),
        ([0], [1], {}, "two or more"),
        ([0, 1, 2], [1, 0], {}, "each of the 3 times"),
        ([0, 1], [1, 0], {"final": "end"}, "final"),
        ([0, 1], [1, 0], {"band": 2}, "give 0.02"),
    ],
)
def test_bad_arguments_are_named(t, y, options, message):
    with pytest.raises(ValueError, match=message):
        ct.step_metrics(t, y, **options)


@pytest.fixture
def responses():
    """A run that settles, one whose second output does not, and an infeasible one."""
    good = np.column_stack([np.exp(-T), np.exp(-T / 2)])
    x = np.stack([good, np.column_stack([np.exp(-T), np.cos(T)]), good])
    return ct.Response(T, x, np.zeros((3, len(T) - 1, 1)), x, np.array([0, 0, 1]))


class Impatience:
    feature_names = ("settling_time_2", "iae_1")

    def utility(self, features):
        return -features @ [1.0, 10.0]

    def to_dict(self):
        return {"weights": [1, 10]}


@pytest.mark.parametrize(
    ("index", "first", "second"),
    [
        ("settling_time_1", np.log(50), np.log(50)),
        ("settling_time", 2 * np.log(50), np.inf),
        ({"rise_time_1": 2, "iae_1": 1, "settling_time_2": 0}, *[2 * np.log(9) + 1] * 2),
        (Impatience(), 2 * np.log(50) + 10, np.inf),
        (lambda response: response.y[0].sum(), 2, 2),
    ],
)
def test_every_kind_of_index_gives_costs_and_fails_failed_runs(responses, index, first, second):
    assert ct.PerformanceIndex(index)(responses) == pytest.approx([first, second, np.inf])


def test_bad_indices_are_named(responses):
    with pytest.raises(ValueError, match="unknown feature 'settling'"):
        ct.PerformanceIndex("settling")
    with pytest.raises(ValueError, match="iae_3, but the problem has 2"):
        ct.PerformanceIndex("iae_3")(responses)
    with pytest.raises(ValueError, match="NaN"):
        ct.PerformanceIndex(lambda response: np.nan)(responses)


def test_a_response_that_jumps_is_measured_from_the_level_before_the_step():
    system = control.tf([0.6287, 37.74, 774.4, 5797, 7515], [1.629, 45.74, 788.4, 5809, 7515])
    t = T / 10
    peer, y = control.step_info(system, t), control.step_response(system, t).outputs
    ours = ct.step_metrics(t, y, initial=0, final=1)
    assert ours.overshoot == pytest.approx(0.1827, abs=1e-4)
    assert ours.rise_time == pytest.approx(peer["RiseTime"], abs=2e-4)
    assert ours.settling_time == pytest.approx(peer["SettlingTime"], abs=2e-4)
    assert ours.iae == pytest.approx(ct.step_metrics(t, y, final=1).iae)


def test_a_batch_and_its_runs_share_one_iae_and_a_run_gives_a_table(responses):
    run = responses[0]
    assert run.iae == pytest.approx([1, 2], rel=1e-6)
    assert responses.iae[0] == pytest.approx([ct.step_metrics(T, y).iae for y in run.y.T], 1e-12)
    assert (responses[2].status, len(responses)) == ("infeasible", 3)
    assert list(run.to_frame()) == ["y_1", "y_2", "u_1", "x_1", "x_2"]
    assert "2 were solved" in str(responses)
