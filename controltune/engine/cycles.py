"""Drive cycles: a vehicle's speed against time."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oocopula.toolkit.arrays import numbers
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.frames import same_rows
from oocopula.toolkit.storage import FilePath

MAX_DURATION = 100_000.0
MAX_SPEED = 400.0
_SPEED_UNITS = {"mph|mi/h": 1.609344, "m/s|mps|m_?s": 3.6}  # in km/h

# (s, km/h) at the ends of the operations of the ECE-15 and extra-urban cycles of UN Regulation 83.
_UDC = (
    (0, 0), (11, 0), (15, 15), (23, 15), (25, 10), (28, 0), (49, 0), (54, 15), (56, 15), (61, 32),
    (85, 32), (93, 10), (96, 0), (117, 0), (122, 15), (124, 15), (133, 35), (135, 35), (143, 50),
    (155, 50), (163, 35), (176, 35), (178, 32), (185, 10), (188, 0), (195, 0),
)  # fmt: skip
_EUDC = (
    (0, 0), (20, 0), (25, 15), (27, 15), (36, 35), (38, 35), (46, 50), (48, 50), (61, 70),
    (111, 70), (119, 50), (188, 50), (201, 70), (251, 70), (286, 100), (316, 100), (336, 120),
    (346, 120), (362, 80), (370, 50), (380, 0), (400, 0),
)  # fmt: skip
UDC3_START = 107.0  # half way through the idling before the third run
_WLTC_PHASES = (0, 589, 1022, 1477, 1800)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class DriveCycle:
    """A vehicle's speed against time, with straight lines between the points.

    Parameters
    ----------
    name : str
        The name that reports show.
    time : array_like
        Increasing times in seconds. They are shifted to start at 0.
    speed : array_like
        The speed at each, in km/h.

    Examples
    --------
    >>> DriveCycle("ramp", [0, 100], [0, 72])
    ramp: 100 s, 1.00 km, to 72 km/h
    """

    name: str
    time: Floats
    speed: Floats

    def __init__(self, name: str, time: ArrayLike, speed: ArrayLike) -> None:
        same_rows(time=time, speed=speed)
        times, speeds = numbers("time", time), numbers("speed", speed)
        if times.ndim != 1 or times.shape != speeds.shape or len(times) < 2:
            raise ValueError(f"{name} needs two or more times, and a speed at each")
        if fault := _first_fault(times, speeds):
            column, position, reason = fault
            raise ValueError(f"{name}: {column}[{position}] {reason}")
        vars(self).update(name=str(name), time=times - times[0], speed=speeds)

    @property
    def duration(self) -> float:
        """The length of the cycle in seconds."""
        return float(self.time[-1])

    def section(self, name: str, start: float, end: float) -> DriveCycle:
        """Cut out a part as a cycle of its own.

        Parameters
        ----------
        name : str
            The name of the part.
        start, end : float
            Its ends, in seconds.

        Returns
        -------
        DriveCycle
        """
        if not 0 <= start < end <= self.duration:
            raise ValueError(f"start and end must rise within 0 to {self.duration:g} s")
        time = np.r_[start, self.time[(self.time > start) & (self.time < end)], end]
        return DriveCycle(name, time, np.interp(time, self.time, self.speed))

    def __repr__(self) -> str:
        distance = np.trapezoid(self.speed, self.time) / 3600
        return f"{self.name}: {self.duration:g} s, {distance:.2f} km, to {self.speed.max():g} km/h"


def udc() -> DriveCycle:
    """Give the urban driving cycle, ECE-15, of UN Regulation 83.

    Returns
    -------
    DriveCycle
    """
    return DriveCycle("UDC", *np.transpose(_UDC))


def udc3() -> DriveCycle:
    """Give the third and longest of the urban cycle's three runs.

    Returns
    -------
    DriveCycle
    """
    return udc().section("UDC3", UDC3_START, 195)


def eudc() -> DriveCycle:
    """Give the extra-urban driving cycle of UN Regulation 83.

    Returns
    -------
    DriveCycle
    """
    return DriveCycle("EUDC", *np.transpose(_EUDC))


def read_cycle(path: FilePath, *, time: str = "time_s", speed: str = "speed_kmh") -> DriveCycle:
    """Read a drive cycle from a table.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, workbook or Parquet file with a row for each time.
    time, speed : str
        The columns. They are in seconds and km/h, unless their headers end in another unit of
        time, or in mph or m/s. Times may also be dates or clock times.

    Returns
    -------
    DriveCycle
        The cycle, named after the file.
    """
    from oocopula.toolkit.tables import read_table

    table = read_table(path, [time, speed])
    times, speeds = table.times(time), table.numbers(speed)
    for unit, kmh in _SPEED_UNITS.items():
        if re.search(rf"(^|[\W_])({unit})\W*$", table.heading(speed), re.IGNORECASE):
            speeds *= kmh
    if fault := _first_fault(times, speeds):
        column, position, reason = fault
        raise table.error(time if column == "time" else speed, position, f"it {reason}")
    return DriveCycle(Path(path).stem, times, speeds)


def wltc_phases(wltc: DriveCycle) -> list[DriveCycle]:
    """Cut the worldwide harmonised light vehicles test cycle (WLTC) into its phases.

    Parameters
    ----------
    wltc : DriveCycle
        The whole cycle, of class 2 or 3.

    Returns
    -------
    list of DriveCycle
        The low, medium, high and extra-high phases, named WLTC1 to WLTC4.
    """
    if wltc.duration != _WLTC_PHASES[-1]:
        raise ValueError(f"a WLTC lasts 1800 s, but {wltc.name} lasts {wltc.duration:g} s")
    return [wltc.section(f"WLTC{i}", _WLTC_PHASES[i - 1], _WLTC_PHASES[i]) for i in range(1, 5)]


def _first_fault(times: Floats, speeds: Floats) -> tuple[str, int, str] | None:
    for column, wrong, reason in (
        ("time", np.diff(times, prepend=-np.inf) <= 0, "is not later than the time before"),
        ("time", times - times[0] > MAX_DURATION, f"is past the limit of {MAX_DURATION:,.0f} s"),
        ("speed", (speeds < 0) | (speeds > MAX_SPEED), f"is not from 0 to {MAX_SPEED:g} km/h"),
    ):
        if wrong.any():
            return column, int(wrong.argmax()), reason
    return None
