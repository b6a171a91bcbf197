import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from controltune import LinearMPC
from controltune.scheduling import (
    GainScheduledMPC,
    ScheduledPlant,
    SteadyStateMaps,
)
from controltune.scheduling import law as steps
from controltune.scheduling.controller import NoController, take_step
from controltune.scheduling.grid import Grid

POLES = np.array([0.9, 0.8, 0.7])


def tank(**options):
    """A level that is to equal the operating point, held there by an input of the same value."""
    maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    A, B = POLES.reshape(3, 1, 1), 1 - POLES.reshape(3, 1, 1)
    settings = {"A": A, "B": B, "C": [[1]], "sample_time": 0.5} | options
    return ScheduledPlant([[2, 5, 8]], maps, **settings)


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 2**32))
def test_maps_and_regions_agree_with_scipy_and_with_brute_force(shape, seed):
    rng = np.random.default_rng(seed)
    axes = [np.cumsum(rng.uniform(0.1, 1, size)) for size in shape]
    table, points = rng.normal(size=(*shape, 2)), rng.uniform(-1, 4, (20, len(shape)))
    inside = np.clip(points, [axis[0] for axis in axes], [axis[-1] for axis in axes])
    maps = SteadyStateMaps(axes, table, table[..., 0])
    assert maps(points)[0] == pytest.approx(RegularGridInterpolator(axes, table)(inside))
    distances = np.linalg.norm(points[:, None] - list(itertools.product(*axes)), axis=2)
    assert np.array_equal(Grid(axes).regions(points), distances.argmin(axis=1))


def test_transitions_count_entries():
    counts = Grid([[0, 1, 2]]).transitions([[0, 0, 1, 2, 1], [0, 1]])
    assert counts.tolist() == [[0, 0, 0], [2, 0, 1], [0, 1, 0]]


def test_a_step_is_the_local_mpc_about_the_maps():
    mpc = GainScheduledMPC(tank(u_max=10, trim=2, x_scale=2, u_scale=4), 30, 1, 0.5)
    local = LinearMPC(
        0.8, 0.2, np.divide([30, 0.5], 2**2), 1 / 4**2, C=1, integrate=True, u_min=-2, u_max=2
    )
    assert mpc.step([4.4], [4.5]) == pytest.approx(4.5 + local.step([-0.1, 0]))
    assert mpc.step([4.7], [4.6]) == pytest.approx(4.6 + local.step([0.1, 0.1]))
    assert mpc.step([0.0], [4.6]) == pytest.approx([6.6])


def test_each_region_integrates_away_its_own_offset():
    mpc = GainScheduledMPC(tank(), 1, 1, 0.1)
    x = np.array([2.0])
    for point, leak in [(2, 0.3)] * 150 + [(8, 0.9)] * 150:
        x = 0.75 * x + 0.25 * (mpc.step(x, point) - leak)
        if point == 2:
            kept, level = mpc.integrals[0], x
    assert (level, x) == (pytest.approx([2], abs=1e-4), pytest.approx([8], abs=1e-4))
    assert mpc.integrals[0] == kept and mpc.integrals[1] == 0
    mpc.reset()
    assert not mpc.integrals.any()


def test_a_held_input_does_not_wind_up_the_integrator():
    mpc = GainScheduledMPC(tank(trim=1), 1, 1, 0.1)
    for _ in range(1000):
        u = mpc.step([3], 5)
    assert u == pytest.approx([6])
    assert mpc.integrals[1, 0] < 10


@settings(max_examples=30)
@given(st.integers(0, 2**32))
def test_the_input_keeps_its_limits_whatever_the_sensors_and_the_schedule_do(seed):
    rng = np.random.default_rng(seed)
    plant = tank(u_min=0, u_max=10, slew=0.5, trim=1, state_constraints=([[1]], [9]))
    mpc, previous = GainScheduledMPC(plant, 10 ** rng.uniform(-3, 6), 1), 5.0
    mpc.reset([previous])
    for point in np.repeat(rng.uniform(-5, 15, 8), 8):
        reading = rng.choice([rng.uniform(0, 12), np.nan, np.inf, 1e30], p=[0.7, 0.1, 0.1, 0.1])
        (u,) = mpc.step([reading], point)
        assert 0 <= u <= 10 and abs(u - previous) <= 0.5 + 1e-12
        previous = u
    assert np.isfinite(mpc.integrals).all()


