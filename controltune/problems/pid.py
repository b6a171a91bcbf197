"""PID loops, as a baseline to judge a tuned MPC against."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from controltune.problems.base import Problem
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import positive_vector, vector
from oocopula.toolkit.checks import Floats

# The derivative's filter has this share of the derivative time as its time constant.
_FILTER = 0.1


class PID:
    """One PID loop for each input of a problem, at rest at the problem's start.

    A loop gives `gain` (e + the integral of e / `reset_time` - `derivative_time` dy/dt), by
    backward differences, with the derivative filtered at a tenth of its time. The integral follows
    the input that the limits allowed, so it does not wind up.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        It gives the sample time, and the inputs' limits and starting values.
    gain : float or array
        For each input. It has the sign of the plant's gain, and 0 holds that input.
    reset_time, derivative_time : float or array
        In the problem's unit of time. By default there is no integral or derivative action.
    pairs : list of int, optional
        The output that each input's loop reads, counted from 1. By default, the outputs that have
        a set point, in order.

    Examples
    --------
    >>> import controltune as ct
    >>> column = ct.TrackingProblem.from_toml(ct.examples.FILES["woodberry"])
    >>> PID(column, gain=[0.375, -0.075], reset_time=[8.29, 23.6]).step([0, 0], [1, 0]).round(2)
    array([0.42, 0.  ])
    """

    def __init__(
        self,
        problem: Problem,
        gain: ArrayLike,
        reset_time: ArrayLike = np.inf,
        derivative_time: ArrayLike = 0.0,
        *,
        pairs: ArrayLike | None = None,
    ) -> None:
        inputs, self._outputs = len(problem.input_scale), len(problem.tracked)
        tracked = np.flatnonzero(problem.tracked) + 1
        read = tracked if pairs is None else np.ravel(checks.array("pairs", pairs))
        if len(read) != inputs or not np.isin(read, tracked).all():
            raise ValueError(
                f"pairs must name an output for each of the {inputs} input(s), from those that"
                f" have a set point: {', '.join(map(str, tracked))}"
            )
        outputs, gain = read.astype(int), vector("gain", gain, inputs)
        reset = positive_vector("reset_time", reset_time, inputs, infinite=True)
        ahead, sample = vector("derivative_time", derivative_time, inputs), problem.sample_time
        if np.any(ahead < 0):
            raise ValueError(f"derivative_time must not be negative, not {ahead}")
        self._problem, self._read = problem, outputs - 1
        self._proportional, self._reset = gain * (1 + sample / reset), sample / (reset + sample)
        self._derivative = gain * ahead / (_FILTER * ahead + sample)
        self._smoothing = sample / (_FILTER * ahead + sample)
        self._u = self._integral = problem.previous_input
        self._smoothed: Floats | None = None
        self._given = {
            "gain": gain,
            "reset_time": reset,
            "derivative_time": ahead,
            "pairs": outputs,
        }

    def __repr__(self) -> str:
        terms = (f"{name} {values.tolist()}" for name, values in self._given.items())
        return f"<PID: {', '.join(terms)}>"

    def step(self, y: ArrayLike, setpoint: ArrayLike) -> Floats:
        """The input to hold for the next sample. Call it once in every sample.

        Parameters
        ----------
        y, setpoint : float or array
            For each of the problem's outputs. With a row for each of several plants, each plant
            gets loops of its own.

        Returns
        -------
        array
        """
        y, setpoint = self._paired("y", y), self._paired("setpoint", setpoint)
        smoothed = y if self._smoothed is None else self._smoothed
        braking = self._derivative * (y - smoothed)
        wanted = self._proportional * (setpoint - y) + self._integral - braking
        self._u = self._problem.allowed_input(wanted, self._u)
        # Within the limits, this adds gain * error * sample time / reset_time.
        self._integral = self._integral + self._reset * (self._u + braking - self._integral)
        self._smoothed = smoothed + self._smoothing * (y - smoothed)
        return self._u.copy()

    def _paired(self, name: str, given: ArrayLike) -> Floats:
        values = np.atleast_1d(checks.floats(name, given))
        if values.shape[-1] != self._outputs or not np.isfinite(values[..., self._read]).all():
            raise ValueError(f"{name} must be {self._outputs} finite number(s), not {values}")
        return values[..., self._read]
