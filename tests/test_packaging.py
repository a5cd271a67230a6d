"""The layout's import rule, and the product as it is installed."""

import ast
import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from simulated import QUICK_TREES, on_disk, sites, study

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "common": {"common"},
    "client": {"common", "client"},
    "server": {"common", "server"},
    "simulations": {"common", "client", "server", "simulations"},
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_the_import_rule(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    ours = {name.split(".")[1] for name in imported if name.startswith("wardround.")}
    assert folder in ours
    assert ours <= MAY_IMPORT[folder] | {"__version__"}


def loaded_by(code):
    script = f"import json, sys\n{code}\nprint(json.dumps(list(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(json.loads(done.stdout))


def test_a_tree_study_imports_neither_torch_nor_ray(tmp_path):
    study_file, folder = map(str, on_disk(tmp_path, study(model=QUICK_TREES), sites()))
    loaded = loaded_by(
        f"import wardround; wardround.run({study_file!r}, {folder!r}, {str(tmp_path / 'run')!r})"
    )
    assert "lightgbm" in loaded
    assert not loaded & {"torch", "ray"}


def test_the_command_line_starts_without_heavy_libraries():
    assert not loaded_by("import wardround.cli") & {"numpy", "pandas", "pydantic", "flwr"}


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_wheel_built_from_a_git_url_is_whole_and_runs_the_demo_elsewhere(tmp_path):
    clone, sources = tmp_path / "clone", [*MAY_IMPORT, "src"]
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in sources:
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=litter)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    for command in ("init -q", "add -A", "-c user.name=t -c user.email=t@example.org commit -qm t"):
        subprocess.run(["git", *command.split()], cwd=clone, check=True)
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{clone.as_uri()}")
    [wheel] = tmp_path.glob("*.whl")

    expected = {
        str(Path("wardround", path.relative_to(clone / "src/wardround" if folder == "src" else clone)))
        for folder in sources
        for path in (clone / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected

    pip("install", "--no-deps", "--target", tmp_path / "installed", wheel)
    # Without `site`, the libraries are found and the editable install is not.
    path = os.pathsep.join([str(tmp_path / "installed"), *site.getsitepackages()])
    command = [sys.executable, "-S", "-m", "wardround", "demo"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Simulated" in done.stdout
    assert "real+bootstrap against real" in done.stdout.splitlines()[-1]
    assert (
        json.loads((tmp_path / "wardround-demo/run/results.json").read_text())["metrics"]["auc"]["low"] > 0.7
    )


def test_only_the_command_line_changes_its_process_to_start_sooner(tmp_path):
    study_file, folder = map(str, on_disk(tmp_path, study(model=QUICK_TREES), sites()))
    assert "sklearn" in loaded_by(
        "import gc, wardround; before = gc.get_threshold()\n"
        f"wardround.run({study_file!r}, {folder!r})\n"
        "import lightgbm; lightgbm.LGBMClassifier(verbose=-1).fit([[0], [1]], [0, 1])\n"
        "assert (gc.get_threshold(), gc.get_freeze_count()) == (before, 0)"
    )
    arguments = ["wardround", "run", study_file, "--sites", folder, "--out", str(tmp_path / "run")]
    loaded = loaded_by(
        f"import contextlib, wardround.cli; sys.argv = {arguments!r}\n"
        "with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr): wardround.cli.main()"
    )
    assert loaded & {"lightgbm", "sklearn"} == {"lightgbm"}
