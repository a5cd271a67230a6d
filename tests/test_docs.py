"""The manual's commands, code and keys are the product's."""

import inspect
import os
import pickle
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated import cli

import wardround
from wardround.cli import app
from wardround.common.models.registry import KINDS, family
from wardround.common.study.study import Study
from wardround.common.study.variables import Outcome, Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def heart_tables(folder):
    """The real ones if they are at hand, and else simulated ones of their form."""
    if data := os.environ.get("WARDROUND_DATA"):
        shutil.copytree(Path(data, "heart"), folder)
        return
    folder.mkdir()
    rng = np.random.default_rng(0)
    for name in ("cleveland", "hungarian", "switzerland", "va"):
        table = pd.DataFrame(
            {
                "age": rng.integers(30, 75, 150),
                "chol": rng.integers(150, 330, 150),
                "sex": rng.integers(2, size=150),
            }
        )
        table["num"] = (table.age + rng.normal(0, 12, 150) > 53) * rng.integers(1, 5, 150)
        table.assign(chol=table.chol * (name != "switzerland")).to_csv(folder / f"{name}.csv", index=False)


def test_the_tutorials_commands_run(tmp_path):
    heart_tables(tmp_path / "heart")
    for command in blocks("docs/tutorial.md", "sh"):
        program, *arguments = shlex.split(command)
        done = cli(*arguments, cwd=tmp_path)
        assert (program, done.returncode) == ("wardround", 0), done.stderr
    assert "against real" in done.stdout
    assert (tmp_path / "run/report.html").exists()
    assert len(pd.read_csv(tmp_path / "scores.csv")) == len(pd.read_csv(tmp_path / "heart/va.csv"))


def test_the_readmes_python_runs():
    [code], names = blocks("README.md", "python"), {}
    exec(code, names)
    assert names["result"].metrics.value.auc > 0.97
    assert len(names["risks"]) == 569


def test_every_key_of_the_study_file_is_documented():
    def documented(name):
        return {part for key in re.findall(r"[`\[]([\w.]+)[`\]]", page(name)) for part in key.split(".")}

    sections = [f.annotation for f in Study.model_fields.values() if isinstance(f.annotation, type)]
    schemas = [Study, Outcome, *(section for section in sections if issubclass(section, Settings))]
    assert {key for schema in schemas for key in schema.model_fields} <= documented("docs/study-file.md")
    for kind in KINDS:
        pages = (f"docs/{name}.md" for name in ("study-file", "learners", "glm"))
        assert set(family(kind).settings.model_fields) <= set().union(*map(documented, pages))


def test_the_documented_and_example_studies_load():
    [text] = blocks("docs/study-file.md", "toml")
    assert [arm.study.model.kind for arm in Study.load(tomllib.loads(text)).arms()] == [
        "trees",
        "mart",
        "trees",
    ]
    assert len([Study.load(path) for path in (ROOT / "examples").glob("*.toml")]) >= 3


def test_every_command_is_listed_with_its_functions():
    rows = re.findall(
        r"^\| `(\w+)` \| (`.*?`) \|", page("docs/commands.md").partition("\n## ")[0], re.MULTILINE
    )
    commands = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert sorted(command for command, _ in rows) == sorted(commands)
    functions = [name for name in wardround.__all__ if name.islower()]
    assert sorted(name for _, names in rows for name in re.findall(r"\w+", names)) == sorted(functions)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page(path)):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", page(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                anchor
            )


def test_help_is_plain():
    assert "  [required]" in cli("run", "--help").stdout
    for name in ("run", "compare"):
        function = getattr(wardround, name)
        assert function.__name__ == name
        assert pickle.loads(pickle.dumps(function)) is function
        parameters = inspect.signature(function).parameters
        assert [*parameters][:3] == ["study", "sites", "out"]
