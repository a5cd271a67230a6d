"""Default settings, which follow how much a study can teach. A small one gets a noisy, slow, nearly linear start."""

from math import ceil

from wardround.common.models.gatan.settings import GatanSettings
from wardround.common.models.gatan.training_data import Schedule
from wardround.common.statistics.layout import TargetScale

# Input noise of variance λ / (patients × the loss's curvature) acts like a ridge penalty of λ.
RIDGE, REGRESSION_RIDGE = 10, 120
SMALL_STUDY, SMALL_STUDY_STEPS = 500, 250  # Patients, and the steps in all up to that size.
LAST_RATE = 0.3  # Of the first lap's.
# A study n times that size takes n^0.6 times the steps, and its weights shrink by n^-0.3 as much in all.
STEPS_POWER, DECAY_POWER, SHRINKAGE, MOST_EPOCHS = 0.6, 0.3, 300, 1000
ADAM_RATE, BATCH, LARGE_BATCH, MANY_ROWS = 0.003, 64, 256, 100_000  # The rate is that without input noise.
GD_EPOCHS, GD_RATE = 100, 0.01


def first_schedule(settings: GatanSettings, outcome: TargetScale, patients: float, rows: float) -> Schedule:
    """`patients` have the outcome. `rows` teach, be they virtual or labelled for an auxiliary task only."""
    if settings.optimizer == "gd":
        batch = None
        noise = 0.0
        decay = 0.0
        epochs, rate = settings.epochs or GD_EPOCHS, settings.learning_rate or GD_RATE
    else:
        noise, size = _usual_noise(outcome, patients), max(patients / SMALL_STUDY, 1)
        batch, usual_rate = BATCH if rows < MANY_ROWS else LARGE_BATCH, ADAM_RATE / (1 + 2 * noise)
        steps_an_epoch = rows * settings.laps / batch  # Over all laps.
        epochs = settings.epochs or min(
            ceil(SMALL_STUDY_STEPS * size**STEPS_POWER / steps_an_epoch), MOST_EPOCHS
        )
        rate = settings.learning_rate or usual_rate
        # Weights shrink by the same amount in all, whatever the rate and the number of steps.
        decay = SHRINKAGE * usual_rate / size**DECAY_POWER / (rate * epochs * steps_an_epoch)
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
    """One rate for a whole lap, so that a site's place in the order does not set its weight. It falls ever faster."""
    if settings.optimizer == "gd":
        return first
    return first.replace(rate=first.rate * LAST_RATE ** ((lap / max(settings.laps - 1, 1)) ** 1.5))


def starting_spread(schedule: Schedule) -> float:
    """Small for a small study, whose ranking would otherwise show the random start more than what was learned."""
    return (1 + 2 * schedule.noise) ** -3


def _usual_noise(outcome: TargetScale, patients: float) -> float:
    ridge = RIDGE if outcome.outcome_type.has_classes else REGRESSION_RIDGE
    return float(min(ridge / (patients * outcome.curvature), 1) ** 0.5)
