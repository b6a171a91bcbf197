import numpy as np
import pytest

from controltune import engine


def kilometres(cycle):
    return np.trapezoid(cycle.speed, cycle.time) / 3600


def test_the_built_in_cycles_have_their_regulatory_lengths():
    assert (engine.udc().duration, engine.eudc().duration) == (195, 400)
    assert kilometres(engine.udc()) == pytest.approx(1.013, abs=0.002)
    assert kilometres(engine.eudc()) == pytest.approx(6.955, abs=0.001)
    assert engine.udc3().speed.max() == 50


def test_sections_add_up_to_the_whole():
    time = np.arange(1801.0)
    whole = engine.DriveCycle("ramp", time + 5, time / 20)
    phases = engine.wltc_phases(whole)
    assert [phase.duration for phase in phases] == [589, 433, 455, 323]
    assert sum(map(kilometres, phases)) == pytest.approx(kilometres(whole))
    with pytest.raises(ValueError, match="EUDC lasts 400 s"):
        engine.wltc_phases(engine.eudc())


def test_a_steady_car_needs_the_fuel_of_its_road_load():
    points = engine.operating_points(engine.DriveCycle("cruise", [0, 10], [90, 90]))
    rpm = 16 * 90
    torque = (150 + 0.45 * 25**2) * 25 / (rpm * 2 * np.pi / 60)
    assert points.shape == (200, 2)
    assert points[-1] == pytest.approx([rpm, 30 + 0.55 * torque])


def test_operating_points_idle_at_rest_and_stay_in_range():
    points = engine.operating_points(engine.DriveCycle("jolt", [0, 5, 6, 9], [0, 0, 300, 0]))
    assert points[0].tolist() == [800, 30]
    assert np.all((points >= [800, 15]) & (points <= [1850, 140]))


@pytest.mark.parametrize(
    "text",
    [
        "time_s,speed_kmh\n0,0\n1,2.5\n3,4\n",
        "My trip\n\nSpeed kmh;Time s\n0;0\n2,5;1\n\n4;3\n",
    ],
)
def test_a_cycle_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "trip.csv").write_text(text)
    cycle = engine.read_cycle(tmp_path / "trip.csv")
    assert (cycle.name, cycle.time.tolist(), cycle.speed.tolist()) == (
        "trip", [0, 1, 3], [0, 2.5, 4]
    )  # fmt: skip


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0\n1,5\n1,6", "'time_s', row 4: it is not later"),
        ("0,0\n1,-5", "'speed_kmh', row 3: it is not from 0"),
        ("0,0\n1,", "'speed_kmh', row 3: the value is missing"),
        ("0,0\n1800000,5", "past the limit"),
        ("0,0", "two or more times"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, rows, message):
    (tmp_path / "trip.csv").write_text(f"time_s,speed_kmh\n{rows}\n")
    with pytest.raises(ValueError, match=message):
        engine.read_cycle(tmp_path / "trip.csv")
