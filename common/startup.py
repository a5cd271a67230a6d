"""Savings for a process that runs nothing but wardround. A user's own Python process is left as it is."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType

from wardround.common.errors import Refusal

_OPENMP = {
    "linux": "Install it with `apt install libgomp1`, or `dnf install libgomp`.",
    "darwin": "Install it with `brew install libomp`.",
    "win32": "Install Microsoft's Visual C++ Redistributable, which has it.",
}
_USUAL_THRESHOLDS = gc.get_threshold()
_owned = False


def own_this_process() -> None:
    global _owned
    _owned = True
    # Imports make many objects and hardly any garbage. Looking for it takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def end_startup() -> None:
    """Before the first round. Flower's messages hold cycles, so only the collector frees their bytes."""
    if _owned:
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)


def import_lightgbm() -> None:
    """LightGBM spends half a second on scikit-learn, for estimators that wardround does not use.

    It does without them if that import fails, and an entry of None makes it fail.
    """
    modules: dict[str, ModuleType | None] = sys.modules  # type: ignore[assignment]
    if hidden := _owned and not modules.keys() & {"lightgbm", "sklearn"}:
        modules["sklearn"] = None
    try:
        import_module("lightgbm")
    except OSError as error:  # Its wheels leave the OpenMP runtime to the system.
        cure = _OPENMP.get(sys.platform, _OPENMP["linux"])
        raise Refusal(f"LightGBM cannot be loaded, most likely because OpenMP is missing. {cure}") from error
    finally:
        if hidden:
            del modules["sklearn"]
