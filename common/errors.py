"""The failures that a user is told about in plain words."""


class InputError(ValueError):
    """The user's input is at fault (exit status 2). The message names the file, the column and the cure.

    It may quote a cell, so a site never sends it to the coordinator.
    """


class Refusal(InputError):
    """An input error whose message holds nothing from a site's table, so that it may leave the site."""


class StudyStopped(RuntimeError):
    """A study could not go on, through no fault of its input (exit status 1)."""
