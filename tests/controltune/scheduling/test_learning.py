"""Learning a simulator from closed-loop tests, on a small plant whose truth is known."""

import json
import pickle
import shutil

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from controltune import scheduling
from controltune.scheduling import (
    GainScheduledMPC,
    LearningTuner,
    ScheduledPlant,
    SteadyStateMaps,
    make_record,
)
from controltune.scheduling.controller import NoController
from controltune.scheduling.evidence import Evidence
from controltune.scheduling.prediction import LearnedModel
from controltune.scheduling.simulator import LearnedSimulator
from tests.files import RELEASED

POINTS = 5 + 2 * np.sin(np.arange(400) / 15) + np.sin(np.arange(400) / 4)


def lag(**limits):
    """What the controller is told: a first-order lag, whose state is to follow the point."""
    maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    A = np.full((2, 1, 1), 0.8)
    return ScheduledPlant([[3, 7]], maps, A, 1 - A, [[1]], sample_time=1, **limits)


PLANT = lag(trim=4, slew=2)


def rig(mpc, points=POINTS, noise=0.0, seed=None):
    """The truth is slower, and its input is two samples late."""
    rng, inputs = np.random.default_rng(seed), [points[0]] * 2

    def advance(x, u, point):
        inputs.append(u[0])
        return 0.85 * x + 0.15 * inputs[-3] + noise * rng.normal()

    return mpc.simulate(advance, points)


def advanced(tuner, tests, **options):
    for _ in range(tests):
        tuner.tell(rig(tuner.ask(), **options))
    return tuner


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuner") / "tuner.json"
    advanced(LearningTuner(PLANT, [1], seed=0, path=path), 5, noise=0.01, seed=0)
    return path


@pytest.fixture
def tuner(saved, tmp_path):
    return LearningTuner.load(shutil.copy(saved, tmp_path))


@pytest.mark.parametrize(("noise", "is_kept"), [(0.0, True), (3.0, False)])
def test_no_search_starts_from_a_controller_that_did_very_badly(tmp_path, noise, is_kept):
    tuner = advanced(LearningTuner(PLANT, [1], seed=0, path=tmp_path / "tuner.json"), 4)
    advanced(tuner, 1, noise=noise, seed=0)
    assert (json.loads((tmp_path / "tuner.json").read_text())["centre"] is not None) == is_kept


def test_the_simulator_reproduces_its_record_and_predicts_other_controllers(tuner):
    simulator = tuner.simulator
    assert tuner.best.controller.model is not None
    (replayed,) = simulator(tuner.best.controller)
    assert replayed.x == pytest.approx(simulator.records[0].x, abs=1e-8)
    for R in (0.3, 3, 30):
        other = GainScheduledMPC(PLANT, 1, R)
        assert simulator(other)[0].iae == pytest.approx(rig(other, POINTS, 0.01, 0).iae, rel=0.1)


def test_six_tests_beat_a_hundred_without_a_model():
    found = scheduling.tune_learned(PLANT, rig, [1], experiments=6, seed=0)
    baseline = scheduling.tune_uniform(PLANT, rig, [1], experiments=100, seed=0)
    unseen = 5 + 3 * np.sin(np.arange(600) / 9)
    assert found.to_frame()["lowest"][6] == found.best.cost
    assert rig(found.controller, unseen).iae < 0.7 * rig(baseline.controller, unseen).iae


def test_a_learned_controller_is_the_regulator_of_its_history():
    rng, plant = np.random.default_rng(0), lag(x_scale=2, u_scale=4)
    A, B = 0.2 * rng.normal(size=(3, 2, 1, 7)), rng.uniform(0.5, 1, (3, 2, 1, 1))
    model = LearnedModel(plant, A, B, lags=2, edges=[-0.2, 0.2], persistence=0.6)
    mpc = GainScheduledMPC(plant, 3, 0.5, 0.1, model=model, R_move=2, feed_forward=0.7)

    def gain(band, region):
        # The state is d, the last d, three past v, two changes in the maps, and the integral.
        F, G, Q = np.zeros((8, 8)), np.zeros((8, 1)), np.diag([3, 0, 2, 2, 0, 0, 0, 0.1])
        F[0, :7], G[0], G[2], Q[2, 3], Q[3, 2] = A[band, region, 0], B[band, region, 0], 1, -2, -2
        F[[1, 3, 4, 5, 6, 7, 7], [0, 2, 3, 5, 6, 7, 0]] = 1, 1, 1, 0.6, 0.6, 1, -1
        P = solve_discrete_are(F, G, Q, [[0.5]])
        return -np.linalg.solve(0.5 + G.T @ P @ G, G.T @ P @ F)[0]

    points = rng.uniform(3, 7, 30)
    errors, moves, integrals = [], [0, 0, 0], [0, 0]
    for point, change in zip(points, np.diff(points, prepend=points[0]), strict=True):
        errors.append(0.4 * rng.normal())
        band, region = int(errors[-1] > -0.2) + int(errors[-1] > 0.2), int(point > 5)
        past = [errors[-1], errors[-2:][0], *moves[:-4:-1], 0.7 * change / 2, 0.7 * change / 4]
        moves.append(gain(band, region) @ [*past, integrals[region]])
        integrals[region] -= errors[-1]
        assert mpc.step([point + 2 * errors[-1]], point) == pytest.approx([point + 4 * moves[-1]])


