"""What `tune` and `fleet_test` both report of one design's tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from controltune.performance.status import DIVERGED, INFEASIBLE, SOLVED
from controltune.problems.base import Problem
from controltune.problems.design import Designs
from controltune.tuning.robustness import review
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.study import Record


def findings(
    problem: Problem,
    design: Designs,
    goal: Goal,
    tests: Record,
    threshold: float | None,
    review_seed: Sequence[int],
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
        "conditions": problem.requirements.clauses(problem.labels),
        "pass_rates": {name: float(met.mean()) for name, met in goal.met(tests).items()},
        "reached": reached,
        "notes": problem.notes(design),
        "robustness": review(problem, design, threshold, review_seed),
    }
