"""A column of times in seconds: numbers in their header's unit, or dates and clock times."""

import re
import unicodedata

import numpy as np
import pandas as pd

from oocopula.toolkit.cells import Refusal, as_floats
from oocopula.toolkit.checks import Floats

_DAY = 86_400
_SERIALS = 32_874, 58_441  # a spreadsheet's numbers for the years 1990 and 2060
_UNITS = {
    "ns|nanoseconds?": 1e-9,
    "[u\u03bc]s|usec|micros(econds?)?": 1e-6,
    "ms(ec)?|millis(econds?)?": 1e-3,
    "s|sek|sec(ond)?s?": 1.0,
    "min(ute)?s?": 60.0,
    "h|h(ou)?rs?": 3600.0,
    "d|days?": _DAY,
}
_TIME = (
    "((elapsed|sim|simulation|rel|relative|unix|epoch|log|test|run) ?)?"
    "(t|time ?(stamp)?|date ?time|elapsed|zeit(stempel)?|uhrzeit|temps|tiempo|tempo|tijd|tid)"
    f"( ?(utc|local|elapsed))?( (in )?({'|'.join(_UNITS)}))?"
    "|ms|sec|millis|micros|(nano|micro|milli)?seconds?|minutes?|hours"
)
_MOMENT = (
    r"(?i)^(?P<date>|[^:]*?[^:,\s])[T,\s]*?(?:(?:^|[T,\s]+)"
    r"(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d))?(?P<fraction>[.,]\d+)?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|gmt)?(?:(?P<zone_h>[+-]\d\d):?(?P<zone_m>\d\d)?)?)?$"
)
_FIELD = r"(?i)\d+|(?<![a-z])(?!mon|tue|wed|th|fri|sat|sun|st|nd|rd)[a-z]+"  # a number, or a month
_WEEKDAY = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_ORDERS = "Ymd dmY dmy ymd mdY mdy dbY dby bdY bdy dBY dBy BdY Ybd YBd".split()  # noqa: SIM905
_NOT_A_TIME = "is not a time; write seconds, or dates as in 2026-03-01 10:00:00.5"


def _words(header: str) -> str:
    """A header in plain words: "TimeMs" and "time (ms)" are both "time ms"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", header))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def time_unit(header: str) -> float | None:
    """The seconds in the unit with which a header ends, or None if it gives none."""
    last = _words(header).rpartition(" ")[2]
    return next((seconds for unit, seconds in _UNITS.items() if re.fullmatch(unit, last)), None)


def is_time_header(header: str) -> bool:
    """Whether a header reads like "t", "Timestamp", "TIME_S", "Time (min)" or "seconds"."""
    if re.match(r"T($|[\W_])", header):  # a capital T is more often a temperature, as in T_min
        return time_unit(header) is not None and not re.fullmatch(r"T[ _]?(min|[shd])", header)
    return bool(re.fullmatch(_TIME, _words(re.sub(r"(?<=\w)\s*[(\[].*", "", header))))


def is_moment(cell: str) -> bool:
    """Whether a cell looks like a date or a clock time."""
    return bool(re.search(r"\d:\d\d|^\d{1,4}([/.-])\w{1,3}\1\d{2,4}$", cell.strip()))


def numbers_as_seconds(values: Floats, header: str, refuse: Refusal) -> Floats:
    """Seconds from the first value. With no unit, a Unix time shows its own by its size."""
    if time_unit(header) is None and _SERIALS[0] < values[0] < _SERIALS[1] and len(values) > 1:
        # In seconds, a step is a whole number of microseconds. A part of a day seldom is.
        step = 1e6 * abs(values[1] - values[0])
        if abs(step - round(step)) > 0.01:
            raise refuse(0, "could be a spreadsheet's date; end the header with (days) or (s)")
    unix = (unit for unit in (1e-3, 1e-6, 1e-9) if 1e9 < values[0] * unit < 4e9)
    return (values - values[0]) * (time_unit(header) or next(unix, 1.0))


def as_seconds(cells: pd.Series, refuse: Refusal) -> Floats:
    """Seconds from the first of these dates, clock times, or both."""
    parts = cells.str.extract(_MOMENT).fillna("")
    if (blank := (parts["date"] == "") & (parts["h"] == "")).any():
        raise refuse(blank.argmax(), _NOT_A_TIME)
    parts["fraction"], half = parts["fraction"].str.replace(",", "."), parts["half"].str.lower()
    names = "h", "m", "s", "fraction", "zone_h", "zone_m"
    h, m, s, fraction, zone_h, zone_m = (np.nan_to_num(as_floats(parts[name])) for name in names)
    h = np.where(half == "", h, h % 12 + 12 * (half == "pm").to_numpy(bool))
    clock = 3600 * (h - zone_h) + 60 * (m - np.copysign(zone_m, zone_h)) + s + fraction
    if (parts["date"] != "").any():
        return _days(parts["date"], refuse) * _DAY + (clock - clock[0])
    if in_minutes := (parts["s"] == "").all():
        if (parts["fraction"] == "").all():
            raise refuse(0, "could be hours or minutes; write it as h:mm:ss")
        clock = 60 * h + m + fraction  # Excel's mm:ss.0
    period = 3600 if in_minutes else _DAY
    return (np.unwrap(clock, period=period) if clock.max() < period else clock) - clock[0]


def _days(dates: pd.Series, refuse: Refusal) -> Floats:
    """Days from the first date, in the one order of day, month and year that fits them all."""
    which, spellings = pd.factorize(dates)
    fields = pd.Series([" ".join(re.findall(_FIELD, date)) for date in spellings])
    readings = [fields.replace("", "0 days").str.extract(r"^(\d+) days?$")[0].astype(float)]
    weekdays = pd.Series(map(str.title, spellings)).str.extract(_WEEKDAY)[0]
    for order in _ORDERS:
        if order[0] != "m" or "." not in spellings[0]:  # with points, the month never comes first
            read = pd.to_datetime(fields, format="%" + " %".join(order), errors="coerce")
            agrees = weekdays.isna() | (read.dt.day_name().str[:3] == weekdays)
            readings.append((read - pd.Timestamp(0)).dt.days.where(agrees))
    readings.sort(key=lambda days: days.isna().sum())
    if readings[0].isna().any():
        raise refuse(readings[0].isna().to_numpy()[which].argmax(), _NOT_A_TIME)
    fitting = [(days - days[0]).to_numpy(float) for days in readings if days.notna().all()]
    # A log does not jump by a year where another reading of it does not.
    fitting = [days for days in fitting if (np.abs(np.diff(days)) < 365).all()] or fitting
    if (differ := np.ptp(fitting, axis=0)[which] > 0).any():
        raise refuse(differ.argmax(), "could have the day or the month first; use yyyy-mm-dd")
    return fitting[0][which]
