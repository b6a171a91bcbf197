"""Exports: what they hold, those of earlier releases, and those that were edited."""

import json
import shutil

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import controltune as ct
from controltune.examples import FILES
from tests.files import RELEASED

SECOND = RELEASED / "0.2.0"


@pytest.fixture(scope="module")
def tuned():
    return ct.tune(ct.TrackingProblem.from_toml(SECOND / "heater.toml"), budget=1000, seed=0)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def edit_matlab(path, change):
    variables = {name: value for name, value in loadmat(path).items() if name[0] != "_"}
    change(variables)
    savemat(path, variables)


def moves(controller):
    return [controller.step(y, 5).item() for y in np.linspace(0, 6.5, 30)]


@pytest.mark.parametrize("name", ["heater.json", "heater.mat"])
def test_an_export_holds_one_controller_and_never_overwrites(tuned, tmp_path, name):
    tuned.export(path := tmp_path / name)
    design = ct.read_design(path)
    assert design.to_dict().items() <= tuned.to_dict().items()
    assert moves(ct.load_controller(path)) == moves(tuned.problem.controller(design))
    with pytest.raises(FileExistsError):
        tuned.export(path)


def test_matlab_gets_the_weights_as_variables(tuned, tmp_path):
    tuned.export(tmp_path / "heater.mat")
    np.testing.assert_array_equal(loadmat(tmp_path / "heater.mat")["P"], tuned.P)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["heater.json", "heater.mat"])
def test_the_released_heater_opens_whole(name):
    problem = ct.TrackingProblem.from_toml(SECOND / "heater.toml")
    design, stored = ct.read_design(SECOND / name), json.loads((SECOND / "heater.json").read_text())
    assert design.to_dict().items() <= stored.items()
    assert problem.performance(design, seed=0) == pytest.approx(stored["nominal"])
    expected = pytest.approx(moves(problem.controller(design)), abs=1e-6)
    assert moves(ct.load_controller(SECOND / name)) == expected


@pytest.mark.filterwarnings("error")
def test_the_released_servo_opens_whole():
    problem, path = ct.TuningProblem.from_toml(FILES["servo"]), SECOND / "servo.json"
    response, controller = problem.simulate(ct.read_design(path)), ct.load_controller(path)
    np.testing.assert_allclose([controller.step(x) for x in response.x[:-1]], response.u, atol=1e-6)
    nominal = json.loads(path.read_text())["nominal"]
    assert problem.performance(ct.read_design(path)) == pytest.approx(nominal)


def test_an_export_of_the_first_release_holds_only_weights():
    path = RELEASED / "0.1.0" / "weights.json"
    stored = json.loads(path.read_text())
    assert ct.read_weights(path) == (stored["Q"], stored["R"])
    problem = ct.TuningProblem.from_toml(RELEASED / "0.1.0" / "crane.toml")
    assert problem.controller(*ct.read_weights(path)).R.tolist() == stored["R"]
    with pytest.raises(ValueError, match="read_design"):
        ct.load_controller(path)


@pytest.mark.parametrize("suffix", [".json", ".mat"])
@pytest.mark.parametrize("released", [False, True])
def test_edited_weights_give_one_controller_and_no_certificate(tuned, tmp_path, suffix, released):
    path = tmp_path / f"heater{suffix}"
    shutil.copy(SECOND / path.name, path) if released else tuned.export(path)
    (edit if suffix == ".json" else edit_matlab)(path, lambda fields: fields.update(R=[[0.5]]))
    assert ct.read_design(path).R.item() == 0.5
    with pytest.raises(ValueError, match="lost its certificate"):
        ct.load_controller(path)


def test_every_other_edit_loses_the_certificate(tuned, tmp_path):
    def edited(change):
        tuned.export(tmp_path / "heater.json", overwrite=True)
        edit(tmp_path / "heater.json", change)
        return tmp_path / "heater.json"

    with pytest.raises(ValueError, match="lost its certificate"):
        ct.load_controller(edited(lambda fields: fields["settings"].update(back_off=0)))
    with pytest.warns(UserWarning, match="edited, so it is NOT certified"):
        ct.load_controller(edited(lambda fields: fields.update(threshold=1)))
    slowed = edited(lambda fields: fields["controller"].update(slew=[0.5]))
    with pytest.warns(UserWarning, match="edited, so it is NOT certified"):
        assert moves(ct.load_controller(slowed))[0] == pytest.approx(0.5)
    with pytest.raises(ValueError, match="no longer describe it"):
        ct.read_design(slowed)

    tuned.export(path := tmp_path / "heater.mat")
    edit_matlab(path, lambda variables: variables["controller"]["slew"][0, 0].fill(0.5))
    with pytest.raises(ValueError, match="lost its certificate"):
        ct.load_controller(path)


@pytest.mark.filterwarnings("error")
def test_saving_an_export_again_is_no_edit(tuned, tmp_path):
    tuned.export(text := tmp_path / "heater.json")
    document = json.loads(text.read_text())
    again = json.dumps(document, sort_keys=True, indent="\t").replace(".0,", ",")
    text.write_text(again, encoding="utf-8-sig", newline="\r\n")
    tuned.export(matlab := tmp_path / "heater.mat")
    edit_matlab(matlab, lambda variables: variables.update(mine=1))
    for path in (text, matlab):
        assert moves(ct.load_controller(path)) == moves(tuned.controller())


def test_json_nested_very_deep_is_refused(tmp_path):
    (tmp_path / "deep.json").write_text('{"R": 1, "Q": ' + "[" * 1000 + "]" * 1000 + "}")
    for read in (ct.read_design, ct.load_controller):
        with pytest.raises(ValueError, match=r"deep\.json.*nested"):
            read(tmp_path / "deep.json")
