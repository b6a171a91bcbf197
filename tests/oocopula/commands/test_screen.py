"""`oocopula screen`, as a person with a spreadsheet uses it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oocopula as oo
from oocopula.commands import main

SCORES, OUTCOMES = oo.example_pilot(600, scores=3)
LIBRARY = pd.DataFrame(SCORES, columns=list("abc")).assign(name=[f"m{i:03}" for i in range(600)])
TRUTH = dict(zip(LIBRARY["name"], OUTCOMES.round(3).tolist(), strict=True))
HITS = {name for name, outcome in TRUTH.items() if outcome <= 1}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LIBRARY.to_csv("library.csv", index=False)

    def run(options="--threshold 1", status=0):
        command = "screen library.csv --proxy a b c --tests 30 --batch 12 --sheet plate.csv --json"
        assert main([*command.split(), *options.split()]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def fill(answer, outcome=TRUTH.get, rows=slice(None)):
    plate = pd.read_csv(answer["sheet"], dtype=str)
    plate.assign(outcome=plate["id"][rows].map(outcome)).to_csv(answer["sheet"], index=False)
    return plate["id"].tolist()


def finish(run, options="--threshold 1", **how):
    plates = []
    while (answer := run(options))["test_next"]:
        plates.append(fill(answer, **how))
    return answer, plates


def test_rounds_give_what_the_screen_in_python_does(run):
    answer, plates = finish(run, "--threshold 1 --seed 3")
    assert list(map(len, plates)) == [12, 12, 6]
    screen = oo.Screen(LIBRARY[list("abc")], tests=30, batch=12, threshold=1, seed=3)
    while (batch := np.sort(screen.ask())).size:
        screen.tell(batch, OUTCOMES.round(3)[batch])
    expected = screen.result()
    assert answer["tested"] == LIBRARY["name"][expected.tested].tolist()
    assert set(answer["hits"]) == HITS.intersection(answer["tested"])
    assert answer["best"] == min(answer["tested"], key=TRUTH.get)
    assert tuple(answer["remaining"]) == expected.remaining
    ranking = pd.read_csv(answer["ranking"])
    assert ranking["id"].tolist() == LIBRARY["name"][expected.ranking].tolist()
    assert ranking["id"][ranking["audited"] == "yes"].tolist() == answer["next"]


def test_the_audit_is_never_drawn_again(run):
    expected, _ = finish(run)
    other_fit = LIBRARY.assign(a=-LIBRARY["b"]).sample(frac=1, random_state=0)
    other_fit.assign(c=LIBRARY["a"].to_numpy()).to_csv("library.csv", index=False)
    answer = run()
    assert set(answer["next"]) == set(expected["next"])
    assert answer["remaining"] == expected["remaining"] and not answer["test_next"]
    assert "tests 30, not 40" in run("--threshold 1 --tests 40", 2)
    Path("plate-audit.json").unlink()
    assert "Restore plate-audit.json" in run(status=2)


def test_a_full_plate_follows_once_half_of_the_last_is_done(run):
    first = run()
    fill(first, rows=slice(5))
    assert run()["round"] == 1
    fill(first, rows=slice(10))
    answer = run()
    assert len(answer["test_next"]) == 14 and len(fill(answer)) == 12


def test_each_round_names_all_of_its_hits(run, capsys):
    fill(run())
    hits = sorted(HITS.intersection(fill(run())))
    command = "screen library.csv --proxy a b c --tests 30 --threshold 1 --sheet plate.csv"
    assert main(command.split()) == 0
    assert f"Hits of round 2: {', '.join(hits)}." in " ".join(capsys.readouterr().out.split())


def test_an_edited_ranking_is_left_alone(run):
    fill(run())
    ranking = Path(run()["ranking"])
    assert run()["ranking"] == ranking.name
    ranking.write_bytes(edited := ranking.read_bytes() + b"order these\n")
    assert run()["ranking"] == "plate-ranking2.csv" and ranking.read_bytes() == edited


def test_earlier_results_are_learned_from_and_not_repeated(run):
    earlier = LIBRARY[:200].assign(IC50=[">3" if x > 3 else x for x in OUTCOMES[:200]])
    earlier[["name", "IC50"]].to_csv("old.csv", index=False)
    answer = run("--threshold 1 --earlier old.csv --outcome IC50")
    assert len(answer["tested"]) == 200 and len(answer["scores"]) == 3
    assert len(answer["test_next"]) == 12 and min(answer["test_next"]) >= "m200"
    LIBRARY.assign(IC50=earlier["IC50"]).to_csv("library.csv", index=False)
    assert run("--threshold 1 --outcome IC50") == answer
    Path("old.csv").write_text("name,outcome\nm001,1\nx,2\n")
    assert "row 3: 'x' is not in library.csv" in run("--threshold 1 --earlier old.csv", 2)


@pytest.mark.parametrize("words", [("fail", "pass"), (0, 1)])
def test_pass_and_fail_need_no_threshold_and_may_go_on(run, words):
    fill(run("--tests 12"), lambda name: words[name in HITS])
    answer = run("--tests 24")
    assert set(answer["hits"]) == HITS.intersection(answer["tested"]) and answer["round"] == 2


def test_without_a_file_the_screen_is_simulated(capsys, tmp_path):
    assert main(["screen", "--plot", str(tmp_path / "hits.svg")]) == 0
    assert "hits have an outcome of at most 0.7: C" in capsys.readouterr().out
