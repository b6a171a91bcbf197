"""Files as people save them."""

import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oocopula.toolkit.tables import read_table
from tests.files import FAULTS

PAIR = ["simulated", "measured"]
CLEAN = "name,score,cost\nA,1.5,-2\nB,1013.01,3\n"


def saved(tmp_path, content, name="pilot.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(tmp_path, content, name="pilot.csv", **options):
    table = read_table(saved(tmp_path, content, name), ["score", "cost"])
    return [table.numbers(column, **options).tolist() for column in ("score", "cost")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("A", "\u3001\u6e29").encode("cp932"),
        CLEAN.replace("A", "Café").encode("cp1252"),
        CLEAN.replace(",", ", ").replace("\n", "\r").encode("utf-8-sig"),
        "sep=;\nname;score;cost\nA;1,5;-2\nB;1.013,01;3\n",
        'Pilot\n\n NAME ,Score,COST,\n,(s),[kg],\nA,1.5,\u22122,\n\n,,,\nB,"1,013.01",3,\n\n',
        "score;cost\n1.5;-2.000\n1013.01;3.000\n",
        'name,score,cost\n"two\nlines, 3",1.5,-2\n5" pipe,1013.01,3\n',
        'score,cost,note\n1.5,-2,"readings:\n3, 4"\n1013.01,3\n',
        'name, score, cost\n"a, b", "1.5", -2\nB, 1013.01, 3',
        'id,score,cost,note,x,y\n1,1.5,-2,"a\nb",5,6\n2,1013.01,3,,7,8\n',
        'note,score,cost\n"a, b, c\nd",1.5,-2\n,1013.01,3\n',
        "cost|score\n-2|1.5e0\n3|1 013.01",
    ],
)
def test_the_same_numbers_however_they_are_saved(tmp_path, content):
    assert read(tmp_path, content) == [[1.5, 1013.01], [-2, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "C,2,\n", "pilot.csv, column 'cost', row 4: the value is missing"),
        (CLEAN + "C,2,n/a\n", "row 4: the value is missing"),
        (CLEAN + "C,2,#WERT!\n", "row 4: the value is missing"),
        (CLEAN + "C,,\n", "row 4: the value is missing"),
        (CLEAN + '"C,2,1\nD,3,1\n', "row 4: a quotation mark"),
        (CLEAN + '",2,1\n",3,1\n', "row 4: a quotation mark"),
        ('score,cost,note\n1,2,"\n3,4,ok\n5,lost,"\n', "row 2: a quotation mark"),
        (CLEAN + "C,2\n", "row 4: the value is missing"),
        (CLEAN + "\nC,2 s,1\n", "column 'score', row 5: '2 s' is not a number"),
        (CLEAN + "C,1_2,1\n", "is not a number"),
        (CLEAN + 'C,"2,5",1\n', "different decimal mark"),
        (CLEAN + 'C,2,"1,013"\n', "could be 1.013 or 1013"),
        ("score;cost\n1,5;1.013\n", "could be 1.013 or 1013"),
        ("score;cost\n2.400;15\n", "could be 2.4 or 2400"),
        ("score,cost\n1.434,1\n,2\n", "row 3: the value is missing"),
        (CLEAN + "C,2,5,1\n", "row 4: it has 4 cells"),
        (CLEAN + "Total,1014.51,1\n", "row 4: this is a summary"),
        (CLEAN + "C,2,inf\n", "infinite"),
        ("score,price\n1,2\n", "no column 'cost'; its columns are 'score', 'price'"),
        ("score,cost,cost\n1,2,3\n", "2 columns named 'cost'"),
        ("name,score,cost\n[Na+],,\nB,1,2\n", "row 2: the value is missing"),
        (b"PK\x03\x04\x14\0\0\0", "is not text"),
        ("score,cost\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "pilot.XLSX"
    book.active.append(["Notes"])
    sheet = book.create_sheet("runs")
    for row in ["Title"], [], [None, "score", "cost"], [None, 1.013, "2"], [None, 0.1 + 0.2, None]:
        sheet.append(row)
    book.save(path)
    table = read_table(path, ["score", "cost"])
    assert table.numbers("score") == pytest.approx([1.013, 0.3])
    with pytest.raises(ValueError, match="sheet 'runs', column 'cost', row 5"):
        table.numbers("cost")
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match="several sheets"):
        read_table(path, ["score", "cost"])
    with pytest.raises(ValueError, match="not a readable workbook"):
        read(tmp_path, CLEAN, "fake.xlsx")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unclosed_quote.csv", "row 62: a quotation mark"),
        ("ditto_marks.tsv", "row 12: a quotation mark"),
        ("footer_block.csv", "row 123: this is a summary"),
    ],
)
def test_rows_neither_vanish_nor_appear(name, message):
    with pytest.raises(ValueError, match=message):
        read_table(FAULTS / name, PAIR)


