"""The local engine with its sites shared among processes."""

import multiprocessing
import subprocess
import sys

import psutil
import pytest
from simulated import QUICK_TREES, cli, on_disk, sites, study

import wardround
from wardround.common.errors import StudyStopped

SIZES = (300, 200, 150, 40, 3)
ONE_ROUND = {"kind": "trees", "rounds": 1}


def helpers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "wardround.simulations.local.helper" in child.cmdline()]


def findings(result):
    return result.results | {"sites": [site | {"traffic": None} for site in result.results["sites"]]}


def test_processes_change_no_result_and_none_is_left():
    arms = {kind: {"model.kind": kind} for kind in ("trees", "mart", "linear", "naive_bayes")}
    arms |= {
        "gatan": {"model.kind": "gatan", "model.epochs": 1},
        "more": {"augmentation.train_on": "virtual"},
    }
    content, seen = study(model=QUICK_TREES, comparison={"repeats": 2, "arms": arms}), set()
    alone = wardround.compare(content, sites(SIZES), processes=1)
    shared = wardround.compare(content, sites(SIZES), processes=3, progress=lambda *_: seen.update(helpers()))
    assert shared.model.to_json() == alone.model.to_json()
    assert findings(shared) == findings(alone)
    assert len(seen) == 2
    assert not helpers()


@pytest.mark.parametrize(
    ("sizes", "cores", "expected"), [(SIZES, 8, 0), ([20] * 30, 3, 2), ([20] * 30, 1, 0)]
)
def test_only_a_large_study_starts_helpers_and_only_on_spare_cores(sizes, cores, expected, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    seen = set()
    wardround.run(study(model=ONE_ROUND), sites(sizes), progress=lambda *_: seen.update(helpers()))
    assert len(seen) == expected


def test_a_run_whose_helper_dies_can_be_resumed_in_one_process(tmp_path):
    def kill_after_five(done, _):
        for helper in helpers() if done == 5 else []:
            helper.kill()

    with pytest.raises(StudyStopped, match="--resume --processes 1"):
        wardround.run(study(model=QUICK_TREES), sites(), tmp_path, processes=2, progress=kill_after_five)
    resumed = wardround.run(study(model=QUICK_TREES), sites(), tmp_path, processes=1, resume=True)
    assert resumed.model.to_json() == wardround.run(study(model=QUICK_TREES), sites()).model.to_json()


def test_a_script_needs_no_main_guard_and_its_helpers_end_when_it_is_killed(tmp_path):
    study_file, folder = map(str, on_disk(tmp_path, study(), sites()))
    (tmp_path / "script.py").write_text(
        "import wardround\n"
        f"wardround.run({study_file!r}, {folder!r}, processes=2, progress=lambda *_: input('waiting\\n'))"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], text=True, **pipes) as script:
        assert script.stdout.readline() == "waiting\n"
        assert len(helpers(script.pid)) == 1
        script.kill()
        assert script.communicate(timeout=30) == ("", "")  # The helper holds stderr open while it lives.


@pytest.mark.parametrize("options", [["--processes", "0"], ["--processes", "2", "--engine", "ray"]])
def test_a_number_of_processes_that_cannot_serve_is_refused(tmp_path, options):
    study_file, folder = on_disk(tmp_path, study(), sites())
    done = cli("run", study_file, "--sites", folder, "--out", tmp_path / "run", *options)
    assert done.returncode == 2
    assert "--processes" in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_study_in_a_pools_worker_starts_no_helpers(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr("multiprocessing.parent_process", multiprocessing.current_process)
    seen = set()
    wardround.run(study(model=ONE_ROUND), sites([20] * 30), progress=lambda *_: seen.update(helpers()))
    assert not seen
