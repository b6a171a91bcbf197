"""The manual's links, and the runner with which the site's build runs the pages' examples."""

import doctest
import json
import re

import pytest

from docs._site.examples import RECORD, run_page
from oocopula.commands import main
from tests.files import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = "$ oocopula probability --n 100 --m 5 \\\n    --alpha 0.05 --rho 0.707\n"


def outputs_of(text, folder):
    (folder / "page.md").write_text(text)
    run_page(folder / "page.md", folder)
    return json.loads((folder / RECORD).read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([\w./-]+\.(?:md|toml|py|png))[#)]", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link


def test_readme_quotes_its_first_command(capsys):
    quoted = re.search(r"```text\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)[1]
    assert main(["screen"]) == 0
    printed = capsys.readouterr().out
    assert doctest.OutputChecker().check_output(quoted + "...", printed, doctest.ELLIPSIS)


def test_examples_share_their_names_and_keep_their_output(tmp_path):
    first, second, third = outputs_of(
        "```python\nx = 6\n```\n\n"
        "```python\nfrom matplotlib import pyplot\nprint(7 * x)\npyplot.plot([x])\n```\n\n"
        f"```console\n{COMMAND}...90...\n```\n",
        tmp_path,
    )
    assert first == {"text": "", "plots": []}
    assert second["text"] == "42\n"
    assert [(tmp_path / name).stat().st_size > 0 for name in second["plots"]] == [True]
    assert third["text"].startswith(COMMAND) and "..." not in third["text"]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("python\nraise RuntimeError('broken')\n", "broken"),
        ("console\n$ oocopula certify absent.csv --n 10 --threshold 1\n", "exited with 2"),
        (f"console\n{COMMAND}Something else\n", "the page quotes"),
    ],
)
def test_a_wrong_example_fails(block, cause, tmp_path):
    with pytest.raises(RuntimeError, match=cause):
        outputs_of(f"```{block}```\n", tmp_path)
