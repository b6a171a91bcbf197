"""What is missing stays missing, and durations are seconds, in whatever container they come."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oocopula as oo
from oocopula.toolkit import checks
from oocopula.toolkit.conversion import as_array, is_missing

VALUES = [1.0, None, 3.0]
MASKED = np.ma.array([1.0, 2.0, 3.0], mask=[False, True, False])
DICTIONARY = pa.chunked_array([pa.array(pd.Categorical(VALUES))])
DURATIONS = [value and datetime.timedelta(seconds=value) for value in VALUES]
DATES = pd.to_datetime(VALUES, unit="s", utc=True)

COLUMNS = {
    "list": VALUES,
    "masked": MASKED,
    "masked text": np.ma.array(["1", "n/a", "3"], mask=MASKED.mask),
    "masked durations": np.ma.array(np.array([1000, 5, 3000], "m8[ms]"), mask=MASKED.mask),
    "masked items": list(MASKED),
    "categorical": pd.Series(pd.Categorical(VALUES)),
    "nullable": pd.array(VALUES, "Int64"),
    "arrow": pa.array(VALUES),
    "arrow items": list(pa.array(VALUES)),
    "dictionary": DICTIONARY,
    "one chunk": DICTIONARY.chunk(0),
    "dictionary in pandas": pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY)),
    "polars": pl.Series(VALUES),
    "durations": DURATIONS,
    "arrow durations": pa.array(DURATIONS, pa.duration("ms")),
    "polars durations": pl.Series(DURATIONS),
    "pandas durations": pd.Series(DURATIONS),
    "dates in a zone": pd.Series(DATES.tz_convert("Asia/Tokyo")),
}
TABLES = {
    "lists of masked rows": list(np.ma.column_stack([MASKED, MASKED])),
    "arrow": pa.table({"a": DICTIONARY, "b": pa.array(DURATIONS)}),
    "arrow in pandas": pa.table({"a": DICTIONARY, "b": pa.array(DURATIONS)}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas": pd.DataFrame({"a": pd.Categorical(VALUES), "b": DURATIONS}),
    "polars": pl.DataFrame({"a": VALUES, "b": DURATIONS}),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_gap(name):
    np.testing.assert_array_equal(checks.floats("x", COLUMNS[name]), [1, np.nan, 3])
    np.testing.assert_array_equal(checks.floats("x", [[COLUMNS[name]]]), [[[1, np.nan, 3]]])
    with pytest.raises(ValueError, match=r"x\[1\] is missing"):
        checks.array("x", COLUMNS[name])


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_gaps(name):
    np.testing.assert_array_equal(checks.floats("x", TABLES[name]).T, [[1, np.nan, 3]] * 2)


def test_labels_keep_their_gap():
    for labels in (
        pa.chunked_array([pa.array(pd.Categorical(["a", None, "c"]))]),
        np.ma.array(["a", "b", "c"], mask=MASKED.mask),
        ["a", np.nan, "c"],
    ):
        assert [None if is_missing(item) else item for item in as_array(labels)] == ["a", None, "c"]


@pytest.mark.parametrize("n", [MASKED, DICTIONARY])
def test_a_missing_size_is_refused(n):
    with pytest.raises(ValueError, match=r"n (has a missing value|must be a number)"):
        oo.success_probability(n, 1, 0.1, oo.Gaussian(0.5))
