"""The checks of `wardround doctor` that a site and a coordinator have in common."""

import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from wardround import __version__
from wardround.common.errors import InputError, StudyStopped
from wardround.common.io.files import explained
from wardround.common.startup import import_lightgbm

FLOWER = "1.42.0"  # As pyproject.toml pins it.
WARN_DAYS = 60  # Before a certificate expires. A hospital's change board may meet only once a month.
LEAST_SPACE, LOW_SPACE = 100 * 10**6, 2 * 10**9  # Bytes.

CheckState = Literal["ok", "warning", "failed", "not checked"]


class Check(NamedTuple):
    name: str
    state: CheckState
    text: str


def attempt(name: str, action: Callable[[], str | Check]) -> Check:
    """A check of something that the product does anyway, and that explains its own failure."""
    try:
        found = action()
    except (InputError, StudyStopped) as error:
        return Check(name, "failed", str(error))
    return found if isinstance(found, Check) else Check(name, "ok", found)


def check_expiry(name: str, what: str, end: datetime, cure: str) -> Check:
    days = (end - datetime.now(UTC)).days
    if days < 0:
        return Check(name, "failed", f"{what} expired on {end:%Y-%m-%d}, so no site can connect. {cure}")
    if days < WARN_DAYS:
        return Check(name, "warning", f"{what} expires on {end:%Y-%m-%d}, in {days} days. {cure}")
    return Check(name, "ok", f"{what} is valid until {end:%Y-%m-%d}.")


def check_disk(state: Path) -> Check:
    with explained(f"write in {state}", "Run as the kit's owner."):
        state.mkdir(mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=state).close()
    free = shutil.disk_usage(state).free
    text = f"{state} has {free / 10**9:,.2f} GB free."
    if free >= LOW_SPACE:
        return Check("disk", "ok", text)
    cure = "Every reply of a study is stored. Free some space, or archive old replies."
    return Check("disk", "failed" if free < LEAST_SPACE else "warning", f"{text} {cure}")


def check_openmp() -> str:
    """Grows one tree, since a library can load and still fail when it is called."""
    import_lightgbm()
    import lightgbm
    import numpy as np

    rows = np.arange(50.0)
    options = {"verbose": -1, "num_threads": 1}
    lightgbm.train(options, lightgbm.Dataset(rows[:, None], rows, params=options), 1)
    return f"LightGBM {lightgbm.__version__} loads OpenMP, and grows a tree."


def check_versions() -> str:
    flower = version("flwr")
    if flower != FLOWER:
        raise InputError(
            f"Flower {flower} is installed, and wardround {__version__} needs {FLOWER}. Install wardround again."
        )
    return f"wardround {__version__}, with Flower {flower}."
