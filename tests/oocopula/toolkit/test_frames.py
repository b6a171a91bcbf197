"""Data frames are matched by name or refused, and durations are seconds."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oocopula as oo
from controltune import lpv, preference
from controltune.engine.cycles import DriveCycle
from oocopula.toolkit import checks, frames

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.uniform(size=(2, 30, 2))
WINS = (FIRST @ [3, 1] > SECOND @ [3, 1])[:, None]
PREFERRED, OTHER = np.where(WINS, FIRST, SECOND), np.where(WINS, SECOND, FIRST)
KINDS = pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, dict])


def forwards(kind, rows):
    return kind({"a": rows[:, 0], "b": rows[:, 1]})


def backwards(kind, rows):
    return kind({"b": rows[:, 1], "a": rows[:, 0]})


@KINDS
def test_utilities_match_columns_by_name(kind):
    expected = preference.fit_gp(PREFERRED, OTHER, monotone=1).utility(FIRST)
    sides = forwards(kind, PREFERRED), backwards(kind, OTHER)
    learned = preference.fit_gp(*sides, monotone=1)
    assert learned.utility(backwards(kind, FIRST)) == pytest.approx(expected)
    assert learned.utility(pd.Series(FIRST[0, ::-1], ["b", "a"])) == pytest.approx(expected[0])
    renamed = preference.fit_gp(*sides, monotone=1, feature_names=["x", "y"])
    assert renamed.utility(FIRST) == pytest.approx(expected)
    with pytest.raises(ValueError, match="lack x, y"):
        renamed.utility(forwards(kind, FIRST))


def test_settings_are_matched_to_features_by_name():
    learned = preference.fit_ratings(
        forwards(pd.DataFrame, FIRST),
        FIRST @ [3, -1],
        monotone=pd.Series({"b": -1, "a": 1}),
        bounds=pd.DataFrame({"low": [-2, 0], "high": [2, 1]}, index=["b", "a"]),
    )
    assert learned.monotone == (1, -1)
    assert learned.bounds.tolist() == [[0, 1], [-2, 2]]


@KINDS
def test_identified_models_match_columns_by_name(kind):
    model = lpv.identify(forwards(kind, FIRST), forwards(kind, SECOND))
    assert model.state_names == ("a", "b")
    error = model.prediction_error(backwards(kind, FIRST), backwards(kind, SECOND))
    assert error.one_step == pytest.approx(model.prediction_error(FIRST, SECOND).one_step)
    run = model.simulate({"b": 2, "a": 1}, backwards(kind, SECOND))
    assert run == pytest.approx(model.simulate([1, 2], SECOND))
    swapped = lpv.identify(backwards(kind, FIRST), forwards(kind, SECOND))
    with pytest.raises(ValueError, match="different orders"):
        lpv.fit([0, 1], [model, swapped], bounds=[(0, 1)])


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b: preference.fit_gp(a, b, monotone=1),
        lambda a, b: preference.fit_bayes(a, b, monotone=1),
        lambda a, b: preference.fit_ratings(a, b, monotone=1),
        lambda a, b: preference.fit_ratings({"a": a}, b, monotone=1),
        lambda a, b: oo.RunningKendall().update(a, b),
        lambda a, b: DriveCycle("cycle", a, b),
        lambda a, b: frames.by_name("table", {"a": a, "b": b}, ["a", "b"]),
        lpv.identify,
        oo.kendall_tau,
    ],
)
def test_rows_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="different indexes"):
        call(pd.Series(FIRST[:, 0]), pd.Series(FIRST[:, 1])[::-1])


def test_comparisons_may_be_indexed_by_their_items():
    items = forwards(pd.DataFrame, FIRST).sort_values("a")
    sides = items.iloc[1:], items.iloc[:-1]
    expected = preference.fit_gp(*(side.to_numpy() for side in sides), monotone=1)
    assert preference.fit_gp(*sides, monotone=1).utility(FIRST) == pytest.approx(
        expected.utility(FIRST)
    )


DURATIONS = [datetime.timedelta(seconds=1.5), None]


@pytest.mark.parametrize(
    "values",
    [
        DURATIONS,
        pd.Series(DURATIONS),
        pl.Series(DURATIONS),
        list(pd.Series(DURATIONS)),
        np.array([1500, "NaT"], "m8[ms]"),
        np.array(["1970-01-01T00:00:01.5", "NaT"], "M8[ms]"),
        [1.5, pd.NA],
        pd.Series([1.5, None], dtype="Float64"),
        np.ma.array([1.5, 7], mask=[False, True]),
    ],
)
def test_durations_are_seconds_and_gaps_are_missing(values):
    np.testing.assert_array_equal(checks.array("x", values, nan=True), [1.5, np.nan])
    with pytest.raises(ValueError, match=r"x\[1\] is missing"):
        checks.array("x", values)


def test_a_threshold_may_be_a_duration():
    assert checks.real("x", pd.Timedelta("2min")) == checks.real("x", np.timedelta64(2, "m")) == 120


def test_an_imaginary_part_is_never_dropped():
    with pytest.raises(TypeError, match="complex"):
        checks.array("x", np.array([1 + 1j]))