NOTES = st.text('ab ,;"\n\xe9\u6e29', max_size=6)
NUMBERS = st.floats(allow_infinity=False) | st.sampled_from([1.013, 12.0, -999.125])


@settings(max_examples=50)
@given(
    st.lists(st.tuples(NOTES, NUMBERS, st.booleans()), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    content = io.StringIO()
    writer, row_numbers = csv.writer(content, delimiter=separator), []
    writer.writerows([["id", "x", "note"], ["007", 0.5, "\xe9"]])
    for note, number, spacer in rows:
        writer.writerows([[], ["007", number, note]] if spacer else [["007", number, note]])
        row_numbers.append((row_numbers or [2])[-1] + 1 + spacer)
    path = saved(tmp_path_factory.mktemp("table"), content.getvalue())
    table = read_table(path, ["x"], summaries=False)
    np.testing.assert_array_equal(table.numbers("x", missing=True)[1:], [r[1] for r in rows])
    assert table.text("note")[1:] == [row[0].strip() for row in rows]
    assert table.text("id", [len(rows), 0]) == ["007", "007"]
    assert table.row_numbers[1:].tolist() == row_numbers


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.013;a\n2;a\n0,5;a\n", [1013, 2, 0.5]),
        ("x;y\n1.013;a\n2;a\n0.5;a\n", [1.013, 2, 0.5]),
        ('x,y\n"1,013",a\n"\u22122,000",a\n0.5,a\n', [1013, -2000, 0.5]),
        ("x;y\n9,424;1\n8,019;0,0004\n", [9.424, 8.019]),
    ],
)
def test_a_later_cell_settles_the_decimal_mark(tmp_path, content, expected):
    assert read_table(saved(tmp_path, content), ["x"]).numbers("x").tolist() == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["co\xfbt", "Gr\xf6\xdfe (\xb5m)", "a\xf1o \u20ac"])
def test_accents(tmp_path, encoding, name):
    path = saved(tmp_path, f"id;{name}\r\n{name};1,5\r\n".encode(encoding))
    table = read_table(path, [name])
    assert (table.text("id"), table.numbers(name).tolist()) == ([name], [1.5])


def test_gzip_and_parquet_give_what_the_csv_does(tmp_path):
    frame = pd.read_csv(FAULTS / "pilot.csv")
    frame.astype({"simulated": "float32", "name": "category"}).to_parquet(tmp_path / "p.parquet")
    packed = gzip.compress((FAULTS / "pilot.csv").read_bytes())
    for path in tmp_path / "p.parquet", saved(tmp_path, packed, "p.csv.gz"):
        table = read_table(path, PAIR)
        assert [table.numbers(name).tolist() for name in PAIR] == frame[PAIR].T.values.tolist()
        assert table.text("name") == frame["name"].tolist()
        with pytest.raises(ValueError, match=r"not a (whole gzip|readable Parquet)"):
            read_table(saved(tmp_path, path.read_bytes()[:-40], path.name), PAIR)


