"""Virtual rows for a person to take away: tested for membership, and made again with more care if they fail."""

from dataclasses import dataclass

from wardround.client.augment.assessment import Assessment
from wardround.client.augment.attacks import DISTANCE_TESTS, VALUE_TESTS
from wardround.client.augment.classes import Classes
from wardround.client.augment.counts import count_patients
from wardround.client.augment.generator import Protection, Virtual, generate
from wardround.client.augment.membership import Membership
from wardround.common.protocol.records import Floats, Words
from wardround.common.statistics.fidelity import Fidelity
from wardround.common.study.study import Study

MAX_AUC = 0.6
# Standard errors above the limit: for all patients, and for the smallest class, whose test is far less sure.
RETRY_ERRORS = (0.0, 1.0)
REFUSAL_ERRORS = (1.0, 1.5)
TRIES = 6
LATE_TRY = 3  # After this many tries, the fit is loosened for any kind of leak: caution has not been enough.
AIM = 0.585  # A new try aims a little under the limit.
MIN_CAUTION_STEP = 2.5  # the smallest factor by which a new try raises the caution
LARGE_STEP = 1.6  # A larger leak in the values falls slowly, so the longest step saves tries.
MAX_STEP = 4.0  # the largest factor by which it loosens the fit
# A small table that fails this badly is refused at once: the cure would leave little of its data.
SMALL_TABLE = 300  # patients
HOPELESS_AUC = 0.85


@dataclass(frozen=True)
class Tested:
    virtual: Virtual
    fidelity: Fidelity
    failure: Membership | None  # The result that forbids giving these rows out, if there is one.


def make_tested(
    values: Floats, study: Study, *, seed: int, floor: int, patients: Words | None = None
) -> Tested:
    """The rows of `make_virtual` if they pass, and otherwise the safest of a few more careful tries.

    Rows fail by being too near their patients. That copies are left out can make them too far instead,
    which no protection cures: the figures show it, and it is no reason to refuse.
    """
    classes = Classes.of(values, study, floor, patients)
    is_small = count_patients(classes.patient) < SMALL_TABLE
    protection = Protection()
    tries: list[Assessment] = []
    for turn in range(TRIES):
        latest = Assessment(classes, study, floor, seed, generate(classes, study, floor, protection, seed))
        tries.append(latest)
        worst = _worst(latest, RETRY_ERRORS)
        if not worst or (is_small and worst.code is None and worst.nearness() > HOPELESS_AUC):
            break
        protection = _raised(protection, worst, is_late=turn + 1 >= LATE_TRY)
    passed = [attempt for attempt in tries if not _worst(attempt, REFUSAL_ERRORS)]
    best = min(passed or tries, key=_largest_excess)
    return Tested(best.virtual, best.figures(), _worst(best, REFUSAL_ERRORS))


def _limit(result: Membership, errors: tuple[float, float]) -> float:
    overall, smallest_class = errors
    return MAX_AUC + result.error * (overall if result.code is None else smallest_class)


def _worst(attempt: Assessment, errors: tuple[float, float]) -> Membership | None:
    """The result that is furthest above its limit, if any is above."""
    failed = [result for result in attempt.memberships if result.nearness() > _limit(result, errors)]
    return max(failed, key=lambda result: result.nearness() - _limit(result, errors), default=None)


def _largest_excess(attempt: Assessment) -> float:
    return max(
        (result.nearness() - _limit(result, RETRY_ERRORS) for result in attempt.memberships), default=0
    )


def _raised(protection: Protection, result: Membership, is_late: bool) -> Protection:
    """Values leak through the fit of each column, and distances mostly through means and covariances."""
    limit = _limit(result, RETRY_ERRORS)

    def step(area: float) -> float:
        """How many times too large the leak is."""
        leak = area - 0.5 - (limit - MAX_AUC)
        return min(max(leak / (AIM - 0.5), 1), MAX_STEP)

    caution = protection.caution
    if result.nearness(DISTANCE_TESTS) > limit:
        caution *= max(step(result.nearness(DISTANCE_TESTS)) ** 2, MIN_CAUTION_STEP)
    loosening = step(result.nearness() if is_late else result.nearness(VALUE_TESTS))
    if result.code is not None:
        loosening **= 0.5  # Much of a small class's excess is the test's own error.
    elif loosening > LARGE_STEP:
        loosening = MAX_STEP
    return Protection(caution, protection.looseness * loosening)
