"""What the comparison page draws, read back from its SVG."""

import re

import numpy as np
import pytest

import controltune as ct
from controltune.examples import FILES
from controltune.preference import charts, svg


@pytest.fixture(scope="module")
def column():
    return ct.preference.Gallery(ct.TuningProblem.from_toml(FILES["woodberry"]))


def panels(plot):
    return plot.split('<div class="legend">')[1:]


def curve(panel):
    points = re.search(r'<polyline points="(.*?)"', panel)[1].split()
    return np.array([point.split(",") for point in points], float).T


def marks(panel, tag, *attributes):
    return [
        [float(re.search(rf' {name}="(.*?)%"', mark)[1]) for name in attributes]
        for mark in re.findall(rf"<{tag}.*?>", panel)
    ]


def test_the_table_gives_the_instant_at_which_the_curve_enters_the_band_for_good(column):
    assert column.problem_id == "problem-51652ce991"  # users' files hold it
    for index in range(0, 200, 20):
        plot, _, rows = charts.display(column, (index, 1))
        stated = [value for value, name, _ in rows if name.startswith("Settling time")]
        for panel, value in zip(panels(plot)[:2], stated, strict=True):
            (x, y), times = curve(panel), []
            bands = marks(panel, 'rect class="band"', "x", "width", "y", "height")
            instants = np.ravel(marks(panel, 'line class="settled"', "x1"))
            for left, width, top, height in bands:
                instant = instants[instants <= left + width].max(initial=left)
                beyond = np.where(x <= left + width, np.abs(y - top - height / 2) - height / 2, -1)
                # Positions are rounded to 0.01, and samples are 0.5 apart.
                assert x[beyond > 0.02].max(initial=left) <= instant
                assert instant <= x[beyond > -0.02].max(initial=left) + 0.5
                times.append(2 * (instant - left))
            assert max(times) == pytest.approx(float(value.split()[0]), abs=0.03)
            assert f">{value}</text>" in panel


def test_no_settling_time_that_is_shown_hangs_on_a_noisy_sample(column):
    stated = column.features[:, column.feature_names.index("settling_time_1")]
    for index in range(0, 200, 4):
        visibly_out = np.abs(column[index].error[:, 0]) > 0.03
        last = max(np.flatnonzero(part)[-1] for part in np.split(visibly_out, [100]))
        assert 0.75 * stated[index] <= last + 1.01


def test_default_features_cover_the_held_output_the_load_and_the_inputs(column):
    measured = dict(zip(column.feature_names, column.features[5], strict=True))
    error, u = np.abs(column[5].error), column[5].u
    after_load = error[100:].sum(axis=0) - error[-1] / 2
    expected = {
        "swing_2": error[:100, 1].max(),
        "load_iae_1": after_load[0],
        "load_iae_2": after_load[1],
        "input_travel_2": np.abs(np.diff(u[:, 1], prepend=0)).sum(),
    }
    assert {name: measured[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_inputs_of_very_different_sizes_each_fill_a_panel():
    problem = ct.TrackingProblem(
        ct.Plant.from_lags(gain=[[1, 0.001], [0.3, 0.002]], time_constant=[[10, 8], [5, 12]]),
        sample_time=1,
        setpoint=[1, 1.2],
        u_max=[50, 1e5],
        duration=60,
        uncertainty=ct.VariedPlants(gain=0.1),
    )
    first, second, _ = charts.display(ct.preference.Gallery(problem, ["iae"]), (0, 1))
    for k, limit in ((2, "at most 50"), (3, "at most 100000")):
        both = [panels(plot)[k] for plot in (first, second)]
        assert np.ptp([curve(panel)[1] for panel in both]) > 40 and limit in both[0]


def test_the_ropes_angle_is_drawn_against_its_limit():
    gallery = ct.preference.Gallery(ct.TuningProblem.from_toml(FILES["crane"]))
    pair = np.argsort([np.abs(gallery[k].x[:, 2]).max() for k in range(30)])[-2:]
    panel = panels(charts.display(gallery, tuple(pair)).first)[1]
    (low,), *_ = marks(panel, 'line class="limit"', "y1")
    zero = curve(panel)[1][0]
    drawn = -0.15 * (curve(panel)[1] - zero) / (low - zero)
    assert drawn == pytest.approx(gallery[pair[0]].x[:, 2], abs=1e-4)
    assert "limit \u00b10.15" in panel


def test_a_noisy_regulator_is_shown_with_the_noise_that_it_was_measured_with():
    problem = ct.TuningProblem.from_toml(FILES["crane"], noise=0.01)
    gallery = ct.preference.Gallery(problem, ["iae_1"])
    assert gallery[3].iae == pytest.approx(gallery.features[3], rel=1e-3)


def test_a_long_response_is_drawn_with_its_peaks():
    values = np.zeros(100_000)
    values[[31_337, 77_777]] = 1, -1
    signal = svg.Signal("y", np.arange(100_000.0), values, np.array([-np.inf, np.inf]))
    x, y = curve(svg.panel(signal, (-1, 1), "s"))
    assert len(x) <= 2002 and (x[y.argmin()], x[y.argmax()], np.ptp(y)) == (31.34, 77.78, 100)
