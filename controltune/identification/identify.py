"""A linear model and its uncertainty from one experiment, whether it logs outputs or states."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from controltune.identification import records
from oocopula.toolkit import checks
from oocopula.toolkit.storage import FilePath

_USAGE = (
    "give arrays x and u, or y= and u=, or the path of a log with inputs= and either outputs= or"
    " states="
)


def identify(
    x: ArrayLike | FilePath | None = None,
    u: ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    states: Sequence[str] = (),
    outputs: Sequence[str] = (),
    inputs: Sequence[str] = (),
    time: str | None = None,
    sample_time: float | None = None,
    offset: bool | None = None,
    measurement_noise: bool | None = None,
    hold_out: float | None = None,
    max_dead_time: float | None = None,
    seed: checks.Seed = 0,
) -> Any:
    """Fit a linear model, with its uncertainty, to an experiment.

    From outputs, it finds a transfer function and a dead time from each input to each output,
    allowing for offsets, sensor noise, drift and gaps. From states, which must be all of the
    plant's, it fits x[t+1] = A x[t] + B u[t] + noise by least squares.

    Parameters
    ----------
    x : array_like, data frame or path
        The states, with a row for each sample, or a log file that holds all the signals.
    u : array_like or data frame, optional
        The inputs, unless `x` is a log. Each row is held until the next sample.
    y : array_like or data frame, optional
        The outputs, in place of `x`. NaN is a missing value, here and then in `u`.
    states, outputs, inputs : sequence of str
        The columns of a log that hold the inputs, and either the states or the outputs.
    time : str, optional
        The log's time column. By default, it is one that is headed as a time or that holds dates.
        It gives the order of the rows, the sample time and the gaps.
    sample_time : float, optional
        The time between samples, in place of what a log shows.
    offset : bool, optional
        For states: whether to fit a constant term, for signals that are not deviations from a
        steady state. By default it is fitted for a log, and for arrays that are seen to need it.
        A and B then describe deviations from any steady state.
    measurement_noise : bool, optional
        For states: whether they are read through white sensor noise, which biases least squares.
        The previous sample then serves as an instrumental variable. By default, the residuals
        decide.
    hold_out : float, optional
        The share of the record, at its end, that is kept to measure the prediction error and, for
        outputs, to choose the orders and dead times. It is 0.25 for outputs and 0 for states.
    max_dead_time : float, optional
        For outputs: the longest dead time to try. By default, an eighth of the record, up to 100
        samples.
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
    if isinstance(x, str | os.PathLike):
        if u is not None or y is not None or not len(inputs) or of_outputs == bool(len(states)):
            raise TypeError(
                "with a log, name its columns: inputs=[...], and either outputs=[...] or"
                " states=[...]"
            )
        record = records.from_log(x, outputs if of_outputs else states, inputs, time, of_outputs)
        offset = offset is None or offset
    elif u is None or len(states) or len(outputs) or len(inputs) or time:
        raise TypeError(_USAGE)
    elif x is not None and y is None:
        record = records.from_arrays(x, u)
    elif y is not None and x is None:
        record = records.from_outputs(y, u)
    else:
        raise TypeError(_USAGE)
    if sample_time is not None:
        record = replace(record, sample_time=checks.positive("sample_time", sample_time))
    if hold_out is None:
        hold_out = 0.25 if of_outputs else 0.0
    hold_out = checks.real("hold_out", hold_out, 0, 0.9)

    if of_outputs:
        from controltune.identification import transfer_fit

        if offset is not None and not offset:
            raise TypeError("outputs always get an offset; it can be left out only for states")
        return transfer_fit.fit(record, hold_out, max_dead_time, seed)
    from controltune.identification import state_fit

    if max_dead_time is not None:
        raise TypeError("a model of states has no dead time; give outputs in their place")
    return state_fit.fit(record, offset, measurement_noise, hold_out)
