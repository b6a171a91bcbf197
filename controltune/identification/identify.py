"""A linear model and its uncertainty from experiments, whether they log outputs or states."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification import records, state_fit
from oocopula.toolkit import checks, frames
from oocopula.toolkit.storage import FilePath

_USAGE = (
    "give arrays x and u, or y= and u=, or the path of a log with inputs= and either outputs= or"
    " states="
)


def identify(
    x: ArrayLike | FilePath | Sequence[FilePath] | None = None,
    u: ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    states: Sequence[str] = (),
    outputs: Sequence[str] = (),
    inputs: Sequence[str] = (),
    measured: Sequence[str] | Sequence[bool] = (),
    time: str | None = None,
    sample_time: float | None = None,
    offset: bool | None = None,
    measurement_noise: bool | None = None,
    hold_out: float | None = None,
    max_dead_time: float | None = None,
    seed: checks.Seed = 0,
) -> Any:
    """Fit a linear model, with its uncertainty, to one or more experiments on a plant.

    From outputs, it finds a transfer function and a dead time from each input to each output,
    allowing for offsets, sensor noise, drift and gaps. From states, which must be all of the
    plant's, it fits x[t+1] = A x[t] + B u[t] + noise by least squares.

    To pool several logs, give a list of files, or lists of arrays. Each has its own offset and
    start, and the result's `findings` say where they disagree.

    Parameters
    ----------
    x : array_like, data frame or path, or a list of them
        The states, with a row for each sample, or a log file that holds all the signals.
    u : array_like or data frame, or a list of them, optional
        The inputs, unless `x` is a log. Each row is held until the next sample.
    y : array_like or data frame, or a list of them, optional
        The outputs, in place of `x`. NaN is a missing value, here and then in `u`.
    states, outputs, inputs : sequence of str
        The columns of a log that hold the inputs, and either the states or the outputs.
    measured : sequence of str or of bool
        For outputs: the inputs that are loads, which are measured and cannot be moved. Give their
        names, or a flag for each input. A log's columns that are named only here come last.
    time : str, optional
        The log's time column. By default, it is one that is headed as a time or that holds dates.
        It gives the order of the rows, the sample time and the gaps.
    sample_time : float, optional
        The time between samples, in place of what a log shows.
    offset : bool, optional
        For states: whether to fit a constant term, for signals that are not deviations from a
        steady state. By default it is fitted for files, for several arrays, and for one that is
        seen to need it. A and B then describe deviations from any steady state.
    measurement_noise : bool, optional
        For states: whether they are read through white sensor noise, which biases least squares.
        The previous sample then serves as an instrumental variable. By default, the residuals
        decide.
    hold_out : float, optional
        The share of each log, at its end, that is kept to measure the prediction error and, for
        outputs, to choose the orders and dead times. It is 0.25 for outputs and 0 for states.
    max_dead_time : float, optional
        For outputs: the longest dead time to try. By default, 0.4 of the longest log.
    seed : int, Generator or None
        For outputs: it draws the plants that make up the uncertainty.

    Returns
    -------
    TransferModel or IdentifiedModel
        The first for outputs, and the second for states.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x, u = np.zeros(500), rng.normal(size=500)
    >>> for t in range(499):
    ...     x[t + 1] = 0.8 * x[t] + 0.5 * u[t] + 0.01 * rng.normal()
    >>> identify(x, u).A.round(2)
    array([[0.8]])

    A noisy sensor reads that state three samples late:

    >>> model = identify(y=x[:-3] + 0.05 * rng.normal(size=497), u=u[3:])
    >>> model.forms, model.dead_time.round(1)
    ([['first order']], array([[3.]]))
    """
    of_outputs = y is not None or len(outputs) > 0
    states, outputs, inputs, loads = map(_listed, (states, outputs, inputs, measured))
    paths = _listed(x) if isinstance(x, str | os.PathLike | list | tuple) else ()
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        if u is not None or y is not None or not inputs or of_outputs == bool(states):
            raise TypeError(
                "with a log, name its columns: inputs=[...], and either outputs=[...] or"
                " states=[...]"
            )
        inputs += tuple(name for name in loads if isinstance(name, str) and name not in inputs)
        record = _from_files(paths, outputs or states, inputs, time, of_outputs)
        offset = offset is None or offset
    elif u is None or states or outputs or inputs or time or (x is None) == (y is None):
        raise TypeError(_USAGE)
    else:
        record = _from_arrays("y", y, u) if of_outputs else _from_arrays("x", x, u)
        offset = True if offset is None and len(record.log_names) > 1 else offset
    if sample_time is not None:
        record = replace(record, sample_time=checks.positive("sample_time", sample_time))
    if hold_out is None:
        hold_out = 0.25 if of_outputs else 0.0
    hold_out = checks.real("hold_out", hold_out, 0, 0.9)

    if of_outputs:
        from controltune.identification import transfer_fit  # it loads numba

        if offset is not None and not offset:
            raise TypeError("outputs always get an offset; it can be left out only for states")
        flags = _measured(loads, record.input_names)
        return transfer_fit.fit(record, flags, hold_out, max_dead_time, seed)
    if loads:
        raise TypeError("a model of states has no measured loads; give outputs in their place")
    if max_dead_time is not None:
        raise TypeError("a model of states has no dead time; give outputs in their place")
    return state_fit.fit(record, offset, measurement_noise, hold_out)


def _listed(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | os.PathLike) else tuple(given)


def _from_files(
    paths: Sequence[FilePath],
    x_names: tuple[str, ...],
    inputs: tuple[str, ...],
    time: str | None,
    missing: bool,
) -> records.Record:
    from controltune.identification import logs  # it loads pandas

    names = [os.fspath(path) for path in paths]
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise ValueError(f"a log would count twice among {', '.join(names)}")
    return records.pooled([logs.read(p, x_names, inputs, time, missing) for p in paths], names)


def _from_arrays(name: str, x: Any, u: Any) -> records.Record:
    if not _is_list_of_logs(x) and not _is_list_of_logs(u):
        return records.from_arrays(name, x, u)
    if not _is_list_of_logs(x) or not _is_list_of_logs(u) or len(x) != len(u):
        raise ValueError(f"for several logs, {name} and u must be lists of the same length")
    first = records.from_arrays(name, x[0], u[0])
    others = [records.from_arrays(name, *log, first) for log in zip(x[1:], u[1:], strict=True)]
    return records.pooled([first, *others], [f"log {k + 1}" for k in range(len(x))])


def _is_list_of_logs(given: Any) -> bool:
    """As against a list of rows, each of which is flat and shorter than the list."""
    if not isinstance(given, list | tuple) or not given:
        return False
    if frames.column_labels(given[0]) is not None:
        return True
    shape = np.shape(given[0])
    return len(shape) > 1 or (len(shape) == 1 and shape[0] > len(given))


def _measured(loads: tuple[Any, ...], inputs: tuple[str, ...]) -> tuple[bool, ...]:
    """A flag for each input, from flags or from names."""
    if all(isinstance(load, str) for load in loads):
        flags = [name in loads for name in inputs]
        if unknown := [load for load in loads if load not in inputs]:
            raise ValueError(f"measured names {unknown[0]!r}, but the inputs are {list(inputs)}")
    elif len(loads) == len(inputs) and all(isinstance(load, bool | np.bool_) for load in loads):
        flags = [bool(load) for load in loads]
    else:
        raise ValueError(f"measured must hold names, or True or False for each of {list(inputs)}")
    if all(flags):
        raise ValueError("every input is a measured load, so a controller would have none to move")
    return tuple(flags)
