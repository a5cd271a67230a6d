"""A validated default study on three deployed sites, against Flower's FedXgbCyclic on the same deployment.

python benchmarks/deployment.py [PEER_TREES]

Both run over the same SuperLink, nginx and kind of SuperNode, with TLS, on three simulated hospitals. The peer grows
PEER_TREES trees (by default 12), and its time is scaled to 150. Needs nginx and xgboost.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import wardround
from wardround.common.deployment import bundle
from wardround.common.deployment.processes import child, python, running

HERE, HOSPITALS = Path(__file__).parent.absolute(), ["alder", "birch", "cedar"]
PEER_FILES = bundle.FILES | {
    "wardround_bundle.py": b"""import os
import flower_trees

def client_for(message, context):
    context.node_config["partition-id"] = int(os.environ["PEER_SITE"])
    return flower_trees.client(message, context)

from flwr.clientapp import ClientApp
client = ClientApp()
client.train()(client_for)
client.evaluate()(client_for)
"""
}


def peer_node():
    """A site that has installed the peer in place of wardround, and starts its processes just as quickly."""
    from wardround.client.deployed import node

    bundle.FILES = PEER_FILES
    node._PRELOAD.append("flower_trees")
    node.main()


def time_peer(deployment, trees):
    from flwr.app import ArrayRecord
    from flwr.serverapp.strategy import FedXgbCyclic

    from wardround.server.remote.link import Link
    from wardround.simulations.tables import prepare_sites

    study, folder = wardround.Study.load(deployment.study), deployment.folder / "peer"
    (folder / "sites").mkdir(parents=True)
    for site in prepare_sites(deployment.tables, study):
        inputs = site.values[site.labelled, study.places.inputs]
        np.savez(folder / "sites" / site.name, x=inputs, y=site.y[site.labelled])
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    with ExitStack() as stack:
        for number, kit in enumerate(deployment.sites.values()):
            variables = {"WARDROUND_KIT": str(kit), "WARDROUND_TABLE": "", "PYTHONPATH": path}
            variables |= {"PEER_FOLDER": str(folder), "PEER_SCHEME": "cyclic", "PEER_SITE": str(number)}
            scratch = stack.enter_context(running(kit))
            stack.enter_context(child(python("deployment", "peer_node"), scratch, **variables))
        deployment.await_online(HOSPITALS)
        grid = stack.enter_context(
            stack.enter_context(Link.open(deployment.kit)).grid(bundle.build(PEER_FILES))
        )
        strategy, empty = FedXgbCyclic(min_available_nodes=3), ArrayRecord([np.frombuffer(b"", np.uint8)])
        strategy.start(grid, empty, num_rounds=3)  # So that no start-up cost is scaled up.
        began = time.perf_counter()
        result = strategy.start(grid, empty, num_rounds=trees)
        seconds = time.perf_counter() - began
    assert len(result.evaluate_metrics_clientapp) == trees, "Some of the peer's rounds failed."
    return seconds


def main(trees):
    sys.path.append(str(HERE.parent / "tests" / "deployment"))
    from flower_trees import TREES
    from harness import Deployment

    from wardround.simulations.demo import write_demo

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_demo(folder)
        (folder / "tables").mkdir()
        for path in (folder / "sites").iterdir():
            if path.stem in HOSPITALS:
                path.rename(folder / "tables" / path.name)
        with Deployment(folder, folder / "study.toml", HOSPITALS) as deployment:
            deployment.approve()
            deployment.start()
            began = time.perf_counter()
            assert deployment.begin(folder / "run").wait() == 0, deployment.log("run")
            ours = time.perf_counter() - began
            deployment.assert_as_local(folder / "run")
            print(
                f"wardround: {ours:.0f} s. {deployment.log('run').partition(' rounds')[0].split()[-1]} rounds."
            )
            for site in HOSPITALS:
                deployment.stop(site)
            peer = time_peer(deployment, trees)
    scaled = peer * TREES / trees
    print(
        f"FedXgbCyclic: {peer:.0f} s for {trees} trees, or {scaled:.0f} s for {TREES}. Ratio: {ours / scaled:.2f}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12)
