"""Calibration, offline tuning, selection, refinement and the study, on the engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import controltune as ct
from controltune import engine, scheduling
from controltune.commands import main
from controltune.engine.experiments import set_points
from controltune.engine.parameters import SENSOR_NOISE
from controltune.preference import THESIS_IAE, THESIS_STEP
from validation.engine_reference import reference_drive

WEIGHTS = THESIS_IAE.weights
SHORT = {"generations": 4, "population": 8, "progress": False}
SPRINT = engine.operating_points(engine.DriveCycle("sprint", [0, 1, 16, 22], [0, 0, 70, 20]))


@pytest.fixture(scope="module")
def plant():
    return engine.calibrate(engine.Engine(), seed=0)


@pytest.fixture(scope="module")
def candidates(plant):
    return scheduling.tune_offline(plant, runs=4, trajectories=[SPRINT], seed=0, **SHORT)


def sprint(mpc):
    return engine.Engine(noise=0).drive(mpc, SPRINT)


def test_the_experiments_recover_the_engines_steady_states_and_gains(plant):
    def steady(point, change=(0, 0)):
        valves = set_points(point)[0] + change
        return engine.Engine(noise=0).run([[*point, *valves]]).x[0, [0, 3]]

    for region in (5, 7, 10):
        point = plant.grid.points[region]
        assert plant.reference(point)[0] == pytest.approx(steady(point), rel=0.01)
        gains = np.transpose([steady(point, d) - steady(point, -d) for d in 3 * np.eye(2)]) / 6
        identified = plant.C @ np.linalg.solve(np.eye(4) - plant.A[region], plant.B[region])
        assert identified == pytest.approx(gains, rel=0.25)


@pytest.mark.parametrize("R", [1, 0.01])
def test_a_closed_loop_matches_a_python_loop_over_daqp(plant, R):
    mpc = scheduling.GainScheduledMPC(plant, [1, 0.1, 0.1, 1], R, 0.05)
    points = SPRINT[:200]
    record = engine.Engine().drive(mpc, points, seed=0)
    errors = np.random.default_rng(0).standard_normal((len(points), 4)) * SENSOR_NOISE
    assert record.u == pytest.approx(reference_drive(mpc, points, errors), abs=1e-4)
    assert np.abs(record.u - plant.maps(points)[1]).max() == pytest.approx(15)


def test_a_run_goes_on_through_steps_that_only_daqp_can_settle(plant):
    """Weights this far apart leave the compiled solver in doubt at about a tenth of the steps."""
    mpc = scheduling.GainScheduledMPC(plant, 1e-6, 1e-8, 1e3)
    record = sprint(mpc)
    steps = [mpc.step(x, point) for x, point in zip(record.x, SPRINT, strict=True)]
    assert record.u == pytest.approx(np.array(steps), abs=1e-3)
    valves = np.vstack([plant.maps(SPRINT[:1])[1], record.u[:-1]])
    open_loop = engine.Engine(noise=0).run(np.hstack([SPRINT, valves]))
    assert record.x[:-1, :2] == pytest.approx(open_loop.x[1:, :2], rel=0.01)


def test_the_meta_cost_is_the_weighted_index_of_steps_from_the_neighbours(plant):
    transitions = np.zeros(12)
    transitions[[2, 7, 0]] = 5, 1, 99  # region 0 is no neighbour of region 6
    Q, R, model = np.eye(4), np.eye(2), plant.local_model(6)
    x_map, u_map = plant.maps(plant.grid.points)
    expected = 0.0
    for source, share in {2: 0.6, 5: 0.1, 7: 0.2, 10: 0.1}.items():
        mpc = ct.LinearMPC(model, Q, R)
        x, u = [(x_map[source] - x_map[6]) / plant.x_scale], (u_map[source] - u_map[6]) / 15
        for _ in range(300):
            u = mpc.step(x[-1], u)
            x.append(model.A @ x[-1] + model.B @ u)
        metrics = [ct.step_metrics(0.05 * np.arange(301), y) for y in np.transpose(x)[[0, 3]]]
        features = [(m.rise_time, m.settling_time, m.overshoot, m.undershoot) for m in metrics]
        expected += share * np.ravel(features) @ THESIS_STEP.weights
    cost = scheduling.MetaCost(plant, 6, transitions=transitions)
    assert cost(Q[None], R[None]) == pytest.approx([expected])


def test_the_ith_controller_has_the_ith_best_weights_in_every_region(plant, candidates):
    transitions = plant.grid.transitions([SPRINT])
    cost = scheduling.MetaCost(plant, 5, transitions=transitions[5])
    scores = [cost(mpc.Q[5:6], mpc.R[5:6])[0] for mpc in candidates.best(3)]
    assert scores == pytest.approx(np.sort(candidates.scores[5])[:3])


def test_a_study_resumes_with_more_runs_on_another_executor(plant, candidates, tmp_path):
    options = {"trajectories": [SPRINT], "study": tmp_path / "study.db", **SHORT}
    scheduling.tune_offline(plant, runs=1, seed=0, **options)
    with ThreadPoolExecutor(3) as pool:
        resumed = scheduling.tune_offline(plant, runs=2, executor=pool, **options)
    assert np.array_equal(resumed.Q, candidates.Q[:, :2])
    with pytest.raises(ValueError, match="What differs: steps"):
        scheduling.tune_offline(plant, runs=2, steps=200, **options)


def test_an_offline_study_refuses_an_edited_index(plant, tmp_path):
    def study(weight):
        options = SHORT | {"generations": 1, "steps": 20, "study": tmp_path / "study.db"}
        return scheduling.tune_offline(
            plant, runs=1, index=lambda response: weight * np.sum(response.y**2), **options
        )

    assert np.array_equal(study(1).scores, study(1).scores)
    with pytest.raises(ValueError, match="function was edited"):
        study(2)


def test_steps_too_short_to_settle_are_reported(plant):
    with pytest.raises(ValueError, match="settle within 3 steps"):
        scheduling.tune_offline(plant, runs=1, steps=3, seed=0, **SHORT)


def test_measuring_dependence_varies_each_occupied_region_alone(candidates):
    occupancy = np.eye(12)[[1, 5]].sum(axis=0)
    found = scheduling.measure_dependence(candidates, sprint, WEIGHTS, occupancy=occupancy)
    assert found.whole.proxy == pytest.approx(candidates.scores[[1, 5]].mean(axis=0))
    assert [pairs.region for pairs in found.regions] == [1, 5]
    runs = np.where(np.arange(12) == 5, 3, candidates.ranking()[0])
    cost = sprint(candidates.controller(runs)).iae @ WEIGHTS
    assert found.regions[1].outcome[3] == pytest.approx(cost)


def test_selection_and_its_counterfactual(candidates):
    controllers = candidates.best(4)
    selection = scheduling.select_online(controllers, sprint, WEIGHTS)
    records = [sprint(mpc) for mpc in controllers]
    costs = [0.0019 * record.iae[0] + 0.4659 * record.iae[1] for record in records]
    assert selection.counterfactual() == pytest.approx([min(costs[:m]) for m in (1, 2, 3, 4)])
    assert selection.best is controllers[np.argmin(costs)]
    for region in np.unique(records[0].regions):
        winner = np.argmin([record.regional_iae[region] @ WEIGHTS for record in records])
        assert np.array_equal(selection.composite().Q[region], controllers[winner].Q[region])


@pytest.mark.parametrize("method", ["apply_rules", "refine", "tune_uniform"])
def test_online_tuning_improves_within_its_budget(plant, method):
    tested = []

    def test(mpc):
        tested.append(mpc)
        return sprint(mpc)

    start = scheduling.GainScheduledMPC(plant, 1, 0.3, 1e-4)
    seed = {} if method == "apply_rules" else {"seed": 0}
    subject = plant if method == "tune_uniform" else start
    found = getattr(scheduling, method)(subject, test, WEIGHTS, experiments=60, **seed)
    assert len(tested) == len(found.costs) <= 60
    assert sprint(found.controller).iae @ WEIGHTS == pytest.approx(found.costs.min())
    assert found.costs.min() < 0.97 * found.costs[0]
    if method != "tune_uniform":
        unvisited = np.setdiff1d(range(12), plant.grid.regions(SPRINT))
        assert len(unvisited) and np.array_equal(found.controller.R[unvisited], start.R[unvisited])


def test_the_study_tunes_on_nothing_that_it_holds_out(tmp_path, capsys):
    def run(name, early_speed):
        time = np.arange(0, 1801, 10)
        speed = np.where(time < 1470, early_speed, 90) + 20 * np.sin(time)
        rows = "\n".join(f"{t},{v}" for t, v in zip(time, speed, strict=True))
        (tmp_path / "wltc.csv").write_text(f"time_s,speed_kmh\n{rows}")
        words = ["--wltc", tmp_path / "wltc.csv", "--save", tmp_path / name, "--json"]
        words += ["--experiments", 1, "--baseline-experiments", 5, "--audit-experiments", 0]
        assert main(["engine", *map(str, words)]) == 0
        return json.loads(capsys.readouterr().out), (tmp_path / name).read_text()

    (slow, slow_controller), (fast, fast_controller) = run("a.json", 30), run("b.json", 60)
    assert slow_controller == fast_controller
    for name in ("baseline", "learned"):
        assert slow["curves"][name]["costs"] == fast["curves"][name]["costs"]
    held_out = [row for row in slow["comparisons"] if row["role"] == "held out"]
    assert [row["cycle"] for row in held_out] == ["EUDC", "WLTC1", "WLTC2", "WLTC3"]
    ours, theirs = (sum(row["index"][name] for row in held_out) for name in ("learned", "baseline"))
    assert slow["improvement"] == pytest.approx(1 - ours / theirs) != fast["improvement"]


def test_an_executor_adds_no_method_to_the_study():
    budgets = {"experiments": 1, "baseline_experiments": 1, "audit_experiments": 0}
    with ThreadPoolExecutor(1) as pool:
        found = engine.run_study(executor=pool, **budgets)
    assert list(found.curves) == ["baseline", "learned"] and found.selection is None
    assert not found.plot()[2, 1].axison


def test_the_study_reports_every_test_of_each_method():
    extra = engine.DriveCycle("$x_$", [0, 60, 200], [0, 80, 0])
    budgets = {"experiments": 4, "baseline_experiments": 7, "audit_experiments": 4}
    found = engine.run_study(cycles=[extra], method="both", runs=2, m=2, progress=False, **budgets)
    assert (found.audit.tests, len(found.step_dependence.whole.outcome)) == (4, 2)
    counts = {name: len(curve.costs) for name, curve in found.curves.items()}
    assert counts == {"baseline": 7, "learned": 4, "steps": 4}
    assert found.curves["baseline"].after(7) == 0
    assert found.curves["learned"].after(4) == found.improvement
    assert found.best["steps"].cost == found.curves["steps"].costs.min()
    assert "$x_$ (held out)" in str(found) and "over 2 independent" in str(found)
    assert len(found.to_frame()) == 5 * 4
    assert found.curves["learned"].to_frame()["saved"][4] == found.improvement
    assert found.selection.to_frame()["cost"].tolist() == found.curves["steps"].costs[:2].tolist()
    assert found.step_dependence.to_frame()["tau"][0] == found.step_dependence.whole.tau
    found.plot()[0, 0].figure.canvas.draw()


def test_a_few_tests_teach_a_better_controller_than_the_start(plant):
    def test(mpc):
        return engine.Engine().drive(mpc, engine.udc3(), seed=0)

    found = scheduling.tune_learned(plant, test, WEIGHTS, experiments=7, seed=0, progress=False)
    assert found.best.cost < 0.9 * found.costs[:4].min()
    # In a long idle, where the valves' steady effects are nearly alike, nothing winds up.
    idle = engine.Engine().drive(found.controller, np.tile([800, 30], (10_000, 1)), seed=0)
    assert np.all(np.abs(idle.error[-500:]).mean(axis=0) < [0.1, 0.002])


def test_the_command_never_overwrites_a_saved_controller(tmp_path, capsys):
    (tmp_path / "mpc.json").write_text("mine")
    assert main(["engine", "--save", str(tmp_path / "mpc.json")]) == 2
    assert "already exists" in capsys.readouterr().err
