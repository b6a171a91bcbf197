"""The time column of a log, however it is written. Each log has A = 0.9, B = 0.5 and 0.5 s."""

import numpy as np
import pandas as pd
import pytest

from controltune import engine, lpv
from tests.files import FAULTS

LOG = pd.read_csv(FAULTS / "log_ms.csv").drop(index=range(100, 107))
SECONDS = LOG["time_ms"] / 1000
# It runs over midnight, into a day that settles the order of day and month.
MOMENTS = pd.Timestamp("2026-03-12 23:58") + pd.to_timedelta(SECONDS, unit="s")


def check(path):
    model = lpv.identify(path, states="p", inputs="v")
    assert (model.A[0, 0], model.B[0, 0]) == pytest.approx((0.9, 0.5), abs=0.005)
    assert model.sample_time == pytest.approx(0.5)
    return model


@pytest.mark.parametrize("name", ["log_ms.csv", "log_newest_first.csv", "log_gaps_iso.csv"])
def test_logs_as_they_were_saved(name):
    check(FAULTS / name)


TIMES = [
    *((name, SECONDS) for name in ["Timestamp", "TIME_S", "seconds", "T (s)", "Elapsed time"]),
    ("Time (min)", SECONDS / 60),
    ("timeMs", SECONDS * 1000),
    ("t [\xb5s]", SECONDS * 1e6),
    ("timestamp", 1.77e12 + SECONDS * 1000),
    ("time", pd.to_timedelta(SECONDS, unit="s")),
    ("Horodatage", MOMENTS),
    ("", MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Etc/GMT-2")),
    *(
        ("Time", MOMENTS.dt.strftime(form))
        for form in [
            "%Y-%m-%dT%H:%M:%S.%fZ",
            "%d/%m/%Y %H:%M:%S.%f",
            "%m/%d/%y %I:%M:%S.%f %p",
            "%d.%m.%Y %H:%M:%S,%f",
            "%d-%b-%Y %H:%M:%S.%f",
            "%H:%M:%S.%f",
            "%M:%S.%f",
        ]
    ),
]


@pytest.mark.parametrize(("header", "times"), TIMES)
@pytest.mark.parametrize("order", [1, -1])
def test_every_spelling_of_time(tmp_path, header, times, order):
    log = pd.DataFrame({"T": 20 + LOG["p"], header: times, "p": LOG["p"], "v": LOG["v"]})
    log[::order].to_csv(tmp_path / "log.csv", index=False)
    assert np.flatnonzero(~check(tmp_path / "log.csv").record.follows).tolist() == [0, 100]


@pytest.mark.parametrize("save", ["to_excel", "to_parquet"])
def test_typed_dates(tmp_path, save):
    path = tmp_path / {"to_excel": "log.xlsx", "to_parquet": "log.parquet"}[save]
    getattr(LOG[["p", "v"]].assign(logged=MOMENTS), save)(path, index=False)
    check(path)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2026 23:59:59", "02/02/2026 00:00:00"], "row 3: .* day or the month first"),
        (["10:00", "10:01"], "hours or minutes"),
        (["10:00:00", "soon"], "row 3: 'soon' is not a time"),
        (["2026-03-01 10:00:00", ""], "row 3: '' is not a time"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, times, message):
    pd.DataFrame({"time": times, "p": [1, 2], "v": [3, 5]}).to_csv(tmp_path / "log.csv")
    with pytest.raises(ValueError, match=message):
        lpv.identify(tmp_path / "log.csv", states="p", inputs="v")


def test_without_times_an_empty_row_is_a_gap(tmp_path):
    LOG[["p", "v"]].reindex(range(300)).to_csv(tmp_path / "log.csv", index=False)
    model = lpv.identify(tmp_path / "log.csv", states="p", inputs="v")
    assert np.flatnonzero(~model.record.follows).tolist() == [0, 100]


@pytest.mark.parametrize("units", ["(min),(m/s)", "min,m/s"])
def test_a_cycle_is_read_in_its_own_units(tmp_path, units):
    (tmp_path / "trip.csv").write_text(f"t,speed\n{units}\n0,0\n1,10\n")
    cycle = engine.read_cycle(tmp_path / "trip.csv", time="t", speed="speed")
    assert (cycle.time.tolist(), cycle.speed.tolist()) == ([0, 60], [0, 36])


@pytest.mark.parametrize("header", ["time_ms", "time (min)"])
def test_a_duration_carries_its_own_unit(tmp_path, header):
    log = LOG[["p", "v"]].assign(**{header: pd.to_timedelta(SECONDS, unit="s")})
    log.to_parquet(tmp_path / "log.parquet", index=False)
    check(tmp_path / "log.parquet")
