"""Verdicts, bounds and formulas in a column of outcomes."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import oocopula as oo
from oocopula.commands import main
from oocopula.commands._outcomes import read_outcomes
from oocopula.toolkit.tables import read_table
from tests.files import FAULTS


def outcomes(tmp_path, *lines, column="x"):
    (tmp_path / "pilot.csv").write_text("\n".join(lines), "utf-8")
    return read_outcomes(read_table(tmp_path / "pilot.csv", [column]), column)[0].tolist()


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("Yes", "no"), ("pass", "0")])
def test_verdicts(tmp_path, yes, no):
    lines = "id,x", f"1,{yes}", "2,", f"3,{no}", "4,NA"
    assert outcomes(tmp_path, *lines) == [True, None, False, None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.5 fail", "'fail' is not a number"),
        ("yes maybe", "row 3: 'maybe'"),
        (">5 ~3", "row 3: '~3' is not a number"),
        ('-1.65 "-1,250"', "row 3: '-1,250' could be -1.25 or -1250"),
    ],
)
def test_what_does_not_belong_is_named(tmp_path, cells, message):
    with pytest.raises(ValueError, match=message):
        outcomes(tmp_path, "x,y", *cells.split())


@pytest.mark.parametrize(
    "lines",
    [
        ["id;x", "a;> 10.000,0", "b;250,5", "c;<=1"],
        ["id,x", 'a,">10,000"', "b,250.5", "c,<=1"],
        ["Standard Relation,x", "'>',10000", "'=',250.5", "'<=',1"],
        ["x,flag", "10000,>", "250.5,", "1,<="],
        ["x,units,qualifier", "10000,nM,>", "250.5,nM,=", "1,nM,<="],
        ["Ki,Ki sign,x,sign", "1,<,10000,>", "2,>,250.5,", "3,=,1,<="],
    ],
)
def test_a_qualifier_in_the_cell_or_beside_it(tmp_path, lines):
    assert outcomes(tmp_path, *lines) == [">10000.0", 250.5, "<=1.0"]


def test_certify_counts_a_bound_where_it_settles_the_matter(tmp_path, capsys):
    proxy, outcome = oo.example_pilot(400)
    sign = np.where(outcome > 2, ">", "=")
    frame = pd.DataFrame({"proxy": proxy, "relation": sign, "outcome": outcome.clip(max=2)})
    frame.to_csv(path := tmp_path / "assay.csv", index=False)
    command = ["certify", str(path), "--n", "5", "--json", "--threshold"]
    assert main([*command, "2"]) == 0
    expected = oo.certify(proxy, outcome, threshold=2, n=5).probability
    assert json.loads(capsys.readouterr().out)["probability"] == pytest.approx(expected)
    assert main([*command, "3"]) == 2
    assert f"row {np.argmax(outcome > 2) + 2}: the bound could be" in capsys.readouterr().err


def test_a_formula_over_empty_cells_is_missing():
    with pytest.warns(UserWarning, match="row 7: a formula over empty cells"):
        values, _ = read_outcomes(read_table(FAULTS / "sheet_formula_zero.xlsx"), "outcome")
    assert (values[:5] < 0).all() and np.isnan(values[5:]).all()


def test_which_formulas_lack_their_readings(tmp_path):
    formulas = {
        "=B2-C2": True,
        "=AVERAGE(B3:C3)": False,
        "=SUM(C4:D4)*$B$2": True,
        "='raw data'!A5": True,
        "=B6*2": False,
        "=A2+B7": True,
        "=A8+1": False,
    }
    book = openpyxl.Workbook()
    for row in ("x", "a", "b"), *((formula, 1) for formula in formulas):
        book.active.append(row)
    book.create_sheet("raw data")
    book.save(tmp_path / "book.xlsx")
    void = read_outcomes(read_table(tmp_path / "book.xlsx", ["x"]), "x")[1]
    assert void.tolist() == list(formulas.values())
