"""What an engineer asks of a controller besides its index: margins, effort, and a late input."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from controltune.performance.indices import of_inputs
from controltune.performance.margins import margins_and_noise
from controltune.performance.responses import Response
from controltune.problems.base import CHUNK_NUMBERS, Problem
from controltune.problems.requirements import SAFETY
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Result, paragraphs, text_table

PLANTS = 500


@dataclass(frozen=True, repr=False, eq=False)
class Robustness(Result):
    """How much room a controller has. These are measurements, and no part of its certificate.

    Attributes
    ----------
    disk_margin : float
        Of the nominal loop, at all its inputs at once, while no limit is active. It is NaN, as the
        next three are, for a controller that is not linear.
    gain_margin : (float, float)
        The least and greatest factor on each input that the disk margin allows.
    phase_margin : float
        The phase shift that it allows, in degrees.
    noise_gain : array
        Each input's standard deviation when every sensor has white noise of unit size.
    plants : int
        How many fresh plants the rest is measured on.
    input_travel, peak_move : array
        For each input, the mean over the runs of its summed changes, and of its largest.
    calm_travel : array
        The mean of each input's summed changes if the sensors had no noise.
    sound : float
        The share of loops that stayed sound as the problem states them.
    crossed : float or None
        The share of runs that crossed a state or output limit, hard or soft, if there is one.
    sound_with_delay, passed_with_delay : float
        With one more sample of delay: the share of loops that stayed sound, and the share that
        also met the threshold and the limits.
    input_names : tuple of str
        The inputs' names.
    """

    disk_margin: float
    gain_margin: tuple[float, float]
    phase_margin: float
    noise_gain: Floats
    plants: int
    input_travel: Floats
    peak_move: Floats
    calm_travel: Floats
    sound: float
    crossed: float | None
    sound_with_delay: float
    passed_with_delay: float
    input_names: Sequence[str]

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Robustness:
        """From `to_dict()`.

        :meta private:
        """
        fields = dict(stored)
        fields["disk_margin"] = float(np.array(stored["disk_margin"], float))
        fields["gain_margin"] = tuple(np.array(stored["gain_margin"], float).tolist())
        for name in ("noise_gain", "input_travel", "peak_move", "calm_travel"):
            fields[name] = np.array(stored[name], float)
        return cls(**fields)

    def __str__(self) -> str:
        low, high = self.gain_margin
        crossed = "" if self.crossed is None else f" and {self.crossed:.1%} crossed a limit"
        columns = self.input_travel, self.peak_move, self.noise_gain
        rows = [
            [name, *map("{:.3g}".format, row)]
            for name, *row in zip(self.input_names, *columns, strict=True)
        ]
        return paragraphs(
            f"The nominal loop's disk margin is {self.disk_margin:.2f}: a gain from {low:.2f} to"
            f" {high:.2f}, or {self.phase_margin:.0f} degrees of phase, on every input at once."
            if math.isfinite(self.disk_margin)
            else "",
            f"Of {self.plants:,} more plants, {self.sound:.1%} stayed sound{crossed}. With one more"
            f" sample of delay, {self.sound_with_delay:.1%} stayed sound and"
            f" {self.passed_with_delay:.1%} also met any threshold and limits.",
            text_table(["input", "travel", "peak move", "noise gain"], rows),
        )


def review(
    problem: Problem, controllers: Any, threshold: float | None, seed: Sequence[int], plants: int
) -> Robustness:
    """Measure one controller, on at most these `plants`, from a `seed` that no test used."""
    loops, rng = problem.linear_loops(controllers), np.random.default_rng(seed)
    margins, gains = margins_and_noise(loops, problem.steps)
    if np.isnan(loops.F).any():
        margins[:] = gains[:] = np.nan
    margin, most = float(margins[0]), problem.requirements.most
    size = min(plants, max(10, 20 * CHUNK_NUMBERS // (problem.steps * problem.width)))
    scenarios = problem.draw(size, rng)
    runs = problem.run(controllers, scenarios)
    calm, late = (problem.run(controllers, scenarios, extra_delay=k, calm=True) for k in (0, 1))
    sound, sound_late = (problem.unrest(run) <= SAFETY["extra_delay"] for run in (calm, late))
    delayed = problem.judge(problem.run(controllers, scenarios, extra_delay=1))
    passed = sound_late & np.isfinite(delayed["cost"])
    passed &= delayed["cost"] <= (np.inf if threshold is None else threshold)
    for name in most.keys() & delayed.keys():
        passed &= delayed[name] <= most[name]

    def typical(runs: Response, metric: str) -> Floats:
        return np.ma.masked_invalid(of_inputs(runs, metric)).mean(axis=0).filled(np.nan)

    crossing = problem.crossing(runs)
    crossed = np.isfinite(crossing) & (crossing > SAFETY["crossing"])
    least = float(np.maximum(0.0, (2 - margin) / (2 + margin)))
    return Robustness(
        disk_margin=margin,
        gain_margin=(least, 1 / least if least else math.inf),
        phase_margin=math.degrees(2 * math.atan(margin / 2)),
        noise_gain=np.linalg.norm(gains[0], axis=1),
        plants=size,
        input_travel=typical(runs, "input_travel"),
        peak_move=typical(runs, "peak_move"),
        calm_travel=typical(calm, "input_travel"),
        sound=float(sound.mean()),
        crossed=float(crossed.mean()) if problem.has_limits else None,
        sound_with_delay=float(sound_late.mean()),
        passed_with_delay=float(passed.mean()),
        input_names=list(problem.labels.input_names),
    )