def test_infeasible_steps_drop_the_state_constraints_and_leave_no_trace():
    limits = {"u_min": 0, "u_max": 10, "trim": 1}
    mpc = GainScheduledMPC(tank(state_constraints=([[1]], [5.5]), **limits), 10, 1)
    free = GainScheduledMPC(tank(**limits), 10, 1)
    for _ in range(3):
        assert mpc.step([9], 5) == pytest.approx(free.step([9], 5))
        assert mpc.mode == "relaxed"
    assert mpc.step([np.nan], 5) == [5] and mpc.mode == "feed-forward"
    assert mpc.step([5.1], 5) == pytest.approx(GainScheduledMPC(mpc.plant, 10, 1).step([5.1], 5))
    assert mpc.mode == "optimal"


@pytest.mark.parametrize(("x", "mode"), [(5.55, steps.OPTIMAL), (9.0, steps.RELAXED)])
def test_daqp_finishes_an_undecided_step_as_the_kernel_would(x, mode):
    mpc = GainScheduledMPC(tank(state_constraints=([[1]], [5.3]), trim=1), 0.1, 1)
    expected = mpc.step([x], 5)
    law = mpc.compile()
    point, state = np.array([5.0]), np.array([x])
    take_step(law, point, state)
    # Put the posed problem back as it stood before the kernel's verdict.
    law.memory.status[steps.MODE], law.memory.u[:], law.memory.move[:] = steps.OPTIMAL, 5, np.nan
    law.bank.program.limits[1, 1, 2:30:3] = 0.3
    assert take_step(law, point, state, begun=True) == mode
    assert law.memory.u == pytest.approx(expected)


def test_simulate_scores_the_errors_by_region():
    mpc = GainScheduledMPC(tank(), 1, 1)
    record = mpc.simulate(lambda x, u, point: x, [2, 2, 3, 8], x0=[1])
    assert record.regional_iae.ravel().tolist() == [0.5 * (1 / 2 + 1 + 2), 0, 0.5 * 7 / 2]
    assert record.iae == pytest.approx(np.trapezoid([1, 1, 2, 7], dx=0.5))
    assert record.plot()[0].get_ylabel() == "y1"


def test_the_rules_change_only_what_they_name():
    mpc = GainScheduledMPC(tank(), 1, 2, 0.1)
    assert mpc.strengthen_integrator([0, 2], factor=3).Q_e.ravel() == pytest.approx([0.3, 0.1, 0.3])
    assert mpc.damp(1, amount=0.5).R.ravel().tolist() == [2, 3, 2]
    assert mpc.adopt(GainScheduledMPC(tank(), 7, 2), [2]).Q.ravel().tolist() == [1, 1, 7]
    assert mpc.R.ravel().tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="regions must be at most 2"):
        mpc.damp(3)


def test_a_saved_or_pickled_controller_moves_alike(tmp_path):
    mpc = GainScheduledMPC(tank(u_min=0, state_constraints=([[1]], [9])), 3, 2).damp(1)
    mpc.save(tmp_path / "mpc.json")
    mpc.step([5], 5)
    copies = GainScheduledMPC.load(tmp_path / "mpc.json"), pickle.loads(pickle.dumps(mpc))
    assert [copy.step([4], 5) for copy in copies] == [mpc.step([4], 5)] * 2


def test_a_version_1_file_opens(tmp_path):
    (tmp_path / "mpc.json").write_text("""{"format": "gain-scheduled controller", "version": 1,
        "plant": {"axes": [[5.0]], "maps": {"axes": [[0.0, 10.0]], "x": [[0.0], [10.0]],
        "u": [[0.0], [10.0]]}, "A": [[[0.8]]], "B": [[[0.2]]], "C": [[1.0]], "sample_time": 0.5,
        "horizon": 10, "u_min": ["-inf"], "u_max": ["inf"], "slew": ["inf"], "trim": [1.0],
        "x_scale": [1.0], "u_scale": [1.0], "output_names": ["level"], "state_constraints": null},
        "Q": [[[9.0]]], "R": [[[1.0]]], "Q_e": [[0.1]]}""")
    assert GainScheduledMPC.load(tmp_path / "mpc.json").step([0], 5) == pytest.approx([6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"A": np.ones((2, 1, 1))}, r"A must have shape \(3, 1, 1\)"),
        ({"C": [[1], [2]]}, "C must have independent rows"),
        ({"u_max": 5}, "map of u must lie between"),
        ({"slew": 0}, "slew must be above 0"),
    ],
)
def test_a_bad_plant_is_refused_with_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        tank(**options)


def test_a_region_that_cannot_hold_its_output_is_named():
    maps = SteadyStateMaps([[0]], [[0, 0]], [[0]])
    A, B = [np.eye(2) / 2] * 2, [[[1], [0]], [[0], [1]]]
    with pytest.raises(NoController, match="region 1"):
        GainScheduledMPC(ScheduledPlant([[0, 1]], maps, A, B, [[1, 0]], sample_time=1), 1, 1)
