"""Tuning from a few closed-loop tests: learn a simulator, search it, test the best, and refit."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.responses import Response
from controltune.scheduling.controller import GainScheduledMPC, NoController
from controltune.scheduling.designs import Designs, merit
from controltune.scheduling.evidence import REACH, Evidence
from controltune.scheduling.plant import ScheduledPlant
from controltune.scheduling.prediction import MAX_LAGS
from controltune.scheduling.records import make_record
from controltune.scheduling.refinement import uniform_start
from controltune.scheduling.simulator import LearnedSimulator
from controltune.scheduling.trials import Test, Trial, Trials, as_records, score_records
from oocopula.optimisation.evolution import Evolution, minimise
from oocopula.optimisation.strategies import Strategy, run_experiments
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import numbers, positive_vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import plain
from oocopula.toolkit.seeds import root_seed, stream_seed
from oocopula.toolkit.storage import FilePath, Format, locked

FORMAT = Format("learning tuner", 1)

# One controller's inputs follow from its states, so its record cannot tell their effects apart.
# The first tests therefore scatter the weights, by up to this power of 10.
FIRST_TESTS = 4
SCATTER = 0.75
POPULATION = 10
# The step size and the generations of the first search, and of those that go on from it.
WIDE_SEARCH = (0.25, 12)
NEAR_SEARCH = (0.12, 2)
# A search goes on from the last one, unless its test was this many times worse than their best.
SETBACK = 1.02
# A search has failed if its result is this many times worse than the best test, on the simulator or
# on the plant. The model is then wrong, so no later search starts from there.
HOPELESS = 2.0


class LearningTuner(Strategy[Trial]):
    """Tune a gain-scheduled MPC from a few tests, one `ask` and `tell` at a time.

    The first four tests are of `start`, and of its weights scattered at random. From then on, a
    `LearnedModel` is fitted to every record so far. Controllers that predict with it are scored by
    replaying the best test through it, and the best of them is the next to be tested. None is
    proposed unless its loop is stable with every one of the learned models. If even the best is
    expected to cost over twice as much as the best test, the weights are scattered again instead.
    A region that no test enters keeps the plant's own model and the weights of `start`.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    weights : array
        The price of each output's integral of absolute error (IAE). A test's cost is their sum.
    start : GainScheduledMPC, optional
        The first controller to test, by default that of Bryson's rule.
    aim : float or array, optional
        The share of its IAE in the first test that each output should get under. A controller that
        misses is ranked as if its cost were higher by the share that it misses by. Without an aim,
        one output may get worse if that lowers the cost.
    lags : int
        How many past states the model uses. It sees an input for `lags + 2` samples, which must
        cover the plant's delay.
    feed_forward : bool
        Whether controllers act on the latest change in the operating point.
    bands : bool
        Whether each region has three models, for errors below, near and above 0 in the output that
        cost most in the first test.
    seed : int, optional
        With the same records, one seed gives one sequence of controllers.
    path : str or path, optional
        A new file to keep the tuner in, written at every `ask` and `tell`. `load` resumes from it.

    Attributes
    ----------
    costs : list of float
        The cost of each test in turn, which is inf if it failed.

    Examples
    --------
    >>> from controltune.scheduling import SteadyStateMaps
    >>> maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    >>> plant = ScheduledPlant([[5]], maps, [[[0.8]]], [[[0.2]]], [[1]], sample_time=1)
    >>> points = 5 + np.sin(np.arange(100) / 5)
    >>> tuner = LearningTuner(plant, weights=[1], seed=0)
    >>> for _ in range(5):
    ...     record = tuner.ask().simulate(lambda x, u, point: 0.9 * x + 0.1 * u, points)
    ...     trial = tuner.tell(record)
    >>> tuner.best.cost < tuner.costs[0] / 2
    True
    """

    def __init__(
        self,
        plant: ScheduledPlant,
        weights: ArrayLike,
        *,
        start: GainScheduledMPC | None = None,
        aim: ArrayLike | None = None,
        lags: int = 2,
        feed_forward: bool = True,
        bands: bool = True,
        seed: checks.Seed = None,
        path: FilePath | None = None,
    ) -> None:
        super().__init__()
        self.plant, self.weights = plant, positive_vector("weights", weights, plant.outputs)
        self.start = uniform_start(plant) if start is None else start
        if not self.start.plant.same_as(plant):
            raise ValueError("start must be a controller of this plant")
        self.aim = None if aim is None else positive_vector("aim", aim, plant.outputs)
        self.lags = checks.whole("lags", lags, 1, MAX_LAGS)
        self.feed_forward = checks.choice("feed_forward", feed_forward, (True, False))
        self.bands = checks.choice("bands", bands, (True, False))
        self.seed = root_seed(seed)

        self._best_records: list[Response] = []
        self._evidence: Evidence | None = None
        self._aims = np.full(plant.outputs, np.inf)
        self._asked: GainScheduledMPC | None = None
        self._point: Floats | None = None  # the last one of `Designs` to be asked for
        self._centre: Floats | None = None  # where the next search begins
        self._centre_merit = np.inf  # the best that any such point has had in its test
        self._path = None if path is None else Path(path).resolve()
        self._saves = 0
        self._save()

    @property
    def best(self) -> Trial | None:
        """The best test so far, with its `controller`; None until one has run to its end."""
        return self._best if self._best and self._best.cost < np.inf else None

    def ask(self) -> GainScheduledMPC:
        """The controller to test next, ready for a new run. It is the same one until `tell`.

        Returns
        -------
        GainScheduledMPC
        """
        if self._asked is None:
            rng = np.random.default_rng(stream_seed(self.seed, "proposal", len(self.costs)))
            designs = self.designs()
            self._asked = self._scatter(rng) if designs is None else self._search(designs, rng)
            self._save()
        self._asked.reset()
        return self._asked

    def tell(
        self,
        records: Response | Sequence[Response] | None,
        controller: GainScheduledMPC | None = None,
    ) -> Trial:
        """Learn from a test.

        Parameters
        ----------
        records : Response, sequence of Response, or None
            A record for each cycle, the same cycles in every test; see `make_record`. None says
            that the test was abandoned. It then counts as failed.
        controller : GainScheduledMPC, optional
            The controller tested, if it is not the one that `ask` gave. Past tests are added so.

        Returns
        -------
        Trial
            The test's `cost`, and each output's `iae` on each cycle.
        """
        tested = controller or self._asked
        if tested is None:
            raise ValueError("call ask() first, or give the controller that was tested")
        if not tested.plant.same_as(self.plant):
            raise ValueError("controller must be a controller of this plant")
        found = [] if records is None else self._checked(as_records(records))
        trial = score_records(tested, found, self.weights)
        if self._is_first_sound(trial):
            self._begin(trial, found)
        if self._evidence is not None:
            self._evidence.add(found)
        self._record(trial, trial.cost)
        if trial is self.best:
            self._best_records = found
        if tested is self._asked:
            rank = merit(trial, self._aims)
            best = merit(self.best, self._aims) if self.best else np.inf
            worst_allowed = min(SETBACK * self._centre_merit, HOPELESS * best)
            if self._point is not None and rank < worst_allowed:
                self._centre, self._centre_merit = self._point, min(rank, self._centre_merit)
            self._asked = None
        self._save()
        return trial

    def designs(self) -> Designs | None:
        """The controllers that the next search is over, with the simulator that scores them.

        Returns
        -------
        Designs or None
            None until four tests have run to their end.
        """
        if self._evidence is None or self._is_scattering():
            return None
        simulator = LearnedSimulator(self._evidence.fit(), self._best_records)
        visited = self._evidence.visited
        return Designs(simulator, self.weights, self._aims, self.feed_forward, self.start, visited)

    @property
    def simulator(self) -> LearnedSimulator | None:
        """What the tests so far have taught, to call like a test; None before there are four."""
        designs = self.designs()
        return None if designs is None else designs.simulator

    def result(self) -> Trials:
        """The best test so far, and the cost of every test.

        Returns
        -------
        Trials
        """
        if self.best is None:
            raise ValueError(f"none of the {len(self.costs)} test(s) so far ran to its end")
        return Trials.of(self.costs, self._leaders)

    def _beats_best(self, kept: Trial, cost: float) -> bool:
        return merit(kept, self._aims) < (merit(self.best, self._aims) if self.best else np.inf)

    def _is_scattering(self) -> bool:
        return bool(np.isfinite(self.costs).sum() < FIRST_TESTS)

    def _is_first_sound(self, trial: Trial) -> bool:
        """Whether every earlier test failed, or is now seen to have diverged."""
        if self.best is None:
            return bool(np.isfinite(trial.cost))
        return self._is_scattering() and REACH * trial.cost < self.best.cost

    def _scatter(self, rng: np.random.Generator) -> GainScheduledMPC:
        start = self.start
        if not self.costs:
            return start

        def factors(size: int) -> Floats:
            return 10 ** rng.uniform(-SCATTER, SCATTER, size)

        states, inputs = np.sqrt(factors(self.plant.states)), np.sqrt(factors(self.plant.inputs))
        Q, R = start.Q * np.outer(states, states), start.R * np.outer(inputs, inputs)
        return start.with_weights(Q, R, start.Q_e * factors(self.plant.outputs))

    def _search(self, designs: Designs, rng: np.random.Generator) -> GainScheduledMPC:
        spread, generations = WIDE_SEARCH if self._centre is None else NEAR_SEARCH
        centre = np.full(designs.size, 0.5) if self._centre is None else self._centre
        evolution = Evolution(centre, spread, POPULATION, rng, balanced=True)
        found = minimise(designs.scores, evolution, generations)
        if np.isfinite(found.cost):
            controller = designs.controller(found.point)
            if designs.simulator.spectral_radius(controller) < 1:
                if self.best and found.cost > HOPELESS * merit(self.best, self._aims):
                    self._point = None
                    return self._scatter(rng)
                self._point = found.point
                return controller
        raise NoController(
            "no controller was found that is stable on the model learned from the tests; check"
            " that the records hold the inputs that were applied, or start again with more lags"
        )

    def _checked(self, records: list[Response]) -> list[Response]:
        """The records, scored against this plant's maps, if they compare with the best test's."""
        lengths, expected = ([len(r.t) for r in test] for test in (records, self._best_records))
        if expected and lengths != expected:
            raise ValueError(
                f"the records have {lengths} samples, but earlier tests had {expected}, so their"
                " costs do not compare; tell(None) if the test was abandoned"
            )
        if min(lengths) <= self.lags + 2:
            raise ValueError(f"a record needs more than {self.lags + 2} samples to learn from")
        return [make_record(self.plant, r.points, r.x, r.u) for r in records]

    def _begin(self, trial: Trial, records: list[Response]) -> None:
        iae = trial.iae.sum(axis=0)
        costliest = int(np.argmax(iae * self.weights)) if self.bands else None
        self._evidence = Evidence.begin(self.plant, records, self.lags, costliest)
        if self.aim is not None:
            self._aims = np.where(iae > 0, self.aim * iae, np.inf)

    def _settings(self) -> dict[str, Any]:
        names = ("weights", "start", "aim", "lags", "feed_forward", "bands", "seed")
        return {name: getattr(self, name) for name in names}

    def _save(self) -> None:
        if self._path is None:
            return
        fields = {
            "saves": self._saves + 1,
            "settings": self._settings(),
            "costs": self.costs,
            "aims": self._aims,
            "evidence": self._evidence,
            "best": self.best and self.best.controller,
            "best_records": [{"points": r.points, "x": r.x, "u": r.u} for r in self._best_records],
            "asked": self._asked,
            "point": self._point,
            "centre": self._centre,
            "centre_merit": self._centre_merit,
        }
        with locked(self._path):
            exists = self._path.exists() and self._path.stat().st_size
            if exists and not self._saves:
                raise FileExistsError(
                    f"{self._path} already exists; resume it with LearningTuner.load, or name a"
                    " new file"
                )
            if exists and FORMAT.load(self._path, lambda saved: saved["saves"]) != self._saves:
                raise ValueError(f"another tuner has changed {self._path}; load it again")
            FORMAT.save(self._path, FORMAT.document(fields))
        self._saves += 1

    @classmethod
    def load(cls, path: FilePath) -> LearningTuner:
        """Resume a tuner, which goes on writing to its file.

        Parameters
        ----------
        path : str or path
            The file that was saved.

        Returns
        -------
        LearningTuner
        """
        tuner = FORMAT.load(path, cls._restore)
        tuner._path = Path(path).resolve()
        return tuner

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> LearningTuner:
        start = GainScheduledMPC.from_dict(fields["settings"]["start"])
        plant = start.plant
        tuner = cls(plant, **(fields["settings"] | {"start": start}))
        tuner._saves = fields["saves"]
        tuner.costs = numbers("costs", fields["costs"], infinite=True).tolist()
        tuner._aims = positive_vector("aims", fields["aims"], plant.outputs, infinite=True)
        if fields["best"] is not None:
            tuner._evidence = Evidence.from_dict(plant, fields["evidence"])
            records = [make_record(plant, **record) for record in fields["best_records"]]
            best = score_records(GainScheduledMPC.from_dict(fields["best"]), records, tuner.weights)
            tuner._resume(tuner.costs, best, best.cost)
            tuner._best_records = records
        tuner._asked = fields["asked"] and GainScheduledMPC.from_dict(fields["asked"])
        tuner._point, tuner._centre = (
            fields[name] and numbers(name, fields[name]) for name in ("point", "centre")
        )
        tuner._centre_merit = float(fields["centre_merit"])
        return tuner

    def __repr__(self) -> str:
        best = "" if self.best is None else f", of which the best cost {self.best.cost:.4g}"
        return f"LearningTuner: {len(self.costs)} test(s){best}"


def tune_learned(
    plant: ScheduledPlant,
    test: Test,
    weights: ArrayLike,
    *,
    experiments: int = 40,
    path: FilePath | None = None,
    progress: bool = True,
    **options: Any,
) -> Trials:
    """Run a `LearningTuner` on a test that Python can call.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    test : callable
        Takes a controller, and returns its record on a cycle, or a list with one for each cycle.
    weights : array
        The price of each output's integral of absolute error.
    experiments : int
        How many times `test` is called in all, with those of a resumed file.
    path : str or path, optional
        A file to keep the tuner in. The same call resumes it, and may ask for more experiments.
    progress : bool
        Whether to show a progress bar on a terminal.
    **options
        Those of `LearningTuner`, such as `start`, `aim` and `seed`.

    Returns
    -------
    Trials
        The best `controller`, and the `costs` of the tests.
    """
    experiments = checks.whole("experiments", experiments)
    if path is not None and Path(path).exists():
        tuner = LearningTuner.load(path)
        if options.get("seed") is None:
            options["seed"] = tuner.seed
        saved, given = tuner._settings(), LearningTuner(plant, weights, **options)._settings()
        if differing := [name for name in saved if plain(saved[name]) != plain(given[name])]:
            names = ", ".join(differing).replace("start", "plant or start")
            raise ValueError(f"{path} holds another tuning. What differs: {names}")
    else:
        tuner = LearningTuner(plant, weights, path=path, **options)
    run_experiments(tuner, lambda asked: as_records(test(asked)), experiments, progress=progress)
    return tuner.result()