def test_a_controller_knows_nothing_of_the_future(tuner):
    other = np.r_[POINTS[:200], POINTS[200:] + 1]
    first, second = (rig(tuner.best.controller, points).u for points in (POINTS, other))
    assert np.array_equal(first[:200], second[:200]) and first[200] != second[200]


def test_a_failed_reading_costs_a_learned_controller_one_step(tuner):
    mpc, modes = tuner.best.controller, []
    for reading in (5, np.nan, 5, np.inf, 5):
        assert np.isfinite(mpc.step([reading], 5)).all()
        modes.append(mpc.mode)
    assert modes == ["optimal", "feed-forward"] * 2 + ["optimal"]


def test_the_spectral_radius_is_that_of_the_true_loop():
    simulator = advanced(LearningTuner(PLANT, [1], bands=False, seed=0), 4).simulator
    A, B = np.zeros_like(simulator.model.A), np.zeros_like(simulator.model.B)
    A[..., 0], A[..., 3] = 0.85, 0.15
    exact = LearnedSimulator(LearnedModel(PLANT, A, B, lags=2), simulator.records)
    radii = []
    for R in (0.001, 1):
        mpc = GainScheduledMPC(PLANT, 1, R)
        proportional, integral = mpc.gains[0, 0, 0]
        loop = [[0.85, 0, 0.15, 0], [proportional, 0, 0, integral], [0, 1, 0, 0], [-1, 0, 0, 1]]
        radii.append(np.abs(np.linalg.eigvals(loop)).max())
        assert exact.spectral_radius(mpc) == pytest.approx(radii[-1])
        assert (simulator.spectral_radius(mpc) < 1) == (radii[-1] < 1)
    assert radii[0] > 1 > radii[1]


def test_every_proposal_is_stable_on_what_was_learned(tuner):
    for _ in range(3):
        assert tuner.simulator.spectral_radius(tuner.ask()) < 1
        advanced(tuner, 1, noise=0.01, seed=0)


def test_a_controller_that_is_expected_to_run_away_is_not_tested():
    """A car on a slope that its maps lack. Long holds make that look like an integrator."""
    speeds, centres = np.linspace(5, 40, 36), np.array([10.0, 20, 30])
    maps = SteadyStateMaps([speeds], x=speeds, u=0.002 * speeds**2)
    A, B = (1 - 0.0008 * centres).reshape(3, 1, 1), np.full((3, 1, 1), 0.2)
    car = ScheduledPlant([centres], maps, A, B, [[1]], sample_time=0.2, u_min=-3, u_max=4, slew=0.5)
    rng = np.random.default_rng(0)

    def drive(mpc):
        force = np.array([0.2])

        def advance(speed, u, point):
            force[:] += 0.4 * (u - force)
            return speed + 0.2 * (force - 0.1 - 0.002 * speed**2) + rng.normal(0, 0.003)

        return mpc.simulate(advance, np.repeat([10.0, 20, 30, 15], 1500))

    costs = scheduling.tune_learned(car, drive, weights=[1], experiments=5, seed=0).costs
    assert max(costs) < 2 * costs[0]


def test_a_plant_that_no_controller_can_hold_is_reported():
    """It is unstable, and was held only by inputs far beyond its limits."""
    tuner, rng = LearningTuner(PLANT, [1], bands=False, seed=0), np.random.default_rng(0)
    for _ in range(4):
        error = rng.normal(size=81)
        x, u = 4 + error[:-1], 4 + 100 * (error[1:] + 3 * error[:-1])
        tuner.tell(make_record(PLANT, np.full(80, 4.0), x, u), tuner.start)
    with pytest.raises(NoController, match="stable on the model learned"):
        tuner.ask()


