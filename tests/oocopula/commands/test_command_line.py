import json
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import numpy as np
import pytest

import oocopula as oo
from oocopula.commands import main
from oocopula.toolkit.results import paragraphs
from tests.files import FAULTS

PROXY, OUTCOME = oo.example_pilot(600)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("pilot.csv", np.c_[-PROXY, OUTCOME], delimiter=",", header="Score,Cost", comments="")

    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


PILOT = "pilot.csv --proxy score --outcome cost --proxy-higher-is-better"


def test_probability(run, tmp_path):
    answer = run("probability --n 1,000 --m 5 --alpha 0.05 --family clayton --tau 0.3 --plot p.png")
    assert answer["probability"] == oo.success_probability(1000, 5, 0.05, oo.Clayton.from_tau(0.3))
    assert (tmp_path / "p.png").stat().st_size > 5000
    answer = run("probability --n 2.5e40000 --alpha 0.01 --rho 0.01 --method bound")
    assert 0.9 < answer["probability"] < answer["exact"]


def test_sample_size(run):
    answer = run("sample-size --alpha 0.01 --rho 0.9 --delta 0.01 --method bound")
    assert (answer["n"], answer["exact"]["n"]) == (16_744, 10_780)
    assert "m = 10 would" in run("sample-size --alpha 0.1 --family frank --theta 5 --delta 0.01", 2)


def test_certify(run):
    expected = oo.certify(PROXY, OUTCOME, threshold=1, n=30, m=4).to_dict()
    assert run(f"certify {PILOT} --threshold 1 --n 30 --m 4") == expected
    assert run(f"certify {PILOT} --threshold -1e-3 --n 30")["probability"] == 0
    assert run("certify")["probability"] > 0.9


def test_shortlist(run, tmp_path):
    scores = oo.example_pilot(200, seed=1)[0]
    rows = [f"c{i};{-score}" for i, score in enumerate(scores)]
    (tmp_path / "new.csv").write_text("\n".join(["Batch 2", "name;score", *rows]))
    answer = run(f"shortlist {PILOT} new.csv --threshold 1 --m 3 --id name --seed 4")
    indices = oo.shortlist(PROXY, OUTCOME, scores, threshold=1, m=3, seed=4).indices
    assert answer["ids"] == [f"c{i}" for i in indices] and answer["rows"] == list(indices + 3)


def test_fit(run):
    answer = run(f"fit {PILOT} --n 100 --alpha 0.1")
    assert answer["copula"] == oo.fit(PROXY, OUTCOME).copula.to_dict()
    assert 0.5 < answer["estimate"]["estimate"] < 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("certify absent.csv --threshold 1 --n 5", "absent.csv: No such file"),
        ("certify pilot.csv --threshold 1 --n 5", "its columns are 'Score', 'Cost'"),
        ("certify --proxy score --threshold 1 --n 5", "give the PILOT file"),
        (f"certify {PILOT} --n 5", "give --threshold"),
        (f"estimate {PILOT} --n 5", "give --threshold"),
        (f"fit {PILOT} --n 5", "give --threshold"),
        (f"certify {PILOT} --threshold 1 --n 5 --assume gaussian", "give --nu"),
        ("sample-size --alpha 0.1 --rho 0.5 --delta 0.1 --k 2 --m 2 --method bound", "--k 1"),
        ("probability --n 5 --alpha 0.1 --theta 2", "--theta does not apply"),
        ("probability --n 5 --m 9 --alpha 0.1 --rho 0.5", "m must be at most n"),
    ],
)
def test_errors(run, line, message):
    assert message in run(line, 2)


def test_a_missing_outcome_is_never_dropped(run, tmp_path):
    with (tmp_path / "pilot.csv").open("a") as file:
        file.write("-0.1,\n")
    assert "column 'cost', row 602" in run(f"certify {PILOT} --threshold 1 --n 5", 2)
    assert run(f"certify {PILOT} --threshold 1 --n 5 --missing fail")["pairs"] == 601


