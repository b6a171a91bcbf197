"""The one route through a problem: draw scenarios, run controllers on them, and judge the runs."""

from __future__ import annotations

import copy
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from controltune.performance.indices import (
    OUTPUT_METRICS,
    Features,
    IndexLike,
    PerformanceIndex,
    split_feature,
)
from controltune.performance.margins import LinearLoops, margins_and_noise, remaining_offset
from controltune.performance.metrics import STEP_METRICS, Final
from controltune.performance.responses import Response
from controltune.performance.soundness import unrest
from controltune.performance.status import CROSSED, SOLVED
from controltune.problems.design import Design, Designs
from controltune.problems.labels import Labels
from controltune.problems.requirements import MIN_DISK_MARGIN, TOUCHING, Requirements, texts
from controltune.problems.settings import Setting
from controltune.problems.uncertainty import Sampler
from oocopula.optimisation.study import Record
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import positive_vector, vector
from oocopula.toolkit.checks import Floats

MAX_STEPS = 1_000_000
MAX_DRAWS = 100_000_000
# Trajectories are held this many numbers at a time, which keeps them in the processor's cache.
CHUNK_NUMBERS = 500_000


class Problem(ABC):
    """The base of `TuningProblem` and `TrackingProblem`, which document its arguments.

    A subclass says how its controllers are built and run. This class does the rest.
    """

    # Set by a subclass before it calls `__init__`.
    steps: int
    sample_time: float
    width: int  # how many numbers a run records at each step
    sampler: Sampler
    labels: Labels
    noise: Floats  # each sensor's standard deviation
    has_limits: bool  # on states or outputs
    has_hard_limits: bool
    has_integral_action: bool
    usual_budget = 200_000  # of trials, which take about a minute
    input_limits: Floats  # the lowest and the highest value of each input
    slew: Floats  # the most that each input may change in a sample
    previous_input: Floats  # before the first move
    output_limits: Floats
    state_limits: tuple[Floats, Floats]  # M x <= f
    input_scale: Floats  # a typical size of each input
    output_scale: Floats
    output_steps: Floats  # the largest step that each output makes, or 0 if it is held
    tracked: NDArray[np.bool_]  # which outputs have a target
    resting: ArrayLike = False  # which inputs have a value to come to rest at

    def __init__(
        self,
        index: IndexLike,
        final: Final,
        /,
        *,
        band: float = 0.02,
        hold_band: ArrayLike | None = None,
        limits: Mapping[str, float] | None = None,
        min_disk_margin: float = MIN_DISK_MARGIN,
        waive: str | Sequence[str] = (),
        cautions: str | Sequence[str] = (),
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(f"{type(self).__name__} has no argument {', '.join(unknown)}")
        applies = {
            "crossing": self.has_hard_limits,
            "extra_delay": True,
            "offset": self.has_integral_action,
            "delayed_crossing": self.has_hard_limits,
            "disk_margin": True,
            "input_noise": self.noise.any() and np.isfinite(self._input_ranges).any(),
        }
        applying = [name for name in applies if applies[name]]
        self.requirements = Requirements(limits, waive, min_disk_margin, applying)
        self.cautions = tuple(str(text) for text in texts("cautions", cautions) if text)

        outputs = len(self.output_scale)
        self.band, self._hold_band_given = checks.fraction("band", band), hold_band is not None
        self.hold_band = (
            self._default_hold_band()
            if hold_band is None
            else positive_vector("hold_band", hold_band, outputs)
        )
        self._conventions: dict[str, Any] = {
            "final": final,
            "band": band,
            "allow_offset": "offset" in self.requirements.waived,
            "hold_band": tuple(self.hold_band.tolist()),
        }
        self.index = PerformanceIndex(index, **self._conventions)
        self._learned_on = getattr(index, "problem_id", "")
        self._check_features()
        self.index_name = self.index.describe(self.labels.output_names, self.labels.input_names)
        self.index_unit = self.labels.time_unit if self.index.is_time else ""

    @property
    def _limited(self) -> Features | None:
        return self.features(self.requirements.features) if self.requirements.features else None

    def _check_features(self) -> None:
        for features in filter(None, [self.index.features, self._limited]):
            features.check_sizes(len(self.output_scale), len(self.input_scale))

    def with_limit(self, name: str, most: float) -> Problem:
        """A copy whose trials must also keep this quantity within `most`.

        :meta private:
        """
        problem = copy.copy(self)
        problem.requirements = self.requirements.with_limit(name, most)
        problem._check_features()
        return problem

    def features(self, names: Sequence[str]) -> Features:
        """These features, as this problem measures them.

        :meta private:
        """
        return Features(tuple(names), **self._conventions)

    def _default_hold_band(self) -> Floats:
        """The band of the output's own step or, if it has none, of the largest that another has.

        An output in much smaller units than the others is held to the band of its own size.
        """
        steps, scale = self.output_steps, self.output_scale
        borrowed = np.minimum(steps.max(), 10 * scale) if steps.any() else scale
        bands = self.band * np.where(steps > 0, steps, borrowed)
        return np.array([float(f"{band:.3g}") for band in bands])

    @property
    def _settling_bands(self) -> Floats:
        return np.maximum(self.hold_band, self.band * self.output_steps)

    @property
    def _input_ranges(self) -> Floats:
        """Inf for an input that is not bounded on both sides, or cannot move at all."""
        ranges = np.ptp(self.input_limits, axis=1)
        return np.where(ranges > 0, ranges, np.inf)

    # Controllers

    def design(self, Q: Design | ArrayLike, R: ArrayLike | None = None, **settings: Any) -> Designs:
        """One controller's checked weights and settings, as stacks of one.

        :meta private:
        """
        return self._checked(*self._whole(Q, R, settings))

    def _whole(self, Q: Any, R: Any, settings: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        """Q, R and the settings. Weights that may have been tuned must come with theirs."""
        if isinstance(Q, Design) != (R is None):
            raise TypeError("give either one Design, such as the result of tune, or both Q and R")
        if isinstance(Q, Design):
            Q, R, settings = Q.Q, Q.R, {**Q.settings, **settings}
        elif (lost := [n for n in self.setting_names if n not in settings]) and self._is_tuned(Q):
            raise TypeError(
                f"Q and R alone leave out this controller's {', '.join(lost)}. In their place, pass"
                " the whole result of tune, or ct.read_design(path) for an export. For weights of"
                " your own with the default settings, pass ct.Design(Q, R)"
            )
        if unknown := sorted(settings.keys() - self.default_settings().keys()):
            raise TypeError(
                f"this problem's controller has no setting {', '.join(unknown)}; it has"
                f" {', '.join(self.default_settings())}. Was it tuned for another problem?"
            )
        return Q, R, settings

    def _is_tuned(self, Q: Any) -> bool:
        """Whether Q may be part of a result, whose arrays are read-only, or be made from one."""
        is_read_only = isinstance(Q, np.ndarray) and not Q.flags.writeable
        return is_read_only or (checks.floats("Q", Q).ndim == 2 and bool(self.tuned_settings()))

    @abstractmethod
    def _checked(self, Q: ArrayLike, R: ArrayLike, settings: dict[str, Any]) -> Designs: ...

    @abstractmethod
    def default_settings(self) -> dict[str, Any]:
        """The settings of a controller for which only Q and R are given.

        :meta private:
        """

    @property
    @abstractmethod
    def setting_names(self) -> list[str]:
        """The settings that make a difference to this problem's controller.

        :meta private:
        """

    @abstractmethod
    def tuned_settings(self) -> dict[str, Setting]:
        """The settings that `tune` chooses with the weights.

        :meta private:
        """

    @abstractmethod
    def weight_scales(self) -> tuple[Floats, tuple[float, float]]:
        """The typical size of each signal that Q weighs, and the range worth searching for R.

        :meta private:
        """

    @abstractmethod
    def build(self, designs: Designs) -> Any:
        """The controllers of some designs, as a named tuple of stacks that has their `P`.

        :meta private:
        """

    @abstractmethod
    def controller(self, Q: Design | ArrayLike, R: ArrayLike | None = None, **settings: Any) -> Any:
        """The MPC with these weights and settings, to step in a loop of your own."""

    def allowed_input(self, wanted: Floats, last: Floats) -> Floats:
        """The nearest input that the bounds and the slew allow.

        :meta private:
        """
        return wanted.clip(last - self.slew, last + self.slew).clip(*self.input_limits.T)

    # Scenarios and runs

    def draw(self, size: int, rng: np.random.Generator, *, nominal: bool = False) -> Any:
        """Independent scenarios, on sampled plants or on the model.

        :meta private:
        """
        plants = self.sampler.nominal(size) if nominal else self.sampler(size, rng)
        return self.scenarios(plants, rng)

    @abstractmethod
    def scenarios(self, plants: Any, rng: np.random.Generator) -> Any:
        """A stack of plants from the sampler, with the signals and the noise that each meets.

        :meta private:
        """

    @abstractmethod
    def run(
        self, controllers: Any, scenarios: Any, *, extra_delay: int = 0, calm: bool = False
    ) -> Response:
        """Every controller on every scenario, with the scenarios varying fastest.

        A `calm` run has no noise, and ends with `steps` in which no set point or load changes. Its
        details have each run's `dead_samples`.

        :meta private:
        """

    def respond(self, design: Designs, plants: Any, rng: np.random.Generator) -> Response:
        """One design on each of a stack of plants, as `simulate` reports it.

        :meta private:
        """
        return self._with_crossings(self.run(self.build(design), self.scenarios(plants, rng)))

    def _with_crossings(self, responses: Response) -> Response:
        """A batch, with the status of each run that crossed a hard limit changed to say so."""
        if not self.has_hard_limits or "crossing" in self.requirements.waived:
            return responses
        crossed = (responses.status == SOLVED) & (self.crossing(responses) > TOUCHING)
        return replace(responses, status=np.where(crossed, CROSSED, responses.status))

    @property
    def chunk(self) -> int:
        """How many runs to hold at once.

        :meta private:
        """
        return 1 + CHUNK_NUMBERS // (self.steps * self.width)

    def pairs_task(self) -> Callable[..., Record]:
        """What draws the pairs of the thesis' Algorithm 7.2, with their weights.

        :meta private:
        """
        raise ValueError('method="copula" draws weights on states, so needs a TuningProblem')

    # Judging

    def assess(self, controllers: Any, size: int, rng: np.random.Generator) -> Record:
        """Test every controller on the same `size` fresh scenarios.

        Returns
        -------
        dict
            What `trial` and `of_model` measure, with a row for each controller and a column for
            each scenario.

        :meta private:
        """
        count = len(controllers[0])
        values: Record = {}
        for first in range(0, size, self.chunk):
            draws = min(self.chunk, size - first)
            scenarios, together = self.draw(draws, rng), self.chunk // draws
            for start in range(0, count, together):
                rows = slice(start, start + together)
                some = controllers._make(stack[rows] for stack in controllers)
                for name, flat in self.trial(partial(self.run, some, scenarios)).items():
                    table = values.setdefault(name, np.empty((count, size)))
                    table[rows, first : first + draws] = flat.reshape(-1, draws)
        for name, column in self.of_model(controllers).items():
            values[name] = np.tile(column[:, None], size)
        return values

    def trial(self, run: Callable[..., Response]) -> Record:
        """What `judge` measures, and the requirements under one more sample of delay.

        `run(extra_delay=0, calm=False)` gives the same closed loops each time, as `run` does.

        :meta private:
        """
        measured, late = self.judge(run()), None
        if "extra_delay" in self.requirements:
            late = run(extra_delay=1, calm=True)
            measured["extra_delay"] = self.unrest(late)
        if "delayed_crossing" in self.requirements:
            if late is None or self.noise.any():
                late = run(extra_delay=1)
            measured["delayed_crossing"] = self.crossing(late)
        return measured

    def judge(self, responses: Response) -> Record:
        """Each run's `cost`, `status`, `shortfall`, and the limited quantities that it shows.

        :meta private:
        """
        measured = {
            "cost": self.index(responses),
            "status": responses.status,
            "shortfall": self._shortfall(responses),
        }
        if self._limited:
            measured |= zip(self._limited.names, self._limited(responses).T, strict=True)
        if "crossing" in self.requirements:
            measured["crossing"] = self.crossing(responses)
        return measured

    def _shortfall(self, responses: Response) -> Floats:
        """What orders runs that all failed: the log of the late errors, or more if one stopped."""
        ending = np.s_[:, -1 - self.steps // 20 :]
        reference = 0.0 if responses.reference is None else responses.reference[ending]
        errors = np.abs(responses.y[ending] - reference) / self.output_scale
        shortfall = np.log(errors.max(axis=(1, 2)) + 1e-300)
        stopped = ~np.isfinite(shortfall)
        shortfall[stopped] = 1000 + np.isnan(responses.y[stopped, :, 0]).sum(axis=1)
        return shortfall

    def unrest(self, calm: Response) -> Floats:
        """For each calm run, a score that is at most 1 if it is sound.

        :meta private:
        """
        return unrest(calm, self.steps // 4, self._settling_bands, calm.dead_samples)

    def of_model(self, controllers: Any) -> Record:
        """The requirements on each controller's loop with the model.

        :meta private:
        """
        required, measured = self.requirements, {}
        if "offset" in required:
            loops = self.linear_loops(controllers)
            # An output with only limits may keep an offset.
            scale = np.where(self.tracked, self.output_scale, np.inf)
            measured["offset"] = remaining_offset(
                loops, self.steps, scale, self.input_scale, self.resting
            )
        if "disk_margin" in required or "input_noise" in required:
            margins, gains = margins_and_noise(self.linear_loops(controllers), self.steps)
            # An unstable loop's gains are infinite, and count as the input's whole range.
            with np.errstate(invalid="ignore"):
                shares = np.linalg.norm(gains * self.noise, axis=2) / self._input_ranges
            measured |= {"disk_margin": -margins, "input_noise": np.fmin(shares.max(axis=1), 1.0)}
        return measured

    @abstractmethod
    def crossing(self, responses: Response) -> Floats:
        """How far each run went past a state or output limit, as a share of it; below 0 if not.

        :meta private:
        """

    @abstractmethod
    def linear_loops(self, controllers: Any) -> LinearLoops:
        """The controllers' loops with the nominal plant, while no limit is active.

        :meta private:
        """

    # What is said of the problem

    def notes(self, controller: Any) -> list[str]:
        """What a reader of its certificate must also know, such as waivers and cautions.

        :meta private:
        """
        names = {
            *(self.index.features.names if self.index.features else ()),
            *self.requirements.most,
        }
        held = [
            f"{self.hold_band[k]:g} for {name}"
            for k, name in enumerate(self.labels.output_names)
            if self.output_steps[k] == 0
            and self.tracked[k]
            and {"settling_time", f"settling_time_{k + 1}"} & names
        ]
        notes = [f"A held output has settled within {', '.join(held)}."] if held else []
        if waived := self.requirements.waived:
            notes.append(f"Waived, and so not certified: {', '.join(waived)}.")
        return notes + self.cautions_in_words()

    def cautions_in_words(self) -> list[str]:
        """The `cautions`, as a certificate repeats them.

        :meta private:
        """
        return [f"Caution: {text}" for text in self.cautions]

    def check_tunable(self) -> None:
        """Refuse a model that cannot be stabilised, and a feature that would certify nothing.

        :meta private:
        """
        self.controller(self.weight_scales()[0] ** -2, self.input_scale**-2)
        if self._learned_on and self._learned_on != self.problem_id:
            raise ValueError(
                "the utility was learned from responses of another problem (its plant, task or"
                " settling rule differs); compare responses of this one or, if those choices apply"
                " here too, fit them again with --any-problem"
            )
        for features in filter(None, [self.index.features, self._limited]):
            for name in features.names if features.final != "last" else ():
                metric, output = split_feature(name)
                outputs = slice(None) if output is None else output
                if metric in OUTPUT_METRICS and not np.any(self.tracked[outputs]):
                    raise ValueError(f"the index or a limit uses {name}, which has no set point")
                if metric not in set(STEP_METRICS) - {"settling_time"}:
                    continue
                if not np.any(self.output_steps[outputs]):
                    raise ValueError(
                        f"the index or a limit uses {name}, which is always 0 for an output that"
                        " makes no step; use peak_error, iae or settling_time"
                    )

    @cached_property
    def problem_id(self) -> str:
        """A digest of what gives the features their meaning: the model, the task, and the band.

        Users' files hold it, so every release must give a problem the same one.

        :meta private:
        """
        final = self._conventions["final"]
        parts = [*map(_rounded, [*self._model_and_task(), self.band])]
        text = json.dumps([*parts, final if isinstance(final, str) else _rounded(final)])
        return f"problem-{hashlib.sha256(text.encode()).hexdigest()[:10]}"

    @abstractmethod
    def _model_and_task(self) -> list[ArrayLike]: ...

    def to_dict(self) -> dict[str, Any]:
        """What identifies the problem in a study. None stands for a default.

        :meta private:
        """
        index = self.index.to_dict()
        if self.index.features is None:
            # A function is known by what it returns on some fixed closed loops.
            index["probe"] = self.index(self._probes())
        return {
            "steps": self.steps,
            "uncertainty": self.sampler.to_dict(),
            "index": index,
            "hold_band": self.hold_band if self._hold_band_given else None,
            **self.requirements.to_dict(),
        }

    @abstractmethod
    def _probes(self) -> Response: ...


def count_steps(steps: int | None, duration: float | None, sample_time: float | None) -> int:
    """The length of a run, from whichever of `steps` and `duration` is given."""
    if (steps is None) == (duration is None):
        raise ValueError("give the length of the run as either steps or duration")
    if duration is not None:
        if sample_time is None:
            raise ValueError("duration needs a sample_time; or give steps")
        steps = round(checks.positive("duration", duration) / sample_time)
    return checks.whole("steps (duration / sample_time)", steps, 2, MAX_STEPS)


def feedback_gains(A: Floats, B: Floats, R: Floats, P: Floats) -> Floats:
    """The K of u = K x that minimises u' R u + (x+)' P (x+), for stacks of R and P."""
    return np.asarray(-np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A), np.float64)


def sensor_noise(name: str, noise: ArrayLike, sensors: int) -> Floats:
    """Each sensor's standard deviation."""
    deviations = vector(name, noise, sensors)
    if np.any(deviations < 0):
        raise ValueError("noise holds standard deviations, so must not be negative")
    return deviations


def _rounded(values: ArrayLike) -> list[str]:
    """Six figures, without the rounding errors that differ from one machine to another."""
    flat = np.ravel(values).astype(float)
    flat[np.abs(flat) <= 1e-9 * np.abs(flat).max()] = 0.0
    return [f"{value:.5e}" for value in flat]
