import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from controltune import TuningProblem, airpath, preference, step_metrics
from controltune.commands import main
from controltune.examples import FILES
from controltune.performance.indices import PerformanceIndex
from tests.files import RELEASED

FIRST = RELEASED / "0.1.0" / "comparisons.csv"
ITEMS = np.random.default_rng(0).random((60, 3)).round(3)
NAMES = ("rise_time_1", "overshoot_1", "iae_1")


def interview(path, items=ITEMS, names=NAMES, **options):
    return preference.Interview(path, items, monotone=-1, feature_names=names, **options)


def interview_about(gallery, path, **options):
    options = {"problem_id": gallery.problem_id, **options}
    return interview(path, gallery.features, gallery.feature_names, **options)


def answer(session, count):
    for _ in range(count):
        first, second = pair = session.ask()
        session.tell(
            pair,
            "A" if (session.items[first] - session.items[second])[:3] @ [1, 3, 0.5] < 0 else "B",
        )


def visit(url, **form):
    with build_opener(ProxyHandler({})).open(url, urlencode(form).encode() or None, 60) as reply:
        return reply.read().decode()


def click(url, page, choice):
    return visit(url, question=re.search(r'name="question" value="(.*?)"', page)[1], choice=choice)


@contextmanager
def running_command(path):
    options = ["compare", "--out", str(path), "--count", "4", "--no-browser", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "controltune", *options], **pipes) as process:
        try:
            yield process, next(line.split()[-1] for line in process.stderr if "http:" in line)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def gallery():
    return preference.Gallery(airpath.problem())


def test_command_survives_a_kill_and_feeds_the_fit(tmp_path, capsys):
    path = tmp_path / "choices.csv"
    with running_command(path) as (process, url):
        page = visit(url)
        assert "Comparison 1 of 4" in page and "<svg" in page
        page = click(url, page, "B")
        assert path.read_text().splitlines()[1].startswith("B,")
        open_question = click(url, page, "same")
    with running_command(path) as (process, url):
        page = visit(url)
        assert page.split("<table>")[1] == open_question.split("<table>")[1]
        assert main(["compare", "--out", str(path), "--no-browser"]) == 2
        assert "in use by another command" in capsys.readouterr().err
        for choice in ("skip", "skip", "A", "A", "finish"):
            page = click(url, page, choice)
        assert "holds 4 answers (1 of them tied) and 2 skips" in page
        printed = json.loads(process.communicate(timeout=60)[0])
        assert process.returncode == 0
    assert printed == preference.read_comparisons(path).to_dict()
    assert (printed["answers"], printed["ties"], printed["skips"]) == (4, 1, 2)
    assert len(printed["preferred"]) == 5  # the tie has a row each way, and a skip has none
    shown = preference.Gallery(TuningProblem.from_toml(FILES["airpath"])).features.tolist()
    assert all(row in shown for row in printed["preferred"])
    before = path.read_bytes()
    assert main(["compare", "crane", "--out", str(path), "--no-browser"]) == 2
    assert "about another problem" in capsys.readouterr().err
    assert path.read_bytes() == before

    saved = tmp_path / "utility.json"
    assert main(["fit-preferences", str(path)]) == 2
    assert "answers that prefer one side, not 3" in capsys.readouterr().err
    features = ["--features", "settling_time_1", "overshoot_1"]
    assert main(["fit-preferences", str(path), *features, "--save", str(saved)]) == 0
    assert "proven monotone" in capsys.readouterr().out
    utility, problem = preference.load(saved), airpath.problem()
    controller = problem.build({"Q": np.eye(4)[None], "R": np.eye(3)[None]})
    responses = problem.run(controller, problem.draw(1, np.random.default_rng(0), nominal=True))
    index = PerformanceIndex(utility, final="last")
    assert index(responses) == pytest.approx(-utility.utility(index.features(responses)))


