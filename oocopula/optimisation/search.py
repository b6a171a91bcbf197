"""Independent searches on common draws: few for each candidate at first, and more later."""

from __future__ import annotations

import math
from collections.abc import Generator

import numpy as np

from oocopula.optimisation.evaluation import Evaluator, Request
from oocopula.optimisation.evolution import Evolution
from oocopula.optimisation.generations import Referee, strict_order
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.plans import Plan
from oocopula.optimisation.probes import USUAL_STEP, Probes
from oocopula.optimisation.spaces import Box
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats

# A search yields points and a number of draws, and is sent their values.
Steps = Generator[tuple[Floats, int], Record, None]

_SCOUTING = 0.12
_LEADING = 0.45
_MOST_POPULATION = 24
_REVIEW_DRAWS = 3
# Every generation has one draw. Of the rest, the last gets this many times as many as the first.
_GROWTH = 60


def search(evaluate: Evaluator, box: Box, goal: Goal, plan: Plan, hints: Floats) -> Floats:
    """Find points worth ranking.

    The searches advance together, so that even one of them keeps many workers busy.

    Parameters
    ----------
    evaluate : Evaluator
    box : Box
    goal : Goal
    plan : Plan
    hints : array of shape (points, coordinates)
        Promising points, which the first search tries before it chooses where to begin. The
        box's start, if it has one, is the first of them.

    Returns
    -------
    array of shape (points, coordinates)
    """
    budget, searches = plan.search // plan.searches, []
    for number in range(plan.searches):
        rng = evaluate.generator("evolution", number)
        searches.append(_Search(box, goal, plan.level, rng))
    first, *others = searches
    steps = [first.run(budget, hints), *(other.run(budget, hints[:0]) for other in others)]
    waiting, generation = dict(enumerate(map(next, steps))), 0
    while waiting:
        numbers = list(waiting)
        requests = [Request(*waiting[number], (number, generation)) for number in numbers]
        for number, values in zip(numbers, evaluate.map("search", requests), strict=True):
            try:
                waiting[number] = steps[number].send(values)
            except StopIteration:
                del waiting[number]
        generation += 1
    found = np.array([point for one in searches for point in one.found[::-1]])
    return found[np.sort(np.unique(found, axis=0, return_index=True)[1])]