@pytest.mark.parametrize(("true_gain", "learned_gain"), [(2.5, 2.5), (-1, 1)])
def test_only_a_steady_gain_that_contradicts_the_plants_is_overruled(true_gain, learned_gain):
    u = np.random.default_rng(0).normal(size=200)
    x = np.zeros(200)
    for k in range(199):
        x[k + 1] = 0.5 * x[k] + 0.5 * true_gain * u[k]
    records = [make_record(PLANT, np.full(200, 4.0), 4 + x, 4 + u)]
    evidence = Evidence.begin(PLANT, records, 1, None)
    evidence.add(records)
    model = evidence.fit()
    A, B = model.A[0, 0, 0], model.B[0, 0, 0, 0]
    assert (B + A[1:3].sum()) / (1 - A[0]) == pytest.approx(learned_gain, rel=0.01)


@pytest.mark.parametrize(
    ("fault", "first"),
    [("abandoned", True), (np.nan, False), (np.inf, True), (1e30, False), ("diverged", True)],
)
def test_a_failed_or_wild_test_does_not_spoil_the_rest(fault, first):
    tuner = advanced(LearningTuner(PLANT, [1], seed=0), 0 if first else 2)
    record = rig(tuner.ask())
    x = record.x.copy()
    if fault == "diverged":
        x[:, 0] = 5 + (-1.2) ** np.arange(len(x))
    elif fault != "abandoned":
        x[100] = fault
    trial = tuner.tell(None if fault == "abandoned" else make_record(PLANT, POINTS, x, record.u))
    assert trial.cost > 1e20
    advanced(tuner, 5 if first else 3)
    assert tuner.best.cost < 0.7 * rig(tuner.start).iae[0]


def test_the_aim_ranks_a_miss_as_a_higher_cost():
    maps = SteadyStateMaps([[0]], [[0, 0]], [[0, 0]])
    plant = ScheduledPlant([[0]], maps, [np.eye(2) / 2], [np.eye(2)], np.eye(2), sample_time=1)

    def best_of_three(**options):
        tuner = LearningTuner(plant, [1, 1], **options)
        for errors in ([1, 1], [1.1, 0.5], [0.9, 0.9]):
            tuner.ask()
            tuner.tell(make_record(plant, np.zeros(11), [errors] * 11, np.zeros((11, 2))))
        return tuner.best.cost

    assert (best_of_three(), best_of_three(aim=0.9)) == pytest.approx((16, 18))


def test_a_tuner_resumed_at_every_step_does_what_an_unbroken_one_does(tmp_path):
    path = tmp_path / "tuner.json"
    LearningTuner(PLANT, [1], aim=0.5, seed=3, path=path)
    for _ in range(7):
        LearningTuner.load(path).ask().save(tmp_path / "next.json")
        record = rig(GainScheduledMPC.load(tmp_path / "next.json"))
        LearningTuner.load(path).tell(make_record(PLANT, POINTS, record.x[:, 0], record.u[:, 0]))
    unbroken = scheduling.tune_learned(PLANT, rig, [1], experiments=8, aim=0.5, seed=3)
    resumed = scheduling.tune_learned(PLANT, rig, [1], experiments=8, aim=0.5, path=path)
    assert resumed.costs.tolist() == unbroken.costs.tolist()
    assert resumed.controller.to_dict() == unbroken.controller.to_dict()
    assert json.loads(path.read_text())["version"] == 1
    with pytest.raises(ValueError, match="What differs: weights, aim"):
        scheduling.tune_learned(PLANT, rig, [2], path=path)


def test_a_tuners_file_is_never_overwritten_by_another(tmp_path):
    path = tmp_path / "tuner.json"
    first, second = LearningTuner(PLANT, [1], path=path), LearningTuner.load(path)
    advanced(first, 1)
    with pytest.raises(ValueError, match="another tuner has changed"):
        second.ask()
    with pytest.raises(FileExistsError, match="resume it"):
        LearningTuner(PLANT, [1], path=path)
    assert LearningTuner.load(path).costs == first.costs


def test_past_tests_count_as_the_first_ones():
    tuner = LearningTuner(PLANT, [1], seed=0)
    for R in (0.3, 1, 3, 10):
        mpc = GainScheduledMPC(PLANT, 1, R)
        tuner.tell(rig(mpc), mpc)
    assert tuner.ask() is tuner.ask() and rig(tuner.ask()).iae < min(tuner.costs)


