"""A Sphinx extension that writes docs/api from the docstrings and the commands' own help."""

import argparse
import inspect
import textwrap
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from docs._site import public
from oocopula.toolkit.commands import submodules

# The dozen names that most users need, which head each package's index.
FIRST = {
    "oocopula": (
        "screen",
        "run_pilot",
        "certify",
        "estimate",
        "success_probability",
        "plan",
        "Funnel",
        "optimise",
    ),
    "controltune": ("Plant", "TrackingProblem", "tune", "lpv.identify"),
}
# The headings of each package's index, by the module under the package that defines a name.
TOPICS = {
    "oocopula": {
        "screening": "Screening a library",
        "guarantees": "Guarantees from data",
        "fitting": "Estimates and fits",
        "data": "Pilots and populations",
        "exact": "Exact results for a known copula",
        "funnels": "Several stages, and plans from data",
        "copulas": "Copulas",
        "optimisation": "Optimising a simulator",
        "sequential": "Testing until certified",
        "learning": "Utilities from comparisons and ratings",
        "gaussian": "The thesis' Gaussian bounds",
        "toolkit": "Errors and warnings",
    },
    "controltune": {
        "tuning": "Tuning",
        "problems": "Problems, uncertainty and weights",
        "airpath": "The thesis' air path",
        "mpc": "Plants and controllers",
        "performance": "Responses and their metrics",
        "lpv": "Models from data",
        "preference": "An index from people's choices",
        "online": "Refinement at a rig",
        "scheduling": "Gain scheduling",
        "engine": "The simulated engine",
    },
}


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_reference)
    return {"parallel_read_safe": True}


def write_reference(app: Sphinx) -> None:
    names = public.exported() | public.returned()
    texts = {f"names/{name}": _entry(name, value) for name, value in names.items()}
    texts |= {package: _index(package) for package in public.PACKAGES}
    texts["commands"] = _commands()
    folder = Path(app.srcdir, "api")
    (folder / "names").mkdir(parents=True, exist_ok=True)
    wanted = {folder / f"{name}.rst": text for name, text in texts.items()}
    for stale in set(folder.rglob("*.rst")) - set(wanted):
        stale.unlink()
    for path, text in wanted.items():
        if not path.exists() or path.read_text("utf-8") != text:  # or Sphinx would read it again
            path.write_text(text, "utf-8")
    # A type such as `Certificate` links to its page. numpydoc's own links would need other sites.
    app.config.numpydoc_xref_aliases_complete = {
        value.__name__: f":py:class:`~{name}`"
        for name, value in names.items()
        if isinstance(value, type)
    }


def _heading(text: str, rule: str) -> str:
    return f"{text}\n{rule * len(text)}\n\n"


def _short(name: str) -> str:
    """The name as users write it after the package's own, or just a returned class's."""
    return name.partition(".")[2] if name in public.exported() else name.rpartition(".")[2]


def _entry(name: str, value: Any) -> str:
    module, _, last = name.rpartition(".")
    text = _heading(_short(name), "=") + f".. currentmodule:: {module}\n\n"
    if isinstance(value, type):
        takes_arguments = "\nParameters\n" in (inspect.getdoc(value) or "")
        text += f".. autoclass:: {last}{'' if takes_arguments else '()'}\n\n"
        for member_name, member in sorted(public.members(value).items()):
            is_property = isinstance(member, property | cached_property)
            if inspect.getdoc(getattr(value, member_name)):
                text += f"   .. auto{'property' if is_property else 'method'}:: {member_name}\n"
        return text
    if inspect.isfunction(public.function_of(value)):
        return f"{text}.. autofunction:: {last}\n"
    printed = textwrap.indent(str(value), "      ")
    return f"{text}.. data:: {last}\n\n   .. code-block:: text\n\n{printed}\n"


def _index(package: str) -> str:
    groups = defaultdict(list)
    functions_first = sorted(public.exported().items(), key=lambda item: isinstance(item[1], type))
    for name, value in functions_first:
        if name.startswith(f"{package}."):
            groups[TOPICS[package][_topic(name, value)]].append(name)
    results = [name for name in public.returned() if name.startswith(f"{package}.")]
    groups["What the functions return"] = sorted(results, key=_short)
    text = _heading(package, "=") + f".. automodule:: {package}\n\n"
    text += _heading("Start with these", "-") + ".. autosummary::\n   :nosignatures:\n\n"
    text += "".join(f"   {name}\n" for name in FIRST[package]) + "\n"
    for title in [*TOPICS[package].values(), "What the functions return"]:
        names = groups[title]
        tilde = "" if title in TOPICS[package].values() else "~"
        text += _heading(title, "-") + ".. autosummary::\n   :nosignatures:\n\n"
        text += "".join(f"   {tilde}{name.partition('.')[2]}\n" for name in names)
        text += "\n.. toctree::\n   :hidden:\n\n" + "".join(f"   names/{n}\n" for n in names) + "\n"
    text += _heading("Other names", "-")
    for alias, name in public.aliases().items():
        if alias.startswith(f"{package}."):
            text += f"- ``{alias}`` is `{name}`.\n"
    return text


def _topic(name: str, value: Any) -> str:
    _, subpackage, *rest = name.split(".")
    return subpackage if rest else value.__module__.split(".")[1]


def _commands() -> str:
    text = _heading("Commands", "=")
    for package in public.PACKAGES:
        commands = argparse.ArgumentParser(prog=package).add_subparsers()
        for module in submodules(f"{package}.commands"):
            module.register(commands)
        for parser in commands.choices.values():
            text += _heading(parser.prog, "-") + ".. code-block:: text\n\n"
            text += textwrap.indent(parser.format_help(), "   ") + "\n"
    return text
