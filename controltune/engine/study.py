"""Tuning on the simulated engine, and judging the result on cycles that the tuning never saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import numpy as np

from controltune import scheduling
from controltune.engine import cycles as standard
from controltune.engine import methods
from controltune.engine.cycles import DriveCycle
from controltune.engine.experiments import calibrate
from controltune.engine.methods import WEIGHTS
from controltune.engine.report import HELD_OUT, OVERLAPS, TUNING, Comparison, Curve, EngineStudy
from controltune.engine.rig import Engine
from controltune.engine.vehicle import operating_points
from controltune.scheduling import GainScheduledMPC
from controltune.scheduling.offline import Candidates
from controltune.scheduling.trials import Test, Trials
from controltune.scheduling.tuner import FIRST_TESTS
from oocopula.optimisation.audit import FEWEST_TESTS
from oocopula.optimisation.dependence import RegionalDependence
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.seeds import own_generator, root_seed
from oocopula.toolkit.storage import FilePath

METHODS = ("learned", "steps", "both")
MAX_EXPERIMENTS = 1_000_000
# The audit certifies that a race's winner saves this share of the baseline's index.
CERTIFIED_SAVING = 0.07


def run_study(
    *,
    wltc: DriveCycle | None = None,
    cycles: Sequence[DriveCycle] = (),
    method: str = "learned",
    experiments: int = 40,
    baseline_experiments: int = 400,
    audit_experiments: int = 80,
    runs: int | None = None,
    m: int | None = None,
    seed: checks.Seed = 0,
    executor: Executor | None = None,
    study: FilePath | None = None,
    progress: bool = True,
) -> EngineStudy:
    """Calibrate the engine, tune a controller on it, and compare that with a baseline.

    An *experiment* is one closed-loop test of one controller over both tuning cycles. These are
    UDC3 and the fourth phase of the `wltc`, or UDC3 and the EUDC if there is no WLTC. The other
    standard cycles are held out.

    Parameters
    ----------
    wltc : DriveCycle, optional
        The whole WLTC, from `read_cycle`.
    cycles : sequence of DriveCycle
        Further cycles to hold out.
    method : {"learned", "steps", "both"}
        "learned" runs a `scheduling.LearningTuner`. "steps" is the thesis' method, which scores
        step responses of the local models. "both" reports that beside the learned one, and so does
        "learned" when `runs`, `m` or `study` is given.
    experiments : int
        Every closed-loop test that a method makes on the engine, its first random ones included.
    baseline_experiments : int
        The same for the baseline, which has one diagonal weighting for the whole map.
    audit_experiments : int
        The most tests spent afterwards on checking a method's offline scores: 0, or 4 or more.
        No controller depends on them.
    runs : int, optional
        For "steps", the offline searches in each region; 200 by default.
    m : int, optional
        For "steps", how many offline controllers are tested; by default 20, if there is room.
    seed : int, optional
        One seed gives one result, and the same baseline for every method.
    executor : concurrent.futures.Executor, optional
        Where the searches of "steps" run, if there are any. It never changes the result.
    study : str or path, optional
        A file that records those searches, as in `scheduling.tune_offline`.
    progress : bool
        Whether to show progress bars on a terminal.

    Returns
    -------
    EngineStudy
        With the `improvement` on the held-out cycles, and the `controller`.
    """
    method = checks.choice("method", method, METHODS)
    by_steps = method != "learned" or any(v is not None for v in (runs, m, study))
    experiments = checks.whole("experiments", experiments, 1, MAX_EXPERIMENTS)
    baseline_tests = checks.whole("baseline_experiments", baseline_experiments, 1, MAX_EXPERIMENTS)
    audit_tests = checks.whole("audit_experiments", audit_experiments, 0, MAX_EXPERIMENTS)
    if 0 < audit_tests < FEWEST_TESTS:
        raise ValueError(
            f"audit_experiments must be 0, or {FEWEST_TESTS} or more, not {audit_tests}"
        )
    runs = checks.whole("runs", 200 if runs is None else runs, 2)
    most = min(runs, experiments)
    m = checks.whole("m", min(20, most) if m is None else m, 1, most)
    roles, root = assign_roles(wltc, cycles), root_seed(seed)
    tuning = [operating_points(cycle) for cycle, role in roles if role == TUNING]
    plant = calibrate(Engine(), seed=own_generator(root, "calibration"))

    audit = dependence = selection = None
    total = baseline_tests + (experiments + audit_tests) * (by_steps + (method != "steps"))
    with progress_bar("engine tests", total, unit="test", show=progress) as bar:

        def on_engine(purpose: str) -> tuple[Test, np.random.Generator]:
            """A test with a stream of noise of its own, from which its method draws too."""
            rng = own_generator(root, purpose)
            return methods.engine_test(tuning, rng, bar.update), rng

        trials = {"baseline": methods.tune_baseline(plant, *on_engine("baseline"), baseline_tests)}
        if method != "steps":
            tuner = methods.tune_by_learning(plant, *on_engine("learned"), experiments)
            trials["learned"] = tuner.result()
            if audit_tests and experiments >= FIRST_TESTS:
                test, _ = on_engine("learned audit")
                threshold = round((1 - CERTIFIED_SAVING) * trials["baseline"].best_cost, 3)
                audit = scheduling.audit_simulator(
                    tuner, test, threshold=threshold, tests=audit_tests, seed=root
                )
        if by_steps:
            candidates = scheduling.tune_offline(
                plant,
                runs=runs,
                trajectories=tuning,
                seed=root,
                executor=executor,
                study=study,
                progress=progress,
            )
            selection, trials["steps"] = methods.tune_by_steps(
                candidates.best(m), *on_engine("steps"), experiments
            )
            if audit_tests:
                test, _ = on_engine("steps audit")
                dependence = _audit_steps(candidates, test, tuning, audit_tests)

    controllers = {name: found.controller for name, found in trials.items()}
    if selection is not None:
        controllers["best offline"] = selection.best
    comparisons = [compare(controllers, cycle, role, root) for cycle, role in roles]
    held_out = [cycle for cycle, role in roles if role == HELD_OUT]
    return EngineStudy.of(
        "steps" if method == "steps" else "learned",
        comparisons,
        _curves(trials, held_out, root),
        {name: found.best for name, found in trials.items()},
        audit,
        dependence,
        selection,
    )


def assign_roles(
    wltc: DriveCycle | None, others: Sequence[DriveCycle] = ()
) -> list[tuple[DriveCycle, str]]:
    """Each of the study's cycles, and whether it is for tuning, overlaps one, or is held out."""
    for cycle in (*others, *([] if wltc is None else [wltc])):
        if not isinstance(cycle, DriveCycle):
            raise TypeError("wltc and cycles must be DriveCycles, as engine.read_cycle returns")
    udc = standard.udc()
    roles = [(standard.udc3(), TUNING), (udc, OVERLAPS)]
    if wltc is None:
        first_runs = udc.section("UDC1-2", 0, standard.UDC3_START)
        roles += [(first_runs, HELD_OUT), (standard.eudc(), TUNING)]
    else:
        *slower, fastest = standard.wltc_phases(wltc)
        roles += [(cycle, HELD_OUT) for cycle in (standard.eudc(), *slower)] + [(fastest, TUNING)]
    return roles + [(cycle, HELD_OUT) for cycle in others]


