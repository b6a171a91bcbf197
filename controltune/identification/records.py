"""The record of one experiment, from arrays or a logged table, and how well it is predicted."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from controltune.numerics.arrays import vector
from oocopula.toolkit import checks, frames
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result
from oocopula.toolkit.storage import FilePath

if TYPE_CHECKING:
    from oocopula.toolkit.tables import Table

# A step may differ from the sample time by this share before it counts as a gap.
_JITTER = 0.5
# Dates under any other header than that of a time are sought in this many columns.
_TIME_WITHIN = 20
# An error of this share of the best constant's, or more, is no better than it.
NO_BETTER = 0.95

_Signals = tuple[Floats, tuple[str, ...]]


@dataclass(frozen=True, repr=False, eq=False)
class PredictionError(Result):
    """How well a model predicts a record, as a root mean square error for each signal.

    Attributes
    ----------
    one_step : ndarray
        The error of predicting each sample from what was measured before it.
    no_change : ndarray
        The same for the forecast that nothing changes, which a useful model beats.
    free_run : ndarray
        The error of simulating from the start and the inputs alone.
    samples : int
        The number of samples predicted.
    constant : ndarray
        The error of the best constant, which a useful free run beats.
    """

    one_step: Floats
    no_change: Floats
    free_run: Floats
    samples: int
    constant: Floats


@dataclass(frozen=True, eq=False)
class Record:
    """States and inputs, a row per sample. `follows[t]`: row t is one sample after row t - 1.

    Outputs may stand in place of states. `elapsed[t]`, if known, is the number of samples since row
    t - 1.
    """

    x: Floats
    u: Floats
    follows: NDArray[np.bool_]
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    sample_time: float | None = None
    elapsed: Floats | None = None

    def part(self, rows: slice) -> Record:
        follows = self.follows[rows].copy()
        follows[:1] = False
        return replace(self, x=self.x[rows], u=self.u[rows], follows=follows, elapsed=None)


def from_arrays(x: ArrayLike, u: ArrayLike, like: Record | None = None) -> Record:
    """A record from arrays or data frames, whose columns are matched to those of `like`."""
    frames.same_rows(x=x, u=u)
    states = signals("x", x, like.state_names if like else None)
    return _joined("x", states, signals("u", u, like.input_names if like else None))


def from_outputs(y: ArrayLike, u: ArrayLike) -> Record:
    """A record of outputs and inputs, in which NaN is a missing value."""
    frames.same_rows(y=y, u=u)
    return _joined("y", signals("y", y, None, missing=True), signals("u", u, None, missing=True))


def _joined(name: str, measured: _Signals, applied: _Signals) -> Record:
    (x, x_names), (u, u_names) = measured, applied
    if len(x) != len(u):
        raise ValueError(
            f"{name} and u must have one row for each sample, but have {len(x)} and {len(u)}"
        )
    return Record(x, u, np.arange(len(x)) > 0, x_names, u_names)


def signals(
    name: str, given: ArrayLike, known: Sequence[str] | None, missing: bool = False
) -> _Signals:
    """The signals as columns, and their names. A data frame must hold those already `known`."""
    wanted = known if known and _are_named(name, known) else frames.column_labels(given)
    values = checks.array(name, frames.by_name(name, given, wanted, nan=missing), nan=missing)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"{name} must have a row for each sample, not shape {values.shape}")
    values = values.reshape(len(values), -1)
    return values, tuple(map(str, wanted)) if wanted else _numbered(name, values.shape[1])


def initial_state(x0: ArrayLike, record: Record) -> Floats:
    """A value for each of the record's states, by name if both have names."""
    names = record.state_names
    return vector(
        "x0", frames.by_name("x0", x0, names if _are_named("x", names) else None), len(names)
    )


