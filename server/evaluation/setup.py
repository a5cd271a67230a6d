"""From the trained folds to what the sites are asked to evaluate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardround.common.evaluation.scored import FoldModel, Scored, Scoring
from wardround.common.privacy.patients import Patients
from wardround.common.protocol.records import Floats
from wardround.common.statistics.layout import Layout
from wardround.server.study.descriptions import Descriptions
from wardround.server.study.folds import Design
from wardround.server.study.follow_up import ROOM, even_edges, grid
from wardround.server.study.training import Trained

EXAMPLE_FOLDS, EXAMPLES = 2, 250  # So many folds' models each score so many made-up patients.


PATIENTS_AN_INTERVAL, MOST_INTERVALS = (
    100,
    12,
)  # For the intervals by events, and again for those by all exits.


class TimeGrid(NamedTuple):
    edges: Floats
    competing: bool
    late_entry: bool


@dataclass
class EvaluationSetup:
    """What is to be evaluated, and what is known about its test rows already."""

    views: dict[str, Scoring]
    layout: Layout  # Of the saved model. It sets the scale of the sums and of their noise, and no result.
    examples: Scored  # Made-up patients with each run's predictions, which show how large a term can be.
    floor: int
    rows: dict[str, float]  # At each site.
    classes: Floats | None = None  # The rows of each class, where they are known.
    subgroups: tuple[int, ...] = ()  # How many each variable has, with one for its missing values.
    runs: tuple[int, ...] = (0,)  # For each arm and repeat, its place in the views. Equal models share one.
    arms: int = 1
    paired: bool = False  # Whether the two runs are the model and a comparator.
    partial: bool = False  # Whether only some of those rows are tested, so that their number is not known.
    tells_none: bool = True  # Whether an empty subgroup may be told from a tiny one.
    grid: TimeGrid | None = None  # Of a time to an event.

    @property
    def contrasts(self) -> Floats:
        """The first run; each other run less that; each arm's mean; and each later arm less the first."""
        if self.paired:
            return np.array([[1.0, 0], [0, 1], [1, -1]])
        runs = np.eye(max(self.runs) + 1)[list(self.runs)]
        if len(runs) == 1:
            return runs
        means = runs.reshape(self.arms, -1, runs.shape[1]).mean(axis=1)
        return np.vstack([runs[0], runs[1:] - runs[0], means, means[1:] - means[0]])


def set_up(
    profile: Descriptions,
    design: Design,
    trained: list[Trained],
    arms: int,
    rows: dict[str, float],
    classes: Floats | None,
) -> EvaluationSetup:
    study = profile.study
    by_run: dict[int, list[Trained]] = {}
    for each in trained:
        if each.fold.test:
            by_run.setdefault(each.run, []).append(each)
    models = [tuple(each.predictor.encoded.digest for each in own) for own in by_run.values()]
    distinct = dict(zip(models, by_run.values(), strict=True))
    saved = next(each for each in trained if each.fold.saved)
    layout, threshold = saved.layout, saved.predictor.threshold
    centre, unit = layout.outcome.mean, layout.outcome.spread

    tests: dict[str, list[list[FoldModel]]] = {site: [[] for _ in distinct] for site in design.tested}
    for run, own in enumerate(distinct.values()):
        for each in own:
            for site in each.fold.test:
                tests[site][run].append(FoldModel(predictor=each.predictor, test=each.fold.part))
    times = _time_grid(profile, design, saved) if study.outcome.event else None
    horizons = study.outcome.horizons
    at = (
        [*horizons, *(t for t in times.edges[1:].tolist() if t < horizons[-1] and t not in horizons)]
        if times
        else []
    )
    values = layout.examples(EXAMPLES)
    predictors = [[each.predictor for each in own[:EXAMPLE_FOLDS]] for own in distinct.values()]
    predictions = np.array([np.concatenate([each.predict(values, at) for each in own]) for own in predictors])
    count = predictions.shape[1]
    examples = Scored(
        outcome_type=study.outcome.outcome_type,
        y=np.zeros(count),
        patients=Patients(np.arange(count), False),
        predictions=(predictions - centre) / unit,
        thresholds=np.full(predictions.shape[:2], threshold or 0),
        subgroups=np.empty((0, count), bool),
        open=False,
        at=np.array(at),
        horizons=len(horizons),
    )
    return EvaluationSetup(
        views={
            site: Scoring(runs=own, centre=centre, unit=unit, threshold=threshold, at=at)
            for site, own in tests.items()
        },
        layout=layout,
        examples=examples,
        floor=design.floor,
        rows=rows,
        classes=classes,
        subgroups=tuple(len(levels) + 1 for levels in study.subgroup_levels().values()),
        runs=tuple(map(list(distinct).index, models)),
        arms=arms,
        partial=design.scheme == "temporal",
        tells_none=not study.recipe.selects,
        grid=times,
    )


def _time_grid(profile: Descriptions, design: Design, saved: Trained) -> TimeGrid:
    """Finest where events come, and where patients are censored."""
    study, hazard = profile.study, saved.predictor.outcome.baseline
    times = profile.surveyed(design.sites).columns[study.places.spans[0].time or 0]
    share = sum(profile.greetings[site].rows or 1 for site in design.tested) / PATIENTS_AN_INTERVAL
    count = np.clip(share, 3, MOST_INTERVALS)
    inner = hazard.edges[1:-1][:: -(-len(hazard.ranks) // int(count))]
    inner, end = (np.append(inner, even_edges(times, count)), times.means[-1]) if times.total else (inner, 0)
    edges = grid(inner, study.outcome.horizons, hazard.edges[0], ROOM * end)
    return TimeGrid(edges, bool(study.outcome.competing), bool(study.outcome.entry))
