"""Control problems as simulators for the optimiser: each point of a box is one controller."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from controltune.problems.base import Problem
from controltune.problems.design import Designs
from controltune.problems.weights import PARAMETRISATIONS, Cholesky
from oocopula.optimisation.simulators import Draws
from oocopula.optimisation.spaces import Box
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats


def check_problem(problem: object) -> None:
    """Refuse anything but a problem."""
    if not isinstance(problem, Problem):
        kind = type(problem).__name__
        raise TypeError(f"problem must be a TuningProblem or a TrackingProblem, not {kind}")


class Family(ABC):
    """The controllers of a problem, as the `Simulator` that tests them.

    Attributes
    ----------
    problem : Problem
    box : Box
    """

    problem: Problem
    box: Box

    @abstractmethod
    def designs(self, points: Floats) -> Designs:
        """The weights and settings that these points stand for."""

    def __call__(self, points: Floats, draws: Draws) -> Record:
        controllers = self.problem.build(self.designs(points))
        return self.problem.assess(controllers, draws.size, draws.generator())

    def nominal(self, points: Floats) -> Floats:
        """Each controller's cost on the nominal plant."""
        problem, plant = self.problem, self.problem.sampler.nominal(1)
        runs = (
            problem.respond(self.designs(point[None]), plant, np.random.default_rng(0))
            for point in points
        )
        return np.concatenate([problem.index(run) for run in runs])

    def fields(self, point: Floats) -> dict[str, Any]:
        """The fields of `Tuning` that say what one controller is."""
        design, said = self.designs(point[None]), self.problem.setting_names
        settings = {name: stack[0].tolist() for name, stack in design.items() if name in said}
        P = self.problem.build(design).P[0]
        return {"Q": design["Q"][0], "R": design["R"][0], "P": P, "settings": settings}


class Searched(Family):
    """Weights by a parametrisation, and the settings that are tuned with them.

    All is in the problem's typical sizes, so that its units do not matter.

    Parameters
    ----------
    problem : Problem
    parametrisation : str
        "cholesky", "diagonal" or "givens".
    """

    def __init__(self, problem: Problem, parametrisation: str) -> None:
        self.problem = problem
        weighed, r_range = problem.weight_scales()
        self._shape = shape = PARAMETRISATIONS[parametrisation](
            len(weighed), len(problem.input_scale), r_range, weighed, problem.input_scale
        )
        settings = problem.tuned_settings().values()
        cells = [
            1 / one.choices if one.choices else 0.0 for one in settings for _ in range(one.size)
        ]
        size, leading = shape.size + len(cells), None
        # Good diagonal weights take far fewer generations to find, so they come first.
        if isinstance(shape, Cholesky):
            leading = [*shape.diagonal_coordinates, *range(shape.size, size)]
        self.box = Box(
            size, cells=np.pad(cells, (shape.size, 0)) if any(cells) else None, leading=leading
        )

    def designs(self, points: Floats) -> Designs:
        """The weights and settings that these points stand for."""
        start = self._shape.size
        designs = dict(zip("QR", self._shape(points[:, :start]), strict=True))
        for name, setting in self.problem.tuned_settings().items():
            designs[name] = setting.value(points[:, start : start + setting.size], designs)
            start += setting.size
        return designs


class Given(Family):
    """Controllers that are only tested: a point lists the entries of a design.

    Parameters
    ----------
    problem : Problem
    like : dict
        A design with the same weights and settings as those to be tested.
    """

    def __init__(self, problem: Problem, like: Designs) -> None:
        self.problem = problem
        self._shapes = {name: stack.shape[1:] for name, stack in like.items()}
        self.box = Box(len(self.point(like)))

    def point(self, design: Designs) -> Floats:
        """The point that stands for one design."""
        return np.concatenate([design[name].ravel() for name in self._shapes])

    def designs(self, points: Floats) -> Designs:
        """The weights and settings that these points stand for."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(points, ends[:-1], axis=1), strict=True)
        return {name: part.reshape(len(points), *shape) for (name, shape), part in parts}