@pytest.mark.parametrize("package", ["oocopula", "controltune"])
def test_help_loads_nothing_heavy(package):
    command = [sys.executable, "-X", "importtime", "-m", package, "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "argparse" in imports and "numba" not in imports and "scipy" not in imports


def test_a_real_process_says_nothing_but_its_answer(run):
    command = [sys.executable, "-m", "oocopula", "fit", *PILOT.split(), "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(finished.stdout)["pairs"] == 600 and not finished.stderr


def test_the_other_questions(run, tmp_path):
    race = {"n": 10, "m": 4, "k": 2}
    line = f"certify {PILOT} --n 10 --m 4 --k 2"
    for option in {"alpha": 0.3}, {"probability": 0.5}:
        ((name, value),) = option.items()
        expected = oo.certify(PROXY, OUTCOME, **option, **race)
        assert run(f"{line} --{name} {value}")["guarantee"] == expected.guarantee
    grid = run(f"{line} --threshold 1 --grid")
    assert grid["n"] == [1, 2, 5, 10] and grid["probability"][3][2] > 0

    rows = [
        f"{z},{'yes' if x <= 1 else 'no'},p{i // 20}"
        for i, (z, x) in enumerate(zip(PROXY, OUTCOME, strict=True))
    ]
    (tmp_path / "prompts.csv").write_text("\n".join(["proxy,outcome,prompt", *rows]))
    expected = oo.certify(PROXY, OUTCOME <= 1, **race, groups=np.arange(600) // 20).probability
    answer = run("certify prompts.csv --n 10 --m 4 --k 2 --groups prompt")
    assert answer["probability"] == pytest.approx(expected) and answer["groups"] == 30


def test_a_file_in_which_only_the_top_was_tested(run, tmp_path):
    rows = [f"{z},{x if z < 1 else ''}" for z, x in zip(PROXY, OUTCOME, strict=True)]
    (tmp_path / "top.csv").write_text("\n".join(["proxy,outcome", *rows]))
    answer = run("certify top.csv --threshold 1 --n 60 --m 5")
    assert answer["probability"] > 0.6 and answer["pairs"] == 600
    top_only = oo.certify(PROXY, np.where(PROXY < 1, OUTCOME, np.nan), threshold=1, n=60, m=5)
    assert "Pilot: 600 pairs." in str(top_only)  # the share that is good is not known


def test_percentages_show_their_range(run):
    path = FAULTS / "percent.xlsx"
    answer = run(f"certify {path} --proxy simulated --outcome measured --threshold 12 --n 30 --m 5")
    assert "outcomes run from 0." in answer["notes"][0]


@pytest.mark.parametrize("package", ["oocopula", "controltune"])
def test_version(package, capsys):
    with pytest.raises(SystemExit) as stop:
        import_module(f"{package}.commands").main(["--version"])
    assert stop.value.code == 0 and capsys.readouterr().out.split() == [
        package,
        version("oocopula"),
    ]


@pytest.mark.parametrize("option", ["--id name", ""])
def test_a_shortlist_leaves_out_the_pilots_own(run, tmp_path, option):
    scores, outcomes = oo.example_pilot(1000)
    rows = [f"c{i},{scores[i]:.1f},{outcomes[i]}" for i in range(1000)]
    (tmp_path / "tested.csv").write_text("\n".join(["name,proxy,outcome", *rows[:400]]))
    (tmp_path / "all.csv").write_text("\n".join(["name,proxy,outcome", *rows]))
    answer = run(f"shortlist tested.csv all.csv --threshold 1 --m 600 {option} --seed 0")
    assert answer["ids"] == [f"c{i}" for i in range(400, 1000)]


def test_a_long_file_name_is_printed_in_one_piece():
    name = "-".join(["results"] * 20)
    assert name in paragraphs(f"The sheet is saved in {name}.")
