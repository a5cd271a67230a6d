"""The peer in speed.py: Flower's own tree strategies on Ray, with XGBoost clients as in Flower's quickstart.

python benchmarks/flower_trees.py FOLDER cyclic|bagging [--no-evaluation]

Run it through speed.py, which keeps Flower and Ray from calling out. FOLDER has sites/*.npz and test.npz.
"""

import json
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import xgboost
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedXgbBagging, FedXgbCyclic

TREES = 150
OPTIONS = {"objective": "binary:logistic", "eta": 0.05, "max_depth": 3, "colsample_bytree": 0.5, "lambda": 5}
OPTIONS |= {"base_score": 0.09, "nthread": 1, "eval_metric": "logloss"}
client = ClientApp()


@cache
def rows(site):
    stored = np.load(sorted(Path(os.environ["PEER_FOLDER"], "sites").glob("*.npz"))[site])
    return xgboost.DMatrix(stored["x"], stored["y"])


def booster(arrays, seed=0):
    content = bytearray(arrays["0"].numpy().tobytes())
    return xgboost.Booster(OPTIONS | {"seed": seed}, model_file=content) if content else None


@client.train()
def train(message, context):
    site, config = context.node_config["partition-id"], message.content["config"]
    seed = config["server-round"] * 1000 + site
    model = xgboost.train(
        OPTIONS | {"seed": seed}, rows(site), 1, xgb_model=booster(message.content["arrays"], seed)
    )
    if os.environ["PEER_SCHEME"] == "bagging":
        model = model[model.num_boosted_rounds() - 1 :]
    arrays = ArrayRecord([np.frombuffer(model.save_raw("json"), np.uint8)])
    metrics = MetricRecord({"num-examples": rows(site).num_row()})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client.evaluate()
def evaluate(message, context):
    own = rows(context.node_config["partition-id"])
    loss = float(booster(message.content["arrays"]).eval(own).rpartition(":")[2])
    return Message(
        RecordDict({"metrics": MetricRecord({"loss": loss, "num-examples": own.num_row()})}), reply_to=message
    )


def main():
    from flwr.simulation import run_simulation

    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        sys.exit("Run this through speed.py.")
    folder, scheme = Path(sys.argv[1]), sys.argv[2]
    os.environ.update(PEER_FOLDER=str(folder), PEER_SCHEME=scheme)
    sites, server, counts = len(list(folder.glob("sites/*.npz"))), ServerApp(), {"rounds": 0, "bytes": 0}

    @server.main()
    def coordinate(grid, context):
        deliver = grid.send_and_receive

        def counting(messages, **options):
            messages = list(messages)
            replies = list(deliver(messages, **options))
            counts["rounds"] += bool(messages)
            counts["bytes"] += sum(
                r.count_bytes() for m in messages + replies for r in m.content.array_records.values()
            )
            return replies

        grid.send_and_receive = counting
        strategy = (FedXgbCyclic if scheme == "cyclic" else FedXgbBagging)(min_available_nodes=sites)
        if "--no-evaluation" in sys.argv:
            strategy.configure_evaluate = lambda *_: []
        empty = ArrayRecord([np.frombuffer(b"", np.uint8)])
        result = strategy.start(grid, empty, num_rounds=TREES if scheme == "cyclic" else TREES // sites)
        np.save(
            folder / "peer.npy", booster(result.arrays).inplace_predict(np.load(folder / "test.npz")["x"])
        )
        (folder / "peer.json").write_text(json.dumps(counts))

    resources = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"_temp_dir": str(Path.home())},
    }
    run_simulation(server, client, sites, backend_config=resources)


if __name__ == "__main__":
    import flower_trees  # By its name, so that Ray's actors import it and keep their rows between messages.

    flower_trees.main()
