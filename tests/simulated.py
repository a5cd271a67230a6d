"""Small simulated federations, and ways to look inside a run."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import wardround
from wardround.client.answering.training_rows import training_rows
from wardround.client.site import Site
from wardround.common.protocol.records import derive_seed
from wardround.common.protocol.rows import View
from wardround.common.study.study import Arm, Study
from wardround.server.protocol.journal import Journal
from wardround.server.protocol.rounds import Round
from wardround.server.protocol.strategy import WardRound
from wardround.server.study.descriptions import profile
from wardround.server.study.folds import SiteSize, design
from wardround.simulations.local.engine import LocalGrid, LocalTransport
from wardround.simulations.local.host import Host
from wardround.simulations.site import SimulatedSite
from wardround.simulations.tables import prepare_sites

VARIABLES = {
    "age": {"type": "number"},
    "marker": {"type": "number"},
    "noise": {"type": "number"},
    "smoker": {"type": "binary"},
    "stage": {"type": "category", "levels": ["A", "B", "C"]},
}
MART = {"kind": "mart", "trees": 30}
QUICK_TREES = {"kind": "trees", "rounds": 3}


def study(task="binary", model=MART, scheme="leave-site-out", **more):
    outcome = {"name": "y", "type": task} | (
        {"levels": ["low", "mid", "high"]} if task == "multiclass" else {}
    )
    return {
        "outcome": outcome,
        "variables": VARIABLES,
        "model": model,
        "validation": {"scheme": scheme},
    } | more


def table(rows, seed, task="binary", shift=-1.0):
    rng = np.random.default_rng(seed)
    age, marker, noise = rng.normal(size=(3, rows))
    smoker, stage = rng.random(rows) < 0.4, rng.integers(3, size=rows)
    score = shift + 1.2 * age + 0.8 * np.abs(marker) + 0.7 * smoker + 0.8 * (stage == 1) - 1.2
    latent = score + rng.logistic(size=rows)
    y = {
        "binary": (latent > 0).astype(int),
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(latent, [-2, 0])],
        "regression": 100 + 10 * (score + rng.normal(size=rows)),
    }[task]
    return pd.DataFrame(
        {
            "age": 60 + 10 * age,
            "marker": np.where(rng.random(rows) < 0.15, np.nan, marker),
            "noise": noise,
            "smoker": np.where(smoker, "yes", "no"),
            "stage": np.array(["A", "B", "C"])[stage],
            "y": y,
        }
    )


def sites(sizes=(300, 200, 150), task="binary", seed=0, **options):
    return {f"s{i}": table(rows, derive_seed(seed, i), task, **options) for i, rows in enumerate(sizes)}


def with_events(frame, events):
    """The same patients, of whom only the oldest few have the event."""
    return frame.assign(y=(frame.age.rank(ascending=False) <= events).astype(int))


def on_disk(folder, content, tables):
    import tomlkit

    (folder / "sites").mkdir()
    for name, frame in tables.items():
        frame.to_csv(folder / "sites" / f"{name}.csv", index=False)
    (folder / "study.toml").write_text(tomlkit.dumps(content))
    return folder / "study.toml", folder / "sites"


def cli(*arguments, **options):
    command = [sys.executable, "-m", "wardround", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def drive(content, tables, plan, journal=None):
    """Run any plan, which is given the roster of sites, over the local engine.

    The sites first agree on a key for the sums of them all.
    """

    def keyed(roster):
        yield from roster.agree_on_keys(tuple(roster.greetings))
        return (yield from plan(roster))

    loaded = Study.load(content)
    tables = prepare_sites(tables, loaded)
    grid = grid_of([SimulatedSite.of(data).start() for data in tables])
    transport = LocalTransport({node: data.name for node, data in enumerate(tables, 2)})
    return WardRound(loaded, keyed, journal or Journal(None, ""), transport).start(grid)


def fitted_view(content, tables, **options):
    """The view that a fit on all sites gets, and each site's rows under it."""
    loaded = Study.load(content)
    arm, chosen = Arm("", loaded), design(loaded, {name: SiteSize(len(f), 5) for name, f in tables.items()})
    chosen = replace(chosen, folds=chosen.folds[:1])
    surveyed = drive(content, tables, lambda roster: profile(loaded, chosen, roster.greetings, [arm]))
    view = View(layout=surveyed.layout(chosen.folds[0], arm), seed=0, **options)
    return view, [training_rows(data, view, None) for data in prepare_sites(tables, loaded)]


def unblurred(values, _):
    return values


def forget_between_messages(monkeypatch):
    respond = Site.respond

    def afresh(site, *message):
        return respond(Site(site.name, site._prepare, site._key, site._gate.record), *message)

    monkeypatch.setattr(Site, "respond", afresh)
    monkeypatch.setattr(LocalTransport, "sites_remember", False)


def watch(monkeypatch):
    """Collects each move with its result: all that an honest coordinator sees."""
    seen, results = [], Round.results

    def spy(self):
        seen.extend(zip(self._moves, results(self), strict=True))
        return results(self)

    monkeypatch.setattr(Round, "results", spy)
    return seen


def visits(frame, seed=0, most=4):
    """A long table: each patient has an `id` and up to `most` rows, which differ a little."""
    rng = np.random.default_rng(seed)
    long = frame.assign(id=np.arange(len(frame)) + 100_000 * seed)
    long = long.loc[long.index.repeat(rng.integers(1, most + 1, len(frame)))]
    return long.assign(noise=rng.normal(size=len(long))).reset_index(drop=True)


def grid_of(sites):
    return LocalGrid([Host(dict(enumerate(sites, 2)))])


def journal_lines(folder):
    return [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()[1:]]


def notes(result):
    return " ".join(note["text"] for note in result.results["attention"])


def risks(result, frame):
    return wardround.predict(result.model, frame).prediction.to_numpy()


def followed(rows, seed, competing=False, late=False):
    """Patients with a Weibull time to death, whose log hazard ratio is `truth`."""
    frame, rng = table(rows, seed).drop(columns="y"), np.random.default_rng([seed, 1])
    truth = (
        (frame.age - 60) / 14
        + 0.3 * frame.marker.fillna(0)
        + 0.6 * (frame.smoker == "yes")
        + 0.5 * (frame.stage == "B")
    )
    death = 1400 * (rng.exponential(size=rows) / np.exp(truth)) ** 0.9
    other = 1000 * rng.exponential(size=rows) if competing else np.full(rows, np.inf)
    times = np.array([rng.uniform(100, 2000, rows), death, other])
    frame = frame.assign(
        truth=truth, days=times.min(axis=0), status=np.array(["alive", "dead", "other"])[times.argmin(axis=0)]
    )
    return frame.assign(since=rng.uniform(-300, 600, rows).clip(0)).query("since < days") if late else frame


def timed_sites(sizes=(300, 200, 150), **options):
    return {f"s{i}": followed(rows, derive_seed(0, i), **options) for i, rows in enumerate(sizes)}


def timed_study(model, outcome=None, **more):
    ended = {"event": "status", "positive": ["dead"], "negative": ["alive"]}
    own = {"name": "days", "type": "survival", "unit": "days", **ended, "horizons": [365, 730]}
    return {"outcome": own | (outcome or {}), "variables": VARIABLES, "model": model} | more
