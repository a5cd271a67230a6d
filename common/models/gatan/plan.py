"""The coordinator's side of `gatan`.

The network goes round the sites (Algorithm 1) beside a few judges: copies that each leave out another part
of every site's patients. So every patient teaches, and recalibration and the link rest on unseen patients.
"""

import numpy as np

from wardround.common.io.formatting import counted
from wardround.common.models.dense import Encoding, require_enough_patients
from wardround.common.models.family import Fit, Job
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.defaults import first_schedule
from wardround.common.models.gatan.fitting import SUMMED_ROUNDS, NetworkTraining
from wardround.common.models.gatan.head import HEAD_ROUNDS, Head, fit_head
from wardround.common.models.gatan.network import Gatan, Network
from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.steps import CountTeachers, TowerShares
from wardround.common.models.gatan.training_data import Schedule
from wardround.common.protocol.moves import Plan, Sum, both, together
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Part, View

JUDGES = 3
LARGE_STUDY, LARGE_STUDY_PARTS = 20_000, 10  # From here on, the network spares one part and is its own judge.
CROWDED = 2  # Teaching rows for each one that has the outcome.


def rounds(settings: GatanSettings, job: Job) -> int:
    return 1 + settings.laps * len(job.visited) + HEAD_ROUNDS


def plan(settings: GatanSettings, job: Job) -> Plan[Fit]:
    patients = float(job.patients.sum())
    (views, taught) = _views(settings, job)
    require_enough_patients(taught * patients, Encoding.of(job.layout), job.layout.outcome)
    [(counts,)] = yield [Sum(CountTeachers(settings=settings), views[-1], job.sites)]
    rows, labelled, evidence = np.maximum(counts.ravel(), 1) / taught
    relayed = bool(job.visited) and evidence >= patients * job.layout.outcome.evidence / 2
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
    schedule = first_schedule(settings, job.layout.outcome, float(job.patients.sum()), rows)
    trainings = [
        NetworkTraining(settings, architecture, schedule, view, job.visited if relayed else job.sites)
        for view in views
    ]
    networks = yield from together(
        [each.by_turns() if relayed else each.add_gradients() for each in trainings]
    )

    judges = [(network, view) for network, view in zip(networks, views, strict=True) if view.held]
    head, shares = yield from both(
        fit_head(settings, architecture, judges, job), _mean_shares(networks[0], views[0], job)
    )
    fitted = Gatan(encoding=encoding, network=networks[0], mix=head.mix, intercept=head.intercept)
    fit = Fit(
        fitted,
        _method(settings, architecture, schedule, head, relayed),
        "Loss on held-out training patients, less a constant's",
        head.losses,
        fitted.ranking(shares) if job.saved else None,
        idle=trainings[0].idle,
        least_at_a_site=0 if relayed else None,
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
    settings: GatanSettings, architecture: Architecture, schedule: Schedule, head: Head, relayed: bool
) -> str:
    units, others = " and ".join(map(str, settings.hidden)), len(architecture.tasks) - 1
    model = f"a perceptron with hidden layers of {units} sigmoid units and no auxiliary task (MLP-4)"
    if others:
        model = (
            f"a generalized auxiliary-task augmented network (GATAN) with {counted(others, 'auxiliary task')} at "
            f"ω = {settings.omega:g}, and towers of {units} sigmoid units"
        )
    training = (
        f"It was trained at one site after another in {counted(settings.laps, 'lap')} of "
        f"{counted(schedule.epochs, 'epoch')}, by "
        f"{'AdamW' if settings.optimizer == 'adam' else 'plain gradient descent'}"
        if relayed
        else "The sites were too small to pass on weights without showing a patient, so it was trained by "
        f"{SUMMED_ROUNDS} steps of AdamW on their masked total gradient"
    )
    link = ""
    if head.linked:
        link = (
            " They showed a gain from giving "
            f"{counted(len(head.linked), 'auxiliary prediction')} to the primary head."
        )
    elif others and settings.link:
        link = " They showed no gain from giving the auxiliary predictions to the primary head."
    return (
        f"The model is {model}. {training} (rate {schedule.rate:.2g}, weight decay {schedule.decay:.2g}, input noise "
        f"{schedule.noise:.2g}). Its scores were recalibrated on held-out training patients.{link}"
    )
