"""A real federation on loopback: the product's own commands, each in its own process group."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.common.deployment.processes import LOOPBACK, free_port
from wardround.common.errors import StudyStopped

SITES = ("east", "north", "west")
STUDY = """
name = "Simulated events"
id = "patient"
outcome = { name = "event", type = "binary" }
model = { kind = "trees", rounds = 2 }
[variables]
age = { type = "number" }
marker = { type = "number" }
smoker = { type = "binary" }
"""
QUICK = {"model.kind": "naive_bayes"}


def write_tables(folder, names=SITES):
    """Simulated patients. Gives the study file."""
    (folder / "tables").mkdir()
    for seed, name in enumerate(dict.fromkeys([*SITES, *names])):
        random, rows = np.random.default_rng(seed), 300
        age, marker, smoker = (
            random.normal(60, 10, rows),
            random.normal(5, 1, rows),
            random.random(rows) < 0.3,
        )
        risk = 1 / (1 + np.exp(-((age - 60) / 10 + (marker - 5) * (1 + smoker))))
        table = {
            "patient": [f"{name}-{i}" for i in range(rows)],
            "age": age.round(),
            "marker": marker.round(2),
        }
        table |= {"smoker": smoker.astype(int), "event": (random.random(rows) < risk).astype(int)}
        pd.DataFrame(table).to_csv(folder / "tables" / f"{name}.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def installed(program):
    found = shutil.which(program, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return found or pytest.skip(f"{program} is not installed")


def send_to(kit, address):
    """Have one site connect somewhere else."""
    path = kit / "federation.toml"
    path.write_text(re.sub(r'address = ".*"', f'address = "{address}"', path.read_text()))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Still not so after {seconds} s."
        time.sleep(0.05)


class Deployment:
    """Provisioned, with a table at each site, and not yet started."""

    def __init__(self, folder, study=None, names=SITES, *, traced=False):
        self.folder, self.traced, self.processes = folder, traced, {}
        self.study, self.tables = study or write_tables(folder, names), folder / "tables"
        self.address = f"{LOOPBACK}:{free_port()}"
        kits = wardround.provision(folder / "kits", self.address, names)
        self.kit, self.sites = kits.coordinator, kits.sites
        for name, kit in self.sites.items():
            for path in self.tables.glob(f"{name}.*"):
                (kit / "data" / path.name).write_bytes(path.read_bytes())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for label in self.processes:
            self.kill(label)

    def spawn(self, label, command, **options):
        if self.traced:
            calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
            trace = self.folder / f"{label}.trace"
            command = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace, *command]
        with (self.folder / f"{label}.log").open("ab") as log:
            self.processes[label] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
        return self.processes[label]

    def command(self, label, *arguments, **variables):
        return self.spawn(label, [sys.executable, "-m", "wardround", *arguments], env=os.environ | variables)

    def start_coordinator(self, *options):
        for program in ["nginx", "strace"] if self.traced else ["nginx"]:
            installed(program)
        self.command("coordinator", "coordinator", "--kit", self.kit, *options)
        until(self.states)
        until((self.kit / "state/scratch/nginx.pid").exists)

    def start_site(self, name, kit=None, **variables):
        return self.command(name, "site", "--kit", kit or self.sites[name], **variables)

    def start(self, names=None, *options):
        self.start_coordinator(*options)
        for name in names or self.sites:
            self.start_site(name)
        self.await_online(names or self.sites)
        return self

    def states(self):
        with suppress(StudyStopped):
            return wardround.status(self.kit).states
        return {}

    def await_online(self, names):
        def online():
            time.sleep(0.3)
            return set(names) <= {name for name, state in self.states().items() if state == "online"}

        until(online)

    def stop(self, label):
        self.processes[label].terminate()
        return self.processes[label].wait(30)

    def kill(self, label, how=signal.SIGKILL):
        """With all that it started, as when its machine loses power."""
        with suppress(ProcessLookupError):
            os.killpg(self.processes[label].pid, how)
        if how == signal.SIGKILL:
            self.processes[label].wait()

    def log(self, label):
        return (self.folder / f"{label}.log").read_text(errors="replace")

    def approve(self, overrides=None):
        for kit in self.sites.values():
            wardround.approve(self.study, kit, overrides=overrides)

    def begin(self, out, *options):
        arguments = "--engine", "remote", "--kit", self.kit, "--out", out
        return self.command("run", "run", self.study, *arguments, *options)

    def run(self, overrides, out=None, **options):
        return wardround.run(
            self.study, out=out, engine="remote", kit=self.kit, overrides=overrides, **options
        )

    def assert_as_local(self, out, overrides=None):
        local = out.with_name(f"{out.name}-local")
        wardround.run(self.study, self.tables, local, overrides=overrides)
        assert (out / "model.json").read_text() == (local / "model.json").read_text()
        ours, theirs = (json.loads((folder / "results.json").read_text()) for folder in (out, local))
        assert ours["metrics"] == theirs["metrics"] and ours["metrics"]["auc"]["value"] > 0.7
