"""What `tune` and `fleet_test` both report of one controller's tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from controltune.performance.status import DIVERGED, INFEASIBLE, SOLVED
from controltune.problems.base import Problem
from controltune.tuning.robustness import PLANTS, review
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.study import Record


def findings(
    problem: Problem,
    controller: Any,
    goal: Goal,
    tests: Record,
    threshold: float | None,
    review_seed: Sequence[int],
    reviewed: int = PLANTS,
) -> dict[str, Any]:
    """The fields that `Tuning` and `Fleet` share, from the trials of `Problem.assess`."""
    status = tests["status"]
    # Soundness has a score, but one that means nothing to a reader.
    reached = {
        name: float(np.quantile(tests[name], goal.probability, method="higher"))
        for name in goal.limits
        if name != "extra_delay"
    }
    if "disk_margin" in reached:
        reached["disk_margin"] = abs(reached["disk_margin"])
    clauses = problem.requirements.clauses(problem.labels)
    return {
        "probability": goal.probability,
        "confidence": goal.confidence,
        "index": problem.index_name,
        "unit": problem.index_unit,
        "plants": problem.sampler.description,
        "passed": int(goal.passed(tests, threshold).sum()),
        "failures": {
            "infeasible": int(np.sum(status == INFEASIBLE)),
            "diverged": int(np.sum(status >= DIVERGED)),
            "unsettled": int(np.sum((status == SOLVED) & np.isinf(tests["cost"]))),
        },
        "conditions": {name: clauses[name] for name in goal.limits},
        "pass_rates": {name: float(met.mean()) for name, met in goal.met(tests).items()},
        "reached": reached,
        "notes": problem.notes(controller),
        "robustness": review(problem, controller, threshold, review_seed, reviewed),
    }
