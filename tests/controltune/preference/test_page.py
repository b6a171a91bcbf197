"""The comparison page, in a real browser."""

import errno
import os
import shutil
import threading
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from controltune import TuningProblem, preference
from controltune.examples import FILES
from controltune.preference import charts
from controltune.preference.page import ComparisonPage

LAPTOP, PHONE = {"width": 1366, "height": 657}, {"width": 375, "height": 667}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("these tests need chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[*OFFLINE, "--disable-gpu", "--disable-quic"],
            ignore_default_args=["--disable-back-forward-cache"],
        )


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport=LAPTOP) as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error))
        yield context.new_page()
    assert not errors


@pytest.fixture(scope="module")
def galleries():
    problems = {name: TuningProblem.from_toml(FILES[name]) for name in ("airpath", "crane")}
    return {name: preference.Gallery(problem) for name, problem in problems.items()}


@contextmanager
def serving(gallery, path, count=9, port=0):
    names = gallery.feature_names
    interview = preference.Interview(path, gallery.features, monotone=-1, feature_names=names)
    with ComparisonPage(interview, partial(charts.display, gallery), count, port) as server:
        server.thread = threading.Thread(target=server.serve_until_finished, daemon=True)
        server.thread.start()
        try:
            yield server
        finally:
            server.closing_time = 0
            server.thread.join()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "choices.csv"


@pytest.fixture
def serve(galleries, path):
    return partial(serving, galleries["crane"], path)


def button(tab, choice):
    return tab.locator(f'button[value="{choice}"]')


def click(tab, *choices):
    for choice in choices:
        with tab.expect_navigation():
            button(tab, choice).click()


def saved(path):
    return [line.partition(",")[0] for line in path.read_text().splitlines()[1:]]


def test_back_and_reload_change_nothing(tab, serve, path):
    with serve() as server:
        tab.goto(server.url)
        first_pair = tab.locator("table").inner_text()
        click(tab, "A", "undo")
        assert tab.locator("table").inner_text() == first_pair
        click(tab, "B")
        for move in (tab.go_back, tab.reload, tab.go_back, tab.reload, tab.go_forward):
            move(wait_until="commit")
            expect(tab.locator("header")).to_contain_text("Comparison 2 of 9")
            assert saved(path) == ["B"]


def test_an_old_tab_changes_nothing_even_on_the_same_pair(tab, serve, path):
    with serve() as server:
        old = tab.context.new_page()
        old.goto(server.url)
        tab.goto(server.url)
        click(tab, "A", "undo")
        click(old, "B")
        expect(old.get_by_role("alert")).to_contain_text("out of date")
        assert saved(path) == []


def test_undo_works_after_a_restart_and_after_the_last_answer(tab, serve, path):
    with serve(count=2) as server:
        tab.goto(server.url)
        click(tab, "A")
    with serve(count=2, port=server.server_port) as server:
        click(tab, "B")
        expect(tab.locator("h1")).to_have_text("This page is out of date")
        assert saved(path) == ["A"]
        tab.goto(server.url)
        click(tab, "undo", "B", "skip", "same")
        expect(tab.locator("form")).to_contain_text("2 answers (1 of them tied) and 1 skip")
        click(tab, "undo")
        expect(tab.locator("header")).to_contain_text("Comparison 2 of 2")
        click(tab, "finish")
        expect(tab.locator("h1")).to_have_text("Thank you")
        server.thread.join(30)
        assert not server.thread.is_alive()
    assert saved(path) == ["B", "skip"]


def test_the_page_closes_by_itself_after_the_last_answer(tab, serve, path, monkeypatch):
    monkeypatch.setattr("controltune.preference.page.UNDO_SECONDS", 3)
    with serve(count=1) as server:
        tab.goto(server.url)
        click(tab, "A")
        expect(tab.locator("#closing")).to_have_text("You can close this page.")
        server.thread.join(30)
        assert not server.thread.is_alive() and saved(path) == ["A"]