def _numbered(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[:, {i}]" for i in range(count))


def _are_named(name: str, names: Sequence[str]) -> bool:
    return tuple(names) != _numbered(name, len(names))


def from_log(
    path: FilePath,
    states: Sequence[str],
    inputs: Sequence[str],
    time: str | None,
    missing: bool = False,
) -> Record:
    """A record from a file, oldest row first, with its gaps marked and its sample time."""
    from oocopula.toolkit.tables import read_table

    states, inputs = ((n,) if isinstance(n, str) else tuple(n) for n in (states, inputs))
    table = read_table(path, [*states, *inputs])
    x, u = (
        np.column_stack([table.numbers(name, missing=missing) for name in names])
        for names in (states, inputs)
    )
    record = Record(x, u, np.arange(len(x)) > 0, states, inputs)
    if time is None and len(x) > 1:
        time = _time_column(table, {table.heading(name) for name in (*states, *inputs)})
    if len(x) < 2:
        return record
    if time is None:  # an empty row is then the only sign of a gap
        spacing = np.diff(table.row_numbers)
        return replace(record, follows=np.r_[False, spacing == spacing.min()])
    steps = np.diff(table.times(time))
    newest_first = np.median(steps) < 0
    if (wrong := np.flatnonzero(steps >= 0 if newest_first else steps <= 0)).size:
        reason = f"time must {'fall' if newest_first else 'rise'} from each row to the next"
        raise table.error(time, wrong[0] + 1, reason)
    if newest_first:
        record, steps = replace(record, x=x[::-1], u=u[::-1]), -steps[::-1]
    usual = np.quantile(steps, 0.5, method="lower")
    regular = np.abs(steps / usual - 1) <= _JITTER
    if regular.mean() < 0.8:
        raise ValueError(
            f"{table.source} is not evenly sampled: {np.mean(~regular):.0%} of the steps in"
            f" {time!r} are far from the usual {usual:g}; resample it first"
        )
    sample_time = float(steps[regular].mean())
    elapsed = np.r_[np.inf, np.where(regular, 1, np.round(steps / sample_time))]
    return replace(record, follows=np.r_[False, regular], sample_time=sample_time, elapsed=elapsed)


def _time_column(table: Table, signals: set[str]) -> str | None:
    """The first column that is headed as a time, or else that holds changing dates or times."""
    from oocopula.toolkit.times import is_moment, is_time_header

    unique = [name for name, count in Counter(table.header).items() if count == 1]
    for name in filter(is_time_header, table.header):
        if table.heading(name) not in signals:
            return name
    for name in unique[:_TIME_WITHIN]:
        first = table.first(name)
        if is_moment(first) and table.text(name, [1])[0] != first:
            return name
    return None


def labels(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind} {number} ({name})" for number, name in enumerate(names, start=1)]


def check_movement(labels: Sequence[str], columns: Floats) -> None:
    still = np.ptp(columns, axis=0) <= 1e-13 * np.abs(columns[0])
    if still.any():
        names = " and ".join(np.array(labels)[still])
        verb = "moves" if still.sum() == 1 else "move"
        raise ValueError(
            f"{names} never {verb} in the samples that are fitted, so"
            " the effect is unknown; excite the plant (see lpv.multisine) or leave the column out"
        )


def check_independence(labels: Sequence[str], columns: Floats, tolerance: float) -> None:
    _, singular_values, directions = np.linalg.svd(np.linalg.qr(columns, mode="r"))
    if singular_values[-1] < tolerance * singular_values[0]:
        involved = np.abs(directions[-1]) > max(1e-4, 5 * tolerance)
        names = " and ".join(np.array(labels)[involved])
        raise ValueError(
            f"{names} move in a fixed linear relation, so their effects cannot be told apart;"
            " add an independent excitation to each input (see lpv.multisine)"
        )


def refuse(refusal: str) -> None:
    """Stop a model that has a refusal from being tuned on."""
    if refusal:
        raise ValueError(
            f"{refusal} A certificate for it would say nothing about the plant. Log for longer,"
            " with larger moves of the inputs (see lpv.multisine)"
        )


def with_caution(caution: str, options: dict[str, Any]) -> dict[str, Any]:
    """A problem's arguments with a model's caution among their own, after a warning of it."""
    if not caution:
        return options
    warnings.warn(caution, stacklevel=3)
    return options | {"cautions": [caution, *np.ravel(options.get("cautions", [])).tolist()]}
