"""Choosing weights by the thesis' Algorithm 7.2: the best nominal score of many random ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from controltune.problems.design import Design
from controltune.problems.regulation import PAIRS_STREAM
from oocopula import sequential
from oocopula.optimisation.executors import batches
from oocopula.optimisation.runs import Run
from oocopula.optimisation.study import Record


def choose_by_copula(
    run: Run, task: Callable[..., Record], most_pairs: int, **rule: Any
) -> tuple[Design, sequential.Learning]:
    """Score random weights on the nominal plant and on a sampled one, until the rule is met.

    `task` is a problem's `pairs_task`, and `rule` is passed to `oocopula.sequential.learn`. The
    design returned has the best nominal score.
    """
    tasks = batches(most_pairs, run.evaluate.seed, PAIRS_STREAM, size=200)
    weights: list[tuple[Any, Any]] = []

    def pairs(records: Iterator[Record]) -> Iterator[tuple[float, float]]:
        for record in records:
            weights.extend(zip(record["Q"], record["R"], strict=True))
            yield from zip(record["nominal"], record["perturbed"], strict=True)

    with closing(run.runner.map("pairs", task, tasks, ahead=16)) as records:
        stream = pairs(records)
        learned = sequential.learn(
            lambda _, size: np.array([next(stream) for _ in range(size)]).T,
            **rule,
            budget=most_pairs,
            progress=False,
        )
    return Design(*weights[learned.best or 0]), learned
