"""Write docs/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from pathlib import Path

import wardround

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Python reference

<!-- Written by `python docs/make_api.py`. Edit the docstrings, not this page. -->

Import these names from `wardround`. A path is a `str` or a `Path`. Wrong input raises [`InputError`](#inputerror).
[Commands](commands.md) shows which function belongs to which command.
"""


def public_objects():
    """The functions of `wardround`, and then its classes together with those that the functions return."""
    named = [getattr(wardround, name) for name in wardround.__all__]
    functions = [each for each in named if inspect.isfunction(each)]
    returned = [inspect.signature(function).return_annotation for function in functions]
    classes = {
        each for each in named + returned if inspect.isclass(each) and each.__module__.startswith("wardround")
    }
    return functions, sorted(classes, key=lambda each: each.__name__)


def sections(documented):
    """A NumPy-style docstring's parts by heading. The summary has the heading ""."""
    summary, *rest = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.MULTILINE)
    return {"": summary.strip()} | dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))


def entries(section):
    """Each (names, type, description) of a part such as Parameters."""
    for head, body in re.findall(r"^(\S.*)((?:\n .*)*)", section, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        yield names.split(", "), kind, " ".join(body.split())


def methods(cls):
    """Those meant for users, which is to say those whose docstring has parts."""
    own = [getattr(cls, name) for name in vars(cls) if not name.startswith("_")]
    return [each for each in own if inspect.isroutine(each) and len(sections(each)) > 1]


def _signature(function, name):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")
    return f"```python\n{text}\n```".replace("'", '"')  # As ruff formats the page.


def _table(heading, rows):
    lines = [
        f"| {', '.join(f'`{name}`' for name in names)} | {kind} | {text} |" for names, kind, text in rows
    ]
    return "\n".join([f"| {heading} | Type | Meaning |", "|---|---|---|", *lines])


def _body(documented):
    for heading, text in sections(documented).items():
        if heading in ("Parameters", "Attributes"):
            yield _table(heading.removesuffix("s"), entries(text))
        elif heading in ("Returns", "Raises"):
            yield from (f"**{heading}** `{names[0]}`. {about}".strip() for names, _, about in entries(text))
        else:
            yield f"```pycon\n{text}\n```" if heading == "Examples" else text


def _class(cls):
    yield from _body(cls)
    listed = {name for names, _, _ in entries(sections(cls).get("Attributes", "")) for name in names}
    properties = [
        f"| `{name}` | {sections(member)[''].splitlines()[0]} |"
        for name, member in vars(cls).items()
        if isinstance(member, property) and member.__doc__ and name not in listed and name[0] != "_"
    ]
    if properties:
        yield "\n".join(["| Property | Meaning |", "|---|---|", *properties])
    for method in methods(cls):
        yield f"#### {method.__qualname__}"
        yield _signature(method, method.__name__)
        yield from _body(method)


def render():
    functions, classes = public_objects()
    parts = [INTRODUCTION.strip(), "## Functions"]
    for function in functions:
        name = function.__name__
        parts += [f"### {name}", _signature(function, f"wardround.{name}"), *_body(function)]
    parts += [
        "## Classes",
        "Import `InputError`, `Model`, `Result` and `Study`. Functions return the others.",
    ]
    for cls in classes:
        parts += [f"### {cls.__name__}", *_class(cls)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
