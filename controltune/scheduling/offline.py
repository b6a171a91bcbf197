"""Tuning each region in simulation, and composing the best (thesis sections 6.3.2 and B.5.2)."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc import closed_loops
from controltune.performance.indices import IndexLike, PerformanceIndex
from controltune.preference import THESIS_STEP
from controltune.problems.weights import Givens, Parametrisation
from controltune.scheduling.controller import GainScheduledMPC
from controltune.scheduling.plant import ScheduledPlant
from controltune.tuning.search import cma_search
from oocopula.optimisation.executors import Runner
from oocopula.optimisation.study import Study
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, text_table
from oocopula.toolkit.seeds import root_seed
from oocopula.toolkit.storage import FilePath

MAX_RUNS = 100_000


class MetaCost:
    """The offline score (B.119) of one region's weights, for stacks of Q and R.

    It is the mean of `index` over steps from the neighbouring grid points' steady states, on the
    region's own linear model and without integrators. Call it with the stacks for their scores.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    region : int
        Its number, from 0.
    transitions : array
        How often the region is entered from each region. A neighbour weighs its count plus one, so
        that none is left out.
    index : str or callable, optional
        The cost of one step, as in a `TuningProblem`. By default it is the thesis' (3.31) for two
        outputs, and otherwise the largest integral of absolute error of any output.
    steps : int
        The length of each step response, in samples.
    """

    def __init__(
        self,
        plant: ScheduledPlant,
        region: int,
        *,
        transitions: ArrayLike = 0,
        index: IndexLike | None = None,
        steps: int = 300,
    ) -> None:
        region = checks.whole("region", region, 0, plant.regions - 1)
        sources = plant.grid.neighbours(region)
        if not sources:
            raise ValueError("a grid of one region has no steps to tune on; use controltune.tune")
        counts = vector("transitions", transitions, plant.regions)[sources] + 1
        self.shares = counts / counts.sum()
        if index is None:
            index = THESIS_STEP if plant.outputs == 2 else "iae"
        self.model, self.index = plant.local_model(region), PerformanceIndex(index)
        self.steps = checks.whole("steps", steps, 2, 100_000)
        x, u = plant.maps(plant.grid.points[[region, *sources]])
        self.x0 = (x[1:] - x[0]) / plant.x_scale
        # An input held further away than the trim allows would make the first step infeasible.
        self.previous = np.clip(u[1:] - u[0], -plant.trim, plant.trim) / plant.u_scale

    def __call__(self, Q: Floats, R: Floats) -> Floats:
        candidates, sources = len(Q), len(self.x0)
        responses = closed_loops(
            self.model,
            np.repeat(Q, sources, axis=0),
            np.repeat(R, sources, axis=0),
            np.tile(self.x0, (candidates, 1)),
            previous_input=np.tile(self.previous, (candidates, 1)),
            steps=self.steps,
        )
        return self.index(responses).reshape(candidates, sources) @ self.shares


@dataclass(frozen=True, repr=False, eq=False)
class Candidates(Result):
    """The results of independent searches. Each array's axes begin (region, run).

    Attributes
    ----------
    scores : array
        The meta-cost, which is inf where a search found no weights that settle.
    Q, R : array
        The weights found.
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    """

    scores: Floats
    Q: Floats
    R: Floats
    plant: ScheduledPlant = field(metadata=HIDDEN)

    def controller(self, runs: ArrayLike, Q_e: ArrayLike | None = None) -> GainScheduledMPC:
        """The controller made of this run in each region, or of one run in them all.

        Parameters
        ----------
        runs : int or array of int
            The number of the search to use, from 0.
        Q_e : array, optional
            As in `GainScheduledMPC`.

        Returns
        -------
        GainScheduledMPC
        """
        chosen = np.arange(self.plant.regions), np.asarray(runs)
        return GainScheduledMPC(self.plant, self.Q[chosen], self.R[chosen], Q_e)

    def ranking(self) -> Any:
        """Row i holds the run that is (i + 1)-th best in each region.

        Returns
        -------
        array of int
        """
        return np.argsort(self.scores, axis=1, kind="stable").T

    def best(self, m: int, Q_e: ArrayLike | None = None) -> list[GainScheduledMPC]:
        """m controllers, of which the i-th has the i-th best weights in every region.

        Parameters
        ----------
        m : int
            How many controllers to compose.
        Q_e : array, optional
            As in `GainScheduledMPC`.

        Returns
        -------
        list of GainScheduledMPC
        """
        m = checks.whole("m", m, 1, self.scores.shape[1])
        return [self.controller(runs, Q_e) for runs in self.ranking()[:m]]

    def __str__(self) -> str:
        rows = [
            [region, len(row), float(row.min()), float(np.median(row)), int(np.isinf(row).sum())]
            for region, row in enumerate(self.scores)
        ]
        return text_table(["region", "runs", "best meta-cost", "median", "failed"], rows)


def tune_offline(
    plant: ScheduledPlant,
    *,
    runs: int = 100,
    trajectories: Iterable[ArrayLike] = (),
    index: IndexLike | None = None,
    steps: int = 300,
    parametrisation: Parametrisation | None = None,
    generations: int = 20,
    population: int = 16,
    seed: checks.Seed = None,
    executor: Executor | None = None,
    study: FilePath | None = None,
    progress: bool = True,
) -> Candidates:
    """Run CMA-ES on each region's `MetaCost`, `runs` times independently.

    `trajectories` of the operating point give the weights of (B.119). By default Q and R are
    searched by Givens rotations, with R from 1 to 100 times the size of Q: a linear model never
    objects to high gain, but a real plant does.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    runs : int
        The number of searches in each region.
    trajectories : iterable of array
        Typical paths of the operating point, which say how often each region is entered from each
        neighbour.
    index, steps
        As in `MetaCost`.
    parametrisation, generations, population
        As in `cma_search`.
    seed, executor, study, progress
        As in `tune`. A study may be resumed with more runs.

    Returns
    -------
    Candidates
    """
    runs = checks.whole("runs", runs, 1, MAX_RUNS)
    shape = parametrisation or Givens(plant.states, plant.inputs, r_range=(1.0, 100.0))
    costs = [
        MetaCost(plant, region, transitions=counts, index=index, steps=steps)
        for region, counts in enumerate(plant.grid.transitions(trajectories))
    ]
    effort = {"generations": generations, "population": population}
    identity = {
        "plant": plant,
        "shares": [cost.shares for cost in costs],
        "index": costs[0].index,
        "steps": steps,
        "parametrisation": {"kind": type(shape).__name__, **vars(shape)},
        **effort,
    }
    with ExitStack() as stack:
        record = None if study is None else stack.enter_context(Study(study, identity, seed))
        root = root_seed(seed) if record is None else record.seed
        runner = stack.enter_context(Runner(executor, record))
        bar = stack.enter_context(
            progress_bar("offline searches", runs * plant.regions, unit="run", show=progress)
        )
        found = []
        for region, cost in enumerate(costs):
            tasks = ((root, region, run) for run in range(runs))
            for result in runner.map("search", partial(_search, cost, shape, effort), tasks):
                # A study cannot describe an index that is a function, so its scores are rechecked.
                if record is not None and cost.index.features is None and result["score"] < np.inf:
                    again = cost(result["Q"][None], result["R"][None])
                    record.confirm("score", result["score"][None], again)
                found.append(result)
                bar.update()
            if all(np.isinf(result["score"]) for result in found[-runs:]):
                raise ValueError(
                    f"no search in region {region} found weights whose steps are all feasible and"
                    f" settle within {steps} steps; raise steps, or check its model and limits"
                )

    def gathered(name: str) -> Floats:
        values = np.array([result[name] for result in found])
        return values.reshape(plant.regions, runs, *values.shape[1:])

    return Candidates(gathered("score"), gathered("Q"), gathered("R"), plant)


def _search(
    cost: MetaCost, shape: Parametrisation, effort: dict[str, Any], *seed: int
) -> dict[str, Any]:
    best = cma_search(cost, shape, seed=np.random.default_rng(seed), **effort)
    return {"score": best.cost, "Q": best.Q, "R": best.R}