def test_a_bad_record_is_refused_and_the_test_can_be_told_again(tuner):
    with pytest.raises(ValueError, match=r"call ask\(\) first"):
        tuner.tell(None)
    mpc = tuner.ask()
    with pytest.raises(ValueError, match="costs do not compare"):
        tuner.tell(rig(mpc, POINTS[:100]))
    with pytest.raises(TypeError, match="must give a record"):
        tuner.tell(3.0)
    with pytest.raises(ValueError, match="a row for each of the 400 points"):
        make_record(PLANT, POINTS, POINTS[1:], POINTS)
    assert tuner.tell(rig(mpc)).controller is mpc and len(tuner.costs) == 6


def test_all_of_a_learned_controller_is_saved_and_kept_by_the_rules(tuner, tmp_path):
    mpc = tuner.best.controller
    mpc.save(tmp_path / "mpc.json")
    copies = [GainScheduledMPC.load(tmp_path / "mpc.json"), pickle.loads(pickle.dumps(mpc))]
    for copy in (*copies, mpc.strengthen_integrator(factor=1), mpc.adopt(mpc, [0])):
        assert np.array_equal(rig(copy).u, rig(mpc).u)
    with pytest.raises(ValueError, match="another plant"):
        GainScheduledMPC(lag(trim=1), 1, 1, model=mpc.model)


def test_the_audit_certifies_no_more_than_new_races_show(tuner):
    calls, rng, designs = [], np.random.default_rng(1), tuner.designs()

    def test(mpc):
        calls.append(mpc)
        return rig(mpc, noise=0.01, seed=rng)

    points = rng.random((60, designs.size))
    scores = designs.scores(points)
    costs = np.array([rig(designs.controller(p), POINTS, 0.01, rng).iae[0] for p in points])
    threshold = np.median(costs)
    audit = scheduling.audit_simulator(tuner, test, threshold=threshold, n=4, tests=40, seed=0)
    races = rng.integers(60, size=(2000, 4))
    winners = races[np.arange(2000), scores[races].argmin(axis=1)]
    assert 0.5 < audit.probability < np.mean(costs[winners] <= threshold)
    assert audit.dependence.tau > 0.5 and len(calls) == audit.tests <= 40
    assert len(tuner.costs) == 5


def test_a_region_that_no_test_enters_keeps_its_model_and_weights():
    tuner = advanced(LearningTuner(PLANT, [1], seed=0), 4, points=POINTS - 3.1)
    mpc = tuner.ask()
    assert mpc.R[1] == tuner.start.R[1] != mpc.R[0]
    assert np.all(mpc.model.A[:, 1] == [0.8, 0, 0, 0, 0, 0, 0])


def test_a_masked_state_from_a_simulated_plant_is_a_missing_reading():
    mpc = GainScheduledMPC(PLANT, 1, 1)
    record = mpc.simulate(lambda x, u, point: np.ma.masked_array([5.0], True), [5, 5, 5])
    assert record.feed_forward_steps == 2 and record.iae == np.inf


def test_a_tuner_of_the_second_release_opens_whole_and_goes_on(tmp_path):
    path = shutil.copyfile(RELEASED / "0.2.0" / "learning_tuner.json", tmp_path / "tuner.json")
    stored, tuner = json.loads(path.read_text()), LearningTuner.load(path)
    assert tuner.costs == stored["costs"] and tuner.best.controller.to_dict() == stored["best"]
    assert tuner.result().best_cost == tuner.best.cost == pytest.approx(min(stored["costs"]))
    assert tuner.simulator.spectral_radius(tuner.ask()) < 1
    again = json.loads(path.read_text())
    assert {name for name in stored if again[name] != stored[name]} == {"saves", "asked", "point"}


def test_a_controller_of_the_second_release_opens_whole_and_repeats_its_test():
    path = RELEASED / "0.2.0" / "scheduled_controller.json"
    mpc = GainScheduledMPC.load(path)
    assert mpc.to_dict() == json.loads(path.read_text())
    (record,) = json.loads(path.with_name("learning_tuner.json").read_text())["best_records"]
    steps = [mpc.step(x, point) for x, point in zip(record["x"], record["points"], strict=True)]
    assert np.array(steps) == pytest.approx(np.array(record["u"]), abs=1e-6)
