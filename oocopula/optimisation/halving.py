"""Successive halving: ranking candidates on common draws, most of which go to the best."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from oocopula.optimisation.evaluation import Evaluator, Request, joined, rows_of
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.plans import Plan
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats

FINALISTS = 3
_FEWEST_DRAWS = 4
# About the standard error of a high quantile from one draw, in standard deviations.
_DOUBT = 1.5


class Leaders(NamedTuple):
    """Candidates from best to worst.

    Attributes
    ----------
    points : array of shape (candidates, coordinates)
    quantiles : array
        The objective that `probability` of each one's draws met, with the limits. It is an
        estimate.
    safer : int or None
        The place of the best candidate that meets the limits with more to spare than the leader.
        If none meets them, it is the nearest to doing so. None if the leader is the safest.
    """

    points: Floats
    quantiles: Floats
    safer: int | None = None


def successive_halving(evaluate: Evaluator, points: Floats, goal: Goal, plan: Plan) -> Leaders:
    """Rank points in rounds. Each round has the same budget, and keeps a third.

    Parameters
    ----------
    evaluate : Evaluator
    points : array of shape (candidates, coordinates)
        The most promising first. A small budget ranks only the first few.
    goal : Goal
    plan : Plan

    Returns
    -------
    Leaders
    """
    entrants, fewest = len(points), _FEWEST_DRAWS * (2 if goal.limits else 1)
    while entrants > 1 and plan.ranking < fewest * entrants * len(_fields(entrants)):
        entrants -= 1
    points, fields = points[:entrants], _fields(entrants)
    order, quantiles, excess = np.arange(entrants), np.empty(entrants), np.zeros(entrants)
    earlier: list[Record] = []
    for number, field in enumerate(fields):
        racing, draws = order[:field].copy(), plan.ranking // len(fields) // field
        latest = evaluate("ranking", Request(points[racing], draws, (number,)))
        values = joined([*(rows_of(part, np.arange(field)) for part in earlier), latest])
        costs = goal.costs(values)
        # Few draws place a limit poorly. The last round errs on the safe side, and earlier ones
        # keep the leaders on either side.
        doubt = _DOUBT / np.sqrt(costs.shape[1])
        cautious, hopeful = special.ndtr(special.ndtri(plan.level) + np.array([doubt, -doubt]))
        ranked = goal.ranking_order(values, cautious)
        if goal.limits and field > FINALISTS:
            both = np.column_stack([ranked, goal.ranking_order(values, hopeful)]).ravel()
            ranked = np.array(list(dict.fromkeys(both)))
        quantiles[racing] = np.quantile(costs, goal.probability, axis=1, method="higher")
        if goal.limits and not number:
            excess = goal.excess(values, 1 - (1 - plan.level) / 4).max(axis=0)
            excess[np.isinf(quantiles)] = np.inf
        order[:field], earlier = racing[ranked], [rows_of(values, ranked)]
    return Leaders(points[order], quantiles[order], _safer(excess[order]))


def _safer(excess: Floats) -> int | None:
    places = np.flatnonzero(excess < min(0, excess[0]))
    if places.size:
        return int(places[0])
    return int(excess.argmin()) if excess.min() < excess[0] else None


def _fields(entrants: int) -> list[int]:
    fields = [entrants]
    while fields[-1] > FINALISTS:
        fields.append(max(FINALISTS, fields[-1] // 3))
    return fields
