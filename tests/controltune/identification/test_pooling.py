"""Several logs of one plant."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from controltune import lpv
from controltune.commands import main
from validation.logs import KnownChannels
from validation.studies.identification import gain_interval

PAIR = [([12], [8, 1], 2.4), ([-6], [15, 1], 5)]


def logs(*rows, samples=200):
    rng = np.random.default_rng(0)
    y, u = zip(*(KnownChannels([row]).log(samples, rng, noise=0.05) for row in rows), strict=True)
    return {"y": [one + 7 * k for k, one in enumerate(y)], "u": list(u)}


def test_logs_that_agree_narrow_the_uncertainty_whatever_their_levels():
    given = logs(*[PAIR[:1]] * 4, samples=100)
    model, alone = lpv.identify(**given), lpv.identify(y=given["y"][0], u=given["u"][0])
    low, high = gain_interval(model)
    assert low < 12 < high and high - low < np.ptp(gain_interval(alone))
    assert not model.findings
    assert (model.samples, model.held_out.samples) == (300, 100)
    assert model.y0[0] == pytest.approx(50 + 12 * (model.u0[0] - 2), abs=0.1)


@pytest.mark.parametrize(
    ("changed", "quantity", "values"),
    [
        (([18], [8, 1], 2.4), "gain", [12, 18]),
        (([12], [8, 1], 9), "dead time", [2.4, 9]),
        (([12], [16, 1], 2.4), "response time", [10.4, 18.4]),
    ],
)
def test_logs_that_disagree_say_where_and_both_are_in_the_uncertainty(changed, quantity, values):
    model = lpv.identify(**logs(PAIR, [changed, PAIR[1]], samples=400))
    [found] = [finding.details for finding in model.findings if finding.kind == "disagreement"]
    assert (found["input"], found["quantity"]) == ("u[:, 0]", quantity)
    assert found["logs"] == ["log 1", "log 2"]
    assert found["values"] == pytest.approx(values, rel=0.2)
    assert f"disagree on the {quantity} of u[:, 0] on y[:, 0]" in model.caution
    low, high = np.quantile(model.step_responses([12, 30])[..., 0, 0], [0.025, 0.975], axis=0)
    for channel in (PAIR[0], changed):
        truth = KnownChannels([[channel]]).steps(31)[[12, 30], 0, 0]
        assert np.all((low < truth) & (truth < high))


def test_the_command_pools_a_step_test_of_each_input(tmp_path, capsys):
    rng, paths = np.random.default_rng(0), [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for path, step in zip(paths, np.eye(2), strict=True):
        u = np.outer(np.arange(120) > 1, step)
        y = KnownChannels([PAIR]).outputs(u)[:, 0] + rng.normal(rng.normal(50, 5), 0.05, 120)
        table = pd.DataFrame({"time": np.arange(120), "y": y, "p": 3 + u[:, 0], "q": u[:, 1]})
        table.to_csv(path, index=False)
    assert main(["identify", *paths, "--outputs", "y", "--inputs", "p", "q", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert np.ravel(printed["numerator"]) == pytest.approx([12, -6], rel=0.02)
    assert printed["dead_time"][0] == pytest.approx([2.4, 5], abs=0.3)

    with pytest.raises(ValueError, match="count twice"):
        lpv.identify(paths[:1] * 2, outputs="y", inputs="p")
    table.assign(time=2 * table["time"]).to_csv(paths[1], index=False)
    with pytest.raises(ValueError, match=r"sample times \(1 in .*a.csv, 2 in .*b.csv\)"):
        lpv.identify(paths, outputs="y", inputs="p")


def states(*gains):
    rng = np.random.default_rng(0)
    u = [rng.normal(size=300) for _ in gains]
    drives = [gain * one + rng.normal(0, 0.05, 300) for gain, one in zip(gains, u, strict=True)]
    return [signal.lfilter([0, 1], [1, -0.8], one) + 5 * k for k, one in enumerate(drives)], u


def test_logs_of_states_have_their_own_offsets():
    model = lpv.identify(*states(0.5, 0.5, 0.5), hold_out=0.2)
    assert (model.A[0, 0], model.B[0, 0]) == pytest.approx((0.8, 0.5), abs=0.005)
    assert not model.findings
    assert model.held_out.samples == 180
    assert model.held_out.one_step == pytest.approx([0.05], rel=0.15)


def test_logs_of_states_that_disagree_widen_that_entry_alone():
    model = lpv.identify(*states(0.5, 0.6))
    assert "the coefficient of u[:, 0] on x[:, 0]" in model.caution
    assert model.findings[0].details["values"] == pytest.approx([0.5, 0.6], abs=0.01)
    assert model.B_se[0, 0] > 0.045 and model.A_se[0, 0] < 0.005


def test_frames_are_matched_by_name_and_rows_are_not_taken_for_logs():
    x, u = states(0.5, 0.5)
    frames = [pd.DataFrame({"p": one, "q": np.roll(one, 7)}) for one in u]
    swapped = lpv.identify(x, [frames[0], frames[1][["q", "p"]]])
    assert np.array_equal(swapped.B, lpv.identify(x, frames).B)
    rows = lpv.identify(list(x[0][:, None]), list(u[0][:, None]))
    assert np.array_equal(rows.A, lpv.identify(x[0], u[0]).A)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, u: (y, u[:1]), "lists of the same length"),
        (lambda y, u: (y, [u[0], u[1][:, :1]]), "log 1 and log 2 have different numbers"),
        (lambda y, u: ([y[0], y[1][:9]], [u[0], u[1][:9]]), "log 2 is too short"),
    ],
)
def test_logs_that_do_not_go_together_are_refused(change, message):
    y, u = change(**logs(PAIR, PAIR))
    with pytest.raises(ValueError, match=message):
        lpv.identify(y=y, u=u)
