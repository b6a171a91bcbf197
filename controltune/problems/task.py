"""What a tracking problem asks of its loop: the set points and loads, and the sizes they imply."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from controltune.mpc.tracking_model import TrackingModel
from controltune.performance.metrics import SHORTEST_STRETCH
from controltune.problems.signals import Signal
from oocopula.toolkit.checks import Floats

# Each signal by name, with the axes (draws, samples, channels). The set point is first.
Drawn = dict[str, Floats]


class Task:
    """The `setpoint`, `load`, `input_load` and any `measured_load` of a model's runs.

    Attributes
    ----------
    output_steps : array
        The furthest that each set point goes from the working point.
    input_scale, output_scale : array
        Each input's and output's typical size, so that their units do not matter.
    """

    def __init__(self, model: TrackingModel, signals: list[Signal]) -> None:
        self._model, self._signals = model, signals
        typical = self.typical()
        largest = {s.name: np.abs(typical[s.name] - s.rest).max(axis=(0, 1)) for s in signals}
        self.output_steps = largest["setpoint"]
        pushes = model.reach @ largest["input_load"]
        if model.loads:
            pushes += model.load_reach @ largest["measured_load"]
        sizes = np.max([self.output_steps, largest["load"], pushes], axis=0)
        if not sizes.any():
            raise ValueError(
                "the set point is the working point and there is no load, so nothing would move"
            )
        with np.errstate(divide="ignore"):
            needed = np.min(sizes[sizes > 0, None] / model.reach[sizes > 0], axis=0)
        inputs = np.minimum(needed, np.maximum(model.u0 - model.u_min, model.u_max - model.u0))
        self.input_scale = np.where(np.isfinite(inputs) & (inputs > 0), inputs, 1.0)
        reached = np.maximum(sizes, model.reach @ self.input_scale)
        self.output_scale = np.where(self.output_steps > 0, sizes, reached)
        changes = [np.diff(signal, axis=1).any(axis=(0, 2)) for signal in typical.values()]
        self._last_change = int(np.flatnonzero(np.any(changes, axis=0)).max(initial=-1)) + 1

    def draw(self, size: int, rng: np.random.Generator) -> Drawn:
        """Independent draws. An output with no set point is given the working point."""
        drawn, zones = {s.name: s(size, rng) for s in self._signals}, ~self._model.tracked
        drawn["setpoint"][:, :, zones] = self._model.y0[zones]
        for name, values in drawn.items():
            if np.isnan(values).any():
                raise ValueError(f"{name} has a missing value (NaN)")
        return drawn

    def typical(self) -> Drawn:
        """A few draws, which are always the same."""
        steps = self._signals[0].shape[0] - 1
        return self.draw(max(1, min(32, 100_000 // steps)), np.random.default_rng(0))

    def of(self, scenarios: Any) -> Drawn:
        """The draws that some scenarios hold."""
        return {signal.name: getattr(scenarios, signal.name) for signal in self._signals}

    def held(self, drawn: Drawn) -> Drawn:
        """The same draws, held at their ends until a whole run has passed with no change."""
        longer = (0, 0), (0, self._last_change), (0, 0)
        return {name: np.pad(values, longer, "edge") for name, values in drawn.items()}

    def to_dict(self) -> dict[str, Any]:
        """What identifies it in a study."""
        return {
            signal.name: {"sampler": values[:4]} if callable(signal.given) else values[:4]
            for signal, values in zip(self._signals, self.typical().values(), strict=True)
        }


def events(drawn: Drawn) -> NDArray[np.bool_]:
    """The samples at which a set point changes, or a load changes and then stays."""
    setpoint, *loads = (np.diff(signal, axis=1).any(axis=2) for signal in drawn.values())
    changes = np.any(loads, axis=0)
    lasting = changes.copy()
    for ahead in range(1, SHORTEST_STRETCH):
        lasting[:, :-ahead] &= ~changes[:, ahead:]
    return np.pad(setpoint | lasting, ((0, 0), (1, 0)))