def compare(
    controllers: Mapping[str, GainScheduledMPC], cycle: DriveCycle, role: str, root: int
) -> Comparison:
    """Drive each controller over a cycle, under the same noise, which none of them was tuned on."""
    records = {
        name: Engine().drive(controller, cycle, seed=own_generator(root, f"cycle {cycle.name}"))
        for name, controller in controllers.items()
    }
    return Comparison.of(cycle.name, role, records, WEIGHTS)


def _curves(
    trials: Mapping[str, Trials], held_out: Sequence[DriveCycle], root: int
) -> dict[str, Curve]:
    def index(controller: GainScheduledMPC) -> float:
        driven = (compare({"": controller}, cycle, HELD_OUT, root) for cycle in held_out)
        return sum(comparison.index[""] for comparison in driven)

    baseline = index(trials["baseline"].controller)
    return {
        name: Curve(
            np.array(list(found.leaders)),
            np.array([1 - index(trial.controller) / baseline for trial in found.leaders.values()]),
            found.costs,
        )
        for name, found in trials.items()
    }


def _audit_steps(
    candidates: Candidates, test: Test, cycles: Sequence[Floats], tests: int
) -> RegionalDependence:
    """The meta-cost against the engine, over the first searches, which are a random sample."""
    plant = candidates.plant
    first = Candidates(
        candidates.scores[:, :tests], candidates.Q[:, :tests], candidates.R[:, :tests], plant
    )
    occupancy = np.bincount(plant.grid.regions(np.vstack(cycles)), minlength=plant.regions)
    return scheduling.measure_dependence(first, test, WEIGHTS, occupancy=occupancy, by_region=False)
