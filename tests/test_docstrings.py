"""Every public name has a numpydoc docstring that matches it, and all examples in them run."""

import dataclasses
import doctest
import inspect
from enum import Enum
from functools import cached_property
from importlib import import_module

import pytest
from numpydoc.docscrape import NumpyDocString

from docs._site import public
from oocopula.toolkit.results import Result
from tests.files import ROOT

NAMES = {**public.exported(), **public.returned()}
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in public.PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def listed(docstring, *sections):
    return [
        name.strip(" *\\")
        for section in sections
        for entry in docstring[section]
        for name in entry.name.split(",")
    ]


def parameter_gaps(function, docstring):
    actual = [
        name for name in inspect.signature(function).parameters if name not in {"self", "cls"}
    ]
    described = listed(docstring, "Parameters", "Other Parameters")
    if missing := [name for name in actual if name not in described]:
        yield f"Parameters lacks {', '.join(missing)}"
    if extra := [name for name in described if name not in actual]:
        yield f"Parameters has {', '.join(extra)}, which the signature lacks"


def function_gaps(function, text):
    docstring = NumpyDocString(text)
    yield from parameter_gaps(function, docstring)
    returns_something = function.__annotations__.get("return") not in (None, "None")
    if returns_something and not (docstring["Returns"] or docstring["Yields"]):
        yield "no Returns"


def class_gaps(kind, is_exported):
    """A result lists its fields as Attributes. A class that users call lists its Parameters."""
    docstring = NumpyDocString(inspect.getdoc(kind))
    if issubclass(kind, Enum):
        if missing := set(kind.__members__) - set(listed(docstring, "Attributes")):
            yield f"Attributes lacks {', '.join(sorted(missing))}"
    elif dataclasses.is_dataclass(kind) and not docstring["Parameters"]:
        fields = [
            field.name
            for field in dataclasses.fields(kind)
            if not field.name.startswith("_") and not field.metadata.get("hidden")
        ]
        described = listed(docstring, "Attributes")
        if missing := [name for name in fields if name not in described]:
            yield f"Attributes lacks {', '.join(missing)}"
        known = {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
        if extra := [name for name in described if name not in known]:
            yield f"Attributes has {', '.join(extra)}, which the class lacks"
    elif is_exported and inspect.isfunction(kind.__init__) and not issubclass(kind, Result):
        yield from parameter_gaps(kind, docstring)


def gaps(name):
    value = NAMES[name]
    if not isinstance(value, type):
        function = public.function_of(value)
        if inspect.isfunction(function):
            text = inspect.getdoc(function)
            yield from function_gaps(function, text) if text else ["no docstring"]
        return
    # A dataclass with no docstring is given its signature as one.
    if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
        yield "no docstring"
        return
    yield from class_gaps(value, name in public.exported())
    attributes = listed(NumpyDocString(inspect.getdoc(value)), "Attributes")
    for member_name, member in public.members(value).items():
        text = inspect.getdoc(getattr(value, member_name))
        if not text and member_name not in attributes:
            yield f"{member_name}: no docstring"
        elif not isinstance(member, property | cached_property):
            for gap in function_gaps(public.function_of(member), text or ""):
                yield f"{member_name}: {gap}"


@pytest.mark.parametrize("name", NAMES)
def test_docstring_matches(name):
    assert not list(gaps(name))


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_give_their_output(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module), verbose=False)
    assert attempted and not failed
