"""Round 1: whether each site is who it should be, and still who it was when the journal began."""

from collections.abc import Collection

from wardround.common.errors import InputError
from wardround.common.protocol.site_steps import Greeting
from wardround.common.study.study import Study
from wardround.server.protocol.journal import Journal
from wardround.server.protocol.rounds import broken, read_reply


def read_greeting(label: str, reply: bytes, known_name: str | None, study: Study) -> Greeting:
    records = read_reply(label, reply).records
    try:
        greeting = Greeting.model_validate(records[0] if records else None)
        if known_name not in (None, greeting.name):
            raise ValueError("it uses another site's name")
        if list(greeting.columns) != list(study.recipe.columns):
            raise ValueError("it lists other columns than the study's")
    except ValueError as error:
        raise broken(label, error) from None
    return greeting


def greeted_before(journal: Journal, greetings: dict[str, Greeting]) -> Collection[str]:
    """The sites whose greeting the journal has. Refuses to go on with other sites or other data."""
    before = {name: fingerprint for name, fingerprint, _ in journal.replies(1)}
    for name in sorted({*before, *greetings} if journal.has_round(2) else before):
        if name not in greetings or before.get(name) != greetings[name].fingerprint:
            raise InputError(
                f"Site {name} was added or removed, or its data, mapping or key changed, since "
                f"{journal.path} began. Restore it, or run the study again in another folder."
            )
    return before