def test_gallery_features_describe_the_responses_shown(gallery):
    response, row = gallery[7], gallery.features[7]
    metrics = step_metrics(response.t, response.y[:, 0], final="last")
    measured = dict(zip(gallery.feature_names, row, strict=True))
    for name in ("rise_time", "settling_time", "overshoot"):
        assert measured[f"{name}_1"] == pytest.approx(getattr(metrics, name), rel=1e-3, abs=1e-4)


def test_resumed_interview_matches_an_unbroken_one(tmp_path):
    answer(interview(whole := tmp_path / "whole.csv"), 12)
    answer(interview(broken := tmp_path / "broken.csv"), 7)
    broken.write_text(broken.read_text().rstrip())  # as some editors save it
    answer(interview(broken), 5)
    assert broken.read_text() == whole.read_text()


EDITS = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ",").upper().encode(),
    "excel": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "notes": lambda text: text.replace("\n", ",caf\xe9\n").encode("cp1252"),
    "title": lambda text: f"First trial\n\n{text}\n".encode("utf-16"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_file_is_carried_on_and_never_rewritten(edit, tmp_path):
    answer(interview(whole := tmp_path / "whole.csv", problem_id="rig"), 9)
    answer(session := interview(path := tmp_path / "[a].csv", problem_id="rig"), 5)
    path.write_bytes(first := edit(path.read_text()))
    answer(session, 2)
    second = tmp_path / "[a].continued-1.csv"
    assert session.undo() and session.undo()
    with pytest.raises(ValueError, match="delete its last row yourself"):
        session.undo()
    assert preference.read_comparisons(path).answers == 5
    answer(session, 2)
    second.write_bytes(later := edit(second.read_text()))
    answer(interview(path, problem_id="rig"), 2)
    assert (path.read_bytes(), second.read_bytes()) == (first, later)
    assert (
        preference.read_comparisons(path).to_dict() == preference.read_comparisons(whole).to_dict()
    )
    with pytest.raises(ValueError, match="another problem"):
        interview(path, problem_id="crane")
    with pytest.raises(ValueError, match="delete its column controltune_problem"):
        interview(path, problem_id="crane", same_problem=True)
    path.unlink()
    with pytest.raises(FileNotFoundError, match="move or delete the two together"):
        interview(path)


def test_a_header_that_a_person_typed_is_left_alone(tmp_path):
    (path := tmp_path / "choices.csv").write_text(header := "choice,x_A,x_B,notes\n")
    interview(path, ITEMS[:, :1], ["x"]).tell((0, 1), "A")
    assert path.read_text() == header and preference.read_comparisons(path).answers == 1


def test_resumes_from_a_spreadsheet_whose_numbers_could_be_thousands(tmp_path):
    (path := tmp_path / "excel.csv").write_bytes(
        b"\xef\xbb\xbfchoice;x_A;x_B;y_A;y_B\r\nA;9,424;8,019;0;0,0004\r\nB;7,945;9,531;0,03;0\r\n"
    )
    resumed = interview(path, ITEMS[:, :2], ["x", "y"])
    assert resumed.comparisons.preferred.tolist() == [[9.424, 0], [9.531, 0]]


def test_answers_ties_and_skips_are_counted_apart(tmp_path):
    session = interview(tmp_path / "choices.csv")
    for choice in ["A", "B"] * 5 + ["same", "skip", "same"]:
        session.tell(session.ask(), choice)
    data = preference.read_comparisons(session.path)
    assert (len(session), data.answers, data.ties, data.skips) == (12, 12, 2, 1)
    assert str(data).startswith("12 answers (2 of them tied) and 1 skip, comparing rise_time_1")
    assert data.to_frame()["iae_1_other"].tolist() == data.other[:, 2].tolist()


def test_undo_reaches_back_through_restarts(tmp_path):
    answer(interview(path := tmp_path / "choices.csv"), 2)
    before = path.read_text()
    undone = [interview(path).undo() for _ in range(3)]
    assert undone == [line[0] for line in before.splitlines()[:0:-1]] + [None]
    answer(interview(path), 2)
    assert path.read_text() == before


def test_two_interviews_lose_nothing_of_each_other(tmp_path):
    one, two = (interview(tmp_path / "choices.csv") for _ in range(2))
    one.tell((0, 1), "A")
    two.tell((2, 3), "A")
    with pytest.raises(ValueError, match="another program has changed"):
        one.undo()
    assert np.array_equal(preference.read_comparisons(one.path).preferred, ITEMS[[0, 2]])


def test_a_full_disk_saves_none_of_an_answer(tmp_path):
    resource = pytest.importorskip("resource")
    answer(session := interview(tmp_path / "choices.csv"), 3)
    before, limits = session.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(OSError):
            answer(session, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (session.path.read_bytes(), len(session)) == (before, 3)
    answer(session, 1)
    assert preference.read_comparisons(session.path).answers == 4


def test_a_released_file_opens_whole_and_is_carried_on(tmp_path):
    path = Path(shutil.copy(FIRST, tmp_path))
    values = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 7))
    names = ["settling_time_1", "settling_time_2", "overshoot_1"]
    session = interview(path, values[:, ::2], names, problem_id="blocks")
    assert len(session) == 60 and path.read_bytes() == FIRST.read_bytes()
    answer(session, 1)
    header, *rows = FIRST.read_text().splitlines()
    expected = [f"{header},controltune_problem", *(f"{row},blocks" for row in rows)]
    assert path.read_text().splitlines()[:-1] == expected
    assert preference.read_comparisons(path).answers == 61


