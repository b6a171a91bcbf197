"""One page for a design review, which needs no other file, no network and no script."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from controltune.problems.design import Design
from controltune.tuning import plots, statements
from oocopula.toolkit.storage import FilePath, write_whole

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="controltune">
"""
_STYLE = """<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Design review</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { border-bottom: 1px solid #bbb; margin-top: 2.5rem }
img { max-width: 100% }
pre { font-size: 13px; overflow-x: auto }
table { border-collapse: collapse }
td, th { border-bottom: 1px solid #ddd; padding: .2rem .8rem; text-align: left }
td + td, th + th { text-align: right; white-space: nowrap }
.certified, .uncertified { background: #f4f4f4; border-left: 5px solid #2a7; padding: .8rem }
.uncertified { border-color: #c33 }
</style>
<h1>Design review</h1>"""


def check_report(path: FilePath) -> Path:
    """Refuse now what `write_report` would refuse. Only an earlier report is replaced."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path} must end in .html")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    if path.exists() and path.stat().st_size and not path.read_bytes().startswith(_HEAD.encode()):
        raise FileExistsError(f"{path} is not a report, so it is not overwritten")
    return path


def write_report(path: FilePath, results: Sequence[Any], baseline: Any, front: Any = None) -> None:
    """The page for a `Tuning`, a `Fleet`, or the tunings of a `front`."""
    path, first = check_report(path), results[0]
    plots.check_baseline(first.problem, baseline)
    parts = [_HEAD + _STYLE]
    if front is not None and first.certified:
        drawn = partial(plots.plot_front, front, baseline)
        parts += [
            "<h2>The front</h2>",
            _verdict(statements.front_verdict(front)),
            _picture("The index against the feature", lambda figure: drawn(figure.subplots())),
            _table(*statements.front_table(front)),
        ]
    else:
        parts += ["<h2>The certificate</h2>", _verdict(first.statement)]
    parts += [
        "<h2>What a certificate leaves out</h2>",
        "<ul>",
        *_each("li", statements.left_out(first)),
        "</ul>",
    ]
    if baseline is not None:
        parts += ["<h2>The baseline</h2>", _verdict(baseline.statement), *_findings(baseline)]
    for number, result in enumerate(results, 1):
        if len(results) > 1:
            parts += [f"<h2>Controller {number}</h2>", _verdict(result.statement)]
        else:
            parts.append("<h2>The controller</h2>")
        parts += [
            *_findings(result),
            "<h3>Responses and inputs, against their limits</h3>",
            _picture("Responses and inputs", partial(plots.plot_signals, result, baseline)),
            "<h3>Sensitivity</h3>",
            _picture("Sensitivity", partial(plots.plot_sensitivity, result, baseline)),
        ]
    write_whole(path, "\n".join([*parts, "</html>\n"]).encode())


def _findings(result: Any) -> list[str]:
    if isinstance(result, Design):
        tests = statements.tuning_tests(result)
        controller = statements.design_in_words(result.Q, result.R, **result.settings)
    else:
        tests, controller = statements.fleet_tests(result), result.described
    header, rows = statements.requirement_table(result)
    rows = [[result.conditions[name], *cells] for name, *cells in rows]
    texts = [str(result.robustness or ""), controller]
    return [*_each("p", [tests]), _table(header, rows) if rows else "", *_each("pre", texts)]


def _each(tag: str, texts: Sequence[str]) -> list[str]:
    return [f"<{tag}>{escape(text)}</{tag}>" for text in texts if text]


def _verdict(text: str) -> str:
    kind = "certified" if text.startswith("Certified") else "uncertified"
    return f'<p class="{kind}">{escape(text)}</p>'


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [_each("th", header), *(_each("td", [cell or " " for cell in row]) for row in rows)]
    return f"<table>{''.join('<tr>' + ''.join(line) for line in lines)}</table>"


def _picture(description: str, draw: Callable[[Any], object]) -> str:
    """Its labels stay text, so the browser finds a font for any alphabet."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, content = Figure((9.5, 4), layout="constrained"), io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        draw(figure)
        figure.savefig(content, format="svg", dpi=120, metadata={"Date": None})
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{encoded}">'