class _Search:
    """Scouts the box, then runs CMA-ES. `found` has points from along its path, the best last."""

    def __init__(self, box: Box, goal: Goal, level: float, rng: np.random.Generator) -> None:
        self.box, self.goal, self.level, self.rng = box, goal, level, rng
        self.referee = Referee(goal, box.size)
        self.found: list[Floats] = []
        self.scales = np.ones(box.size)

    def run(self, budget: int, hints: Floats) -> Steps:
        every = np.arange(self.box.size)
        leading = every if self.box.leading is None else np.array(self.box.leading)
        draws = max(1, round((_SCOUTING * budget) ** (1 / 3) / 3))
        count = max(1, int(_SCOUTING * budget / draws))
        probes = Probes.of(self.box, 3 * count // 4) if len(hints) else None
        near = hints if probes is None else np.vstack([probes.points, hints])
        scouts = np.full((count + len(hints) - len(near), self.box.size), 0.5)
        scouts[1:, leading] = _latin_hypercube(len(scouts) - 1, len(leading), self.rng)
        scouts = np.vstack([near, scouts])
        values = yield scouts, draws
        clean = scouts[~self.referee.notice(scouts, values).any(axis=1)]
        order = strict_order(self.goal, values, self.level)
        centre, spread = scouts[order[0]], USUAL_STEP * (1 if order[0] < len(near) else 2)
        if probes is not None:
            # The start follows the probes, so those that tie with it have earlier places.
            places, start = np.argsort(order), len(probes.points)
            self.scales = probes.scales(places[:start] < places[start], centre)
        budget -= len(scouts) * draws
        if len(leading) < len(every):
            yield from self.evolve(centre, spread, leading, int(_LEADING * budget))
            centre, spread, budget = self.found[-1], 0.05, budget - int(_LEADING * budget)
        yield from self.evolve(centre, spread, every, budget)
        # Where the search ends may break a limit too often, so the ranking is also offered some
        # of the way back to the middle of the scouts that broke none.
        if len(clean) and (self.goal.limits or self.referee.failing):
            end, way = self.found[-1], clean.mean(axis=0) - self.found[-1]
            self.found[-1:] = [end + share * way for share in (1 / 16, 1 / 8, 1 / 2, 1 / 4, 0)]

    def evolve(self, centre: Floats, spread: float, free: np.ndarray, budget: int) -> Steps:
        # A choice that was settled while other parameters were far out is reviewed twice.
        review = _REVIEW_DRAWS * len(self.alternatives(centre))
        reviewing = bool(self.box.choices) and 8 * review < budget
        population, schedule = _schedule(budget - 2 * review if reviewing else budget, len(free))
        reviews = (len(schedule) // 3, 2 * len(schedule) // 3) if reviewing else ()
        cells = None if self.box.cells is None else self.box.cells[free]
        evolution = Evolution(
            centre[free], spread, population, self.rng, cells, self.scales[free], balanced=True
        )
        # Caution eases as the search goes on, so its path offers the ranking safer points too.
        levels = 1 - (1 - self.level) * np.geomspace(0.1, 0.8, len(schedule))
        centres, safest = [centre], [centre]
        for draws, level in zip(schedule, levels, strict=True):
            if len(centres) in reviews:
                points = self.alternatives(centres[-1])
                best = strict_order(self.goal, (yield points, _REVIEW_DRAWS), self.level)[0]
                evolution.move(points[best, free])
            points = np.tile(centre, (population, 1))
            points[:, free] = evolution.ask()
            values = yield points, draws
            evolution.tell(self.referee.order(points, values, evolution.weights, level))
            centres.append(centre.copy())
            centres[-1][free] = evolution.centre
            if self.goal.limits:
                safest.append(points[self.goal.excess(values, self.level).max(axis=0).argmin()])
            if evolution.converged:
                break
        # The last centre may fail a little too often, so safer points go forward too.
        if self.goal.limits:
            self.found += _along(safest, 0.6, 0.8, 1.0)
        if self.referee.failing:
            self.found += _along(centres, 0.5, 0.7, 0.9)
        self.found += _along(centres, 0.6, 0.8, 1.0)
        # Noise makes the centre wander about the optimum, and a mean undoes much of that.
        self.found.append(np.mean(centres[int(0.75 * len(centres)) :], axis=0))

    def alternatives(self, point: Floats) -> Floats:
        """The point, and each that differs from it in one choice."""
        points = [point]
        for group in self.box.choices:
            chosen = group.start + point[group].argmax()
            for other in set(range(group.start, group.stop)) - {chosen}:
                points.append(point.copy())
                points[-1][[chosen, other]] = point[[other, chosen]]
        return np.array(points)


def _along(path: list[Floats], *shares: float) -> list[Floats]:
    return [path[int(share * (len(path) - 1))] for share in shares]


def _schedule(budget: int, size: int) -> tuple[int, list[int]]:
    """The population, and the draws of each generation."""
    least = 4 + int(3 * math.log(max(size, 2)))
    population = max(least, min(round(math.sqrt(budget) / 3), _MOST_POPULATION))
    population += population % 2  # steps come in opposite pairs
    columns = budget // population
    generations = min(columns, round(1.5 * math.sqrt(columns * (size + 1))), 40 + 10 * size)
    growth = np.geomspace(1, _GROWTH, generations)
    extra = np.floor((columns - generations) * np.cumsum(growth) / np.sum(growth))
    return population, np.sort(1 + np.diff(extra, prepend=0).astype(int)).tolist()


def _latin_hypercube(points: int, size: int, rng: np.random.Generator) -> Floats:
    """Random points of the unit box that cover each coordinate evenly."""
    from scipy.stats import qmc

    return qmc.LatinHypercube(size, seed=rng).random(points)
