"""Input signals for identification experiments."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, numbers, vector
from oocopula.toolkit.checks import Floats

_LEAST_SINES = 8
_HIGHEST_DEFAULT = 0.25  # cycles per sample
_CLIPPING_ROUNDS = 20


def multisine(
    samples: int,
    amplitude: ArrayLike,
    slew: ArrayLike = np.inf,
    *,
    band: tuple[float, float] | None = None,
    seed: checks.Seed = None,
) -> Floats:
    """Make an input signal for an identification experiment: one period of a sum of sines.

    Each signal has mean 0 and stays within both limits, also on leaving 0 at the start, returning
    to it at the end, or repeating. Inputs take turns at the harmonics, so they are exactly
    uncorrelated, and the phases are chosen to fit much power within the limits.

    Parameters
    ----------
    samples : int
        The length of the signal.
    amplitude : float or array_like
        The largest distance from 0, for each input.
    slew : float or array_like, optional
        The largest change from one sample to the next, for each input.
    band : (float, float), optional
        The range of frequencies, in cycles per sample (hertz times the sample time). By default
        it ends where `slew` would begin to cost amplitude, or at 0.25.
    seed : int or numpy.random.Generator, optional
        Fixes the random draws.

    Returns
    -------
    ndarray of shape (samples, inputs)

    Examples
    --------
    >>> u = multisine(1000, amplitude=[5, 2], slew=0.5, seed=0)
    >>> u.shape, bool(abs(u[:, 1]).max() <= 2), bool(abs(np.diff(u, axis=0)).max() <= 0.5)
    ((1000, 2), True, True)
    """
    samples = checks.whole("samples", samples, 4, 10_000_000)
    inputs = max(numbers("amplitude", amplitude).size, numbers("slew", slew, infinite=True).size)
    amplitudes = vector("amplitude", amplitude, inputs)
    slews = vector("slew", slew, inputs, infinite=True)
    if not (np.all(amplitudes > 0) and np.all(slews > 0)):
        raise ValueError("amplitude and slew must be above 0")
    if band is None:
        # A flat spectrum up to f moves by 2 pi f / sqrt(3) times its size at each sample.
        affordable = np.minimum(np.sqrt(3) * slews / (2 * np.pi * amplitudes), _HIGHEST_DEFAULT)
        lowest, highest = 0.0, np.maximum(affordable, _LEAST_SINES * inputs / samples)
    else:
        lowest, top = vector("band", band, 2)
        if not 0 <= lowest < top <= 0.5:
            raise ValueError(f"band must rise within 0 to 0.5 cycles per sample, not {band}")
        highest = np.full(inputs, top)
    rng = checks.generator(seed)
    available = np.arange(max(1, int(np.ceil(lowest * samples))), (samples + 1) // 2)
    signals = np.empty((samples, inputs))
    for i in range(inputs):
        harmonics = available[i::inputs]
        harmonics = harmonics[harmonics <= highest[i] * samples]
        if not len(harmonics):
            raise ValueError(
                f"{samples} samples leave no frequency for input {i + 1}; use more samples"
                " or a wider band"
            )
        signals[:, i] = _within_limits(_compact(samples, harmonics, rng), amplitudes[i], slews[i])
    return signals


def _compact(samples: int, harmonics: Integers, rng: np.random.Generator) -> Floats:
    """Equal sines with a low peak: clip the signal, keep the phases that result, and repeat."""
    spectrum = np.zeros(samples // 2 + 1, complex)
    phases = rng.uniform(0, 2 * np.pi, len(harmonics))
    for _ in range(_CLIPPING_ROUNDS):
        spectrum[harmonics] = np.exp(1j * phases)
        signal = fft.irfft(spectrum, samples)
        level = 1.2 * signal.std()
        phases = np.angle(fft.rfft(signal.clip(-level, level))[harmonics])
    return signal


def _within_limits(signal: Floats, amplitude: float, slew: float) -> Floats:
    """Start the period at a crossing of zero, and scale it up to the tighter limit."""
    before = np.roll(signal, 1)
    load = max(np.abs(signal).max() / amplitude, np.abs(signal - before).max() / slew)
    start = np.flatnonzero(signal * before <= 0)[0]
    return np.roll(signal, -start) / (load * (1 + 1e-12))
