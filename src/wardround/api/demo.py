"""The whole pipeline on a simulated federation."""

from pathlib import Path

from wardround.api.result import Result
from wardround.api.studies import compare
from wardround.common.io.files import refuse_used_folder
from wardround.server.coordinator import Progress
from wardround.simulations.demo import write_demo


def demo(out: str | Path = "wardround-demo", *, progress: Progress | None = None) -> Result:
    """Write ten simulated hospitals and a study, and run `compare` on them.

    Parameters
    ----------
    out : path
        A new or empty folder. It gets `study.toml`, the tables in `sites/`, and the results in `run/`.
    progress : callable, optional
        As for `run`.

    Returns
    -------
    Result
        The comparison of training on real and on virtual patients.
    """
    out = Path(out)
    refuse_used_folder(out)
    write_demo(out)
    return compare(out / "study.toml", out / "sites", out / "run", progress=progress)
