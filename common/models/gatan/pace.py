"""Default settings, which follow how much a study can teach. A small one gets a noisy, slow, nearly linear start."""

from math import ceil

from wardround.common.layout import TargetScale
from wardround.common.models.gatan.lessons import Schedule
from wardround.common.models.gatan.settings import GatanSettings

# Input noise of variance λ / (patients × the loss's curvature) acts like a ridge penalty of λ.
RIDGE, REGRESSION_RIDGE = 10, 120
SMALL_STUDY, SMALL_STUDY_STEPS = 500, 250
LAST_RATE = 0.3  # Of the first lap's.


def first_schedule(settings: GatanSettings, outcome: TargetScale, patients: float, rows: float) -> Schedule:
    """`patients` have the outcome. `rows` teach, be they virtual or labelled for an auxiliary task only."""
    if settings.optimizer == "gd":
        batch, noise, decay = None, 0.0, 0.0
        epochs, rate = settings.epochs or 100, settings.learning_rate or 0.01
    else:
        noise, size = _usual_noise(outcome, patients), max(patients / SMALL_STUDY, 1)
        batch, usual_rate = 64 if rows < 100_000 else 256, 0.003 / (1 + 2 * noise)
        steps_an_epoch = rows * settings.laps / batch  # Over all laps.
        epochs = settings.epochs or min(ceil(SMALL_STUDY_STEPS * size**0.6 / steps_an_epoch), 1000)
        rate = settings.learning_rate or usual_rate
        # Weights shrink by the same amount in all, whatever the rate and the number of steps.
        decay = 300 * usual_rate / size**0.3 / (rate * epochs * steps_an_epoch)
    noise = noise if settings.input_noise is None else settings.input_noise
    return Schedule(
        epochs=epochs,
        batch=batch,
        rate=rate,
        decay=decay if settings.weight_decay is None else settings.weight_decay,
        noise=noise,
        auxiliary_noise=noise * min(patients / rows, 1) ** 0.5,
    )


def lap_schedule(settings: GatanSettings, first: Schedule, lap: int) -> Schedule:
    """One rate for a whole lap, so that a site's place in the order does not set its weight."""
    if settings.optimizer == "gd":
        return first
    return first.replace(rate=first.rate * LAST_RATE ** ((lap / max(settings.laps - 1, 1)) ** 1.5))


def starting_spread(schedule: Schedule) -> float:
    """Small for a small study, whose ranking would otherwise show the random start more than what was learned."""
    return (1 + 2 * schedule.noise) ** -3


def _usual_noise(outcome: TargetScale, patients: float) -> float:
    if outcome.task == "regression":
        return float(min(REGRESSION_RIDGE / patients, 1) ** 0.5)
    return float(min(RIDGE / (patients * (outcome.shares * (1 - outcome.shares)).max()), 1) ** 0.5)
