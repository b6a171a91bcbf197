"""The record of experiments on one plant, and how well a model predicts it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocopula.learning.regression import Collinear
from oocopula.toolkit import checks, frames
from oocopula.toolkit.arrays import Integers, vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result

Flags = NDArray[np.bool_]
_Signals = tuple[Floats, tuple[str, ...]]

# Logs whose sample times differ by no more than this share are taken to have the same one.
_SAME_RATE = 0.02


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
    """States or outputs `x`, and inputs `u`, with a row for each sample of one or more logs.

    `elapsed[t]` is the number of samples since row t - 1, which is infinite at the start of a log
    and after a gap of unknown length. `log[t]` is the number of the row's log, from 0.
    """

    x: Floats
    u: Floats
    elapsed: Floats
    log: Integers
    x_names: tuple[str, ...]
    input_names: tuple[str, ...]
    log_names: tuple[str, ...] = ("the record",)
    sample_time: float | None = None

    @property
    def follows(self) -> Flags:
        """Whether each row is one sample after the row before."""
        return self.elapsed == 1

    def part(self, kept: Flags) -> Record:
        elapsed = np.where(np.r_[False, kept[:-1]], self.elapsed, np.inf)[kept]
        return replace(self, x=self.x[kept], u=self.u[kept], elapsed=elapsed, log=self.log[kept])


def unbroken(measured: _Signals, applied: _Signals) -> Record:
    """The record of one log with no gaps."""
    (x, x_names), (u, input_names) = measured, applied
    elapsed = np.where(np.arange(len(x)) > 0, 1.0, np.inf)
    return Record(x, u, elapsed, np.zeros(len(x), np.int64), x_names, input_names)


def from_arrays(name: str, x: ArrayLike, u: ArrayLike, like: Record | None = None) -> Record:
    """A record from arrays or data frames, whose columns are matched to those of `like`.

    `name` is "x" for states, or "y" for outputs, in whose record NaN is a missing value.
    """
    frames.same_rows(**{name: x, "u": u})
    measured = signals(name, x, like.x_names if like else None, missing=name == "y")
    applied = signals("u", u, like.input_names if like else None, missing=name == "y")
    if len(measured[0]) != len(applied[0]):
        raise ValueError(
            f"{name} and u must have one row for each sample, but have {len(measured[0])} and"
            f" {len(applied[0])}"
        )
    return unbroken(measured, applied)


def pooled(logs: Sequence[Record], names: Sequence[str]) -> Record:
    """One record of several logs of the same signals."""
    first = logs[0]
    for name, other in zip(names, logs, strict=True):
        if (other.x.shape[1], other.u.shape[1]) != (first.x.shape[1], first.u.shape[1]):
            raise ValueError(f"{names[0]} and {name} have different numbers of columns")
    timed = {
        name: log.sample_time for name, log in zip(names, logs, strict=True) if log.sample_time
    }
    times = list(timed.values())
    if times and max(times) > (1 + _SAME_RATE) * min(times):
        listed = ", ".join(f"{time:g} in {name}" for name, time in timed.items())
        raise ValueError(f"the logs have different sample times ({listed}); resample them to one")
    return replace(
        first,
        x=np.vstack([log.x for log in logs]),
        u=np.vstack([log.u for log in logs]),
        elapsed=np.concatenate([log.elapsed for log in logs]),
        log=np.repeat(np.arange(len(logs)), [len(log.x) for log in logs]),
        log_names=tuple(names),
        sample_time=float(np.mean(times)) if times else None,
    )


def held_out(lengths: Sequence[int], share: float) -> Flags:
    """The rows in the last `share` of each of several runs, which have these lengths."""
    return np.concatenate([np.arange(size) >= round(size * (1 - share)) for size in lengths])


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
    names = record.x_names
    return vector(
        "x0", frames.by_name("x0", x0, names if _are_named("x", names) else None), len(names)
    )


def _numbered(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[:, {i}]" for i in range(count))


def _are_named(name: str, names: Sequence[str]) -> bool:
    return tuple(names) != _numbered(name, len(names))


def labels(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind} {number} ({name})" for number, name in enumerate(names, start=1)]


def check_movement(labels: Sequence[str], columns: Floats) -> None:
    still = np.ptp(columns, axis=0) <= 1e-13 * np.abs(columns[0])
    if still.any():
        names = " and ".join(np.array(labels)[still])
        verb = "moves" if still.sum() == 1 else "move"
        raise ValueError(
            f"{names} never {verb} in the samples that are fitted, so"
            " the effect is unknown; excite the plant (see lpv.multisine) or leave the column out."
            " If the log begins at a step, add a first row with the values from before it"
        )


@contextmanager
def naming_collinear(labels: Sequence[str]) -> Iterator[None]:
    """Say which signals move together, if the block finds that some do."""
    try:
        yield
    except Collinear as error:
        names = " and ".join(np.array(labels)[error.involved])
        raise ValueError(
            f"{names} move in a fixed linear relation, so their effects cannot be told apart;"
            " add an independent excitation to each input (see lpv.multisine)"
        ) from None
