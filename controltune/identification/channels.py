"""The forms that a channel, from one input to one output, may take. Time is in samples here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from controltune.identification.transfer import Transfer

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
    """A form without its gains. The `parameters` are the logarithms of 1 plus the delay, of the
    time constant and of the damping ratio, as far as the form has them.

    Lags that a form leaves out look like dead time. So `lag_share` of the delay is the time
    constant of a further lag, and the rest is dead time. It is 0 in a fit, and varies in the draws.
    A delay or a share below 0 counts as 0, so that the draws can be exactly that.
    """

    form: Form
    parameters: tuple[float, ...] = ()
    lag_share: float = 0.0

    @property
    def delay(self) -> float:
        return max(math.expm1(self.parameters[0]), 0.0) if self.parameters else 0.0

    @property
    def row(self) -> tuple[float, ...]:
        """The form's gains, lags and integrator, then the dead time, the further lag, the time
        constant and the damping ratio."""
        delay = self.delay
        lag = self.lag_share * delay if self.lag_share * delay >= _SHORTEST_LAG else 0.0
        log_time, log_damping, *_ = *self.parameters[1:], 0.0, 0.0
        return *self.form[1:], delay - lag, lag, math.exp(log_time), math.exp(log_damping)

    def transfer(self, weights: Sequence[float], sample_time: float) -> Transfer:
        """The transfer function that gives these `weights` to the response and its slope."""
        if not self.form.gains:
            return Transfer([0.0], [1.0], 0.0, self.form.name)
        _, lags, integrates, dead_time, lag, time, damping = self.row
        lag, time, form = lag * sample_time, time * sample_time, self.form.name
        poles = [[1.0], [time, 1.0], [time**2, 2 * damping * time, 1.0]][int(lags)]
        if lag:
            poles = [lag * high + low for high, low in zip([*poles, 0], [0, *poles], strict=True)]
            form += ", and a further lag"
        return Transfer(
            [w * sample_time ** (k - integrates) for k, w in enumerate(weights)][::-1],
            [*poles, 0.0] if integrates else poles,
            round(dead_time, 3) * sample_time,
            form,
        )
