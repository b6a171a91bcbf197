"""Simulated logs of known plants, made with SciPy alone, to check identification against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import signal

from oocopula.toolkit.checks import Floats

# Plants are stepped this many times a sample, so dead times are multiples of a tenth of one.
FINE = 10


@dataclass(frozen=True)
class KnownChannels:
    """By output and input: (numerator, denominator, dead time), with time in samples."""

    channels: list[list[tuple[list[float], list[float], float]]]

    def outputs(self, u: Floats) -> Floats:
        """From rest, with each row of inputs held for a sample."""
        y = np.zeros((len(u), len(self.channels)))
        for i, j in np.ndindex(y.shape[1], u.shape[1]):
            numerator, denominator, dead_time = self.channels[i][j]
            if any(numerator):
                b, a, _ = signal.cont2discrete((numerator, denominator), 1 / FINE)
                late = np.r_[np.zeros(round(dead_time * FINE)), np.repeat(u[:, j], FINE)]
                y[:, i] += signal.lfilter(b[0], a, late)[::FINE][: len(u)]
        return y

    def steps(self, samples: int) -> Floats:
        """Unit step responses, of shape (samples, outputs, inputs)."""
        units = np.eye(len(self.channels[0]))
        return np.stack([self.outputs(np.tile(unit, (samples, 1))) for unit in units], axis=-1)

    def log(
        self, samples: int, rng: Any, *, noise: float = 0.1, drift: float = 0.0, hold: int = 10
    ) -> tuple[Floats, Floats]:
        """Outputs and inputs with offsets, logged from the middle of an experiment.

        Each input is 0.1 above or below its level, and is drawn again about every `hold` samples.
        `drift` is the standard deviation of a disturbance whose time constant is 50 samples.
        """
        total, inputs = samples + 100, len(self.channels[0])
        draws = np.cumsum(rng.random((total, inputs)) < 1 / hold, axis=0)
        u = np.take_along_axis(rng.choice([-0.1, 0.1], (total + 1, inputs)), draws, axis=0)
        y = self.outputs(u)
        y += drift * signal.lfilter([0.2], [1, -0.98], rng.normal(size=y.shape), axis=0)
        return (50 + y + noise * rng.normal(size=y.shape))[100:], (2 + u)[100:]


def step_test(
    plant: KnownChannels, samples: int, before: int, step: float, rng: Any, *, noise: float = 0.1
) -> tuple[Floats, Floats]:
    """The output and the input, from rest at 20 and 30, with some samples `before` a step."""
    u = np.where(np.arange(samples) >= before, step, 0.0)[:, None]
    return 20 + plant.outputs(u) + rng.normal(0, noise, u.shape), 30 + u


LAG = KnownChannels([[([12], [8, 1], 2.4)]])
# Wood and Berry (Chemical Engineering Science 28, 1973), sampled each minute.
WOOD_BERRY = KnownChannels(
    [
        [([12.8], [16.7, 1], 1), ([-18.9], [21, 1], 3)],
        [([6.6], [10.9, 1], 7), ([-19.4], [14.4, 1], 3)],
    ]
)
# An integrator, a resonance, an inverse response and no effect, with fractional dead times.
MIXED = KnownChannels(
    [
        [([0.3], [1, 0], 2.5), ([10], [25, 3, 1], 4.3)],
        [([-60, 12], [48, 16, 1], 1.6), ([0], [1], 0)],
    ]
)
# Four equal lags, which no form that is fitted can match.
FOURTH_ORDER = KnownChannels([[([15], [81, 108, 54, 12, 1], 2)]])
# Three unequal lags and a zero, which give a slow tail. No form matches these either.
SLOW_TAIL = KnownChannels([[([300, 12], [600, 335, 48, 1], 3.5)]])
