"""The experiment of Pezoulas et al.: three boosted models, each trained on real and on augmented data.

    python examples/paper_experiment.py STUDY SITES

Of the ten largest sites, the nine with the most events train, with down-sampling, and the other is held out.
"""

import sys

import wardround
from wardround.client.reading import find_site_tables

MODELS = {
    "MART": {"loss": "logistic", "dropout": 0},
    "Hybrid, r 0.3, δ 0.4": {"loss": "hybrid", "dropout": 0.3},  # δ follows from r.
    "Hybrid, r 0.4, δ 0.6": {"loss": "hybrid", "dropout": 0.4},
}
ARMS = {
    "real": {},
    "augmented": {"augmentation.train_on": "real+virtual"},
    "control": {"augmentation.train_on": "real+bootstrap"},  # As many extra rows, and nothing new in them.
}


def main(study: str, folder: str) -> None:
    counting = {"model": {"kind": "trees", "rounds": 1}, "validation.scheme": "none"}
    ten = wardround.run(study, folder, overrides=counting).sites.nlargest(10, "patients")
    tables = {name: path for name, path in find_site_tables(folder).items() if name in ten.index}
    held_out = ten.events.idxmin()
    print(
        f"Held out: {held_out}, with {ten.events[held_out]:.0f} events in {ten.patients[held_out]:.0f} patients.\n"
    )

    print(
        "| Model | Accuracy | Sensitivity | Specificity | AUC | AUC gained | By a bootstrap |\n"
        + "|---" * 7
        + "|"
    )
    for name, settings in MODELS.items():
        overrides = {
            "model": {"kind": "mart", "balance": "downsample", **settings},
            "validation": {"scheme": "holdout", "site": held_out},
            "comparison": {"repeats": 10, "arms": ARMS},
        }
        result = wardround.compare(study, tables, overrides=overrides)
        real, augmented, control = result.results["comparison"]["arms"]
        cells = [
            f"{real['metrics'][metric]['value']:.3f} → {augmented['metrics'][metric]['value']:.3f}"
            for metric in ("accuracy", "sensitivity", "specificity", "auc")
        ]
        gains = [
            "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**arm["differences"]["auc"])
            for arm in (augmented, control)
        ]
        print("| " + " | ".join([name, *cells, *gains]) + " |")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
