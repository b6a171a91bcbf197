"""The closed-loop responses of a tuning problem that are worth comparing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from controltune.performance.indices import Features
from controltune.performance.responses import Response
from controltune.problems.base import Problem
from controltune.problems.design import Designs
from controltune.problems.regulation import TuningProblem
from controltune.problems.weights import random_weights
from controltune.tuning.designs import Searched, check_problem
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

_OF_A_STEP = ("rise_time", "settling_time", "overshoot", "undershoot")  # Table 3.1
_OF_A_HELD_OUTPUT = ("settling_time", "swing")
_BATCH = 50
_MAX_BATCHES = 80
_USABLE_WANTED = 400
_USABLE_NEEDED = 10
# A settling time is clear if a band this much wider would leave this share of it.
_WIDER_BAND, _CLEAR_SHARE = 1.5, 0.75

# Simulates one run again, as a batch of one, so that a gallery need not keep its trajectories.
Replay = Callable[[], Response]


class Gallery:
    """Responses worth comparing: random controllers on random plants of a problem.

    Runs that stop or have an infinite feature are left out, as tuning ranks them last anyway. So
    are noisy runs whose settling time hangs on a slight excursion, which nobody would go by, and
    the worse half of the rest, by mean rank, so that questions are about plausible controllers.
    `gallery[i]` is the response whose features are row `i` of `features`.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The problem whose closed loops are simulated.
    feature_names : sequence of str, optional
        Features, such as "iae_1". By default they are the rise time, settling time, overshoot and
        undershoot of each output that steps; the settling time and swing of each that is
        held; each output's IAE after loads; and each input's travel. Any that does not vary among
        the responses is left out.
    seed : int or Generator, default 0
        Picks the controllers and the plants.

    Attributes
    ----------
    features : ndarray
        A row for each response.
    feature_names : tuple of str
        The name of each column.
    problem_id : str
        A digest of what gives the features their meaning: the nominal plant, the task, and the
        final value and band that responses are measured against.

    Examples
    --------
    >>> from controltune import airpath
    >>> gallery = Gallery(airpath.problem(), ["settling_time_1", "overshoot_1"])
    >>> gallery.features.shape[1], gallery[0].status
    (2, 'solved')
    """

    def __init__(
        self,
        problem: Problem,
        feature_names: Sequence[str] | None = None,
        *,
        seed: checks.Seed = 0,
    ) -> None:
        check_problem(problem)
        self.problem = problem
        names = tuple(feature_names or _default_features(problem))
        self.measure = problem.features(names)
        self.problem_id = problem.problem_id

        replays, rows = _usable_runs(problem, self.measure, checks.generator(seed))
        best_first = np.argsort(stats.rankdata(rows, axis=0).sum(axis=1), kind="stable")
        shown = best_first[: max(len(rows) // 2, _BATCH)]
        varies = np.ptp(rows[shown], axis=0) > 0
        if not varies.any():
            raise ValueError(f"the responses do not differ in {', '.join(names)}")
        columns = list(range(len(names))) if feature_names else np.flatnonzero(varies).tolist()
        self.features = rows[shown][:, columns]
        self.feature_names = tuple(names[column] for column in columns)
        self._replays = [replays[index] for index in shown]

    def __getitem__(self, index: int) -> Response:
        return self._replays[index]()[0]


def _default_features(problem: Problem) -> list[str]:
    names = []
    for k in np.flatnonzero(problem.tracked):
        metrics = _OF_A_STEP if problem.output_steps[k] else _OF_A_HELD_OUTPUT
        names += [f"{metric}_{k + 1}" for metric in (*metrics, "load_iae")]
    return names + [f"input_travel_{k + 1}" for k in range(len(problem.labels.input_names))]


def _usable_runs(
    problem: Problem, measure: Features, rng: np.random.Generator
) -> tuple[list[Replay], Floats]:
    """Random runs whose features are finite and can be seen, and those features."""
    replays: list[Replay] = []
    rows = []
    for _ in range(_MAX_BATCHES):
        controllers = problem.build(_random_designs(problem, rng))
        redraw, scenarios = deepcopy(rng), problem.draw(_BATCH, rng)
        for k in range(_BATCH):
            controller = _pick(controllers, k)
            response = problem.run(controller, _pick(scenarios, k))
            row = measure(response)[0]
            if not np.isfinite(row).all():
                continue
            if not problem.noise.any() or _settles_clearly(measure, response, row):
                replays.append(partial(_replay, problem, controller, redraw, k))
                rows.append(list(map(_visible, measure.names, row)))
        if len(rows) >= _USABLE_WANTED:
            break
    if len(rows) < _USABLE_NEEDED:
        raise ValueError(
            f"only {len(rows)} of {_BATCH * _MAX_BATCHES:,} random controllers ran to the end,"
            " rose and clearly settled; lengthen the run, soften the constraints, widen the band,"
            " or compare features such as iae and overshoot"
        )
    return replays, np.array(rows)


def _settles_clearly(measure: Features, response: Response, row: Floats) -> bool:
    """Whether no settling time in `row` is decided by a blip just outside its band."""
    hold_band = measure.hold_band and tuple(_WIDER_BAND * width for width in measure.hold_band)
    wider = replace(measure, band=min(_WIDER_BAND * measure.band, 0.99), hold_band=hold_band)
    return bool(np.all(wider(response)[0] >= _CLEAR_SHARE * row))


def _random_designs(problem: Problem, rng: np.random.Generator) -> Designs:
    """A batch of controllers, from brisk to very gentle."""
    if not isinstance(problem, TuningProblem):
        family = Searched(problem, "diagonal")
        return family.designs(rng.random((_BATCH, family.box.size)))
    # The law (7.94). A file of version 1 is known by these draws, so they must not change.
    states, inputs = problem.state_scale, problem.input_scale
    Q, R = random_weights(len(states), len(inputs), _BATCH, r_mean=1, seed=rng)
    R *= 10 ** rng.uniform(-4, 3, (_BATCH, 1, 1))
    return {"Q": Q / np.outer(states, states), "R": R / np.outer(inputs, inputs)}


def _pick(stacks: Any, k: int) -> Any:
    """Controller or scenario `k` of a batch, as a batch of one."""
    if isinstance(stacks, tuple):
        return type(stacks)(*(_pick(stack, k) for stack in stacks))
    return None if stacks is None else stacks[[k]]


def _replay(problem: Problem, controller: Any, rng: np.random.Generator, k: int) -> Response:
    return problem.run(controller, _pick(problem.draw(_BATCH, deepcopy(rng)), k))


def _visible(name: str, value: float) -> float:
    """Round away what nobody could see, so that no weight is fitted to it."""
    is_share_of_step = name.startswith(("overshoot", "undershoot"))
    return round(float(value), 4) if is_share_of_step else float(f"{value:.4g}")