def test_parquet_keeps_its_types_and_its_nulls(tmp_path):
    columns = {"x": [1.5, None], "ok": [True, None], "took": pd.to_timedelta(["2min", None])}
    pd.DataFrame(columns).to_parquet(tmp_path / "p.parquet")
    table = read_table(tmp_path / "p.parquet", list(columns))
    assert table.text("ok") == ["true", ""]
    np.testing.assert_array_equal(table.numbers("took", missing=True), [120, np.nan])
    with pytest.raises(ValueError, match="row 2: the value is missing"):
        table.numbers("x")


def test_eight_thousand_columns(tmp_path):
    header = ",".join(f"a_rather_long_name_{j}" for j in range(8000))
    path = saved(tmp_path, f"{header},score,cost\n" + ("0.123456789," * 8000 + "1.5,2\n") * 3)
    assert read_table(path, ["score", "cost"]).numbers("score").tolist() == [1.5] * 3


def test_error_cells_are_missing_values():
    table = read_table(FAULTS / "error_rows.xlsx", PAIR)
    assert len(table) == 120
    assert np.isnan(table.numbers("measured", missing=True)).sum() == 61
    assert {"#DIV/0!", "#N/A"} <= {*table.text("measured"), *table.text("simulated")}


def test_a_hidden_sheet_is_not_read(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in (book.active, 1), (book.create_sheet("shown"), 2):
        sheet.append(["score", "ok", "took"])
        sheet.append([value, True, datetime.timedelta(0)])
        sheet.append([1.013, False, datetime.timedelta(hours=25)])
    book.active = 1
    book.worksheets[0].sheet_state = "hidden"
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", ["score"])
    assert table.numbers("score").tolist() == [2, 1.013]
    assert table.text("ok") == ["True", "False"]
    assert table.times("took").tolist() == [0, 90_000]


@pytest.mark.parametrize("statistic", ["mean", "sum"])
@pytest.mark.parametrize("label", ["\u5e73\u5747", "", "Design 120"])
@pytest.mark.parametrize("place", [60, 120])
def test_a_summary_is_known_by_its_values(tmp_path, statistic, label, place):
    header, *lines = (FAULTS / "pilot.csv").read_text().splitlines()
    values = pd.read_csv(FAULTS / "pilot.csv")[PAIR][:place].agg(statistic)
    lines.insert(place, ",".join([label, *(f"{value:.2f}" for value in values)]))
    path = saved(tmp_path, "\n".join([header, *lines]))
    with pytest.raises(ValueError, match=f"row {place + 2}: this is a summary"):
        read_table(path, PAIR)
    assert len(read_table(path, PAIR, summaries=False)) == 121


@pytest.mark.parametrize("start", ["Zentralwert", "\nx", "Max"])
def test_other_statistics_close_a_table(tmp_path, start):
    values = pd.read_csv(FAULTS / "pilot.csv")[PAIR].agg("max" if start == "Max" else "median")
    content = (FAULTS / "pilot.csv").read_text() + "{},{:.2f},{:.2f}".format(start, *values)
    with pytest.raises(ValueError, match="this is a summary"):
        read_table(saved(tmp_path, content), PAIR)


@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_block_of_summaries_in_another_language(tmp_path, gap):
    frame = pd.read_csv(FAULTS / "pilot.csv", index_col="name").rename(lambda _: "Entwurf")
    block = frame.agg(["mean", "std", "min", "max", "count"]).round(1).set_axis(list("vwxyz"))
    content = (
        frame.to_csv(sep=";", decimal=",") + gap + block.to_csv(sep=";", decimal=",", header=False)
    )
    with pytest.raises(ValueError, match=f"row {122 + len(gap)}: .* summary"):
        read_table(saved(tmp_path, content), PAIR)


def test_the_median_of_grades_needs_its_label(tmp_path):
    content = "name,score,cost\n" + "".join(f"a,{i % 3},{i % 5}\n" for i in range(30))
    assert len(read(tmp_path, content + "b,1,2")[0]) == 31
    with pytest.raises(ValueError, match="row 32: this is a summary"):
        read(tmp_path, content + "Median,1,2")


def test_a_label_counts_anywhere_unless_it_is_a_category_or_could_be_an_id(tmp_path):
    with pytest.raises(ValueError, match="row 2: this is a summary"):
        read(tmp_path, CLEAN.replace("A,", "AVERAGE:,"))
    assert len(read(tmp_path, CLEAN + "average,1,2\nMAX,3,4\naverage,5,6\n")[0]) == 5


def test_a_table_of_several_blocks(tmp_path):
    values = np.random.default_rng(0).normal(5, 1, (2, 70_000)).round(4)
    lines = [f"{x},{y},{'note ' * 4}" for x, y in values.T]
    lines[40_000] = lines[40_000][:-20] + '"two\nlines"\n'

    def table():
        return read_table(saved(tmp_path, "\n".join(["x,y,note", *lines])), ["x", "y"])

    assert (table().numbers("y") == values[1]).all() and table().row_numbers[-1] == 70_002
    lines[69_000] = "{:.6f},{:.6f},".format(*values[:, :69_000].mean(axis=1))
    with pytest.raises(ValueError, match="row 69003: this is a summary"):
        table()
    lines[1000] = '1,2,"open'
    with pytest.raises(ValueError, match="row 1002: a quotation mark"):
        table()


@pytest.mark.parametrize(("filler", "message"), [(b"\n", "rows"), (b"7", "characters")])
def test_a_small_archive_of_a_huge_file_is_refused(tmp_path, filler, message):
    content = gzip.compress(CLEAN.encode()) + gzip.compress(filler * 10**6) * 2000
    with pytest.raises(ValueError, match=f"over .* {message}"):
        read(tmp_path, content, "huge.csv.gz")


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "Образец"),
        ("cp932", "試料"),
        ("cp932", "ポリマー ロット データ"),
        ("gbk", "化合物"),
        ("cp1252", "RMSD (Å) at dose (µM)"),
        ("cp1252", "µM at 5 °C"),
        ("cp1252", "Qualité Température"),
    ],
)
def test_ids_in_other_alphabets(tmp_path, encoding, word):
    ids = [f"{word} {i}" for i in range(300)]
    content = "id,x\n" + "".join(f"{name},{i / 7}\n" for i, name in enumerate(ids))
    assert read_table(saved(tmp_path, content.encode(encoding)), ["x"]).text("id") == ids


def test_dashes_under_the_header_are_units(tmp_path):
    table = read_table(saved(tmp_path, b"id,x,y\n,-,(nM)\na,1,2\nb,-,3\n"), ["x", "y"])
    assert table.text("id") == ["a", "b"]


@pytest.mark.parametrize("levels", [2, 5, 100])
def test_small_tied_tables_are_not_taken_for_summaries(tmp_path, levels):
    rng = np.random.default_rng(levels)
    for size in [4, 5, 9, 30] * 10:
        rows = rng.integers(levels, size=(size, 2)).tolist()
        lines = [f"{a},{b}" for a, b in (sorted(rows) if rng.random() < 0.5 else rows)]
        assert len(read_table(saved(tmp_path, "\n".join(["a,b", *lines])), ["a", "b"])) == size


def test_the_levels_of_a_step_test_are_not_summaries(tmp_path):
    levels = np.repeat([0.5617, 0.6617, 0.4617, 0.5617, 0.4617, 0.6617], [6, 9, 9, 6, 6, 1])
    content = "score,cost\n" + "".join(f"{u},{u + 2:.4f}\n" for u in levels)
    assert read(tmp_path, content)[0] == levels.tolist()
