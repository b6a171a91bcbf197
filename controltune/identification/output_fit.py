"""The channels of one output of a timeline, with their uncertainty, in the signals' own units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from controltune.identification import posterior, starts, structure
from controltune.identification.likelihood import Output, Parts, Stretch
from controltune.identification.records import Flags
from controltune.identification.timeline import Timeline
from controltune.identification.transfer import Transfer
from oocopula.toolkit.checks import Floats

# By default, dead times are sought up to this share of the longest stretch.
_LONGEST_DELAY = 0.4
# A stretch says nothing of an output that is measured fewer times than this.
_FEWEST_MEASURED = 5

# A transfer function for each input.
Row = list[Transfer]


class Balance(NamedTuple):
    """With the `inputs` held, an output settles at `level`, or else integrates at `slope`."""

    inputs: Floats
    level: float
    slope: float


class OutputFit:
    """The search for the channels of output i, which runs when this is made.

    `output` is the output in the units of `size`, over the timeline's `places`, and `parts` are the
    chosen channels. `stepped` is whether every stretch is a step test.
    """

    def __init__(self, line: Timeline, i: int, max_delay: float | None) -> None:
        self._line, self._ranges = line, line.ranges
        self.name, self._y = line.output_names[i], line.y[:, i]
        fitted = ~np.isnan(self._y) & ~line.tested
        self.places = [s for s in line.stretches if fitted[s].sum() >= _FEWEST_MEASURED]
        self.tested = [line.tested[place] for place in self.places]
        deviations = [self._y[place] - np.nanmean(self._y[place]) for place in self.places]
        self.size = float(np.nanstd(np.concatenate(deviations)))
        if not self.size:
            raise ValueError(f"{self.name} never moves within a log, or between long gaps")
        stretches = [
            self._stretch(place, y / self.size)
            for place, y in zip(self.places, deviations, strict=True)
        ]
        output = Output(stretches, self._max_delays(max_delay))
        guess = structure.first_guess(output)
        delays = structure.clear_delays(output, guess)
        output = output.only([self._explained(place, delays) for place in self.places])
        self.output = output.expecting_noise(output.solve(guess).variance)
        self._best, self._rivals = structure.candidates(self.output, guess)
        # The end of a step test is one extrapolation, which cannot tell forms apart.
        self.stepped = all(starts.single_steps(self._inputs(place)).all() for place in self.places)
        if line.tested.any() and not self.stepped:
            self._chosen = structure.choose(self.output, self._best, self._rivals, self.tested)
        else:
            self._chosen = structure.plainest(self.output, self._best, self._rivals)
        self.parts = self._chosen.parts
        self.solution = self.output.solve(self.parts)

    @property
    def estimate(self) -> Row:
        return self._in_units(self.parts, self.solution.gains)

    def draws(self, count: int, rng: np.random.Generator) -> list[Row]:
        drawn = posterior.draws(self.output, self._best, self._chosen, self._rivals, count, rng)
        return [self._in_units(parts, gains) for parts, gains in drawn]

    def balance(self) -> Balance:
        """What the first stretch shows of it. A transient is a step response, so its weight is
        where it ends or, for an integrator, its slope."""
        place, stretch = self.places[0], self.output.stretches[0]
        _, level, *weights = self.solution.terms[0] * self.size
        slope, mean = 0.0, np.nanmean(self._y[place])
        for part, unsettled in zip(self.parts[:-1], stretch.unsettled, strict=True):
            if unsettled and (order := part.form.lags + part.form.integrates):
                slope += weights[0] * part.form.integrates
                level, weights = level + weights[0], weights[order:]
        if any(part.form.integrates for part in self.parts):
            level = 0.0  # any will do
        inputs = self._line.u[place.start] - stretch.moves[:, 0] * self._ranges
        return Balance(inputs, float(mean + level), float(slope / self._line.sample_time))

    def _inputs(self, place: slice) -> Floats:
        return self._line.u[place] / self._ranges

    def _stretch(self, place: slice, y: Floats) -> Stretch:
        u = self._inputs(place)
        # From an unknown start, moves about the mean leave the smallest transient.
        moves = u - np.where(starts.single_steps(u), u[0], u.mean(axis=0))
        return Stretch(moves.T.copy(), y, np.flatnonzero(~np.isnan(y)), starts.unsettled(u, y))

    def _max_delays(self, max_delay: float | None) -> list[float]:
        """For each input, a delay after which its first move would still be seen."""
        lengths = np.array([place.stop - place.start for place in self.places])
        firsts = [starts.first_moves(self._inputs(place)) for place in self.places]
        seen = 0.75 * np.max(lengths[:, None] - firsts, axis=0)
        longest = _LONGEST_DELAY * lengths.max() if max_delay is None else max_delay
        return np.minimum(seen, longest).clip(0.1).tolist()

    def _explained(self, place: slice, delays: list[float]) -> Flags:
        """The samples of a stretch that no input can have reached from before it."""
        u = self._inputs(place)
        wait = max(np.array(delays)[~starts.single_steps(u)] + 2, default=0)
        fitted = np.flatnonzero(~np.isnan(self._y[place]) & ~self._line.tested[place])
        return np.arange(len(u)) >= min(int(wait), fitted[len(fitted) // 2])

    def _in_units(self, parts: Parts, gains: Floats) -> Row:
        row, left = [], gains.tolist()
        for part, scale in zip(parts[:-1], (self.size / self._ranges).tolist(), strict=True):
            weights, left = left[: part.form.gains], left[part.form.gains :]
            row.append(part.transfer([w * scale for w in weights], self._line.sample_time))
        return row