def test_the_file_of_version_2_opens_whole_and_is_carried_on(tmp_path):
    path = Path(shutil.copy(RELEASED / "0.2.0" / "comparisons.csv", tmp_path))
    before = path.read_text()
    choices = [line.partition(",")[0] for line in before.splitlines()[1:]]
    data = preference.read_comparisons(path)
    assert (data.answers + data.skips, data.ties) == (len(choices), choices.count("same"))
    assert (data.problem_id, data.preferred[0].tolist()) == ("example", [0.083, 0.353])
    interview(path, ITEMS[:, :2], ["x1", "x2"], problem_id="example").tell((0, 1), "A")
    assert path.read_text().startswith(before)
    assert preference.read_comparisons(path).answers == data.answers + 1


def test_a_released_file_is_refused_by_a_problem_without_its_outputs(tmp_path, capsys):
    assert main(["compare", "crane", "--out", shutil.copy(FIRST, tmp_path)]) == 2
    assert "about another problem" in capsys.readouterr().err


def test_a_file_that_names_no_problem_is_known_by_its_responses(gallery, tmp_path):
    names = gallery.feature_names[:4]
    gallery = preference.Gallery(gallery.problem, names)
    air, crane = (
        preference.Gallery(TuningProblem.from_toml(FILES[example]), names)
        for example in ("airpath", "crane")
    )
    answer(interview_about(gallery, path := tmp_path / "air.csv", problem_id=""), 12)
    assert len(interview_about(air, path)) == 12
    with pytest.raises(ValueError, match="seems to be about another problem"):
        interview_about(crane, path)
    answer(interview_about(crane, path, same_problem=True), 1)
    assert len(interview_about(crane, path)) == 13


@pytest.mark.parametrize("count", [1, 12])
def test_responses_that_only_resemble_a_files_are_not_taken_for_its_own(count, tmp_path):
    answer(interview(path := tmp_path / "choices.csv"), count)
    assert len(interview(path, ITEMS * 1.001, problem_id="same")) == count
    with pytest.raises(ValueError, match="seems to be about another problem"):
        interview(path, np.random.default_rng(1).random((200, 3)), problem_id="other")


