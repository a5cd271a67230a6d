"""The coordinator's side of `gatan`.

The network goes round the sites (Algorithm 1) beside a few judges: copies that each leave out another part
of every site's patients. So every patient teaches, and recalibration and the link rest on unseen patients.
"""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.models.dense import Encoding, require_enough_patients
from wardround.common.models.family import Fit, Job
from wardround.common.models.gatan.architecture import Architecture, check_finite
from wardround.common.models.gatan.head import HEAD_ROUNDS, Head, fit_head
from wardround.common.models.gatan.lessons import Pace
from wardround.common.models.gatan.network import Gatan, Network
from wardround.common.models.gatan.pace import first_pace, lap_pace, starting_spread
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import (
    CountTeachers,
    NetworkGradient,
    State,
    TowerShares,
    TrainNetwork,
)
from wardround.common.moves import Plan, Relay, Sum, both, together
from wardround.common.records import Floats, derive_seed
from wardround.common.rows import Part, View

JUDGES = 3
LARGE_STUDY, LARGE_STUDY_PARTS = 20_000, 10  # From here on, the network spares one part and is its own judge.
SUMMED_ROUNDS = 30
CROWDED = 2  # Teaching rows for each one that has the outcome.


@dataclass
class Training:
    settings: GatanSettings
    architecture: Architecture
    pace: Pace
    view: View
    sites: tuple[str, ...]
    idle: set[str] = field(default_factory=set)

    def go_round(self) -> Plan[Network]:
        """Algorithm 1."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.pace))
        state = State(weights=weights, squares=np.empty(0), steps=0)
        for lap in range(self.settings.laps):
            pace, seed = lap_pace(self.settings, self.pace, lap), derive_seed(self.view.seed, lap)
            total, first = np.zeros(len(weights)), state.steps
            for site in self.sites:
                if site not in self.idle:
                    step = TrainNetwork(settings=self.settings, state=state, pace=pace, seed=seed)
                    [reply] = yield [Relay(step, self.view, site)]
                    if reply is None:
                        self.idle.add(site)
                    else:
                        total += (reply.steps - state.steps) * reply.weights.astype(float)
                        state = reply
        if self.settings.optimizer == "gd" or not state.steps:
            return self.architecture.network(state.weights)
        # The mean along the last lap leans towards no one site.
        return self.architecture.network((total / (state.steps - first)).astype(np.float32))

    def add_gradients(self) -> Plan[Network]:
        """Where sites are too small for that: Adam on all sites' masked gradient, one long step a round."""
        weights = self.architecture.start(self.view.seed, starting_spread(self.pace))
        momentum, squares = np.zeros((2, len(weights)))
        for turn in range(SUMMED_ROUNDS):
            seed = derive_seed(self.view.seed, turn)
            step = NetworkGradient(settings=self.settings, weights=weights, pace=self.pace, seed=seed)
            [(total,)] = yield [Sum(step, self.view, self.sites)]
            momentum += 0.3 * (total.ravel() - momentum)
            squares += (total.ravel() ** 2 - squares) / (turn + 1)
            rate = 6 * self.pace.rate * min(1, 2 * (1 - turn / SUMMED_ROUNDS))
            change = momentum / (np.sqrt(squares) + 1e-6) + min(self.pace.decay, 1) * weights
            weights = (weights - rate * change).astype(np.float32)
            check_finite(weights)
        return self.architecture.network(weights)


def rounds(settings: GatanSettings, job: Job) -> int:
    return 1 + settings.laps * len(job.sites) + HEAD_ROUNDS


def plan(settings: GatanSettings, job: Job) -> Plan[Fit]:
    outcome, patients, (views, taught) = job.layout.outcome, float(job.patients.sum()), _views(settings, job)
    require_enough_patients(taught * patients, Encoding.of(job.layout), outcome)
    [(counts,)] = yield [Sum(CountTeachers(settings=settings), views[-1], job.sites)]
    rows, labelled, evidence = counts.ravel() / taught
    relayed = evidence >= patients * (1 - outcome.shares.max(initial=0)) / 2
    if not relayed:  # Then the sites that could not be counted teach too.
        rows, labelled = max(rows, patients), max(labelled, patients)

    fits = [_fit(settings, job, rows, relayed)]
    if settings.link and rows > CROWDED * labelled:
        # So many other rows crowd out the primary task, which is a loss if they teach nothing.
        fits.append(_fit(settings.model_copy(update={"omega": 0}), job, labelled, relayed))
    (fit, head), *controls = yield from together(fits)
    if controls and not head.learned:
        fit = controls[0][0]
        fit.method += (
            " The auxiliary tasks were left out, since none could be predicted better than by a constant."
        )
    return fit


