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
from oocopula.toolkit.tables import read_table
from tests.files import FAULTS, RELEASED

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


def read(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def files(suffix="csv"):
    return sorted(Path().glob(f"sheet*.{suffix}"))


def sheet():
    return pd.concat(map(read, files()))


def contents():
    return {file: file.read_bytes() for file in Path().iterdir()}


def start_again():
    for file in files():
        file.unlink()


def fill(outcome=lambda name: TRUTH[name]):
    for file in files():
        table = read(file)
        table["outcome"] = [outcome(name.lstrip("'")) for name in table["id"]]
        table.to_csv(file, index=False)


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
    assert answer["hits"] == sorted((i for i in answer["ids"] if TRUTH[i] <= 1), key=TRUTH.get)
    before = contents()
    assert run() == answer and contents() == before and len(files()) == answer["round"]


def test_a_sheet_survives_a_german_excel(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 5")
    start_again()
    by_key = {}
    while (answer := run("--threshold 1 --sheet sheet.csv --seed 5"))["test_next"]:
        text = Path(answer["sheet"]).read_bytes().decode("utf-8-sig")
        rows = list(csv.DictReader(text.splitlines(), delimiter=";" if ";" in text else ","))
        for row in rows:
            name = by_key.setdefault(row["key"], row["id"].lstrip("'"))
            row |= {"outcome": str(TRUTH[name]).replace(".", ","), "id": row["id"].lstrip("0")}
            row["Notiz"] = row.get("Notiz") or f"geprüft {answer['round']}"
        table = pd.DataFrame(rows).sort_values("outcome")[list(rows[0])[::-1]]
        table.to_csv(answer["sheet"], sep=";", index=False, encoding="cp1252")
        scores = pd.read_csv("scores.csv", dtype=str)
        scores.sample(frac=1, random_state=0).to_csv("scores.csv", index=False)
    assert answer["probability"] == expected["probability"]


def test_a_workbook_keeps_ids_as_text(run):
    while (answer := run("--threshold 1 --sheet sheet.xlsx"))["test_next"]:
        book = openpyxl.load_workbook(answer["sheet"])
        for _, name, outcome, *_ in book.worksheets[0].iter_rows(min_row=2):
            assert name.data_type == "s"
            outcome.value = TRUTH[name.value.lstrip("'")]
        book.save(answer["sheet"])
    assert answer["probability"] > 0.4


def test_pass_and_fail_need_no_threshold(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 2")["probability"]
    for words in ("pass", "FAIL"), (1, 0):
        start_again()
        how = {"outcome": lambda name, words=words: words[TRUTH[name] > 1]}
        assert finish(run, "--sheet sheet.csv --seed 2", **how)["probability"] == expected


def test_a_test_left_undone_does_not_stall_the_rest(run):
    undone = run()["test_next"][0]
    for _ in range(9):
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
    table.replace("pilot/2", "pilot/3", regex=True).to_csv("sheet.csv", index=False)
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


def test_rounds_may_be_merged_but_not_lost_or_repeated(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 1")
    whole = sheet().sort_values("round")
    Path("sheet-round2.csv").unlink()
    assert "sheet-round2.csv is missing" in run(status=2)
    Path("sheet.csv").unlink()
    assert "sheet.csv is missing" in run(status=2)
    whole.to_csv("sheet.csv", index=False)
    assert run() == expected
    whole.assign(outcome=0).to_csv("sheet.csv", index=False)
    assert "tested once" in run(status=2)


def test_a_bound_is_an_outcome_where_it_settles_the_matter(run):
    expected = finish(run, "--threshold 1 --sheet sheet.csv --seed 1")
    fill(lambda name: ">1" if TRUTH[name] > 1 else "<1")
    assert run()["probability"] == expected["probability"]
    fill(lambda name: ">0.5")
    assert "row 2: this does not say" in run(status=2)


def carry_on(capsys, source, options, status=0):
    """Run a round on a copy of a sheet, whose bytes must stay as they are."""
    copy = Path(shutil.copy(source, f"sheet{source.suffix}"))
    command = ["pilot", str(source.with_name("scores.csv")), "--sheet", str(copy), "--json"]
    assert main([*command, *options.split(), "--n", "30", "--m", "3"]) == status
    assert copy.read_bytes() == source.read_bytes()
    out, err = capsys.readouterr()
    return err if status else json.loads(out)


@pytest.mark.parametrize("source", sorted(FAULTS.glob("sheet_*")), ids=lambda path: path.stem)
def test_edited_sheets_are_read_and_never_changed(run, capsys, source):
    refused = source.stem in ("sheet_comma", "sheet_substitute")
    answer = carry_on(capsys, source, "--threshold -1 --tests 30", 2 * refused)
    if refused:
        assert "row 3: " in answer
    elif source.stem == "sheet_formula_zero":
        assert answer["tested"] == 5 and 0 not in answer["outcomes"]
    else:
        assert answer["outcomes"][:3] == pytest.approx([-1.65, -1.86, -2.3])
        assert answer["tested"] == 10 and answer["sheet"] == f"sheet-round2{source.suffix}"


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_sheets_of_the_last_release_carry_on(run, capsys, name):
    source, options = RELEASED / "0.2.0" / name, "--proxy score --threshold 1 --tests 40"
    expected = carry_on(capsys, source, options)
    assert expected["finished"] and (expected["tested"], expected["round"]) == (38, 6)
    rows = pd.read_csv(source.with_suffix(".csv"))
    truth = dict(zip(rows["id"], rows["outcome"], strict=True))
    Path("old").mkdir()
    shutil.copy(source.with_name("scores.csv"), "old")
    unfinished, save = Path("old", name), "to_csv" if name == "sheet.csv" else "to_excel"
    getattr(rows[rows["round"] <= 3], save)(unfinished, index=False)
    while (answer := carry_on(capsys, unfinished, options))["test_next"]:
        new = pd.DataFrame({c: read_table(answer["sheet"]).text(c) for c in rows})
        getattr(new.assign(outcome=new["id"].map(truth)), save)(answer["sheet"], index=False)
    assert answer == expected


def test_a_word_among_the_outcomes_gets_advice(run):
    first = run()["test_next"][0]
    fill(lambda name: "failed" if name == first else TRUTH[name])
    assert "type NA" in run(status=2)


def test_a_version_1_sheet_of_misread_ids_carries_on(run):
    scores = pd.DataFrame({"id": [f"Образец {i}" for i in range(1500)], "score": SCORES.round(1)})
    misread = scores.assign(id=scores["id"].str.encode("cp1251").str.decode("cp1252"))
    misread.to_csv("scores.csv", index=False)
    expected = run()["test_next"]
    sheet().replace("pilot/2", "pilot/1", regex=True).to_csv("sheet.csv", index=False)
    scores.to_csv("scores.csv", index=False, encoding="cp1251")
    assert run()["test_next"] == expected
    assert run("--threshold 1 --sheet new.csv")["test_next"][0].startswith("Образец")


@pytest.mark.parametrize(("own", "shown"), [("SEPT", "2-Sep"), ("試料", "??"), ("00", "")])
def test_an_id_may_be_mangled_but_not_replaced(run, own, shown):
    ids = [f"{own}{i}" for i in range(1500)]
    pd.DataFrame({"id": ids, "score": SCORES}).to_csv("scores.csv", index=False)
    run()
    table = sheet()
    table.loc[0, "id"] = shown if own == "SEPT" else table.loc[0, "id"].replace(own, shown, 1)
    table.to_csv("sheet.csv", index=False)
    assert run()["round"] == 1
    table.loc[0, "id"] = "spare"
    table.to_csv("sheet.csv", index=False)
    assert "row 2: 'spare' is in the row of" in run(status=2)
