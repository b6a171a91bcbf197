"""The local web page on which a person compares two closed-loop responses."""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from controltune.preference.comparisons import CHOICES
from controltune.preference.interview import Interview, Pair

UNDO_SECONDS = 30.0  # for which the page stays up after the last answer
_FAREWELL_SECONDS = 5.0  # for which it waits for the browser to fetch its last words
_MAX_FORM_BYTES = 1000
_WORDS = {"A": "A is better", "B": "B is better", "same": "About the same", "skip": "Skip"}

_DOCUMENT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>controltune compare</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>{style}</style>
{body}
<script>{script}</script>
</html>"""

# The buttons start disabled, and page.js enables them once the person has had time to look.
# Nothing beside them changes from one question to the next, so that they stay in place.
_QUESTION = """<form method="post" class="question" autocomplete="off">
<input type="hidden" name="question" value="{question}">
<header><h1>Which response is better?</h1><p>{holdings}</p><b>Comparison {number} of {count}</b>
{notice}</header>
<figure id="plot-A"><figcaption>A</figcaption>{first}</figure>
<table><tr><th>A<td><th>B{rows}</table>
<figure id="plot-B"><figcaption>B</figcaption>{second}</figure>
<footer>
<button name="choice" value="A" data-key="ArrowLeft" disabled><kbd>&larr;</kbd> A is better</button>
<button name="choice" value="same" data-key="=" disabled><kbd>=</kbd> About the same</button>
<button name="choice" value="B" data-key="ArrowRight" disabled>
B is better <kbd>&rarr;</kbd></button>
<div><button name="choice" value="skip" disabled>Skip</button>
<button name="choice" value="undo" class="{undo}" disabled>Undo</button>
<button name="choice" value="finish" disabled>Stop for now</button></div></footer>
</form>"""

_COMPLETE = """<form method="post" class="message" autocomplete="off">
<input type="hidden" name="question" value="{question}">
<h1>{heading}</h1>{notice}<p>{holdings}</p>
<p id="closing">This page closes in <span id="seconds">{seconds}</span> s.</p>
<button name="choice" value="undo" class="{undo}" disabled>Undo</button>
<button name="choice" value="finish" disabled>Finish</button>
</form>"""

_FAREWELL = """<div class="message"><h1>Thank you</h1><p>{holdings}</p>
<p>You can close this page.</p></div>"""

_UNKNOWN = """<div class="message"><h1>This page is out of date</h1>
<p>Nothing was changed. Open the address that the running command printed.</p></div>"""


class Display(NamedTuple):
    """What the page shows of a pair.

    Attributes
    ----------
    first, second : str
        The plots of A and of B, as HTML.
    rows : list of tuple of str
        For each feature, as plain text: its value for A, its name, and its value for B.
    """

    first: str
    second: str
    rows: list[tuple[str, str, str]]


class ComparisonPage(ThreadingHTTPServer):
    """A web server that puts an interview's questions to a person.

    It listens on the loopback address under a random path, so that neither other machines nor
    other web pages can read it or answer. Each showing of a question has an id that is never used
    again, and a click counts only with the open question's id. So a second tab, Back and a
    repeated request change nothing.

    Parameters
    ----------
    interview : Interview
        Chooses the pairs and saves the choices.
    show : callable
        Returns the `Display` of a pair.
    count : int
        The number of answers after which no more questions are asked.
    port : int, default 0
        The port to listen at; 0 takes any free one.

    Attributes
    ----------
    url : str
        The page's address.
    pair : tuple of int, or None
        The pair in the open question, if there is one.
    """

    timeout = 0.1  # seconds between looks at the closing time

    def __init__(
        self, interview: Interview, show: Callable[[Pair], Display], count: int, port: int = 0
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.interview, self.show, self.count = interview, show, count
        self.route = f"/{secrets.token_urlsafe(16)}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.route}"
        self.lock = threading.Lock()
        self.finished = False
        self._notice = ""
        self._open_question()

    def serve_until_finished(self) -> None:
        """Serve until the person stops, or the time to undo the last answer has passed."""
        try:
            while time.monotonic() < self.closing_time:
                self.handle_request()
        finally:
            with self.lock:  # lets a save that is under way end, and none begin
                self.finished = True

    def act(self, question: str, choice: str) -> None:
        """Carry out a click on the button `choice` of the page whose id is `question`."""
        if self.finished:
            return
        if question != self._question:
            self._notice = "That page was out of date, so your click changed nothing."
        elif choice == "finish":
            self.finished, self.closing_time = True, time.monotonic() + _FAREWELL_SECONDS
        else:
            try:
                self._change_file(choice)
            except (OSError, ValueError) as error:
                self._notice = f"Your click was not saved: {error}."
            else:
                self._open_question()

    def render(self) -> str:
        """The body of the page as it stands, with any notice about the last click."""
        known = self.interview.comparisons
        files = [file.name for file in self.interview.paths]
        verb = "holds" if len(files) == 1 else "hold"
        holdings = escape(f"{' and '.join(files)} {verb} {known.tally}.")
        if self.finished:
            return _FAREWELL.format(holdings=holdings)
        common = {
            "question": self._question,
            "holdings": holdings,
            "notice": f'<p role="alert">{escape(self._notice)}</p>' if self._notice else "",
            "undo": "" if known.answers or known.skips else "idle",
        }
        if self.pair is None:
            enough = known.answers >= self.count
            heading = "That was the last comparison" if enough else "There are no more pairs"
            seconds = max(0, int(self.closing_time - time.monotonic()))
            return _COMPLETE.format(heading=heading, seconds=seconds, **common)
        first, second, features = self.show(self.pair)
        rows = "".join(
            f"<tr><td>{escape(a)}<th>{escape(name)}<td>{escape(b)}" for a, name, b in features
        )
        number = known.answers + 1
        return _QUESTION.format(
            number=number, count=self.count, first=first, second=second, rows=rows, **common
        )

    def _change_file(self, choice: str) -> None:
        self._notice = ""
        if choice in CHOICES and self.pair is not None:
            if self.interview.refresh():
                self._notice = "Another program has changed the file, and the count includes that."
            self.interview.tell(self.pair, choice)
        elif choice == "undo" and (undone := self.interview.undo()):
            self._notice = f"You took back \u201c{_WORDS[undone]}\u201d."

    def _open_question(self) -> None:
        self._question = secrets.token_hex(8)
        self.pair = self.interview.ask() if len(self.interview) < self.count else None
        self.closing_time = time.monotonic() + UNDO_SECONDS if self.pair is None else math.inf


class _Handler(BaseHTTPRequestHandler):
    server: ComparisonPage

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser has moved on, and needs no reply
            super().handle()

    def do_GET(self) -> None:
        if not self._is_our_page():
            self._send_page(HTTPStatus.NOT_FOUND, _UNKNOWN)
            return
        with self.server.lock:
            body, finished = self.server.render(), self.server.finished
        self._send_page(HTTPStatus.OK, body)
        if finished:
            self.server.closing_time = -math.inf

    def do_POST(self) -> None:
        length = min(int(self.headers.get("Content-Length", 0)), _MAX_FORM_BYTES)
        form = dict(parse_qsl(self.rfile.read(length).decode("latin-1")))
        if not self._is_our_page():
            self._send_page(HTTPStatus.NOT_FOUND, _UNKNOWN)
            return
        with self.server.lock:
            self.server.act(form.get("question", ""), form.get("choice", ""))
        # The redirect keeps the click out of the browser's history, where a reload would repeat it.
        self.send_response(HTTPStatus.SEE_OTHER)
        self.send_header("Location", self.server.route)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _is_our_page(self) -> bool:
        return secrets.compare_digest(self.path.encode(), self.server.route.encode())

    def _send_page(self, status: HTTPStatus, body: str) -> None:
        folder = files("controltune.preference")
        style, script = ((folder / name).read_text("utf-8") for name in ("page.css", "page.js"))
        content = _DOCUMENT.format(style=style, body=body, script=script).encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests off the terminal."""
