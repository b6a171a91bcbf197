"""The forms that a channel, from one input to one output, may take. Time is in samples here."""

from __future__ import annotations

import cmath
import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from oocopula.toolkit.checks import Floats

# A further lag that is shorter than this stays part of the dead time.
_SHORTEST_LAG = 0.05


class Form(NamedTuple):
    """A family of transfer functions: `gains` numerator terms, over `lags` stable poles."""

    name: str
    gains: int
    lags: int
    integrates: bool = False

    @property
    def size(self) -> int:
        """How many parameters it has, with its dead time."""
        return self.gains + self.lags + 1 if self.gains else 0


NO_EFFECT = Form("no effect", 0, 0)
LAG = Form("first order", 1, 1)
SECOND_ORDER = Form("second order", 1, 2)
WITH_ZERO = Form("second order with a zero", 2, 2)
FORMS = (
    NO_EFFECT,
    LAG,
    Form("integrator", 1, 0, integrates=True),
    Form("integrator with a lag", 1, 1, integrates=True),
    SECOND_ORDER,
    WITH_ZERO,
)


class Channel(NamedTuple):
    """A form without its gains. The `parameters` are the delay, then the logarithm of the
    time constant, then that of the damping ratio, as far as the form has them.

    Lags that a form leaves out look like dead time. So `lag_share` of the delay is the time
    constant of a further lag, and the rest is dead time. It is 0 in a fit, and varies in the draws.
    """

    form: Form
    parameters: tuple[float, ...] = ()
    lag_share: float = 0.0

    @property
    def further_lag(self) -> float:
        lag = self.lag_share * self.parameters[0] if self.parameters else 0.0
        return lag if lag >= _SHORTEST_LAG else 0.0

    @property
    def dead_time(self) -> float:
        return self.parameters[0] - self.further_lag if self.parameters else 0.0

    def poles(self) -> list[complex]:
        """Those other than an integrator's."""
        further = [-1 / self.further_lag] if self.further_lag else []
        if self.form.lags < 2:
            return [*(-math.exp(-log_time) for log_time in self.parameters[1:]), *further]
        time, damping = map(math.exp, self.parameters[1:])
        # The formulas divide by the poles' difference, so a double pole is parted slightly.
        faster = damping + (cmath.sqrt(damping**2 - 1) or 1e-6)
        poles = [-faster / time, -1 / (faster * time)]
        return [*(poles if faster.imag else [pole.real for pole in poles]), *further]

    def denominator(self, sample_time: float) -> list[float]:
        """In powers of s from the highest down, in the units of `sample_time`."""
        shape = [math.exp(value) for value in self.parameters[1:]]
        lags = [1.0]
        if self.form.lags == 1:
            lags = [shape[0] * sample_time, 1.0]
        elif self.form.lags == 2:
            lags = [(shape[0] * sample_time) ** 2, 2 * shape[1] * shape[0] * sample_time, 1.0]
        if self.further_lag:
            lags = np.convolve(lags, [self.further_lag * sample_time, 1.0]).tolist()
        return [*lags, 0.0] if self.form.integrates else lags

    def numerator(self, gains: Floats, sample_time: float) -> list[float]:
        """The same for the numerator, given the weights of the rows of `response`."""
        if not self.form.gains:
            return [0.0]
        powers = np.arange(self.form.gains, dtype=float) - self.form.integrates
        return (gains * sample_time**powers)[::-1].tolist()

    def steps(self, time: Floats) -> Floats:
        """Rows that hold the step response, without dead time, and its slope if the form has
        two poles.

        With a constant, they span all that the form can do while its input is held.
        """
        time, poles = np.maximum(time, 0.0), self.poles()
        rates = np.array(poles)
        # By partial fractions, the lags' step response is a weighted sum of these rises.
        rises = -np.expm1(rates[:, None] * time)
        weights = np.array(
            [math.prod(p / (p - pole) for p in poles if p != pole) for pole in poles]
        )
        step = weights @ rises
        if self.form.integrates:
            rows = [time + (weights / rates) @ rises, step][: 1 + self.form.lags]
        else:
            rows = [step, (weights * rates) @ rises] if self.form.lags == 2 else [step]
        return np.array(rows).real

    def response(self, u: Floats) -> Floats:
        """A row for each gain: the exact response from rest to an input held between samples."""
        whole, late = divmod(self.dead_time, 1)
        roots = [cmath.exp(pole) for pole in self.poles()] + ([1] if self.form.integrates else [])
        denominator = reduce(np.convolve, [np.array([1, -root]) for root in roots]).real
        steps = self.steps(np.arange(-1.0, len(roots) + 2, dtype=np.float64) - late)[
            : self.form.gains
        ]
        responses, wait = np.zeros((len(steps), len(u))), int(whole)
        if wait < len(u):
            for response, pulse in zip(responses, steps[:, 1:] - steps[:, :-1], strict=True):
                numerator = np.convolve(denominator, pulse)[: len(pulse)]
                response[wait:] = lfilter(numerator, denominator, u[: len(u) - wait])
        return responses
