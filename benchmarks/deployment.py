"""The demo's validated study on three deployed sites over TLS: on loopback, over a slow link, and in another release.

python benchmarks/deployment.py [OTHER_SRC]

OTHER_SRC is the `src` folder of another checkout, such as that of `git worktree add ../old 873a3ac`. The slow link
gives each site a round trip of 150 ms, and 5 Mbit/s each way. Needs nginx.
"""

import json
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from wardround.common.deployment.processes import LOOPBACK, free_port
from wardround.simulations.demo import write_demo

sys.path.remove(str(Path(__file__).parent.resolve()))  # This file has the name of the tests' package.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from deployment.harness import Deployment, send_to, until
from deployment.network import Cable

HOSPITALS = ["alder", "birch", "cedar"]
ROUND_TRIP, BITS = 0.15, 5_000_000


def time_study(folder, source=None, slow=False):
    """Everything goes through the commands, which every release has."""
    write_demo(folder)
    (folder / "tables").mkdir()
    for path in (folder / "sites").iterdir():
        if path.stem in HOSPITALS:
            path.rename(folder / "tables" / path.name)
    variables = {"PYTHONPATH": source} if source else {}
    with Deployment(folder, folder / "study.toml", HOSPITALS) as deployment, ExitStack() as stack:

        def start(label, *arguments):
            return deployment.command(label, *arguments, **variables)

        def complete(label, *arguments):
            assert start(label, *arguments).wait() == 0, deployment.log(label)

        shutil.move(folder / "kits", folder / "ours")
        sites = [f"--site={name}" for name in HOSPITALS]
        complete("provision", "provision", folder / "kits", "--address", deployment.address, *sites)
        start("coordinator", "coordinator", "--kit", deployment.kit)
        until((deployment.kit / "state/scratch/nginx.pid").exists)
        for name, kit in deployment.sites.items():
            shutil.copytree(folder / "ours/sites" / name / "data", kit / "data", dirs_exist_ok=True)
            if slow:
                near, far = f"{LOOPBACK}:{free_port()}", int(deployment.address.rpartition(":")[2])
                stack.enter_context(closing(Cable(near, far, ROUND_TRIP, BITS)))
                send_to(kit, near)
            complete("approve", "approve", deployment.study, "--kit", kit, "--yes")
            start(name, "site", "--kit", kit)
        until(lambda: all("is online" in deployment.log(name) for name in HOSPITALS))
        time.sleep(5)  # So that no release is timed while it starts.

        began, out = time.perf_counter(), folder / "run"
        complete("run", "run", deployment.study, "--engine=remote", "--kit", deployment.kit, "--out", out)
        seconds = time.perf_counter() - began
        if not source:
            deployment.assert_as_local(out)
    results = json.loads((out / "results.json").read_text())
    rounds, traffic = results["rounds"], results["sites"][0]["traffic"]
    sizes = [traffic[way] / rounds / 1000 for way in ("received_bytes", "sent_bytes")]
    print(f"{folder.name}: {seconds:.1f} s for {rounds} rounds.", end=" ")
    print(f"At one site, a request has {sizes[0]:.0f} KB and a reply {sizes[1]:.0f} KB.")
    return seconds


def main(other=None):
    with tempfile.TemporaryDirectory() as name:
        ours = time_study(Path(name, "loopback"))
        print(f"Slow link against loopback: {time_study(Path(name, 'slow link'), slow=True) / ours:.2f}")
        if other:
            theirs = time_study(Path(name, "other release"), str(Path(other).absolute()))
            print(f"Loopback against the other release: {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
