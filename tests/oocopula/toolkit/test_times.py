"""Dates and durations in a table's column of times."""

import openpyxl
import pandas as pd
import pytest

from oocopula.toolkit.tables import read_table


def times(tmp_path, *cells):
    pd.DataFrame({"time": cells, "x": 1}).to_csv(tmp_path / "log.csv", index=False)
    return read_table(tmp_path / "log.csv", ["x"]).times("time").tolist()


@pytest.mark.parametrize(
    ("form", "day"),
    [
        ("%d. %m. %Y", 1),
        ("%d.%m.%y", 1),
        ("%y-%m-%d", 1),
        ("%Y/%m/%d", 1),
        ("%a %d/%m/%Y", 12),
        ("%A, %B %dth, %Y", 5),
        ("%d/%m/%y", 12),
        ("%m/%d/%y", 12),
        ("%d%b%Y", 31),
    ],
)
def test_a_log_runs_over_midnight(tmp_path, form, day):
    moments = pd.date_range(f"2026-03-{day} 23:59:59", periods=3, freq="s")
    assert times(tmp_path, *moments.strftime(f"{form} %H:%M:%S")) == [0, 1, 2]


def test_a_change_of_offset_is_no_step(tmp_path):
    cells = "2026-03-08T01:59:59-03:30", "2026-03-08T03:00:00-0230", "2026-03-08T05:30:01Z"
    assert times(tmp_path, *cells) == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/03/2026 23:59:59", "02/03/2026 00:00:00"], "day or the month first"),
        (["2026-03-01 23:59:59", "00:00:00"], "is not a time"),
        ([46094.9930555556, 46094.9931134259], "a spreadsheet's date"),
        (["2026-02-28 23:59:59", "2026-02-30 00:00:00"], "row 3: .* is not a time"),
    ],
)
def test_doubtful_dates_are_refused(tmp_path, cells, message):
    with pytest.raises(ValueError, match=message):
        times(tmp_path, *cells)


def test_seconds_since_midnight_are_no_date(tmp_path):
    assert times(tmp_path, 46094.25, 46094.251) == pytest.approx([0, 0.001])


def test_a_weekday_settles_the_order_of_a_date(tmp_path):
    assert list(times(tmp_path, "Sun 01/03/2026 23:59:59", "Mon 02/03/2026 00:00:00")) == [0, 1]
    assert list(times(tmp_path, "SAT 01/03/2026", "TUE 02/03/2026")) == [0, 31 * 86_400]


@pytest.mark.parametrize("name", ["time_ms", "time (min)", "t"])
def test_a_duration_carries_its_own_unit(tmp_path, name):
    pd.DataFrame({name: pd.to_timedelta([0, 100], "ms")}).to_parquet(tmp_path / "log.parquet")
    assert read_table(tmp_path / "log.parquet").times(name).tolist() == [0, 0.1]


def test_a_workbooks_clock_runs_past_24_hours(tmp_path):
    book, days = openpyxl.Workbook(), [0, 0.75, 1, 1.25, 40, 61.5]
    book.active.append(["time"])
    for row, value in enumerate(days, 2):
        book.active.cell(row, 1, value).number_format = "h:mm:ss"
    book.create_sheet("empty")
    book.save(tmp_path / "log.xlsx")
    assert (read_table(tmp_path / "log.xlsx", ["time"]).times("time") / 86400).tolist() == days