def _fit(settings: GatanSettings, job: Job, rows: float, relayed: bool) -> Plan[tuple[Fit, Head]]:
    encoding, (views, _) = Encoding.of(job.layout), _views(settings, job)
    architecture = Architecture.of(settings, job.layout, encoding.width)
    pace = first_pace(settings, job.layout.outcome, float(job.patients.sum()), rows)
    trainings = [Training(settings, architecture, pace, view, job.sites) for view in views]
    networks = yield from together(
        [each.go_round() if relayed else each.add_gradients() for each in trainings]
    )

    judges = [(network, view) for network, view in zip(networks, views, strict=True) if view.held]
    head, shares = yield from both(
        fit_head(settings, architecture, judges, job.sites), _mean_shares(networks[0], views[0], job)
    )
    fitted = Gatan(encoding=encoding, network=networks[0], mix=head.mix, intercept=head.intercept)
    fit = Fit(
        fitted,
        _method(settings, architecture, pace, head, relayed),
        "Loss on held-out training patients",
        head.losses,
        fitted.ranking(shares) if job.saved else None,
        idle=[site for site in job.sites if site in trainings[0].idle],
    )
    return fit, head


def _views(settings: GatanSettings, job: Job) -> tuple[list[View], float]:
    """The network's view and then its judges', and the share of the patients that teaches a judge."""
    view = job.view.replace(binned=False, auxiliary=bool(settings.omega and job.layout.auxiliary))
    if job.patients.sum() >= LARGE_STUDY:
        part = Part(count=LARGE_STUDY_PARTS, index=0, seed=job.seed)
        return [view.replace(held=part)], 1 - 1 / LARGE_STUDY_PARTS
    parts = [Part(count=JUDGES, index=i, seed=job.seed) for i in range(JUDGES)]
    return [view, *(view.replace(held=part) for part in parts)], 1 - 1 / JUDGES


def _mean_shares(network: Network, view: View, job: Job) -> Plan[Floats]:
    """Each output's a1 or b1, averaged over patients. Only the saved model's ranking needs it."""
    if not job.saved or not network.tower.any():
        return np.zeros(len(network.tower))
    [(sums,)] = yield [Sum(TowerShares(network=network), view, job.sites)]
    return np.asarray(sums.ravel()[:-1] / max(sums.ravel()[-1], 1))


def _method(
    settings: GatanSettings, architecture: Architecture, pace: Pace, head: Head, relayed: bool
) -> str:
    units, others = " and ".join(map(str, settings.hidden)), len(architecture.tasks) - 1
    model = f"a perceptron with hidden layers of {units} sigmoid units and no auxiliary task (MLP-4)"
    if others:
        model = (
            f"a generalized auxiliary-task augmented network (GATAN) with {others} auxiliary task(s) at "
            f"ω = {settings.omega:g}, and towers of {units} sigmoid units"
        )
    training = (
        f"It was trained at one site after another in {settings.laps} lap(s) of {pace.epochs} epoch(s), by "
        f"{'AdamW' if settings.optimizer == 'adam' else 'plain gradient descent'}"
        if relayed
        else "The sites were too small to pass on weights without showing a patient, so it was trained by "
        f"{SUMMED_ROUNDS} steps of AdamW on their masked total gradient"
    )
    link = ""
    if head.linked:
        link = (
            f" They showed a gain from giving {len(head.linked)} auxiliary prediction(s) to the primary head."
        )
    elif others and settings.link:
        link = " They showed no gain from giving the auxiliary predictions to the primary head."
    return (
        f"The model is {model}. {training} (rate {pace.rate:.2g}, weight decay {pace.decay:.2g}, input noise "
        f"{pace.noise:.2g}). Its scores were recalibrated on held-out training patients.{link}"
    )
