"""The model families, each imported when a study first names it."""

from importlib import import_module

from wardround.common.models.family import Family

KINDS = (
    "trees",
    "mart",
    "gatan",
    "glm",
    "linear",
    "naive_bayes",
)


def family(kind: object) -> Family:
    if kind not in KINDS:
        raise ValueError(f"there is no model kind {kind!r}. Choose one of {', '.join(KINDS)}.")
    found: Family = import_module(f"wardround.common.models.{kind}").FAMILY
    return found


def read_settings(section: object) -> object:
    if isinstance(section, str):
        raise ValueError(f"it is a section. Write model.kind = {section!r}.")
    if not isinstance(section, dict):
        return section
    section = {"kind": KINDS[0], **section}
    return family(section["kind"]).settings.model_validate(section)
