"""`oocopula pilot`, as a person with a spreadsheet uses it."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import oocopula as oo
from oocopula.commands import main
from oocopula.toolkit.results import at_least
from tests.files import RELEASED

SCORES, OUTCOMES = oo.example_pilot(1500)
IDS = [("{:05d}", "=SUM({})", "Prüfling {}")[i % 3].format(i) for i in range(1500)]
TRUTH = dict(zip(IDS, OUTCOMES.tolist(), strict=True))
COMMAND = "pilot scores.csv --proxy score --n 50 --m 3 --tests 30"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"sample": IDS, "score": SCORES.round(2)}).to_csv("scores.csv", index=False)

    def run(options="--threshold 1 --sheet sheet.csv", status=0):
        assert main([*COMMAND.split(), *options.split(), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def sheet():
    return pd.read_csv("sheet.csv", dtype=str, keep_default_na=False, encoding="utf-8-sig")


def fill(outcome=lambda name: TRUTH[name]):
    table = sheet()
    table["outcome"] = [outcome(name.lstrip("'")) for name in table["id"]]
    table.to_csv("sheet.csv", index=False)


def finish(run, options="--threshold 1 --sheet sheet.csv", **how):
    while (answer := run(options))["test_next"]:
        fill(**how)
    return answer


def test_rounds_end_in_a_certificate(run):
    answer = finish(run)
    wins, races = answer["wins"], answer["races"]
    assert answer["finished"] and answer["tested"] == len(sheet()) <= 30 and races >= 10
    assert 0 < answer["probability"] < wins / races and sheet()["id"].is_unique
    assert answer["outcomes"] == [TRUTH[name] for name in answer["ids"]]
    assert not any(name.startswith("=") for name in sheet()["id"])
    before = Path("sheet.csv").read_bytes()
    assert run() == answer and Path("sheet.csv").read_bytes() == before


def test_a_sheet_survives_a_german_excel(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 5")
    Path("sheet.csv").unlink()
    by_key = {}
    while (answer := run("--threshold 1 --sheet sheet.csv --seed 5"))["test_next"]:
        text = Path("sheet.csv").read_bytes().decode("utf-8-sig")
        rows = list(csv.DictReader(text.splitlines(), delimiter=";" if ";" in text else ","))
        for row in rows:
            name = by_key.setdefault(row["key"], row["id"].lstrip("'"))
            row |= {"outcome": str(TRUTH[name]).replace(".", ","), "id": row["id"].lstrip("0")}
            row["Notiz"] = row.get("Notiz") or f"geprüft {answer['round']}"
        table = pd.DataFrame(rows).sort_values("outcome")[list(rows[0])[::-1]]
        table.to_csv("sheet.csv", sep=";", index=False, encoding="cp1252")
        scores = pd.read_csv("scores.csv", dtype=str)
        scores.sample(frac=1, random_state=0).to_csv("scores.csv", index=False)
    assert answer["probability"] == expected["probability"] and "geprüft 1" in set(table["Notiz"])


def test_a_workbook_keeps_ids_as_text_and_the_users_notes(run):
    while (answer := run("--threshold 1 --sheet sheet.xlsx"))["test_next"]:
        book = openpyxl.load_workbook("sheet.xlsx")
        for _, name, outcome, *_ in book.worksheets[0].iter_rows(min_row=2):
            assert name.data_type == "s"
            outcome.value = TRUTH[name.value.lstrip("'")]
        book.create_sheet()["A1"] = "my notes"
        book.save("sheet.xlsx")
    assert answer["probability"] > 0.4 and book.worksheets[1]["A1"].value == "my notes"


def test_pass_and_fail_need_no_threshold(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 2")["probability"]
    for words in ("pass", "FAIL"), (1, 0):
        Path("sheet.csv").unlink()
        how = {"outcome": lambda name, words=words: words[TRUTH[name] > 1]}
        assert finish(run, "--sheet sheet.csv --seed 2", **how)["probability"] == expected


def test_a_test_left_undone_does_not_stall_the_rest(run):
    undone = run()["test_next"][0]
    for _ in range(15):
        fill(lambda name: "" if name == undone else TRUTH[name])
        answer = run()
    assert answer["test_next"] == [undone] and answer["tested"] >= 24
    fill(lambda name: "NA" if name == undone else TRUTH[name])
    assert "Leave the cell empty" in run(status=2)
    assert undone not in run("--threshold 1 --sheet sheet.csv --missing fail")["test_next"]


def test_nothing_else_is_overwritten_or_mixed(run):
    run()
    before = Path("sheet.csv").read_bytes()
    assert "threshold 1, not 2" in run("--threshold 2 --sheet sheet.csv", 2)
    assert "not a pilot's sheet" in run("--threshold 1 --sheet scores.csv", 2)
    assert Path("sheet.csv").read_bytes() == before
    table = sheet()
    table.assign(id=table["id"].to_numpy()[::-1]).to_csv("sheet.csv", index=False)
    assert "sort whole rows" in run(status=2)
    table.replace("pilot/1", "pilot/2", regex=True).to_csv("sheet.csv", index=False)
    assert "later release" in run(status=2)
    table.to_csv("sheet.csv", index=False)
    with open("scores.csv", "a") as file:
        file.write("new,0.5\n")
    assert "other scores" in run(status=2)
    with open("scores.csv", "a") as file:
        file.write("new,0.7\n")
    assert "'new' is in two rows" in run("--threshold 1 --sheet other.csv --id sample", 2)


def test_a_version_1_sheet_opens_whole(run):
    scores = np.arange(1500) * 37 % 1009
    pd.DataFrame({"id": range(1500), "score": scores}).to_csv("scores.csv", index=False)
    shutil.copy(RELEASED / "0.2.0" / "pilot_sheet.csv", "sheet.csv")
    answer = run()
    assert answer["finished"] and answer["tested"] == len(sheet()) and answer["probability"] > 0.5


def test_without_a_file_the_pilot_is_simulated(capsys):
    assert main(["pilot", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["probability"] > 0.9


def test_the_first_round_says_what_the_sheet_commits_to(run, capsys):
    pd.DataFrame({"score": SCORES[:200]}).to_csv("scores.csv", index=False)
    assert main([*COMMAND.split(), "--sheet", "sheet.csv"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "of 50 new candidates" in said and "pass or fail" in said and "by row" in said
    best = finish(run, "--sheet sheet.csv", outcome=lambda name: "pass")["probability"]
    assert f"can certify at most {at_least(best)}" in said


def test_new_rows_follow_the_old_without_a_gap(run):
    run()
    fill()
    with open("sheet.csv", "a") as file:
        file.write(",,,,\n\n")
    assert run()["round"] == 2 and (sheet()["key"] != "").all()


def test_a_word_among_the_outcomes_gets_advice(run):
    first = run()["test_next"][0]
    fill(lambda name: "failed" if name == first else TRUTH[name])
    assert "type NA" in run(status=2)
