"""A Sphinx extension that runs the pages' examples, and shows their output under them.

Output is kept in the build folder until a page's examples change. After a change to the packages,
delete that folder.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util import logging

from docs._site.examples import BLOCK, RECORD

ROOT = Path(__file__).parents[2]
# The site's pages that stand at the top of the repository, where their links start with docs/.
BORROWED = {"index": ROOT / "README.md", "changelog": ROOT / "CHANGELOG.md"}
SECTIONS = ["guides", "mathematics", "evidence", "reference"]

logger = logging.getLogger(__name__)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", run_examples)
    app.connect("source-read", show_output)
    return {"parallel_read_safe": True}


def pages() -> dict[str, Path]:
    """The Markdown file behind each page of the site."""
    return {path.stem: path for path in sorted((ROOT / "docs").glob("*.md"))} | BORROWED


def run_examples(app: Sphinx) -> None:
    """Run each page's examples in a process of its own, as many at once as `-j` allows."""

    def run(page: Path) -> None:
        record = _record(app, page)
        if (record / RECORD).exists() or not BLOCK.search(page.read_text("utf-8")):
            return
        record.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "docs._site.examples", str(page), "--record", str(record)]
        start = time.monotonic()
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            logger.warning("an example in %s failed:\n%s", page.name, done.stderr)
        logger.info("ran the examples in %s in %.0f s", page.name, time.monotonic() - start)

    with ThreadPoolExecutor(max(app.parallel, 1)) as pool:
        list(pool.map(run, pages().values()))


def show_output(app: Sphinx, name: str, source: list[str]) -> None:
    if name not in pages():
        return
    page = pages()[name]
    text, record = page.read_text("utf-8"), _record(app, page)
    if (record / RECORD).exists():
        outputs = iter(json.loads((record / RECORD).read_text("utf-8")))
        folder = Path(os.path.relpath(record, app.srcdir)).as_posix()
        text = BLOCK.sub(lambda block: _with_output(block, folder, **next(outputs)), text)
    if name in BORROWED:
        app.env.note_dependency(page)
        text = text.replace("](docs/", "](").replace("](LICENSE)", "](../LICENSE)")
    text = re.sub(r"\]\((\.\./)?CHANGELOG\.md", "](changelog.md", text)
    text = text.replace("](../README.md", "](index.md")
    if name == "index":
        text += "\n".join(
            ["\n```{toctree}", ":hidden:", *(f"sections/{s}" for s in SECTIONS), "```"]
        )
    source[0] = text


def _record(app: Sphinx, page: Path) -> Path:
    examples = repr(BLOCK.findall(page.read_text("utf-8")))
    digest = hashlib.sha256(examples.encode()).hexdigest()[:10]
    return Path(app.doctreedir, "examples", f"{page.stem}-{digest}")


def _with_output(block: re.Match[str], folder: str, text: str, plots: list[str]) -> str:
    if block[1] == "console":
        shown = f"```console\n{text}```\n"
    elif text:
        shown = f"{block[0]}\n```{{code-block}} text\n:class: output\n\n{text.rstrip()}\n```\n"
    else:
        shown = block[0]
    return shown + "".join(f"\n![The plot from this example](<{folder}/{p}>)\n" for p in plots)
