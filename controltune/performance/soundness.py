"""Whether a closed loop comes to rest: neither running away nor oscillating for good."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.responses import Response
from controltune.performance.status import SOLVED
from oocopula.toolkit.arrays import as_writable
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.jit import kernel

# An input may still swing by this share of its whole range.
_INPUT_BAND = 0.05
# A swing must shrink to this share in a window, unless it is this small a share of its band.
_DECAY, _NEGLIGIBLE = 0.9, 1e-4
# An error that ends this many times as large as it ever was before the windows is running away.
_GROWTH = 1.5
_STOPPED = 100.0


def unrest(responses: Response, window: int, bands: Floats, dead_samples: ArrayLike = 0) -> Floats:
    """For each run of a batch without noise, a score that is at most 1 if it came to rest.

    A signal's *swing* is the lesser of its largest rise and its largest fall, so a slow creep has
    none. Over the last `window` samples, each output must swing by no more than its band, and each
    input by no more than 5% of its range. Each must also swing by less than it moved in the window
    before, and no error may be growing. The further a run is from that, the higher its score.

    A plant whose `dead_samples` exceed two windows has not answered its controller twice, so its
    stillness shows nothing, and it counts as unsound.
    """
    scores = np.empty(len(responses))
    signals = as_writable(responses.error.mT), as_writable(responses.u)
    _score(*signals, max(1, min(window, responses.u.shape[1] // 2)), as_writable(bands), scores)
    scores = np.where(scores > 1, 1 + np.log(np.clip(scores, 1, 1e30)), scores)
    stopped = (responses.status != SOLVED) | (np.asarray(dead_samples) > 2 * max(1, window))
    scores[stopped] = _STOPPED * (1 + np.isnan(responses.u[stopped, :, 0]).mean(axis=1))
    return scores


@kernel
def _score(errors: Floats, u: Floats, window: int, bands: Floats, scores: Floats) -> None:
    for run in range(len(errors)):
        score = 0.0
        for i, error in enumerate(errors[run]):
            early, late = _extent(error[: -2 * window]), _extent(error[-window:])
            growth = max(-late[0], late[1]) / max(-_GROWTH * early[0], _GROWTH * early[1], bands[i])
            score = max(score, _oscillation(error, window, bands[i]), growth if growth > 1 else 0.0)
        for i in range(u.shape[2]):
            low, high = _extent(u[run, :, i])
            band = _INPUT_BAND * max(high - low, 1e-6 * abs(high), 1e-100)
            score = max(score, _oscillation(u[run, :, i], window, band))
        scores[run] = score


@kernel
def _oscillation(signal: Floats, window: int, band: float) -> float:
    rise = fall = 0.0
    low = high = signal[-window]
    for value in signal[-window:]:
        low, high = min(low, value), max(high, value)
        rise, fall = max(rise, value - low), max(fall, high - value)
    low, high = _extent(signal[-2 * window : -window])
    swing = min(rise, fall)
    return max(swing / band, swing / (_DECAY * (high - low) + _NEGLIGIBLE * band))


@kernel(fastmath=True)
def _extent(signal: Floats) -> tuple[float, float]:
    low = high = signal[0]
    for k in range(len(signal)):
        low, high = min(low, signal[k]), max(high, signal[k])
    return low, high