def test_a_double_click_or_a_held_key_is_one_answer(tab, serve, path):
    with serve() as server:
        tab.clock.install(time=0)
        tab.clock.pause_at(60)  # so that the gaps below are exact on a machine of any speed
        tab.goto(server.url)
        tab.clock.run_for(1000)
        box = button(tab, "A").bounding_box()
        press = partial(tab.mouse.click, box["x"] + 20, box["y"] + 10)
        with tab.expect_navigation():
            press()
        tab.clock.run_for(450)
        press()
        tab.keyboard.press("ArrowLeft")
        tab.clock.run_for(1000)
        with tab.expect_navigation():
            tab.keyboard.down("ArrowRight")
        tab.clock.run_for(1000)
        tab.keyboard.down("ArrowRight")  # the key repeats
        with tab.expect_navigation():
            tab.keyboard.press("=")
    assert saved(path) == ["A", "B", "same"]


def test_a_full_disk_is_reported_and_the_question_stays_open(tab, serve, path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with serve() as server:
        tab.goto(server.url)
        pair = server.pair
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            click(tab, "A")
        expect(tab.get_by_role("alert")).to_contain_text("No space left")
        assert server.pair == pair and not path.exists()
        click(tab, "B")
    assert saved(path) == ["B"]


@pytest.mark.parametrize("example", ["airpath", "crane"])
def test_it_fits_with_each_button_under_its_plot(example, tab, galleries, path):
    with serving(galleries[example], path) as server:
        tab.goto(server.url)
        assert tab.evaluate("document.documentElement.scrollHeight <= innerHeight")
        for window in (LAPTOP, PHONE):
            tab.set_viewport_size(window)
            assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
            for side in "AB":
                plot = tab.locator(f"#plot-{side}").bounding_box()
                box = button(tab, side).bounding_box()
                assert plot["x"] <= box["x"] + 1
                assert box["x"] + box["width"] <= plot["x"] + plot["width"] + 1
                assert box["y"] + box["height"] <= window["height"] and plot["height"] > 280
        text = tab.inner_text("form")
        assert all(words in text for words in ("Settling time", " s\t", "%", "Time (s)", "target"))
        assert "_1" not in text
        assert {"airpath": "Turbine vanes", "crane": "The load's position (m)"}[example] in text


@pytest.mark.parametrize("window", [LAPTOP, PHONE])
def test_buttons_stay_in_place(window, tab, serve):
    def places():
        return [one.bounding_box() for one in tab.locator("button").all()]

    with serve() as server:
        tab.set_viewport_size(window)
        tab.goto(server.url)
        first = places()
        expect(button(tab, "skip")).to_be_enabled()
        expect(button(tab, "undo")).to_be_disabled()
        for choice in ("skip", "undo"):
            click(tab, choice)
            assert places() == first


def test_a_file_that_is_moved_is_reported_and_the_pair_stays(tab, serve, path):
    with serve() as server:
        tab.goto(server.url)
        click(tab, "A")
        pair, elsewhere = tab.inner_text("table"), path.rename(path.with_name("moved.csv"))
        click(tab, "B")
        expect(tab.get_by_role("alert")).to_contain_text("moved or deleted")
        assert tab.inner_text("table") == pair and not path.exists()
        elsewhere.rename(path)
        click(tab, "B")
    assert saved(path) == ["A", "B"]


def test_plots_show_the_responses_on_one_scale(tab, galleries, serve):
    with serve() as server:
        tab.goto(server.url)
        lines = tab.locator(".output polyline").all()
        points = [
            point.split(",") for line in lines for point in line.get_attribute("points").split()
        ]
        outputs = np.concatenate([galleries["crane"][index].y[:, 0] for index in server.pair])
    assert np.corrcoef(np.array(points, float)[:, 1], outputs)[0, 1] == pytest.approx(-1, abs=1e-6)


def test_users_text_stays_text(tab, tmp_path):
    text = '<i id=x>$a$ &amp; "{b}"</i>'
    labels = dict.fromkeys(["output_names", "output_units", "input_names", "time_unit"], text)
    problem = TuningProblem.from_toml(FILES["crane"], **labels)
    with serving(preference.Gallery(problem), tmp_path / "a&amp;b.csv") as server:
        tab.goto(server.url)
        assert tab.locator("#x").count() == 0
        for place in (
            "#plot-A .legend >> nth=0",
            "#plot-A .legend >> nth=-1",
            "#plot-B .time",
            "table",
        ):
            expect(tab.locator(place)).to_contain_text(text)
        expect(tab.locator("header")).to_contain_text("a&amp;b.csv")
