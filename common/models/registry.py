"""The model families, each imported when a study first names it."""

from wardround.common.variables import Settings, Task


class ModelSettings(Settings):
    kind: str = "trees"

    def check(self, task: Task) -> None:
        """Raise ValueError if these settings cannot serve the task."""


def read_settings(section: object) -> object:
    return section