def test_a_problem_is_known_by_what_gives_its_features_their_meaning(tmp_path):
    def problem_id(old="", new=""):
        text = FIRST.with_name("crane.toml").read_text().replace(old, new)
        (tmp_path / "crane.toml").write_text(text)
        problem = TuningProblem.from_toml(tmp_path / "crane.toml")
        return preference.Gallery(problem, ["iae_1"]).problem_id

    original = problem_id()
    assert original == "problem-75e28231e5"  # users' files hold it, so it must never change
    assert problem_id('"settling_time"', '"iae"') == original
    assert problem_id("u_max = 150", "u_max = 140") == original
    assert problem_id("x0 = [-2, 0,", "x0 = [-2.000000001, 1e-17,") == original
    assert problem_id("x0 = [-2,", "x0 = [-1,") != original
    assert problem_id("-6.13", "-5.13") != original
    assert problem_id("[performance]", "[performance]\nband = 0.05") != original


def test_pairs_are_new_and_are_trade_offs(tmp_path):
    answer(session := interview(tmp_path / "choices.csv"), 40)
    differences = session.comparisons.preferred - session.comparisons.other
    assert np.all((differences.min(axis=1) < 0) & (differences.max(axis=1) > 0))
    assert len(np.unique(np.abs(differences), axis=0)) == 40
    small = interview(tmp_path / "small.csv", ITEMS[:3])
    answer(small, 3)
    assert small.ask() is None


def test_another_file_is_left_alone(tmp_path):
    (path := tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="no pair of columns"):
        interview(path)
    answer(interview(tmp_path / "three.csv"), 1)
    with pytest.raises(ValueError, match="use the same features"):
        interview(tmp_path / "three.csv", ITEMS[:, :2], NAMES[:2])
    assert path.read_text() == "a,b\n1,2\n"
    with pytest.raises(ValueError, match="start with a letter"):
        interview(tmp_path / "new.csv", names=["=1+1", "b", "c"])
    with pytest.raises(ValueError, match="start with a letter"):
        interview(tmp_path / "new.csv", problem_id="=1+1")


def test_tables_as_people_type_them(tmp_path):
    (path := tmp_path / "choices.csv").write_text(
        "Trial one\n\nWho;Rise time A;Rise time B;Choice\nJo;1,5;2;a\n\nJo;3;0,5; B \nJo;9;9;Skip\n"
    )
    assert preference.read_comparisons(path).to_dict() == {
        "preferred": [[1.5], [0.5]],
        "other": [[2], [3]],
        "feature_names": ["rise_time"],
        "answers": 2,
        "ties": 0,
        "skips": 1,
        "problem_id": "",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("choice,x_A,x_B\nA,1,2\nleft,1,2\n", "row 3: 'left' is not A, B"),
        ("choice,x_A,x_B\nA,1,\n", "'x_B', row 2: the value is missing"),
        ("choice,x_A,x_B\nA,1,inf\n", "'x_B', row 2: the value is infinite"),
        ("choice,x_A,y_A,y_B\nA,1,2,3\n", "no column 'x_B'"),
        ("choice,x_A,x_B,controltune_problem\nA,1,2,p\nB,3,5,q\n", "about 2 problems"),
        ("choice,x\nA,1\n", "no pair of columns"),
        ("choice,x_A,x_B\nskip,1,2\n", "no choice other than skip"),
    ],
)
def test_bad_tables_name_the_cause(text, message, tmp_path, capsys):
    (path := tmp_path / "choices.csv").write_text(text)
    assert main(["fit-preferences", str(path)]) == 2
    assert message in capsys.readouterr().err


def test_ratings_command(tmp_path):
    table = np.column_stack([ITEMS, 5 - 4 * ITEMS[:, 0] + ITEMS[:, 1]])
    np.savetxt(path := tmp_path / "r.csv", table, delimiter=",", header="p,q,r,score", comments="")
    options = ["--ratings", "score", "--features", "p", "q", "--more-is-better", "Q"]
    assert main(["fit-preferences", str(path), *options, "--save", str(tmp_path / "u.json")]) == 0
    assert preference.load(tmp_path / "u.json").utility([0.5, 1]) == pytest.approx(4, abs=1e-3)
