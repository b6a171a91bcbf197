"""Set points and loads over a run: constants, steps, sequences or sampled scenarios."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

SignalLike = (
    ArrayLike | Mapping[float, ArrayLike] | Sequence[Mapping[str, Any]] | Callable[..., Any]
)

_STEP_KEYS = ("time", "value", "spread", "latest")


class Signal:
    """A signal that is at `rest` before the run, until its first step, and if nothing is given.

    Parameters
    ----------
    name : str
    given : array, mapping, list of mappings, callable or None
        A constant; a row for each sample; `{time: value}`; steps, each with a `time` and a `value`
        and perhaps a `spread` of the value and a `latest` time, between which it is drawn
        uniformly; or a function of a NumPy generator that returns one of those.
    rest : array
        A value for each channel.
    steps : int
    sample_time : float
    """

    def __init__(
        self, name: str, given: SignalLike | None, rest: Floats, steps: int, sample_time: float
    ) -> None:
        self.name, self.given, self.rest = name, rest if given is None else given, rest
        self.shape, self.sample_time = (steps + 1, len(rest)), sample_time

    def __call__(self, size: int, rng: np.random.Generator) -> Floats:
        """Independent draws, as (size, samples, width)."""
        if callable(self.given):
            return np.concatenate([self._draw(self.given(rng), 1, rng) for _ in range(size)])
        return self._draw(self.given, size, rng)

    def _draw(self, given: Any, size: int, rng: np.random.Generator) -> Floats:
        if isinstance(given, Mapping):
            pairs = [{"time": time, "value": value} for time, value in given.items()]
            given = [given] if given.keys() & set(_STEP_KEYS) else pairs
        signal = np.full((size, *self.shape), self.rest)
        if isinstance(given, list | tuple) and all(isinstance(step, Mapping) for step in given):
            steps = [self._step(step, size, rng) for step in given]
            for _, starts, values in sorted(steps, key=lambda step: step[0]):
                after = np.arange(self.shape[0]) >= starts[:, None]
                signal = np.where(after[:, :, None], values[:, None], signal)
        else:
            signal[:] = self._sequence(given)
        return signal

    def _step(
        self, step: Mapping[str, Any], size: int, rng: np.random.Generator
    ) -> tuple[float, Floats, Floats]:
        """A step's earliest time, and the first sample and the value of each draw."""
        if not {"time", "value"} <= step.keys() <= set(_STEP_KEYS):
            raise ValueError(
                f"a step of {self.name} needs a time and a value, and may have a spread and a"
                f" latest time, but it has {', '.join(map(str, step))}"
            )
        last = (self.shape[0] - 2) * self.sample_time
        time = checks.real(f"the time of a step of {self.name}", step["time"], 0, last * (1 + 1e-9))
        times, values = np.full(size, time), np.tile(self._row(step["value"]), (size, 1))
        if "latest" in step:
            latest = checks.real(f"latest of {self.name}", step["latest"], time, last * (1 + 1e-9))
            times = rng.uniform(time, latest, size)
        if "spread" in step:
            values += self._row(step["spread"]) * rng.uniform(-1, 1, values.shape)
        return time, np.ceil(times / self.sample_time - 1e-9), values

    def _row(self, value: Any) -> Floats:
        row = checks.array(self.name, value, nan=True).ravel()
        if len(row) not in (1, self.shape[1]):
            raise ValueError(
                f"a value of {self.name} must have length {self.shape[1]}, not {len(row)}"
            )
        return np.broadcast_to(row, self.shape[1])

    def _sequence(self, given: Any) -> Floats:
        values, (samples, width) = checks.array(self.name, given, nan=True), self.shape
        if values.size in (1, width):
            return self._row(values)
        rows = values[:, None] if values.ndim == 1 and width == 1 else values
        if rows.shape not in ((samples - 1, width), (samples, width)):
            raise ValueError(
                f"{self.name} must be {width} constant(s), a row of them for each of the"
                f" {samples - 1} samples, steps as in {{100: value}}, or a function of a random"
                f" generator; it has shape {values.shape}"
            )
        return np.vstack([rows, rows[-1:]])[:samples]
