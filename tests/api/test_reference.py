"""The public docstrings, and the page that is made from them."""

import doctest
import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import wardround

reference = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "docs/make_api.py")))
FUNCTIONS, CLASSES = reference.public_objects()
METHODS = [method for cls in CLASSES for method in reference.methods(cls)]


def described(documented, heading):
    entries = reference.entries(reference.sections(documented).get(heading, ""))
    return [name.lstrip("*") for names, _, text in entries if text for name in names]


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "Run: python docs/make_api.py"


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda function: function.__qualname__)
def test_every_parameter_and_the_result_are_described(function):
    signature = inspect.signature(function)
    assert described(function, "Parameters") == [name for name in signature.parameters if name != "self"]
    returns = signature.return_annotation is not None and "NoReturn" not in str(signature.return_annotation)
    assert ("Returns" in reference.sections(function)) == returns


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_every_attribute_is_described(cls):
    fields = {name for name in inspect.get_annotations(cls) if not name.startswith("_")}
    assert fields <= set(described(cls, "Attributes"))


@pytest.mark.parametrize("name", ["init", "run", "compare", "predict", "split", "check", "augment"])
def test_the_example_runs_and_writes_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(wardround, name).__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
    assert not list(tmp_path.iterdir())
